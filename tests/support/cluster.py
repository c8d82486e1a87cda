"""A Dask cluster of local processes."""

import json
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

from tests.conformance.suites import wait_until


@contextmanager
def local_cluster(tmp_path):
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
