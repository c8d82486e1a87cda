"""A document as a graph: what the file said, in its own version's signatures, and unjudged."""

from collections.abc import Mapping
from dataclasses import replace

from tosakit.errors import Diagnostic, InvalidGraphError, Kind, malformed, unsupported
from tosakit.formats.flatbuffers.schema import Document
from tosakit.formats.tosa.attributes import BLOCK_ATTRIBUTES, decode_attributes
from tosakit.formats.tosa.layout import Layout
from tosakit.formats.tosa.layouts_1x import FEATURE_BLOCK_SCALED, FEATURE_UNSIGNED_CAST
from tosakit.formats.tosa.tensors import TensorDecoder
from tosakit.ir.graph import CONSTANT_OPERATORS, Block, Node, Origin, Tensor
from tosakit.limits import OPERATORS
from tosakit.versions import Version

_NO_LOCATION = ("", "loc(unknown)")


def decode_blocks(
    document: Document, layout: Layout, file: memoryview | None
) -> tuple[dict[str, Block], tuple[Diagnostic, ...]]:
    """The entry block and those that it reaches, and the faults that they cannot hold."""
    features = document.get("compatibility", {}).get("features", 0)
    if unknown := features & ~(FEATURE_BLOCK_SCALED | FEATURE_UNSIGNED_CAST | 1):
        message = f"the file needs features (bits {unknown:#x}) newer than tosakit knows"
        raise unsupported("version", message)
    decoder = _Decoder(document, layout, file)
    return decoder.blocks(), tuple(decoder.problems)


class _Decoder:
    def __init__(self, document: Document, layout: Layout, file: memoryview | None) -> None:
        self._layout = layout
        self._tensors = TensorDecoder(layout, file)
        self.problems: list[Diagnostic] = []

        # A block is known by the numbers of its region and of itself within that region.
        regions = document.get("regions", [document])
        self._regions = [region.get("blocks", ()) for region in regions]
        self._by_region_name: dict[str, tuple[int, int]] = {}
        self._by_block_name: dict[tuple[int, str], tuple[int, int]] = {}
        for number, blocks in enumerate(self._regions):
            if blocks and layout.version >= Version.V0_70:
                self._by_region_name.setdefault(regions[number].get("name", ""), (number, 0))
            for index, block in enumerate(blocks):
                self._by_block_name.setdefault((number, block.get("name", "")), (number, index))
        self._block_names = {name for _, name in self._by_block_name}
        self._keys: dict[tuple[int, int], str] = {}
        self._reached: list[tuple[int, int]] = []
        self._taken: set[str] = set()

    def blocks(self) -> dict[str, Block]:
        if not self._regions or not self._regions[0]:
            raise malformed("no-blocks", "the graph has no blocks")
        count = sum(len(block.get("operators", ())) for each in self._regions for block in each)
        OPERATORS.enforce(count, "the number of operators")
        self._reach(self._by_block_name.get((0, "main"), (0, 0)), "main")
        blocks = {}
        for region, index in self._reached:  # grows as operators name further blocks
            key = self._keys[region, index]
            blocks[key] = self._block(self._regions[region][index], key, region)
        return blocks

    def _reach(self, address: tuple[int, int], name: str) -> str:
        """The key in `Graph.blocks`: blocks of different regions may have the same name."""
        if address not in self._keys:
            key = name
            while key in self._taken:
                key = f"{key}@{address[0]}"
            self._taken.add(key)
            self._keys[address] = key
            self._reached.append(address)
        return self._keys[address]

    def _block_key(self, name: str, region: int) -> str:
        address = self._by_region_name.get(name) or self._by_block_name.get((region, name))
        if address:
            return self._reach(address, name)
        # A name that leads nowhere must not pass for a block of another region.
        return f"{name} (of another region)" if name in self._block_names else name

    def _block(self, fields: Document, key: str, region: int) -> Block:
        operators = fields.get("operators", ())
        fed = _constants_fed_as_inputs(fields)
        tensors = self._declared(fields, key, fed)
        nodes = tuple(
            self._node(operator, f"#{number} in {key!r}", tensors, region)
            for number, operator in enumerate(operators)
            if operator.get("op") not in CONSTANT_OPERATORS
            or fed.isdisjoint(operator.get("outputs", ()))
        )
        return Block(key, nodes, tensors, fields.get("inputs", ()), fields.get("outputs", ()))

    def _declared(self, block: Document, key: str, fed: set[str]) -> dict[str, Tensor]:
        conditions = _first_operands(block, ("COND_IF",), "inputs")
        constants = _first_operands(block, CONSTANT_OPERATORS, "outputs") - fed
        tensors: dict[str, Tensor] = {}
        for group, decode in (
            ("tensors", self._tensors.tensor),
            ("shapes", self._tensors.shape_value),
        ):
            for fields in block.get(group, ()):
                name = fields.get("name", "")
                if name in tensors:
                    message = f"block {key!r} declares {name!r} twice"
                    problem = Diagnostic(Kind.INVALID, "declared-twice", message, tensor=name)
                    self.problems.append(problem)
                    continue
                if name in conditions and max(fields.get("shape", ()), default=1) > 1:
                    # No data can make this valid. Arm's negative tests give it one element.
                    fields = {**fields, "data": b""}
                    constants.discard(name)
                try:
                    tensors[name] = self._with_role(decode(fields), name in constants)
                except InvalidGraphError as error:
                    self.problems += error.diagnostics
        return tensors

    def _with_role(self, tensor: Tensor, is_constant: bool) -> Tensor:
        """No data is all the data of an empty constant. Any other constant lacks its data."""
        if not is_constant:
            return tensor if tensor.type.size else replace(tensor, data=None)
        if tensor.data is None and min(tensor.type.shape, default=1) > 0 and not tensor.type.scale:
            # Not raised: a lazily generated test of 0.80 or 0.90 is told the data later.
            message = f"the data of constant {tensor.name!r} is too short: there is none"
            self.problems.append(
                Diagnostic(Kind.MALFORMED, "constant-missing", message, tensor=tensor.name)
            )
        return tensor

    def _node(
        self, fields: Document, place: str, tensors: Mapping[str, Tensor], region: int
    ) -> Node:
        op = fields.get("op", "UNKNOWN")
        if op not in self._layout.operators:
            op = f"UNKNOWN({0 if op == 'UNKNOWN' else op})"
        inputs = fields.get("inputs", ())
        first = tensors.get(inputs[0]) if inputs else None
        attrs = decode_attributes(fields, self._layout, first.type.dtype if first else None)
        if op in ("COND_IF", "WHILE_LOOP"):
            for name in BLOCK_ATTRIBUTES:
                if name in attrs:
                    attrs[name] = self._block_key(attrs[name], region)
        location = fields.get("location", {}).get("text", "")
        origin = Origin(op, place, None if location in _NO_LOCATION else location)
        node = Node(op, inputs, fields.get("outputs", ()), attrs, origin)
        if op == "CAST" and self._layout.version is Version.V1_0 and "input_unsigned" in attrs:
            message = "input_unsigned is new in TOSA 1.1, but the file states 1.0"
            self.problems.append(node.problem(Kind.INVALID, "attribute-version", message))
        return node


def _constants_fed_as_inputs(block: Document) -> set[str]:
    """A lazily generated test of 1.x keeps its CONSTs, without data, and lists them as inputs."""
    both = _first_operands(block, CONSTANT_OPERATORS, "outputs").intersection(
        block.get("inputs", ())
    )
    declared = (*block.get("tensors", ()), *block.get("shapes", ())) if both else ()
    return both.difference(each.get("name") for each in declared if len(each.get("data", ())))


def _first_operands(block: Document, ops: tuple[str, ...], side: str) -> set[str]:
    operators = (operator for operator in block.get("operators", ()) if operator.get("op") in ops)
    return {name for operator in operators for name in operator.get(side, ())[:1]}
