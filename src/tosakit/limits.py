"""Limits on what a file may ask for: far above real use, and set by the environment."""

import os
from dataclasses import dataclass

from tosakit.errors import malformed, unsupported

_GIB = 1 << 30


@dataclass(frozen=True, slots=True)
class Limit:
    """One limit. As an environment variable it reaches Python callers and workers alike."""

    variable: str
    default: int

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable)
        if not text:
            return self.default
        if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) > 0):
            raise malformed("option", f"{self.variable} is {text!r}; it must be a positive integer")
        return int(text)

    def enforce(self, amount: int, what: str, file: object = None) -> None:
        """Refuse an amount that is past the limit. `what` names it: "the size of 'x' in bytes"."""
        if amount > self.value:
            facts = f"{what} is {amount:,}, past the limit of {self.value:,}"
            raise unsupported("limit", f"{facts}; {self.variable} sets it", file=file)


FILE_BYTES = Limit("TOSAKIT_MAX_FILE_BYTES", 64 * _GIB)
TEXT_BYTES = Limit("TOSAKIT_MAX_TEXT_BYTES", _GIB)
"""For text, which is parsed in memory, and for a pipe, whose length is not known."""
NESTING = Limit("TOSAKIT_MAX_NESTING", 48)
RANK = Limit("TOSAKIT_MAX_RANK", 32)
OPERATORS = Limit("TOSAKIT_MAX_OPERATORS", 1_000_000)
TENSOR_BYTES = Limit("TOSAKIT_MAX_TENSOR_BYTES", 4 * _GIB)
"""For a tensor that has to be allocated. A constant lies in its file."""
KEPT_BYTES = Limit("TOSAKIT_MAX_KEPT_BYTES", _GIB // 2)
"""For the graphs that `compat.run` keeps prepared. One that is larger still runs."""
LOOP_TURNS = Limit("TOSAKIT_MAX_LOOP_TURNS", 1_000_000)
