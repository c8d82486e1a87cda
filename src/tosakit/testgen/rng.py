"""Seeded choices."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from tosakit.errors import Kind, TosaError
from tosakit.validate.target import COMPILE_TIME_CONSTANT, EXTENSION, PROFILE

_BEYOND_THE_TARGET = (COMPILE_TIME_CONSTANT.id, EXTENSION.id, PROFILE.id)

T = TypeVar("T")


class Unfit(Exception):
    """The choices made so far cannot give what was asked for. Others may."""


class Undefined(Unfit):
    """The data that was drawn breaks a REQUIRE, or the sizes a level."""


@contextmanager
def drawing() -> Iterator[None]:
    """Tell bad luck from a bug. What a recipe makes is never invalid, nor refused by tosakit."""
    try:
        yield
    except TosaError as error:
        problems = [each for each in error.diagnostics if each.rule not in _BEYOND_THE_TARGET]
        if any(each.kind is not Kind.UNPREDICTABLE for each in problems):
            raise AssertionError(f"a generated test is refused: {error}") from error
        raise (Undefined if problems else Unfit)(str(error)) from error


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
