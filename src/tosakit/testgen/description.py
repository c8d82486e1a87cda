"""What a test's descriptor says about it, in the words of Arm's conformance suite."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tosakit.conformance.judging.compliance import compliance_entry
from tosakit.ir.types import TensorType
from tosakit.numerics.block_scale import split
from tosakit.ops.accuracy import EXACT, FromBlock, Ulp
from tosakit.ops.profiles import ANY_PROFILE, Needs
from tosakit.reference.expectation import Expectation
from tosakit.testgen.generated_test import GeneratedTest, extensions_of
from tosakit.testgen.naming import error_kind
from tosakit.testgen.random_call import BLOCK
from tosakit.versions import Version

_FORMAT_VERSION = "1.2"
_OVERSIZE = 1 << 16


def describe(test: GeneratedTest) -> dict[str, Any]:
    """The fields that name no file."""
    fields: dict[str, Any] = {"expected_failure": test.broken is not None}
    if test.broken:
        fields["expected_failure_desc"] = f"Breaks [{test.broken.id}]: {test.broken.summary}"
    fields["version"] = _FORMAT_VERSION
    if test.tags:
        fields["tag"] = list(test.tags)
    expectations = test.run.expectations if test.run else {}
    bounded = dict(_compliance(expectations))
    if bounded:
        fields["meta"] = {"compliance": {"version": _FORMAT_VERSION, "tensors": bounded}}
    fields["test_requirements"] = _requirements(
        test.needs, expectations, test.example.graph.version
    )
    if test.operator:
        fields["test_details"] = _details(test)
    return fields


def _compliance(expectations: Mapping[str, Expectation]) -> Iterator[tuple[str, dict[str, Any]]]:
    """An entry for each output that the specification bounds, and for the scales of its blocks."""
    paired = {expected.scales for expected in expectations.values()}
    for name, expected in expectations.items():
        entry, scale = compliance_entry(expected), expected.type.scale
        if entry is None:
            continue
        if scale or expected.scales or name in paired or isinstance(expected.criterion, FromBlock):
            entry["block_size"] = BLOCK
        if scale or expected.scales:
            entry["scale_tensor_name"] = expected.scales or f"{name}_scale"
        yield name, entry
        if scale:
            _, scales = split(expected.reference, scale.size)
            criterion = EXACT if expected.criterion == EXACT else Ulp(1.0)
            of_scales = Expectation(TensorType(scale.dtype, scales.shape), criterion, scales)
            yield f"{name}_scale", {**(compliance_entry(of_scales) or {}), "block_size": scale.size}


def _requirements(
    needs: Iterable[Needs], expectations: Mapping[str, Expectation], version: Version
) -> dict[str, Any]:
    profiles = ANY_PROFILE.intersection(*(each.profiles for each in needs))
    extensions = extensions_of(needs)
    fields: dict[str, Any] = {
        "profiles_supported": _suite_names(profiles or ANY_PROFILE),
        "bounds_file_required": any(each.bounds is not None for each in expectations.values()),
    }
    if extensions and version >= Version.V1_0:
        fields["extensions_required"] = _suite_names(extensions)
    return fields


def _suite_names(names: Iterable[str]) -> list[str]:
    return sorted(f"tosa-{name.lower()}" for name in names)


def _details(test: GeneratedTest) -> dict[str, Any]:
    main = test.example.graph.main
    outputs = [main.tensors[name].type for name in main.outputs]
    details = {
        "operator": test.operator,
        "output_types": [each.dtype.name for each in outputs],
        "output_shapes": [list(each.shape) for each in outputs],
        "oversize": any(size > _OVERSIZE for it in main.tensors.values() for size in it.type.shape),
    }
    accumulators = [node.attrs["acc_type"].name for node in main.nodes if "acc_type" in node.attrs]
    if accumulators:
        details["accumulator_types"] = accumulators
    if test.broken:
        details["ERRORIF"] = error_kind(test.broken)
    return details
