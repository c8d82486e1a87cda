"""A copy of a test for a system under test to use, so that nothing writes into the suite."""

import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tosakit.api.formats import TOSA_TEXT, detect
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import DESCRIPTOR_NAME
from tosakit.conformance.results import is_usual_container
from tosakit.errors import TosaError, malformed, unsupported
from tosakit.files import explained, read_bytes, resolved
from tosakit.formats import tosa
from tosakit.formats.arrays import read_array, write_array
from tosakit.formats.tensor_files import convention, existing_twin, scale_path, write_tensor
from tosakit.formats.text import clean_text
from tosakit.ir.types import TensorType
from tosakit.numerics.dtypes import Array
from tosakit.versions import Version

_DEFINED_BY_SPECIFICATION = ("DOT_PRODUCT", "FIXED_DATA")


def stage(case: Case, folder: Path) -> dict[str, Path]:
    """Copy a test into a new folder, in the forms that Arm's reference model reads.

    The descriptor is strict JSON, a text graph is UTF-8, and each input is a plain .npy file.
    Returns the paths that stand for `{desc}`, `{graph}` and `{out}` in a command.
    """
    source = case.descriptor.folder
    home, out = folder / "test" / (resolved(source).name or "test"), folder / "out"
    with explained(source, "copy"):
        home.mkdir(parents=True)
        out.mkdir()
        fields = _copy_files(case, home)
        _provide_tensors(case, fields, home)
        graph_path = home / fields["tosa_file"]
        _clean_graph(graph_path)
        _provide_constants(case, graph_path)
        (home / DESCRIPTOR_NAME).write_text(json.dumps(fields, indent=1), encoding="utf-8")
    return {"desc": home / DESCRIPTOR_NAME, "graph": graph_path, "out": out}


def clear_results(files: Iterable[Path]) -> None:
    """Make room for a command's results, so that none copied from the suite can pass for one."""
    for file in files:
        with explained(file, "write"):
            file.parent.mkdir(parents=True, exist_ok=True)
            for path in (file, scale_path(file)):
                path.unlink(missing_ok=True)
                existing_twin(path).unlink(missing_ok=True)


def _copy_files(case: Case, home: Path) -> dict[str, Any]:
    """Copy the test's folder and what it names elsewhere, and give the copy's descriptor."""
    source, fields = case.descriptor.folder, dict(case.descriptor.fields)
    for file in source.iterdir():
        if file.is_file():
            shutil.copyfile(file, home / file.name)
    fields["tosa_file"] = _local_copy(case.descriptor.graph_path, source, home)
    for key in ("ifm_file", "variable_file", "expected_result_file"):
        if key in fields:
            fields[key] = [_local_copy(source / name, source, home) for name in fields[key]]
    for key in ("ifm_file", "variable_file"):
        if key in fields:
            fields[key] = [_npy_name(file, f"{key}-{n}") for n, file in enumerate(fields[key])]
    return fields


def _local_copy(path: Path, source: Path, home: Path) -> str:
    """The name of a file in the copy, to which it is brought if it lies in another folder."""
    if path.parent == source:
        return path.name
    prefix = f"{sum(1 for _ in home.iterdir())}-"
    for file in map(existing_twin, (path, scale_path(path))):
        if file.is_file():
            shutil.copyfile(file, home / (prefix + file.name))
    return prefix + path.name


def _npy_name(file: str, place: str) -> str:
    """Its place in the descriptor tells apart the tensors that share an .npz file."""
    return file if file.endswith(".npy") else f"{Path(file).stem}~{place}.npy"


def _clean_graph(path: Path) -> None:
    data = read_bytes(path)
    if detect(data) is TOSA_TEXT:
        path.write_bytes(clean_text(data).text.encode())


def _provide_tensors(case: Case, fields: Mapping[str, Any], home: Path) -> None:
    """Write the inputs and the variables' starting values that the copy's descriptor names."""
    for name, file in zip(fields.get("ifm_name", ()), fields.get("ifm_file", ()), strict=True):
        _provide_input(case, name, home / file)
    files = dict(zip(fields.get("variable_name", ()), fields.get("variable_file", ()), strict=True))
    for name, array in case.variables().items():
        declared = case.graph.variable_named(name).type
        write_tensor(home / files[name], array, declared, convention(case.graph))


def _provide_input(case: Case, name: str, path: Path) -> None:
    source = case.descriptor.input_files[name]
    if not source.exists():
        _generate(case, name, path)
        return
    try:
        declared, array = case.descriptor.tensor_type(case.graph, name), case.input(name)
    except TosaError:
        if not case.descriptor.expected_failure:
            raise
        if not path.exists():  # it may contradict the graph on purpose, so it stays as it is
            write_array(path, _stored(source, name))
        return
    version = convention(case.graph)
    if version < Version.V1_0:
        # The models of these versions read several containers. The suite's own choice stays.
        stored = _stored(source, name)
        if is_usual_container(stored.dtype, declared.dtype, version):
            write_array(path, stored)
            return
    write_tensor(path, array, declared, version)


def _stored(path: Path, name: str) -> Array:
    """The array in a file, in the file's dtype and this machine's byte order."""
    array = read_array(path, name)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _generate(case: Case, name: str, path: Path) -> None:
    """Make an input and any scales from their recipes, whatever the graph says of them."""
    if case.recipe(name) is None:
        # A command might refuse a negative test for this, and so seem to pass it.
        raise malformed("file", f"{name!r} has no data", file=case.descriptor.input_files[name])
    for tensor, file in ((name, path), (f"{name}_scale", scale_path(path))):
        if not (recipe := case.recipe(tensor)):
            continue
        try:
            array = recipe.make()
            if array.dtype.kind == "u":
                array = array.view(f"i{array.itemsize}")  # TOSA's integers are signless
            write_tensor(file, array, TensorType(recipe.dtype, array.shape), convention(case.graph))
        except TosaError:
            if not case.descriptor.expected_failure:  # whose operands may make no sense
                raise


def _provide_constants(case: Case, path: Path) -> None:
    """Put the constants that were made from recipes into the graph, if it can be written."""
    if case.made_constants and case.graph.version in tosa.WRITABLE:
        tosa.write(case.graph, path)
        return
    for name in case.made_constants:
        generator = case.tensor_settings("data_gen").child(name).get("generator", str)
        if generator not in _DEFINED_BY_SPECIFICATION:
            message = f"the command would make up other {generator} data than ours for {name!r}"
            raise unsupported("lazy-constant", message, file=case.descriptor.path)
