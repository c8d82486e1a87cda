"""Comparing a graph with a folder of dumps."""

from collections.abc import Mapping
from pathlib import PurePath

from tosakit.errors import UnusableError, malformed
from tosakit.formats.arrays import read_array
from tosakit.formats.dumps import TensorStems
from tosakit.ir.graph import Graph
from tosakit.ir.types import TensorType
from tosakit.mismatch.diagnosis import Report
from tosakit.mismatch.differ import diagnose
from tosakit.mismatch.dumps import DumpFile, DumpFolder
from tosakit.numerics.dtypes import Array
from tosakit.testgen.cutting import example_of

_MOST_NAMES_SHOWN = 5


def compare_with_dumps(
    graph: Graph,
    inputs: Mapping[str, Array],
    dumps: DumpFolder,
    aliases: Mapping[str, str] | None = None,
    tolerance: float | None = None,
) -> Report:
    """`aliases` are other file names for some tensors, such as a test's `ofm_file`s."""
    stems = TensorStems(graph, graph.main.tensors)
    dumped_inputs = _dumped_inputs(graph, inputs, dumps, stems)
    example = example_of(graph, {**dumped_inputs, **inputs})
    main = example.graph.main
    files = dumps.match({name: PurePath(file).stem for name, file in (aliases or {}).items()})
    files |= dumps.match({name: stems[name] for name in main.tensors})
    files = {name: file for name, file in files.items() if name in main.tensors}

    def read(name: str, declared: TensorType) -> Array:
        return files[name].read(name, declared)

    diagnoses = diagnose(example, files, read, tolerance)
    compared = {each.name for each in diagnoses}
    strays = dumps.strays(example.graph, files)
    strays += (
        f"{file.label}: no operator computes it"
        for name, file in files.items()
        if name not in compared
    )
    if compared.isdisjoint({*main.outputs, *(main.tensors.keys() - example.sources.keys())}):
        raise _no_match(dumps, [f"{stems[name]}.npy" for name in main.outputs], strays)
    notes = []
    if missing := [name for name in main.outputs if name not in compared]:
        notes.append(f"there is no dump of the output {_some(missing)}")
    if dumped_inputs:
        notes.append(f"the input {_some(list(dumped_inputs))} is taken from the dumps")
    return Report(graph.source or "the graph", tuple(diagnoses), tuple(strays), tuple(notes))


def _dumped_inputs(
    graph: Graph, given: Mapping[str, Array], dumps: DumpFolder, stems: TensorStems
) -> dict[str, Array]:
    names = [port.name for port in graph.frontend.inputs] if graph.frontend else graph.main.inputs
    files = dumps.match({name: stems[name] for name in names if name not in given})
    return {name: _read_input(graph, name, file) for name, file in files.items()}


def _read_input(graph: Graph, name: str, file: DumpFile) -> Array:
    tensor = graph.main.tensors.get(name)
    try:
        is_known = tensor is not None and tensor.type.is_static
        array = (
            file.read(name, tensor.type)
            if tensor and is_known
            else read_array(file.path, file.member)
        )
    except UnusableError as error:
        raise error.in_file(file.path) from None
    for port in graph.frontend.inputs if graph.frontend else ():
        # A model's unsigned integers are held, and dumped, as signed ones.
        if port.name == name and port.dtype.kind == "u" and port.dtype.itemsize == array.itemsize:
            return array.view(port.dtype)
    return array


def _no_match(dumps: DumpFolder, wanted: list[str], strays: list[str]) -> UnusableError:
    found = f"{strays[0]}; " if strays else ""
    advice = f"name the files like {_some(wanted)}, or say which is which with --map"
    message = f"no dump matches a tensor that the graph computes; {found}{advice}"
    return malformed("no-match", message, file=dumps.path)


def _some(names: list[str]) -> str:
    shown = ", ".join(map(repr, names[:_MOST_NAMES_SHOWN]))
    return shown + (", ..." if len(names) > _MOST_NAMES_SHOWN else "")
