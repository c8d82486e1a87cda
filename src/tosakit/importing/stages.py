"""Finding the TOSA for one call: a graph for many sizes, stages of such, or one static graph."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

import numpy as np

from tosakit.errors import TosaError
from tosakit.importing.any_size import SizedLowering, lower_for_any_size
from tosakit.importing.cuts import Cut, warn_of_numpy
from tosakit.importing.importer import Importer
from tosakit.importing.lowering import Lowered, lower
from tosakit.importing.signature import CallInputs, Input, Signature
from tosakit.ir.extents import Sizes, shape_at
from tosakit.ir.tracing import Variants
from tosakit.ir.types import Shape
from tosakit.limits import TENSOR_BYTES
from tosakit.numerics.dtypes import Array
from tosakit.runtime.model import Binding, RunStage, SizedBinding, Stages
from tosakit.symbolic.sizes import MOST_SIZES
from tosakit.symbolic.types import Type

_LOWERINGS_KEPT = 64


class Lowerings:
    """Those of one model and of its stages. The recent ones are kept."""

    def __init__(self, importer: Importer, narrow_int64: bool) -> None:
        self._narrow_int64 = narrow_int64
        self.static = lru_cache(_LOWERINGS_KEPT)(partial(lower, importer))
        self._sized = lru_cache(_LOWERINGS_KEPT)(partial(_variants, importer))

    def whole(self, given: CallInputs) -> Binding:
        """One static graph. The reference engine works out what is needed at each cut."""
        lowered, given = self._for_these_sizes(given)
        signature, _ = given.signature(self._narrow_int64)
        while lowered.cut:
            arrays = {**given.tensors, **lowered.asked(given.tensors)}
            answers = tuple(Input.fixed(name, arrays[name]) for name in lowered.cut.asked)
            signature = signature._replace(answers=(*signature.answers, answers))
            lowered = self.static(signature)
        if lowered.awaits:
            return self.whole(_specialised(given, lowered))
        return _binding(lowered, given)

    def for_any_size(self, given: CallInputs) -> SizedBinding | Stages | None:
        """None if `whole` does as well."""
        sized, sizes, fixed = self._with_extents(given)
        if sized.graph and not sized.cut:
            return _sized_binding(sized, sizes, fixed)
        cut = sized.cut or self._for_these_sizes(given)[0].cut
        return Stages(partial(self._run_stages, given)) if cut else None

    def cuts(self, declared: Signature) -> list[str]:
        """Nothing is run: each stage is taken to give ones, for as long as those make sense."""

        def pretend(binding: Binding | SizedBinding) -> dict[str, Array]:
            main = binding.graph.main
            sizes = binding.sizes if isinstance(binding, SizedBinding) else ()
            types = {name: main.tensors[name].type for name in main.outputs}
            ones = {name: _ones(shape_at(x.shape, sizes), x.numpy) for name, x in types.items()}
            return binding.finish(ones)

        found: list[str] = []
        with suppress(TosaError):
            inputs = {x.name: _ones(x.shape, x.dtype) for x in declared.inputs}
            self._run_stages(CallInputs(inputs), pretend, found.append)
        return found

    def _for_these_sizes(self, given: CallInputs) -> tuple[Lowered, CallInputs]:
        while True:
            lowered = self.static(given.signature(self._narrow_int64)[0])
            if lowered.cut or not lowered.awaits:
                return lowered, given
            given = _specialised(given, lowered)

    def _with_extents(self, given: CallInputs) -> tuple[SizedLowering, Sizes, CallInputs]:
        while True:
            signature, sizes = given.signature(self._narrow_int64, any_size=True)
            lowered = self._sized(signature).at(sizes) if sizes else SizedLowering()
            if not lowered.awaits:
                return lowered, sizes, given
            given = _specialised(given, lowered)

    def _run_stages(
        self, given: CallInputs, run: RunStage, on_cut: Callable[[str], None] | None
    ) -> dict[str, Array] | None:
        while True:
            outputs, cut, sizes = self._run_stage(given, run)
            if outputs is None or cut is None:
                return outputs
            if on_cut:
                on_cut(str(cut))
            given = cut.crossing({**given.tensors, **outputs}, sizes)

    def _run_stage(
        self, given: CallInputs, run: RunStage
    ) -> tuple[dict[str, Array] | None, Cut | None, Sizes]:
        sized, sizes, fixed = self._with_extents(given)
        if sized.graph:
            outputs = _outputs(_sized_binding(sized, sizes, fixed), sized.cut, run)
            if outputs is not None:
                return outputs, sized.cut, sizes
        lowered, fixed = self._for_these_sizes(given)
        return _outputs(_binding(lowered, fixed), lowered.cut, run), lowered.cut, ()


def _outputs(
    binding: Binding | SizedBinding, cut: Cut | None, run: RunStage
) -> dict[str, Array] | None:
    if cut and cut.obstacle:
        warn_of_numpy(f"{cut.obstacle!r} cannot pass between stages, so what {cut} needs")
        return None
    return binding.finish({}) if cut and not binding.graph.main.outputs else run(binding)


def _ones(shape: Shape, dtype: Type) -> Array:
    TENSOR_BYTES.enforce(math.prod(shape) * dtype.itemsize, "the size in bytes of a tensor")
    return np.ones(shape, dtype)


def _specialised(given: CallInputs, lowered: Lowered | SizedLowering) -> CallInputs:
    """With a word, unless it is to a few integers, from which alone little follows."""
    arrays = {name: given.tensors[name] for name in lowered.awaits}
    if data := [k for k, x in arrays.items() if x.size > MOST_SIZES or x.dtype.kind not in "biu"]:
        where = f"{lowered.obstacles[0].operator} {lowered.obstacles[0].place}"
        warn_of_numpy(f"{where} needs the value of {data[0]!r}, so all that follows from it")
    return given.fixing(lowered.awaits)


def _variants(importer: Importer, signature: Signature) -> Variants[SizedLowering]:
    return Variants(partial(lower_for_any_size, importer, signature), "lowering")


def _binding(lowered: Lowered, given: CallInputs) -> Binding:
    return Binding(lowered.graph, lowered.graph_inputs(given.tensors), lowered.model_outputs)


def _sized_binding(lowered: SizedLowering, sizes: Sizes, given: CallInputs) -> SizedBinding:
    assert lowered.graph
    inputs = lowered.graph_inputs(given.tensors, sizes)
    return SizedBinding(lowered.graph, (), sizes, inputs, partial(lowered.model_outputs, sizes))
