"""How each operator becomes expressions and steps: a module for each family."""

from tosakit.compiler.lowering import (
    convolution,
    elementwise,
    movement,
    reduction,
    rescale,
    resize,
    transcendental,
)
from tosakit.compiler.lowering.context import Lowering

LOWERINGS: dict[str, Lowering] = {
    **convolution.LOWERINGS,
    **elementwise.LOWERINGS,
    **movement.LOWERINGS,
    **reduction.LOWERINGS,
    **rescale.LOWERINGS,
    **resize.LOWERINGS,
    **transcendental.LOWERINGS,
}
