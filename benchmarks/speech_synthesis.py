"""Piper and Kokoro, whose output lengths depend on data, beside onnxruntime.

OPENBLAS_NUM_THREADS=1 python benchmarks/speech_synthesis.py FOLDER [--threads N] [--only NAME]

The models are fetched into FOLDER. Each timed call has a length that was not seen before.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import onnxruntime
from side_by_side import print_header, print_row, time_ratio

import tosakit

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.onnx.speech_models import INPUTS, distance, download

LENGTHS = {"piper": range(61, 121, 6), "kokoro": range(20, 32, 3)}


def timed(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start


def peer_of(path, threads, optimise):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(path, options)


def measure(name, path, threads):
    first, *calls = map(INPUTS[name], LENGTHS[name])
    start = time.perf_counter()
    session = tosakit.Session(tosakit.load(path), threads)
    (result,) = session.run(first).values()
    first_seconds = time.perf_counter() - start
    peer = peer_of(path, threads, optimise=True)
    (expected,), (plain,) = peer.run(None, first), peer_of(path, threads, False).run(None, first)
    turns = [(timed(session.run, x)[1], timed(peer.run, None, x)[1]) for x in calls]
    ours, theirs = zip(*turns, strict=True)
    medians = (statistics.median(each) * 1e3 for each in (ours, theirs))
    distances = distance(result, expected), distance(plain, expected)
    print_row(name, first_seconds, *medians, f"{time_ratio(ours, theirs):.2f}", *distances)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", choices=LENGTHS)
    arguments = parser.parse_args()
    paths = {x: download(x, arguments.folder) for x in LENGTHS if arguments.only in (None, x)}
    times = "First result, s", "tosakit, ms", "onnxruntime, ms", "Time / its time"
    print_header("Model", *times, "Distance from it", "Its own, unoptimised")
    with tempfile.TemporaryDirectory() as empty:
        os.environ["XDG_CACHE_HOME"] = empty
        for name, path in paths.items():
            measure(name, path, arguments.threads)


if __name__ == "__main__":
    main()
