"""The error of each paired tensor: as it has accumulated, and the part that its layer adds.

For a layer's own part, A's tensors are rounded to B's scales and fed to the layer in both graphs.
What the layers before it have lost, their rounding included, is then the same on both sides.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from tosakit.comparing.measures import ErrorSums, Histogram, power
from tosakit.comparing.pairing import Probe, TensorPair
from tosakit.comparing.reasons import ErrorParts
from tosakit.comparing.scales import weight_rows
from tosakit.comparing.sides import Arrays, Side
from tosakit.errors import InvalidGraphError, UnpredictableError
from tosakit.ir.graph import Node
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array
from tosakit.runtime.session import Session

_POOR, _MUCH_BETTER = 0.003, 0.1  # ratios of powers
_GAIN_STEPS = [2 ** (4 * 0.6**step) for step in range(15)]


class _Segment:
    """The operators between a tensor and the paired ones before it."""

    def __init__(self, side: Side, name: str, nodes: Sequence[Node], needs: Sequence[str]) -> None:
        self.side, self.name, self.nodes, self.needs = side, name, nodes, needs

    @cached_property
    def _session(self) -> Session:
        return Session(self.side.cutter.cut(self.nodes, [self.name]), engine="reference")

    def run(self, fed: Arrays, traced: Arrays) -> Array:
        """What is not `fed` has the value that it had in the whole graph."""
        inputs = {name: fed[name] if name in fed else traced[name] for name in self.needs}
        return self._session.run(inputs)[self.name] if self.nodes else inputs[self.name]


class PairedLayer:
    """`earlier` are the pairs before it, by B's names. Their scales may yet change."""

    def __init__(
        self, a: Side, b: Side, pair: TensorPair, earlier: Mapping[str, TensorPair]
    ) -> None:
        self._a, self._b, self.pair = a, b, pair
        self.b_segment = _Segment(b, pair.b, *b.steps(pair.b, earlier))
        self._pairs = earlier
        self.a_segment = _Segment(a, pair.a, *self._steps_in_a(earlier))
        self.accumulated, self.own = ErrorSums(), ErrorSums()

    @property
    def _anchors(self) -> list[TensorPair]:
        return [self._pairs[name] for name in self.b_segment.needs if name in self._pairs]

    def convolves(self, name: str) -> bool:
        """Whether B's layer reads this tensor, and has a convolution or a matrix product."""
        return name in self.b_segment.needs and bool(self._b.count_products(self.b_segment.nodes))

    def _steps_in_a(self, earlier: Mapping[str, TensorPair]) -> tuple[list[Node], list[str]]:
        name, twins = self.pair.a, {each.a for each in self._anchors}
        nodes, needs = ([], []) if name in twins else self._a.steps(name, twins)
        if not twins.issuperset(needs):
            nodes, needs = self._a.steps(name, {each.a for each in earlier.values()})
        return nodes, needs if nodes else [name]

    def prepare(self, probes: Sequence[Probe]) -> None:
        """Fit a scale that is not known, and find the span of the values."""
        pair = self.pair
        if pair.is_recoded and any(
            x.is_code and not x.origin for x in (pair.a_scale, pair.b_scale)
        ):
            self.pair = pair = self._fitted(probes)
        values = np.concatenate([pair.a_scale.real(a[pair.a]).ravel() for a, _ in probes])
        values = values[np.isfinite(values)]
        ends = [*(pair.quantised.range if pair.quantised else ()), *values[:1]] or [0.0]
        self.histogram = Histogram(values.min(initial=min(ends)), values.max(initial=max(ends)))
        rows = (weight_rows(self._b, node) for node in self.b_segment.nodes if pair.quantised)
        self.parts = ErrorParts(pair.quantised, next((x for x in rows if x is not None), None))

    def _fitted(self, probes: Sequence[Probe]) -> TensorPair:
        """To the layer's own results, which the errors of earlier layers do not bias."""
        pair = self.pair
        results = [self._alone(a, b) or (a[pair.a], b[pair.b]) for a, b in probes]
        a_held = np.stack([pair.arrangement.to_b(each) for each, _ in results])
        b_held = np.stack([each for _, each in results])
        if pair.b_scale.is_code and not pair.b_scale.origin:
            if pair.a_scale.dtype.kind in "iu" and not pair.a_scale.origin and pair.basis == "port":
                return pair  # plain integers of two widths
            return replace(pair, b_scale=pair.b_scale.fitted(b_held, pair.a_scale.real(a_held)))
        return replace(pair, a_scale=pair.a_scale.fitted(a_held, pair.b_scale.real(b_held)))

    def misread_input(self, probes: Sequence[Probe]) -> TensorPair | None:
        """An input with a fitted scale, given the very different one that this layer expects.

        A fit absorbs a wrong gain, which would then be blamed on the layer that reads the tensor.
        If the gain could as well be this layer's, the scale that suits the values better is taken.
        """
        pair, (a, b) = self.pair, probes[0]
        fitted = [each for each in self._anchors if each.b_scale.origin == "fitted"]
        if not fitted or not (held := self._alone(a, b)):
            return None
        a_fed, _ = self._fed(a, b)

        def error(name: str, gain: float) -> float:
            fed = a_fed | {name: (a_fed[name] * gain).astype(a_fed[name].dtype)}
            result, own = self.a_segment.run(fed, a), pair
            if pair.b_scale.origin == "fitted":  # to what may have been a wrong sum
                values = pair.a_scale.real(pair.arrangement.to_b(result))
                own = replace(pair, b_scale=pair.b_scale.fitted(held[1], values))
            expected, actual = reals(own, result, held[1])
            miss = actual - (expected.clip(*own.quantised.range) if own.quantised else expected)
            return power(miss) * (pair.b_scale.step / own.b_scale.step) ** 2

        for anchor in (each for each in fitted if a_fed[each.a].dtype.kind == "f"):
            with suppress(UnpredictableError), np.errstate(all="ignore"):
                plain, gain = error(anchor.a, 1), 1.0
                if plain <= _POOR * power(reals(pair, *held)[0]):
                    return None
                for factor in _GAIN_STEPS:
                    gain = min((gain, gain * factor, gain / factor), key=partial(error, anchor.a))
                scale = replace(anchor.b_scale, step=anchor.b_scale.step * gain, origin="reader")
                peak = max(np.abs(each[anchor.a]).max() for each, _ in probes)
                new, old = (
                    abs(np.log(np.abs(x.range).max() / peak)) for x in (scale, anchor.b_scale)
                )
                if new < old and error(anchor.a, gain) < _MUCH_BETTER * plain:
                    return replace(anchor, b_scale=scale)
        return None

    def add(self, a: Arrays, b: Arrays) -> None:
        """Count a sample, given the tensors of both graphs."""
        pair = self.pair
        signal, actual = reals(pair, a[pair.a], b[pair.b])
        self.accumulated.add(signal, signal, actual, self._saturated(a[pair.a], b[pair.b]))
        self.histogram.add(signal, actual)
        if held := self._alone(a, b):
            expected, actual = reals(pair, *held)
            self.own.add(signal, expected, actual, self._saturated(*held))
            self.parts.add(expected, actual)

    def _saturated(self, a_held: Array, b_held: Array) -> int:
        pair = self.pair
        if pair.b_scale.is_code:
            return pair.b_scale.saturated(b_held)
        return pair.a_scale.saturated(a_held) if pair.a_scale.is_code else 0

    def _alone(self, a: Arrays, b: Arrays) -> tuple[Array, Array] | None:
        """The layer's results in A and B, on the same inputs. None if they are not defined."""
        pair = self.pair
        if pair.b in self._b.cutter.stateful or pair.a in self._a.cutter.stateful:
            return None
        if not self.b_segment.nodes or all(is_identical(x, a, b) for x in self._anchors):
            return a[pair.a], b[pair.b]
        a_fed, b_fed = self._fed(a, b)
        with suppress(UnpredictableError, InvalidGraphError):
            return self.a_segment.run(a_fed, a), self.b_segment.run(b_fed, b)
        return None

    def _fed(self, a: Arrays, b: Arrays) -> tuple[dict[str, Array], dict[str, Array]]:
        a_fed, b_fed = {}, {}
        for each in self._anchors:
            a_fed[each.a], b_fed[each.b] = _common(each, a[each.a], b[each.b])
        return a_fed, b_fed


def reals(pair: TensorPair, a_held: Array, b_held: Array) -> tuple[Array, Array]:
    """The numbers that both stand for, in B's layout."""
    a, b = pair.a_scale.real(pair.arrangement.to_b(a_held)), pair.b_scale.real(b_held)
    if pair.quantised and np.float32 in (a_held.dtype, b_held.dtype):  # or a copy would be inexact
        return real(a.astype(np.float32)), real(b.astype(np.float32))
    return a, b


def is_identical(pair: TensorPair, a: Arrays, b: Arrays) -> bool:
    return not pair.is_recoded and pair.arrangement.to_b(a[pair.a]).tobytes() == b[pair.b].tobytes()


def _common(pair: TensorPair, a_held: Array, b_like: Array) -> tuple[Array, Array]:
    """A's tensor, as near as both graphs can hold it."""
    moved = pair.arrangement.to_b(a_held)
    if not pair.is_recoded:
        return a_held, moved.view(b_like.dtype)
    b_held = pair.b_scale.held(pair.a_scale.real(moved), b_like.dtype)
    values = pair.arrangement.to_a(pair.b_scale.real(b_held))
    return pair.a_scale.held(values, a_held.dtype), b_held


def paired_layers(
    a: Side, b: Side, pairs: Mapping[str, TensorPair], probes: Sequence[Probe]
) -> dict[str, PairedLayer]:
    settled: dict[str, TensorPair] = {}
    layers = {}
    for name, pair in pairs.items():
        layer = layers[name] = PairedLayer(a, b, pair, settled)
        layer.prepare(probes)
        settled[name] = layer.pair
        while misread := layer.misread_input(probes):
            reader, layer = layer, layers[misread.b]
            layer.pair = settled[misread.b] = misread
            layer.prepare(probes)
            if reader.pair.b_scale.origin == "fitted":
                reader.pair = pairs[reader.pair.b]
                reader.prepare(probes)
                settled[reader.pair.b] = reader.pair
    return layers
