"""The generations of TOSA."""

from enum import IntEnum
from typing import NamedTuple

from tosakit.errors import unsupported


class Version(IntEnum):
    """A generation of the specification with its own rules, in order of release."""

    V0_23 = 23
    V0_30 = 30
    V0_40 = 40
    V0_50 = 50
    V0_60 = 60
    V0_70 = 70
    V0_80 = 80
    V0_90 = 90
    V1_0_RC = 99
    V1_0 = 100
    V1_1 = 101

    def __str__(self) -> str:
        return self.name[1:].replace("_RC", "-rc").replace("_", ".")

    @classmethod
    def parse(cls, text: str) -> "Version":
        """The generation that a user means by `0.80`, `0.80.1`, `v1.0` or `1.0-rc`."""
        number, candidate, _ = str(text).lower().removeprefix("v").partition("rc")
        name = ".".join(number.rstrip("-.").split(".")[:2]) + ("-rc" if candidate else "")
        for version in cls:
            if str(version) == name:
                return version
        known = ", ".join(map(str, cls))
        raise unsupported("version", f"unknown TOSA version {text!r}; the known ones are {known}")


OLDEST = Version.V0_23
NEWEST = Version.V1_1


class Stamp(NamedTuple):
    """The version number that a file states."""

    major: int
    minor: int
    patch: int = 0
    draft: bool = False

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}{' draft' if self.draft else ''}"
