"""State, interruptions, workers and clusters."""

import json
import os
import signal
import sys

import numpy as np
import pytest

import tosakit
from tests.datasets.classifiers import dividing, saved
from tests.support.cluster import local_cluster
from tests.support.graphs import counter
from tosakit.datasets import running
from tosakit.datasets.rows import ResultRows
from tosakit.process import pool

DIVISORS = np.arange(1, 301, dtype=np.int32).reshape(100, 3)


@pytest.fixture
def arguments(tmp_path):
    data = saved(tmp_path / "set.npy", DIVISORS)
    return "run", dividing(tmp_path), "--data", data, "-o", tmp_path / "out", "--threads", 3


def results(tmp_path):
    return np.load(tmp_path / "out" / "result-0.npy")


def on_row(monkeypatch, count, action):
    """Do something once, as that many rows have been stored. Gives the list of their indices."""
    stored, add = [], ResultRows.add

    def adding(self, index, rows):
        add(self, index, rows)
        stored.append(index)
        if len(stored) == count:
            action()

    monkeypatch.setattr(ResultRows, "add", adding)
    return stored


def interrupt():
    raise KeyboardInterrupt


def test_older_results_do_not_pass_for_those_of_a_run_without_any(cli, arguments, tmp_path):
    assert cli(*arguments).status == 0 and len(results(tmp_path)) == 100
    saved(tmp_path / "out" / "other.npy", DIVISORS)
    saved(tmp_path / "set.npy", 0 * DIVISORS[:2])
    assert cli(*arguments).status == 1
    assert sorted(x.name for x in (tmp_path / "out").iterdir()) == ["other.npy", "samples.csv"]


@pytest.mark.parametrize("engine", ["reference", "fast"])
def test_state_is_reset_unless_it_is_kept(cli, tmp_path, engine):
    tosakit.save(counter(), tmp_path / "counter.tosa")
    saved(tmp_path / "total.npy", np.int32([10]))
    fields = {
        "tosa_file": "counter.tosa",
        "variable_name": ["total"],
        "variable_file": ["total.npy"],
    }
    fields |= {"ifm_name": ["x"], "ifm_file": ["x.npy"], "ofm_name": ["y"], "ofm_file": ["y.npy"]}
    (tmp_path / "desc.json").write_text(json.dumps(fields))
    data = saved(tmp_path / "set.npy", x := DIVISORS.ravel())
    for options, expected in (((), 10 + x), (("--keep-state",), 10 + x.cumsum())):
        options = "--data", data, "-o", tmp_path / "out", "--engine", engine, *options
        assert cli("run", tmp_path / "desc.json", *options).status == 0
        assert np.load(tmp_path / "out" / "y.npy").tolist() == expected.tolist()


def test_an_interrupted_run_goes_on(cli, arguments, tmp_path, monkeypatch):
    stored = on_row(monkeypatch, 40, interrupt)
    assert cli(*arguments).status == 130
    assert not (tmp_path / "out" / "result-0.npy").exists()
    assert cli(*arguments).err == "note: resuming after 40 of 100 samples\n"
    assert stored == list(range(100))
    np.testing.assert_array_equal(results(tmp_path), 1000 // DIVISORS)


@pytest.mark.parametrize("change", ["data", "option", "draft"])
def test_another_job_starts_afresh(cli, arguments, tmp_path, monkeypatch, change):
    on_row(monkeypatch, 40, interrupt)
    assert cli(*arguments).status == 130
    divisors = DIVISORS.copy()
    if change == "data":
        divisors[1:] += 1
        os.utime(saved(tmp_path / "set.npy", divisors), (0, 0))
    elif change == "draft":
        (draft,) = (tmp_path / "out").glob(".*/result-0.npy")
        draft.write_bytes(draft.read_bytes()[:200])
    assert cli(*arguments, *["--level", "8k"] * (change == "option")).err == ""
    np.testing.assert_array_equal(results(tmp_path), 1000 // divisors)
    assert not list((tmp_path / "out").glob(".*"))


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(running, "_TRIAL_SECONDS", 0)
    monkeypatch.setattr(running, "_BUSY_SHARE", 1e9)
    monkeypatch.setattr(running, "_WORKERS_PAY_SECONDS", 0)
    monkeypatch.setattr(running, "_CHUNK_BYTES", 50)


def test_workers_give_the_same_though_one_is_killed(cli, tmp_path, monkeypatch, small_chunks):
    workers, start = [], pool._Worker.__init__
    monkeypatch.setattr(pool._Worker, "__init__", lambda self: start(self) or workers.append(self))
    on_row(monkeypatch, 40, lambda: workers[0]._process.kill())
    divisors = DIVISORS.copy()
    divisors[70] = 0
    np.savez_compressed(tmp_path / "set.npz", divisors)
    options = "--data", tmp_path / "set.npz", "-o", tmp_path / "out", "--threads", 2
    outcome = cli("run", dividing(tmp_path), *options)
    assert outcome.status == 1 and "sample 70" in outcome.err and "1 of 100" in outcome.err
    assert len(workers) > 2
    np.testing.assert_array_equal(results(tmp_path), 1000 // DIVISORS * (divisors != 0))


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGKILL")
def test_a_cluster_gives_the_same_though_a_worker_is_killed(
    cli, arguments, tmp_path, monkeypatch, small_chunks
):
    pytest.importorskip("distributed")
    monkeypatch.setattr(pool, "_QUEUED_ON_CLUSTER", 6)
    with local_cluster(tmp_path) as cluster:
        stored = on_row(monkeypatch, 30, lambda: os.kill(cluster.workers[0], signal.SIGKILL))
        assert cli(*arguments, "--scheduler", cluster.address).status == 0
    assert sorted(stored) == list(range(100))
    np.testing.assert_array_equal(results(tmp_path), 1000 // DIVISORS)
