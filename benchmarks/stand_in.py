"""`tosakit.compat.run` beside Arm's `tosa_reference_model.run`, each on one core.

OPENBLAS_NUM_THREADS=1 python benchmarks/stand_in.py [--folder DIR] [NAME...]
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from side_by_side import NETWORKS, arm_model, best_times, print_header, print_row

from tosakit import compat
from tosakit.formats import tosa
from tosakit.numerics.dtypes import DType
from tosakit.transform.builder import Builder

FIRST_CALLS = 200


def seconds_of(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def seconds_of_arms(binary, array):
    """It prints notes on versions with each call."""
    call, kept = arm_model(binary, {"x": array}), os.dup(1)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        return seconds_of(call)
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def add(builder, x):
    return builder.add("ADD", [x, x])


def convolution(builder, x):
    weights = builder.const(np.ones((8, 3, 3, 4)), DType.INT8)
    bias, zero = builder.const(np.ones(8), DType.INT32), builder.const([0], DType.INT8)
    window = {"pad": [1] * 4, "stride": [1, 1], "dilation": [1, 1], "acc_type": DType.INT32}
    return builder.add("CONV2D", [x, weights, bias, zero, zero], DType.INT32, **window)


def rescale(builder, x):
    scale = builder.const([1 << 30], DType.INT32), builder.const([33], DType.INT8)
    zeros = builder.const([0], DType.INT32), builder.const([3], DType.INT8)
    flags = dict.fromkeys(("per_channel", "input_unsigned", "output_unsigned"), False)
    mode = {"scale32": True, "rounding_mode": "SINGLE_ROUND"}
    return builder.add("RESCALE", [x, *scale, *zeros], DType.INT8, **mode, **flags)


def first_calls():
    """Each graph is new, in a process that has run others, as in a test suite."""
    print_header("One operator, first call", "tosakit, ms", "Arm's model, ms")
    for make, dtype in ((add, DType.FP32), (convolution, DType.INT8), (rescale, DType.INT32)):
        ours, arms, x = [], [], np.ones((1, 8, 8, 4), dtype.numpy)
        for number in range(FIRST_CALLS):
            builder = Builder()
            result = make(builder, builder.input(dtype, x.shape, f"x{number}"))
            binary = tosa.to_bytes(builder.graph([result]))
            ours.append(seconds_of(compat.run, binary, [x]))
            arms.append(seconds_of_arms(binary, x))
        print_row(f"{make.__name__}, {dtype}", *(statistics.median(t) * 1e3 for t in (ours, arms)))


def repeated_calls(folder):
    binary, image = (folder / "model.tosa").read_bytes(), np.load(folder / "input_0.npy")
    first, second = (seconds_of(compat.run, binary, [image]) for _ in range(2))
    (output,), _ = compat.run(binary, [image])
    golden = np.load(folder / "golden_0.npy")
    tolerance = 1e-5 * np.abs(golden).max() if golden.dtype.kind == "f" else 0
    np.testing.assert_allclose(output, golden, rtol=0, atol=tolerance)
    copy = bytes(bytearray(binary))  # equal to what is kept, but not the same object
    (ours,) = best_times({"ours": lambda: compat.run(copy, [image])}, 0.3).values()
    arms = []
    while sum(arms) < 0.5:
        arms.append(seconds_of_arms(binary, image))
    print_row(folder.name, *(t * 1e3 for t in (first, second, ours, min(arms))), min(arms) / ours)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="measure only networks with one of these in name")
    parser.add_argument("--folder", type=Path, default=NETWORKS)
    arguments = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    cache = tempfile.TemporaryDirectory()
    os.environ["XDG_CACHE_HOME"] = cache.name
    first_calls()
    calls = ("First call, ms", "Second, ms", "Later, ms", "Arm's model, ms", "Speed / Arm's")
    print_header("Network", *calls)
    for path in sorted(arguments.folder.glob("*/model.tosa")):
        if any(name in path.parent.name for name in arguments.names or [""]):
            repeated_calls(path.parent)


if __name__ == "__main__":
    main()
