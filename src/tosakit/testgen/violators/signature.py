"""Breaches of what every definition states: counts, types, ranks, shapes and attributes."""

from tosakit.numerics.dtypes import DType
from tosakit.ops.definition import DEFINITIONS, Attribute, Operator, Trait
from tosakit.ops.profiles import LEVEL_8K
from tosakit.ops.type_rows import distance
from tosakit.testgen.rng import Unfit
from tosakit.testgen.tampering import Tampering
from tosakit.testgen.violators.registry import breaks

_COMMON_TYPES = (DType.BOOL, DType.INT8, DType.INT16, DType.INT32, DType.FP16, DType.FP32)


def _free_inputs(operator: Operator) -> int:
    """How many inputs have no named dimensions."""
    return sum(not each.dims and not each.many for each in operator.inputs)


def _computes(operator: Operator) -> bool:
    """Whether it takes and gives typed tensors. The tests of variables do not hold the operator."""
    is_typed = operator.inputs and operator.outputs and operator.types.variables
    return bool(is_typed) and Trait.VARIABLE not in operator.traits


def _has_fixed_count(operator: Operator) -> bool:
    return _computes(operator) and not any(each.many for each in operator.inputs)


def _is_elementwise(operator: Operator) -> bool:
    has_axes = any(each.name in ("axis", "perms") for each in operator.attributes)
    has_shapes = any(each.element == "shape" or each.min_rank for each in operator.inputs)
    return (
        _has_fixed_count(operator)
        and _free_inputs(operator) > 0
        and not has_axes
        and not has_shapes
    )


@breaks("operand-count", on=_has_fixed_count)
def _one_more_or_less(t: Tampering) -> None:
    inputs = t.node.inputs
    t.rewire(inputs=t.rng.pick(inputs[:-1], (*inputs, inputs[0])))


@breaks("operand-type", on=_computes)
def _one_of_another_type(t: Tampering) -> None:
    tensor = t.rng.pick(*t.node.inputs, *t.node.outputs)
    t.retype([tensor], dtype=t.rng.pick(*_COMMON_TYPES), scale=None)


@breaks("type-row", on=_computes)
def _types_of_no_row(t: Tampering) -> None:
    """Types that no version has, since an implementation may take those of a newer one."""
    variables, new = t.op.operator.types.variables, t.rng.pick(*_COMMON_TYPES, DType.INT48)
    named = list(zip((*t.op.operands, *t.op.operator.outputs), t.op.tensors(), strict=False))
    changed = t.rng.pick(variables, *([variable] for variable in variables))
    t.retype((name for each, (name, _) in named if each.element in changed), dtype=new, scale=None)
    bound = {each.element: t.example.type(name).element for each, (name, _) in named}
    for operator in DEFINITIONS[t.node.op]:
        elements = tuple(map(bound.get, operator.types.variables))
        if any(not distance(row, elements) for row in operator.types.rows):
            raise Unfit


@breaks("rank", on=lambda it: _computes(it) and bool(it.inputs[0].dims or it.inputs[0].min_rank))
def _wrong_rank(t: Tampering) -> None:
    operand, tensor = t.operands()[0]
    shape = t.shape(tensor)
    if operand.element == "shape":
        raise Unfit  # a file holds a shape value as a vector, whatever its rank
    t.retype([tensor], shape=t.rng.pick((1, *shape), shape[1:]) if operand.dims else ())


def _ties_dimensions(operator: Operator) -> bool:
    names = [name for each in operator.inputs for name in (each.dims or "").split(",") if name]
    is_tied = len(set(names)) < len(names) or any(map(str.isdigit, names))
    return is_tied or operator.name == "CONCAT" or Trait.MATRIX_PRODUCT in operator.traits


@breaks("dimension", on=_ties_dimensions)
def _unequal_dimensions(t: Tampering) -> None:
    t.grow(t.rng.pick(*t.node.inputs[1:]))


@breaks("broadcast", on=lambda operator: _free_inputs(operator) > 1)
def _no_broadcast(t: Tampering) -> None:
    tensor = t.rng.pick(*(name for each, name in t.operands() if not each.dims))
    if t.rng.chance(0.3):
        t.retype([tensor], shape=(1, *t.shape(tensor)))
    else:
        t.grow(tensor)


@breaks("output-shape", on=_computes)
def _wrong_result_shape(t: Tampering) -> None:
    t.grow(t.rng.pick(*t.node.outputs))
    t.keeps_results = True


def _can_be_unusable(attribute: Attribute) -> bool:
    return bool(attribute.length or (attribute.choices and not attribute.default))


@breaks("attribute", on=lambda operator: any(map(_can_be_unusable, operator.attributes)))
def _unusable_attribute(t: Tampering) -> None:
    attributes = [each for each in t.op.operator.attributes if each.name in t.node.attrs]
    needed = filter(_can_be_unusable, attributes)
    attribute, attrs = t.rng.pick(*needed), dict(t.node.attrs)
    value = attrs.pop(attribute.name)
    t.rewire(attrs=attrs | ({attribute.name: (*value, 1)} if attribute.length else {}))


@breaks("tensor-size", on=_is_elementwise)
def _empty_tensors(t: Tampering) -> None:
    free = [name for each, name in t.operands() if not each.dims]
    t.retype([*free, *t.node.outputs], shape=(0, *t.op.output.shape[1:]))


@breaks("level-rank", on=_is_elementwise)
def _rank_past_level(t: Tampering) -> None:
    for tensor in (name for each, name in t.operands() if not each.dims):
        shape = t.shape(tensor)
        t.retype([tensor], shape=(1,) * (LEVEL_8K.rank + 1 - len(shape)) + shape)


@breaks("level-list-size", on="CONCAT")
def _list_past_level(t: Tampering) -> None:
    t.rewire(inputs=(t.node.inputs * (LEVEL_8K.list_size + 1))[: LEVEL_8K.list_size + 1])
    t.keeps_results = False


@breaks("level-shape-length", on="ADD_SHAPE MAX_SHAPE")
def _shape_past_level(t: Tampering) -> None:
    t.retype(t.node.inputs, shape=(LEVEL_8K.shape_length + 1,))


@breaks("block-size", on="CAST_TO_BLOCK_SCALED")
def _part_of_a_block(t: Tampering) -> None:
    if t.node.op == "SLICE":
        t.set_entry("start", 1, index=-1)
    elif t.node.op == "TRANSPOSE":
        t.set(perms=t.op.ints("perms")[::-1])
    else:
        sizes = {name: t.shape(name)[-1] for each, name in t.operands() if not each.constant}
        for name in (name for name, size in sizes.items() if size == t.op.inputs[0].shape[-1]):
            t.resize(name, -1, sizes[name] + 8)


@breaks("block-list")
def _block_size_of_another_list(t: Tampering) -> None:
    t.set(block_size=32 if t.op.attr("block_size") == 1 else 1)


@breaks("concat-inputs")
def _nothing_to_join(t: Tampering) -> None:
    t.rewire(inputs=())


@breaks("concat-shape-empty")
def _empty_part(t: Tampering) -> None:
    t.retype([t.rng.pick(*t.node.inputs[1:])], shape=(0,))


@breaks("bias-length")
def _long_bias(t: Tampering) -> None:
    t.resize(t.tensor("bias"), 0, t.op.output.shape[-1] + 1)


@breaks("table-length")
def _short_table(t: Tampering) -> None:
    t.set(table=t.op.value("table")[:-1])


@breaks("power-of-two")
def _odd_side(t: Tampering) -> None:
    shape, axis = list(t.op.inputs[0].shape), t.rng.pick(1, 2)
    shape[axis] = t.rng.pick(3, 6, 7)
    t.retype(t.node.inputs, shape=tuple(shape))
