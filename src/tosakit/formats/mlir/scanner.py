"""A position in a text, which always stands at the start of a token."""

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

from tosakit.errors import Diagnostic, Kind, UnusableError
from tosakit.formats.mlir.rules import MlirRule

T = TypeVar("T")

MAX_DEPTH = 100
STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"'
NAME = re.compile(r"[A-Za-z_][\w$.]*+", re.ASCII)

_STRING = re.compile(STRING)
_SOUND_STRING = re.compile(r'(?:[^\\]++|\\[0-9A-Fa-f]{2}|\\[nt"\\])*+')
_ESCAPE = re.compile(rb'\\([0-9A-Fa-f]{2}|[nt"\\])')
_ESCAPED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
_BLANK = re.compile(r"\s*+(?://[^\n]*+\s*+)*+")
_TOKEN = re.compile(r"[%@#!^]?[\w$.]{1,40}|\S")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_BRACKETS = {
    opener: re.compile(rf'{STRING}|//[^\n]*|->|>=(?= )|["\{opener}\{closer}]')
    for opener, closer in _CLOSERS.items()
}


def unescaped(text: str) -> bytes:
    """What stands between a string's quotes."""
    data = text.encode(errors="surrogatepass")
    return _ESCAPE.sub(lambda each: _ESCAPED.get(each[1]) or bytes([int(each[1], 16)]), data)


class Scanner:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = self.end = 0
        self._depth = 0
        self._counted = self._line_start = 0
        self._line = 1

    def select(self, start: int, end: int) -> None:
        """Go on with this part of the text, and nothing after it."""
        self.end, self._depth = end, 0
        self.advance(start)

    def advance(self, position: int) -> None:
        blank = _BLANK.match(self.text, position, self.end)
        self.position = blank.end() if blank else self.end

    def at(self, start: str | tuple[str, ...]) -> bool:
        return self.text.startswith(start, self.position, self.end)

    def peek(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        return pattern.match(self.text, self.position, self.end)

    def take(self, symbol: str) -> bool:
        if is_there := self.text.startswith(symbol, self.position, self.end):
            self.advance(self.position + len(symbol))
        return is_there

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.position, self.end):
            self.advance(found.end())
        return found

    def expect(self, symbol: str) -> None:
        if not self.take(symbol):
            raise self.expected(repr(symbol))

    def require(self, pattern: re.Pattern[str], what: str) -> re.Match[str]:
        if found := self.match(pattern):
            return found
        raise self.expected(what)

    def listed(self, closer: str, item: Callable[[], T]) -> list[T]:
        """Items between commas, up to and with the closing bracket."""
        items: list[T] = []
        for _ in self.within(closer):
            if items and not self.take(","):
                raise self.expected(f"',' or {closer!r}")
            items.append(item())
        return items

    def within(self, closer: str) -> Iterator[None]:
        """Takes a turn for as long as the closing bracket has not come."""
        self._depth += 1
        if self._depth > MAX_DEPTH:
            message = f"brackets nest more than {MAX_DEPTH} deep"
            raise UnusableError(Diagnostic(Kind.UNSUPPORTED, "limit", message, place=self.place()))
        while not self.take(closer):
            if self.position == self.end:
                raise self.expected(repr(closer))
            yield
        self._depth -= 1

    def string(self) -> bytes:
        start, literal = self.position, self.require(_STRING, "a string")[0]
        if "\\" in literal and not _SOUND_STRING.fullmatch(literal):
            raise MlirRule.SYNTAX.error("this string has an unknown escape", self.place(start))
        return unescaped(literal[1:-1])

    def string_end(self) -> int:
        """Where the string here ends, if it has no escapes. No pattern is as quick over weights."""
        end = self.text.find('"', self.position + 1, self.end)
        return self.end if end < 0 else end

    def name(self, what: str) -> str:
        """A bare name, or one in quotes."""
        if self.at('"'):
            return self.string().decode(errors="replace")
        return self.require(NAME, what)[0]

    def group(self) -> str:
        """What stands between the bracket here and its partner, unparsed."""
        start, opener, depth = self.position, self.text[self.position], 0
        for token in _BRACKETS[opener].finditer(self.text, start, self.end):
            if token[0] == '"':
                raise MlirRule.SYNTAX.error("this string has no end", self.place(token.start()))
            depth += (token[0] == opener) - (token[0] == _CLOSERS[opener])
            if not depth:
                self.advance(token.end())
                return self.text[start + 1 : token.start()]
        raise MlirRule.SYNTAX.error(f"this {opener!r} is never closed", self.place())

    def place(self, position: int | None = None) -> str:
        """Lines are counted on from the place before, so that all places cost one pass."""
        position = self.position if position is None else position
        if position < self._counted:
            self._line -= self.text.count("\n", position, self._counted)
            self._line_start = self.text.rfind("\n", 0, position) + 1
        elif breaks := self.text.count("\n", self._counted, position):
            self._line += breaks
            self._line_start = self.text.rfind("\n", 0, position) + 1
        self._counted = position
        return f"line {self._line}, column {position - self._line_start + 1}"

    def expected(self, what: str) -> UnusableError:
        token = self.peek(_TOKEN)
        ending = "the file ends" if self.end == len(self.text) else "the chunk ends"
        found = f"found {token[0]!r}" if token else ending
        return MlirRule.SYNTAX.error(f"expected {what}, but {found}", self.place())
