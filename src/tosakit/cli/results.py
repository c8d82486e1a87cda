"""A run's tensors as files, and as lines of text."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tosakit.errors import printable
from tosakit.formats.arrays import write_array
from tosakit.formats.dumps import TensorStems
from tosakit.formats.tensor_files import write_tensor
from tosakit.ir.graph import Graph
from tosakit.ir.types import format_shape
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array
from tosakit.reference.interpreter import Observer

_MOST_VALUES_SHOWN = 8


def write_outputs(graph: Graph, outputs: Mapping[str, Array], folder: Path) -> None:
    """Write each output to `folder/<name>.npy`."""
    stems = TensorStems(graph, outputs)
    for name, array in outputs.items():
        _write(graph, name, array, folder / f"{stems[name]}.npy")


def dumper(graph: Graph, folder: Path) -> Observer:
    """An observer that writes each tensor to `folder/<name>.npy`."""
    stems = TensorStems(graph, graph.main.tensors)

    def dump(name: str, array: Array) -> None:
        _write(graph, name, array, folder / f"{stems[name]}.npy")

    return dump


def _write(graph: Graph, name: str, array: Array, path: Path) -> None:
    if graph.frontend is None:
        write_tensor(path, array, graph.main.tensors[name].type)
    else:
        write_array(path, array)


def summary(name: str, array: Array) -> str:
    """One line about a tensor: its values if they are few, otherwise their range."""
    dtype = "block-scaled" if array.dtype.names else array.dtype.name
    with np.errstate(all="ignore"):
        values = array if array.dtype.kind in "biu" else real(array)
        if values.size <= _MOST_VALUES_SHOWN:
            facts = " ".join(map(_number, values.ravel().tolist()))
        else:
            facts = _statistics(values)
    return f"{printable(name)}: {dtype}{format_shape(array.shape)}  {facts}"


def _statistics(values: Array) -> str:
    missing = int(np.isnan(values).sum()) if values.dtype.kind == "f" else 0
    if missing == values.size:
        return "all NaN"
    known = values[~np.isnan(values)] if missing else values
    low, high, mean = (_number(each.item()) for each in (known.min(), known.max(), known.mean()))
    return f"min {low}  max {high}  mean {mean}" + (f"  NaN {missing}" if missing else "")


def _number(value: float) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
