"""Ctrl-C, a kill, a full disk and a closed pipe leave no traceback and no half-written file."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.support.corpora import ROOT
from tests.support.graphs import case, const, shape
from tests.validate.breaches import counting
from tosakit.formats import tosa

resource = pytest.importorskip("resource")

TOSAKIT = [sys.executable, "-m", "tosakit"]
PATIENCE_SECONDS = 60


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_ctrl_c_stops_an_endless_run(tmp_path):
    tosa.write(counting(2**31 - 1).graph, tmp_path / "loop.tosa")
    arguments = [
        "run",
        "loop.tosa",
        "--random-inputs=0",
        f"--loop-limit={2**40}",
        "--dump=dump",
        "-o=out",
    ]
    with subprocess.Popen(
        [*TOSAKIT, *arguments],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        # A test runner that was started in the background ignores the signal, and hands that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            wait_for((tmp_path / "dump" / "count.npy").exists)
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE_SECONDS) == 130
        finally:
            process.kill()
        assert process.stderr.read().strip() == b""


@pytest.fixture
def megabyte(tmp_path):
    """The arguments of a run that replaces an earlier result with a megabyte."""
    tosa.write(
        case("TILE", [const("int8", [1]), shape(1 << 20)], "int8").graph, tmp_path / "big.tosa"
    )
    (tmp_path / "out").mkdir()
    np.save(tmp_path / "out" / "result-0.npy", [7])
    return ["run", tmp_path / "big.tosa", "-o", tmp_path / "out", "--engine=reference"]


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19))


def test_a_full_disk_keeps_the_earlier_result(tmp_path, megabyte):
    command = [*TOSAKIT, *megabyte]
    outcome = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert (
        outcome.returncode == 3 and "result-0.npy: malformed [file]: cannot write" in outcome.stderr
    )
    assert [np.load(path).tolist() for path in (tmp_path / "out").iterdir()] == [[7]]


def test_a_kill_in_mid_write_keeps_the_earlier_result(tmp_path, megabyte):
    # Left to its default, the signal for a file that grows too large kills the process.
    script = "import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); import tosakit.__main__"
    outcome = subprocess.run(
        [sys.executable, "-c", script, *megabyte], preexec_fn=limit_file_size, cwd=tmp_path
    )
    assert outcome.returncode == -signal.SIGXFSZ
    assert [np.load(path).tolist() for path in (tmp_path / "out").glob("*.npy")] == [[7]]


def test_a_closed_pipe_is_not_an_error_message():
    command = [*TOSAKIT, "info", ROOT / "examples" / "edges.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_output_to_a_full_device_is_no_internal_error():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        command = [*TOSAKIT, "info", ROOT / "examples" / "edges.json"]
        outcome = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (outcome.returncode, outcome.stderr) == (3, "tosakit: No space left on device\n")
