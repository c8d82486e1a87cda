"""`tosakit test` on a Dask cluster of local processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.conformance.suites import device, is_running, outcomes, pids, wait_until, write_test

pytest.importorskip("distributed")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, whose working directory is not that of `start`."""
    contact, started = tmp_path / "scheduler.json", []

    def start(module, *arguments, cwd=tmp_path):
        command = [sys.executable, "-m", module, *map(str, arguments)]
        started.append(subprocess.Popen(command, cwd=cwd, stderr=subprocess.DEVNULL))
        return started[-1]

    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    alone = ["--no-nanny", "--nthreads", 1, "--local-directory", tmp_path]
    (elsewhere := tmp_path / "elsewhere").mkdir()
    try:
        start("dask", "scheduler", *local, "--port", 0, "--scheduler-file", contact)
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        address = json.loads(contact.read_text())["address"]
        workers = [start("dask", "worker", address, *local, *alone, cwd=elsewhere) for _ in "ab"]
        yield SimpleNamespace(address=address, workers=[each.pid for each in workers], start=start)
    finally:
        for process in started:
            process.kill()
            process.wait()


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
