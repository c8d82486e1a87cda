"""One operator as its lowering sees it: operands, quantisation and options, checked on the way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from tosakit import symbolic as sym
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import Refusal, Value, types
from tosakit.symbolic.effects import Variables, notice
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.forms import Tabulated
from tosakit.symbolic.types import FLOAT32, INT8, INT16, INT32, INT64, UINT8, Type
from tosakit.tflite.flexbuffers import whole_numbers
from tosakit.tflite.integer.grids import Grid
from tosakit.tflite.integer.scaling import limited
from tosakit.tflite.model import TfliteOperator
from tosakit.tflite.tensors import TfliteTensor

PROJECTS = {"litert": "LiteRT", "micro": "TFLite Micro"}
"""By the names that `--match` takes."""

FLOATS = (FLOAT32, np.dtype(np.float16))
BYTES = (INT8, UINT8)
QUANTIZED = (*BYTES, INT16)
INDICES = (INT32, INT64, INT16)
NUMBERS = (*FLOATS, *QUANTIZED, INT32, INT64, np.dtype(np.uint32))

RANGES = {
    "NONE": (-np.inf, np.inf),
    "RELU": (0, np.inf),
    "RELU6": (0, 6),
    "RELU_N1_TO_1": (-1, 1),
    "RELU_0_TO_1": (0, 1),
}
"""Of the activations that only clamp."""


@dataclass(slots=True)
class Translation:
    """What the operators of one model share as it is lowered."""

    match: str
    call: Callable[[int, Sequence[Value]], list[Value]]
    """The outputs of the subgraph with this number, for these inputs."""
    passes_on: Callable[[int, int], bool]
    """Whether the subgraph with this number gives back its input at this position unchanged."""
    variables: Variables
    state_names: dict[TfliteTensor, str] = field(default_factory=dict)
    """The variable that stands for each tensor in which an operator keeps its state."""
    resources: dict[tuple[str, str], str] = field(default_factory=dict)
    """The variable of each handle, by its container and its shared name."""
    initial: dict[str, Value] | None = None
    """While a subgraph is called that only runs once, the values that it gives to variables."""
    is_in_block: bool = False
    """Whether the operators are going into a TOSA block that control flow calls."""


@dataclass(frozen=True, slots=True)
class Invocation:
    operator: TfliteOperator
    operands: Sequence[Value | None]
    shared: Translation

    @property
    def name(self) -> str:
        return self.operator.name

    @property
    def is_micro(self) -> bool:
        return self.shared.match == "micro"

    def note_fault(self, match: str, fault: str) -> None:
        """Where a project's kernel gives nonsense, the operator's meaning is followed instead."""
        if self.shared.match == match:
            notice(f"{PROJECTS[match]} {fault}; this does not, so the results differ")

    def option(self, name: str, default: Any = 0) -> Any:
        return (self.operator.options or {}).get(name, default)

    def setting(
        self, name: str, least: int = 0, most: int = (1 << 31) - 1, default: int | None = None
    ) -> int:
        """An option of a custom operator."""
        number = whole_numbers(self.operator.custom_options.tobytes()).get(name, default)
        if number is None or not least <= number <= most:
            stated = "missing" if number is None else number
            raise Malformed(f"its option {name} is {stated}; it must be from {least} to {most:,}")
        return number

    def has(self, at: int) -> bool:
        return at < len(self.operands) and self.operands[at] is not None

    def input(self, at: int, dtypes: Sequence[Type] = (), rank: int | None = None) -> Value:
        """One that it must have, of one of these types if any are given."""
        value = self.operands[at] if at < len(self.operands) else None
        if value is None:
            raise Malformed(f"it lacks its input {at}")
        if dtypes and value.dtype not in dtypes:
            listed = ", ".join(each.name for each in dtypes)
            raise Refusal(f"its input {at} is {value.dtype.name}; there it takes only {listed}")
        if rank not in (None, value.rank):
            raise Malformed(f"its input {at} is {value}; it must have rank {rank}")
        return value

    def all_inputs(self) -> list[Value]:
        return [self.input(at) for at in range(len(self.operands))]

    def shaped(self, at: int, dtypes: Sequence[Type], *shape: int) -> Value:
        value = self.input(at, dtypes)
        if value.shape != shape:
            raise Malformed(f"its input {at} is {value}; it must have the shape {list(shape)}")
        return value

    def ints(self, at: int, count: int | None = None) -> list[int]:
        """The elements of an input that TOSA needs to be constant."""
        value = self.input(at, INDICES)
        if count not in (None, value.size):
            raise Malformed(f"its input {at} is {value}; it must have {count} elements")
        return value.ints()

    def tensor(self, at: int) -> TfliteTensor:
        """The declaration of an input."""
        self.input(at)
        tensor = self.operator.inputs[at]
        assert tensor is not None
        return tensor

    @property
    def output(self) -> TfliteTensor:
        """The declaration of the first."""
        if not self.operator.outputs:
            raise Malformed("it has no output")
        self.operator.outputs[0].require_usable()
        return self.operator.outputs[0]

    def is_quantized(self, at: int = 0) -> bool:
        return self.input(at).dtype in QUANTIZED and self.tensor(at).coding[0] is not None

    def grid(self, at: int = 0) -> Grid:
        """The quantisation of an input."""
        return Grid.of(self.tensor(at), self.input(at).dtype)

    def output_grid(self, dtypes: Sequence[Type] = QUANTIZED) -> Grid:
        if self.output.dtype not in dtypes:
            raise Refusal(f"it has no kernel that gives {self.output.dtype.name} from these inputs")
        return Grid.of(self.output, self.output.dtype)

    def channel_scales(self, at: int, axis: int) -> Array:
        """Those of weights: one, or one for each place along `axis`."""
        tensor, value = self.tensor(at), self.input(at)
        scales = tensor.scales
        if scales.size != 1 and (scales.size, tensor.axis) != (value.shape[axis], value.axis(axis)):
            facts = f"{scales.size} scales along axis {tensor.axis}"
            raise Malformed(f"its weights {value} have {facts}, not one for each output channel")
        if not (np.isfinite(scales) & (scales >= 0)).all() or not scales.size:
            raise Malformed(f"a scale of {tensor.name!r} is negative or not finite")
        return scales

    def activated(self, x: Value, activation: str | None = None) -> Value:
        """The output, after the activation that is given or else fused with the operator."""
        activation = activation or self.option("activation", "NONE")
        if activation not in RANGES:
            raise Refusal(f"its reference kernel does not apply the fused activation {activation}")
        low, high = RANGES[activation]
        if activation == "NONE":
            return x
        if x.is_float or x.dtype not in QUANTIZED or self.output.coding[0] is None:
            first, last = types.extremes(x.dtype)
            return sym.clamp(x, max(low, first), min(high, last))
        return limited(x, *self.output_grid([x.dtype]).nearest([low, high]).tolist())

    def state(self, at: int) -> str:
        """The variable that an input is, in which the operator keeps its state."""
        if self.tensor(at) not in self.shared.state_names:
            raise Malformed(f"its input {at} holds its state, but is not a variable")
        return self.shared.state_names[self.tensor(at)]

    def own_state(self, role: str, initial: Value) -> tuple[Value, Callable[[Value], None]]:
        """State that no tensor of the model holds, and the function that sets it."""
        variables, origin = self.shared.variables, self.operator.origin
        name = f"{origin.operator} {origin.place} {role}"
        if name not in variables.current:
            if self.shared.is_in_block:
                raise Refusal("it keeps state of its own within control flow")
            variables.declare(name, initial.value())
        return variables.current[name], partial(variables.assign, name)


def table_of(value: Value | None) -> Tabulated | None:
    """For a float that is a function of one tensor of bytes, its value for each byte."""
    form = value.integer_form if value else None
    return form if isinstance(form, Tabulated) else None
