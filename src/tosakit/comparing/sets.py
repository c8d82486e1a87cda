"""The samples of a data set, in an order whose first few come from all over the set."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from tosakit.comparing.samples import LabelledSample
from tosakit.datasets.labels import Labels
from tosakit.datasets.preparation import Preparation
from tosakit.datasets.sets import DataSet, Ports
from tosakit.errors import UnusableError
from tosakit.numerics.dtypes import Array

_PASSES = (4, 16, 64, 256)
"""How many samples have been taken after each pass over the set."""


def spread_samples(
    data: DataSet,
    ports: Ports,
    preparation: Preparation,
    fixed: Mapping[str, Array],
    labels: Labels | None,
    on_error: Callable[[UnusableError], None],
) -> Iterator[LabelledSample]:
    """Layers are measured on the first samples, and a set is often sorted by class.

    If no sample can be read, the first one's error is raised.
    """
    errors = []
    for indices in _passes(len(data)):
        for sample in data.samples(indices):
            index = sample.index
            try:
                inputs = {**fixed, **sample.inputs(ports, preparation)}
            except UnusableError as error:
                errors.append(type(error)(*error.diagnostics))  # without its frames
                on_error(error)
                continue
            label = int(labels.values[index]) if labels else None
            yield LabelledSample(f"sample {data.name(index)}", inputs, label, index)
    if len(errors) == len(data):
        raise errors[0]


def _passes(count: int) -> Iterator[Iterable[int]]:
    taken = set[int]()
    for size in _PASSES:
        indices = {at * count // size for at in range(size if count else 0)} - taken
        taken |= indices
        yield sorted(indices)
    yield (index for index in range(count) if index not in taken)
