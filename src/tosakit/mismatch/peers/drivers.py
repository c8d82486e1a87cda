"""The child process in which a peer runs a model once: `python -m ... PEER FOLDER`.

The folder holds `model`, `inputs.npz` and `job.json`, and gets the outputs as `0.npy` and so on.
Only calls of the peers stand here, so an exception is the peer's refusal.
"""

import json
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tosakit.errors import EXIT_INVALID, EXIT_UNUSABLE

MODEL_FILE, INPUTS_FILE, JOB_FILE = "model", "inputs.npz", "job.json"


class PeerJob(NamedTuple):
    inputs: Sequence[str]
    outputs: Sequence[str]
    folder: str = ""
    """Where the model's external data lies."""
    arena_bytes: int = 0
    """Enough for all of the model's tensors at once."""


def _litert(kernels: str, model: Path, job: PeerJob, inputs: list[Any]) -> Sequence[Any]:
    litert = import_module("ai_edge_litert.interpreter")
    interpreter = litert.Interpreter(
        str(model), num_threads=1, experimental_op_resolver_type=litert.OpResolverType[kernels]
    )
    ports = list(zip(interpreter.get_input_details(), inputs, strict=True))
    for port, array in ports:
        if tuple(port["shape"]) != array.shape:
            interpreter.resize_tensor_input(port["index"], array.shape)
    interpreter.allocate_tensors()
    for port, array in ports:
        interpreter.set_tensor(port["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]


def _micro(model: Path, job: PeerJob, inputs: list[Any]) -> Sequence[Any]:
    micro = import_module("tflite_micro.python.tflite_micro.runtime")
    interpreter = micro.Interpreter.from_file(str(model), arena_size=job.arena_bytes)
    for position, array in enumerate(inputs):
        interpreter.set_input(array, position)
    interpreter.invoke()
    return [interpreter.get_output(position) for position in range(len(job.outputs))]


def _onnxruntime(model: Path, job: PeerJob, inputs: list[Any]) -> Sequence[Any]:
    """With its default optimisations, as its users run it."""
    onnxruntime = import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    setting = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(setting, job.folder)
    session = onnxruntime.InferenceSession(model.read_bytes(), options, ["CPUExecutionProvider"])
    return list(session.run(job.outputs, dict(zip(job.inputs, inputs, strict=True))))


def _iree(model: Path, job: PeerJob, inputs: list[Any]) -> Sequence[Any]:
    compiled = import_module("iree.compiler").compile_file(
        str(model), target_backends=["llvm-cpu"], extra_args=["--iree-llvmcpu-target-cpu=host"]
    )
    module = import_module("iree.runtime").load_vm_flatbuffer(compiled, driver="local-sync")
    results = module.main(*inputs)
    return [x.to_host().copy() for x in (results if len(job.outputs) > 1 else [results])]


_DRIVERS: dict[str, Callable[[Path, PeerJob, list[Any]], Sequence[Any]]] = {
    "litert": partial(_litert, "BUILTIN_REF"),
    "xnnpack": partial(_litert, "AUTO"),
    "micro": _micro,
    "onnxruntime": _onnxruntime,
    "iree": _iree,
}


def main(peer: str, folder: Path) -> int:
    driver, job = _DRIVERS[peer], PeerJob(*json.loads((folder / JOB_FILE).read_bytes()))
    with np.load(folder / INPUTS_FILE) as stored:
        inputs = list(stored.values())
    try:
        outputs = driver(folder / MODEL_FILE, job, inputs)
    except Exception as error:  # the peers' errors share no narrower type
        print(str(error).strip() or type(error).__name__, file=sys.stderr)
        return EXIT_UNUSABLE if isinstance(error, ImportError) else EXIT_INVALID
    for position, array in enumerate(outputs):
        np.save(folder / f"{position}.npy", array)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
