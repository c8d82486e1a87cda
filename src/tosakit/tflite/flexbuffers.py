"""The options of custom operators."""

from tosakit.symbolic.errors import Malformed

_SIGNED, _UNSIGNED, _MAP, _BOOL = 1, 2, 9, 26


def whole_numbers(data: bytes) -> dict[str, int]:
    """Those of a FlexBuffers map, whose root is at the end and whose offsets lead backwards."""

    def number(position: int, width: int, signed: bool = False) -> int:
        if width not in (1, 2, 4, 8) or not 0 <= position <= len(data) - width:
            raise Malformed("its options are not a FlexBuffers map")
        return int.from_bytes(data[position : position + width], "little", signed=signed)

    def target(position: int, width: int) -> int:
        return position - number(position, width)

    if not data:
        return {}
    root_width, packed = number(len(data) - 1, 1), number(len(data) - 2, 1)
    values, width = target(len(data) - 2 - root_width, root_width), 1 << (packed & 3)
    count = number(values - width, width) if packed >> 2 == _MAP else 0
    keys, key_width = target(values - 3 * width, width), number(values - 2 * width, width)
    found = {}
    for at in range(count):
        if (kind := number(values + count * width + at, 1) >> 2) in (_SIGNED, _UNSIGNED, _BOOL):
            start = target(keys + at * key_width, key_width)
            key = data[start : start + 64].partition(b"\0")[0].decode("latin-1")
            found[key] = number(values + at * width, width, kind == _SIGNED)
    return found
