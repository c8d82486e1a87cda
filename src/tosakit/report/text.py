"""Where a report goes, and writing it a piece at a time."""

import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from tosakit.errors import malformed
from tosakit.files import atomic_write, explained, resolved, standard_stream


def write_text(path: Path, pieces: Iterable[str]) -> None:
    with atomic_write(path) as file:
        for piece in pieces:
            file.write(piece.encode())


def require_writable(report: Path) -> None:
    """Find a mistyped path before the run, which may take hours."""
    with explained(report, "write"):
        if report.is_dir():
            raise malformed("file", "this is a folder; name a file for the report", file=report)
        if not report.exists():
            nearest = next(folder for folder in report.absolute().parents if folder.exists())
            tempfile.TemporaryFile(dir=nearest).close()


def require_own_files(paths: Sequence[Path]) -> None:
    """Refuse outputs of which one would replace another. A device such as /dev/null takes many."""
    seen: set[Path] = set()
    for path in paths:
        with explained(path, "write"):
            if resolved(path) in seen and not path.is_char_device():
                raise malformed(
                    "option", "two options name this file; give each its own", file=path
                )
        seen.add(resolved(path))


def is_standard_output(report: Path | None) -> bool:
    """If so, a command prints its messages on standard error, and the report stays readable."""
    stream = standard_stream(report) if report else None
    return stream is not None and stream is sys.__stdout__
