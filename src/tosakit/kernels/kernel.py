"""What every kernel has in common."""

from abc import ABC, abstractmethod

from tosakit.kernels.dsl import Code, KernelValue, Variable
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.pointers import Pointer
from tosakit.kernels.types import BOOL, I8, I32, I64, Type


class NativeFunction(ABC):
    """A frozen dataclass that describes a native function. Its `repr` keys the code cache."""

    @abstractmethod
    def to_ir(self, name: str, target: CpuTarget) -> str:
        """The LLVM IR that defines the function."""


class KernelCall:
    """The arguments of one call of a kernel, and its verdict."""

    PARAMETERS = "ptr %operands, ptr %scratch, i64 %task, i64 %previous"

    def __init__(self, code: Code) -> None:
        self.code = code
        self.scratch = Pointer.parameter(code, "%scratch", I8)
        """Memory that belongs to the calling thread."""
        self.task = KernelValue(code, I64, "%task")
        self.previous = KernelValue(code, I64, "%previous")
        """The task whose leavings are in the scratch memory, or -1."""
        self.failed = Variable(code.constant(BOOL, 0))
        self._operands = Pointer.parameter(code, "%operands", I64, read_only=True)
        self._taken = 0

    def operand(self, element: Type, *, read_only: bool = True) -> Pointer:
        """The next of the operands, in the order that the kernel's class documents.

        Loads from one that is `read_only` are shared, and lifted out of loops.
        """
        self._taken += 1
        return (self._operands + (self._taken - 1)).follow(element, read_only=read_only)

    def size(self) -> KernelValue:
        """The next of the operands, which is a number in place of an address."""
        self._taken += 1
        return (self._operands + (self._taken - 1)).load()

    def require(self, condition: KernelValue) -> None:
        """Flag the call unless the condition holds in every lane."""
        lanes = condition.view(Type(condition.type.lanes))
        self.failed.value |= self.code.compare("ne", lanes, -1)


class Kernel(NativeFunction):
    """A function that does one of `tasks` independent parts of a step, in any order or thread.

    Tasks may overlap, as long as they write the same values. None may read the kernel's output.
    """

    @property
    @abstractmethod
    def tasks(self) -> int: ...

    @property
    @abstractmethod
    def task_work(self) -> int:
        """Roughly how many operations on single elements one task does."""

    @property
    def scratch_bytes(self) -> int:
        """How much of `call.scratch` a task uses."""
        return 0

    @abstractmethod
    def emit(self, code: Code, call: KernelCall) -> None:
        """Write the code for the task `call.task`."""

    def to_ir(self, name: str, target: CpuTarget) -> str:
        code = Code(target)
        call = KernelCall(code)
        self.emit(code, call)
        return code.module(name, KernelCall.PARAMETERS, call.failed.value.to(I32))
