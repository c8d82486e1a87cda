"""The cores and the memory that a session takes."""

import gc
import weakref

import numpy as np
import pytest

import tosakit
from tests.support.corpora import ROOT
from tosakit.runtime import cores


def test_a_containers_quota_caps_the_cores(tmp_path, monkeypatch):
    monkeypatch.setattr(cores.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(cores, "_CPU_QUOTA", tmp_path / "cpu.max")
    assert cores.available_cores() == 64
    for line, expected in (("max 100000", 64), ("250000 100000", 3), ("9900000 100000", 64)):
        (tmp_path / "cpu.max").write_text(f"{line}\n")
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
