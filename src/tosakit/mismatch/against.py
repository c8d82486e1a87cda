"""Comparing a graph with a folder of dumps."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePath

from tosakit.errors import UnusableError, malformed, naming
from tosakit.files import file_stems
from tosakit.formats.arrays import read_array
from tosakit.formats.dumps import TensorStems
from tosakit.ir.graph import Graph
from tosakit.ir.types import TensorType
from tosakit.mismatch.diagnosis import Report, tolerance_notes
from tosakit.mismatch.differ import diagnose
from tosakit.mismatch.dumps import DumpFile, DumpFolder
from tosakit.numerics.dtypes import Array
from tosakit.runtime.input_files import read_input
from tosakit.runtime.model import Model, TensorInfo
from tosakit.testgen.cutting import example_of

_MOST_NAMES_SHOWN = 5


def compare_with_dumps(
    model: Model,
    inputs: Mapping[str, Array],
    dumps: DumpFolder,
    aliases: Mapping[str, str] | None = None,
    tolerance: float | None = None,
) -> Report:
    """`aliases` are other file names for some tensors, such as a test's `ofm_file`s."""
    stems = TensorStems(model.tensors, model.tensors)
    dumped_inputs = _dumped_inputs(model, inputs, dumps, stems)
    example = example_of(model, {**dumped_inputs, **inputs})
    main = example.graph.main
    files = _tensor_files(model, example.graph, dumps, stems, aliases or {})

    def read(name: str, declared: TensorType) -> Array:
        return files[name].read(name, declared)

    diagnoses = diagnose(example, files, read, tolerance)
    compared = {each.name for each in diagnoses}
    strays = list(dumps.strays(example.graph, files))
    strays += (
        f"{file.label}: no operator computes it"
        for name, file in files.items()
        if name not in compared
    )
    notes = tolerance_notes(diagnoses)
    if unread := dumps.unread({stems[name] for name in main.tensors if name not in files}):
        notes.append(f"{_some(unread)} is not read; a dump is a .npy, .json, .hex or raw .bin file")
    computed = {*main.outputs, *(main.tensors.keys() - example.sources.keys())}
    if compared.isdisjoint(computed):
        raise _no_match(dumps, [f"{stems[name]}.npy" for name in main.outputs], strays + notes)
    if missing := [name for name in main.outputs if name not in compared]:
        notes.append(f"there is no dump of the output {_some(missing)}")
    if dumped_inputs:
        notes.append(f"the input {_some(list(dumped_inputs))} is taken from the dumps")
    return Report(model.source or "the graph", tuple(diagnoses), tuple(strays), tuple(notes))


def _tensor_files(
    model: Model, graph: Graph, dumps: DumpFolder, stems: TensorStems, aliases: Mapping[str, str]
) -> dict[str, DumpFile]:
    wanted = {name: [stems[name], name] for name in graph.main.tensors}
    for name in wanted.keys() & aliases.keys():
        wanted[name].append(PurePath(aliases[name]).stem)
    files = dumps.match(wanted)
    return _stand_in_files(model, graph, dumps, files) | files


def _stand_in_files(
    model: Model, graph: Graph, dumps: DumpFolder, matched: Mapping[str, DumpFile]
) -> dict[str, DumpFile]:
    """The dumps of the source's own tensors, for those that TOSA holds in another form."""
    tensors = graph.main.tensors
    sources = {
        name: source
        for name, tensor in tensors.items()
        if name not in matched and (source := model.source_of(tensor)) and source.name != name
    }
    stems = file_stems({*tensors, *(source.name for source in sources.values())})
    wanted = {name: [stems[source.name], source.name] for name, source in sources.items()}
    return {
        name: replace(file, order=sources[name].axes, is_offset=sources[name].is_offset)
        for name, file in dumps.match(wanted, taken=matched.values()).items()
    }


def _dumped_inputs(
    model: Model, given: Mapping[str, Array], dumps: DumpFolder, stems: TensorStems
) -> dict[str, Array]:
    """The inputs that are not given, as far as the dumps have them."""
    ports = {port.name: port for port in model.all_inputs if port.name not in given}
    files = dumps.match({name: [stems[name], name] for name in ports})
    return {name: _read_input(model, ports[name], file) for name, file in files.items()}


def _read_input(model: Model, port: TensorInfo, file: DumpFile) -> Array:
    tensor = model.tensors.get(port.name)
    with naming(file.path):
        if tensor is not None and tensor.type.is_static:
            array = file.read(port.name, tensor.type)
        else:
            array = (
                read_array(file.path, file.member) if file.member else read_input(port, file.path)
            )
    # A model's unsigned integers are held, and dumped, as signed ones.
    is_unsigned = port.dtype.kind == "u" and port.dtype.itemsize == array.itemsize
    return array.view(port.dtype) if is_unsigned else array


def _no_match(dumps: DumpFolder, wanted: list[str], clues: list[str]) -> UnusableError:
    found = f"{clues[0]}; " if clues else ""
    advice = f"name the files like {_some(wanted)}, or say which is which with --map"
    message = f"no dump matches a tensor that the graph computes; {found}{advice}"
    return malformed("no-match", message, file=dumps.path)


def _some(names: list[str]) -> str:
    shown = ", ".join(map(repr, names[:_MOST_NAMES_SHOWN]))
    return shown + (", ..." if len(names) > _MOST_NAMES_SHOWN else "")
