"""Comparing a model with what a peer makes of it."""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tosakit.errors import EXIT_UNUSABLE, EXIT_VALID, malformed, unsupported
from tosakit.files import explained
from tosakit.formats import mlir
from tosakit.importing.boundary import take_inputs
from tosakit.importing.model import ImportedModel
from tosakit.ir.source import SourceTensor
from tosakit.ir.types import format_shape
from tosakit.mismatch.bisection import bisect
from tosakit.mismatch.diagnosis import Report
from tosakit.mismatch.peers import PEERS, drivers
from tosakit.mismatch.source_terms import Sources, as_held, source_tensors, source_type
from tosakit.mismatch.system import CommandSystem, Response, System
from tosakit.numerics.dtypes import Array
from tosakit.process.commands import Command
from tosakit.runtime.model import Model
from tosakit.testgen.cutting import example_of, writable
from tosakit.testgen.example import Example
from tosakit.testgen.generated_test import GeneratedTest
from tosakit.versions import Version

_SPARE_ARENA_BYTES = 16 << 20


def compare_with_peer(
    model: Model, inputs: Mapping[str, Array], peer: str, seconds: float, tolerance: float | None
) -> Report:
    """`seconds` limits each of the peer's runs."""
    _require_usable(peer, model)
    example = example_of(model, inputs)
    sources = source_tensors(model, example.graph) if isinstance(model, ImportedModel) else None
    system: System
    if PEERS[peer].format:
        assert isinstance(model, ImportedModel) and sources is not None
        system = _source_system(
            peer, seconds, model, take_inputs(model.all_inputs, inputs), sources
        )
    else:  # these read TOSA 1.0 or later
        example = writable(example, max(example.graph.version, Version.V1_0))
        system = _arm_system(seconds) if peer == "arm" else _DrivenPeer(peer, seconds, _as_mlir)
    return bisect(example, system, tolerance, sources, peer)


def _require_usable(name: str, model: Model) -> None:
    peer = PEERS[name]
    own = model.importer.format if isinstance(model, ImportedModel) else None
    if peer.format not in (None, own):
        others = ", ".join(key for key, each in PEERS.items() if each.format in (None, own))
        message = f"{name} takes only .{peer.format} models; the peers for this one are {others}"
        raise malformed("option", message, file=model.source)
    if not all(map(find_spec, peer.modules)):
        command = f"{sys.executable} -m pip install {peer.package}"
        raise unsupported("extra", f"the peer {name} is not installed: {command}")


def _arm_system(seconds: float) -> System:
    package = find_spec("tosa_tools")
    assert package and package.submodule_search_locations
    program = Path(next(iter(package.submodule_search_locations)), "bin", "tosa_reference_model")
    arguments = (str(program), "--test_desc", "{desc}", "--tosa_level", "NONE")
    # It would start gdb on every error, if it could find one.
    return CommandSystem(Command("arm", arguments, os.curdir, (("PATH", os.devnull),)), seconds)


@dataclass(frozen=True, slots=True)
class _Handover:
    """A head of the graph, in the peer's format."""

    model: bytes
    inputs: Mapping[str, Array]
    outputs: Sources
    folder: str = ""


def _as_mlir(head: Example) -> _Handover:
    outputs = {name: SourceTensor(name) for name in head.graph.main.outputs}
    return _Handover(mlir.to_text(head.graph).encode(), head.inputs, outputs)


def _source_system(
    peer: str, seconds: float, model: ImportedModel, inputs: Mapping[str, Array], sources: Sources
) -> System:
    module = import_module(f"tosakit.mismatch.peers.{model.importer.format}_heads")
    cut = partial(module.head, model.importer, model.source)
    folder = str(Path(model.source or "").absolute().parent)

    def hand_over(head: Example) -> _Handover:
        outputs = {name: sources[name] for name in head.graph.main.outputs}
        return _Handover(cut(_names(outputs)), inputs, outputs, folder)

    return _DrivenPeer(peer, seconds, hand_over)


def _names(outputs: Sources) -> list[str]:
    return list(dict.fromkeys(source.name for source in outputs.values()))


@dataclass(frozen=True, slots=True)
class _DrivenPeer:
    """A `System` that is a Python package, and runs in `drivers`."""

    name: str
    seconds: float
    hand_over: Callable[[Example], _Handover]

    def __call__(self, test: GeneratedTest) -> Response:
        head = test.example
        given = self.hand_over(head)
        names = _names(given.outputs)
        held = sum(x.type.size * x.type.numpy.itemsize for x in head.graph.main.tensors.values())
        job = drivers.PeerJob(list(given.inputs), names, given.folder, held + _SPARE_ARENA_BYTES)
        arguments = (sys.executable, "-P", "-m", drivers.__name__, self.name, "{out}")
        with tempfile.TemporaryDirectory(prefix="tosakit-", ignore_cleanup_errors=True) as scratch:
            folder = Path(scratch)
            with explained(folder, "write"):
                (folder / drivers.MODEL_FILE).write_bytes(given.model)
                (folder / drivers.JOB_FILE).write_text(json.dumps(job))
                np.savez(folder / drivers.INPUTS_FILE, *given.inputs.values())
            ending = Command(self.name, arguments, os.curdir).run({"out": folder}, self.seconds)
            if ending.status == EXIT_UNUSABLE:
                cause = f"the peer {self.name} cannot be imported: {ending.output.strip()}"
                raise unsupported("extra", f"{cause}; reinstall {PEERS[self.name].package}")
            if ending.status != EXIT_VALID:
                return Response(ending)
            arrays = [np.load(folder / f"{position}.npy") for position in range(len(names))]
        return Response(ending, *_held(head, given.outputs, names, arrays))


def _held(
    head: Example, outputs: Sources, names: Sequence[str], arrays: Sequence[Array]
) -> tuple[dict[str, Array], dict[str, str]]:
    """The peer's results as TOSA holds them, and what is wrong with those that it cannot hold."""
    by_name, results, unusable = dict(zip(names, arrays, strict=True)), {}, {}
    for name, source in outputs.items():
        array, declared = by_name[source.name], head.type(name)
        wanted = source_type(declared, source)
        if array.squeeze().shape == tuple(size for size in wanted.shape if size != 1):
            results[name] = as_held(array, source, declared)
        else:
            unusable[name] = f"its shape is {format_shape(array.shape)}, but the tensor is {wanted}"
    return results, unusable
