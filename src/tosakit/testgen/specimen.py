"""A test in memory, and the folder that holds it."""

import filecmp
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from tosakit.conformance.descriptor import DESCRIPTOR_NAME
from tosakit.conformance.judging.compliance import compliance_entry
from tosakit.conformance.judging.reference_run import BoundsSession, ReferenceRun
from tosakit.files import atomic_write, explained, file_stems
from tosakit.formats import tosa
from tosakit.formats.tensor_files import convention, write_tensor
from tosakit.ir.types import TensorType
from tosakit.numerics.block_scale import split
from tosakit.numerics.dtypes import Array
from tosakit.numerics.precision import is_real
from tosakit.ops.accuracy import EXACT, FromBlock, Ulp
from tosakit.ops.profiles import ANY_PROFILE, Needs
from tosakit.ops.rules import Rule
from tosakit.reference.expectation import Expectation
from tosakit.testgen.example import Example
from tosakit.testgen.naming import error_kind
from tosakit.testgen.sketch import BLOCK
from tosakit.validate.analysis import analyze
from tosakit.versions import Version

GRAPH_FILE = "test.tosa"

_FORMAT_VERSION = "1.2"
_OVERSIZE = 1 << 16


@dataclass(frozen=True, eq=False)
class Specimen:
    """An example with its results, or with the rule that it breaks."""

    example: Example
    run: ReferenceRun | None = None
    broken: Rule | None = None
    needs: frozenset[Needs] = frozenset()
    operator: str | None = None
    """What it tests, if that is one operator."""
    place: PurePosixPath = field(default_factory=PurePosixPath)
    """Its folder within a suite."""
    tags: tuple[str, ...] = ()

    @classmethod
    def solved(cls, example: Example) -> "Specimen":
        """Raises if the example has no defined result."""
        run = BoundsSession(example.graph).expect(example.inputs)
        operator = example.operations[0].op if len(example.operations) == 1 else None
        return cls(example, run, None, frozenset(analyze(example.graph).needs), operator)

    @property
    def output_files(self) -> dict[str, str]:
        """What a run must write for each output."""
        stems = file_stems(self.example.graph.main.outputs)
        return {name: f"ref-{stem}.npy" for name, stem in stems.items()}


def write_files(specimen: Specimen, folder: Path, with_results: bool = True) -> None:
    """Write a test into a folder. The descriptor comes last, so that it marks a whole test."""
    example, graph = specimen.example, specimen.example.graph
    tosa.write(graph, folder / GRAPH_FILE)

    def write(name: str, array: Array, file: str) -> str:
        write_tensor(folder / file, array, example.type(name), convention(graph))
        return file

    fields: dict[str, Any] = {
        "tosa_file": GRAPH_FILE,
        "ifm_name": list(example.inputs),
        "ifm_file": [
            write(name, array, f"input-{number}.npy")
            for number, (name, array) in enumerate(example.inputs.items())
        ],
        "ofm_name": list(specimen.output_files),
        "ofm_file": list(specimen.output_files.values()),
        **_description(specimen),
    }
    if with_results:
        outputs = specimen.run.outputs if specimen.run else {}
        stems = file_stems(outputs)
        fields["expected_result_file"] = [
            write(name, array, f"expected-{stems[name]}.npy") for name, array in outputs.items()
        ]
        for name, expected in specimen.run.expectations.items() if specimen.run else ():
            _write_references(expected, folder, stems[name])
    with atomic_write(folder / DESCRIPTOR_NAME) as file:
        # A line for each key: `indent` would turn to the slow encoder, and to a line for each size.
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in fields.items())
        file.write(b"{\n%s\n}\n" % ",\n".join(lines).encode())


def replace_test(specimen: Specimen, folder: Path) -> None:
    """Write a test over one that `write_files` has left there, whose other files then go."""
    with explained(folder, "write"):
        for pattern in (
            DESCRIPTOR_NAME,
            "input-*.npy",
            "expected-*.npy",
            "precise-*.npy",
            "bounds-*.npy",
        ):
            for path in folder.glob(pattern):
                path.unlink()
    write_files(specimen, folder)


def _write_references(expected: Expectation, folder: Path, stem: str) -> None:
    """What Arm's `tosa_verify` compares a result with, where that is not the stored result."""
    declared = expected.type
    if is_real(declared.dtype) or expected.criterion != EXACT:
        write_tensor(folder / f"precise-{stem}.npy", expected.reference, declared)
    if expected.bounds is not None:
        write_tensor(folder / f"bounds-{stem}.npy", expected.bounds, declared)


class Suite:
    """A folder that tests are added to. A test that is there already is never overwritten."""

    def __init__(self, root: Path, with_results: bool = True) -> None:
        self.root, self._with_results = root, with_results
        self.created: set[Path] = set()
        self._taken: set[Path] = set()

    def add(self, specimen: Specimen) -> Path:
        """Store a test under its name or, if another has that, as `<name>_v2` and so on."""
        wanted = self.root / specimen.place
        draft = wanted.parent / f".{os.urandom(8).hex()}.partial"
        try:
            write_files(specimen, draft, self._with_results)
            with explained(wanted, "write"):
                for number in count(1):
                    folder = wanted.with_name(f"{wanted.name}_v{number}") if number > 1 else wanted
                    if not folder.exists():
                        self.created.add(draft.rename(folder))
                        break
                    if folder not in self._taken and _are_alike(draft, folder):
                        break
        finally:
            if draft.exists():
                shutil.rmtree(draft, ignore_errors=True)
        self._taken.add(folder)
        return folder


def _are_alike(new: Path, old: Path) -> bool:
    names = [path.name for path in new.iterdir()]
    return len(filecmp.cmpfiles(new, old, names, shallow=False)[0]) == len(names)


def _description(specimen: Specimen) -> dict[str, Any]:
    fields: dict[str, Any] = {"expected_failure": specimen.broken is not None}
    if specimen.broken:
        fields["expected_failure_desc"] = (
            f"Breaks [{specimen.broken.id}]: {specimen.broken.summary}"
        )
    fields["version"] = _FORMAT_VERSION
    if specimen.tags:
        fields["tag"] = list(specimen.tags)
    expectations = specimen.run.expectations if specimen.run else {}
    bounded = dict(_compliance(expectations))
    if bounded:
        fields["meta"] = {"compliance": {"version": _FORMAT_VERSION, "tensors": bounded}}
    fields["test_requirements"] = _requirements(
        specimen.needs, expectations, specimen.example.graph.version
    )
    if specimen.operator:
        fields["test_details"] = _details(specimen)
    return fields


def _compliance(expectations: Mapping[str, Expectation]) -> Iterator[tuple[str, dict[str, Any]]]:
    """An entry for each output that the specification bounds, and for the scales of its blocks."""
    paired = {expected.scales for expected in expectations.values()}
    for name, expected in expectations.items():
        entry, scale = compliance_entry(expected), expected.type.scale
        if entry is None:
            continue
        if scale or expected.scales or name in paired or isinstance(expected.criterion, FromBlock):
            entry["block_size"] = BLOCK
        if scale or expected.scales:
            entry["scale_tensor_name"] = expected.scales or f"{name}_scale"
        yield name, entry
        if scale:
            _, scales = split(expected.reference, scale.size)
            criterion = EXACT if expected.criterion == EXACT else Ulp(1.0)
            of_scales = Expectation(TensorType(scale.dtype, scales.shape), criterion, scales)
            yield f"{name}_scale", {**(compliance_entry(of_scales) or {}), "block_size": scale.size}


def _requirements(
    needs: Iterable[Needs], expectations: Mapping[str, Expectation], version: Version
) -> dict[str, Any]:
    profiles = ANY_PROFILE.intersection(*(each.profiles for each in needs))
    extensions = {name for each in needs for name in each.extensions}
    fields: dict[str, Any] = {
        "profiles_supported": _suite_names(profiles or ANY_PROFILE),
        "bounds_file_required": any(each.bounds is not None for each in expectations.values()),
    }
    if extensions and version >= Version.V1_0:
        fields["extensions_required"] = _suite_names(extensions)
    return fields


def _suite_names(names: Iterable[str]) -> list[str]:
    return sorted(f"tosa-{name.lower()}" for name in names)


def _details(specimen: Specimen) -> dict[str, Any]:
    main = specimen.example.graph.main
    outputs = [main.tensors[name].type for name in main.outputs]
    details = {
        "operator": specimen.operator,
        "output_types": [each.dtype.name for each in outputs],
        "output_shapes": [list(each.shape) for each in outputs],
        "oversize": any(size > _OVERSIZE for it in main.tensors.values() for size in it.type.shape),
    }
    if accumulators := [
        node.attrs["acc_type"].name for node in main.nodes if "acc_type" in node.attrs
    ]:
        details["accumulator_types"] = accumulators
    return details | ({"ERRORIF": error_kind(specimen.broken)} if specimen.broken else {})
