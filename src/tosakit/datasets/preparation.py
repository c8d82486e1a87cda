"""What a user may say about how samples become a model's inputs."""

from dataclasses import dataclass, field

RESAMPLINGS = ("bilinear", "bicubic", "nearest")


@dataclass(frozen=True, slots=True)
class PictureOptions:
    resize: str | int = "crop"
    """`stretch`; `crop` to cover the input and take the centre; or the shorter side before that."""
    resample: str = RESAMPLINGS[0]
    mean: tuple[float, ...] = ()
    """Of values from 0 to 1: one for all channels, or one for each in the model's order."""
    std: tuple[float, ...] = ()
    bgr: bool = False


@dataclass(frozen=True, slots=True)
class Preparation:
    pictures: PictureOptions = field(default_factory=PictureOptions)
    input_scale: tuple[float, int] | None = None
    """A scale and a zero point for integer inputs, in place of the model's."""
