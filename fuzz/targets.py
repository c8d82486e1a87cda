"""What is fuzzed. Each target may raise tosakit's own errors, and nothing else."""

import contextlib
from pathlib import Path

import tosakit
from tosakit.conformance.descriptor import load_descriptor
from tosakit.formats.tensor_files import read_tensor
from tosakit.ir.types import TensorType
from tosakit.numerics.dtypes import DType
from tosakit.runtime.description import describe_model
from tosakit.runtime.random_inputs import random_inputs

# Small, so that a damaged size or loop is refused and the fuzzer moves on.
LIMITS = {"TOSAKIT_MAX_TENSOR_BYTES": str(1 << 20), "TOSAKIT_MAX_LOOP_TURNS": "20"}


def parse(data: bytes, scratch: Path) -> None:
    """The readers of graphs and models. The seeds decide which of them."""
    describe_model(tosakit.load(data))


def run(data: bytes, scratch: Path) -> None:
    """From the bytes to a result, and to a converted file."""
    graph = tosakit.load(data)
    session = tosakit.Session(graph, engine="reference")
    with contextlib.suppress(tosakit.TosaError):
        session.run(random_inputs(graph, 0))
    tosakit.save(graph, scratch / "saved.tosa", ("1.0", "1.1", "0.80")[len(data) % 3])


def mlir(data: bytes, scratch: Path) -> None:
    """From MLIR to a result. What is written of a valid graph must read back as a valid one."""
    graph = tosakit.load(data)
    describe_model(graph)
    str(graph)
    tosakit.save(graph, scratch / "saved.mlir", "1.1")
    try:
        problems = tosakit.check(tosakit.load(scratch / "saved.mlir"))
    except tosakit.TosaError as error:
        problems = list(error.diagnostics)
    assert not problems, problems
    tosakit.Session(graph, engine="reference").run(random_inputs(graph, 0))


def engines(data: bytes, scratch: Path) -> None:
    """From the bytes to generated code, which must end as the reference engine does."""
    graph = tosakit.load(data)
    sessions = [tosakit.Session(graph, 1, engine) for engine in ("reference", "fast")]
    inputs = random_inputs(graph, 0)
    expected, result = (ending(session, inputs) for session in sessions)
    blocks = graph.bind(inputs).graph.blocks
    declared = (tensor for block in blocks.values() for tensor in block.tensors.values())
    if not any(tensor.type.dtype.is_float for tensor in declared):
        assert result == expected


def ending(session: tosakit.Session, inputs: dict) -> object:
    try:
        return {name: (x.dtype, x.shape, x.tobytes()) for name, x in session.run(inputs).items()}
    except tosakit.TosaError as error:
        return error.exit_code


def tensors(data: bytes, scratch: Path) -> None:
    """The readers of .npy, .npz, JSON tensors and descriptors."""
    path = scratch / "file"
    path.write_bytes(data)
    with contextlib.suppress(tosakit.TosaError):
        test = load_descriptor(path)
        _ = test.input_files, test.expected_files, test.output_files, test.graph_path
    dtype = list(DType)[len(data) % len(DType)]
    read_tensor(path, TensorType(dtype, (), ranked=False), "x")


def pte(data: bytes, scratch: Path) -> None:
    """An ExecuTorch program: its first delegate, and then the whole of it."""
    data = data[:4] + b"ET12" + data[8:]
    with contextlib.suppress(tosakit.TosaError):
        describe_model(tosakit.load(data, entry="0"))
    parse(data, scratch)
    run(data, scratch)


def tflite(data: bytes, scratch: Path) -> None:
    """A TFLite model, under either match."""
    data = data[:4] + b"TFL3" + data[8:]
    graph = tosakit.load(data, match=("litert", "micro")[data[-1] % 2])
    describe_model(graph)
    with contextlib.suppress(tosakit.TosaError):
        tosakit.Session(graph, engine="reference").run(random_inputs(graph, 0))
    tosakit.save(graph, scratch / "saved.tosa")


TARGETS = {
    "parse": parse,
    "run": run,
    "mlir": mlir,
    "engines": engines,
    "tensors": tensors,
    "pte": pte,
    "tflite": tflite,
}
