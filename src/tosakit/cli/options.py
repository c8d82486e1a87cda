"""Options that several commands share."""

import math
import re
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple

import click

from tosakit.formats.options import MATCHES, ReadOptions

FILE = click.Path(path_type=Path, readable=False)
"""Any path. tosakit's own errors say what is wrong with it."""


class Real(click.FloatRange):
    """A range that NaN does not slip through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(number := super().convert(value, param, ctx)):
            self.fail("it must be a number, not NaN", param, ctx)
        return number


def _parse_shapes(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, tuple[int, ...]]:
    shapes = {}
    for text in texts:
        name, _, sizes = text.rpartition("=")
        if not name or not re.fullmatch(r"([0-9]{1,18}([x,][0-9]{1,18})*)?", sizes):
            raise click.BadParameter(f"{text!r} is not of the form NAME=1x3x224x224")
        shapes[name] = tuple(int(size) for size in re.findall(r"[0-9]+", sizes))
    return shapes


graph = click.argument("path", metavar="GRAPH", type=FILE)
_tosa_version = click.option(
    "--tosa-version", metavar="V", help="The version of an old binary that does not state it."
)
_shapes = click.option(
    "--shape",
    "shapes",
    metavar="NAME=1x3x224x224",
    multiple=True,
    callback=_parse_shapes,
    help="The shape of an input with dynamic dimensions.",
)
_entry = click.option(
    "--entry",
    metavar="NAME",
    help="The function, signature, method or delegate, if it has several.",
)
_match = click.option(
    "--match",
    type=click.Choice(MATCHES, case_sensitive=False),
    default=MATCHES[0],
    show_default=True,
    help="Whose reference kernels a TFLite model follows.",
)
inputs = click.option(
    "-i",
    "--input",
    "input_files",
    metavar="[NAME=]FILE",
    multiple=True,
    help="An input: .npy, .npz, JSON, .bin or .hex. Files without a name are taken in order.",
)
random_inputs = click.option(
    "--random-inputs",
    "seed",
    metavar="SEED",
    type=click.IntRange(min=0),
    help="Make up the inputs that are not given.",
)
engine = click.option(
    "--engine",
    type=click.Choice(["auto", "reference", "fast"]),
    default="auto",
    show_default=True,
    help="NumPy (reference), generated code (fast), or whichever pays (auto).",
)
threads = click.option(
    "--threads", metavar="N", type=click.IntRange(min=1), help="[default: one per core]"
)
profile = click.option(
    "--profile", metavar="P", multiple=True, help="PRO-INT or PRO-FP; may be repeated."
)
extension = click.option(
    "--extension", metavar="X", multiple=True, help="Such as EXT-INT16; may be repeated."
)
level = click.option(
    "--level", metavar="[none|8k]", default="none", show_default=True, help="The level to keep to."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
sut = click.option(
    "--sut",
    metavar="CMD",
    help="The system under test: a command, in which {desc}, {graph} and {out} are filled in.",
)
compiler_pass = click.option(
    "--pass",
    "compiler_pass",
    metavar="CMD",
    help="In place of --sut: a command that rewrites the MLIR file {graph} into {out}.",
)
timeout = click.option(
    "--timeout",
    metavar="SECONDS",
    type=Real(min=0, min_open=True),
    default=60.0,
    show_default=True,
    help="The time limit for one test.",
)
tolerance = click.option(
    "--tolerance",
    metavar="T",
    type=Real(min=0, max=1e6),
    help="The relative error allowed after several floating-point operators.  [default: by type]",
)
jobs = click.option(
    "-j",
    "--jobs",
    metavar="N",
    type=click.IntRange(min=1),
    help="How many tests run at once.  [default: 1 with --sut, else one per core]",
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on this Dask cluster, which must be trusted."
)


class VectorFormat(NamedTuple):
    name: str
    word_bits: int | None


def vector_format(callback: Callable[..., int | None]) -> Callable[..., int | None]:
    """Adds `--format` and `--word-bits`. They arrive as `form`, which is None without them."""

    @click.option(
        "--format",
        "form",
        type=click.Choice(["npy", "bin", "hex", "c"], case_sensitive=False),
        help="Write tensors as .npy, raw bytes, text for $readmemh or C headers, with a manifest.",
    )
    @click.option(
        "--word-bits",
        metavar="N",
        type=click.IntRange(4, 4096),
        help="Pack the elements of a hex file into words this wide.  [default: one element]",
    )
    @wraps(callback)
    def gather(form: str | None, word_bits: int | None, **values: Any) -> int | None:
        if word_bits and (form != "hex" or word_bits % 4):
            raise click.UsageError("--word-bits takes a multiple of 4, and goes with --format hex")
        return callback(form=VectorFormat(form, word_bits) if form else None, **values)

    return gather


def reading(callback: Callable[..., int | None]) -> Callable[..., int | None]:
    """Adds the options that say how a graph is read. They arrive as one argument, `reading`."""

    @_shapes
    @_entry
    @_match
    @_tosa_version
    @wraps(callback)
    def gather(**values: Any) -> int | None:
        given = {field.name: values.pop(field.name) for field in fields(ReadOptions)}
        return callback(reading=ReadOptions(**given), **values)

    return gather
