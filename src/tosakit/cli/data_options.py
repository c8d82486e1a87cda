"""The options that name a data set and its labels, and say how its samples are prepared."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tosakit.cli import options
from tosakit.datasets.preparation import RESAMPLINGS, PictureOptions, Preparation
from tosakit.errors import naming, printable

if TYPE_CHECKING:
    from tosakit.datasets.labels import Labels
    from tosakit.datasets.sets import DataSet
    from tosakit.runtime.model import TensorInfo


@dataclass(frozen=True, slots=True)
class DataArguments:
    path: Path
    preparation: Preparation
    label_file: Path | None = None
    class_file: Path | None = None
    label_offset: int = 0

    def open(self, ports: Sequence["TensorInfo"], excluded: Collection[Path] = ()) -> "DataSet":
        """Also prints any notices."""
        from tosakit.datasets.sets import open_set

        others = [*excluded, *filter(None, (self.label_file, self.class_file))]
        data = open_set(self.path, ports, self.preparation, others)
        for notice in data.notices:
            click.echo(f"note: {printable(notice)}", err=True)
        return data

    def labels(self, data: "DataSet", outputs: Sequence["TensorInfo"]) -> "Labels | None":
        """From the file, or else from the set's folders."""
        from tosakit.datasets.labels import folder_labels, read_classes, read_labels

        classes = None
        if self.class_file:
            classes = read_classes(self.class_file, outputs, self.label_offset)
        if self.label_file:
            return read_labels(self.label_file, data, classes).shifted(self.label_offset)
        with naming(self.class_file):
            labels = folder_labels(data, classes)
        if labels is None and (self.class_file or self.label_offset):
            raise click.UsageError("--classes and --label-offset need --labels or class folders")
        return labels and labels.shifted(self.label_offset)


def _numbers(
    context: click.Context, option: click.Parameter, text: str | None
) -> tuple[float, ...]:
    """Such as `0.5`, `0.485,0.456,0.406` or `1/255`."""
    if text is None:
        return ()
    from fractions import Fraction

    words = re.findall(r"[^\s,;()\[\]]+", text)
    try:
        numbers = tuple(float(Fraction(word) if "/" in word else word) for word in words)
    except (ValueError, ArithmeticError):
        numbers = ()
    if not (numbers and all(abs(each) < 1e30 for each in numbers)):
        raise click.BadParameter(f"{text!r} is not a list of numbers such as 0.5,0.25,1/255")
    if option.name == "std" and any(abs(each) < 1e-30 for each in numbers):
        raise click.BadParameter("it cannot be 0")
    return numbers


def _input_scale(
    context: click.Context, option: click.Parameter, text: str | None
) -> tuple[float, int] | None:
    if text is None:
        return None
    scale, zero_point, *rest = (*_numbers(context, option, text), 0.0)
    if scale < 1e-30 or zero_point != math.floor(zero_point) or len(rest) > 1:
        raise click.BadParameter(f"{text!r} is not a scale and a zero point, such as 0.0078,-1")
    return scale, int(zero_point)


def _resize(context: click.Context, option: click.Parameter, text: str) -> str | int:
    if not re.fullmatch(r"crop|stretch|[1-9][0-9]{0,4}", text.lower()):
        raise click.BadParameter(f"{text!r} is not crop, stretch or a number of pixels")
    return int(text) if text.isdigit() else text.lower()


_OPTIONS = (
    click.option(
        "--data",
        metavar="SET",
        type=options.FILE,
        help="A .npy or .npz file with a first axis of samples, or a folder with a file for each.",
    ),
    click.option(
        "--labels",
        "label_file",
        metavar="FILE",
        type=options.FILE,
        help="The class of each sample, as .npy, text or CSV.",
    ),
    click.option(
        "--classes",
        "class_file",
        metavar="FILE",
        type=options.FILE,
        help="The names of the classes, one on each line.",
    ),
    click.option(
        "--label-offset",
        metavar="N",
        type=click.IntRange(-(1 << 31), 1 << 31),
        default=0,
        help="Add this to each label.",
    ),
    click.option(
        "--input-scale",
        metavar="SCALE[,ZERO_POINT]",
        callback=_input_scale,
        help="Quantise float samples with this.  [default: the model's]",
    ),
    click.option(
        "--resize",
        metavar="[crop|stretch|N]",
        default="crop",
        callback=_resize,
        help="How pictures get the input's size. N is the shorter side before the centre is cut.",
    ),
    click.option(
        "--resample",
        type=click.Choice(RESAMPLINGS, case_sensitive=False),
        default=RESAMPLINGS[0],
        show_default=True,
        help="The filter for resizing.",
    ),
    click.option(
        "--mean", metavar="R,G,B", callback=_numbers, help="Take this from pixels of 0 to 1."
    ),
    click.option("--std", metavar="R,G,B", callback=_numbers, help="Then divide them by this."),
    click.option("--bgr", is_flag=True, help="Put blue first."),
)


def with_data(callback: Callable[..., int | None]) -> Callable[..., int | None]:
    """Adds the options. They arrive as one argument, `data`, which is None without `--data`."""

    @wraps(callback)
    def gather(data: Path | None, input_scale: Any, **values: Any) -> int | None:
        pictures = PictureOptions(*(values.pop(field.name) for field in fields(PictureOptions)))
        labels = (values.pop(name) for name in ("label_file", "class_file", "label_offset"))
        given = DataArguments(data or Path(), Preparation(pictures, input_scale), *labels)
        if data is None and given != DataArguments(Path(), Preparation()):
            raise click.UsageError("the options for labels and samples go with --data SET")
        return callback(data=data and given, **values)

    decorated: Callable[..., int | None] = gather
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
