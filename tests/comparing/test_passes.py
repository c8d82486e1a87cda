"""A graph before and after a pass or a conversion."""

import json
import re
import shlex
import sys

import numpy as np
import pytest

import tosakit
from tests.onnx.models import load, written
from tests.support import arm, llvm
from tests.support.graphs import running_total
from tests.support.onnx_network import classifier, images
from tests.support.small_network import small_network
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import find_tests, load_descriptor
from tosakit.formats import mlir
from tosakit.runtime.model import TosaModel


def clamped(low=-1000, step="add", name="z"):
    """Canonicalising drops the transpositions and merges the clamps."""
    b = tosakit.GraphBuilder()
    x, y = (b.input(each, (4, 6), "int16") for each in "xy")
    x = b.transpose(b.transpose(x, perms=(1, 0)), perms=(1, 0))
    wide = getattr(b, step)(b.cast(x, dtype="int32"), b.cast(y, dtype="int32"))
    narrow = b.rescale(b.abs(wide), scale=0.25, dtype="int16")
    inner = b.clamp(b.negate(narrow), min_val=-32000, max_val=0)
    return b.finish({name: b.clamp(inner, min_val=low, max_val=32000)})


def floats(body):
    return load(written(f"g (float[8,8] x) => (float[8,8] y) {{ {body} }}"))


def constant(name, value):
    return f"{name} = Constant <value = float {{{value}}}> ()"


SIGNLESS = "--tosa-convert-integer-type-to-signless"
UNSIGNED = """
func.func @main(%x: tensor<4x8xui8>) -> tensor<4x8xi8> {
  %m = "tosa.const"() {values = dense<1073741824> : tensor<1xi32>} : () -> tensor<1xi32>
  %s = "tosa.const"() {values = dense<31> : tensor<1xi8>} : () -> tensor<1xi8>
  %z = "tosa.const"() {values = dense<0> : tensor<1xi8>} : () -> tensor<1xi8>
  %y = "tosa.rescale"(%x, %m, %s, %z, %z) {scale32 = true, per_channel = false,
      rounding_mode = #tosa.rounding_mode<SINGLE_ROUND>, input_unsigned = true,
      output_unsigned = false} : (tensor<4x8xui8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>,
      tensor<1xi8>) -> tensor<4x8xi8>
  return %y : tensor<4x8xi8>
}
"""


def test_making_types_signless_changes_nothing_unless_the_flag_goes_too(arm_tools, tmp_path):
    (text,) = llvm.reprinted([UNSIGNED], tmp_path, SIGNLESS)
    assert "ui8" not in text
    wrong = re.sub(r"(input_unsigned\W+)true", r"\1false", text)
    before, after, spoiled = (tosakit.load(each.encode()) for each in (UNSIGNED, text, wrong))
    assert tosakit.compare(before, after).passed
    assert not tosakit.compare(before, spoiled).passed


def test_canonicalising_changes_nothing(cli, tmp_path):
    for model in (clamped(), load(classifier())):
        tosakit.save(model, before := tmp_path / "before.mlir")
        (text,) = llvm.reprinted([before.read_text()], tmp_path, "--canonicalize", tool="iree-opt")
        (after := tmp_path / "after.mlir").write_text(text)
        report = json.loads(cli("compare", before, after, "--json").out)
        assert (report["passed"], report["first"], report["worst"]) == (True, None, None)
        assert report["unpaired"]["b"] == 0
        if model.description is None:
            assert len(tosakit.load(after).operators) < len(model.operators)


def test_a_planted_miscompile_is_found_with_an_input_that_shows_it(cli, arm_tools, tmp_path):
    tosakit.save(clamped(), before := tmp_path / "before.mlir")
    (text,) = llvm.reprinted([before.read_text()], tmp_path, SIGNLESS)
    (after := tmp_path / "after.mlir").write_text(text.replace("tosa.add", "tosa.sub"))
    outcome = cli("compare", before, after, "--json", "-o", tmp_path / "input")
    report = json.loads(outcome.out)
    (first,) = (each for each in report["tensors"] if each["name"] == report["first"])
    assert (outcome.status, first["operator"], report["worst"]) == (1, "tosa.sub", first["name"])
    inputs = [np.load(tmp_path / "input" / f"{name}.npy") for name in "xy"]
    a, b = (tosakit.Session(tosakit.load(path)).run(inputs) for path in (before, after))
    assert not np.array_equal(*a.values(), *b.values())


def test_a_fault_that_only_a_boundary_value_shows():
    def graph(test):
        b = tosakit.GraphBuilder()
        x = b.input("x", (16,), "int32")
        return b.finish({"y": getattr(b, test)(x, np.int32([123_456]))})

    a, b = graph("greater"), graph("greater_equal")
    assert tosakit.compare(a, b, [{"x": np.arange(16, dtype=np.int32)}]).passed
    report = tosakit.compare(a, b)
    assert report.first == "y" and 123_456 in report.counterexample.inputs["x"]


def test_another_rounding_is_named_as_the_cause(tmp_path):
    tosakit.save(before := TosaModel(small_network().graph), path := tmp_path / "g.json")
    path.write_text(path.read_text().replace("DOUBLE_ROUND", "SINGLE_ROUND"))
    report = tosakit.compare(before, tosakit.load(path))
    assert (report.first, report.counterexample.causes[0].id) == ("scaled1", "single-rounding")


def test_floats_are_held_to_the_specification_s_bounds():
    def scaled(factor):
        return floats(f"{constant('k', factor)} t = Mul(x, k) y = Sigmoid(t)")

    report = tosakit.compare(scaled(3), scaled(3.000001))
    assert report.first == "t" and "0.5" in report.counterexample.finding.rule
    stepwise = floats(f"{constant('j', 3)} {constant('k', 7)} t = Mul(x, j) y = Mul(t, k)")
    merged = floats(f"{constant('k', 21)} y = Mul(x, k)")
    report = tosakit.compare(stepwise, merged)
    assert report.passed and report.unpaired == (1, 0) and "tolerance" in report.notes[-1]
    assert "but the inputs and outputs" in tosakit.compare(merged, stepwise).notes[0]


def test_a_conversion_is_the_same_model(tmp_path):
    tosakit.save(model := load(classifier()), tmp_path / "old.tosa", "0.80")
    report = tosakit.compare(model, tosakit.load(tmp_path / "old.tosa"), images(2))
    assert report.passed and report.unpaired[0] == 0


def test_inputs_without_a_result_tell_nothing_unless_only_b_lacks_one():
    def graph(is_careful):
        b = tosakit.GraphBuilder()
        x = b.input("x", (16,), "int32")
        x = b.maximum(x, np.int32([-(2**31) + 1])) if is_careful else x
        return b.finish({"y": b.abs(x)})

    report = tosakit.compare(graph(False), graph(True))
    assert report.passed and "no defined result" in report.notes[0]
    report = tosakit.compare(graph(True), graph(False))
    assert report.first == "y" and "B has none" in report.counterexample.finding.fault


def test_each_sample_starts_from_the_first_state():
    model = TosaModel(running_total())
    assert tosakit.compare(model, model).passed


def test_a_wrong_write_to_a_variable_is_a_difference():
    def summing(stores_total):
        b = tosakit.GraphBuilder()
        state, x = b.variable("state", [0.0, 0.0]), b.input("x", (2,), "fp32")
        total = b.add(b.variable_read(state), b.abs(x))
        b.variable_write(state, total if stores_total else x)
        return b.finish({"y": total})

    report = tosakit.compare(summing(True), summing(False))
    assert report.first == "y" and "second run" in report.counterexample.finding.fault


@pytest.mark.parametrize(
    ("shape", "perms", "is_same"),
    [
        ((8, 8), (1, 0), False),
        ((4, 6), (1, 0), False),
        ((1, 4, 4, 4), (0, 3, 1, 2), False),
        ((1, 4, 5, 3), (0, 2, 1, 3), False),
        ((1, 4, 5, 3), (0, 3, 1, 2), True),
        ((3, 4, 5), (1, 2, 0), True),
    ],
)
def test_an_output_may_differ_in_order_only_by_where_its_channels_are(shape, perms, is_same):
    def transposing(perms):
        b = tosakit.GraphBuilder()
        return b.finish({"y": b.transpose(b.bitwise_not(b.input("x", shape, "int8")), perms=perms)})

    report = tosakit.compare(transposing(sorted(perms)), transposing(perms))
    assert (report.passed, report.first) == (is_same, None if is_same else "y")
    assert not is_same or "has shape" in report.notes[0]


def test_ports_that_do_not_suit_are_named():
    assert tosakit.compare(clamped(), clamped(name="renamed")).passed
    two = load(written("g (float[8,8] x) => (float[8,8] y, float[8,8] w) {y = Abs(x) w = Neg(x)}"))
    assert tosakit.compare(two, floats("y = Abs(x)")).first == "w"
    with pytest.raises(tosakit.UnusableError, match="it has 1 inputs, but A has 2"):
        tosakit.compare(clamped(), two)


def test_fuzz_and_shrink_drive_a_pass(cli, arm_tools, tmp_path):
    real = shlex.join([str(arm.PACKAGE / "bin" / "tosa-opt"), SIGNLESS, "{graph}", "-o", "{out}"])
    options = ["--op", "MAXIMUM", "--profile", "PRO-INT", "--small", "--count", 3, "--seed", 1]
    assert cli("fuzz", "--pass", real, *options, "-o", tmp_path / "none").status == 0

    edit = "open(sys.argv[2], 'w').write(open(sys.argv[1]).read().replace('maximum', 'minimum'))"
    faulty = shlex.join([sys.executable, "-S", "-c", f"import sys; {edit}", "{graph}", "{out}"])
    found = json.loads(cli("fuzz", "--pass", faulty, *options, "-o", tmp_path / "f", "--json").out)
    (group,) = (each for each in found["groups"] if each["operator"] == "MAXIMUM")
    assert cli("shrink", group["test"], "--pass", faulty, "-o", tmp_path / "small").status == 0
    small = tosakit.load(tmp_path / "small" / "test.tosa")
    assert [each.op for each in small.operators] == ["MAXIMUM"]
    assert np.prod(small.outputs[0].shape) == 1


@pytest.mark.parametrize("count", [25, pytest.param(400, marks=pytest.mark.slow)])
def test_a_generated_graph_is_the_same_as_its_mlir(cli, tmp_path, count):
    assert cli("generate", "--count", count, "--small", "--seed", 3, "-o", tmp_path).status == 0
    for test in map(load_descriptor, find_tests(tmp_path)):
        if not test.expected_failure:
            model = tosakit.load(test.graph_path)
            copy, given = (
                tosakit.load(mlir.to_text(model.graph).encode()),
                Case(test, model).inputs(),
            )
            assert tosakit.compare(model, copy, [given]).passed, test.folder
