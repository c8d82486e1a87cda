"""Running the command of a system under test, which may hang, crash or flood its output."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from tosakit.errors import malformed
from tosakit.files import explained

MOST_OUTPUT_BYTES = 64 << 20

_PLACEHOLDER = re.compile(r"\{(desc|graph|out)\}")
_SHELL_SYNTAX = ("|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1")
_KEPT_OUTPUT_BYTES = 4000
_POLL_SECONDS = 0.01


@dataclass(frozen=True, slots=True)
class Ending:
    """How a command ended."""

    status: int | None
    """Its exit status, minus the number of a fatal signal, or None if it had to be stopped."""
    output: str
    """The end of what it wrote to its standard output and error."""
    timed_out: bool = False
    flooded: bool = False

    def __str__(self) -> str:
        if self.flooded:
            return f"stopped for writing more than {MOST_OUTPUT_BYTES >> 20} MiB of messages"
        return "stopped at the time limit" if self.status is None else describe_status(self.status)


@dataclass(frozen=True, slots=True)
class Command:
    """An argument list in which `{desc}`, `{graph}` and `{out}` stand for paths."""

    text: str
    arguments: tuple[str, ...]
    directory: str
    """Where it runs, so that its relative paths mean the same on every worker."""
    variables: tuple[tuple[str, str], ...] = ()
    """Those of its environment that differ from ours."""

    @classmethod
    def parse(cls, text: str, is_local: bool = True) -> "Command":
        """Split a command line as a shell would, though none will ever see it.

        Unless it `is_local`, its program need not be on this machine.
        """
        try:
            arguments = tuple(_split(text))
        except ValueError as error:
            raise malformed("option", f"cannot split the command {text!r}: {error}") from None
        if not arguments:
            raise malformed("option", "the command is empty")
        if syntax := [word for word in arguments if word in _SHELL_SYNTAX]:
            message = (
                f"the command runs without a shell, so {syntax[0]!r} would be a plain argument"
            )
            raise malformed("option", f"{message}; put it in a script")
        if is_local and not shutil.which(arguments[0]):
            raise malformed("option", f"the program {arguments[0]!r} is missing or not executable")
        return cls(text, arguments, str(Path.cwd()))

    def __str__(self) -> str:
        return self.text

    def results_folder(self, paths: Mapping[str, Path]) -> Path:
        """Where it writes. One that is not told does as Arm's model does."""
        is_told = any("{out}" in word for word in self.arguments)
        return paths["out"] if is_told else paths["desc"].parent

    def own_files(self) -> list[Path]:
        """Its program, and the first file among its arguments, which may be a script."""
        program, *others = self.arguments
        files = (word for word in others if os.path.isfile(word))  # noqa: PTH113
        return [Path(shutil.which(program) or program), *map(Path, islice(files, 1))]

    def run(self, paths: Mapping[str, Path], seconds: float) -> Ending:
        """Run it for so long at most. Whatever it started in its process group ends with it."""
        arguments = [
            _PLACEHOLDER.sub(lambda found: str(paths[found[1]]), word) for word in self.arguments
        ]
        with tempfile.TemporaryFile() as log:
            with explained(arguments[0], "run"):
                process = subprocess.Popen(
                    arguments,
                    cwd=self.directory if Path(self.directory).is_dir() else None,
                    env=os.environ | dict(self.variables),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            try:
                status = _wait(process, log, time.monotonic() + seconds)
            finally:
                kill_group(process)
            size = _size(log)
            log.seek(max(size - _KEPT_OUTPUT_BYTES, 0))
            output = log.read(_KEPT_OUTPUT_BYTES).decode(errors="replace")
        if size > MOST_OUTPUT_BYTES:
            return Ending(None, output, flooded=True)
        return Ending(status, output, timed_out=status is None)


def command_line(words: Iterable[str]) -> str:
    """The words as a user of this system would type them."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def _split(text: str) -> list[str]:
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32":  # where a backslash and an apostrophe are parts of a path
        lexer.escape, lexer.quotes = "", '"'
    return list(lexer)


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exit status {status}"
    with suppress(ValueError):
        return f"killed by {signal.Signals(-status).name}"
    return f"killed by signal {-status}"


def _wait(process: subprocess.Popen[bytes], log: IO[bytes], deadline: float) -> int | None:
    while time.monotonic() < deadline and _size(log) <= MOST_OUTPUT_BYTES:
        with suppress(subprocess.TimeoutExpired):
            return process.wait(_POLL_SECONDS)
    return process.poll()


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def kill_group(process: subprocess.Popen[bytes]) -> None:
    """End a process that was started in a session of its own, and those that it started."""
    with suppress(OSError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        else:
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()
