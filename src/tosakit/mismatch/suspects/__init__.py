"""The usual suspects. Importing a module registers its own, the likeliest first."""

from tosakit.mismatch.suspects import arithmetic, operands, sums  # noqa: F401
from tosakit.mismatch.suspects.registry import SUSPECTS, Suspect

__all__ = ["SUSPECTS", "Suspect"]
