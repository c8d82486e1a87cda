"""What a user may say about how a file is to be read."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tosakit.errors import malformed

MATCHES = ("litert", "micro")


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The keywords of `tosakit.load`."""

    tosa_version: str | None = None
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    entry: str | None = None
    match: str = MATCHES[0]

    def __post_init__(self) -> None:
        if self.match not in MATCHES:
            message = f"match is {self.match!r}; choose from {', '.join(MATCHES)}"
            raise malformed("option", message)
