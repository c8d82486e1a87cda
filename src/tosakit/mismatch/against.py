"""Comparing a graph with a folder of dumps."""

import re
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
from tosakit.testgen.cutting import example_of

_MOST_NAMES_SHOWN = 5
# How the ONNX lowering names a tensor that it holds with the channels last, or as signed integers.
_STAND_IN = re.compile(r"(?P<onnx>.+?)(?P<nhwc>:nhwc)?(?P<signed>:signed)?", re.DOTALL)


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
    files = _tensor_files(example.graph, dumps, stems, aliases or {})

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
        notes.append(f"{_some(unread)} is not read; a dump is a .npy, .json or raw .bin file")
    computed = {*main.outputs, *(main.tensors.keys() - example.sources.keys())}
    if compared.isdisjoint(computed):
        raise _no_match(dumps, [f"{stems[name]}.npy" for name in main.outputs], strays + notes)
    if missing := [name for name in main.outputs if name not in compared]:
        notes.append(f"there is no dump of the output {_some(missing)}")
    if dumped_inputs:
        notes.append(f"the input {_some(list(dumped_inputs))} is taken from the dumps")
    return Report(graph.source or "the graph", tuple(diagnoses), tuple(strays), tuple(notes))


def _tensor_files(
    graph: Graph, dumps: DumpFolder, stems: TensorStems, aliases: Mapping[str, str]
) -> dict[str, DumpFile]:
    wanted = {name: [stems[name], name] for name in graph.main.tensors}
    for name in wanted.keys() & aliases.keys():
        wanted[name].append(PurePath(aliases[name]).stem)
    files = dumps.match(wanted)
    return _stand_in_files(graph, dumps, files) | files


def _stand_in_files(
    graph: Graph, dumps: DumpFolder, matched: Mapping[str, DumpFile]
) -> dict[str, DumpFile]:
    """The dumps of ONNX's own tensors, for those that the lowering holds in another form."""
    tensors = graph.main.tensors
    forms = {name: _STAND_IN.fullmatch(name) for name in tensors if name not in matched}
    stand_ins = {name: form for name, form in forms.items() if form and form["onnx"] != name}
    stems = file_stems({*tensors, *(form["onnx"] for form in stand_ins.values())})
    wanted = {name: [stems[form["onnx"]], form["onnx"]] for name, form in stand_ins.items()}
    files = dumps.match(wanted, taken=matched.values())
    for name, file in files.items():
        form, declared = stand_ins[name], tensors[name].type
        last = declared.rank - 1
        order = (0, last, *range(1, last)) if form["nhwc"] else ()
        is_offset = bool(form["signed"]) and declared.dtype.is_integer
        files[name] = replace(file, order=order, is_offset=is_offset)
    return files


def _dumped_inputs(
    graph: Graph, given: Mapping[str, Array], dumps: DumpFolder, stems: TensorStems
) -> dict[str, Array]:
    """The inputs that are not given, as far as the dumps have them."""
    names = [port.name for port in graph.frontend.inputs] if graph.frontend else graph.main.inputs
    files = dumps.match({name: [stems[name], name] for name in names if name not in given})
    return {name: _read_input(graph, name, file) for name, file in files.items()}


def _read_input(graph: Graph, name: str, file: DumpFile) -> Array:
    tensor = graph.main.tensors.get(name)
    with naming(file.path):
        if tensor is not None and tensor.type.is_static:
            array = file.read(name, tensor.type)
        else:
            array = read_array(file.path, file.member)
    for port in graph.frontend.inputs if graph.frontend else ():
        # A model's unsigned integers are held, and dumped, as signed ones.
        if port.name == name and port.dtype.kind == "u" and port.dtype.itemsize == array.itemsize:
            return array.view(port.dtype)
    return array


def _no_match(dumps: DumpFolder, wanted: list[str], clues: list[str]) -> UnusableError:
    found = f"{clues[0]}; " if clues else ""
    advice = f"name the files like {_some(wanted)}, or say which is which with --map"
    message = f"no dump matches a tensor that the graph computes; {found}{advice}"
    return malformed("no-match", message, file=dumps.path)


def _some(names: list[str]) -> str:
    shown = ", ".join(map(repr, names[:_MOST_NAMES_SHOWN]))
    return shown + (", ..." if len(names) > _MOST_NAMES_SHOWN else "")
