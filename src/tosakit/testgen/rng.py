"""Seeded choices."""

import random
from typing import TypeVar

import numpy as np

T = TypeVar("T")


class Unfit(Exception):
    """The choices made so far cannot give what was asked for. Others may."""


class Rng(random.Random):
    """Random choices, and in `arrays` random data, that depend only on the words of the seed."""

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self.arrays = np.random.default_rng(self.getrandbits(64))

    def pick(self, *choices: T) -> T:
        """One of the choices. Give one twice to make it likelier."""
        if not choices:
            raise Unfit
        return self.choice(choices)

    def chance(self, probability: float) -> bool:
        return self.random() < probability
