"""Arm's tests of TOSA 1.0 and 1.1: integers bit for bit, floats as `tosa_verify` judges."""

import pytest

import tosakit
from tests.corpus.judging import fault_in_1x
from tosakit.conformance.descriptor import find_tests, load_descriptor
from tosakit.ops.profiles import parse_extension, parse_profile
from tosakit.validate.analysis import analyze

SHARDS = 4


@pytest.mark.parametrize("shard", range(SHARDS))
@pytest.mark.parametrize(("version", "count"), [("v1.0", 1942), ("v1.1", 355)])
def test_every_test_passes(corpus_1x, arm_tools, tmp_path, version, count, shard):
    folders = [path.parent for path in find_tests(corpus_1x / version)]
    assert len(folders) == count
    faults = {folder.name: fault_in_1x(folder, tmp_path) for folder in folders[shard::SHARDS]}
    assert {name: fault for name, fault in faults.items() if fault} == {}


def test_needs_are_those_that_arms_generator_states(corpus_1x):
    compared, differences = 0, {}
    for path in find_tests(corpus_1x / "v1.0"):
        test = load_descriptor(path)
        stated = test.fields.get("test_requirements")
        if test.expected_failure or not stated:
            continue
        graph = tosakit.load(test.graph_path).graph
        allowed = {parse_extension(name) for name in stated.get("extensions_required", ())}
        needed = {name for needs in analyze(graph).needs for name in needs.extensions}
        # A test for EXT-DYNAMIC may happen to get constants all the same.
        is_same = needed <= allowed and allowed - needed <= {"EXT-DYNAMIC"}
        for profile in map(parse_profile, stated["profiles_supported"]):
            # The generator overlooks the int32 comparison that ends its floating-point loops.
            profiles = [profile, "PRO-INT"] if "while_loop" in test.folder.name else profile
            is_same &= not tosakit.check(graph, profile=profiles, extensions=allowed)
        compared += 1
        if not is_same:
            differences[test.folder.name] = (stated, needed)
    assert compared > 1000
    assert differences == {}
