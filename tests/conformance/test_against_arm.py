"""Verdicts, fp64 results, bounds and generated data, beside those of Arm's tools."""

from collections import Counter, defaultdict

import numpy as np
import pytest

from tests.conformance.nudging import edge, families
from tosakit.conformance.case import Case
from tosakit.conformance.data.recipes import Recipe
from tosakit.conformance.descriptor import find_tests, load_descriptor
from tosakit.conformance.judging.compliance import as_stated, compliance_entry, with_data_set
from tosakit.conformance.judging.oracle import Oracle
from tosakit.conformance.settings import Settings
from tosakit.formats.arrays import read_array
from tosakit.formats.tensor_files import scale_path, write_tensor
from tosakit.judge.reference_run import BoundsSession
from tosakit.ops import operators_in
from tosakit.versions import Version

MODES = {
    *("EXACT", "ULP", "ABS_ERROR", "DOT_PRODUCT", "RESCALE_INEXACT", "FP_SPECIAL"),
    *("MAX_RELATIVE", "PRECOMPUTED", "REDUCE_PRODUCT", "FROM_BLOCK"),
}
SAMPLES = [pytest.param(1, id="sample"), pytest.param(None, id="all", marks=pytest.mark.slow)]


@pytest.fixture(scope="module")
def kinds(corpus_1x):
    """The generated positive tests, grouped by operator, mode and output type."""
    groups = defaultdict(list)
    for test in map(
        load_descriptor, find_tests(corpus_1x / "v1.0") + find_tests(corpus_1x / "v1.1")
    ):
        for entry in list(test.meta.get("compliance", {}).get("tensors", {}).values())[:1]:
            operator = "" if entry["mode"] == "EXACT" else test.fields["test_details"]["operator"]
            groups[operator, entry["mode"], entry["data_type"], len(entry)].append(test.folder)
    return groups


def cases(kinds, each):
    return (Case.open(folder) for folders in kinds.values() for folder in folders[::-1][:each])


def arm_accepts(arm, case, oracle, results, name, scratch):
    expected, folder = oracle.expectations[name], case.descriptor.folder
    mine, references = [], []
    for each in filter(None, (name, expected.scales)):
        mine.append(scratch / f"{each}.npy")
        write_tensor(mine[-1], results[each], oracle.expectations[each].type)
        precise = folder / f"precise-{each}.npy"
        references.append(precise if precise.exists() else folder / f"expected-{each}.npy")
    if expected.type.scale:
        mine.append(scale_path(mine[0]))
        references.append(scale_path(references[0]))
    bounds = folder / f"bounds-{name}.npy"
    listed = (",".join(map(str, paths)) for paths in (mine, references))
    return arm.accepts(folder, name, *listed, bounds if bounds.exists() else None)


def trials(oracle, stored, rng):
    """The stored results, and for each output some on either side of the edge of its rule."""
    pairs = {each.scales: name for name, each in oracle.expectations.items() if each.scales}
    for name, expected in oracle.expectations.items():
        subject = pairs.get(name, name)
        yield subject, stored

        def accepts(array, name=name):
            return oracle.judge_arrays(stored | {name: array}).passed

        for family in families(expected, stored[name], rng):
            yield from ((subject, stored | {name: array}) for array in edge(family, accepts))


@pytest.mark.parametrize("each", SAMPLES)
def test_verdicts_equal_those_of_tosa_verify(arm_tools, kinds, tmp_path, each):
    rng, verdicts, disagreements = np.random.default_rng(0), Counter(), []
    for case in cases(kinds, each):
        oracle = Oracle.for_test(case, BoundsSession(case.graph).expect(case.inputs()))
        stored = {name: case.stored_result(name, x.type) for name, x in oracle.expectations.items()}
        assert oracle.judge_arrays(stored), case.descriptor.folder
        for name, results in trials(oracle, stored, rng):
            verdict = oracle.judge_arrays(results)
            verdicts[oracle.expectations[name].criterion.mode, verdict.passed] += 1
            if verdict.passed != arm_accepts(arm_tools, case, oracle, results, name, tmp_path):
                disagreements.append(f"{case.descriptor.folder.name}: {verdict}")
    print(f"{verdicts.total()} verdicts:", sorted(verdicts.items()))
    assert not disagreements, "\n".join(disagreements)
    assert set(verdicts) == {(mode, passed) for mode in MODES for passed in (True, False)}


@pytest.mark.parametrize("each", SAMPLES)
def test_references_and_bounds_equal_the_stored_ones(kinds, each):
    compared = Counter()
    for case in cases(kinds, each):
        run = BoundsSession(case.graph, precise=True).expect(case.inputs())
        for kind, arrays in (("precise", run.references), ("bounds", run.bounds)):
            for name, array in arrays.items():
                path = case.descriptor.folder / f"{kind}-{name}.npy"
                if path.exists():
                    mine, arms = array["value"] if array.dtype.names else array, read_array(path)
                    noise = 1e-13 * np.abs(arms[np.isfinite(arms)]).max(initial=0)
                    noise *= kind == "precise" and name in run.bounds
                    np.testing.assert_allclose(mine, arms, 1e-9, noise, err_msg=str(path))
                    compared[kind] += 1
    assert min(compared["precise"], compared["bounds"]) > 50


@pytest.mark.parametrize("each", SAMPLES)
def test_the_operator_gives_the_criterion_that_the_suite_states(kinds, each):
    for case in cases(kinds, each):
        operator = case.descriptor.fields["test_details"]["operator"].upper()
        for name, found in BoundsSession(case.graph).expect(case.inputs()).expectations.items():
            derived = with_data_set(found, case.tensor_settings("data_gen"))
            stated = as_stated(found, case.tensor_settings("compliance").child(name)).criterion
            # The suite takes RESIZE's maximum from the recipe, and lets integers be truncated.
            is_looser = operator == "RESIZE" or (operator == "CAST" and not _casts_float(case))
            if not is_looser and stated.mode != "FP_SPECIAL" and operator != "WHILE_LOOP":
                assert derived.criterion == stated, case.descriptor.folder
                assert as_stated(found, Settings(compliance_entry(derived))).criterion == stated


def _casts_float(case):
    main = case.graph.main
    return main.tensors[main.nodes[-1].inputs[0]].type.dtype.is_float


def generated_and_stored(folder):
    for path in find_tests(folder):
        test = load_descriptor(path)
        if "data_gen" in test.meta and not test.expected_failure:
            case = Case.open(path)
            for name, tensor in case.graph.main.tensors.items():
                is_stored = tensor.data or (
                    name in test.input_files and test.input_files[name].exists()
                )
                if case.recipe(name) and is_stored:
                    stored = tensor.data.array if tensor.data else case.input(name)
                    generator = test.meta["data_gen"]["tensors"][name]["generator"]
                    yield generator, tensor, case.generated(name, tensor.type), stored


def test_every_generator_gives_the_data_of_arms_bit_for_bit(corpus_1x):
    same = Counter()
    for generator, tensor, mine, arms in generated_and_stored(corpus_1x):
        if generator == "SPECIAL" and tensor.type.element == "int64":
            np.testing.assert_allclose(mine, arms, 1e-14)  # its random draws go through fp64
        else:
            assert mine.tobytes() == arms.tobytes(), (generator, tensor)
            same[generator] += 1
    print(same)
    assert set(same) == {"DOT_PRODUCT", "PSEUDO_RANDOM", "FIXED_DATA", "FULL_RANGE", "SPECIAL"}


@pytest.mark.parametrize(("version", "wrong"), [("v0.80", 2), ("v0.90", 0)])
def test_old_dot_product_sets_equal_those_of_their_release(corpus_0x, version, wrong):
    pairs = [
        each[1:] for each in generated_and_stored(corpus_0x / version) if each[0] == "DOT_PRODUCT"
    ]
    differing = [tensor for tensor, mine, arms in pairs if mine.tobytes() != arms.tobytes()]
    assert len(pairs) > 80
    # 0.80.1 numbered the positions in a CONV3D kernel wrongly.
    assert [tensor.type.rank for tensor in differing] == [5] * wrong


@pytest.mark.parametrize("data_type", ["FP32", "FP8E4M3", "INT16"])
def test_every_table_of_special_values_is_that_of_arms_library(arm_tools, data_type):
    from tosa_tools.generator.datagenerator import GenerateLibrary

    path = arm_tools.PACKAGE / "tosa_reference_model" / "libtosa_reference_generate_lib.so"
    library = GenerateLibrary(path)
    info = {"start_idx": 3, "rng_seed": 7, "special_test_set": "DEFAULT"}
    usual = {"generator": "SPECIAL", "data_type": data_type, "shape": [60], "special_info": info}
    for operator in operators_in(Version.V1_0):
        if operator.name.startswith(("CUSTOM", "VARIABLE")):
            continue  # the suite has no tests of them
        for position, operand in enumerate(operator.inputs):
            if not operand.constant:
                fields = usual | {"op": operator.name, "input_pos": position}
                config = {"tensors": {"x": fields | {"input_type": "VARIABLE"}}}
                arms = library._data_gen_array(config, "x", False)
                assert Recipe(Settings(fields)).make().tobytes() == arms.tobytes(), fields
