"""`run --data` beside a bare Session: `python benchmarks/datasets.py [SAMPLES] [CORES]`.

MobileNetV2 in int8 runs on 10,000 samples by default, which need 1.5 GB in the temporary folder.
The command's time includes its start. The bare Session has its input in memory and is warm, and is
timed before and after the command, both as one Session of all the cores and as one for each core.
Memory is the peak of the largest process, for all the samples and for a tenth of them.
"""

import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from files import LAUNCH
from side_by_side import NETWORKS, print_header, print_row

import tosakit

MODEL = NETWORKS / "tflite_mobilenet_v2_int8" / "model.tosa"
BARE_SECONDS = 2


def write_set(path, count):
    (port,) = tosakit.load(MODEL).inputs
    random = np.random.default_rng(0)
    rows = np.lib.format.open_memmap(path, "w+", port.dtype, (count, *port.shape[1:]))
    for row in rows:
        row[...] = random.integers(-128, 128, row.shape, np.int8)
    return rows


def bare_rate(threads):
    session = tosakit.Session(tosakit.load(MODEL), threads, "fast")
    inputs = [np.load(MODEL.with_name("input_0.npy"))]
    session.run(inputs)
    start, count = time.perf_counter(), 0
    while time.perf_counter() < start + BARE_SECONDS:
        session.run(inputs)
        count += 1
    return count / (time.perf_counter() - start)


def bare_rates(cores):
    with ProcessPoolExecutor(cores, get_context("spawn")) as pool:
        return pool.submit(bare_rate, cores).result(), sum(pool.map(bare_rate, [1] * cores))


def command_figures(folder, count, cores):
    """Its rate and its peak memory in MB."""
    rows = write_set(folder / "set.npy", count)
    options = "--data", folder / "set.npy", "-o", folder / "out", "--threads", str(cores)
    command = sys.executable, "-m", "tosakit", "run", MODEL, *options
    start = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", LAUNCH, *command])
    seconds = time.perf_counter() - start
    (last,) = tosakit.Session(tosakit.load(MODEL), engine="fast").run([rows[-1:]]).values()
    (results,) = (folder / "out").glob("*.npy")
    assert np.array_equal(np.load(results)[-1:], last)
    return count / seconds, int(printed.split()[1]) / 1e3


def main(count=10_000, cores=2):
    before = bare_rates(cores)
    with tempfile.TemporaryDirectory() as folder:
        figures = {n: command_figures(Path(folder), n, cores) for n in (count // 10, count)}
    shared, apart = np.mean([before, bare_rates(cores)], 0).tolist()
    print_header(f"On {cores} cores", "Samples per second", "Share of one Session's", "Peak MB")
    print_row("One Session", shared, 1.0, None)
    print_row("A Session for each core", apart, apart / shared, None)
    for samples, (rate, peak) in figures.items():
        print_row(f"`run --data`, {samples:,} samples", rate, rate / shared, peak)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
