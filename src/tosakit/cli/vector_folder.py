"""A folder of tensors in the format that `--format` names, with a manifest."""

import json
from collections.abc import Collection, Iterable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosakit.cli.options import VectorFormat
from tosakit.files import atomic_write, require_distinct
from tosakit.formats.c_header import header_lines, identifier
from tosakit.formats.dumps import TensorStems
from tosakit.formats.packing import pack
from tosakit.formats.tensor_files import scale_path, write_tensor
from tosakit.formats.vectors import carrier, hex_lines
from tosakit.ir.graph import CONSTANT_OPERATORS, Graph, unused_name
from tosakit.numerics import block_scale
from tosakit.numerics.dtypes import Array, DType
from tosakit.runtime.model import Model, TensorInfo, TosaModel

if TYPE_CHECKING:
    from tosakit.testgen.generated_test import GeneratedTest

MANIFEST_NAME = "manifest.json"

_SUFFIXES = {"bin": ".bin", "hex": ".hex", "c": ".h"}
_MANIFEST_VERSION = 1


class VectorFolder:
    """For tensors of `graph`, to which the model was bound. The files `read` are never replaced."""

    def __init__(
        self,
        folder: Path,
        model: Model,
        graph: Graph,
        form: VectorFormat,
        read: Collection[Path] = (),
    ) -> None:
        self._folder, self._model, self._main = folder, model, graph.main
        (self._form, self._word_bits), self._read = form, read
        self.is_npy = form.name == "npy"
        self._ports = {port.name: port for port in (*model.all_inputs, *model.outputs)}
        self._entries: list[dict[str, Any]] = []
        self._symbols: set[str] = set()
        require_distinct([folder / MANIFEST_NAME], read)

    def write(self, name: str, array: Array, path: Path, is_there: bool = False) -> None:
        """Write a tensor in place of the .npy file `path`. With that format it is only listed."""
        path = self.path_for(path)
        entry, tensor = self._enter(name, array, path), self._main.tensors.get(name)
        if self.is_npy or is_there:
            return
        array = self._as_in_source(name, array)
        if tensor and tensor.type.scale:
            array, scales = block_scale.split(array, tensor.type.scale.size)
            stored = self._store(f"{name}_scale", scales, tensor.type.scale.dtype, scale_path(path))
            entry["block_scales"] = stored
        entry |= self._store(name, array, self._dtype(name, array), path)

    def path_for(self, path: Path) -> Path:
        return path if self.is_npy else path.with_suffix(_SUFFIXES[self._form])

    def _enter(self, name: str, array: Array, path: Path) -> dict[str, Any]:
        main, port = self._main, self._ports.get(name)
        tensor, node = main.tensors.get(name), main.producers.get(name)
        source = tensor and self._model.source_of(tensor)
        coded = port if port and port.scale is not None else source
        zero_point = coded.zero_point if coded else None
        if zero_point is not None and coded is source and source and source.is_offset:
            zero_point -= 1 << 8 * array.itemsize - 1
        self._entries.append(
            {
                "order": len(self._entries),
                "name": name,
                "file": path.relative_to(self._folder).as_posix(),
                "operator": node.op if node else None,
                "shape": list(array.shape),
                "type": port.element if port else main.tensors[name].type.element,
                "scale": coded.scale if coded else None,
                "zero_point": zero_point,
                "constant": bool(node and node.op in CONSTANT_OPERATORS),
                "input": _has(self._model.all_inputs, name),
                "output": _has(self._model.outputs, name),
            }
        )
        return self._entries[-1]

    def close(self) -> None:
        """Write the manifest, if there is anything to list."""
        manifest = {"version": _MANIFEST_VERSION, "format": self._form, "tensors": self._entries}
        if self._entries:
            with atomic_write(self._folder / MANIFEST_NAME) as file:
                file.write(f"{json.dumps(manifest, indent=1)}\n".encode())

    def _as_in_source(self, name: str, array: Array) -> Array:
        """An input or output has its own format's type, however TOSA holds it."""
        port = self._ports.get(name)
        if port is None or port.tosa_type or array.dtype == port.dtype:
            return array
        is_same_bits = port.dtype.kind == "u" and port.dtype.itemsize == array.itemsize
        return array.view(port.dtype) if is_same_bits else array.astype(port.dtype)

    def _dtype(self, name: str, array: Array) -> DType:
        port = self._ports.get(name)
        if port and not port.tosa_type:
            return carrier(array.dtype)
        return self._main.tensors[name].type.dtype

    def _store(self, name: str, array: Array, dtype: DType, path: Path) -> dict[str, Any]:
        require_distinct([path], self._read)
        facts: dict[str, Any] = {"file": path.relative_to(self._folder).as_posix()}
        facts["element_bits"] = dtype.bits
        with atomic_write(path) as file:
            if self._form == "c":
                symbol = unused_name(identifier(path.stem), self._symbols)
                self._symbols.add(symbol)
                facts["symbol"] = f"tensor_{symbol}"
                file.writelines(header_lines(name, symbol, array, dtype))
            elif self._form == "hex":
                facts["word_bits"] = self._word_bits or dtype.bits
                file.writelines(hex_lines(array.view(dtype.numpy), dtype, self._word_bits))
            else:
                file.write(pack(array.view(dtype.numpy), dtype).data)
        return facts


def write_test_vectors(test: "GeneratedTest", folder: Path, form: VectorFormat) -> None:
    """The inputs, constants and results of a test that has been stored in the folder."""
    example, outputs = test.example, test.run.outputs if test.run else {}
    tensors = example.graph.main.tensors
    constants = {name: x for name, x in example.sources.items() if name not in example.inputs}
    with closing(VectorFolder(folder, TosaModel(example.graph), example.graph, form)) as vectors:
        for number, (name, array) in enumerate(example.inputs.items()):
            vectors.write(name, array, folder / f"input-{number}.npy")
        for name, stem in TensorStems(tensors, constants).items():
            path = folder / f"constant-{stem}.npy"
            if vectors.is_npy:
                write_tensor(path, constants[name], tensors[name].type)
            vectors.write(name, constants[name], path)
        for name, stem in TensorStems(tensors, outputs).items():
            vectors.write(name, outputs[name], folder / f"expected-{stem}.npy")


def _has(ports: Iterable[TensorInfo], name: str) -> bool:
    return any(port.name == name for port in ports)
