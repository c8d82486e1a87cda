"""Run Arm's official conformance suite on tosakit, with Arm's own generator, runner and verifier.

    python scripts/official_suite.py WORK [OPERATOR...] [-j N] [--engine E] [--counts]

The tests are generated under WORK (4 GB), and each is deleted once it has passed. Arm's model
spends most of its time on the large convolutions and FFTs, so those come last. An interrupted
run goes on where it stopped, and tries its failures again. It needs the `dev` extra.
"""

import argparse
import json
import math
import os
import shutil
import subprocess
import sys
from collections import Counter
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import find_tests
from tosakit.ops import operator_named
from tosakit.validate.description import describe
from tosakit.versions import Version

PLUG_IN = "tosakit.compat.sut"
FIRST = ["conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d", "matmul", "rescale"]
SCRIPTS = Path(sys.executable).parent
LARGE_MACS = 1_000_000
BATCH_TESTS, BATCH_MACS = 400, 400_000_000


def suite_operators(version):
    configuration = files("tosa_tools.conformance") / "cts-config_v1.0.json"
    names = [*FIRST, *json.loads(configuration.read_text())]
    known = Version.parse(version)
    return [name for name in dict.fromkeys(names) if operator_named(name.upper(), known)]


def run_tool(name, arguments, work):
    # With gdb on the PATH, Arm's model would start it for every negative test.
    environment = os.environ | {"PATH": str(SCRIPTS), "OMP_NUM_THREADS": "1"}
    with (work / "tools.log").open("a") as log:
        command = [SCRIPTS / name, *map(str, arguments)]
        subprocess.run(command, stdout=log, stderr=log, env=environment, check=True)


def generate(operator, suite, options):
    partial, build = suite.with_suffix(".partial"), suite.with_suffix(".build")
    shutil.rmtree(partial, ignore_errors=True)
    arguments = ["--tosa-version", options.tosa_version, "--profile", "all", "--extension", "all"]
    arguments += ["--operators", operator, "--output-type", "binary", "-j", options.jobs]
    arguments += ["--build-directory", build, "--output-directory", partial]
    run_tool("tosa_verif_conformance_generator", arguments, options.work)
    partial.mkdir(exist_ok=True)
    partial.rename(suite)


def tests_of(operator, options):
    """The multiply-accumulates of each of an operator's tests, by its folder."""
    suite = options.work / "suite" / operator
    listing = suite.with_suffix(".json")
    if not listing.exists():
        if not suite.exists():
            generate(operator, suite, options)
        folders = [path.parent for path in find_tests(suite)]
        sizes = {str(each): macs(operator, each) for each in folders}
        listing.write_text(json.dumps(sizes))
    return json.loads(listing.read_text())


def macs(operator, folder):
    if operator.endswith("fft2d"):
        # Arm's model takes the defining sums, with a sine and a cosine for each term.
        main = Case.open(folder).graph.main
        shape = max((each.type.shape for each in main.tensors.values()), key=math.prod)
        return 10 * math.prod(shape) * math.prod(shape[1:])
    return (operator in FIRST and describe(Case.open(folder).graph)["macs"]) or 0


def batches(sizes):
    batch, total = [], 0
    for test in sorted(sizes, key=lambda test: max(sizes[test], LARGE_MACS)):
        batch.append(test)
        total += sizes[test]
        if len(batch) == BATCH_TESTS or total > BATCH_MACS:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


def run_batch(tests, options):
    """Whether each test passes. The runner's exit status does not say."""
    listing, report = options.work / "batch.txt", options.work / "batch.xml"
    listing.write_text("\n".join(tests))
    arguments = ["-T", listing, "-j", options.jobs, "--xunit-file", report, "--no-color"]
    arguments += [
        "--sut-module",
        PLUG_IN,
        "--sut-module-args",
        f"{PLUG_IN}:engine={options.engine}",
    ]
    run_tool("tosa_verif_run_tests", arguments, options.work)
    cases = ElementTree.parse(report).iterfind(f".//testcase[@classname='{PLUG_IN}']")
    faults = ("failure", "error", "skipped")
    return {case.get("name"): all(each.tag not in faults for each in case) for case in cases}


def print_counts(tests, results):
    rows = {name: Counter() for name in (*FIRST, "other operators", "total")}
    for operator, folders in tests.items():
        for row in (operator if operator in FIRST else "other operators", "total"):
            rows[row].update(map(results.get, folders))
    print("| operator | tests | passed | failed | not run |\n| --- | --- | --- | --- | --- |")
    for name, row in rows.items():
        counts = (f"{count:,}" for count in (row.total(), row[True], row[False], row[None]))
        print(f"| {name.upper() if name in FIRST else name} | {' | '.join(counts)} |")
    return rows["total"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("operators", nargs="*", help="such as conv2d (default: all)")
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--tosa-version", default="1.0.2")
    parser.add_argument("--keep", action="store_true", help="keep the tests that have passed")
    parser.add_argument("--counts", action="store_true", help="only print the counts so far")
    options = parser.parse_intermixed_args()
    (options.work / "suite").mkdir(parents=True, exist_ok=True)
    operators = options.operators or suite_operators(options.tosa_version)
    tests = {operator: tests_of(operator, options) for operator in operators}
    saved = options.work / "results.json"
    results = json.loads(saved.read_text()) if saved.exists() else {}
    due = {
        test: size
        for each in tests.values()
        for test, size in each.items()
        if not results.get(test)
    }
    for batch in () if options.counts else batches(due):
        results |= run_batch(batch, options)
        saved.with_suffix(".partial").write_text(json.dumps(results))
        saved.with_suffix(".partial").replace(saved)
        for test in batch:
            if not results.get(test):
                print(f"failed: {test}", flush=True)
            elif not options.keep:
                shutil.rmtree(test)
    total = print_counts(tests, results)
    return int(not 0 < total[True] == total.total())


if __name__ == "__main__":
    sys.exit(main())
