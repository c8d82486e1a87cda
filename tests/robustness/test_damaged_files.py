"""Damaged files, through the command line: never a signal, a hang or an internal error."""

import faulthandler
import random
from collections import Counter

import pytest

import tosakit
from tosakit.conformance.descriptor import find_tests

HANG_SECONDS = 120


def damaged(rng, data):
    """`data` cut short, or with a few bytes changed, dropped or repeated."""
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at = rng.randrange(len(changed) or 1)
        span = slice(at, at + rng.choice([1, 4]))
        harm = rng.random()
        if harm < 0.1:
            del changed[at:]
        elif harm < 0.2:
            changed[span] = changed[span] * rng.choice([0, 2])
        else:
            changed[at : at + 1] = rng.choice([rng.randbytes(1), b"\0", b"\1", b"\xff", b"9"])
    return bytes(changed)


def sound_files(cli, folder, count):
    """Tests of three versions, each with its graph as text too."""
    for version in ("0.80", "1.0", "1.1"):
        for kind in ("positive", "graph"):
            options = ("--tosa-version", version, "--kind", kind, "--count", count, "--small")
            assert (
                cli("generate", *options, "--no-results", "-o", folder / version / kind).status == 0
            )
    tests = [path.parent for path in find_tests(folder)]
    for test in tests:
        graph = tosakit.load(test / "test.tosa").graph
        tosakit.save(graph, test / "test.json", str(graph.version))
    return tests


@pytest.mark.parametrize(
    ("files", "seeds", "engine"),
    [(600, 20, "reference"), pytest.param(10_000, 200, "fast", marks=pytest.mark.slow)],
)
def test_damaged_files(cli, tmp_path, monkeypatch, files, seeds, engine):
    # Damage can make a valid graph that is merely huge, or a loop that is merely long.
    monkeypatch.setenv("TOSAKIT_MAX_TENSOR_BYTES", str(1 << 24))
    monkeypatch.setenv("TOSAKIT_MAX_LOOP_TURNS", "1000")
    rng, statuses, faults = random.Random(0), Counter(), []
    tests = sound_files(cli, tmp_path / "suite", seeds)
    for number in range(files):
        test = rng.choice(tests)
        victim = rng.choice([test / "test.tosa"] * 4 + sorted(test.iterdir()))
        subject = [victim, "--random-inputs", 0] if victim.name == "test.json" else [test]
        sound = victim.read_bytes()
        victim.write_bytes(damaged(rng, sound))
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=2)
        try:
            outcome = cli("run", *subject, "--engine", engine, "-o", tmp_path / "out")
        finally:
            faulthandler.cancel_dump_traceback_later()
        statuses[outcome.status] += 1
        if outcome.status not in range(4) or (outcome.status and not outcome.err):
            faults.append((number, victim.name, outcome.err))
        victim.write_bytes(sound)
    assert faults == []
    assert min(statuses[status] for status in (0, 2, 3)) > files / 50, statuses
    print(dict(statuses))
