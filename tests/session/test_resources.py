"""The cores and the memory that a session takes."""

import gc
import weakref

import numpy as np
import pytest

import tosakit
from tests.support.corpora import ROOT
from tosakit.runtime import cores


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/", {}, 64),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "9900000 100000"}, 64),
        ("0::/a/b", {"a/b/cpu.max": "200000 100000", "c/cpu.max": "1 100000"}, 2),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "400000 100000"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        (
            "5:memory:/docker/a\n4:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "10000"},
            5,
        ),
    ],
)
def test_a_containers_quota_caps_the_cores(tmp_path, monkeypatch, own, files, expected):
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(cores, "_GROUPS", tmp_path)
    for name, line in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{line}\n")
    assert cores.available_cores() == expected


@pytest.mark.parametrize("engine", ["reference", "fast"])
def test_a_dropped_session_does_not_wait_for_the_collector(engine):
    inputs = {"image": np.zeros((1, 8, 8, 1), np.int8)}
    session = tosakit.Session(tosakit.load(ROOT / "examples" / "edges.json"), engine=engine)
    session.run(inputs)
    program = weakref.ref(session._program_for(inputs)[0])
    gc.disable()
    try:
        del session
        assert program() is None
    finally:
        gc.enable()
