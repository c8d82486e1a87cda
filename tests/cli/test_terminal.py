"""Colour goes only to a terminal, and only if NO_COLOR is not set."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import pytest

pty = pytest.importorskip("pty")

COLOUR = re.compile(rb"\x1b\[(?:[\d;]*;)?(?:3[0-8]|9[0-7])[;m]")


@pytest.fixture
def command(tmp_path, cli):
    assert cli("generate", "--op=ABS", "--count=2", "--small", "-o", tmp_path).status == 0
    return [sys.executable, "-m", "tosakit", "test", tmp_path, "-j", "1"]


def on_a_terminal(arguments, **variables):
    screen, device = pty.openpty()
    environment = {key: value for key, value in os.environ.items() if "COLOR" not in key}
    environment |= {"TERM": "xterm-256color", **variables}
    shown = b""
    with subprocess.Popen(arguments, stdout=device, stderr=device, env=environment):
        os.close(device)
        with suppress(OSError):  # how Linux says that the other end is closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    return shown


def test_no_color_leaves_the_progress_bar_plain(command):
    assert COLOUR.search(on_a_terminal(command))
    plain = on_a_terminal(command, NO_COLOR="1")
    assert b"2/2" in plain and not COLOUR.search(plain)


def test_a_pipe_gets_no_control_codes(command):
    outcome = subprocess.run(command, capture_output=True, check=True)
    assert outcome.stdout and not re.search(rb"[\x1b\r]", outcome.stdout + outcome.stderr)
