"""The cost of a run at a usual size, at ten times that, and past a limit.

    python benchmarks/limits.py

Each figure is that of a fresh `tosakit run`, less that of the same case at the least size.
"""

import os
import sys
import tempfile
from functools import reduce
from pathlib import Path

import numpy as np
from files import LAUNCH, chain, python, sum_of
from side_by_side import print_header, print_row

from tosakit.formats import tosa
from tosakit.numerics.dtypes import DType
from tosakit.transform.builder import Builder

RUN = """
import sys
from tosakit.cli.main import main
try:
    main(['run', sys.argv[1], '--engine', sys.argv[3], '--random-inputs=0'])
except SystemExit as stop:
    sys.exit(stop.code != int(sys.argv[2]))
"""


def cost(path, status=0, engine="reference"):
    """CPU seconds and peak megabytes, the best of three."""
    runs = [python(LAUNCH, sys.executable, "-c", RUN, path, status, engine) for _ in range(3)]
    return np.min(runs, axis=0) / [1, 1e3]


def constants(size):
    return sum_of([np.zeros(size // 40, np.int32)] * 10)


def tensor(size):
    builder = Builder()
    repeated = builder.add(
        "TILE", [builder.input(DType.INT8, [1, 10_000]), builder.shape([size // 10_000, 1])]
    )
    return builder.graph([builder.add("BITWISE_NOT", [repeated])])


def all_alive(count):
    """Each result of the first two thirds is needed until the last third."""
    builder = Builder()
    results = [x := builder.input(DType.INT32, [4, 4])]
    for _ in range(count // 3):
        largest = builder.add("REDUCE_MAX", [results[-1]], axis=0, nan_mode="PROPAGATE")
        results.append(builder.add("BITWISE_XOR", [x, largest]))
    return builder.graph([reduce(lambda *pair: builder.add("BITWISE_OR", pair), results[::-1])])


def onnx_layers(count):
    lines = (f"t{n + 1} = MatMul(t{n}, w)  t{n + 2} = Relu(t{n + 1})" for n in range(0, count, 2))
    return f"""<ir_version: 10, opset_import: ["" : 21]>
        g (float[2,2] t0) => (float[2,2] t{count}) <float[2,2] w = {{0, 1, 1, 0}}>
        {{ {" ".join(lines)} }}"""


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


def growth(path, make, least, usual, engine):
    """CPU seconds and megabytes at the usual size, then at ten times that."""
    costs = []
    for size in (least, usual, 10 * usual):
        made = make(size)
        if isinstance(made, str):
            path.write_text(made)
        else:
            tosa.write(made, path)
        costs.append(cost(path, engine=engine))
    return (costs[1:] - costs[0]).clip(0).round(2).ravel().tolist()


def main(folder):
    os.environ["XDG_CACHE_HOME"] = str(folder)
    path, text = folder / "graph.tosa", folder / "graph.json"
    print_header(
        "Quantity", "Engine", "Usual size", "CPU s", "MB", "CPU s at ten times", "MB at ten times"
    )
    for name, file, make, least, usual, engine in (
        ("bytes of constants", path, constants, 400, 100_000_000, "reference"),
        ("bytes of constants, as text", text, constants, 400, 5_000_000, "reference"),
        ("bytes of a tensor", path, tensor, 10_000, 100_000_000, "reference"),
        ("operators, with an upgrade", path, chain, 1, 5_000, "reference"),
        ("operators whose results stay alive", path, all_alive, 30, 3_000, "fast"),
        ("ONNX nodes", path, onnx_layers, 2, 2_000, "fast"),
        ("loop turns", path, loop, 1, 5_000, "reference"),
    ):
        print_row(name, engine, f"{usual:,}", *growth(file, make, least, usual, engine))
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
