"""How often a classifier is right."""

from dataclasses import dataclass

import numpy as np

from tosakit.numerics.dtypes import Array

_RUNNERS_UP = 5


def prediction(scores: Array) -> int:
    """The first class with the highest score, or -1 if one is NaN. One number is itself a class."""
    if scores.size == 1:
        return int(scores.item())
    return -1 if np.isnan(scores.astype(float)).any() else int(scores.argmax())


@dataclass(slots=True)
class LabelAccuracy:
    """Of equal scores the first ranks highest, as with ARGMAX."""

    samples: int = 0
    top_1: int = 0
    top_5: int = 0
    classes: int = 0

    def count(self, scores: Array, label: int) -> None:
        values, predicted = scores.ravel().astype(float), prediction(scores)
        self.samples += 1
        self.classes = values.size
        self.top_1 += predicted == label
        if predicted >= 0 and values.size > _RUNNERS_UP:
            ahead = (values[:label] >= values[label]).sum() + (values[label:] > values[label]).sum()
            self.top_5 += int(ahead) < _RUNNERS_UP

    def __str__(self) -> str:
        counts = {1: self.top_1} | ({5: self.top_5} if self.classes > _RUNNERS_UP else {})
        return "\n".join(
            f"top-{rank}: {count / self.samples:.1%} ({count:,} of {self.samples:,})"
            for rank, count in counts.items()
        )
