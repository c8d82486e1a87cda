"""Worker processes, and the commands that they start."""

import sys

import pytest

from tests.conformance.suites import is_running
from tosakit.process.commands import Command, command_line
from tosakit.process.pool import Lost, map_work


@pytest.mark.parametrize("batch", [1, 2])
def test_work_that_hangs_raises_or_dies_costs_no_other(batch):
    pieces = ["1 + 1", "__import__('time').sleep(120)", "1 / 0", "__import__('os')._exit(9)", "3"]
    results = dict(map_work(eval, pieces, seconds=1.5, batch=batch))
    assert [results[piece] for piece in pieces] == [
        2,
        Lost("stopped at the time limit", timed_out=True),
        Lost("internal error in tosakit: ZeroDivisionError: division by zero"),
        Lost("tosakit's worker ended: exit status 9"),
        3,
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_stopped_worker_ends_its_command_with_only_the_signals_of_windows(tmp_path):
    script = f"""
import signal, sys
from tosakit.process.commands import Command
del signal.pthread_kill
sys.platform = "other"  # so that nothing collects orphans
Command.parse("sh -c 'echo $$ > {tmp_path}/pid; exec sleep 60'").run({{}}, 60)
"""
    ((_, result),) = map_work(exec, [script], seconds=1.5)
    assert result.timed_out and not is_running(int((tmp_path / "pid").read_text()))


def test_a_command_is_split_and_joined_as_on_windows(monkeypatch):
    words = (r"C:\Program Files\npu.exe", r"--log=C:\O'Brien\a b.txt", "{desc}", "#1", "")
    text = r""" "C:\Program Files\npu.exe" --log="C:\O'Brien\a b.txt" {desc} #1 "" """
    monkeypatch.setattr(sys, "platform", "win32")
    assert Command.parse(text, is_local=False).arguments == words
    assert Command.parse(command_line(words), is_local=False).arguments == words
