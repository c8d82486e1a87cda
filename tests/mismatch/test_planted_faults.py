"""Planted faults: `fuzz` finds each, `shrink` cuts it down, `diff` names it."""

import json

import pytest

from tests.support.faulty_npu import FAULTS, SOUND, Npu
from tests.support.small_network import dump
from tosakit.conformance.case import Case
from tosakit.mismatch.fuzzing import Campaign, Find, NoFind
from tosakit.mismatch.shrinking import shrink_failure
from tosakit.testgen.example import Example
from tosakit.testgen.generator import Generator, SuiteOptions
from tosakit.testgen.storing import write_files

MOST_TESTS = 400


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_found_shrunk_and_named(name, cli, tmp_path):
    fault, npu = FAULTS[name], Npu(name)
    campaign = Campaign(SuiteOptions(operators=(fault.operator,), small=True), 1, npu)
    finds = (each for each in map(campaign, range(MOST_TESTS)) if isinstance(each, Find))
    find = next(finds)
    assert (find.signature.operator, find.signature.detail) == (fault.operator, fault.cause)

    steps = [generated for generated, _ in shrink_failure(find.test, find.failure, npu)]
    small = steps[-1] if steps else find.test
    write_files(small, tmp_path / "test")
    case = Case.open(tmp_path / "test")
    example = Example(case.graph, case.inputs())
    assert len(example.operations) == 1 and example.size <= 64

    dumps = dump(npu, example, tmp_path / "dumps")
    report = json.loads(cli("diff", tmp_path / "test", "--against", dumps, "--json").out)
    cause = report["causes"][0]
    assert (report["first"], cause["operator"], cause["id"]) == (
        "result-0",
        fault.operator,
        fault.cause,
    )


@pytest.mark.slow
def test_each_fault_is_found_without_being_told_its_operator():
    selection, hidden = SuiteOptions(kinds=("positive", "graph"), small=True), dict(FAULTS)
    generator = Generator(selection, 0)
    for number in range(20_000):
        operators = {node.op for node in generator.make(number).example.operations}
        for name, fault in list(hidden.items()):
            find = fault.operator in operators and Campaign(selection, 0, Npu(name))(number)
            if isinstance(find, Find) and find.signature.detail == fault.cause:
                print(f"{name}: test {number}")
                del hidden[name]
        if not hidden:
            break
    assert list(hidden) == []


def test_a_graphs_failure_is_put_down_to_its_operator():
    campaign = Campaign(SuiteOptions(kinds=("graph",)), 0, Npu("forgets-bias"))
    find = next(each for each in map(campaign, range(MOST_TESTS)) if isinstance(each, Find))
    assert str(find.signature) == "CONV2D: wrong result [missing-bias]"


def test_a_correct_implementation_gets_no_finding():
    for operators, count in (((), 300), (("CONV2D", "RESCALE"), 120)):
        selection = SuiteOptions(
            operators=operators, kinds=("positive", "negative", "graph"), small=True
        )
        results = list(map(Campaign(selection, 1, Npu(*SOUND)), range(count)))
        assert [each.signature for each in results if isinstance(each, Find)] == []
        assert results.count(NoFind.PASSED) > 0.8 * count
