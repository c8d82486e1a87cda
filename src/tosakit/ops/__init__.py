"""The operator set. Each family's module defines its operators; importing it registers them."""

from functools import cache

from tosakit.ops import (  # noqa: F401
    binary,
    block_scaled,
    cast,
    control_flow,
    convolution,
    data_nodes,
    fft,
    gather,
    layout,
    matmul,
    pooling,
    reduction,
    rescale,
    resize,
    shape,
    unary,
)
from tosakit.ops.definition import DEFINITIONS, Operator, Trait
from tosakit.versions import Version


@cache
def operator_named(name: str, version: Version) -> Operator | None:
    """The definition that an operator has in a version, if it exists there."""
    candidates = DEFINITIONS.get(name, ())
    return next((each for each in candidates if each.since <= version <= each.until), None)


def operators_in(version: Version) -> list[Operator]:
    """Every operator that a file of a version can hold, by name."""
    names = sorted(name for name in DEFINITIONS if not name.startswith("LEGACY_"))
    return [operator for name in names if (operator := operator_named(name, version))]


@cache
def operators_with(traits: Trait) -> tuple[str, ...]:
    """The names of the operators, of any version, that have any of these traits."""
    return tuple(sorted(name for name, (first, *_) in DEFINITIONS.items() if first.traits & traits))
