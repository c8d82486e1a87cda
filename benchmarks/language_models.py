"""Language and speech models beside onnxruntime: `python benchmarks/language_models.py DIR`.

DIR is filled by export_models.py. Each figure comes from a process of its own, with an empty kernel
cache. A decoder generates greedily, MiniLM embeds sentences of differing lengths, and the other
models run one input again and again. With `llama-bench` on the PATH, llama.cpp is timed too.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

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
    for _ in range(min(count, 7)):
        yield float(run(inputs)[0].flat[-1])


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def measure(runtime, path, threads, count, clock):
    name = path.parent.name
    work = decode if name in DECODERS else embed if name in ENCODERS else repeat
    marks, results, memory = [clock()], [], []
    for result in work(*opened(runtime, path, threads), count):
        marks.append(clock())
        results.append(result)
        memory.append(resident_megabytes() if sys.platform == "linux" else 0)
    first, second, *later = np.diff(marks).tolist()
    unit = 1 if sys.platform == "darwin" else 1024
    return {
        "first s": first,
        "second s": second,
        "median ms": statistics.median(later) * 1e3,
        "mean ms": statistics.mean(later) * 1e3,
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6,
        "growth MB": memory[-1] - memory[2],
        "results": results,
    }


def in_own_process(runtime, path, threads, count):
    command = [sys.executable, __file__, str(path), "--as", runtime, "--tokens", str(count)]
    command += ["--cpu-time"] if "--cpu-time" in sys.argv else []
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"XDG_CACHE_HOME": cache}
        output = subprocess.check_output([*command, "--threads", str(threads)], env=environment)
    return json.loads(output)


def on_llama_cpp(path, threads, count):
    """The mean milliseconds for a token, by llama.cpp's own benchmark and by the wall clock."""
    options = {"-m": path, "-t": threads, "-p": 0, "-n": count, "-r": 1, "-o": "json"}
    command = ["llama-bench", *(str(word) for pair in options.items() for word in pair)]
    (report,) = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return 1e3 / report["avg_ts"]


def compare(path, threads, count):
    ours, theirs = (in_own_process(x, path, threads, count) for x in ("tosakit", "onnxruntime"))
    results = ours.pop("results"), theirs.pop("results")
    if path.parent.name in DECODERS:
        verdict = f"{np.equal(*results).sum()} of {count} tokens are the same"
    else:
        verdict = f"results differ by up to {np.abs(np.subtract(*results)).max():.1e}"
    print(f"{path.parent.name}, threads {threads}: {verdict}")
    for figure, mine in ours.items():
        ratio = f"{mine / theirs[figure]:8.2f}" if figure.endswith(("ms", "peak MB")) else ""
        print(f"  {figure:12}{mine:10.2f}{theirs[figure]:13.2f}{ratio}", flush=True)
    if (twin := path.with_suffix(".gguf")).exists() and shutil.which("llama-bench"):
        mean = on_llama_cpp(twin, threads, count)
        print(f"  llama.cpp takes {mean:.2f} mean ms; the ratio is {ours['mean ms'] / mean:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*DECODERS, *ENCODERS, *OTHERS])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--tokens", type=int, default=200)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    parser.add_argument("--as", dest="runtime", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.runtime:
        clock = time.process_time if given.cpu_time else time.perf_counter
        figures = measure(given.runtime, given.folder, given.threads[0], given.tokens, clock)
        print(json.dumps(figures))
        sys.exit()
    print(f"{'':14}{'tosakit':>10}{'onnxruntime':>13}{'ratio':>8}")
    for name in given.names:
        for threads in given.threads:
            compare(given.folder / name / "model.onnx", threads, given.tokens)
