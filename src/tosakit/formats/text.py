"""Bytes to clean text, for every text format.

What a web source viewer adds to a copied file is blanked out, never removed, so that a parser's
line and column numbers are still those of the user's file.
"""

import json
import re
from typing import NamedTuple

from tosakit.errors import malformed
from tosakit.limits import TEXT_BYTES

Buffer = bytes | bytearray | memoryview

_MOST_TITLE_LINES = 4
_FENCE = "```"
_COMMENT = re.compile(r"[ \t]*(?://|#)")
_LINE = re.compile(r"^.*$", re.MULTILINE)
_FIRST_NUMBERS = re.compile(r"^[ \t]*1(?!\d).*\n(?:.*\n)?[ \t]*2", re.MULTILINE)
_NUMBER_SEPARATOR = re.compile(r" ?[:|.]")
_NO_BREAK_INDENT = re.compile(r"^[\d \xa0]+", re.MULTILINE)


class CleanText(NamedTuple):
    text: str
    notices: tuple[str, ...]
    """One line on what was ignored, if anything was."""


def decoded(data: Buffer, source: str | None = None, *, partial: bool = False) -> str:
    """The text in `data`, in any Unicode encoding, with `\\n` for line ends."""
    TEXT_BYTES.enforce(len(data), "the size of this text in bytes", source)
    encoding = json.detect_encoding(bytes(data[:4]))
    try:
        text = str(data, encoding, "replace" if partial else "strict")
    except UnicodeDecodeError as error:
        line = str(data[: error.start], encoding, "replace").count("\n") + 1
        message = f"this is not {error.encoding.upper()} text; save the file as UTF-8"
        raise malformed("encoding", message, file=source, place=f"line {line}") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def clean_text(
    data: Buffer, source: str | None = None, *, partial: bool = False, opening: str = "{"
) -> CleanText:
    """The `decoded` text, without what a source viewer added.

    With `partial`, `data` is only the start of a file and may end within a character.
    `opening` is a pattern for how its content may start, if not as JSON or markup does.
    """
    text = decoded(data, source, partial=partial)
    if "\xa0" in text:
        text = _NO_BREAK_INDENT.sub(lambda indent: indent[0].replace("\xa0", " "), text)

    ignored, content = [], re.compile(rf"[ \t]*(?:[{{<]|/\*|{opening})")
    if unnumbered := _without_line_numbers(text, content):
        text = unnumbered
        ignored.append("line numbers")
    if untitled := _without_title(text, content):
        text = untitled
        ignored.insert(0, "a title")
    notice = f"ignored {' and '.join(ignored)}, as copied from a source viewer"
    return CleanText(text, (notice,) if ignored else ())


def _without_line_numbers(text: str, content: re.Pattern[str]) -> str | None:
    """Line numbers start each line, or stand on lines of their own: above the text or amid it."""
    first = _FIRST_NUMBERS.search(text, 0, 4096)
    if not first or _content_start(text[: first.start()], content) is not None:
        return None
    lines = text[first.start() :].split("\n")
    alternate = lines[0].strip() == "1" and not lines[1].lstrip().startswith("2")
    separator = _NUMBER_SEPARATOR.match(lines[0].lstrip(), 1)
    for count, index in enumerate(range(0, len(lines), 2 if alternate else 1), 1):
        line, number = lines[index].lstrip(), str(count)
        if not line.startswith(number):
            break
        rest = line[len(number) :].removeprefix(separator[0] if separator else "")
        lines[index] = rest.rjust(len(lines[index])) if rest else ""
    return text[: first.start()] + "\n".join(lines)


def _without_title(text: str, content: re.Pattern[str]) -> str | None:
    start = _content_start(text, content)
    if start is None:
        return None
    above = text[:start].split("\n")
    if all(not line.strip() or _COMMENT.match(line) for line in above):
        return None
    rest = text[start:]
    if above[-2].startswith(_FENCE):
        rest = rest.rstrip().removesuffix(_FENCE)
    return "\n" * (len(above) - 1) + rest


def _content_start(text: str, content: re.Pattern[str]) -> int | None:
    """Where the first line starts that can open a graph or a descriptor, if that is soon."""
    titles = 0
    for line in _LINE.finditer(text):
        if content.match(text, line.start()):
            return line.start()
        titles += bool(line[0].strip() and not _COMMENT.match(line[0]))
        if titles > _MOST_TITLE_LINES or line[0].rstrip().endswith(("{", "[")):
            break
    return None
