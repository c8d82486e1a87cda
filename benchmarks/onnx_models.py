"""Real ONNX models beside onnxruntime: `python benchmarks/onnx_models.py DIR`.

DIR holds the models, or gets them; making them needs torch, safetensors and huggingface_hub.
Runs are on one thread. Each conversion is a fresh process, start-up included.
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from files import LAUNCH, python
from side_by_side import best_times, print_header, print_row

import tosakit

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.onnx import real_models
from tests.onnx.models import oracle


def inputs_of(name):
    return real_models.sentence(0) if "minilm" in name else {"image": real_models.image(0)}


def time_runs(paths):
    print_header("Model", "tosakit, ms", "onnxruntime, ms", "Ratio")
    for name, path in paths.items():
        session, inputs = tosakit.Session(tosakit.load(path), 1, "fast"), inputs_of(name)
        peer = oracle(path, optimise=True)
        calls = {"ours": partial(session.run, inputs), "peer": partial(peer.run, None, inputs)}
        ours, theirs = best_times(calls, seconds=5).values()
        print_row(name, ours * 1e3, theirs * 1e3, ours / theirs)


def time_conversions(paths, folder):
    print_header("Model", "File, MB", "Time, s", "CPU time, s", "Peak memory, MB", "Peak / file")
    for name, path in paths.items():
        first, array = next(iter(inputs_of(name).items()))
        shape = f"{first}={'x'.join(map(str, array.shape))}"
        command = "-m", "tosakit", "convert", path, folder / "model.tosa", "--shape", shape
        start = time.perf_counter()
        processor, peak_kibibytes = python(LAUNCH, sys.executable, *command)
        size, peak = path.stat().st_size / 1e6, peak_kibibytes * 1024 / 1e6
        print_row(name, size, time.perf_counter() - start, processor, peak, peak / size)


if __name__ == "__main__":
    models = real_models.make(sys.argv[1])
    time_runs(models)
    with tempfile.TemporaryDirectory() as scratch:
        time_conversions(models, Path(scratch))
