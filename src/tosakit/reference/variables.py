"""What a graph keeps from one run to the next."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from tosakit.numerics.dtypes import Array

_T = TypeVar("_T")


class VariableState(dict[str, Array]):
    """The values of the variables that have been written."""

    put_back: Callable[[], None] | None = None
    """Set by a run that changes values where they lie, and undoes that."""

    def assign(self, values: Mapping[str, Array]) -> None:
        """Hold these values and no others."""
        self.clear()
        self.update(values)

    def all_or_nothing(self, run: Callable[[], _T]) -> _T:
        """What `run` gives. If it fails or is interrupted, it changes no variable."""
        before, self.put_back = dict(self), None
        try:
            return run()
        except BaseException:
            if self.put_back:
                self.put_back()
            self.assign(before)
            raise
