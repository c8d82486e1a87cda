"""Run Arm's official conformance suite on tosakit, with Arm's own generator, runner and verifier.

    python scripts/official_suite.py WORK [OPERATOR...] [-j N] [--engine E]

Each operator's tests are generated under WORK, run, and deleted if they all pass. The counts stay
in WORK, so that an interrupted run goes on where it stopped. It needs the `dev` extra.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from importlib.resources import files
from pathlib import Path
from xml.etree import ElementTree

from tosakit.ops import operator_named
from tosakit.versions import Version

PLUG_IN = "tosakit.compat.sut"
FIRST = ["conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d", "matmul", "rescale"]
SCRIPTS = Path(sys.executable).parent


def suite_operators(version):
    configuration = files("tosa_tools.conformance") / "cts-config_v1.0.json"
    names = [*FIRST, *json.loads(configuration.read_text())]
    known = Version.parse(version)
    return [name for name in dict.fromkeys(names) if operator_named(name.upper(), known)]


def run_tool(name, arguments, log):
    # With gdb on the PATH, Arm's model would start it for every negative test.
    environment = os.environ | {"PATH": str(SCRIPTS), "OMP_NUM_THREADS": "1"}
    with log.open("a") as stream:
        command = [SCRIPTS / name, *map(str, arguments)]
        subprocess.run(command, stdout=stream, stderr=stream, env=environment, check=True)


def generate(operator, suite, options, log):
    partial, build = suite.with_suffix(".partial"), suite.with_suffix(".build")
    shutil.rmtree(partial, ignore_errors=True)
    arguments = ["--tosa-version", options.tosa_version, "--profile", "all", "--extension", "all"]
    arguments += ["--operators", operator, "--output-type", "binary", "-j", options.jobs]
    arguments += ["--build-directory", build, "--output-directory", partial]
    run_tool("tosa_verif_conformance_generator", arguments, log)
    partial.mkdir(exist_ok=True)
    partial.rename(suite)


def run_operator(operator, options):
    suite, log = options.work / "suite" / operator, options.work / f"{operator}.log"
    report = options.work / f"{operator}.xml"
    if not suite.exists():
        generate(operator, suite, options, log)
    counts = Counter(tests=len(list(suite.rglob("desc.json"))))
    if counts["tests"]:
        arguments = ["-r", "-t", suite, "-j", options.jobs, "--xunit-file", report, "--no-color"]
        arguments += ["--sut-module", PLUG_IN]
        arguments += ["--sut-module-args", f"{PLUG_IN}:engine={options.engine}"]
        run_tool("tosa_verif_run_tests", arguments, log)
        # The runner's exit status says nothing of the results.
        for case in ElementTree.parse(report).iterfind(f".//testcase[@classname='{PLUG_IN}']"):
            counts["passed"] += not any(
                each.tag in ("failure", "error", "skipped") for each in case
            )
    if counts["passed"] == counts["tests"] and not options.keep:
        shutil.rmtree(suite)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("work", type=lambda text: Path(text).resolve())
    parser.add_argument("operators", nargs="*", help="such as conv2d (default: all)")
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument("--engine", default="auto")
    parser.add_argument("--tosa-version", default="1.0.2")
    parser.add_argument("--keep", action="store_true", help="keep the generated tests")
    options = parser.parse_intermixed_args()
    (options.work / "suite").mkdir(parents=True, exist_ok=True)
    total = Counter()
    for operator in options.operators or suite_operators(options.tosa_version):
        saved = options.work / f"{operator}.{options.engine}.json"
        counts = Counter(json.loads(saved.read_text()) if saved.exists() else {})
        if not counts or counts["passed"] != counts["tests"]:
            counts = run_operator(operator, options)
            saved.write_text(json.dumps(counts))
        print(f"{operator:24} {counts['passed']:6,} of {counts['tests']:6,} pass", flush=True)
        total += counts
    print(f"{'total':24} {total['passed']:6,} of {total['tests']:6,} pass")
    return int(not total["tests"] or total["passed"] != total["tests"])


if __name__ == "__main__":
    sys.exit(main())
