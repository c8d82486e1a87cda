"""`convert --check` tells amplified rounding from a fault, by judging each layer alone."""

import functools

import numpy as np
import onnx
import pytest

from tests.onnx.models import floats, quantize, written
from tests.onnx.test_dynamic_sizes import with_weights
from tosakit import symbolic as sym
from tosakit.onnx import comparison
from tosakit.onnx.registry import LOWERINGS, Lowering

DEPTH = 3


def network():
    layers = "".join(
        f"""p{n} = MatMul (x{n}, w{n})  t{n} = Tanh (p{n})  m{n} = ReduceMean <axes = [1]> (t{n})
        x{n + 1} = Sub (t{n}, m{n}) """
        for n in range(DEPTH)
    )
    layers += f"y = Softmax (x{DEPTH})"
    model = written(f"g (float[32,64] x0) => (float[32,64] y) {{ {layers} }}", opset=17)
    return with_weights(model, **{f"w{n}": floats(64, 64, seed=n) / 4 for n in range(DEPTH)})


@pytest.fixture
def check(cli, tmp_path, monkeypatch):
    """So short a network amplifies little, so its outputs are allowed no difference at all."""
    monkeypatch.setattr(comparison, "_QUANTIZED_TOLERANCE", -1)

    def run(kind, *options):
        from onnxruntime.quantization import quantize_dynamic

        source, path = tmp_path / "float.onnx", tmp_path / f"{kind}.onnx"
        onnx.save(network(), source)
        if kind == "dynamic":
            quantize_dynamic(source, path)
        elif kind == "static":
            quantize(source, path, [{"x0": floats(32, 64)}])
        return cli("convert", path, tmp_path / "m.tosa", "--check", *options)

    return run


def plant(monkeypatch, operator, change):
    right = LOWERINGS[operator].function

    @functools.wraps(right)
    def wrong(*inputs, **attributes):
        return change(functools.partial(right, **attributes), *inputs)

    monkeypatch.setitem(LOWERINGS, operator, Lowering(wrong))


@pytest.mark.parametrize(
    "arguments",
    [["dynamic"], ["dynamic", "--to", "0.80"], ["static"], ["static", "--integer-io"]],
    ids=" ".join,
)
def test_rounding_is_no_fault(check, arguments):
    outcome = check(*arguments)
    assert outcome.status == 0, outcome
    assert "agrees with onnxruntime layer by layer" in outcome.out
    assert "layers that differ on the same inputs: 0 of" in outcome.out


def rounding_down(right, x):
    _, scale, zero_point = right(x)
    steps = sym.function("FLOOR", x / scale) + sym.as_float32(zero_point)
    return sym.cast(sym.clamp(steps, 0, 255), zero_point.dtype), scale, zero_point


@pytest.mark.parametrize(
    ("kind", "operator", "change"),
    [
        ("dynamic", "Tanh", lambda right, x: right(x) * 1.001),
        ("dynamic", "MatMulInteger", lambda right, a, b, *_: right(a, b)),
        ("dynamic", "DynamicQuantizeLinear", rounding_down),
        ("static", "Tanh", lambda right, x: right(x * 1.1)),
        ("float", "ReduceMean", lambda right, x: right(x) * 1.01),
    ],
)
def test_a_planted_fault_is_caught_and_named(check, monkeypatch, kind, operator, change):
    plant(monkeypatch, operator, change)
    outcome = check(kind)
    assert outcome.status == 1
    assert "DIFFERS from onnxruntime" in outcome.out
    named = [line.split()[0] for line in outcome.out.splitlines() if line.startswith("  ")]
    assert named == [operator] * DEPTH


CODED = "<float s = {0.05}> { q = QuantizeLinear (x, s)  d = DequantizeLinear (q, s)"
MASKED = "<float zero = {0}, float mask = {-3.4e38}> { is = Greater (x, zero)  t = Tanh (x)"


@pytest.mark.parametrize(
    ("body", "operator", "change"),
    [
        (f"{CODED}  y = Tanh (d) }}", "Tanh", lambda right, x: right(x) * 1.03),
        (f"{CODED}  y = Flatten <axis = 0> (d) }}", "Flatten", lambda right, x: x),
        (f"{MASKED}  y = Where (is, t, mask) }}", "Tanh", lambda right, x: x),
    ],
    ids=["within the outputs' tolerance", "another shape", "beside a mask"],
)
def test_no_tolerance_hides_a_fault(cli, tmp_path, monkeypatch, body, operator, change):
    onnx.save(written(f"g (float[4,6] x) => (y) {body}"), tmp_path / "m.onnx")
    command = "convert", tmp_path / "m.onnx", tmp_path / "m.tosa", "--check"
    assert cli(*command).status == 0
    plant(monkeypatch, operator, change)
    outcome = cli(*command)
    assert outcome.status == 1
    assert "amplified" not in outcome.out


@pytest.mark.parametrize(
    ("result", "expected", "is_acceptable"),
    [(-3.00001e38, -3e38, True), (-2e38, -3e38, False), (0, -3e38, False), (3e38, np.inf, False)],
)
def test_a_mask_is_judged_alone(result, expected, is_acceptable):
    found = comparison.difference(np.float32([1, result]), np.float32([1, expected]), False)
    assert found.is_acceptable == is_acceptable
