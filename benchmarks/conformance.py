"""`tosakit test` beside Arm's runner on one folder, and its memory as the folder grows tenfold.

    python benchmarks/conformance.py SUITE [-j N] [--most N] [--only speed|memory]

SUITE is a folder of TOSA 1.0 tests, such as `v1.0` of the corpus. It is not written to.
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
from xml.etree import ElementTree

from side_by_side import print_header, print_row

SCRIPTS = Path(sys.executable).parent

# Runs the command line, and says how much memory it and its largest worker took.
MEASURED = """
import atexit, resource, sys
from tosakit.cli.main import main
peaks = lambda: (resource.getrusage(who).ru_maxrss for who in (0, resource.RUSAGE_CHILDREN))
atexit.register(lambda: print(*peaks()))
main(sys.argv[1:])
"""


def copy_sample(suite, target, most):
    """Evenly spaced tests that Arm's generator made, without the key that its runner refuses."""
    descriptors = {path: json.loads(path.read_text()) for path in sorted(suite.rglob("desc.json"))}
    generated = [path for path, fields in descriptors.items() if "meta" in fields]
    sample = generated[:: -(-len(generated) // most)]
    for path in sample:
        copy = shutil.copytree(path.parent, target / path.parent.name)
        descriptors[path].pop("expected_result_file", None)
        (copy / "desc.json").write_text(json.dumps(descriptors[path]))
    return len(sample)


def timed(*command):
    """Wall and CPU seconds, and the last line printed."""
    # With gdb on the PATH, Arm's model would start it for every negative test.
    environment = os.environ | {"PATH": str(SCRIPTS), "OMP_NUM_THREADS": "1"}
    before, started = os.times(), time.perf_counter()
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    seconds, after = time.perf_counter() - started, os.times()
    assert done.returncode == 0, done.stdout + done.stderr
    return seconds, sum(after[2:4]) - sum(before[2:4]), done.stdout.splitlines()[-1]


def compare_speed(sample, scratch, jobs):
    ours = [SCRIPTS / "tosakit", "test", sample, "-j", jobs, "--junit", scratch / "report.xml"]
    arms = [SCRIPTS / "tosa_verif_run_tests", "-r", "-t", shutil.copytree(sample, scratch / "arm")]
    print_header("runner", "seconds", "CPU seconds", "times as fast", "in CPU time")
    arm_times = timed(*arms, "-j", jobs, "--xunit-file", scratch / "arm.xml")[:2]
    assert ElementTree.parse(scratch / "arm.xml").find(".//testcase[failure]") is None
    for name, times in (
        ("`tosa_verif_run_tests`", arm_times),
        ("`tosakit test`", timed(*ours)[:2]),
    ):
        print_row(name, *times, *(arm / own for arm, own in zip(arm_times, times, strict=True)))


def compare_memory(sample, count, scratch, jobs):
    print_header("tests", "main process, MB", "largest worker, MB")
    reports = [word for kind in ("junit", "json", "html") for word in (f"--{kind}", scratch / kind)]
    for copies in (1, 10):
        suite = scratch / f"times-{copies}"
        for number in range(copies):
            shutil.copytree(sample, suite / str(number), copy_function=os.link)
        *_, peaks = timed(sys.executable, "-c", MEASURED, "test", suite, "-j", jobs, *reports)
        print_row(copies * count, *(int(kilobytes) / 1000 for kilobytes in peaks.split()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("suite", type=Path)
    parser.add_argument("-j", "--jobs", type=int, default=2)
    parser.add_argument("--most", type=int, default=1000, help="the most tests to take")
    parser.add_argument("--only", choices=("speed", "memory"))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        count = copy_sample(options.suite, scratch / "sample", options.most)
        # Both sides start from bytecode, as installed packages do.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
        timed(SCRIPTS / "tosa_verif_run_tests", "--help")
        timed(SCRIPTS / "tosakit", "test", min((scratch / "sample").iterdir()))
        print(f"{count} tests, -j {options.jobs}")
        if options.only != "memory":
            compare_speed(scratch / "sample", scratch, options.jobs)
        if options.only != "speed":
            compare_memory(scratch / "sample", count, scratch, options.jobs)


if __name__ == "__main__":
    main()
