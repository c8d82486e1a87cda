"""A picture as a model's input. Pillow reads and resizes it."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tosakit.datasets.preparation import PictureOptions
from tosakit.errors import malformed, missing_extra
from tosakit.files import explained
from tosakit.ir.types import DYNAMIC
from tosakit.limits import TENSOR_BYTES
from tosakit.numerics.dtypes import Array
from tosakit.runtime.model import TensorInfo

if TYPE_CHECKING:
    from PIL.Image import Image

PICTURE_SUFFIXES = (
    *(".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
)
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")  # none runs another program


def require_picture_input(port: TensorInfo, options: PictureOptions) -> None:
    """Refuse what would fail alike for every picture."""
    try:
        import PIL  # noqa: F401
    except ModuleNotFoundError as error:
        raise missing_extra("reading pictures", "images") from error
    height, width, channels, _ = _layout(port)
    for flag, numbers in (("--mean", options.mean), ("--std", options.std)):
        if len(numbers) not in (0, 1, channels):
            facts = f"{flag} has {len(numbers)} numbers, but {port.name!r} has {channels} channels"
            raise malformed("option", facts)
    if isinstance(options.resize, int) and options.resize < min(height, width):
        message = f"--resize {options.resize} is less than {port.name!r} takes, {port.type_text}"
        raise malformed("option", message)
    if _takes_pixels(port) and (options.mean or options.std):
        message = f"{port.name!r} takes {port.element} and has no scale for normalised pictures"
        raise malformed("option", f"{message}; give one with --input-scale")


def read_picture(path: Path, port: TensorInfo, options: PictureOptions) -> Array:
    """In the input's size and layout, without a batch axis: normalised floats, or else pixels."""
    height, width, channels, is_channels_first = _layout(port)
    picture = _resized(_decoded(path, "L" if channels == 1 else "RGB"), width, height, options)
    pixels: Array = np.atleast_3d(np.asarray(picture))[..., :: -1 if options.bgr else 1]
    if not _takes_pixels(port):
        mean, std = np.array(options.mean or 0, "f"), np.array(options.std or 1, "f")
        pixels = (pixels / np.float32(255) - mean) / std
    elif port.dtype == np.int8:
        pixels = (pixels ^ 0x80).view(np.int8)
    return pixels.transpose(2, 0, 1) if is_channels_first else pixels


def _takes_pixels(port: TensorInfo) -> bool:
    return port.dtype.kind in "iu" and port.scale is None


def _layout(port: TensorInfo) -> tuple[int, int, int, bool]:
    """The height, the width, the channels, and whether those come first."""
    if port.sizes is not None and len(port.sizes) in (3, 4):
        first, middle, last = port.sizes[-3:]
        if last in (1, 3):
            return first, middle, last, False
        if first in (1, 3):
            return middle, last, first, True
    facts = f"{port.name!r} is {port.type_text}, which is no picture of 1 or 3 channels"
    raise malformed("input-shape", facts, tensor=port.name)


def _decoded(path: Path, mode: str) -> "Image":
    from PIL import Image, ImageOps, UnidentifiedImageError

    with explained(path, "read"), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            picture = ImageOps.exif_transpose(Image.open(file, formats=_FORMATS))
            if picture.mode.startswith("I"):  # 16 bits, which `convert` would clip
                levels = np.rint(np.asarray(picture) / 257).clip(0, 255)
                picture = Image.fromarray(levels.astype(np.uint8))
            return picture.convert(mode)
        except UnidentifiedImageError:
            raise malformed("picture", "this is not a picture of a known kind") from None
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise malformed("picture", f"the picture cannot be decoded: {error}") from error


def _resized(picture: "Image", width: int, height: int, options: PictureOptions) -> "Image":
    """Sizes are rounded as torchvision's Resize and CenterCrop do. A dynamic side is not cut."""
    from PIL import Image

    size = picture.size
    if isinstance(options.resize, int):
        size = _scaled(size, options.resize, min(size))
    if options.resize == "stretch":
        size = size[0] if width == DYNAMIC else width, size[1] if height == DYNAMIC else height
    elif max(width, height) > 0 and (
        options.resize == "crop" or size[0] < width or size[1] < height
    ):
        is_width_tight = width * picture.height >= height * picture.width
        ratio = (width, picture.width) if is_width_tight else (height, picture.height)
        size = _scaled(picture.size, *ratio)
    TENSOR_BYTES.enforce(4 * size[0] * size[1], "the size in bytes of the resized picture")
    picture = picture.resize(size, Image.Resampling[options.resample.upper()])
    width, height = size[0] if width == DYNAMIC else width, size[1] if height == DYNAMIC else height
    left, top = round((size[0] - width) / 2), round((size[1] - height) / 2)
    return picture.crop((left, top, left + width, top + height))


def _scaled(size: tuple[int, int], new: int, old: int) -> tuple[int, int]:
    return max(size[0] * new // old, 1), max(size[1] * new // old, 1)
