"""Profiles, extensions and levels."""

from dataclasses import dataclass

from tosakit.errors import malformed

INT = frozenset({"PRO-INT"})
FP = frozenset({"PRO-FP"})
ANY_PROFILE = INT | FP

EXTENSIONS = frozenset(
    f"EXT-{name}"
    for name in (
        *("INT4", "INT16", "BF16", "FP8E4M3", "FP8E5M2", "FFT", "VARIABLE", "CONTROLFLOW"),
        *("DYNAMIC", "DOUBLEROUND", "INEXACTROUND", "INT64", "SHAPE", "ARGMIN", "MXFP-CONV"),
        *("MX-COMMON", "MX-FP4E2M1", "MX-FP6E2M3", "MX-FP6E3M2", "MX-FP8E4M3", "MX-FP8E5M2"),
        "MX-INT8",
    )
)


@dataclass(frozen=True, slots=True)
class Needs:
    """What an implementation must have: any one of the profiles, and all of the extensions."""

    profiles: frozenset[str] = ANY_PROFILE
    extensions: frozenset[str] = frozenset()

    def plus(self, *extensions: str) -> "Needs":
        return Needs(self.profiles, self.extensions.union(extensions))


@dataclass(frozen=True, slots=True)
class Level:
    """The greatest arguments that an implementation of a level must take."""

    name: str
    rank: int
    kernel: int
    stride: int
    scale: int
    tensor_bytes: int
    nesting: int
    list_size: int
    shape_length: int


NO_LEVEL = Level("none", 32, 2**31 - 1, 2**31 - 1, 2048, 2**63 - 1, 256, 256, 64)
LEVEL_8K = Level("8k", 6, 8192, 8192, 256, 2**31 - 1, 6, 64, 16)


def parse_level(text: str) -> Level:
    """The level named `none` or `8k` (Arm's tools say `EIGHTK`), in either case."""
    levels = {"none": NO_LEVEL, "8k": LEVEL_8K, "eightk": LEVEL_8K}
    if (level := levels.get(str(text).lower())) is None:
        raise malformed("option", f"unknown level {text!r}; the levels are none and 8k")
    return level


def parse_profile(text: str) -> str:
    """The specification's name for `int`, `pro-fp` or `tosa-pro-int`."""
    return _parse_name(text, "PRO-", ANY_PROFILE, "profile")


def parse_extension(text: str) -> str:
    """The specification's name for `int16`, `ext-bf16` or `tosa-ext-fft`."""
    return _parse_name(text, "EXT-", EXTENSIONS, "extension")


def _parse_name(text: str, prefix: str, known: frozenset[str], noun: str) -> str:
    name = prefix + text.upper().replace("_", "-").removeprefix("TOSA-").removeprefix(prefix)
    if name not in known:
        choices = ", ".join(sorted(known))
        raise malformed("option", f"unknown {noun} {text!r}; the {noun}s are {choices}")
    return name
