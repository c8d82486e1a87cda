"""What the kernel generator has to know of an instruction set."""

from dataclasses import dataclass, field

from tosakit.kernels.types import F32, F64, I16, I32, Type


@dataclass(frozen=True)
class Dot:
    """An instruction that adds a product of two matrices to a register of sums.

    The inputs are `rows` by `group`, the weights `columns` by `group`, and the sums `rows` by
    `columns`. With one row, each column has a group of inputs of its own.
    """

    operand: Type
    total: Type
    rows: int
    columns: int
    group: int
    intrinsic: str | None = None
    """None stands for plain multiplication and addition."""
    accumulates: bool = True
    """Whether the instruction adds by itself, or needs a register for its products."""
    input_bias: int = 0
    """What must be added to signed inputs for an instruction that takes them unsigned."""
    groups: int = 1
    """How many groups a matrix unit takes at once. It may also take fewer, and fewer rows."""


def plain_dots(vector_bits: int) -> tuple[Dot, ...]:
    """Those that every instruction set has."""
    return tuple(
        Dot(operand, total, 1, vector_bits // total.bits, 1)
        for operand, total in ((I16, I32), (F32, F32), (F64, F64))
    )


@dataclass(frozen=True)
class CpuTarget:
    """An instruction set. Kernels use the features listed here and no others."""

    name: str
    architecture: str | None
    """None stands for whatever LLVM runs on."""
    features: tuple[str, ...] = ()
    vector_bits: int = 128
    registers: int = 16
    dots: tuple[Dot, ...] = field(default=(), repr=False, compare=False)
    """Its exact dot products beyond the plain ones, the fastest first."""
    matrix_dots: tuple[Dot, ...] = field(default=(), repr=False, compare=False)
    """Those of its matrix unit. An operand of 16 bits is a bf16."""
    level_1_bytes: int = 20 << 10
    level_2_bytes: int = 200 << 10
    """How much of each cache level a block of work may fill."""
    is_tested: bool = True
    """Whether a test has executed its code within Python. If not, it is used only on request."""
    triple: str = ""
    tuning: str = "generic"
    """The processor whose timings LLVM schedules for."""

    @property
    def lanes(self) -> int:
        """The 32-bit lanes of one register."""
        return self.vector_bits // 32

    @property
    def converts_half(self) -> bool:
        return "f16c" in self.features or "neon" in self.features

    @property
    def attributes(self) -> str:
        """What LLVM has to know about each function."""
        features = ",".join(f"+{feature}" for feature in self.features)
        return (
            f'nounwind "target-features"="{features}" "tune-cpu"="{self.tuning}" '
            f'"prefer-vector-width"="{self.vector_bits}"'
        )

    def dot(self, *operands: Type, rows: int = 1) -> Dot:
        """The fastest dot product of up to `rows` rows, on the first of `operands` that has one."""
        dots = (*self.dots, *plain_dots(self.vector_bits))
        return next(d for each in operands for d in dots if d.operand == each and d.rows <= rows)
