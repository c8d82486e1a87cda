"""What `tosakit convert` does with an ONNX model: its options, its report and its check."""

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
from tosakit.numerics.dtypes import Array
from tosakit.onnx import comparison
from tosakit.onnx.importer import OnnxImporter
from tosakit.onnx.quantized.interface import (
    Coding,
    float_nodes,
    is_quantized,
    with_integer_interface,
)
from tosakit.runtime.model import TensorInfo
from tosakit.runtime.session import Session
from tosakit.versions import Version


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
        results = lowered.model_outputs(Session(load(target)).run(lowered.graph_inputs(coded)))
        status = EXIT_VALID
        for name, result in results.items():
            reals = self.codings[name].decode(result) if name in self.codings else result
            found = comparison.difference(reals, expected[name], is_quantized(self.source.model))
            verdict = "agrees with" if found.is_acceptable else "DIFFERS from"
            facts = (
                f"the largest difference is {found.largest:.3g}, and {found.allowed:.3g} is allowed"
            )
            click.echo(f"{printable(name)}: {verdict} {comparison.peer_name()}; {facts}")
            status = status if found.is_acceptable else EXIT_UNPREDICTABLE
        return status

    def _inputs(self, input_files: Sequence[str]) -> dict[str, Array]:
        """Wide integers that are made up are 0 or 1, which suits both masks and indices."""
        given = self.subject.inputs(input_files)
        made_up = self.subject.inputs(input_files, seed=0)
        wide = {k: x % 2 for k, x in made_up.items() if x.dtype.kind in "iu" and x.itemsize > 2}
        return take_inputs(self.subject.model.inputs, made_up | wide | given)
