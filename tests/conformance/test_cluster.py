"""`tosakit test` on a Dask cluster of local processes."""

import os
import signal
import sys
from pathlib import Path

import pytest

from tests.conformance.suites import device, is_running, outcomes, pids, wait_until, write_test
from tests.support.cluster import local_cluster

pytest.importorskip("distributed")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture
def cluster(tmp_path):
    with local_cluster(tmp_path) as started:
        yield started


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def test_an_interrupt_stops_the_commands_and_a_killed_worker_loses_no_result(cluster, tmp_path):
    notes, report = tmp_path / "notes", tmp_path / "r.json"
    names = ["waits-1", "waits-2", "wrong", *(f"right-{number}" for number in range(5))]
    for name in names:
        write_test(tmp_path / "suite" / name)
    options = ["--sut", device(notes), "--scheduler", cluster.address, "--json", report]

    def waiting():
        texts = (path.read_text() for path in notes.glob("waits*.pids"))
        return [pid for text in texts for pid in map(int, text.split()) if is_running(pid)]

    run = cluster.start("tosakit", "test", "suite", *options)
    wait_until(waiting)
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 130
    wait_until(lambda: not waiting(), seconds=20)  # well within the commands' time limit

    run = cluster.start("tosakit", "test", "suite", *options)
    wait_until(waiting)
    command = waiting()[0]
    victim = parent_of(parent_of(command))
    assert victim in cluster.workers
    os.kill(victim, signal.SIGKILL)
    wait_until(lambda: not is_running(command))
    (notes / "go").touch()
    assert run.wait(60) == 1
    assert outcomes(report) == dict.fromkeys(names, "pass") | {"wrong": "wrong-result"}
    assert len(pids(notes)) > len(names)
