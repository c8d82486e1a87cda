"""A run's tensors as files, and as lines of text."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tosakit.cli.subject import Subject
from tosakit.errors import printable
from tosakit.files import require_distinct, resolved
from tosakit.formats.arrays import write_array
from tosakit.formats.dumps import TensorStems
from tosakit.formats.tensor_files import write_tensor
from tosakit.ir.types import format_shape
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array
from tosakit.reference.interpreter import Observer
from tosakit.runtime.model import Model, TosaModel

_MOST_VALUES_SHOWN = 8


def write_outputs(subject: Subject, outputs: Mapping[str, Array], folder: Path) -> None:
    """Write a test's `ofm_file`s, or each output of a graph as `folder/<name>.npy`."""
    if subject.test:
        require_distinct(subject.test.result_files(folder).values(), subject.files)
        subject.test.write_outputs(subject.model.graph, outputs, folder)
        return
    stems = TensorStems(subject.model.tensors, outputs)
    paths = {name: folder / f"{stems[name]}.npy" for name in outputs}
    require_distinct(paths.values(), subject.files)
    for name, path in paths.items():
        _write(subject.model, name, outputs[name], path)


def dumper(subject: Subject, folder: Path) -> Observer:
    """An observer that writes each tensor to `folder/<name>.npy`."""
    model = subject.model
    stems = TensorStems(model.tensors, model.tensors)

    def dump(name: str, array: Array) -> None:
        path = folder / f"{stems[name]}.npy"
        if name in subject.input_files and resolved(subject.input_files[name]) == resolved(path):
            return  # it came from an earlier dump
        require_distinct([path], subject.files)
        _write(model, name, array, path)

    return dump


def _write(model: Model, name: str, array: Array, path: Path) -> None:
    if isinstance(model, TosaModel):
        write_tensor(path, array, model.tensors[name].type)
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
