"""Which generation of TOSA a file belongs to: by its version number, or else by its layout."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tosakit.errors import Kind, UnusableError, malformed, unsupported
from tosakit.formats.flatbuffers.schema import Declarations, Document, Table
from tosakit.formats.tosa import layouts_0x, layouts_1x
from tosakit.formats.tosa.layout import VERSION_FIELDS, Layout
from tosakit.versions import NEWEST, OLDEST, Stamp, Version

_RELEASES = {
    (0, 23): layouts_0x.V0_23,
    (0, 30): layouts_0x.V0_30,
    (0, 40): layouts_0x.V0_40,
    (0, 50): layouts_0x.V0_50,
    (0, 60): layouts_0x.V0_60,
    (0, 70): layouts_0x.V0_70,
    (0, 80): layouts_0x.V0_80,
    (0, 90): layouts_0x.V0_90,
    (0, 100): layouts_0x.V1_0_RC,  # as its drafts were numbered
    (1, 0): layouts_1x.V1_0,
    (1, 1): layouts_1x.V1_1,
}
LAYOUTS = {layout.version: layout for layout in _RELEASES.values()}
STAMP_ONLY = Declarations({}, {}, {"Root": "version:Version", "Version": VERSION_FIELDS}).table(
    "Root"
)
_UNSTAMPED = [layout for version, layout in reversed(LAYOUTS.items()) if version <= Version.V0_60]
_ASK = "say which version it is with --tosa-version of run, check or convert"


@dataclass(frozen=True)
class TosaFile:
    """A file in either form."""

    read: Callable[[Table, bool], Document]
    """Its document under a root table. If strict, all that the schema lacks is an error."""
    is_text: bool
    has_identifier: bool = True
    from_python_writer: bool = False
    """Arm's Python writer made it. Its files of 0.23 are exactly those without an identifier."""


class Reading(NamedTuple):
    layout: Layout
    document: Document
    notices: tuple[str, ...] = ()


def read_stamp(source: TosaFile) -> Stamp | None:
    """The version number that a file states. Up to 0.60 a binary holds none."""
    fields = source.read(STAMP_ONLY, False).get("version", {})
    major, minor = fields.get("_major", 0), fields.get("_minor", -1)
    if major < 0 or minor < 0:
        return None
    draft = fields.get("_draft", (major, minor) >= (0, 70))
    return Stamp(major, minor, max(fields.get("_patch", 0), 0), draft)


def read_document(source: TosaFile, stamp: Stamp | None, version: Version | None) -> Reading:
    """The file, read by the layout that it was written in. `version` is the user's word on it."""
    if stamp is None:
        if version is None:
            return _read_unstamped(source)
        layouts = [LAYOUTS[version]]
    else:
        layouts = _layouts_for(stamp, source.is_text)
        if version is not None:
            layouts = [layout for layout in layouts if layout.version is version]
        if not layouts:
            raise malformed("version", f"the file states that it is TOSA {stamp}, not {version}")
    if len(layouts) > 1 and (reading := next(_fitting(source, layouts), None)):
        return reading
    usual = max(layouts, key=lambda layout: layout.version)
    return Reading(usual, source.read(usual.root, False))


def _layouts_for(stamp: Stamp, is_text: bool) -> list[Layout]:
    """The layouts that files with this number have, in the order in which to try them."""
    number = (stamp.major, stamp.minor)
    if not min(_RELEASES) <= number <= max(_RELEASES):
        age = "newer" if number > max(_RELEASES) else "older"
        message = f"TOSA {stamp} is {age} than those that tosakit reads, {OLDEST} to {NEWEST}"
        raise unsupported("version", message)
    if stamp == Stamp(1, 0, 0, draft=True):
        # Text names its operators and types, so 1.0 is as good wherever it can read them.
        both = [layouts_0x.V1_0_RC, layouts_1x.V1_0]
        return both[::-1] if is_text else both
    layouts = [next(layout for release, layout in _RELEASES.items() if release >= number)]
    if number == (0, 80) and is_text:
        layouts.append(layouts_0x.V0_80_0)
    if number < (1, 0) and (stamp.draft or number not in _RELEASES):
        # A draft lies somewhere between the release before it and its own.
        layouts += [layout for release, layout in _RELEASES.items() if release < number][-1:]
    return layouts


def _read_unstamped(source: TosaFile) -> Reading:
    if not source.has_identifier:
        return Reading(layouts_0x.V0_23, source.read(layouts_0x.V0_23.root, False))
    reading = next(_fitting(source, _UNSTAMPED), None)
    if reading is None:
        if not source.is_text:
            _raise_if_damaged(source)
        message = f"the file states no version, and has none of the layouts up to 0.60; {_ASK}"
        raise malformed("version", message)
    if reading.layout.version in (Version.V0_23, Version.V0_60):
        return reading
    if _tables(reading) and not source.from_python_writer:
        oldest = next(_fitting(source, [layouts_0x.V0_23]), reading)
        if _tables(oldest) != _tables(reading):
            raise malformed(
                "version",
                "the file states no version, and its TABLE holds other values in TOSA 0.23 than "
                f"in 0.30 to 0.50; {_ASK}",
            )
    notice = (
        f"states no version; read as TOSA {reading.layout.version}, the newest with this layout "
        "(--tosa-version of run, check or convert applies the rules of another)"
    )
    return reading._replace(notices=(notice,))


def _raise_if_damaged(source: TosaFile) -> None:
    """A binary that no layout can even walk through is damaged, whatever its version."""
    errors = []
    for layout in reversed(_UNSTAMPED):
        try:
            document = source.read(layout.root, False)
        except UnusableError as error:
            errors.append(error)
        else:
            if any("tensors" in block for block in _blocks(document)):
                return
    if errors:
        # Only a layout that is right so far can come upon a limit.
        raise min(errors, key=lambda error: error.diagnostics[0].kind is Kind.MALFORMED)


def _fitting(source: TosaFile, layouts: Sequence[Layout]) -> Iterator[Reading]:
    for layout in layouts:
        try:
            document = source.read(layout.root, True)
        except UnusableError:
            continue
        if all(_block_fits(block, layout) for block in _blocks(document)):
            yield Reading(layout, document)


def _blocks(document: Document) -> Iterator[Document]:
    for region in document.get("regions", [document]):
        yield from region.get("blocks", ())


def _tables(reading: Reading) -> list[Document | None]:
    operators = (op for block in _blocks(reading.document) for op in block.get("operators", ()))
    return [operator.get("attribute") for operator in operators if operator.get("op") == "TABLE"]


def _block_fits(block: Document, layout: Layout) -> bool:
    """Whether a writer of this layout can have written the block."""
    tensors = block.get("tensors")
    if tensors is None:
        return False  # a region, read as a block
    if layout.version >= Version.V1_0:
        return all(tensor.get("type") != "SHAPE" for tensor in tensors)
    shapes = {tensor.get("name"): tensor.get("shape", ()) for tensor in tensors}
    return all(_operator_fits(operator, layout, shapes) for operator in block.get("operators", ()))


def _operator_fits(operator: Document, layout: Layout, shapes: dict[str, tuple[int, ...]]) -> bool:
    version, op, fields = layout.version, operator.get("op", ""), operator.get("attribute")
    if version is Version.V1_0_RC:
        table = layout.attribute_tables.get(op)
        given: str = operator.get("attribute_type", "NONE")
        return op == "MUL" or given == (table.name if table else "NONE")
    if version is Version.V0_90:
        return op not in ("PAD", "RESHAPE", "SLICE", "TILE") or len(operator.get("inputs", ())) > 1
    if version > Version.V0_50 or fields is None:
        return True
    if version is Version.V0_50 and op != "MAX_POOL2D":
        table = layout.attribute_tables.get(op)
        if table and "accum_dtype" in table.fields and "accum_dtype" not in fields:
            return False
    match op:
        case "RESIZE":
            return "mode" in fields and (version < Version.V0_40 or "border" in fields)
        case "RESHAPE":
            return -1 not in fields.get("new_shape", ())
        case "TABLE":
            return all(-(1 << 15) <= entry < 1 << 15 for entry in fields.get("table", ()))
        case "TRANSPOSE_CONV2D" if version > Version.V0_23:
            return _out_pad_fits(operator, -1 if version is Version.V0_30 else 1, shapes)
    return True


def _out_pad_fits(operator: Document, sign: int, shapes: dict[str, tuple[int, ...]]) -> bool:
    """False where only the other sign of `out_pad` gives the declared output shape."""
    pads = operator["attribute"].get("out_pad", ())
    if len(pads) == 2:
        return False
    try:
        _, in_height, in_width, _ = shapes[operator["inputs"][0]]
        _, kernel_height, kernel_width, _ = shapes[operator["inputs"][1]]
        _, out_height, out_width, _ = shapes[operator["outputs"][0]]
        stride_y, stride_x = operator["attribute"]["stride"]
        top, bottom, left, right = pads
    except (LookupError, ValueError):
        return True  # wrong in every version, which the checker will say
    growth = (
        out_height - (in_height - 1) * stride_y - kernel_height,
        out_width - (in_width - 1) * stride_x - kernel_width,
    )
    added = (sign * (top + bottom), sign * (left + right))
    return growth == added or growth != (-added[0], -added[1])
