"""A small picture of where a tensor's errors lie."""

import base64
import math
import struct
import zlib
from typing import Any

import numpy as np

from tosakit.ir.types import Shape
from tosakit.numerics.dtypes import Array

_MOST_CELLS = {"rows": 96, "columns": 128}

LEVELS = (
    ("#eef1f5", "no error"),
    ("#b5d3ea", "within the bound"),
    ("#fdc66b", "up to twice the bound"),
    ("#f68a3c", "up to 10 times"),
    ("#d9412b", "up to 1,000 times"),
    ("#7a0f24", "more, or none was allowed"),
)
_LEVEL_TOPS = (0, 1, 2, 10, 1000)


def heat_map(severity: Array) -> dict[str, Any]:
    """A PNG image as a data URL, its size, and a caption for its axes.

    `severity` is each element's error over its bound. A cell shows the worst of its elements.
    """
    plane, caption = _plane(severity)
    for axis, (noun, most) in enumerate(_MOST_CELLS.items()):
        step = math.ceil(plane.shape[axis] / most)
        plane = np.maximum.reduceat(plane, np.arange(0, plane.shape[axis], step), axis)
        if step > 1:
            caption += f"; {step} {noun} to a cell"
    image = _png(np.searchsorted(_LEVEL_TOPS, plane).astype(np.uint8))
    url = f"data:image/png;base64,{base64.b64encode(image).decode()}"
    return {"image": url, "rows": plane.shape[0], "columns": plane.shape[1], "caption": caption}


def _plane(severity: Array) -> tuple[Array, str]:
    down, across = _axes(severity.shape)
    others = tuple(axis for axis in range(severity.ndim) if axis not in (down, across))
    caption = "one element" if across is None else f"across: axis {across}"
    if down is not None:
        caption = f"down: axis {down}; {caption}"
    if folded := [str(axis) for axis in others if severity.shape[axis] > 1]:
        caption += f"; worst over axis {' and '.join(folded)}"
    return np.atleast_2d(severity.max(others)), caption


def _axes(shape: Shape) -> tuple[int | None, int | None]:
    """An image's height and width, and otherwise the two longest axes."""
    if len(shape) == 4 and min(shape[1:3]) > 1:
        return 1, 2
    longest = sorted((axis for axis, size in enumerate(shape) if size > 1), key=shape.__getitem__)
    if len(longest) < 2:
        return None, longest[0] if longest else None
    return min(longest[-2:]), max(longest[-2:])


def _png(levels: Array) -> bytes:
    height, width = levels.shape
    chunks = (
        (b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0)),  # a byte a pixel, indexed
        (b"PLTE", bytes.fromhex("".join(colour[1:] for colour, _ in LEVELS))),
        (b"IDAT", zlib.compress(np.pad(levels, ((0, 0), (1, 0))).tobytes())),  # no row is filtered
        (b"IEND", b""),
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks
    )
