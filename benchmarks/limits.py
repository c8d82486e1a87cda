"""The cost of a run at a usual size, at ten times that, and past a limit.

    python benchmarks/limits.py

Each figure is that of a fresh `tosakit run` on the reference engine, less that of an empty graph.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from files import LAUNCH, chain, python, sum_of
from side_by_side import print_header, print_row

from tosakit.builder import Builder
from tosakit.formats import tosa
from tosakit.numerics.dtypes import DType

RUN = """
import sys
from tosakit.cli.main import main
try:
    main(['run', sys.argv[1], '--engine=reference', '--random-inputs=0'])
except SystemExit as stop:
    sys.exit(stop.code != int(sys.argv[2]))
"""


def cost(path, status=0):
    """CPU seconds and peak megabytes, the best of two."""
    runs = [python(LAUNCH, sys.executable, "-c", RUN, path, status) for _ in range(2)]
    return np.min(runs, axis=0) / [1, 1e3]


def constants(size):
    return sum_of([np.zeros(size // 40, np.int32)] * 10)


def tensor(size):
    builder = Builder()
    repeated = builder.add(
        "TILE", [builder.input(DType.INT8, [1, 10_000]), builder.shape([size // 10_000, 1])]
    )
    return builder.graph([builder.add("BITWISE_NOT", [repeated])])


def counting_block(name, turns=None):
    builder = Builder(name=name)
    count = builder.input(DType.INT32)
    if turns is None:
        return builder.block([builder.add("ADD", [count, builder.const(1, DType.INT32)])])
    return builder.block(
        [builder.add("GREATER", [builder.const(turns, DType.INT32), count], DType.BOOL)]
    )


def loop(turns):
    builder = Builder()
    builder.blocks = {"more": counting_block("more", turns), "step": counting_block("step")}
    start = builder.const(0, DType.INT32)
    return builder.graph([builder.add("WHILE_LOOP", [start], cond_graph="more", body_graph="step")])


def sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)


def main(folder):
    path = folder / "graph.tosa"
    tosa.write(tensor(10_000), path)
    empty = cost(path)
    print(f"An empty graph takes {empty[0]:.2f} s and {empty[1]:.0f} MB.")
    print_header("Quantity", "Usual size", "CPU s", "MB", "CPU s at ten times", "MB at ten times")
    for name, make, usual in (
        ("bytes of constants", constants, 100_000_000),
        ("operators", chain, 5_000),
        ("bytes of a tensor", tensor, 100_000_000),
        ("loop turns", loop, 5_000),
    ):
        figures = []
        for size in (usual, 10 * usual):
            tosa.write(make(size), path)
            figures += (cost(path) - empty).clip(0).round(2).tolist()
        print_row(name, f"{usual:,}", *figures)
    print_header("Refused", "CPU s in all", "MB in all")
    for name, write in (
        ("a file of 65 GiB", lambda: sparse(path, b"\0\0\0\0TOSA", 65 << 30)),
        (
            "2 GiB of text",
            lambda: sparse(path, b'{"version": {}, "regions": [' + b" " * 9999, 2 << 30),
        ),
        ("a tensor of 1 TB", lambda: tosa.write(tensor(10**12), path)),
    ):
        write()
        print_row(name, *cost(path, status=3).tolist())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
