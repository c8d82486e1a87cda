"""`tosakit.verify`, its assertion and its command."""

import json

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tosakit
from tests.conformance.suites import write_negative_test, write_test
from tests.support.graphs import Case, case, const, fed, rescale, shape, zeros
from tosakit.numerics.dtypes import DType
from tosakit.transform.builder import Builder
from tosakit.versions import NEWEST

RNG = np.random.default_rng(0)


def verdict_on(built, result, **options):
    (name,) = built.graph.main.outputs
    return tosakit.verify(built.graph, {name: result}, inputs=built.inputs, **options)


def chain(*steps, size=6):
    """Operators applied in turn to one fp32 input."""
    builder = Builder()
    x = last = builder.input(DType.FP32, [size], "x")
    for op, *operands in steps:
        arguments = [builder.const(each.array, DType[each.label.upper()]) for each in operands]
        last = builder.add(op, [last, *arguments])
    return Case(builder.graph([last]), {x.name: np.linspace(0.1, 2, size, dtype=np.float32)})


def steps_up(array, count):
    return (array.view(np.int32) + count).view(np.float32)


def matmul(depth=64, width=40):
    a, b = RNG.uniform(-1, 1, (1, width, depth)), RNG.uniform(-1, 1, (1, depth, width))
    return case("MATMUL", [fed("fp32", a), fed("fp32", b), *zeros("fp32")], "fp32")


@given(st.lists(st.floats(width=32), min_size=1, max_size=8), st.floats(width=32))
def test_ieee_arithmetic_meets_the_rule_of_half_a_unit(values, other):
    for op, function, *shift in (("ADD", np.add), ("MUL", np.multiply, const("int8", [0]))):
        built = case(op, [fed("fp32", values), fed("fp32", [other]), *shift], "fp32")
        with np.errstate(all="ignore"):
            result = function(*built.inputs.values())
            exact = function(*(x.astype(float) for x in built.inputs.values()))
        # The specification wants infinity where IEEE still rounds down to the greatest value.
        if not (np.isfinite(result) & (abs(exact) > np.finfo(np.float32).max)).any():
            assert verdict_on(built, result)


@pytest.mark.parametrize(
    ("op", "x", "exact", "units"), [("RSQRT", 4 / 9, 1.5, 2), ("ERF", 0.5, 0.5204998778, 5)]
)
def test_the_operator_gives_the_rule(op, x, exact, units):
    built, nearest = case(op, [fed("fp32", [x])], "fp32"), np.float32([exact])
    assert verdict_on(built, steps_up(nearest, units - 1))
    assert not verdict_on(built, steps_up(nearest, units + 1))


def test_a_failure_names_the_worst_elements_their_error_and_their_bound():
    built = case("ADD", [fed("fp32", [[1, 2], [3, 4]]), fed("fp32", [[0.5]])], "fp32")
    with pytest.raises(AssertionError) as failure:
        tosakit.assert_conforms(
            built.graph, {"result-0": [[1.5, 2.75], [np.nan, 4.5]]}, inputs=built.inputs
        )
    assert str(failure.value).splitlines()[1:] == [
        "result-0 (0.5 ULP): 2 of 4 elements are wrong",
        "  at [1, 0]: got nan, expected 3.5, error nan, bound 1.19e-07",
        "  at [0, 1]: got 2.75, expected 2.5, error 0.25, bound 1.19e-07",
    ]
    tosakit.assert_conforms(built.graph, {"result-0": built.run()}, inputs=built.inputs)


def test_integers_beyond_fp64_are_compared_exactly():
    built = case("IDENTITY", [fed("int64", [2**60])], "int64", version=NEWEST)
    assert "error 1, bound 0" in str(verdict_on(built, np.array([2**60 + 1])))


def test_a_dot_product_may_be_summed_in_fp32_but_not_in_bf16():
    built = matmul()
    a, b = built.inputs.values()
    assert verdict_on(built, a @ b)
    narrow = (x.astype(ml_dtypes.bfloat16).astype(np.float32) for x in (a, b))
    assert not verdict_on(built, np.matmul(*narrow))


@pytest.mark.parametrize(
    ("units", "signs", "fault"), [(0.5, [1], None), (3, [1], "biased"), (30, [1, -1], "variance")]
)
def test_small_errors_fail_together(tmp_path, units, signs, fault):
    built = matmul()
    a, b = (x.astype(float) for x in built.inputs.values())
    recipe = {"data_gen": {"tensors": {"input-0": {"dot_product_info": {"s": 5}}}}}
    test = write_test(tmp_path / "t", built, meta=recipe)
    errors = units * 2.0**-24 * (abs(a) @ abs(b)) * np.resize(signs, (1, 40, 40))
    (finding,) = tosakit.verify(test, {"result-0": a @ b + errors}).findings
    assert finding.passed if fault is None else fault in finding.fault


def test_a_variance_failure_on_other_data_than_the_specifications_says_so():
    built = matmul()
    a, b = (x.astype(float) for x in built.inputs.values())
    verdict = verdict_on(built, a @ b + 30 * 2.0**-24 * (abs(a) @ abs(b)))
    assert not verdict
    assert "only on its own data sets" in str(verdict)


@pytest.mark.parametrize("inverse", [False, True])
@pytest.mark.parametrize("local_bound", [False, True])
def test_the_defining_sums_in_fp32_meet_the_rule_of_an_fft(inverse, local_bound):
    parts = RNG.uniform(-1, 1, (2, 1, 4, 16)) * (RNG.random((2, 1, 4, 16)) < 0.05)
    operands = [fed("fp32", part) for part in parts]
    built = case("FFT2D", operands, "fp32", "fp32", inverse=inverse, local_bound=local_bound)
    x, sign = (parts[0] + 1j * parts[1]).astype(np.complex64), 1 if inverse else -1
    rows, columns = (np.exp(sign * 2j * np.pi * np.outer(*[range(n)] * 2) / n) for n in (4, 16))
    spectrum = np.einsum("nyx,ayxb->nab", x, (rows[..., None, None] * columns).astype(np.complex64))
    results = {"result-0": spectrum.real, "result-1": spectrum.imag}
    assert tosakit.verify(built.graph, results, inputs=built.inputs)
    assert not tosakit.verify(
        built.graph, results | {"result-1": -spectrum.imag}, inputs=built.inputs
    )


def test_an_inexact_rescale_may_round_a_half_either_way():
    built = rescale(fed("int32", [5, 4]), 1 << 30, 31, "int8", rounding_mode="INEXACT_ROUND")
    results = ([2, 2], [3, 2], [4, 2], [2, 3])
    assert [bool(verdict_on(built, each)) for each in results] == [True, True, False, False]


def test_an_element_keeps_its_bound_when_it_is_moved():
    built = chain(("EXP",), ("RESHAPE", shape(2, 3)), ("SLICE", shape(1, 0), shape(1, 3)))
    assert verdict_on(built, steps_up(built.run(), 2)).findings[0].rule == "absolute error"
    assert verdict_on(built, steps_up(built.run(), 2))
    assert not verdict_on(built, steps_up(built.run(), 20))


def test_an_operator_that_lost_nothing_leaves_the_next_its_bound():
    built = chain(("ADD", const("fp32", [0])), ("RECIPROCAL",))
    assert verdict_on(built, built.run()).findings[0].rule == "1 ULP"


def test_several_inexact_operators_are_judged_by_a_tolerance_and_it_says_so():
    built = chain(("EXP",), ("SIN",))
    rough = built.run() * np.float32(1.001)
    assert "gives no bound" in str(verdict_on(built, built.run()))
    assert verdict_on(built, steps_up(built.run(), 100))
    assert not verdict_on(built, rough)
    assert verdict_on(built, rough, tolerance=1e-2)
    assert not verdict_on(built, np.full(6, np.nan), tolerance=1e6)
    with pytest.raises(tosakit.UnusableError, match="tolerance"):
        verdict_on(built, rough, tolerance=float("nan"))


def test_a_tolerance_never_loosens_a_bound_of_the_specification():
    built = chain(("EXP",))
    assert not verdict_on(built, built.run() * np.float32(1.001), tolerance=1.0)


def compliance(**entry):
    return {"compliance": {"tensors": {"result-0": entry}}}


def test_a_stated_criterion_takes_the_place_of_the_operators(tmp_path):
    built = case("ADD", [fed("fp32", [1.5]), fed("fp32", [0.25])], "fp32")
    test = write_test(tmp_path / "t", built, meta=compliance(mode="ULP", ulp_info={"ulp": 4}))
    verdicts = (tosakit.verify(test, {"result-0": steps_up(built.run(), n)}) for n in (4, 5))
    assert list(map(bool, verdicts)) == [True, False]


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ({}, "result-0.mode is missing"),
        ({"mode": "ROUGHLY"}, "the known ones are"),
        ({"mode": "ULP"}, "ulp_info.ulp is missing"),
        ({"mode": "ULP", "ulp_info": {"ulp": "1"}}, "must be a number"),
        ({"mode": "ULP", "ulp_info": {"ulp": float("inf")}}, "no bound"),
        ({"mode": "PRECOMPUTED"}, "does not suit"),
    ],
)
def test_a_faulty_compliance_block_is_refused(tmp_path, entry, complaint):
    built = case("ADD", ["fp32[1]"] * 2, "fp32")
    test = write_test(tmp_path / "t", built, meta=compliance(**entry))
    with pytest.raises(tosakit.UnusableError, match=f"desc.json.*{complaint}"):
        tosakit.verify(test, {"result-0": built.run()})


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        (lambda x: x, 0, "result-0 (exact): pass"),
        (lambda x: x + (x == 22), 1, "at [0, 2]: got 23, expected 22, error 1, bound 0"),
        (lambda x: np.asfortranarray(x.astype(">i4")), 0, "result-0 (exact): pass"),
        (lambda x: x.astype(np.int64), 0, "note: the file holds int64 for int32"),
        (lambda x: x.astype(np.int64) + 2**32, 1, "int32 runs from"),
        (lambda x: x.astype(bool), 1, "holds bool"),
        (lambda x: x.view(np.float32), 1, "holds float32"),
        (lambda x: x.T, 1, "has shape [4, 3]"),
        (None, 1, "was not written"),
    ],
)
def test_the_command_judges_a_folder(cli, tmp_path, change, status, words):
    test = write_test(tmp_path / "t")
    if change:
        np.save(tmp_path / "result-0.npy", change(np.load(test / "expected-result-0.npy")))
    result = cli("verify", test, tmp_path)
    assert (result.status, words in result.out) == (status, True)
    assert json.loads(cli("verify", test, tmp_path, "--json").out)["passed"] == (not status)


@pytest.mark.parametrize(
    ("container", "passes"), [(ml_dtypes.bfloat16, True), (np.float16, False), (np.float32, False)]
)
def test_a_result_file_of_another_floating_point_type_fails(tmp_path, container, passes):
    test = write_test(tmp_path / "t", case("ABS", [fed("bf16", [-1.5, 2])], "bf16"))
    np.save(tmp_path / "result-0.npy", np.array([1.5, 2], container))
    assert tosakit.verify(test, tmp_path).passed == passes


def test_a_descriptor_cannot_offer_its_own_result_for_judging(cli, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    for name, root in (("relative", ".."), ("absolute", tmp_path)):
        test = write_test(tmp_path / name, ofm_file=[f"{root}/{name}/expected-result-0.npy"])
        result = cli("verify", test, out)
        assert (result.status, "does not stay inside" in result.err) == (3, True)
    (out / "result-0.npy").symlink_to(test / "expected-result-0.npy")
    assert cli("verify", write_test(tmp_path / "plain"), out).status == 0


def test_a_test_that_names_no_output_does_not_pass_for_that(tmp_path):
    invalid = case("ABS", ["int8[1]"], "int8[1]")
    for name, built in (("valid", None), ("invalid", invalid)):
        test = write_test(tmp_path / name, built, stored=False, ofm_name=[], ofm_file=[])
        with pytest.raises(tosakit.UnusableError):
            tosakit.verify(test, {})


def test_results_without_names_are_refused(tmp_path):
    with pytest.raises(tosakit.UnusableError, match="not list"):
        tosakit.verify(write_test(tmp_path / "t"), [np.zeros((3, 4), np.int32)])


def test_the_command_takes_a_graph_and_its_inputs(cli, tmp_path):
    test = write_test(tmp_path / "t")
    graph, inputs = test / "test.tosa", ["-i", test / "input-0.npy", "-i", test / "input-1.npy"]
    cli("run", graph, *inputs, "-o", tmp_path / "out")
    assert cli("verify", graph, tmp_path / "out", *inputs).status == 0
    assert cli("verify", graph, tmp_path / "out", *inputs[:2] * 2).status == 1
    assert cli("verify", graph, tmp_path / "out").status == 3
    assert cli("verify", test, tmp_path / "out", *inputs).status == 3
    assert cli("verify", test, tmp_path / "absent").status == 3


def test_a_graph_without_a_defined_result_blames_no_implementation(cli, tmp_path):
    by_zero = case("INTDIV", [fed("int32", [1]), fed("int32", [0])], "int32")
    assert cli("verify", write_test(tmp_path / "t", by_zero, stored=False), tmp_path).status == 3


def test_a_negative_test_must_have_no_results(tmp_path):
    test = write_negative_test(tmp_path / "t")
    assert tosakit.verify(test, {})
    assert not tosakit.verify(test, {"result-0": np.zeros(3, np.int32)})
    assert not tosakit.verify(test, {"another name": np.zeros(3, np.int32)})
