"""Turning valid tests into negative ones. Importing a module registers its violators."""

import tosakit.reference.interpreter  # defines the last of the rules
import tosakit.validate.analysis  # noqa: F401
from tosakit.testgen.violators import arguments, signature, values, wiring  # noqa: F401
from tosakit.testgen.violators.registry import VIOLATORS, Violator

__all__ = ["VIOLATORS", "Violator"]
