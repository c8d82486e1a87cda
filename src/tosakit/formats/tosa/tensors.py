"""The tensors and shape values of a block, with their constant data left in the file."""

import math
from collections.abc import Callable

from tosakit.errors import Diagnostic, Kind, error_for, malformed
from tosakit.formats.flatbuffers.schema import Document
from tosakit.formats.packing import packed_size, unpack
from tosakit.formats.text import Buffer
from tosakit.formats.tosa.attributes import element_type
from tosakit.formats.tosa.layout import Layout
from tosakit.ir.graph import Constant, Tensor
from tosakit.ir.types import BlockScale, TensorType
from tosakit.limits import RANK
from tosakit.numerics import block_scale
from tosakit.numerics.dtypes import Array, DType


class TensorDecoder:
    """Raises `InvalidGraphError` for a declaration that a graph cannot hold."""

    def __init__(self, layout: Layout, file: memoryview | None) -> None:
        self._layout = layout
        self._file = file

    def shape_value(self, fields: Document) -> Tensor:
        name = fields.get("name", "")
        tensor_type = TensorType(DType.SHAPE, (fields.get("rank", 0),))
        return Tensor(name, tensor_type, self._constant(fields, tensor_type))

    def tensor(self, fields: Document) -> Tensor:
        name = fields.get("name", "")
        shape = fields.get("shape", ())
        RANK.enforce(len(shape), f"the rank of tensor {name!r}")
        tensor_type = TensorType(
            _element_type(fields, "type"), shape, _scale(fields), not fields.get("is_unranked")
        )
        variable = (fields.get("variable_name") or name) if fields.get("variable") else None
        return Tensor(name, tensor_type, self._constant(fields, tensor_type), variable)

    def _constant(self, fields: Document, of: TensorType) -> Constant | None:
        data = self._data(fields, "")
        if not (len(data) or of.size == 0) or min(of.shape, default=0) < 0:
            return None
        values = self._elements(fields, "data", data, of.dtype, of.shape)
        if of.scale is None:
            return Constant(values)
        block = of.scale.size
        if not of.shape or not of.shape[-1] or of.shape[-1] % block:
            return None  # no such tensor exists, which the checker will say
        scale_shape = (*of.shape[:-1], of.shape[-1] // block)
        scale_data = self._data(fields, "scale_")
        scales = self._elements(fields, "scale data", scale_data, of.scale.dtype, scale_shape)
        return Constant(lambda: block_scale.join(values(), scales()))

    def _data(self, fields: Document, prefix: str) -> Buffer:
        """Data lies within the FlatBuffer or, in files over 2 GB, after it."""
        offset, size = fields.get(f"{prefix}offset", 0), fields.get(f"{prefix}size", 0)
        if offset <= 1:
            data: Buffer = fields.get(f"{prefix}data", b"")
            return data
        name = fields.get("name")
        if self._file is None:
            message = f"the data of tensor {name!r} is in the binary that this text was made from"
            raise malformed("constant-data", f"{message}; give that file", tensor=name)
        if offset + size > len(self._file):
            message = (
                f"the file is truncated or damaged: the data of tensor {name!r} ends at byte "
                f"{offset + size} of {len(self._file)}"
            )
            raise malformed("truncated", message, tensor=name)
        return self._file[offset : offset + size]

    def _elements(
        self, fields: Document, what: str, data: Buffer, dtype: DType, shape: tuple[int, ...]
    ) -> Callable[[], Array]:
        count, bits = math.prod(shape), self._layout.stored_bits(dtype)
        if len(data) < packed_size(count, bits):
            name = fields.get("name")
            message = (
                f"the {what} of constant {name!r} is too short: {TensorType(dtype, shape)} takes "
                f"{packed_size(count, bits)} bytes, but there are {len(data)}"
            )
            raise malformed("constant-data", message, tensor=name)
        return lambda: unpack(data, dtype, count, bits).reshape(shape)


def _element_type(fields: Document, field: str) -> DType:
    dtype = element_type(fields.get(field))
    if dtype is None:
        raise _invalid(fields, f"has no known {field}: it is {fields.get(field, 'missing')}")
    return dtype


def _scale(fields: Document) -> BlockScale | None:
    block_shape = fields.get("block_shape", "UNKNOWN")
    if block_shape == fields.get("scale_type", "UNKNOWN") == "UNKNOWN":
        return None
    if block_shape != "BLOCK_SHAPE_32":
        raise _invalid(fields, f"has scales, so its block_shape must be 32, not {block_shape}")
    return BlockScale(_element_type(fields, "scale_type"))


def _invalid(fields: Document, fault: str) -> Exception:
    name = fields.get("name", "")
    return error_for(
        [Diagnostic(Kind.INVALID, "tensor-type", f"tensor {name!r} {fault}", tensor=name)]
    )
