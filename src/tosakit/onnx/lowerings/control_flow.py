"""If, Loop and Scan. A subgraph arrives as a function from its inputs to a list of its outputs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from tosakit import symbolic as sym
from tosakit.importing.importer import Blocked
from tosakit.numerics.dtypes import DType
from tosakit.onnx.registry import lowers
from tosakit.symbolic import Refusal, Value, blocks
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import BOOL, INT32, INT64
from tosakit.symbolic.value import NeedsValue, placeholder

_MOST_UNROLLED = 4096
_ALWAYS_UNROLLED = 8

_Subgraph = Callable[..., list[Any]]


@lowers("If")
def if_(condition: Value, *, then_branch: _Subgraph, else_branch: _Subgraph) -> tuple[Any, ...]:
    """COND_IF if both branches give the same shapes; else the condition must be a constant."""
    if not condition.is_constant:
        with suppress(blocks.Mismatch, Blocked):
            return tuple(blocks.conditional(sym.reshape(condition, []), then_branch, else_branch))
    return tuple((then_branch if condition.item() else else_branch)())


@lowers("Loop")
def loop(
    turns: Value | None = None,
    condition: Value | None = None,
    *state: Any,
    body: _Subgraph,
    outputs: int,
) -> tuple[Any, ...]:
    """WHILE_LOOP if it has no scan outputs and its shapes stay; else up to 4,096 turns unrolled."""
    is_short = turns is not None and turns.is_constant and turns.item() <= _ALWAYS_UNROLLED
    has_tensors = all(isinstance(each, Value) and each.size for each in state)
    if is_short:
        with suppress(NeedsValue):
            return _unrolled(turns, condition, state, body, outputs)
    if has_tensors and outputs <= len(state):
        with suppress(blocks.Mismatch, Blocked):
            return _while_loop(turns, condition, state, body)
    return _unrolled(turns, condition, state, body, outputs)


def _turn(body: _Subgraph, number: Value, is_going: Value, state: Sequence[Any]) -> list[Any]:
    """The condition, the new state, and the tensors to scan."""
    results = body(number, is_going, *state)
    if len(results) <= len(state):
        raise Malformed(f"its body has {len(results)} outputs; it needs {len(state) + 1} or more")
    if _tensors([results[0], *results[1 + len(state) :]])[0].dtype != BOOL:
        raise Malformed(f"its body's condition is {results[0]}; it must be a bool")
    return results


def _tensors(results: list[Any]) -> list[Value]:
    if not all(isinstance(each, Value) for each in results):
        raise Malformed("its body gives a sequence or nothing where a tensor is needed")
    return results


def _entries(name: str, given: Sequence[int], count: int) -> Sequence[int]:
    if given and len(given) != count:
        raise Malformed(f"{name} has {len(given)} entries; it must have {count}")
    return given or [0] * count


def _while_loop(
    turns: Value | None, condition: Value | None, initial: Sequence[Value], body: _Subgraph
) -> tuple[Value, ...]:
    def goes_on(turn: Value, is_going: Value, *_: Value) -> Value:
        return is_going & (sym.cast(turn, INT64) < sym.reshape(turns, [])) if turns else is_going

    def step(turn: Value, is_going: Value, *state: Value) -> list[Value]:
        following, *results = _turn(body, sym.cast(turn, INT64), is_going, state)
        return [turn + 1, sym.reshape(following, []), *results[: len(state)]]

    def stand_in(position: int, first: Value) -> Value:
        last_turn = min(turns.bounds[1] if turns else 1 << 31, DType.INT32.limits[1])
        return placeholder(first.dtype, first.shape, None if position else (0, max(last_turn, 0)))

    first = [
        sym.constant(0, INT32),
        sym.reshape(condition or sym.constant(True, BOOL), []),
        *initial,
    ]
    return tuple(blocks.loop(first, stand_in, goes_on, step)[2:])


def _unrolled(
    turns: Value | None,
    condition: Value | None,
    state: Sequence[Any],
    body: _Subgraph,
    outputs: int,
) -> tuple[Any, ...]:
    going, kept = condition or sym.constant(True), len(state)
    scanned: list[Sequence[Value]] = []
    while (turns is None or len(scanned) < turns.item()) and going.item():
        if len(scanned) == _MOST_UNROLLED:
            raise Refusal(f"it has to be unrolled, and takes more than {_MOST_UNROLLED} turns")
        going, *results = _turn(body, sym.constant(len(scanned), INT64), going, state)
        state = results[:kept]
        scanned.append(results[kept:])
    if not scanned and outputs > kept:
        samples = _turn(body, sym.constant(0, INT64), going, state)[1 + kept :]
        return *state, *(sym.full((0, *each.shape), 0, each.dtype) for each in samples)
    return *state, *(sym.stack(parts, 0) for parts in zip(*scanned, strict=True))


@lowers("Scan")
def scan(
    *inputs: Any, body: _Subgraph, num_scan_inputs: int, opset: int, **attributes: Sequence[int]
) -> tuple[Value, ...]:
    """Unrolled, for up to 4,096 steps. In opset 8, without sequence_lens."""
    if opset > 8:
        return _scanned(inputs, body, num_scan_inputs, **attributes)
    if inputs[0]:
        raise Refusal("sequence_lens leaves the rest of its outputs undefined")
    if len(inputs) < 2 or not inputs[1].shape[inputs[1].axis(0)]:
        raise Refusal("it has no batch to scan")
    directions = attributes.get("directions", ())
    batches = [
        _scanned([sym.element(x, 0, at) for x in inputs[1:]], body, num_scan_inputs, (), directions)
        for at in range(inputs[1].shape[0])
    ]
    return tuple(sym.stack(parts, 0) for parts in zip(*batches, strict=True))


def _scanned(
    inputs: Sequence[Value],
    body: _Subgraph,
    count: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Value, ...]:
    if not 1 <= count <= len(inputs):
        raise Malformed(f"num_scan_inputs is {count}, but it has {len(inputs)} inputs")
    state, sequences = inputs[:-count], []
    axes = _entries("scan_input_axes", scan_input_axes, count)
    directions = _entries("scan_input_directions", scan_input_directions, count)
    for x, axis, is_backward in zip(inputs[-count:], axes, directions, strict=True):
        x = sym.move_axis(x, axis, 0)
        sequences.append(sym.reverse(x, 0) if is_backward else x)
    steps, *others = {each.shape[0] for each in sequences}
    if others:
        raise Malformed("its scan inputs differ in length")
    if steps > _MOST_UNROLLED:
        raise Refusal(f"it has {steps} steps, and up to {_MOST_UNROLLED} are unrolled")
    if not steps:  # one step on zeros shows the shapes of the outputs
        sequences = [sym.pad(each, {0: (0, 1)}) for each in sequences]
    scanned = []
    for step in range(steps or 1):
        results = _tensors(body(*state, *(sym.element(each, 0, step) for each in sequences)))
        if len(results) < len(state):
            raise Malformed(f"its body has {len(results)} outputs; it needs {len(state)} or more")
        state = results[: len(state)] if steps else state
        scanned.append(results[len(state) :])
    axes = _entries("scan_output_axes", scan_output_axes, len(scanned[0]))
    directions = _entries("scan_output_directions", scan_output_directions, len(axes))
    stacked = [
        sym.section(sym.stack(parts[:: -1 if is_backward else 1], axis), axis, 0, steps)
        for parts, axis, is_backward in zip(
            zip(*scanned, strict=True), axes, directions, strict=True
        )
    ]
    return *state, *stacked
