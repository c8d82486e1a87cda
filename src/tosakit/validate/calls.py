"""All the rules of one call, in an order in which each can count on those before it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from tosakit.errors import Diagnostic, Kind
from tosakit.ir.types import DYNAMIC, Shape, TensorType, format_shape
from tosakit.numerics.dtypes import DType
from tosakit.ops.call import Call, UnknownValue
from tosakit.ops.common import BLOCK_SIZE
from tosakit.ops.profiles import Level, Needs
from tosakit.ops.rules import Check, Rule, Violation, requirement
from tosakit.validate import signature
from tosakit.validate.element_types import match_types
from tosakit.validate.levels import level_findings
from tosakit.validate.signature import Finding

OUTPUT_SHAPE = Rule(
    "output-shape", "Each output is declared with the shape that the operator gives."
)
TENSOR_SIZE = requirement("tensor-size", "Every dimension is at least 1.")


@dataclass(slots=True)
class CallAnalysis:
    """What is known about a call."""

    findings: list[Finding] = field(default_factory=list)
    needs: Needs | None = None
    shapes: Sequence[Shape] | None = None
    """The output shapes, unless a fault or a missing value stands in the way."""

    def problems(self, op: Call) -> list[Diagnostic]:
        return [op.node.problem(rule.kind, rule.id, message) for rule, message in self.findings]


def judge(op: Call, level: Level, open_shapes: bool = False) -> CallAnalysis:
    """Apply every rule that the call's types and known values allow.

    With `open_shapes`, an output may leave dimensions dynamic for the operator to fill in.
    """
    verdict = CallAnalysis(list(signature.count_findings(op)))
    if verdict.findings:
        return verdict
    row, type_findings = match_types(op)
    if row is not None:
        verdict.needs = row.needs.plus(*op.operator.extensions(op))
    if type_findings:
        op = replace(op, lookup=lambda name: None)  # a value of the wrong type means nothing
    unusable = [*signature.attribute_findings(op), *signature.rank_findings(op.operands, op.inputs)]
    bad_outputs = list(signature.rank_findings(signature.output_operands(op), op.outputs))
    verdict.findings = [*type_findings, *unusable, *bad_outputs]
    if unusable:
        return verdict
    verdict.findings += _partial_blocks(op)
    if all(each.ranked and not _is_empty(each) for each in op.inputs):
        _apply_rules(op, verdict, compare_outputs=not bad_outputs, open_shapes=open_shapes)
    if not bad_outputs:
        verdict.findings += level_findings(op, level)
    verdict.findings += _empty_tensors(op)
    return verdict


def _apply_rules(op: Call, verdict: CallAnalysis, compare_outputs: bool, open_shapes: bool) -> None:
    findings, checks = verdict.findings, op.operator.checks
    tied = list(signature.tied_dimension_findings(op))
    findings += tied
    has_shapes = not tied and _passes(op, op.operator.shape_checks, findings)
    if has_shapes and all(each.is_static for each in op.inputs):
        try:
            verdict.shapes = op.operator.infer(op)
        except Violation as violation:
            findings.append((violation.rule, str(violation)))
        except UnknownValue:
            pass
    _passes(op, [each for each in checks if each.rule.kind is Kind.INVALID], findings)
    if verdict.shapes is not None and compare_outputs:
        findings += _output_findings(op, verdict.shapes, open_shapes)
    if not findings:  # the specification reaches an operator's REQUIREs after its ERROR_IFs
        _passes(op, [each for each in checks if each.rule.kind is not Kind.INVALID], findings)


def _passes(op: Call, checks: Sequence[Check], findings: list[Finding]) -> bool:
    """Whether all the checks could be made, and found nothing to add to `findings`."""
    before, is_decided = len(findings), True
    for check in checks:
        if check.since <= op.version <= check.until:
            try:
                findings += [(check.rule, message) for message in check.judge(op)]
            except Violation as violation:
                findings.append((violation.rule, str(violation)))
            except UnknownValue:
                is_decided = False
    return is_decided and len(findings) == before


def _output_findings(op: Call, shapes: Sequence[Shape], open_shapes: bool) -> Iterator[Finding]:
    for name, declared, shape in zip(op.node.outputs, op.outputs, shapes, strict=True):
        fits = declared.admits_shape(shape) if open_shapes else declared.shape == shape
        if not fits and DYNAMIC not in shape:
            yield (
                OUTPUT_SHAPE,
                f"{name!r} is declared {declared}; its shape must be {format_shape(shape)}",
            )


def _partial_blocks(op: Call) -> Iterator[Finding]:
    for name, given in op.tensors():
        if (
            given.scale
            and given.is_static
            and (not given.shape or given.shape[-1] % given.scale.size)
        ):
            yield (
                BLOCK_SIZE,
                f"{name!r} is {given}; its last size must be a multiple of {given.scale.size}",
            )


def _empty_tensors(op: Call) -> Iterator[Finding]:
    for name, given in op.tensors():
        if _is_empty(given):
            yield TENSOR_SIZE, f"{name!r} is {given}; every dimension must be at least 1"


def _is_empty(given: TensorType) -> bool:
    least = 0 if given.dtype is DType.SHAPE else 1  # the shape of a scalar has no entries
    return any(size < least and size != DYNAMIC for size in given.shape)
