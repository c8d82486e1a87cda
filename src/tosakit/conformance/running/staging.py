"""A copy of a test for a system under test to use, so that nothing writes into the suite."""

import json
import shutil
from pathlib import Path
from typing import Any

from tosakit.conformance.case import Case
from tosakit.conformance.data.recipes import Recipe
from tosakit.conformance.descriptor import DESCRIPTOR_NAME
from tosakit.errors import TosaError, unsupported
from tosakit.files import atomic_write, explained, inside
from tosakit.formats import tosa
from tosakit.formats.arrays import read_array, write_array
from tosakit.formats.tensor_files import convention, existing_twin, scale_path, write_tensor
from tosakit.ir.types import TensorType

_DEFINED_BY_SPECIFICATION = ("DOT_PRODUCT", "FIXED_DATA")


def stage(case: Case, folder: Path) -> dict[str, Path]:
    """Copy a test into a new folder, with each input in a .npy file.

    Returns the paths that stand for `{desc}`, `{graph}` and `{out}` in a command.
    """
    source = case.descriptor.folder
    home, out = folder / "test" / (source.resolve().name or "test"), folder / "out"
    fields: dict[str, Any] = dict(case.descriptor.fields)
    with explained(source, "copy"):
        home.mkdir(parents=True)
        out.mkdir()
        for file in source.iterdir():
            if file.is_file():
                shutil.copyfile(file, home / file.name)
        for _, name in case.descriptor.output_files:
            inside(out, name).parent.mkdir(parents=True, exist_ok=True)
        fields["tosa_file"] = _local_copy(case.descriptor.graph_path, source, home)
        for key in ("ifm_file", "variable_file", "expected_result_file"):
            if key in fields:
                fields[key] = [_local_copy(source / name, source, home) for name in fields[key]]
    for name, file in zip(fields.get("ifm_name", ()), fields.get("ifm_file", ()), strict=True):
        _provide(case, name, home / file)
        _provide(case, f"{name}_scale", scale_path(home / file))
    _provide_constants(case, home / fields["tosa_file"])
    with atomic_write(home / DESCRIPTOR_NAME) as descriptor:
        descriptor.write(json.dumps(fields, indent=1).encode())
    return {"desc": home / DESCRIPTOR_NAME, "graph": home / fields["tosa_file"], "out": out}


def _local_copy(path: Path, source: Path, home: Path) -> str:
    """The name of a file in the copy, to which it is brought if it lies in another folder."""
    if path.parent == source:
        return path.name
    prefix = f"{sum(1 for _ in home.iterdir())}-"
    for file in map(existing_twin, (path, scale_path(path))):
        if file.is_file():
            shutil.copyfile(file, home / (prefix + file.name))
    return prefix + path.name


def _provide(case: Case, name: str, path: Path) -> None:
    """Make a missing input from its JSON twin or its recipe, whatever the graph says of it."""
    if path.exists():
        return
    if existing_twin(path) != path:
        write_array(path, read_array(existing_twin(path)))
    elif recipe := case.recipe(name):
        try:
            _write_generated(case, recipe, path)
        except TosaError:
            if not case.descriptor.expected_failure:  # whose operands may make no sense
                raise


def _write_generated(case: Case, recipe: Recipe, path: Path) -> None:
    array = recipe.make()
    if array.dtype.kind == "u":
        array = array.view(f"i{array.itemsize}")  # TOSA's integers are signless
    write_tensor(path, array, TensorType(recipe.dtype, array.shape), convention(case.graph))


def _provide_constants(case: Case, path: Path) -> None:
    if case.made_constants and case.graph.version in tosa.WRITABLE:
        tosa.write(case.graph, path)
        return
    for name in case.made_constants:
        generator = case.tensor_settings("data_gen").child(name).get("generator", str)
        if generator not in _DEFINED_BY_SPECIFICATION:
            message = f"the command would make up other {generator} data than ours for {name!r}"
            raise unsupported("lazy-constant", message, file=case.descriptor.path)
