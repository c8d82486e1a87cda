"""Taking the weights out of a binary model before protobuf parses it, so that none is copied."""

from collections.abc import Iterator

_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9  # field numbers: of a model, a graph and a tensor
_VARINT, _SIZED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def without_weights(model: memoryview) -> tuple[bytes, list[memoryview | None]]:
    """The model without its initializers' raw data, and that data for each initializer in turn.

    Raises:
        ValueError: The bytes are not a whole protobuf message. The text says where.
    """
    weights: list[memoryview | None] = []

    def copy(start: int, end: int, path: tuple[int, ...]) -> bytes:
        parts: list[bytes | memoryview] = []
        if path == (_RAW_DATA,):
            weights.append(None)
        for key, first, content, last in _fields(model, start, end):
            if key != path[0] << 3 | _SIZED:
                parts.append(model[first:last])
            elif len(path) == 1:
                weights[-1] = model[content:last]
            else:
                inner = copy(content, last, path[1:])
                parts += [_encoded(key), _encoded(len(inner)), inner]
        return b"".join(parts)

    return copy(0, len(model), (_GRAPH, _INITIALIZER, _RAW_DATA)), weights


def _fields(data: memoryview, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field's key, its start, the start of its content, and its end."""
    while at < end:
        key, content = _varint(data, at, end)
        if key & 7 == _VARINT:
            last = _varint(data, content, end)[1]
        elif key & 7 == _SIZED:
            size, content = _varint(data, content, end)
            last = content + size
        elif key & 7 in _FIXED_SIZES:
            last = content + _FIXED_SIZES[key & 7]
        else:
            raise ValueError(f"byte {at} does not start a field")
        if last > end:
            raise ValueError(f"the field at byte {at} runs to byte {last}, past the end at {end}")
        yield key, at, content, last
        at = last


def _varint(data: memoryview, start: int, end: int) -> tuple[int, int]:
    number = 0
    for at in range(start, min(end, start + 10)):
        number |= (data[at] & 0x7F) << 7 * (at - start)
        if data[at] < 0x80:
            return number, at + 1
    raise ValueError(f"the number at byte {start} does not end")


def _encoded(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
