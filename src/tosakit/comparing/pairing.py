"""Finding for B's tensors their counterparts in A.

A name is only evidence, since a pass numbers its values anew and a quantiser moves names about.
A tensor goes with the one whose values are nearest. Where none is near, the structure decides,
which finds the tensors that are wrong and those that come after them.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from tosakit.comparing.layouts import Arrangement, arrangements
from tosakit.comparing.samples import Feeder, known_scale, paired_ports
from tosakit.comparing.scales import Scale
from tosakit.comparing.sides import Arrays, Side
from tosakit.ir.graph import Node
from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array

_SAMPLED_ELEMENTS = 4096
_LEAST_ELEMENTS = 16  # fewer would correlate by chance
_NEAR, _NO_DISTANCE = 0.1, 1e-9
_CLEARLY = 4
_UNLIKELY_LAYOUT = 1.2
_MOST_TRIED, _MOST_PRODUCTS = 16, 2
_RECODING = ("RESCALE", "CAST", "CLAMP")

Probe = tuple[Arrays, Arrays]
"""The tensors of A and of B on one sample."""


@dataclass(frozen=True, slots=True)
class TensorPair:
    a: str
    b: str
    arrangement: Arrangement
    a_scale: Scale
    b_scale: Scale
    basis: str
    """`port`, `name`, `values` or `structure`."""
    is_recoded: bool
    """Whether the two hold a number in different ways, so that they cannot be equal."""

    @property
    def quantised(self) -> Scale | None:
        """The scale of the side that has been quantised."""
        scales = (each for each in (self.b_scale, self.a_scale) if each.is_code and each.origin)
        return next(scales, None) if self.is_recoded else None


class _Candidate(NamedTuple):
    distance: float
    a: str
    arrangement: Arrangement


class _Features(NamedTuple):
    """Of some of the values of several tensors, a row for each."""

    means: Array
    spreads: Array
    directions: Array

    @classmethod
    def of(cls, rows: Array) -> "_Features":
        means, spreads = rows.mean(axis=1, keepdims=True), rows.std(axis=1, keepdims=True)
        is_telling = np.ptp(rows, axis=1, keepdims=True) * (rows.shape[1] >= _LEAST_ELEMENTS) > 0
        spreads = np.where(is_telling, spreads, 1)
        return cls(means, spreads, is_telling * (rows - means) / spreads / rows.shape[1] ** 0.5)

    def distances(self, other: "_Features", is_scaled: Array) -> Array:
        """One less the correlation. Unless a row `is_scaled`, a gain or an offset adds to that."""
        apart = np.square(self.spreads - other.spreads.T) + np.square(self.means - other.means.T)
        apart = np.where(is_scaled, 0, apart / (2 * self.spreads * other.spreads.T))
        return np.asarray(
            np.maximum(1 - self.directions @ other.directions.T + apart, _NO_DISTANCE)
        )


def pair_tensors(a: Side, feeder: Feeder, probes: Sequence[Probe]) -> dict[str, TensorPair]:
    """By B's names, in B's order. An output of another size has no pair."""
    return _Pairing(a, feeder, probes).run()


class _Pairing:
    def __init__(self, a: Side, feeder: Feeder, probes: Sequence[Probe]) -> None:
        self._a, self._b, self._probes = a, feeder.b, probes
        self._a_scales = {x: known_scale(a, x, feeder.a_scales) for x in a.layers}
        self._b_scales = {x: known_scale(self._b, x, feeder.b_scales) for x in self._b.layers}
        self._ports = feeder.names | paired_ports(a.model.outputs, self._b.model.outputs)
        self._is_quantised = feeder.quantises or feeder.dequantises
        self._places = {name: place for place, name in enumerate(a.layers)}
        self._by_size = defaultdict[int, list[str]](list)
        for name in a.layers:
            self._by_size[a.type(name).size].append(name)
        self._candidates = dict(self._measured())
        self._pairs: dict[str, TensorPair] = {}
        self._claimed: set[str] = set()

    def run(self) -> dict[str, TensorPair]:
        proposals = dict(self._proposals())
        reserved, ends = {found.a for found in proposals.values()}, self._ends(proposals)
        for name in self._b.layers:
            found = proposals.get(name)
            if name in self._ports:
                self._add(name, found, "port")
            elif found and self._is_plausible(name, found):
                self._add(name, found, "name" if self._is_namesake(name, found.a) else "values")
            else:
                self._add(name, self._by_structure(name, reserved, ends[name]), "structure")
        return self._pairs

    def _measured(self) -> Iterator[tuple[str, dict[str, _Candidate]]]:
        """For each tensor of B, each of its size in A, in the arrangement that fits best."""
        by_shape = defaultdict[Shape, list[str]](list)
        for name in self._b.layers:
            by_shape[self._b.type(name).shape].append(name)
        for shape, names in by_shape.items():
            size = self._b.type(names[0]).size
            count = min(size, _SAMPLED_ELEMENTS // len(self._probes))
            places = np.random.default_rng(0).choice(size, count, replace=False)
            own = np.stack([self._values(1, name, places) for name in names])
            is_code = np.array([[self._b_scales[name].is_code] for name in names])
            is_port = np.array([[name in self._ports] for name in names])
            found: list[dict[str, _Candidate]] = [{} for _ in names]
            features = _Features.of(own)
            for other in self._by_size[size]:
                a_shape = self._a.type(other).shape
                ways, numbers = arrangements(a_shape, shape), np.arange(size).reshape(a_shape)
                theirs = [self._values(0, other, x.to_b(numbers).ravel()[places]) for x in ways]
                is_scaled = is_code | self._a_scales[other].is_code
                distances = features.distances(_Features.of(np.stack(theirs)), is_scaled)
                costs = distances * np.where(np.arange(len(ways)), _UNLIKELY_LAYOUT, 1)
                best = np.where(is_port & [not x.suits_a_port for x in ways], np.inf, costs).argmin(
                    1
                )
                for row, at in enumerate(best):
                    found[row][other] = _Candidate(float(distances[row, at]), other, ways[at])
            yield from zip(names, found, strict=True)

    def _values(self, side: int, name: str, places: Array) -> Array:
        scale = (self._a_scales, self._b_scales)[side][name]
        values = scale.real(np.concatenate([x[side][name].ravel()[places] for x in self._probes]))
        return np.nan_to_num(values, nan=0, posinf=0, neginf=0)

    def _proposals(self) -> Iterator[tuple[str, _Candidate]]:
        """The ports, and the tensors that have one of A's near them."""
        chosen: dict[str, _Candidate] = {}
        for name in self._b.layers:
            candidates = self._candidates[name]
            if name in self._ports:
                if found := candidates.get(self._ports[name]):
                    chosen[name] = found
                continue
            near = [x for x in candidates.values() if x.distance < _NEAR and self._suits(name, x.a)]
            if near:
                chosen[name] = min(near, key=partial(self._cost, name))
        rivals = defaultdict[str, list[str]](list)
        for name, found in chosen.items():
            rivals[found.a].append(name)
        for names in rivals.values():
            for at, name in enumerate(names):
                found = chosen[name]
                is_beaten = [_CLEARLY * chosen[x].distance < found.distance for x in names]
                # A step on the way to a tensor may be like it. After it, only recoding loses more.
                may_lose = self._b.operator(name) in _RECODING or self._b_scales[name].origin
                if name in self._ports or not any(is_beaten[at:] if may_lose else is_beaten):
                    yield name, found

    def _cost(self, name: str, found: _Candidate) -> float:
        """Among equals, the first of A's tensors is chosen."""
        a, b, other = self._a, self._b, found.a
        cost = found.distance / (_CLEARLY if self._is_namesake(name, other) else 1)
        cost *= 1 if self._is_alike(name, other) else 2
        cost *= 1 if a.operator(other) == b.operator(name) else 1.1
        return cost * (1 if a.type(other).shape == b.type(name).shape else 1.01)

    def _ends(self, proposals: Mapping[str, _Candidate]) -> Mapping[str, int]:
        """For B's tensors, the place in A of the first proposed tensor that each leads to."""
        ends = defaultdict[str, int](lambda: len(self._places))
        for node in reversed(self._b.example.operations):
            places = (
                self._places[proposals[x].a] if x in proposals else ends[x] for x in node.outputs
            )
            end = min(places, default=len(self._places))
            ends.update({name: min(ends[name], end) for name in node.inputs})
        return ends

    def _outline(self, name: str) -> tuple[list[Node], int, set[str]]:
        """The steps since B's last paired tensors, their products, and those tensors in A."""
        nodes, needs = self._b.steps(name, self._pairs)
        twins = {self._pairs[each].a for each in needs if each in self._pairs}
        return nodes, self._b.count_products(nodes), twins

    def _is_plausible(self, name: str, found: _Candidate) -> bool:
        """A sum whose one branch has died is like the other branch, but is not that tensor.

        Nor are scores less their maximum the scores.
        """
        if found.a not in self._claimed or found.distance <= _NO_DISTANCE:
            return True
        nodes, products, twins = self._outline(name)
        return (products, twins) == (0, {found.a}) and not any(map(self._b.joins, nodes))

    def _by_structure(self, name: str, reserved: set[str], end: int) -> _Candidate | None:
        """A tensor that A computes from the same paired tensors, with as many products."""
        a, b, own_scale = self._a, self._b, self._b_scales[name]

        def is_free(other: str) -> bool:
            is_dequantised = other in a.main.outputs and not self._is_alike(name, other)
            return other not in self._claimed and (other not in reserved or is_dequantised)

        others = [x for x in self._candidates[name] if is_free(x) and self._suits(name, x)]
        if not others and not own_scale.origin:
            return None
        nodes, products, twins = self._outline(name)
        if products > _MOST_PRODUCTS:
            return None
        start = max((self._places[each] for each in twins), default=-1)
        # Without a product or a scale of its own, it may be just a step within a layer.
        is_sum = self._is_quantised and own_scale.is_code and len(twins) > 1
        is_layer = products or own_scale.origin or b.is_imported or is_sum
        others = [x for x in others if start < self._places[x] < (math.inf if is_layer else end)]
        ranked = []
        for other in others[:_MOST_TRIED]:
            found, is_alike = self._candidates[name][other], self._is_alike(name, other)
            steps, reads = a.steps(other, self._claimed)
            is_same = (
                a.count_products(steps) == products and self._claimed.intersection(reads) == twins
            )
            # Beside a quantiser, an unlike float is more likely one of its steps than a wrong one.
            is_step = is_alike and not self._is_quantised
            if is_same and (is_layer or is_step or (is_alike and self._is_namesake(name, other))):
                doubts = (
                    not self._is_namesake(name, other),
                    products > 0 and any(map(a.joins, steps)) != any(map(b.joins, nodes)),
                    a.operator(other) != b.operator(name) if is_alike else a.is_clamped(other),
                    abs(len(steps) - len(nodes)) if is_alike else 0,
                    found.distance,
                )
                ranked.append((doubts, found))
        if ranked:
            return min(ranked, key=lambda each: each[0])[1]
        scales = (self._b_scales[x] for node in nodes for x in node.inputs if x in self._pairs)
        is_quantising = own_scale.origin and not products and not any(x.is_code for x in scales)
        return (
            self._candidates[name].get(twins.pop()) if is_quantising and len(twins) == 1 else None
        )

    def _is_alike(self, name: str, other: str) -> bool:
        return self._a_scales[other].is_like(self._b_scales[name])

    def _is_namesake(self, name: str, other: str) -> bool:
        return self._b.label(name) == self._a.label(other)

    def _suits(self, name: str, other: str) -> bool:
        """An accumulator has no counterpart among floats, nor has what is about to be clamped."""
        scales = self._a_scales[other], self._b_scales[name]
        if self._is_quantised and self._a.is_unscaled(other) != self._b.is_unscaled(name):
            return False
        if scales[0].is_like(scales[1]):
            return True
        if not all(each.is_code or each.dtype.kind not in "biu" for each in scales):
            return False
        side, coded = (self._b, name) if scales[1].is_code else (self._a, other)
        return (
            side.is_imported
            or not side.is_clamped(coded)
            or not any(each.is_code for each in scales)
        )

    def _add(self, name: str, found: _Candidate | None, basis: str) -> None:
        if found is None:
            return
        self._claimed.add(found.a)
        a_scale, b_scale = self._a_scales[found.a], self._b_scales[name]
        is_recoded = not a_scale.is_like(b_scale)
        if not is_recoded:
            a_scale = b_scale = b_scale if b_scale.origin else a_scale
        self._pairs[name] = TensorPair(
            found.a, name, found.arrangement, a_scale, b_scale, basis, is_recoded
        )


def unpaired(side: Side, paired: Iterable[str]) -> int:
    """How many of the model's tensors have no counterpart."""
    return len({side.label(x) for x in side.layers} - {side.label(x) for x in paired})
