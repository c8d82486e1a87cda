"""What operators need beyond their definitions. Importing a module registers its recipes."""

from dataclasses import replace

from tosakit.testgen.example import Example
from tosakit.testgen.random_call import RECIPES, Order, RandomCall
from tosakit.testgen.recipes import elementwise, movement, structure, windows  # noqa: F401
from tosakit.testgen.rng import Rng

_LEAST_DOT_PRODUCTS = 1000  # the specification's statistics count on as many


def draw(order: Order, seed: str) -> Example:
    """One use of an operator. Raises `Unfit` if the choices lead nowhere."""
    if order.style.data_set is None:
        return _draw(order, seed)
    single = _draw(replace(order, batch=1), seed)
    results = single.type(single.graph.main.outputs[0]).size
    return _draw(replace(order, batch=-(-_LEAST_DOT_PRODUCTS // results)), seed)


def _draw(order: Order, seed: str) -> Example:
    call = RandomCall(order, Rng(seed))
    recipe = RECIPES.get(order.operator.name)
    whole = recipe(call) if recipe else None
    return whole or call.example(*call.add_operator())
