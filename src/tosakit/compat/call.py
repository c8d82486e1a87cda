"""The stand-in for `tosa_reference_model.run`."""

from collections.abc import Sequence
from enum import IntEnum
from typing import TYPE_CHECKING

from tosakit.compat.log import LogSettings
from tosakit.errors import InvalidGraphError, UnpredictableError, UnusableError

if TYPE_CHECKING:
    from tosakit.numerics.dtypes import Array
    from tosakit.reference.interpreter import Observer


class _LikeArms(IntEnum):
    """Also equal to the member of Arm's enumeration of this name, which is no integer."""

    def __eq__(self, other: object) -> bool:
        is_twin = type(other).__name__ == type(self).__name__
        return self.value == (getattr(other, "value", other) if is_twin else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__


class GraphStatus(_LikeArms):
    """What the specification says of a graph on its inputs."""

    TOSA_VALID = 0
    TOSA_UNPREDICTABLE = 1
    TOSA_ERROR = 2


class ThreadingPolicy(_LikeArms):
    """Arm's choice of OpenMP settings. tosakit uses no OpenMP, so both mean the same."""

    AUTOMATIC = 0
    INHERIT = 1


def run(
    tosa_binary: bytes,
    inputs: Sequence["Array"],
    *,
    inst_id: int = 0,
    debug_filename: str | None = None,
    is_unbuffered: bool = False,
    debug_mode: str | None = None,
    verbosity: str = "NONE",
    dump_intermediates: int = 0,
    initialize_variable_tensor_from_numpy: int = 0,
    fp_format: str = "0.5",
    precise_mode: int = 0,
    bounds_mode: bool = False,
    tosa_level: str = "NONE",
    threading_policy: ThreadingPolicy = ThreadingPolicy.AUTOMATIC,
) -> tuple[list["Array"], GraphStatus]:
    """Run a serialised graph on inputs in the graph's order, as Arm's call of this name does.

    bf16 and fp8 go in as unsigned integers of their width, or in their natural dtypes, and come out
    as raw `V2` and `V1`. Unless the status is TOSA_VALID there are no outputs, and the reasons are
    logged. `inst_id`, `is_unbuffered`, `initialize_variable_tensor_from_numpy` and
    `threading_policy` change nothing: the log is never held back, and variables start from the
    graph's values. With `precise_mode`, floats are computed and returned in fp64. With
    `bounds_mode`, an output whose accuracy rule uses a tensor of bounds is replaced by that.

    Raises:
        ValueError: The graph cannot be read, or an input or a keyword cannot be used.
    """
    from tosakit.compat.recent import RECENT

    try:
        log = LogSettings(
            debug_filename, verbosity, debug_mode, bool(dump_intermediates), fp_format
        )
        with log.opened() as stream:
            try:
                binary, observe = bytes(tosa_binary), log.observer(stream)
                if precise_mode or bounds_mode:
                    outputs = _precise(binary, inputs, tosa_level, observe, bounds_mode)
                else:
                    prepared = RECENT.prepared(binary, tosa_level)
                    named = prepared.run(list(inputs), observe)
                    outputs = [named[port.name] for port in prepared.model.outputs]
            except (InvalidGraphError, UnpredictableError) as error:
                print(error, file=stream)
                return [], GraphStatus(error.exit_code)
    except UnusableError as error:
        raise ValueError(str(error)) from error
    return list(map(_as_arm_returns, outputs)), GraphStatus.TOSA_VALID


def _precise(
    binary: bytes, inputs: Sequence["Array"], level: str, observe: "Observer | None", bounds: bool
) -> list["Array"]:
    from tosakit.api import load
    from tosakit.judge.reference_run import BoundsSession
    from tosakit.runtime.boundary import by_name

    graph = load(binary)
    session = BoundsSession(graph, level=level, precise=True)
    found = session.expect(by_name(graph, list(inputs)), observe)
    outputs = found.references | (found.bounds if bounds else {})
    return [outputs[port.name] for port in graph.outputs]


def _as_arm_returns(array: "Array") -> "Array":
    is_standard = array.dtype.isbuiltin == 1 or array.dtype.names
    return array if is_standard else array.view(f"V{array.itemsize}")
