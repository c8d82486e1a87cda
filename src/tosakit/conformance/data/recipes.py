"""From one tensor's recipe to its data."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from tosakit.conformance.data.dot_product import DATA_SETS, DotProductSet, largest_factor, suits
from tosakit.conformance.data.special import special_values
from tosakit.conformance.data.twister import Twister64, integers_at
from tosakit.conformance.settings import Settings
from tosakit.ir.types import Shape
from tosakit.limits import TENSOR_BYTES
from tosakit.numerics.block_scale import quantize, real, split
from tosakit.numerics.dtypes import DTYPES, UNSIGNED, Array, DType
from tosakit.numerics.floats import round_to
from tosakit.numerics.precision import is_real, precision
from tosakit.ops import operators_with
from tosakit.ops.definition import Trait

Number = TypeVar("Number", int, float)

_COMPOSITE = re.compile(
    r"BS(?P<size>[1-9]\d?)_FP8UE8M0_(?P<values>FP8E4M3|FP8E5M2|FP6E2M3|FP6E3M2|FP4E2M1|MXINT8)"
)
_WIDEST_UNIFORM_RANGE = 4000
_CLUSTER_EDGES = (-1000, -1, 0, 1, 1000)


@dataclass(frozen=True, slots=True)
class Recipe:
    """An entry of `meta.data_gen.tensors`."""

    settings: Settings
    is_early: bool = False
    """Whether it was written for the dot-product sets of 0.80.0 and 0.90."""

    @property
    def dtype(self) -> DType:
        dtype = _dtype(self.settings, "data_type")
        is_unsigned = self.settings.get("unsigned_data", bool, False)
        return UNSIGNED.get(dtype, dtype) if is_unsigned else dtype

    @property
    def shape(self) -> Shape:
        shape = tuple(self.settings.items("shape", int))
        if min(shape, default=0) < 0:
            raise self.settings.error("shape", f"is {list(shape)}; no size may be negative")
        return shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def operator(self) -> str:
        return self.settings.get("op", str)

    @property
    def position(self) -> int:
        return self.settings.get("input_pos", int)

    def make(self) -> Array:
        """The data, in the natural dtype of the recipe's type."""
        name = self.settings.get("generator", str)
        if name not in _GENERATORS:
            known = ", ".join(_GENERATORS)
            raise self.settings.error("generator", f"is {name!r}; the known ones are {known}")
        if not self.size:
            return np.empty(self.shape, self.dtype.numpy)
        TENSOR_BYTES.enforce(
            8 * self.size, f"the memory to make {self.settings.path[:-1]} in bytes"
        )
        if blocks := self._blocks(name):
            return self._quantized(*blocks)
        info = self.settings.child(f"{name.lower()}_info")
        with np.errstate(all="ignore"):
            return _GENERATORS[name](self, info).reshape(self.shape)

    def _blocks(self, generator: str) -> tuple[DType, int] | None:
        """The value type and the block size, if this is one half of quantised fp32 data."""
        if composite := _COMPOSITE.fullmatch(self.settings.get("block_scaled_type", str, "")):
            return DTYPES[composite["values"].lower()], int(composite["size"])
        size = self.settings.get("block_size", int, 1)
        if generator != "DOT_PRODUCT" or size <= 1 or self.dtype.bits > 8:
            return None
        if self.dtype is DType.FP8UE8M0:
            return _dtype(self.settings.child("dot_product_info"), "other_data_type"), size
        return self.dtype, size

    def _quantized(self, values: DType, block_size: int) -> Array:
        is_scale = self.dtype is DType.FP8UE8M0
        *leading, last = self.shape or (1,)
        last *= block_size if is_scale else 1
        if last % block_size:
            raise self.settings.error("shape", f"ends in {last}, not in blocks of {block_size}")
        plain = {"data_type": "FP32", "block_scaled_type": "", "shape": [*leading, last]}
        settings = replace(self.settings, values={**self.settings.values, **plain})
        with np.errstate(all="ignore"):
            blocks = quantize(replace(self, settings=settings).make(), values, block_size)
        return split(blocks, block_size)[is_scale]


def _dtype(settings: Settings, key: str) -> DType:
    name = settings.get(key, str)
    if name.lower() not in DTYPES:
        raise settings.error(key, f"is {name!r}, which is not an element type")
    return DTYPES[name.lower()]


def _stored(values: Array, dtype: DType) -> Array:
    if dtype is DType.MXINT8:
        return np.asarray(np.rint(values * 64).clip(*dtype.limits), dtype.numpy)
    return round_to(values, dtype) if dtype.is_float else values.astype(dtype.numpy)


def _fixed(recipe: Recipe, info: Settings) -> Array:
    data = info.get("data", list)
    if len(data) not in (1, recipe.size):
        raise info.error("data", f"has {len(data)} values; it must have {recipe.size} or 1")
    is_whole = all(type(each) is int and abs(each) <= 1 << 63 for each in data)
    values = np.array(data if is_whole else info.items("data", float))
    return _stored(np.broadcast_to(values, recipe.size).copy(), recipe.dtype)


def _full_range(recipe: Recipe, info: Settings) -> Array:
    dtype = recipe.dtype
    if dtype.bits > 16:
        raise recipe.settings.error("data_type", f"is {dtype}; a full range has up to 16 bits")
    start = info.get("start_val", int, 0) % (1 << dtype.bits)
    patterns = (np.arange(recipe.size) + start) % (1 << dtype.bits)
    values = patterns.astype(f"u{dtype.numpy.itemsize}").view(dtype.numpy)
    if dtype.is_float and precision(dtype).may_flush:
        magnitude = np.abs(real(values))
        values[(magnitude > 0) & (magnitude < precision(dtype).normal_min)] = 0
    return values


def _special(recipe: Recipe, info: Settings) -> Array:
    test_set = info.get("special_test_set", str, "DEFAULT")
    start, seed = info.get("start_idx", int, 0), info.get("rng_seed", int, 0)
    values = special_values(
        recipe.dtype, recipe.size, recipe.operator, recipe.position, test_set, start, seed
    )
    if values is None:
        subject = f"{recipe.dtype} operand {recipe.position} of {recipe.operator}"
        raise info.error("special_test_set", f"{test_set!r} has no values for {subject}")
    return values


def _pseudo_random(recipe: Recipe, info: Settings) -> Array:
    random, dtype = Twister64(info.get("rng_seed", int)), recipe.dtype
    if is_real(dtype):
        half = precision(DType.FP32).highest / 2
        start, end = _range(info, float) or (-half, half)
        values = _random_reals(random, start, end, recipe.size)
        if info.get("round", bool, False):
            values = real(round_to(values, dtype) if dtype is DType.FP16 else values)
            values = np.trunc(values + np.copysign(0.5, values))
    else:
        least, most = (-7, 7) if dtype is DType.INT4 else dtype.limits
        low, high = (min(max(end, least), most) for end in _range(info, _whole) or (least, most))
        if recipe.operator == "SCATTER" and recipe.position == 1:
            return _distinct_in_rows(random, recipe, low, high).astype(dtype.numpy)
        values = integers_at(random.fractions(recipe.size), low, high)
    if recipe.operator in operators_with(Trait.COMPARISON):
        values[::4] = 0  # so that some pairs are equal
    return _stored(values, dtype)


def _whole(text: str) -> int:
    return int(text.partition(".")[0])


def _range(info: Settings, kind: Callable[[str], Number]) -> list[Number]:
    texts = info.items("range", str, [])
    try:
        if len(texts) in (0, 2):
            return sorted(map(kind, texts))
    except ValueError:
        pass
    raise info.error("range", f"is {texts}; it must be two numbers of the tensor's type")


def _random_reals(random: Twister64, low: float, high: float, count: int) -> Array:
    start, end = np.float32(low), np.float32(high)
    if end - start < _WIDEST_UNIFORM_RANGE:
        return np.asarray(start + random.fractions(count) * (float(end) - float(start)), np.float32)
    # Over a wide range, most values cluster round the middle: each piece is equally likely.
    middle = end / np.float32(2) + start / np.float32(2)
    edges = np.array([start, *(middle + np.float32(each) for each in _CLUSTER_EDGES), end])
    piece, within = np.divmod(random.fractions(count) * (edges.size - 1), 1)
    first = piece.astype(np.intp)
    return np.asarray(edges[first] + within * np.diff(edges)[first], np.float32)


def _distinct_in_rows(random: Twister64, recipe: Recipe, low: int, high: int) -> Array:
    span = high - low + 1
    if len(recipe.shape) != 2 or not recipe.shape[1] <= span <= 1 << 31:
        message = f"is {list(recipe.shape)}; SCATTER needs rows of distinct indices below {span}"
        raise recipe.settings.error("shape", message)
    rows = []
    for _ in range(recipe.shape[0]):
        numbers = list(range(low, high + 1))
        for here, there in enumerate(integers_at(random.fractions(span), 0, span - 1).tolist()):
            numbers[here], numbers[there] = numbers[there], numbers[here]
        rows.append(numbers[: recipe.shape[1]])
    return np.array(rows)


def _dot_product(recipe: Recipe, info: Settings) -> Array:
    number, length = info.get("s", int), info.get("ks", int)
    if number not in DATA_SETS or length < 1:
        raise info.error("s", f"is {number} and ks is {length}; they must be 0 to 5, and positive")
    output = _dtype(info, "out_type" if "out_type" in info else "acc_type")
    dtype, role, shape = recipe.dtype, recipe.position, recipe.shape
    other = output if dtype is DType.FP32 else dtype  # data to be quantised must suit the output
    if "other_data_type" in info:
        other = _dtype(info, "other_data_type")
    if not all(map(is_real, (dtype, other, output))):
        raise info.error("s", f"is for floating point, not for {dtype} and {output}")
    if recipe.operator.endswith("_BLOCK_SCALED"):
        role, other = role // 2, dtype  # values and scales are operands of their own
    bound = largest_factor([dtype, other], output)
    data_set = DotProductSet(number, length, bound, recipe.is_early)
    kernel, axis = info.items("kernel", int, []), info.get("axis", int, 0)
    if not suits(recipe.operator, role, len(shape), kernel, axis):
        subject = f"operand {recipe.position} of {recipe.operator} with kernel {kernel}"
        raise recipe.settings.error("shape", f"{list(shape)} does not suit {subject}")
    return _stored(data_set.operand(recipe.operator, role, shape, kernel, axis), dtype)


_GENERATORS = {
    "DOT_PRODUCT": _dot_product,
    "FIXED_DATA": _fixed,
    "FP_SPECIAL": _special,
    "FULL_RANGE": _full_range,
    "PSEUDO_RANDOM": _pseudo_random,
    "SPECIAL": _special,
}
