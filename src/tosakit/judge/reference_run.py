"""A run of the reference engine that also says what other implementations may give."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from tosakit.errors import unsupported
from tosakit.ir.graph import Graph
from tosakit.numerics.dtypes import Array
from tosakit.reference.expectation import BoundsInterpreter, Expectation
from tosakit.reference.interpreter import Observer
from tosakit.runtime.model import Model, TosaModel
from tosakit.runtime.session import Session
from tosakit.runtime.specialisation import Program
from tosakit.versions import Version


@dataclass(frozen=True, slots=True)
class ReferenceRun:
    """The reference engine's outputs, and what is needed to judge another's."""

    outputs: dict[str, Array]
    expectations: dict[str, Expectation]

    @property
    def references(self) -> dict[str, Array]:
        """The outputs as Arm's precise mode gives them."""
        return {name: expected.reference for name, expected in self.expectations.items()}

    @property
    def bounds(self) -> dict[str, Array]:
        """Those of the outputs that have any, as Arm's bounds mode gives them."""
        pairs = self.expectations.items()
        return {name: expected.bounds for name, expected in pairs if expected.bounds is not None}


class BoundsSession(Session):
    """A session of the reference engine, for one thread. `precise` keeps all floats in fp64."""

    def __init__(
        self,
        graph: Model | Graph,
        *,
        level: str = "none",
        variables: Mapping[str, ArrayLike] | None = None,
        precise: bool = False,
    ) -> None:
        if not isinstance(graph, TosaModel | Graph):
            message = "the accuracy rules are TOSA's; lower the model first with `tosakit convert`"
            raise unsupported("format", message, file=graph.source)
        self._precise = precise
        self._expectations: dict[str, Expectation] = {}
        super().__init__(graph, engine="reference", level=level, variables=variables)

    def expect(
        self, inputs: Mapping[str, ArrayLike], observe: Observer | None = None
    ) -> ReferenceRun:
        """Run the graph. Each expectation has the type that the user's own version gives."""
        outputs = self.run(inputs, observe=observe)
        expectations = {}
        for name, array in outputs.items():
            found = self._expectations[name]
            declared = replace(
                self._model.graph.main.tensors[name].type, shape=array.shape, ranked=True
            )
            is_same = declared == found.type
            expectations[name] = (
                found if is_same else Expectation.of(declared, array, found.criterion)
            )
        if self._model.graph.version < Version.V1_0:
            expectations |= _old_rfft_expectations(self._model.graph, expectations)
        return ReferenceRun(outputs, expectations)

    def _program(self, graph: Graph) -> Program:
        return BoundsInterpreter(
            graph,
            self._target.level,
            variables=self._state,
            precise=self._precise,
            expectations=self._expectations,
        )


def _old_rfft_expectations(
    graph: Graph, expectations: Mapping[str, Expectation]
) -> dict[str, Expectation]:
    """The imaginary parts of RFFT2D, with at least the bounds of the real parts.

    1.0 leaves out the terms whose sine is zero, and so demands exact zeros. Earlier versions sum
    them, with sines of rounded angles.
    """
    widened = {}
    for node in graph.main.nodes:
        if node.op == "RFFT2D" and set(node.outputs) <= expectations.keys():
            real, imaginary = (expectations[name] for name in node.outputs)
            if real.bounds is not None and imaginary.bounds is not None:
                bounds = np.maximum(real.bounds, imaginary.bounds)
                widened[node.outputs[1]] = replace(imaginary, bounds=bounds)
    return widened
