"""What every report needs: escaping its text, and writing it a piece at a time."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from tosakit.errors import printable
from tosakit.files import atomic_write


def write_text(path: Path, pieces: Iterable[str]) -> None:
    with atomic_write(path) as file:
        for piece in pieces:
            file.write(piece.encode())


def markup_text(text: str) -> str:
    """Any text as XML or HTML, in an element or an attribute. Line breaks stay."""
    return "&#10;".join(escape(printable(line)) for line in text.splitlines())
