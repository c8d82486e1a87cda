"""Converting tests: the graph, the descriptor and the tensor files, into another folder."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tosakit.api import decode
from tosakit.api.formats import names_a_format
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import Descriptor, find_tests, load_descriptor
from tosakit.conformance.provenance import MANIFEST_NAME, keep_only, remove_test
from tosakit.conformance.results import read_wrapped
from tosakit.errors import (
    EXIT_UNPREDICTABLE,
    Diagnostic,
    TosaError,
    UnusableError,
    error_for,
    malformed,
)
from tosakit.files import atomic_write, explained, is_draft, read_bytes, require_distinct, resolved
from tosakit.formats import tosa
from tosakit.formats.options import ReadOptions
from tosakit.formats.tensor_files import existing_twin, scale_path, write_tensor
from tosakit.ir.graph import Block, Graph
from tosakit.ir.types import TensorType
from tosakit.numerics.containers import to_natural
from tosakit.numerics.dtypes import Array
from tosakit.ops import operator_named
from tosakit.upgrade.conversion import convert, default_target, translate
from tosakit.validate.analysis import analyze
from tosakit.versions import Version

_TEXT, _BINARY = ".json", ".tosa"

# The steps between versions look up a node's operands, attributes and axes without asking whether
# they exist. If a graph keeps these rules, an exception in a step is a bug.
_RULES_THAT_STEPS_NEED = frozenset(
    """argument-length attribute axis block-name concat-inputs constant-data dimension operand-count
    operator permutation rank resize-shift undeclared-tensor unwritten-tensor""".split()  # noqa: SIM905
)


@dataclass(frozen=True, slots=True)
class Request:
    """What to convert to. None leaves the choice to each test."""

    version: Version | None = None
    text: bool | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        if self.version is not None:
            tosa.require_writable(self.version)


@dataclass(frozen=True, slots=True)
class ConvertedTest:
    """What became of one test of a suite."""

    folder: Path
    error: TosaError | None = None
    is_negative: bool = False
    """The error is the fault that the test is about, which the new version would not share."""
    foreign: Sequence[Path] = ()
    """Files in the converted test's folder that no conversion wrote."""


def convert_suite(source: Path, target: Path, request: Request) -> Iterator[ConvertedTest]:
    """Convert each test below `source` to the same place below `target`, as far as it can be."""
    require_apart(source, target)
    paths = find_tests(source)
    if not paths:
        raise malformed("descriptor", "there is no desc.json in or below this folder", file=source)
    for path in paths:
        is_negative = False
        try:
            test = load_descriptor(path)
            is_negative = test.expected_failure
            folder = target / path.parent.relative_to(source)
            require_apart(source, folder)
            foreign = convert_test(test, folder, request)
        except TosaError as error:
            yield ConvertedTest(
                path.parent, error, is_negative and not isinstance(error, UnusableError)
            )
        else:
            yield ConvertedTest(path.parent, foreign=foreign)


def remove_stale_tests(
    source: Path, target: Path, converted: Collection[Path]
) -> Iterator[tuple[Path, bool]]:
    """Each test in `target` whose source is not among the `converted`, and whether it is removed.

    Only those go that an earlier conversion of the same suite left.
    """
    for path in find_tests(target):
        origin = source / path.parent.relative_to(target)
        if origin not in converted:
            yield path.parent, remove_test(path.parent, origin)


def convert_test(test: Descriptor, target: Path, request: Request) -> list[Path]:
    """Write a converted test into the folder `target`, in place of an earlier conversion.

    Its descriptor comes last. Returns the folder's files that no conversion wrote.
    """
    require_apart(test.folder, target)
    model = decode(read_bytes(test.graph_path), str(test.graph_path), request.reading)
    case = Case.of(test, model)
    graph = case.graph
    version = request.version or default_target(graph)
    problems = analyze(graph).problems if test.expected_failure else []
    converted = _still_failing(graph, problems, version) if problems else convert(graph, version)

    fields = dict(test.fields)
    if version >= Version.V1_0 and fields.get("expected_return_code") != EXIT_UNPREDICTABLE:
        fields.pop("expected_return_code", None)  # Arm's runner no longer knows this key
        fields["expected_failure"] = test.expected_failure
    graph_files = _graph_files(test, request.text)
    fields["tosa_file"] = graph_files[0]
    tensors = _TensorFiles(case, converted)
    fields |= tensors.fields

    replaced = {test.path, *_graph_forms(test), *tensors.sources}
    made = {*graph_files, *tensors.names, test.path.name}
    with explained(test.folder, "read"):
        others = sorted(path for path in test.folder.iterdir() if path.is_file())
    copied = [path for path in others if path not in replaced and path.name not in made]
    copied = [path for path in copied if path.name != MANIFEST_NAME and not is_draft(path.name)]
    with explained(target, "write"):  # any file that is there may be replaced or removed
        require_distinct(target.iterdir() if target.is_dir() else (), test.own_files)

    tensors.write(target)
    for name in graph_files:
        tosa.write(converted, target / name)
    for path in copied:
        _write(target / path.name, read_bytes(path))
    _write(target / test.path.name, f"{json.dumps(fields, indent=2)}\n".encode())
    return keep_only(made | {path.name for path in copied}, target, test.folder)


def require_apart(source: Path, target: Path) -> None:
    """Refuse a target through which the source could be overwritten."""
    first, second = resolved(source), resolved(target)
    if first.is_relative_to(second) or second.is_relative_to(first):
        message = f"it overlaps the source {source}, which is never changed; name another place"
        raise malformed("option", message, file=target)


def _still_failing(graph: Graph, problems: list[Diagnostic], version: Version) -> Graph:
    """A faulty graph in another version, provided that it breaks one of the same rules there."""
    broken = {each.rule for each in problems}
    converted = graph if graph.version is version else _translated(graph, broken, version)
    if converted is None or broken.isdisjoint(_rules_broken_on_file(converted)):
        raise error_for(problems)
    return converted


def _translated(graph: Graph, broken: set[str], version: Version) -> Graph | None:
    """A faulty graph in the signatures of `version`, or None if it cannot be said in them."""
    try:
        converted = translate(graph, version)
    except TosaError:
        return None
    except (LookupError, TypeError, ValueError):
        if broken.isdisjoint(_RULES_THAT_STEPS_NEED):
            raise
        return None
    return (
        converted if all(_exists_in(version, each) for each in converted.blocks.values()) else None
    )


def _exists_in(version: Version, block: Block) -> bool:
    """Whether the version has the block's operators, and block scales if it uses them."""
    is_scaled = any(tensor.type.scale for tensor in block.tensors.values())
    if is_scaled and version < Version.V1_1:
        return False
    return all(operator_named(node.op, version) for node in block.nodes)


def _rules_broken_on_file(graph: Graph) -> set[str]:
    try:
        return {each.rule for each in analyze(tosa.read(tosa.to_bytes(graph))).problems}
    except TosaError:
        return set()


def _graph_forms(test: Descriptor) -> list[Path]:
    """The test's graph file, and its twin in the other form if there is one."""
    path = test.graph_path
    twins = (path.with_suffix(suffix) for suffix in (_TEXT, _BINARY))
    return [path, *(twin for twin in twins if twin not in (path, test.path) and twin.is_file())]


def _graph_files(test: Descriptor, text: bool | None) -> list[str]:
    path = test.graph_path
    is_foreign = names_a_format(path) and path.suffix.lower() not in (_TEXT, _BINARY)
    if text is None and not is_foreign:
        return [each.name for each in _graph_forms(test)]
    name = path.with_suffix(_TEXT if text else _BINARY).name
    return [f"graph-{name}" if name == test.path.name else name]


class _TensorFiles:
    """A test's tensors, read before anything is written, in the converted graph's types."""

    def __init__(self, case: Case, converted: Graph) -> None:
        test, graph = case.descriptor, case.graph
        self._version = converted.version
        self._arrays: dict[str, tuple[Array, TensorType]] = {}
        self.sources: set[Path] = set()
        self.fields: dict[str, list[str]] = {}
        """The descriptor's lists of files: all are now .npy files within the test's folder."""

        results = {name: existing_twin(test.folder / file) for name, file in test.output_files}
        lists = {
            "ifm_file": test.input_files,
            "variable_file": test.variable_files,
            "expected_result_file": test.expected_files,
            "ofm_file": results,
        }
        names = _local_names([path for files in lists.values() for path in files.values()])
        for key, files in lists.items():
            if files and key != "ofm_file":
                self.fields[key] = [names[files[name]] for name in test.tensor_names(key)]
            for name, path in files.items():
                # Recipes from before 1.0 mean other data now, so theirs is written out.
                is_made = key == "ifm_file" and graph.version < Version.V1_0 and case.recipe(name)
                if not path.exists() and not is_made:
                    continue  # a lazily generated input, or a result that no run has left
                try:
                    old, new = (test.tensor_type(each, name) for each in (graph, converted))
                    array = case.input(name) if key == "ifm_file" else read_wrapped(path, old, name)
                    array = to_natural(array, old, name)  # another format has types of its own
                except TosaError:
                    if test.expected_failure:
                        continue  # it may be wrong on purpose, so it is copied as it is
                    raise
                shape = new.shape if new.is_static else array.shape
                self._arrays[names[path]] = array.view(new.numpy).reshape(shape), new
                self.sources |= {path, existing_twin(scale_path(path))} if old.scale else {path}

    @property
    def names(self) -> set[str]:
        scaled = (name for name, (_, declared) in self._arrays.items() if declared.scale)
        return {*self._arrays, *(scale_path(name).name for name in scaled)}

    def write(self, folder: Path) -> None:
        for name, (array, tensor_type) in self._arrays.items():
            write_tensor(folder / name, array, tensor_type, self._version)


def _local_names(paths: list[Path]) -> dict[Path, str]:
    """A distinct .npy name for each file: its own, unless a file of another folder has that too."""
    names, uses = {}, Counter[str]()
    for path in dict.fromkeys(paths):
        uses[path.stem] += 1
        names[path] = f"{path.stem}{f'~{uses[path.stem]}' if uses[path.stem] > 1 else ''}.npy"
    return names


def _write(path: Path, data: bytes) -> None:
    with atomic_write(path) as file:
        file.write(data)
