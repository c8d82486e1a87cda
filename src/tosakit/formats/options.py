"""What a user may say about how a file is to be read."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """The keywords of `tosakit.load`."""

    tosa_version: str | None = None
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
