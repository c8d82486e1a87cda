"""A run's tensors as files, and as lines of text."""

from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tosakit.cli.subject import Subject
from tosakit.errors import printable
from tosakit.files import require_distinct, resolved
from tosakit.formats.arrays import write_array
from tosakit.formats.dumps import TensorStems
from tosakit.formats.tensor_files import scale_path, write_tensor
from tosakit.ir.types import format_shape
from tosakit.numerics.block_scale import real
from tosakit.numerics.dtypes import Array
from tosakit.reference.interpreter import Observer
from tosakit.runtime.model import Model, TosaModel

if TYPE_CHECKING:
    from tosakit.cli.vector_folder import VectorFolder

_MOST_VALUES_SHOWN = 8


def write_outputs(
    subject: Subject, outputs: Mapping[str, Array], folder: Path, vectors: "VectorFolder | None"
) -> None:
    """Write a test's `ofm_file`s, or each output of a graph as `folder/<name>.npy`, or vectors."""
    if subject.test:
        paths = subject.test.result_files(folder)
    else:
        stems = TensorStems(subject.model.tensors, outputs)
        paths = {name: folder / f"{stems[name]}.npy" for name in outputs}
    written = (_files_of(subject.model, name, path, vectors) for name, path in paths.items())
    require_distinct(chain.from_iterable(written), subject.files)
    if subject.test and (vectors is None or vectors.is_npy):
        subject.test.write_outputs(subject.model.graph, outputs, folder)
    elif vectors is None or vectors.is_npy:
        for name, path in paths.items():
            _write(subject.model, name, outputs[name], path)
    for name in outputs:
        if vectors and name in paths:
            vectors.write(name, outputs[name], paths[name])


def dumper(subject: Subject, folder: Path, vectors: "VectorFolder | None") -> Observer:
    """An observer that writes each tensor to `folder/<name>.npy`, or as a vector."""
    model, read = subject.model, subject.files
    stems = TensorStems(model.tensors, model.tensors)

    def dump(name: str, array: Array) -> None:
        path = folder / f"{stems[name]}.npy"
        path = vectors.path_for(path) if vectors else path
        source = subject.input_files.get(name)
        is_there = source is not None and resolved(source) == resolved(path)  # from an earlier dump
        if not is_there and (vectors is None or vectors.is_npy):
            require_distinct(_files_of(model, name, path, vectors), read)
            _write(model, name, array, path)
        if vectors:
            vectors.write(name, array, path, is_there)

    return dump


def _files_of(model: Model, name: str, path: Path, vectors: "VectorFolder | None") -> list[Path]:
    """Those that writing a tensor in place of the .npy file `path` makes."""
    path, tensor = vectors.path_for(path) if vectors else path, model.tensors.get(name)
    return [path, scale_path(path)] if tensor and tensor.type.scale else [path]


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
