"""Which tests there are, in what order, and the making of each from the seed and its number."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property, partial
from itertools import chain, count, zip_longest
from pathlib import PurePosixPath
from typing import TypeVar

from tosakit.errors import TosaError, UnusableError, malformed
from tosakit.formats.tosa import WRITABLE, require_writable, to_bytes
from tosakit.ir.types import type_named
from tosakit.judge.reference_run import BoundsSession, ReferenceRun
from tosakit.ops import operator_named, operators_in
from tosakit.ops.accuracy import DotProduct, FpSpecial, Tolerance
from tosakit.ops.definition import Operator, Trait, inputs_in
from tosakit.ops.profiles import LEVEL_8K, Needs
from tosakit.ops.rules import Rule
from tosakit.reference.expectation import BoundsInterpreter
from tosakit.testgen import naming
from tosakit.testgen.example import Example
from tosakit.testgen.generated_test import GeneratedTest
from tosakit.testgen.networks import is_link, random_network
from tosakit.testgen.random_call import SUMMING, Order, Style
from tosakit.testgen.recipes import draw
from tosakit.testgen.recipes.structure import without_shape_outputs
from tosakit.testgen.rng import Rng, Undefined, Unfit, drawing
from tosakit.testgen.tampering import Tampering
from tosakit.testgen.violators import VIOLATORS, Violator
from tosakit.validate.analysis import analyze
from tosakit.validate.target import Target
from tosakit.versions import Version

T = TypeVar("T")

_WITHOUT_RESULTS = ("CUSTOM",)
_ATTEMPTS = 40
_STYLES_TRIED = 3
_DATA_SETS = tuple(style for style in Style if style.data_set is not None)
_TESTS_PER_GRAPH = 3
_EMPTY_PASSES = 3
_LARGEST_SMALL_TEST = 8192
_LARGEST_TEST = 1 << 20

_Slot = Callable[[int, str], GeneratedTest]
"""Makes a test from the number of the pass and a seed, or raises `Unfit`."""


@dataclass(frozen=True)
class SuiteOptions:
    """The tests that are wanted."""

    version: Version = Version.V1_0
    operators: tuple[str, ...] = ()
    """By default, all."""
    kinds: tuple[str, ...] = ("positive",)
    target: Target = field(default_factory=Target)
    small: bool = False
    """Leave out long dimensions, whole ranges and the data sets."""


class Generator:
    """An endless, reproducible sequence of tests.

    A pass has a slot for each type row of each operator, for each rule of each operator, and some
    for graphs. Operators take turns, and each pass gives a row its next style of shapes and data.
    """

    def __init__(self, selection: SuiteOptions, seed: int) -> None:
        require_writable(selection.version)
        self.selection, self.seed = selection, seed
        self._target = replace(selection.target, level=LEVEL_8K)
        if not self._slots:
            raise self._nothing()

    @property
    def pass_length(self) -> int:
        return len(self._slots)

    def make(self, number: int) -> GeneratedTest | None:
        """The test with this number, or None where a rule cannot be broken with these types."""
        turn, place = divmod(number, self.pass_length)
        undefined = []
        for attempt in range(_ATTEMPTS):
            # A style that does not suit the row gives way to the next.
            style_turn = turn + attempt * _STYLES_TRIED // _ATTEMPTS
            try:
                with drawing():
                    return self._slots[place](style_turn, f"{self.seed} {number} {attempt}")
            except Undefined as error:
                undefined.append(error)
            except Unfit:
                continue
        assert len(undefined) < _ATTEMPTS, f"no draw has a defined result: {undefined[0]}"
        return None

    def tests(self, wanted: int | None = None) -> Iterator[GeneratedTest]:
        """So many tests or, by default, those of one pass."""
        return self._one_pass() if wanted is None else self._so_many(wanted)

    def _one_pass(self) -> Iterator[GeneratedTest]:
        made = filter(None, map(self.make, range(self.pass_length)))
        first = next(made, None)
        if first is None:
            raise self._nothing()
        return chain([first], made)

    def _so_many(self, wanted: int) -> Iterator[GeneratedTest]:
        made = last_made = 0
        for number in count():
            if made == wanted:
                return
            if test := self.make(number):
                made, last_made = made + 1, number
                yield test
            elif number - last_made > _EMPTY_PASSES * self.pass_length:
                raise self._nothing()

    @cached_property
    def _orders(self) -> dict[str, list[Order]]:
        """For each chosen operator, an order for each of its rows that the target has."""
        version, rng, orders = self.selection.version, Rng(f"{self.seed}"), {}
        for operator in _operators(version, self.selection.operators):
            rows = [row for row in operator.types.rows_in(version) if self._has(row.needs)]
            rng.shuffle(rows)
            if rows:
                orders[operator.name] = [
                    Order(operator, row, version, self._target) for row in rows
                ]
        return dict(rng.sample(list(orders.items()), len(orders)))

    @cached_property
    def _slots(self) -> list[_Slot]:
        kinds, rng = self.selection.kinds, Rng(f"{self.seed} slots")
        queues: list[list[_Slot]] = []
        for orders in self._orders.values():
            operator = orders[0].operator
            if "positive" in kinds:
                queues.append([partial(self._positive, each, rng.random()) for each in orders])
            if "negative" in kinds:
                rules = [it for it in VIOLATORS.values() if it.applies(operator, orders[0].version)]
                rng.shuffle(rules)
                queues.append([partial(self._negative, orders, each) for each in rules])
        slots = _in_turns(queues)
        links = {name: list(filter(is_link, orders)) for name, orders in self._orders.items()}
        links = {name: orders for name, orders in links.items() if orders}
        if "graph" in kinds and links:
            graph = partial(self._graph, links)
            if not slots:
                return [graph] * len(links)
            for place in range(len(slots), 0, -_TESTS_PER_GRAPH):
                slots.insert(place, graph)
        return slots

    def _has(self, needs: Needs) -> bool:
        has_extensions = self.selection.version >= Version.V1_0
        return not any(self._target.shortfalls(needs if has_extensions else Needs(needs.profiles)))

    def _positive(self, order: Order, phase: float, turn: int, seed: str) -> GeneratedTest:
        """`phase`, from 0 to 1, is where in its styles the row starts."""
        styles = self._styles(order)
        order = replace(order, style=styles[(int(phase * len(styles)) + turn) % len(styles)])
        bare = draw(order, seed)
        example = without_shape_outputs(bare)
        is_large = order.style in (Style.LONG, Style.FULL, *_DATA_SETS)
        if example.size > (_LARGEST_TEST if is_large else _LARGEST_SMALL_TEST):
            raise Unfit
        test = self._solved(example)
        return replace(
            test,
            run=test.run and _for_style(test.run, order.style),
            operator=order.operator.name,
            place=naming.operator_folder(order.operator) / naming.name_of(order, bare),
            tags=_tags(order),
        )

    def _negative(
        self, orders: list[Order], violator: Violator, turn: int, seed: str
    ) -> GeneratedTest:
        rng = Rng(f"{seed} breach")
        # Some rules need a kind of input that only a few of many rows have.
        element = rng.choice(sorted({each.row.elements[:1] for each in orders}))
        order = rng.choice([each for each in orders if each.row.elements[:1] == element])
        valid = draw(order, seed)
        tampering = Tampering(valid, rng)
        violator.tamper(tampering)
        example = tampering.finish()
        _require_breach(example, violator.rule)
        _require_storable(example)
        name = naming.name_of(order, valid, violator.rule)
        place = naming.operator_folder(order.operator) / name
        needs = self._solved(valid).needs
        return GeneratedTest(example, None, violator.rule, needs, order.operator.name, place)

    def _graph(self, links: dict[str, list[Order]], turn: int, seed: str) -> GeneratedTest:
        example = random_network(links, seed)
        place = PurePosixPath("graphs", naming.graph_name(example))
        return replace(self._solved(example), place=place)

    def _solved(self, example: Example) -> GeneratedTest:
        analysis = analyze(example.graph, self._target)
        graph = analysis.valid_graph()
        if graph.version < Version.V1_0:
            run = BoundsSession(graph).expect(example.inputs)
        else:  # there is nothing to upgrade, and a session would check it again
            interpreter = BoundsInterpreter(graph, LEVEL_8K)
            run = ReferenceRun(interpreter.run(example.inputs), interpreter.expectations)
        if any(isinstance(each.criterion, Tolerance) for each in run.expectations.values()):
            raise Unfit  # the specification does not bound it
        return GeneratedTest(example, run, needs=frozenset(analysis.needs))

    def _styles(self, order: Order) -> list[Style]:
        """Those that suit a row, in the order of the passes."""
        operands = inputs_in(order.operator, order.version)
        tensors = [each for each in operands if not each.constant]
        first = type_named((*order.row.elements, "bool")[0])
        is_plain = bool(tensors and order.row.elements) and first.element != "shape"
        styles = [Style.PLAIN] * 4
        if is_plain and first.dtype.bits >= 8 and not first.scale and first.element != "bool":
            styles.append(Style.SPECIAL)
        if is_plain and not tensors[-1].dims and (tensors[-1].many or tensors[1:]):
            styles.append(Style.SAME_INPUT)
        has_constants = any(each.constant and each.element != "shape" for each in operands)
        if has_constants and is_plain and self._has(Needs().plus("EXT-DYNAMIC")):
            styles.append(Style.DYNAMIC)
        if is_plain and not self.selection.small:
            styles += _large_styles(order, len(tensors))
        Rng(order.operator.name).shuffle(styles)
        return styles

    def _nothing(self) -> TosaError:
        message = "no test fits these operators, kinds, profiles and extensions together"
        return malformed("option", message)


def _large_styles(order: Order, tensors: int) -> list[Style]:
    first = type_named(order.row.elements[0])
    has_blocks = any("fp8ue8m0" in element for element in order.row.elements)
    styles = [] if has_blocks else [Style.LONG]
    if order.operator.name in SUMMING:
        return [*styles, *(() if first.dtype.is_integer else _DATA_SETS)]
    is_elementwise = tensors == 1 and Trait.ELEMENTWISE in order.operator.traits
    is_narrow = first.dtype.bits in (8, 16) and first.element != "bool"
    if is_elementwise and is_narrow and not has_blocks:
        styles.append(Style.FULL)
    return styles


def _operators(version: Version, names: Sequence[str]) -> list[Operator]:
    known = {it.name: it for it in operators_in(version) if it.name not in _WITHOUT_RESULTS}
    wanted = [name.upper() for name in names]
    for name in wanted:
        if name in _WITHOUT_RESULTS:
            raise malformed("option", f"{name} has no defined result, so it has no tests")
        if name not in known:
            raise malformed(
                "option", f"TOSA {version} has no operator {name!r}{_hint(name, known)}"
            )
    return [operator for name, operator in known.items() if name in wanted or not wanted]


def _hint(name: str, known: Iterable[str]) -> str:
    if versions := [str(each) for each in WRITABLE if operator_named(name, each)]:
        return f"; it needs --tosa-version {' or '.join(versions)}"
    near = get_close_matches(name, known, 1)
    return f"; did you mean {near[0]}?" if near else ""


def _in_turns(queues: list[list[T]]) -> list[T]:
    return [item for turn in zip_longest(*queues) for item in turn if item is not None]


def _for_style(run: ReferenceRun, style: Style) -> ReferenceRun:
    """Dot products answer to the statistics of their data set, and for special values to none."""
    expectations = dict(run.expectations)
    for name, expected in expectations.items():
        if isinstance(expected.criterion, DotProduct) and style.data_set is not None:
            expectations[name] = replace(
                expected, criterion=replace(expected.criterion, s=style.data_set)
            )
        elif isinstance(expected.criterion, DotProduct) and style is Style.SPECIAL:
            expectations[name] = replace(expected, criterion=FpSpecial())
    return replace(run, expectations=expectations)


def _tags(order: Order) -> tuple[str, ...]:
    if order.style not in (Style.SPECIAL, Style.FULL):
        return ()
    is_float = type_named(order.row.elements[0]).dtype.is_float
    return ("non_finite_fp_data" if is_float else "border_case_int_data",)


def _require_storable(example: Example) -> None:
    try:
        to_bytes(example.graph)
    except UnusableError as error:
        raise Unfit from error  # some breaches, such as of a type, are beyond what a file can hold


def _require_breach(example: Example, rule: Rule) -> None:
    """A negative test breaks one rule, so that it shows whether that one is checked."""
    try:
        BoundsSession(example.graph, level=LEVEL_8K.name).expect(example.inputs)
    except TosaError as error:
        if {problem.rule for problem in error.diagnostics} == {rule.id}:
            return
    raise Unfit
