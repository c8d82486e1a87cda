"""The inputs of a comparison: made up for A, and said in B's terms."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tosakit.comparing.scales import Scale, declared_scale, scales_from_biases
from tosakit.comparing.sides import Arrays, Side
from tosakit.errors import malformed
from tosakit.ir.types import TensorType, format_shape
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array, DType
from tosakit.numerics.precision import precision
from tosakit.runtime.model import Model, TensorInfo
from tosakit.runtime.random_inputs import random_inputs
from tosakit.runtime.session import Session

_RANDOM_SAMPLES = 16
_MOST_THRESHOLDS = 64
_COARSE_STEP = 0.25


class LabelledSample(NamedTuple):
    name: str
    inputs: Arrays
    label: int | None = None
    number: int = 0


def random_samples(model: Model, seed: int) -> Iterator[LabelledSample]:
    for number in range(seed, seed + (_RANDOM_SAMPLES if model.inputs else 1)):
        yield LabelledSample(f"--random-inputs {number}", random_inputs(model, number))


def within_ranges(
    sample: LabelledSample, ranges: Mapping[str, tuple[float, float]]
) -> LabelledSample:
    """A random sample, with these inputs moved from -1 to 1 into their ranges."""
    moved = {
        name: np.asarray(np.interp(x, (-1, 1), ranges[name]), x.dtype)
        for name, x in sample.inputs.items()
        if name in ranges
    }
    name = f"{sample.name}, moved into B's range"
    return LabelledSample(name, {**sample.inputs, **moved}) if moved else sample


def boundary_samples(sides: Sequence[Side], seed: int) -> Iterator[LabelledSample]:
    """The ends of each type, and the values around those that the graphs compare with."""
    side, rng = sides[0], np.random.default_rng(seed)
    plain, thresholds = random_inputs(side.model, seed), _thresholds(sides)
    # The specification lets a product multiply its padding, so an infinity may come out as NaN.
    is_tame = any(each.count_products(each.example.operations) for each in sides)
    choices = {
        name: _boundaries(side.type(name).dtype, x, thresholds, is_tame)
        for name, x in plain.items()
        if name in side.main.tensors and x.dtype.names is None
    }
    for kind in dict.fromkeys(kind for each in choices.values() for kind in each):
        drawn = {
            name: np.asarray(rng.choice(each[kind], plain[name].shape)).astype(plain[name].dtype)
            for name, each in choices.items()
            if kind in each
        }
        yield LabelledSample(kind, plain | drawn)


def _boundaries(dtype: DType, like: Array, thresholds: Array, is_tame: bool) -> dict[str, Array]:
    """The values to draw from, for each kind of sample."""
    if dtype.is_float:
        limits = precision(dtype)
        top = min(limits.highest, 64) if is_tame else limits.highest
        near = np.concatenate([thresholds, [0, 1, top, limits.normal_min], np.arange(0.5, 4)])
        near = near[np.abs(near) <= limits.highest]
        found = {"zeros": np.zeros(1), "boundary values": np.concatenate([near, -near])}
        found["large values"] = np.linspace(-1, 1, 257) * min(top, 64)
        if limits.has_infinity and not is_tame:
            found["infinities and NaNs"] = np.array([np.inf, -np.inf, np.nan, 0, 1, -1])
        return found
    if dtype is DType.BOOL:
        return {"lowest values": np.array([0]), "highest values": np.array([1])}
    if dtype is DType.SHAPE:
        return {}
    low, high = (-7, 7) if dtype is DType.INT4 else Scale(like.dtype).limits
    low, high = max(low, DType.INT32.limits[0]), min(high, DType.INT32.limits[1])
    found = {"zeros": np.array([0]), "lowest values": np.array([low])}
    found["highest values"] = np.array([high])
    # Wide values often overflow, which tells nothing, so narrower ones are tried as well.
    for bits in (32, 24, 16, 8):
        if bits <= max(dtype.bits, 8):
            least, most = max(low, -(1 << bits - 1)), min(high, (1 << bits - 1) - 1)
            least, most = (low, high) if bits == dtype.bits else (least, most)
            near = np.concatenate([np.rint(thresholds), [0, least, most]])[:, None] + (-1, 0, 1)
            found[f"boundary values of {bits} bits"] = near[(least <= near) & (near <= most)]
            found[f"values of {bits} bits"] = np.linspace(least, most, 4093).round()
    return found


def _thresholds(sides: Sequence[Side]) -> Array:
    """The graphs' scalar constants, and the bounds of their CLAMPs."""
    numbers: list[float] = []
    for side in sides:
        scalars = (x for x in map(side.main.constant, side.main.producers) if x is not None)
        numbers += (real(x).item() for x in scalars if x.size == 1)
        for node in side.example.operations:
            bounds = (node.attrs.get(key) for key in ("min_val", "max_val"))
            numbers += (each for each in bounds if isinstance(each, int | float))
    distinct = np.array(list(dict.fromkeys(numbers)), float)
    return np.asarray(distinct[np.isfinite(distinct)][:_MOST_THRESHOLDS])


def paired_ports(a: Sequence[TensorInfo], b: Sequence[TensorInfo]) -> dict[str, str]:
    """For B's ports, A's: by name, and then the rest in order."""
    shared = {port.name for port in a} & {port.name for port in b}
    a_rest, b_rest = ([x.name for x in side if x.name not in shared] for side in (a, b))
    found = {name: name for name in shared} | dict(zip(b_rest, a_rest, strict=False))
    return {port.name: found[port.name] for port in b if port.name in found}


class Feeder:
    """Gives B the inputs of A, in B's own layout and scale.

    `input_scale` is the scale and zero point of an integer input whose model does not say them.
    """

    def __init__(
        self, a: Side, model: Model, first: Arrays, input_scale: tuple[float, int] | None
    ) -> None:
        if len(a.model.inputs) != len(model.inputs):
            counts = f"it has {len(model.inputs)} inputs, but A has {len(a.model.inputs)}"
            raise malformed("input-name", counts, file=model.source)
        self._a, self._ports = a, {port.name: port for port in model.inputs}
        self.names = paired_ports(a.model.inputs, model.inputs)
        blank = {
            name: np.zeros(self._arranged(name, np.asarray(first[own])).shape, port.dtype)
            for (name, own), port in zip(self.names.items(), model.inputs, strict=True)
        }
        is_alike = all(blank[x].dtype == np.asarray(first[y]).dtype for x, y in self.names.items())
        self.b = Side(model, self._plain(first) if is_alike else blank)
        self.a_scales = scales_from_biases(a, self.b)
        self.b_scales = scales_from_biases(self.b, a)
        for side, scales in ((a, self.a_scales), (self.b, self.b_scales)):
            for name in side.main.inputs:
                if input_scale and (scale := declared_scale(side, name)).is_code:
                    scales[name] = Scale(scale.dtype, *input_scale, "declared")
        a_codes, b_codes = (
            any(Scale(x.type(name).numpy).is_code for name in x.layers) for x in (a, self.b)
        )
        self.quantises, self.dequantises = b_codes and not a_codes, a_codes and not b_codes
        """Whether only B, or only A, has narrow integers."""
        self._recodings = dict(filter(None, map(self._recoding, self.names)))

    def inputs(self, sample: Arrays, bound: Arrays) -> dict[str, Array]:
        """`bound` is the sample as A's graph has taken it."""
        given = self._plain({**sample, **self._as_ports(bound)})
        for name, (theirs, own) in self._recodings.items():
            values = self._arranged(name, theirs.real(bound[self.names[name]]))
            given[name] = own.held(values, self._ports[name].dtype)
        return self.b.bound(given)

    def other_ranges(self, sample: Arrays) -> dict[str, tuple[float, float]]:
        """The ranges that B quantises A's float inputs to, where -1 to 1 does not suit."""
        given, ranges = self.inputs(sample, self._a.bound(sample)), {}
        for name, own in self.names.items():
            is_float = sample[own].dtype.kind == "f" and name in given
            if is_float and (scale := self._quantiser(name, given, sample[own])):
                low, high = scale.range
                if max(low + 1, 1 - high) > 2 * scale.step or scale.step > _COARSE_STEP:
                    ranges[own] = low, high
        return ranges

    def _quantiser(self, name: str, given: Arrays, values: Array) -> Scale | None:
        """The scale of B's first quantised tensor, if that holds just this input's `values`."""
        for coded in (x for x in self.b.layers if self.b.type(x).size == values.size):
            scale = known_scale(self.b, coded, self.b_scales)
            if not (scale.is_code and scale.origin):
                continue
            nodes, needs = self.b.steps(coded, ())
            if coded == name or needs == [name]:
                held = given[name]
                if nodes:
                    head = Session(self.b.cutter.cut(nodes, [coded]), engine="reference")
                    held = head.run({name: held})[coded]
                sides = (np.sort(x, None) for x in (scale.real(held), values.clip(*scale.range)))
                return scale if np.abs(np.subtract(*sides)).max(initial=0) <= scale.step else None
        return None

    def _as_ports(self, bound: Arrays) -> Mapping[str, Array]:
        ports = (port for port in self._a.model.inputs if port.name in bound)
        return {
            port.name: bound[port.name].view(port.dtype)
            for port in ports
            if port.dtype.itemsize == bound[port.name].itemsize
        }

    def _plain(self, sample: Arrays) -> dict[str, Array]:
        """Bytes and halfwords keep their bits, since TOSA's types are signless."""
        given = {}
        for name, own in self.names.items():
            array, dtype = self._arranged(name, np.asarray(sample[own])), self._ports[name].dtype
            is_bits = Scale(dtype).is_code and Scale(array.dtype).is_code
            given[name] = (
                array.view(dtype) if is_bits and dtype.itemsize == array.itemsize else array
            )
        return given

    def _arranged(self, name: str, array: Array) -> Array:
        port = self._ports[name]
        if port.sizes is None:
            return array
        moved = [np.moveaxis(array, *axes) for axes in ((1, -1), (-1, 1)) if array.ndim > 2]
        for each in (array, *moved):
            if TensorType(DType.BOOL, port.sizes).admits_shape(each.shape):
                return np.asarray(each, order="C")
        if port.is_static and array.size == np.prod(port.sizes):
            return array.reshape(port.sizes)
        facts = f"its input {name!r} is {port.type_text}, but A's is {format_shape(array.shape)}"
        raise malformed("input-shape", facts, tensor=name)

    def _recoding(self, name: str) -> tuple[str, tuple[Scale, Scale]] | None:
        """The two scales of an input, if they differ."""
        a, b, own = self._a, self.b, self.names[name]
        if own not in a.main.tensors or name not in b.main.tensors:
            return None
        scales = known_scale(a, own, self.a_scales), known_scale(b, name, self.b_scales)
        kinds = {scale.dtype.kind in "iu" for scale in scales}
        if scales[0].is_like(scales[1]) or (kinds == {True} and not all(x.origin for x in scales)):
            return None
        for side, port, scale in zip((a, b), (own, name), scales, strict=True):
            if scale.dtype.kind in "iu" and not scale.origin:
                fault = f"the scale of the input {port!r} is not in the graph"
                advice = (
                    "give it with --data and --input-scale, or compare the model that it came from"
                )
                raise malformed("input-type", f"{fault}; {advice}", file=side.model.source)
        return name, scales


def known_scale(side: Side, name: str, implied: Mapping[str, Scale]) -> Scale:
    scale = declared_scale(side, name)
    return scale if scale.origin else implied.get(name, scale)
