"""How many generated tests Arm's model, or the fast engine, agrees with.

    python -m benchmarks.agreement arm --count 5000
    python -m benchmarks.agreement engines --count 20000

Run it from the repository's root. It exits with 1 if a disagreement has no known explanation.
"""

import argparse
import os
import resource
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tests.support.generated import disagreement_with_arm, verdicts_on_fast_engine
from tosakit.testgen.generator import Generator, SuiteOptions
from tosakit.testgen.storing import Suite
from tosakit.versions import Version

TESTS_PER_GRAPH = 40
UNEXPLAINED = "UNEXPLAINED"
MOST_BYTES = 4 << 30


def with_arm(selection, seed, count, scratch):
    # Arm's model may abort on a negative test, or try to allocate whatever it asks for.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    selection, suite = replace(selection, kinds=("positive", "negative", "graph")), Suite(scratch)
    for generated in Generator(selection, seed).tests(count):
        folder = suite.add(generated)
        found = disagreement_with_arm(generated, folder)
        kind = "negative" if generated.broken else "positive" if generated.operator else "graph"
        if found and not found.arms_fault:
            print(f"{generated.place.name}: {found.what}", flush=True)
            yield f"{kind}, {UNEXPLAINED}"
        else:
            yield f"{kind}, Arm's fault: {found.arms_fault}" if found else f"{kind}, agreed"
        shutil.rmtree(folder)


def with_fast_engine(selection, seed, count, scratch):
    os.environ.setdefault("XDG_CACHE_HOME", str(scratch))
    tests = Generator(replace(selection, kinds=("positive", "graph")), seed).tests(count)
    while batch := list(islice(tests, TESTS_PER_GRAPH)):
        for generated, verdict in zip(batch, verdicts_on_fast_engine(batch), strict=True):
            if verdict is None:
                yield "handed back to the reference engine"
            elif verdict:
                yield "agreed"
            else:
                print(f"{generated.place.name}: {verdict}", flush=True)
                yield UNEXPLAINED


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer", choices=["arm", "engines"])
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tosa-version", type=Version.parse, default=Version.V1_0)
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    selection = SuiteOptions(options.tosa_version, small=options.small)
    run = with_arm if options.peer == "arm" else with_fast_engine
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = Counter(run(selection, options.seed, options.count, Path(scratch)))
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:7,}  {outcome}")
    return any(UNEXPLAINED in outcome for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main())
