"""A sample of what `benchmarks/agreement.py` runs by the thousand."""

import json
from dataclasses import replace

import pytest

from tests.support.generated import disagreement_with_arm, verdicts_on_fast_engine
from tosakit.testgen.generator import Generator, SuiteOptions
from tosakit.testgen.storing import Suite
from tosakit.versions import Version


def sample(count, *kinds, **choices):
    return list(Generator(SuiteOptions(kinds=kinds, small=True, **choices), 3).tests(count))


def with_shifted_expectation(generated):
    ((name, expected),) = generated.run.expectations.items()
    shifted = {name: replace(expected, reference=expected.reference + 1)}
    return replace(generated, run=replace(generated.run, expectations=shifted))


@pytest.mark.parametrize(("version", "count"), [(Version.V1_0, 120), (Version.V1_1, 40)], ids=str)
def test_arms_model_and_verifier_agree(arm_tools, tmp_path, version, count):
    suite, tests = Suite(tmp_path), sample(count, "positive", "negative", "graph", version=version)
    found = {each.place.name: disagreement_with_arm(each, suite.add(each)) for each in tests}
    assert {name: it.what for name, it in found.items() if it and not it.arms_fault} == {}
    assert list(found.values()).count(None) > 0.9 * len(found)


def test_the_engines_agree():
    assert all(verdicts_on_fast_engine(sample(40, "positive", "graph")))


def test_a_disagreement_would_be_noticed(arm_tools, tmp_path):
    (generated,) = map(with_shifted_expectation, sample(1, "positive", operators=("CLZ",)))
    found = disagreement_with_arm(generated, Suite(tmp_path).add(generated))
    assert "another result" in found.what and not found.arms_fault
    (verdict,) = verdicts_on_fast_engine([generated])
    assert verdict is not None and not verdict.passed


def test_without_results_descriptors_meet_arms_schema(arm_tools, tmp_path):
    from tosa_tools.schemavalidation.schemavalidation import TestDescSchemaValidator

    validator, suite = TestDescSchemaValidator(), Suite(tmp_path, with_results=False)
    for generated in sample(100, "positive", "negative", "graph"):
        fields = json.loads((suite.add(generated) / "desc.json").read_text())
        assert "expected_result_file" not in fields
        validator.validate_config(fields)
