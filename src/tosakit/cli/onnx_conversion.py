"""What `tosakit convert` does with an ONNX model: its options, its report and its check."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import click

from tosakit.api import load, save
from tosakit.cli.interface import interface_lines
from tosakit.cli.subject import Subject
from tosakit.errors import EXIT_UNPREDICTABLE, EXIT_VALID, printable, unsupported
from tosakit.importing.boundary import take_inputs
from tosakit.importing.lowering import Lowered
from tosakit.importing.model import ImportedModel
from tosakit.mismatch.layers import LayerFault, layer_faults
from tosakit.mismatch.peers.onnx_heads import head
from tosakit.mismatch.source_terms import source_tensors
from tosakit.numerics.dtypes import Array
from tosakit.onnx import comparison
from tosakit.onnx.importer import OnnxImporter
from tosakit.onnx.quantized.interface import (
    Coding,
    float_nodes,
    is_quantized,
    with_integer_interface,
)
from tosakit.runtime.model import Model, TensorInfo
from tosakit.runtime.session import Session
from tosakit.testgen.cutting import example_of, writable
from tosakit.versions import Version

_MOST_FAULTS_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Conversion:
    subject: Subject
    source: OnnxImporter
    model: ImportedModel
    """With the options applied."""
    codings: Mapping[str, Coding]
    version: Version

    @classmethod
    def plan(
        cls, subject: Subject, version: Version | None, narrow_int64: bool, integer_io: bool
    ) -> "Conversion":
        """By default the version is 1.0 if that can say the model."""
        model = subject.model
        assert isinstance(model, ImportedModel) and isinstance(model.importer, OnnxImporter)
        source = model.importer
        edited, codings = with_integer_interface(source.model) if integer_io else (source.model, {})
        if integer_io and not codings:
            message = "--integer-io needs an input or output with one int8 or uint8 quantisation"
            raise unsupported("option", message, file=model.source)
        if narrow_int64 or integer_io:
            importer = replace(source, model=edited)
            model = ImportedModel(importer, model.source, (), model.shapes, narrow_int64)
        usual = Version.V1_1 if model.needs_int64() else Version.V1_0
        return cls(subject, source, model, codings, version or usual)

    @property
    def _lowered(self) -> Lowered:
        return self.model.lowered_for(self.version)

    def write(self, target: Path) -> None:
        save(self.model, target, str(self.version))
        click.echo(f"{printable(str(target))}: TOSA {self.version}")
        for line in self._report():
            click.echo(printable(line))

    def _report(self) -> Iterator[str]:
        lowered = self._lowered
        sides = (map(self._coded, ports) for ports in (self.model.inputs, self.model.outputs))
        yield from interface_lines(lowered.graph, *sides)
        if is_quantized(self.source.model):
            counts = Counter(float_nodes(lowered.graph)).most_common()
            listed = ", ".join(f"{count} {name}" for name, count in counts)
            yield f"in float: {listed or 'no operator'}"
            if not self.codings and (ends := with_integer_interface(self.source.model)[1]):
                names = ", ".join(map(repr, ends))
                yield f"floats still quantise or dequantise {names}; --integer-io leaves that out"

    def _coded(self, port: TensorInfo) -> TensorInfo:
        coding = self.codings.get(port.name)
        return replace(port, scale=coding.scale, zero_point=coding.zero_point) if coding else port

    def check(self, source: Path, target: Path, input_files: Sequence[str]) -> int:
        """Run the file that was written, and the model on another runtime."""
        inputs, lowered = self._inputs(input_files), self._lowered
        expected = comparison.peer_results(source, self.source, inputs, list(lowered.outputs))
        coded = {
            k: self.codings[k].encode(x) if k in self.codings else x for k, x in inputs.items()
        }
        written, given = load(target), lowered.graph_inputs(coded)
        results = lowered.model_outputs(Session(written).run(given))
        has_codes, peer = is_quantized(self.source.model), comparison.peer_name()
        found = {
            name: comparison.difference(self._decoded(name, x), expected[name], has_codes)
            for name, x in results.items()
        }
        agrees = all(each.is_acceptable for each in found.values())
        # What a quantised model's outputs are allowed is enough to hide a fault.
        by_layer = has_codes or not agrees
        count, faults = self._layers(source, inputs, written, given) if by_layer else (0, [])
        is_finite = all(math.isfinite(each.largest) for each in found.values())
        is_amplified = has_codes and is_finite and count > 0 and not faults
        for name, (largest, allowed) in found.items():
            facts = f"the largest difference is {largest:.3g}"
            if is_amplified and not found[name].is_acceptable:
                verdict = f"agrees with {peer} layer by layer; {facts}, from amplified rounding"
            else:
                word = "agrees with" if found[name].is_acceptable else "DIFFERS from"
                verdict = f"{word} {peer}; {facts}, and {allowed:.3g} is allowed"
            click.echo(f"{printable(name)}: {verdict}")
        if faults or (count and not agrees):
            click.echo(f"layers that differ on the same inputs: {len(faults)} of {count}")
        for fault in faults[:_MOST_FAULTS_SHOWN]:
            click.echo(printable(f"  {fault}"))
        return EXIT_VALID if (agrees and not faults) or is_amplified else EXIT_UNPREDICTABLE

    def _decoded(self, name: str, result: Array) -> Array:
        return self.codings[name].decode(result) if name in self.codings else result

    def _layers(
        self, path: Path, inputs: Mapping[str, Array], written: Model, given: Mapping[str, Array]
    ) -> tuple[int, list[LayerFault]]:
        """How many layers the written file has, and those that differ on the peer's tensors."""
        example = writable(example_of(written, given), max(self.version, Version.V1_0))
        computed = {name for node in example.operations for name in node.outputs}
        sources = source_tensors(self.model, self._lowered.graph)
        sources = {name: source for name, source in sources.items() if name in computed}
        names = list(dict.fromkeys(source.name for source in sources.values()))
        if not names:
            return 0, []
        exposed = head(self.source, str(path), names)
        theirs = comparison.peer_results(path, self.source, inputs, names, exposed)
        theirs |= {k: coding.encode(theirs[k]) for k, coding in self.codings.items() if k in theirs}
        # A file does not keep the nodes that its operators came from.
        origins = {name: x.origin for x in self._lowered.graph.main.nodes for name in x.outputs}
        return len(sources), list(layer_faults(example, sources, origins, theirs))

    def _inputs(self, input_files: Sequence[str]) -> dict[str, Array]:
        """Wide integers that are made up are 0 or 1, which suits both masks and indices."""
        given = self.subject.inputs(input_files)
        made_up = self.subject.inputs(input_files, seed=0)
        wide = {k: x % 2 for k, x in made_up.items() if x.dtype.kind in "iu" and x.itemsize > 2}
        return take_inputs(self.subject.model.inputs, made_up | wide | given)
