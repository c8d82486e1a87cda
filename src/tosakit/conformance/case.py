"""A test with its graph and its data, whether that is stored or made from recipes."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tosakit.api import load
from tosakit.conformance.descriptor import Descriptor, load_descriptor
from tosakit.conformance.results import read_wrapped
from tosakit.conformance.settings import Settings
from tosakit.errors import Kind, TosaError, naming
from tosakit.files import StrPath
from tosakit.formats.arrays import read_array
from tosakit.formats.tensor_files import convention, read_tensor
from tosakit.ir.graph import Constant, Graph
from tosakit.ir.types import TensorType
from tosakit.numerics.block_scale import join
from tosakit.numerics.containers import to_natural
from tosakit.numerics.dtypes import Array
from tosakit.runtime.model import Model, TosaModel
from tosakit.versions import Version

if TYPE_CHECKING:
    from tosakit.conformance.data.recipes import Recipe

_MISSING_CONSTANT = "constant-missing"


@dataclass(frozen=True, slots=True)
class Case:
    descriptor: Descriptor
    model: Model
    made_constants: tuple[str, ...] = ()
    """The constants for which the graph's file has no data."""

    @classmethod
    def open(cls, path: StrPath) -> "Case":
        """The test in a descriptor or its folder."""
        descriptor = load_descriptor(path)
        return cls.of(descriptor, load(descriptor.graph_path))

    @classmethod
    def of(cls, descriptor: Descriptor, model: Model) -> "Case":
        """Fills in the constants that a lazily generated test of 0.80 or 0.90 leaves out."""
        case = cls(descriptor, model)
        if not isinstance(model, TosaModel):
            return case
        graph, tensors = model.graph, dict(model.tensors)
        with naming(descriptor.path):
            lacking = (each.tensor for each in graph.problems if each.rule == _MISSING_CONSTANT)
            names = tuple(name for name in lacking if name in tensors and case.recipe(name))
            if not names:
                return case
            for name in names:
                data = Constant.of(case.generated(name, tensors[name].type))
                tensors[name] = replace(tensors[name], data=data)
        problems = tuple(
            each
            for each in graph.problems
            if each.rule != _MISSING_CONSTANT or each.tensor not in names
        )
        blocks = {**graph.blocks, next(iter(graph.blocks)): replace(graph.main, tensors=tensors)}
        return cls(descriptor, TosaModel(replace(graph, blocks=blocks, problems=problems)), names)

    @property
    def graph(self) -> Graph:
        return self.model.graph

    @property
    def notices(self) -> tuple[str, ...]:
        """What was ignored in reading the descriptor and the graph."""
        return (*self.descriptor.notices, *self.model.notices)

    def tensor_settings(self, section: str) -> Settings:
        """The entries of `meta.data_gen` or `meta.compliance`, by tensor."""
        return Settings(self.descriptor.meta, "meta.").child(section).child("tensors")

    def recipe(self, name: str) -> "Recipe | None":
        """How to make a tensor's data, if the descriptor says."""
        recipes = self.tensor_settings("data_gen")
        if name not in recipes:
            return None
        # Most tests store their data, and a run of one should not wait for this import.
        from tosakit.conformance.data.recipes import Recipe

        is_early = convention(self.graph) in (Version.V0_70, Version.V0_90)
        return Recipe(recipes.child(name), is_early)

    def input(self, name: str) -> Array:
        """An input that the descriptor names, in its natural dtype."""
        path = self.descriptor.input_files[name]
        if not isinstance(self.model, TosaModel):
            return read_array(path, name)
        declared = self.descriptor.tensor_type(self.graph, name)
        with naming(self.descriptor.path):
            if not path.exists() and self.recipe(name):
                return self.generated(name, declared)
        return read_tensor(path, declared, name)

    def inputs(self) -> dict[str, Array]:
        return {name: self.input(name) for name in self.descriptor.input_files}

    def variables(self) -> dict[str, Array]:
        """The starting values of those variables that have a file."""
        return {
            name: read_tensor(path, self.graph.variable_named(name).type, name)
            for name, path in self.descriptor.variable_files.items()
            if path.exists()
        }

    def stored_result(self, name: str, declared: TensorType) -> Array | None:
        """The result that the test ships for an output, if any."""
        path = self.descriptor.expected_files.get(name)
        if path is None:
            return None
        is_old = self.graph.version < Version.V1_0
        return (read_wrapped if is_old else read_tensor)(path, declared, name)

    def generated(self, name: str, declared: TensorType) -> Array:
        """A tensor's data, from the recipe that it must have."""
        recipe, scales = self.recipe(name), self.recipe(f"{name}_scale")
        assert recipe is not None
        if declared.is_static and not declared.size:
            return to_natural(recipe.make().ravel()[:0], declared, name)  # the shape of a scalar
        if declared.is_static and recipe.size != declared.size:
            raise recipe.settings.error("shape", f"is {list(recipe.shape)}, for {declared}")
        values = recipe.make()
        if declared.scale and scales:
            values = join(values, scales.make())
        return to_natural(values, declared, name)


def is_test_broken(error: TosaError) -> bool:
    """Whether the error is about a test's files, and not a verdict on its graph."""
    return any(problem.kind is Kind.MALFORMED for problem in error.diagnostics)
