"""JSON as `flatc` and people write it: bare keys and words, comments and trailing commas."""

import json
import re
from contextlib import suppress
from typing import Any

from tosakit.errors import UnusableError, malformed

MAX_DEPTH = 100

_GAP = r"\s*+(?:(?://[^\n]*+|\#[^\n]*+|/\*.*?\*/)\s*+)*+"
_STRING = r""" "(?:[^"\\\n]++|\\.)*+" | '(?:[^'\\\n]++|\\.)*+' """
_WORD = r"[\w.+\-]++"
_FLAGS = re.VERBOSE | re.DOTALL

_gap = re.compile(_GAP, _FLAGS).match
_key = re.compile(rf"({_STRING}|{_WORD}) {_GAP} (:?) {_GAP}", _FLAGS).match
_atom = re.compile(rf"({_STRING})|({_WORD})", _FLAGS).match
_separator = re.compile(rf"{_GAP} (,?) {_GAP}", _FLAGS).match
_flat_list = re.compile(r"\[[^\[\]{}]*+\]").match
_escape = re.compile(r"""(?:\\x[0-9a-fA-F]{2})+|\\.|" """, _FLAGS)

# No string spans lines, so a word that starts a line is outside every string.
_LEADING_KEY = re.compile(r"\n *+(\w++)(?=:)")

_CONSTANTS = {"true": True, "false": False, "null": None}


def parse_json(text: str) -> Any:
    """The value in `text`. A syntax error names its line and column."""
    # Strict JSON, and what `flatc` prints, go to the standard parser, which is many times faster.
    with suppress(ValueError, RecursionError):
        is_flatc = _LEADING_KEY.search(text, 0, 4096)
        strict = '"'.join(_LEADING_KEY.split(text)) if is_flatc else text
        return json.loads(strict, object_pairs_hook=_distinct)
    parser = _Parser(text)
    value, position = parser.value(parser.skip(0), 0)
    position = parser.skip(position)
    if position < len(text):
        raise parser.expected("the end of the file", position)
    return value


def parse_word(word: str) -> Any:
    """The number or constant that a word spells, or else the word itself."""
    if word in _CONSTANTS:
        return _CONSTANTS[word]
    with suppress(ValueError):
        return int(word, 16 if "x" in word.lower() else 10)
    with suppress(ValueError):
        return float(word)
    return word


def describe(value: Any) -> str:
    """A parsed value, briefly, for a message."""
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "an object"
    if isinstance(value, str):
        return repr(value if len(value) <= 60 else f"{value[:57]}...")
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge number"
    return json.dumps(value)


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is repeated")  # the slower parser then says where
    return members


class _Parser:
    """Each method takes the position where its value starts, and returns it with its end."""

    def __init__(self, text: str) -> None:
        self._text = text

    def skip(self, position: int) -> int:
        """The first position from here on that is neither white space nor a comment."""
        gap = _gap(self._text, position)
        assert gap
        return gap.end()

    def value(self, position: int, depth: int) -> tuple[Any, int]:
        if atom := _atom(self._text, position):
            value = self._string(atom[1], position) if atom[1] else parse_word(atom[2])
            return value, atom.end()
        if depth >= MAX_DEPTH:
            raise self._error(f"brackets are nested more than {MAX_DEPTH} deep", position)
        if self._text.startswith("{", position):
            return self._object(position, depth + 1)
        if self._text.startswith("[", position):
            return self._list(position, depth + 1)
        raise self.expected("a value", position)

    def _object(self, position: int, depth: int) -> tuple[dict[str, Any], int]:
        text = self._text
        members: dict[str, Any] = {}
        position = self.skip(position + 1)
        while not text.startswith("}", position):
            key = _key(text, position)
            if not key:
                raise self.expected("a key or '}'", position)
            if not key[2]:
                raise self.expected("':'", key.end())
            name = self._string(key[1], position) if key[1][0] in "\"'" else key[1]
            if name in members:
                raise self._error(f"the key {describe(name)} is given twice", position)
            members[name], position = self.value(key.end(), depth)
            position = self._next(position, "}")
        return members, position + 1

    def _list(self, position: int, depth: int) -> tuple[list[Any], int]:
        # Nearly all of a large file is lists of numbers, which the standard parser reads faster.
        if flat := _flat_list(self._text, position):
            with suppress(ValueError):
                return json.loads(f"[{flat[0][1:-1].rstrip().removesuffix(',')}]"), flat.end()
        items = []
        position = self.skip(position + 1)
        while not self._text.startswith("]", position):
            item, position = self.value(position, depth)
            items.append(item)
            position = self._next(position, "]")
        return items, position + 1

    def _next(self, position: int, closer: str) -> int:
        """The position of the next item, or of the closing bracket."""
        separator = _separator(self._text, position)
        assert separator
        if not separator[1] and not self._text.startswith(closer, separator.end()):
            raise self.expected(f"',' or '{closer}'", separator.end())
        return separator.end()

    def _string(self, quoted: str, position: int) -> str:
        body = quoted[1:-1]
        if "\\" not in body:
            return body
        try:
            return str(json.loads(f'"{_escape.sub(_standard_escape, body)}"', strict=False))
        except ValueError:
            raise self._error("this string has a wrong escape sequence", position) from None

    def expected(self, what: str, position: int) -> UnusableError:
        rest = self._text[position : position + 20].partition("\n")[0]
        if position >= len(self._text):
            return self._error(f"expected {what}, but the file ends: is it truncated?", position)
        if rest[0] in "\"'" and not _atom(self._text, position):
            return self._error("this string is not closed on its line", position)
        return self._error(f"expected {what}, found {rest!r}", position)

    def _error(self, message: str, position: int) -> UnusableError:
        line = self._text.count("\n", 0, position) + 1
        column = position - self._text.rfind("\n", 0, position)
        return malformed("syntax", message, place=f"line {line}, column {column}")


def _standard_escape(match: re.Match[str]) -> str:
    escape = match[0]
    if escape.startswith("\\x") and len(escape) > 2:
        return json.dumps(bytes.fromhex(escape.replace("\\x", "")).decode())[1:-1]
    return {'"': '\\"', "\\'": "'"}.get(escape, escape)
