"""The data of a module's constants and variables."""

from dataclasses import replace

from tosakit.errors import Diagnostic
from tosakit.formats.mlir import data
from tosakit.formats.mlir.functions import Module, walk
from tosakit.formats.mlir.rules import MlirRule
from tosakit.formats.mlir.syntax import Elements, Operation, ValueType, as_text
from tosakit.ir.graph import Constant, Node, Origin, Tensor
from tosakit.ir.types import DYNAMIC, TensorType
from tosakit.limits import RANK
from tosakit.numerics.dtypes import DType


class Storage:
    def __init__(self, module: Module, problems: list[Diagnostic]) -> None:
        self._module = module
        self._problems = problems
        self._constants: dict[Elements, Constant | None] = {}
        self._declarations: dict[str, list[Operation]] | None = None
        self._variables: dict[str, Tensor] = {}

    def filled(self, tensor: Tensor, node: Node) -> Tensor:
        """The tensor with the data that a constant's node, or a variable's, has for it."""
        given = (node.attrs.get(name) for name in ("values", "value", "initial_value"))
        elements, of = next(filter(None, given), None), tensor.type
        if not isinstance(elements, Elements) or not of.is_static:
            return tensor  # as the checker will say
        if of == TensorType(DType.SHAPE, (0,)):  # LLVM used to give it one element
            elements = Elements("dense", "", ValueType("", of))
        if elements.type.tensor != of:
            message = f"its data is {elements.type.text}, but it is declared {of}"
            self._problems.append(MlirRule.TYPE.about(node, message, tensor.name))
            return tensor
        constant = self._decoded(elements, node.origin.place)
        if constant is None:
            name = f"{elements.keyword}<{elements.body[:80]}>"
            message = f"its data is not in the file: {name}; print the IR without eliding any"
            self._problems.append(MlirRule.ELIDED.about(node, message, tensor.name))
        return Tensor(tensor.name, of, constant, tensor.variable, tensor.source)

    def variable(self, access: Operation) -> Tensor:
        """The variable that an operation reads or writes."""
        if self._declarations is None:
            self._declarations = {}
            for op in walk(self._module.operations):  # they used to stand inside functions
                if op.name == "tosa.variable":
                    self._declarations.setdefault(_name(op), []).append(op)
        name = _name(access)
        if name not in self._variables:
            found = self._declarations.get(name, [])
            if len(found) != 1:
                message = (
                    f"the variable {name!r} is {'declared twice' if found else 'not declared'}"
                )
                raise MlirRule.SYMBOL.error(message, (found or [access])[-1].place)
            self._variables[name] = self._declared(name, found[0])
        return self._variables[name]

    def _declared(self, name: str, op: Operation) -> Tensor:
        stated, sizes = op.attributes.get("type"), op.attributes.get("var_shape")
        of = stated.tensor if isinstance(stated, ValueType) else None
        if of and isinstance(sizes, Elements):
            vector = sizes.type.tensor
            is_sound = vector and vector.dtype is DType.SHAPE and 0 <= vector.size <= RANK.value
            shape = self._decoded(sizes, op.place) if is_sound else None
            listed = shape.array.ravel().tolist() if shape else []
            of = replace(of, shape=tuple(max(n, DYNAMIC) for n in listed)) if shape else None
        if not (of and name):
            raise MlirRule.SYNTAX.error("a variable needs a name and a type of TOSA", op.place)
        node = Node("VARIABLE", (), (), op.attributes, Origin(op.name, op.place))
        return self.filled(Tensor(name, of, variable=name), node)

    def _decoded(self, elements: Elements, place: str) -> Constant | None:
        if elements not in self._constants:
            try:
                self._constants[elements] = data.constant(elements, self._module.chunk.resources)
            except data.BadLiteral as error:
                raise MlirRule.DATA.error(str(error), place) from None
        return self._constants[elements]


def within(declared: TensorType, used: TensorType) -> TensorType:
    """A variable's type, with its dynamic dimensions as an access has them."""
    is_narrower = used.ranked and declared.admits_shape(used.shape)
    return replace(declared, shape=used.shape, ranked=True) if is_narrower else declared


def _name(op: Operation) -> str:
    return as_text(op.attributes.get("sym_name", op.attributes.get("name"))) or ""
