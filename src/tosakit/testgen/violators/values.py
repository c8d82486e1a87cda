"""Data that breaks a REQUIRE."""

import math

import numpy as np

from tosakit.ops import operators_with
from tosakit.ops.definition import Trait
from tosakit.testgen import data
from tosakit.testgen.rng import Unfit
from tosakit.testgen.tampering import Tampering
from tosakit.testgen.violators.registry import breaks


@breaks("overflow", on="ABS ADD INTDIV MUL NEGATE SUB")
@breaks("accumulator-overflow", on=" ".join((*operators_with(Trait.CONVOLUTION), "REDUCE_SUM")))
def _extremes(t: Tampering) -> None:
    for operand, tensor in t.operands():
        declared = t.example.type(tensor)
        if not declared.dtype.is_integer:
            raise Unfit
        if not operand.constant:
            t.fill(tensor, data.extreme_data(t.rng, declared))


@breaks("rescale-range", on="RESCALE")
def _value_wider_than_shift(t: Tampering) -> None:
    t.set_entry("shift", 2, 3)


@breaks("division-by-zero", on="INTDIV")
def _zero_divisor(t: Tampering) -> None:
    t.set_entry("input2", 0)


@breaks("shift-amount", on="ARITHMETIC_RIGHT_SHIFT LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT")
def _shift_out_of_range(t: Tampering) -> None:
    t.set_entry("input2", -1, t.op.output.dtype.bits)


@breaks("pow-domain", on="POW")
def _base_out_of_domain(t: Tampering) -> None:
    t.set_entry("input1", -1.0, math.inf, math.nan)


@breaks("cast-nan", on="CAST")
def _nan_to_integer(t: Tampering) -> None:
    if not t.op.inputs[0].dtype.is_float or not t.op.output.dtype.is_integer:
        raise Unfit
    t.set_entry("input", math.nan)


@breaks("table-slope", on="TABLE")
def _steep_table(t: Tampering) -> None:
    t.set(table=np.resize([-30000, 30000], t.op.value("table").shape))


@breaks("index-range", on="GATHER ROW_GATHER ROW_GATHER_BLOCK_SCALED SCATTER")
def _missing_row(t: Tampering) -> None:
    t.set_entry("indices", -1, t.op.inputs[0].shape[1])


@breaks("index-repeated", on="SCATTER")
def _same_row(t: Tampering) -> None:
    t.set(indices=np.zeros(t.op.shape("indices")))


@breaks(
    "shape-domain",
    on="DIV_CEIL_SHAPE DIV_FLOOR_SHAPE EXP2_SHAPE LOG2_CEIL_SHAPE LOG2_FLOOR_SHAPE MOD_SHAPE",
)
def _negative_entry(t: Tampering) -> None:
    t.set_entry(t.argument("input", "input1", "input2"), -1)
