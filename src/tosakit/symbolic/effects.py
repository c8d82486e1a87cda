"""What lowering a model leaves besides its outputs: state for the next run, and notices."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field

from tosakit.ir.graph import Origin
from tosakit.numerics.dtypes import Array
from tosakit.symbolic import types
from tosakit.symbolic.errors import Refusal
from tosakit.symbolic.layout import held
from tosakit.symbolic.value import ORIGIN, Value


@dataclass(slots=True)
class Variables:
    """Tensors that last from one run to the next, by name."""

    first: dict[str, Value] = field(default_factory=dict)
    """As a run finds them."""
    current: dict[str, Value] = field(default_factory=dict)

    def declare(self, name: str, initial: Array) -> None:
        """Outside any block of control flow."""
        holder, attrs = types.run_time_holder(initial.dtype), {"name": name, "initial": initial}
        read = Value("VARIABLE", initial.dtype, initial.shape, holder, attrs=attrs)
        self.first[name] = self.current[name] = read

    def assign(self, name: str, value: Value) -> None:
        first = self.first[name]
        if (value.dtype, value.shape) != (first.dtype, first.shape):
            raise Refusal(f"it makes the variable {name!r} {value}, but in TOSA that stays {first}")
        self.current[name] = held(value, first.held_as)

    @property
    def writes(self) -> Mapping[Value, Value]:
        """From how a run finds each that it changes, to how it leaves it."""
        return {
            self.first[name]: x for name, x in self.current.items() if x is not self.first[name]
        }


@dataclass(slots=True)
class Effects:
    variables: Variables = field(default_factory=Variables)
    _notices: dict[tuple[str, str], dict[Origin, None]] = field(default_factory=dict)

    def note(self, origin: Origin, text: str) -> None:
        self._notices.setdefault((origin.operator, text), {})[origin] = None

    @property
    def notices(self) -> tuple[str, ...]:
        """A line for all operators of a kind that have the same to say."""
        return tuple(
            f"{operator} {first.place}{f' (and {len(rest)} more)' if rest else ''}: {text}"
            for (operator, text), (first, *rest) in self._notices.items()
        )


EFFECTS: ContextVar[Effects] = ContextVar("effects")
"""Of the model that is being lowered."""


def notice(text: str) -> None:
    """Tell the user something about the operator that is being lowered."""
    EFFECTS.get().note(ORIGIN.get(), text)
