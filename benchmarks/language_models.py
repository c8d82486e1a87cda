"""Language and speech models beside onnxruntime: `python benchmarks/language_models.py DIR`.

DIR is filled by export_models.py. A decoder generates greedily, MiniLM embeds sentences of
differing lengths, and the other models run one input again and again. The time to the first results
and the memory come from a process for each runtime, with an empty kernel cache. Later calls are
timed in turns, in one process. With `llama-bench` on the PATH, llama.cpp is timed too. Linux only.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
from side_by_side import print_header, print_row, resident_bytes, time_ratio

DECODERS = (
    "distilgpt2",
    "smollm2",
    "smollm2-int4",
    "smollm2-int4-level4",
    "distilgpt2-torchscript",
)
ENCODERS = ("minilm", "minilm-int8")
OTHERS = ("whisper-tiny", "t5-small", "dinov2-small", "wav2vec2-base")
PROMPT = [464, 3139, 286, 4881, 318, 257, 1748, 326]
SENTENCES = 100
OPEN_SIZES = {"input_values": 48000, "input_ids": 32, "decoder_input_ids": 8}
RUNTIMES = ("tosakit", "onnxruntime")
TURNS = 20
PAUSE_SECONDS = 0.1
"""Between turns, for a runtime's threads to stop spinning."""


def opened(runtime, path, threads):
    """A function from inputs to a list of outputs, and the shape of each input."""
    if runtime == "tosakit":
        import tosakit

        graph = tosakit.load(path)
        session = tosakit.Session(graph, threads)
        return lambda x: list(session.run(x).values()), {x.name: x.shape for x in graph.inputs}
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = onnxruntime.InferenceSession(path, options)
    return lambda x: session.run(None, x), {x.name: x.shape for x in session.get_inputs()}


def decode(run, shapes, count):
    """Each next token."""
    empty = {name: (1, x[1], 0, x[3]) for name, x in shapes.items() if name.startswith("past")}
    cache = [np.zeros(shape, np.float32) for shape in empty.values()]
    new, seen = PROMPT, 0
    for _ in range(count):
        inputs = {
            "input_ids": np.array([new]),
            "attention_mask": np.ones((1, seen + len(new)), np.int64),
            "position_ids": seen + np.arange(len(new))[None],
        }
        logits, *cache = run(inputs | dict(zip(empty, cache, strict=True)))
        new, seen = [int(logits[0, -1].argmax())], seen + len(new)
        yield new[0]


def embed(run, shapes, count):
    """A number from each sentence's embedding."""
    rng = np.random.default_rng(0)
    for length in rng.integers(5, 60, SENTENCES):
        ids = rng.integers(1000, 30000, (1, length))
        inputs = {"attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        yield float(run(inputs | {"input_ids": ids})[0][0, 0, 0])


def repeat(run, shapes, count):
    rng, inputs = np.random.default_rng(0), {}
    for name, declared in shapes.items():
        shape = [size if isinstance(size, int) else OPEN_SIZES[name] for size in declared]
        is_text = name.endswith("ids")
        inputs[name] = rng.integers(1, 999, shape) if is_text else rng.random(shape, np.float32)
    for _ in range(min(count, TURNS)):
        yield float(run(inputs)[0].flat[-1])


def calls(runtime, path, threads, count):
    name = path.parent.name
    work = decode if name in DECODERS else embed if name in ENCODERS else repeat
    yield from work(*opened(runtime, path, threads), count)


def timed(results):
    """Each result with its seconds."""
    start = time.perf_counter()
    for result in results:
        yield result, time.perf_counter() - start
        start = time.perf_counter()


def alone(runtime, path, threads, count):
    """The seconds of the first two calls, the peak memory, and its growth after the third."""
    times, memory = [], []
    for _, seconds in timed(calls(runtime, path, threads, count)):
        times.append(seconds)
        memory.append(resident_bytes("VmRSS") / 1e6)
    return *times[:2], resident_bytes("VmHWM") / 1e6, memory[-1] - memory[2]


def in_own_process(runtime, path, threads, count):
    command = [sys.executable, __file__, str(path), "--as", runtime, "--tokens", str(count)]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        output = subprocess.check_output([*command, "--threads", str(threads)], env=environment)
    return json.loads(output)


def in_turns(path, threads, count):
    """For each runtime, the results and the seconds of its calls."""
    streams = {timed(calls(each, path, threads, count)): [] for each in RUNTIMES}
    per_turn = 1 if path.parent.name in OTHERS else math.ceil(max(count, SENTENCES) / TURNS)
    for _ in range(TURNS):
        for stream, done in streams.items():
            time.sleep(PAUSE_SECONDS)
            done += islice(stream, per_turn)
    return [np.transpose(done) for done in streams.values()]


def on_llama_cpp(path, threads, count):
    """The mean milliseconds for a token, by llama.cpp's own benchmark."""
    if not (path.exists() and shutil.which("llama-bench")):
        return None
    options = {"-m": path, "-t": threads, "-p": 0, "-n": count, "-r": 1, "-o": "json"}
    command = ["llama-bench", *(str(word) for pair in options.items() for word in pair)]
    (report,) = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return 1e3 / report["avg_ts"]


def print_later_calls(paths, thread_counts, count):
    titles = "tosakit, ms", "onnxruntime, ms", "Time / its time", "Results", "llama.cpp, ms"
    print_header("Model", "Threads", *titles)
    for name, path in paths.items():
        for threads in thread_counts:
            (ours, our_times), (theirs, their_times) = in_turns(path, threads, count)
            if name in DECODERS:
                verdict = f"{(ours == theirs).sum()} of {count} tokens are the same"
            else:
                verdict = f"differ by up to {np.abs(ours - theirs).max():.1e}"
            later = our_times[2:], their_times[2:]
            medians = (float(np.median(each)) * 1e3 for each in later)
            peer = on_llama_cpp(path.with_suffix(".gguf"), threads, count)
            print_row(name, threads, *medians, f"{time_ratio(*later):.2f}", verdict, peer)


def print_starts(paths, threads, count):
    figures = "First result, s", "Second, s", "Peak memory, MB", "Growth, MB"
    print_header("Model", *(title for each in figures for title in (each, "onnxruntime")))
    for name, path in paths.items():
        pairs = zip(*(in_own_process(x, path, threads, count) for x in RUNTIMES), strict=True)
        print_row(name, *(round(each, 2) for pair in pairs for each in pair))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*DECODERS, *ENCODERS, *OTHERS])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--tokens", type=int, default=200)
    parser.add_argument("--as", dest="runtime", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.runtime:
        print(json.dumps(alone(given.runtime, given.folder, given.threads[0], given.tokens)))
        sys.exit()
    models = {name: given.folder / name / "model.onnx" for name in given.names}
    print_later_calls(models, given.threads, given.tokens)
    print_starts(models, given.threads[0], given.tokens)
