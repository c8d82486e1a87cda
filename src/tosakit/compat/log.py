"""The log that Arm's debug options ask for."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from tosakit.errors import malformed, printable
from tosakit.files import explained

if TYPE_CHECKING:
    from tosakit.numerics.dtypes import Array
    from tosakit.reference.interpreter import Observer

_LEVELS = ("NONE", "INFO", "IFACE", "LOW", "MED", "HIGH")
_MASKS = ("NONE", "CONFIG", "GT", "OP", "ALL")
_FLOAT_FORMAT = re.compile(r"[-+ 0]?[0-9]{0,3}(\.[0-9]{1,3})?")


@dataclass(frozen=True, slots=True)
class LogSettings:
    """Where messages go, and whether each tensor is named there, or printed whole."""

    file: str | None
    level: str
    mask: str | None
    dump_intermediates: bool
    fp_format: str

    def __post_init__(self) -> None:
        for noun, word, known in (
            ("log level", self.level, _LEVELS),
            *(("debug mask", word, _MASKS) for word in self._masks),
        ):
            if word.upper() not in known:
                raise malformed("option", f"the {noun} {word!r} is not one of {', '.join(known)}")
        if not _FLOAT_FORMAT.fullmatch(self.fp_format):
            raise malformed("option", f"fp_format {self.fp_format!r} is not a format such as 0.5")

    @property
    def _masks(self) -> list[str]:
        return self.mask.upper().split(",") if self.mask else []

    @contextmanager
    def opened(self) -> Iterator[TextIO]:
        if not self.file:
            yield sys.stderr
            return
        with explained(self.file, "write"):
            stream = Path(self.file).open("w", 1, encoding="utf-8")  # noqa: SIM115
        with stream:
            yield stream

    def observer(self, stream: TextIO) -> "Observer | None":
        is_tracing = self.level.upper() != "NONE" and {"GT", "OP", "ALL"} & set(self._masks)
        if not (is_tracing or self.dump_intermediates):
            return None

        def log(name: str, array: "Array") -> None:
            print(f"{printable(name)}: {array.dtype.name}{list(array.shape)}", file=stream)
            if self.dump_intermediates:
                print(self._elements(array), file=stream)

        return log

    def _elements(self, array: "Array") -> str:
        import numpy as np

        from tosakit.numerics.block_scale import real

        values = array if array.dtype.kind in "biu" else real(array)
        style = f"%{self.fp_format}f"
        return np.array2string(
            values, threshold=sys.maxsize, formatter={"float_kind": lambda x: style % x}
        )
