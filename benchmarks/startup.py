"""How long a network takes to get going, and how much memory it needs. Linux only.

    python benchmarks/startup.py [--runs 10000] [NETWORK_FOLDER]

Every sample is taken in a new process.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from side_by_side import NETWORKS, print_header, print_row, resident_bytes

SAMPLES = 7
SMALL_NETWORK = NETWORKS / "tflite_sww_int8"
SCRIPTS = Path(sys.executable).parent


def largest_live_set(block):
    """The most bytes of computed tensors that the graph, as written, needs at one time."""
    last_use = {name: index for index, node in enumerate(block.nodes) for name in node.inputs}
    last_use |= dict.fromkeys(block.outputs, len(block.nodes))
    live, largest = set(block.inputs), 0
    for index, node in enumerate(block.nodes):
        if node.inputs and any(name in live for name in node.inputs):
            live.update(node.outputs)
        types = [block.tensors[name].type for name in live]
        largest = max(largest, sum(each.size * each.numpy.itemsize for each in types))
        live = {name for name in live if last_use.get(name, 0) > index}
    return largest


def first_run(folder):
    """The time from a loaded graph to its first outputs, on the fast engine."""
    import numpy as np

    import tosakit

    graph, image = tosakit.load(folder / "model.tosa").graph, np.load(folder / "input_0.npy")
    session = tosakit.Session(graph, engine="fast")
    start = time.perf_counter()
    session.run({graph.main.inputs[0]: image})
    return time.perf_counter() - start


def memory(folder, runs):
    """Bytes beyond those of the libraries: the constants, the live set, the peak and the growth."""
    import numpy as np

    import tosakit
    from tosakit.validate.description import describe

    first_run(SMALL_NETWORK)  # brings in every library
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = resident_bytes("VmRSS")
    graph = tosakit.load(folder / "model.tosa").graph
    session = tosakit.Session(graph, engine="fast")
    inputs = {graph.main.inputs[0]: np.load(folder / "input_0.npy")}
    for _ in range(10):
        session.run(inputs)
    peak, settled = resident_bytes("VmHWM") - before, resident_bytes("VmRSS")
    for _ in range(runs):
        session.run(inputs)
    growth = resident_bytes("VmRSS") - settled
    return describe(graph)["constant_bytes"], largest_live_set(graph.main), peak, growth


def call(command, cache):
    """A command's output and wall time. Arm's model must not find gdb on the PATH."""
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "PATH": str(SCRIPTS)}
    start = time.perf_counter()
    output = subprocess.check_output(list(map(str, command)), env=environment)
    return output, time.perf_counter() - start


def report(folder, runs, scratch):
    def child(job, cache, network=folder):
        command = [sys.executable, __file__, network, "--runs", runs, "--child", job]
        return json.loads(call(command, cache)[0])

    test = shutil.copytree(folder, scratch / "test", copy_function=shutil.copyfile)
    test.chmod(0o755)
    ours = SCRIPTS / "tosakit", "run", test, "-o", scratch / "out"
    arms = SCRIPTS / "tosa_reference_model", "--test_desc", test / "desc.json"
    samples = [
        (
            call(ours, scratch / f"empty{index}")[1],
            call(arms, scratch)[1],
            child("first", scratch / f"cache{index}"),
            child("first", scratch / f"cache{index}"),
        )
        for index in range(SAMPLES)
    ]
    print_header(
        "`tosakit run`, empty cache, s",
        "`tosa_reference_model`, s",
        "Compile and run, s",
        "From a warm cache, s",
    )
    print_row(*map(min, zip(*samples, strict=True)))

    child("first", scratch / "cache0", SMALL_NETWORK)
    constants, live, peak, growth = child("memory", scratch / "cache0")
    print_header(
        *("Constants, MB", "Largest live set, MB", "Twice the constants plus that, MB"),
        *("Peak, MB", f"Growth over {runs:,} runs, bytes"),
    )
    print_row(*(size / 1e6 for size in (constants, live, 2 * constants + live, peak)), growth)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", nargs="?", type=Path, default=NETWORKS / "tflite_mobilenet_v2_int8"
    )
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--child", choices=("first", "memory"), help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child == "first":
        print(first_run(arguments.folder))
    elif arguments.child == "memory":
        print(json.dumps(memory(arguments.folder, arguments.runs)))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            report(arguments.folder, arguments.runs, Path(scratch))


if __name__ == "__main__":
    main()
