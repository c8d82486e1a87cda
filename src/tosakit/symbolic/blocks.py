"""COND_IF, WHILE_LOOP and CUSTOM."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tosakit.numerics.dtypes import DType
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.layout import held, held_alike
from tosakit.symbolic.types import BOOL, FLOAT64, Bounds
from tosakit.symbolic.value import Value, ancestry, is_sized_input, next_serial


class Mismatch(Exception):
    """TOSA's control flow needs tensors that keep their types and shapes, and these do not."""


@dataclass(frozen=True, slots=True)
class Subgraph:
    """A block to be. Its inputs are placeholders, or values of the block around it."""

    inputs: Sequence[Value]
    outputs: Sequence[Value]


def conditional(condition: Value, *branches: Callable[[], Sequence[Value]]) -> list[Value]:
    """The results of the first branch if the condition holds, else those of the second."""
    start = next_serial()
    results = [branch() for branch in branches]
    _require_alike(*results)
    pairs = [held_alike(pair) for pair in zip(*results, strict=True)]
    sides = [[pair[side] for pair, _ in pairs] for side in (0, 1)]
    captured = _captured([*sides[0], *sides[1]], start)
    attrs = {"then_graph": Subgraph(captured, sides[0]), "else_graph": Subgraph(captured, sides[1])}
    call = Value("COND_IF", BOOL, (), DType.BOOL, (condition, *captured), attrs)
    return _results(call, sides[0], [bounds for _, bounds in pairs])


def loop(
    initial: Sequence[Value],
    stand_in: Callable[[int, Value], Value],
    goes_on: Callable[..., Value],
    step: Callable[..., Sequence[Value]],
) -> list[Value]:
    """The state after `step` has been applied for as long as `goes_on`.

    `stand_in(position, value)` gives the placeholder for a part of the state on any turn.
    """
    start = next_serial()
    state = [stand_in(position, each) for position, each in enumerate(initial)]
    condition, stepped = goes_on(*state), step(*state)
    _require_alike(state, stepped)
    first, following = (
        [held(each, slot.held_as) for each, slot in zip(values, state, strict=True)]
        for values in (initial, stepped)
    )
    captured = _captured([condition, *following], start)
    attrs = {
        "cond_graph": Subgraph([*state, *captured], [condition]),
        "body_graph": Subgraph([*state, *captured], [*following, *captured]),
    }
    call = Value("WHILE_LOOP", BOOL, (), DType.BOOL, (*first, *captured), attrs)
    carried = [*state, *captured]
    return _results(call, carried, [each.known_bounds for each in carried])[: len(state)]


def custom(inputs: Sequence[Value], like: Sequence[Value], **attrs: object) -> list[Value]:
    """The results of an operator that the user supplies, with the types and shapes of `like`."""
    call = Value("CUSTOM", BOOL, (), DType.BOOL, tuple(inputs), attrs)
    return _results(call, like, [each.known_bounds for each in like])


def _require_alike(some: Sequence[object], others: Sequence[object]) -> None:
    if len(some) != len(others):
        raise Malformed(f"a subgraph gives {len(others)} results where {len(some)} are needed")
    for one, other in zip(some, others, strict=True):
        if not isinstance(one, Value) or not isinstance(other, Value) or one.size == 0:
            raise Mismatch
        if (one.dtype, one.shape) != (other.dtype, other.shape) or one.dtype == FLOAT64:
            raise Mismatch


def _captured(outputs: Sequence[Value], start: int) -> list[Value]:
    """The values from before a block was begun that it reads. It has constants of its own."""
    reached = ancestry(outputs, lambda each: each.serial < start)
    earlier = (each for each in reached if each.serial < start or is_sized_input(each))
    return [each for each in earlier if not each.is_constant]


def _results(call: Value, like: Sequence[Value], bounds: Sequence[Bounds | None]) -> list[Value]:
    results = [
        Value("RESULT", x.dtype, x.shape, x.held_as, (call,), {"index": at}, None, bounds[at])
        for at, x in enumerate(like)
    ]
    call.attrs["results"] = tuple(results)
    return results
