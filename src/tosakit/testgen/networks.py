"""Random valid graphs of several operators."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tosakit.ir.graph import Tensor
from tosakit.judge.reference_run import BoundsSession, ReferenceRun
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.precision import precision
from tosakit.ops.accuracy import EXACT, Ulp
from tosakit.ops.definition import Trait
from tosakit.testgen.example import Example
from tosakit.testgen.random_call import Order
from tosakit.testgen.recipes import draw
from tosakit.testgen.rng import Rng, Unfit, drawing
from tosakit.transform.builder import Builder

_LARGEST_TENSOR = 4096
_TRIES_PER_OPERATOR = 8
# What follows what in real networks, where implementations fuse.
_USUAL_NEXT = {
    **dict.fromkeys(("CONV2D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "MATMUL"), ("RESCALE",)),
    "RESCALE": ("CLAMP", "ADD", "CONV2D", "DEPTHWISE_CONV2D", "TABLE"),
    "ADD": ("RESCALE",),
    "PAD": ("CONV2D", "MAX_POOL2D"),
}

_Result = tuple[Tensor, Array]


class Network:
    """A graph that grows by examples of one operator.

    A result that may differ between right implementations is never read again, so that every
    output has a bound in the specification.
    """

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._inputs: dict[str, Array] = {}
        self._results: list[Tensor] = []
        self._read: set[str] = set()
        self._constants = 0

    def add(self, example: Example, wired: Mapping[str, Tensor]) -> list[Tensor]:
        """Copy an example in, with some of its inputs replaced, and return its outputs."""
        builder, main, tensors = self._builder, example.graph.main, dict(wired)
        self._read.update(tensor.name for tensor in wired.values())
        for name, values in example.sources.items():
            if name in wired:
                continue
            if name in example.inputs:
                tensors[name] = builder.input(example.type(name))
                self._inputs[tensors[name].name] = values
            else:
                tensors[name] = builder.const(
                    values, example.type(name), f"const-{self._constants}"
                )
                self._constants += 1
        for node in example.operations:
            for name in node.outputs:
                tensors[name] = builder.declare(example.type(name), f"layer-{len(self._results)}")
                self._results.append(tensors[name])
            inputs, outputs = (
                [tensors[name] for name in side] for side in (node.inputs, node.outputs)
            )
            builder.node(node.op, inputs, outputs, **node.attrs)
        return [tensors[name] for name in main.outputs]

    def example(self) -> Example:
        """The graph, whose outputs are the results that nothing reads."""
        outputs = (tensor for tensor in self._results if tensor.name not in self._read)
        return Example(self._builder.graph(outputs), self._inputs)


def is_link(order: Order) -> bool:
    """Whether an operator can be part of a network."""
    operator = order.operator
    if not operator.inputs or operator.traits & (Trait.OPAQUE | Trait.VARIABLE):
        return False
    return "shape" not in order.row.elements and Trait.SHAPE_ARITHMETIC not in operator.traits


def random_network(orders: Mapping[str, Sequence[Order]], seed: str) -> Example:
    """Two to eight operators, from the orders that are listed under each operator's name."""
    rng = Rng(seed)
    network = Network(Builder(next(iter(orders.values()))[0].version))
    exact: list[_Result] = []  # those that later operators may read
    length, names = rng.randint(2, 8), list[str]()
    for attempt in range(length * _TRIES_PER_OPERATOR):
        first = rng.pick(exact[-1], exact[-1], rng.choice(exact)) if exact else None
        usual = _USUAL_NEXT.get(names[-1], ()) if names else tuple(_USUAL_NEXT)
        with suppress(Unfit), drawing():
            order = _next_order(rng, orders, usual, first)
            example, wired = _wire(rng, draw(order, f"{seed} {attempt}"), first, exact)
            sizes = (each.type.size for each in example.graph.main.tensors.values())
            if max(sizes) > _LARGEST_TENSOR:
                continue
            run = BoundsSession(example.graph, level="8k").expect(example.inputs)
            is_exact = all(_is_exact(run, name) for name in run.outputs)
            if exact or is_exact:
                results = network.add(example, wired)
                if is_exact:
                    exact += zip(results, run.outputs.values(), strict=True)
                names.append(order.operator.name)
        if len(names) == length:
            break
    if len(names) < 2:
        raise Unfit
    return network.example()


def _next_order(
    rng: Rng,
    orders: Mapping[str, Sequence[Order]],
    usual: Sequence[str],
    first: _Result | None,
) -> Order:
    """An operator that can take `first`, more often than not one of the `usual` ones."""
    names = rng.sample(list(orders), len(orders))
    if usual and rng.chance(0.6):
        names.insert(0, rng.choice(usual))
    for name in names:
        fitting = [each for each in orders.get(name, ()) if not first or _takes(each, first[0])]
        if fitting:
            return replace(rng.choice(fitting), first=first and (first[0].type, first[1]))
    raise Unfit


def _takes(order: Order, tensor: Tensor) -> bool:
    operand, variables = order.operator.inputs[0], order.operator.types.variables
    if operand.dims and operand.dims.count(",") + 1 != tensor.type.rank:
        return False
    if "fp8ue8m0" in order.row.elements:  # its values would need their scales
        return False
    elements = dict(zip(variables, order.row.elements, strict=True))
    return elements.get(operand.element or "", operand.element) == tensor.type.element


def _wire(
    rng: Rng,
    example: Example,
    first: _Result | None,
    exact: Sequence[_Result],
) -> tuple[Example, dict[str, Tensor]]:
    """Feed the first input, and some others, with earlier results."""
    head, *others = example.inputs
    chosen = {head: first} if first else {}
    for name in others:
        fitting = [pair for pair in exact if pair[0].type == example.type(name)]
        if fitting and rng.chance(0.7):
            chosen[name] = rng.choice(fitting)
    fed = example.with_data({name: values for name, (_, values) in chosen.items()})
    return fed, {name: tensor for name, (tensor, _) in chosen.items()}


def _is_exact(run: ReferenceRun, name: str) -> bool:
    """Whether every right implementation gives these bits, and they are fit to be added up."""
    expected, result = run.expectations[name], run.outputs[name]
    dtype, criterion = expected.type.dtype, expected.criterion
    if expected.type.scale or dtype is DType.FP8UE8M0:
        return False
    if not dtype.is_float:
        return criterion == EXACT
    values = real(result)
    is_rounded = isinstance(criterion, Ulp) and criterion.ulp <= 0.5
    is_ordinary = (np.abs(values) >= precision(dtype).normal_min) & (np.abs(values) <= 1000)
    is_ordinary |= (values == 0) & ~np.signbit(values)
    is_lossless = is_rounded and np.array_equal(values, expected.reference)
    return (criterion == EXACT or is_lossless) and bool(is_ordinary.all())
