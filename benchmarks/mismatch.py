"""How fast tests are generated, and what `tosakit diff` takes on a real network.

    python -m benchmarks.mismatch ../shared/data/networks/tflite_mobilenet_v2_int8

Run it from the repository's root. Times are those of a whole process, its start included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from tests.support.faulty_npu import Fault, Npu
from tests.support.small_network import dump
from tosakit.conformance.case import Case
from tosakit.testgen.example import Example

TESTS = 2000


def measured(*arguments):
    """A command's output, CPU seconds, wall seconds and peak megabytes."""
    command = [sys.executable, "-m", "tosakit", *map(str, arguments)]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    start = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, _, usage = os.wait4(process.pid, 0)
    return (
        output,
        usage.ru_utime + usage.ru_stime,
        time.perf_counter() - start,
        usage.ru_maxrss / 1024,
    )


def generation(scratch):
    for number, options in enumerate((["--small"], [])):
        folder = scratch / f"suite{number}"
        _, seconds, _, _ = measured("generate", "--count", TESTS, *options, "-o", folder)
        written = sum(1 for _ in folder.rglob("desc.json"))
        print(f"generate {' '.join(options):8}{written / seconds:6.0f} tests a second")


def rounds_once(op, *inputs):
    node = replace(op.node, attrs={**op.node.attrs, "rounding_mode": "SINGLE_ROUND"})
    return replace(op, node=node).evaluate(inputs)[0]


def spoils_a_channel(op, *inputs):
    result = op.evaluate(inputs)[0]
    result[..., 0] += np.asarray(1000, result.dtype)
    return result


def diffs(test, scratch):
    case = Case.open(test)
    example = Example(case.graph, case.inputs())
    known, unknown = Fault("RESCALE", None, rounds_once), Fault("CONV2D", None, spoils_a_channel)
    scenes = {
        "every tensor, all right": (Npu(), None),
        "every tensor, a known fault in each RESCALE": (Npu(known), None),
        "every tensor, an unknown fault in each CONV2D": (Npu(unknown), None),
        "the output alone, a known fault": (Npu(known), case.graph.main.outputs),
        "the output alone, an unknown fault": (Npu(unknown), case.graph.main.outputs),
    }
    for number, (scene, (npu, names)) in enumerate(scenes.items()):
        dumps = dump(npu, example, scratch / f"dumps{number}", names)
        output, seconds, wall, megabytes = measured("diff", test, "--against", dumps, "--json")
        report = json.loads(output)
        found = [report["first"], *(cause["id"] for cause in report["causes"][:1])]
        figures = f"{seconds:5.1f} s CPU {wall:5.1f} s wall {megabytes:5.0f} MB"
        print(f"diff, {scene:47}{figures}  {found}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("test", type=Path, help="a network's folder, with its desc.json")
    test = parser.parse_args().test
    with tempfile.TemporaryDirectory() as scratch:
        generation(Path(scratch))
        diffs(test, Path(scratch))


if __name__ == "__main__":
    main()
