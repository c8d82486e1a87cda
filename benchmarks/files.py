"""Time and memory of opening large files: `python benchmarks/files.py [huge|text|operators|mlir]`.

Each figure is that of a fresh process, start-up included unless the row says otherwise. The files
are made in the temporary folder, which needs 3 GB of room.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tosakit
from tosakit.formats import tosa
from tosakit.numerics.dtypes import DType
from tosakit.transform.builder import Builder
from tosakit.versions import Version

INFO = "import sys; from tosakit.cli.main import main; main(['info', sys.argv[1]])"
LOAD = "import sys, tosakit; tosakit.load(sys.argv[1])"
PHASES = """
import sys, time, tosakit
load, check, save = tosakit.load, tosakit.check, tosakit.save
marks = [time.process_time()]
graph = load(sys.argv[1]); marks.append(time.process_time())
assert not check(graph); marks.append(time.process_time())
save(graph, sys.argv[1] + '.new.tosa'); marks.append(time.process_time())
print(*(end - start for start, end in zip(marks, marks[1:])))
"""
# A process inherits its parent's peak memory, so a small one starts the one that is measured.
LAUNCH = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(bool(status))
"""


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout
    return [float(number) for number in output.split()]


def report(label, code, path):
    start = time.perf_counter()
    processor, peak_kilobytes = python(LAUNCH, sys.executable, "-c", code, path)
    print(
        f"{label:<46}{path.stat().st_size / 1e6:6.0f} MB file {processor:6.2f} s CPU"
        f" {time.perf_counter() - start:6.2f} s wall {peak_kilobytes / 1e3:6.0f} MB peak"
    )


def sum_of(constants):
    builder = Builder()
    total = builder.input(DType.INT32, constants[0].shape)
    for values in constants:
        total = builder.add("ADD", [total, builder.const(values, DType.INT32)])
    return builder.graph([total])


def chain(count):
    """Operators of TOSA 0.80 that an upgrade has to give more operands."""
    builder = Builder(Version.V0_80)
    x = builder.input(DType.INT8, [4])
    for number in range(count):
        x = builder.add("NEGATE", [x], x.type, input1_zp=number % 100, output_zp=0)
    return builder.graph([x])


def as_flatc_prints(path):
    """Bare keys, and each number on an indented line of its own."""
    text = re.sub(r'"(\w+)":', r"\1:", path.read_text())
    path.write_text(re.sub(r",(?=\d)", ",\n" + " " * 14, text))


def huge(folder):
    path = folder / "huge.tosa"
    tosakit.save(sum_of([np.zeros(62_500_000, np.int32)] * 12), path)
    report("info, constants behind the FlatBuffer", INFO, path)
    path.unlink()


def text(folder):
    path, rng = folder / "text.json", np.random.default_rng(0)

    def weights(size):
        return sum_of([rng.integers(0, 256, size // 20, np.uint8).view(np.int32)] * 20)

    for size in (2_400_000, 24_400_000):
        tosa.write(weights(size), path)
        report("load, strict JSON, weights", LOAD, path)
    for size in (540_000, 5_400_000):
        tosa.write(weights(size), path)
        as_flatc_prints(path)
        report("load, flatc's relaxed JSON, weights", LOAD, path)
    tosa.write(chain(250_000), path)
    report("load, strict JSON, 250,000 operators", LOAD, path)
    as_flatc_prints(path)
    report("load, flatc's relaxed JSON, 250,000 operators", LOAD, path)


def operators(folder):
    print("CPU seconds, without start-up:      load   check   convert 0.80 to 1.0")
    rows = []
    for count in (10_000, 100_000):
        tosa.write(chain(count), folder / "chain.tosa")
        rows.append(np.min([python(PHASES, folder / "chain.tosa") for _ in range(2)], axis=0))
        print(f"{count:>20,} operators  ", *(f"{each:7.2f}" for each in rows[-1]))
    print(f"{'ratio':>30}  ", *(f"{each:7.1f}" for each in rows[1] / rows[0]))


def mlir(folder):
    path, rng = folder / "graph.mlir", np.random.default_rng(0)
    for size in (2_500_000, 25_000_000):
        weights = rng.integers(0, 256, (20, size // 20), np.uint8).view(np.int32)
        tosakit.save(sum_of(weights), path)
        report("load, MLIR, hexadecimal weights", LOAD, path)
    for count in (10_000, 100_000):
        tosakit.save(sum_of(rng.integers(0, 1 << 20, (count // 2, 4), np.int32)), path)
        report(f"load, MLIR, {count:,} operators, half constants", LOAD, path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (huge, text, operators, mlir):
            if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                part(Path(scratch))
