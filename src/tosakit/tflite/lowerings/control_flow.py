"""Operators that call subgraphs, and the variables that they may change."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from tosakit import symbolic as sym
from tosakit.importing.importer import Blocked
from tosakit.ir.graph import unused_name
from tosakit.symbolic import Refusal, Value, blocks
from tosakit.symbolic.errors import Malformed
from tosakit.symbolic.types import BOOL, INT32
from tosakit.symbolic.value import placeholder
from tosakit.tflite.invocation import Invocation, Translation
from tosakit.tflite.registry import lowers

_MOST_UNROLLED_TURNS = 2048


def _condition(values: Sequence[Value]) -> Value:
    if len(values) != 1 or values[0].dtype != BOOL or values[0].size != 1:
        raise Malformed(f"its condition is {list(values)}; it must be one bool")
    return sym.reshape(values[0], ())


@contextmanager
def _block(shared: Translation, state: dict[str, Value]) -> Iterator[dict[str, Value]]:
    """Lower into a block of TOSA, whose variables start as `state` and change nothing outside."""
    outer = shared.variables.current, shared.is_in_block
    shared.variables.current, shared.is_in_block = dict(state), True
    try:
        yield shared.variables.current
    finally:
        shared.variables.current, shared.is_in_block = outer


def _with_state(shared: Translation, results: list[Value]) -> list[Value]:
    """The results of a block that ends with the variables, less those, which are updated."""
    current = shared.variables.current
    count = len(results) - len(current)
    current.update(zip(list(current), results[count:], strict=True))
    return results[:count]


@lowers("STABLEHLO_COMPOSITE")
def composite(op: Invocation) -> list[Value]:
    return op.shared.call(op.option("decomposition_subgraph"), op.all_inputs())


@lowers("IF")
def branch(op: Invocation) -> list[Value]:
    condition, inputs, shared = _condition([op.input(0)]), op.all_inputs()[1:], op.shared
    if condition.is_constant:
        return shared.call(
            op.option("then_subgraph" if condition.item() else "else_subgraph"), inputs
        )

    def side(name: str) -> Callable[[], list[Value]]:
        def results() -> list[Value]:
            with _block(shared, shared.variables.current) as state:
                return [*shared.call(op.option(f"{name}_subgraph"), inputs), *state.values()]

        return results

    try:
        return _with_state(shared, blocks.conditional(condition, side("then"), side("else")))
    except blocks.Mismatch:  # the branches differ in shape, so the condition has to be known
        condition.value()
        raise


@lowers("WHILE")
def loop(op: Invocation) -> list[Value]:
    """A WHILE_LOOP, or unrolled if its shapes or its constants change from turn to turn."""
    shared, state = op.shared, op.all_inputs()
    test, body = op.option("cond_subgraph"), op.option("body_subgraph")
    try:
        return _rolled(shared, test, body, state)
    except blocks.Mismatch:
        pass
    except Blocked as blocked:
        if blocked.problems:
            raise
    for _ in range(_MOST_UNROLLED_TURNS):
        if not _condition(shared.call(test, state)).item():
            return state
        state = shared.call(body, state)
    raise Refusal(f"its turns differ, and only up to {_MOST_UNROLLED_TURNS:,} are unrolled")


def _rolled(shared: Translation, test: int, body: int, inputs: list[Value]) -> list[Value]:
    """What the body only passes on stays as it is outside, such as weights and handles."""
    names, first = list(shared.variables.current), [*inputs, *shared.variables.current.values()]
    moving = [at for at in range(len(first)) if at >= len(inputs) or not shared.passes_on(body, at)]

    def whole(changing: Sequence[Value]) -> list[Value]:
        given = dict(zip(moving, changing, strict=True))
        return [given.get(at, each) for at, each in enumerate(first)]

    def called(number: int, changing: Sequence[Value]) -> tuple[list[Value], list[Value]]:
        values = whole(changing)
        with _block(shared, dict(zip(names, values[len(inputs) :], strict=True))) as state:
            return shared.call(number, values[: len(inputs)]), list(state.values())

    def step(*changing: Value) -> list[Value]:
        results, state = called(body, changing)
        if len(results) != len(inputs):
            raise Malformed(f"its body takes {len(inputs)} values, but gives {len(results)}")
        return [[*results, *state][at] for at in moving]

    if not moving or not all(first[at].size for at in moving):
        raise blocks.Mismatch
    last = blocks.loop(
        [first[at] for at in moving],
        lambda _, x: placeholder(x.dtype, x.shape),
        lambda *changing: _condition(called(test, changing)[0]),
        step,
    )
    return _with_state(shared, whole(last))


@lowers("CALL_ONCE")
def call_once(op: Invocation) -> list[Value]:
    """What it assigns becomes the initial values of the variables."""
    shared = op.shared
    if shared.is_in_block or shared.initial is not None:
        raise Refusal("it is itself called by control flow")
    shared.initial = {}
    try:
        shared.call(op.option("init_subgraph"), [])
        for name, value in shared.initial.items():
            if name not in shared.variables.current:
                shared.variables.declare(name, value.value())
    finally:
        shared.initial = None
    return []


@lowers("VAR_HANDLE")
def var_handle(op: Invocation) -> Value:
    """A constant that numbers the variable."""
    key, known = (op.option("container", ""), op.option("shared_name", "")), op.shared.resources
    if key not in known:
        taken = {*known.values(), *op.shared.state_names.values()}
        known[key] = unused_name("/".join(filter(None, key)) or "variable", taken)
    return sym.constant(list(known).index(key), INT32)


def _variable(op: Invocation, like: Value) -> str:
    """The one that the first input names. If it has no value yet, it starts as zeros."""
    shared, names, number = op.shared, list(op.shared.resources.values()), op.ints(0, 1)[0]
    if op.tensor(0).type not in ("RESOURCE", "INT32") or not 0 <= number < len(names):
        raise Malformed("its first input is not the handle of a variable")
    if names[number] not in shared.variables.current and shared.initial is None:
        if shared.is_in_block:
            raise Refusal(f"the variable {names[number]!r} is first used within control flow")
        shared.variables.declare(names[number], sym.full(like.shape, 0, like.dtype).value())
    return names[number]


@lowers("READ_VARIABLE")
def read_variable(op: Invocation) -> Value:
    zeros = sym.full(op.output.shape, 0, op.output.dtype)
    name, shared = _variable(op, zeros), op.shared
    return (
        shared.variables.current[name]
        if shared.initial is None
        else shared.initial.get(name, zeros)
    )


@lowers("ASSIGN_VARIABLE")
def assign_variable(op: Invocation) -> list[Value]:
    value = op.input(1)
    name = _variable(op, value)
    if op.shared.initial is None:
        op.shared.variables.assign(name, value)
    else:
        op.shared.initial[name] = value
    return []
