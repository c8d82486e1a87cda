"""Breaches by an attribute or a compile-time constant."""

import math

import numpy as np

from tosakit.numerics.dtypes import DType
from tosakit.ops.definition import Operator
from tosakit.ops.profiles import LEVEL_8K
from tosakit.testgen.tampering import Tampering
from tosakit.testgen.violators.registry import breaks

# For a rule: the arguments that it is about, and values that no entry of them may have.
_FORBIDDEN = {
    "axis": ("axis", (-1, 6)),
    "dilation": ("dilation", (0, -1)),
    "kernel": ("kernel", (0, -1)),
    "mul-shift": ("shift", (-1, 1, 64)),
    "pad": ("pad padding", (-1,)),
    "pad-value": ("pad_const", (1 << 16, -(1 << 16))),
    "permutation": ("perms", (-1, 0, 6)),
    "rescale-multiplier": ("multiplier", (-1,)),
    "rescale-shift": ("shift", (1, 63)),
    "resize-scale": ("scale", (0, -1, 2049)),
    "row-count": ("row_count", (0, -1)),
    "slice-bounds": ("start size", (-1, 70)),
    "stride": ("stride", (0, -1)),
    "tile-multiples": ("multiples", (0, -1)),
    "zero-point": ("input_zp input1_zp weight_zp output_zp A_zp B_zp", (1, -1)),
}


def _forbid(rule: str, names: str, values: tuple[int, ...]) -> None:
    breaks(rule)(lambda t: t.set_entry(t.argument(*names.split()), *values))


for _rule, _entry in _FORBIDDEN.items():
    _forbid(_rule, *_entry)


def _has(operator: Operator, *names: str) -> bool:
    return {each.name for each in operator.inputs}.union(
        each.name for each in operator.attributes
    ).issuperset(names)


def _slides(operator: Operator) -> bool:
    return _has(operator, "pad", "stride")


@breaks("argument-length")
def _entry_too_many(t: Tampering) -> None:
    name = t.argument("padding", "start", "size", "multiples")
    t.set(**{name: [*t.op.ints(name), 1]})


@breaks("stride-division", on=lambda operator: _slides(operator) or operator.name == "RESIZE")
def _stride_with_remainder(t: Tampering) -> None:
    if t.node.op == "RESIZE":
        t.set_entry("border", t.op.ints("border")[0] - 1, index=0)
    else:
        t.set_entry("stride", 2, 3, 4, 5)


@breaks("empty-output", on=_slides)
def _window_past_input(t: Tampering) -> None:
    t.set(pad=[0] * len(t.op.ints("pad")))
    t.resize(t.node.inputs[0], 1, 1)


@breaks("pad-kernel")
def _pad_as_large_as_kernel(t: Tampering) -> None:
    t.set(stride=[1, 1])
    t.set_entry("pad", t.op.ints("kernel")[0], index=t.rng.pick(0, 1))


@breaks("out-pad")
def _crop_a_whole_kernel(t: Tampering) -> None:
    t.set_entry("out_pad", -t.op.shape("weight")[1], index=t.rng.pick(0, 1))


@breaks("level-kernel", on=_slides)
def _window_past_level(t: Tampering) -> None:
    t.set(stride=[1] * len(t.op.ints("stride")))
    if _has(t.op.operator, "kernel"):
        t.set_entry("kernel", LEVEL_8K.kernel + 1, index=0)
        t.set_entry("pad", LEVEL_8K.kernel, index=0)
    else:
        t.set_entry("pad", LEVEL_8K.kernel + 1)


@breaks("level-stride", on=lambda operator: _has(operator, "stride"))
def _stride_past_level(t: Tampering) -> None:
    t.set_entry("stride", LEVEL_8K.stride + 1)


@breaks("level-scale", on="RESIZE")
def _scale_past_level(t: Tampering) -> None:
    t.set(scale=[LEVEL_8K.scale + 1, 1, 1, 1], offset=[0, 0], border=[0, 0])


@breaks("level-tensor-bytes", on="TILE")
def _bytes_past_level(t: Tampering) -> None:
    source = t.op.inputs[0]
    count = LEVEL_8K.tensor_bytes // (source.size * max(source.dtype.bits // 8, 1)) + 1
    t.set(multiples=[count, *[1] * (source.rank - 1)])


@breaks("reshape-size", on="RESHAPE RESHAPE_BLOCK_SCALED")
def _other_count(t: Tampering) -> None:
    t.set_entry("shape", 0, 11, 13, index=0)


@breaks("clamp-bounds")
def _bounds_out_of_order(t: Tampering) -> None:
    if t.op.output.dtype.is_float and t.rng.chance(0.3):
        t.set(**{t.rng.pick("min_val", "max_val"): math.nan})
    else:
        t.set(min_val=t.op.attr("max_val"), max_val=t.op.attr("min_val"))


@breaks("cast-unsigned")
def _unsigned_float(t: Tampering) -> None:
    t.set(**{t.argument("input_unsigned"): True})


@breaks("rescale-mode")
def _mode_of_other_scale(t: Tampering) -> None:
    if t.op.inputs[0].dtype is DType.INT48 and t.op.operands[1:]:
        t.retype([t.tensor("multiplier")], dtype=DType.INT32)
        t.set(scale32=True, multiplier=np.full(t.op.shape("multiplier"), 1 << 30))
    else:
        t.set(rounding_mode="DOUBLE_ROUND")


@breaks("rescale-unsigned")
def _unsigned_where_none_may_be(t: Tampering) -> None:
    flags = t.rng.pick(["input"], ["output"], ["input", "output"])
    t.set(**{f"{side}_unsigned": True for side in flags})


@breaks("rescale-scales")
def _scale_too_many(t: Tampering) -> None:
    if not t.op.inputs[0].rank:
        t.set(per_channel=True)
    else:
        t.set(**{name: [*t.op.ints(name), 2] for name in ("multiplier", "shift")})


@breaks("resize-mode")
def _other_mode(t: Tampering) -> None:
    t.set(mode="NEAREST" if t.op.attr("mode") == "BILINEAR" else "BILINEAR")


@breaks("resize-offset")
def _offset_out_of_range(t: Tampering) -> None:
    t.set(scale=[2, 1, 2, 1], offset=t.rng.pick([-3, 0], [0, -3]), border=[0, 0])


@breaks("resize-border")
def _border_out_of_range(t: Tampering) -> None:
    t.set(scale=[2, 1, 2, 1], offset=[0, 0], border=t.rng.pick([2, 0], [0, 2]))


@breaks("resize-size")
def _side_too_long(t: Tampering) -> None:
    t.set(scale=[1, 1, 1, 1], offset=[0, 0], border=[0, 0])
    t.retype(t.node.inputs[:1], shape=(1, *t.rng.pick((16384, 1), (1, 16384)), 1))


@breaks("shapes-differ")
def _other_shape(t: Tampering) -> None:
    t.set_entry("input1", 5)
    t.set(allow_broadcast=False)
