"""The data generators, where no corpus is needed."""

import subprocess
import sys

import numpy as np
import pytest

import tosakit
from tests.conformance.suites import write_test
from tests.support.graphs import case
from tosakit.conformance.data.dot_product import largest_factor, sequence
from tosakit.conformance.data.recipes import Recipe
from tosakit.conformance.data.twister import Twister64
from tosakit.conformance.settings import Settings
from tosakit.numerics.dtypes import DTYPES


def recipe(generator, info, **fields):
    usual = {"data_type": "FP32", "shape": [4], "op": "ABS", "input_pos": 0}
    return usual | {"generator": generator, f"{generator.lower()}_info": info} | fields


def test_the_twister_gives_the_value_that_the_cpp_standard_names():
    twister = Twister64(5489)
    words = np.concatenate([twister.draw(count) for count in (1, 155, 400, 9444)])
    assert words[9999] == 9981545732273789042


@pytest.mark.parametrize("number", [0, 4, 17])
def test_the_sequence_follows_the_specifications_recurrence(number):
    multiplier = (8 * number + 1) * 0x705A5E75
    state, expected = 1, []
    for _ in range(50):
        state = (state * multiplier + 1) % 2**32
        expected.append((-1) ** (state >> 31) * (state % 2**31) / (2**31 - 1))
    np.testing.assert_allclose(sequence(number, 50), expected, 1e-7)


@pytest.mark.parametrize(
    ("inputs", "output", "bound"),
    [
        ("fp8e4m3", "fp16", 240),
        ("fp8e4m3", "fp8e4m3", 20),
        ("fp8e5m2", "fp32", 57344),
        ("fp8e4m3 fp8e5m2", "fp16", 224),
        ("fp8e5m2 fp8e4m3", "fp32", 448),
        ("fp16", "fp16", 255.875),
        ("bf16", "bf16", 2**64 - 2**56),
        ("fp32", "fp32", 2**64 - 2**40),
    ],
)
def test_the_largest_factor_is_that_of_the_specifications_table(inputs, output, bound):
    assert largest_factor([DTYPES[each] for each in inputs.split()], DTYPES[output]) == bound


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        (recipe("NOISE", {}), "the known ones are"),
        (recipe("FIXED_DATA", {"data": [1, 2]}), "must have 4 or 1"),
        (recipe("FIXED_DATA", {"data": ["1"]}), "must be a number"),
        (recipe("FIXED_DATA", {"data": [1]}, data_type="FP7"), "not an element type"),
        (recipe("FIXED_DATA", {"data": [1]}, shape=[2**20] * 2), "past the limit"),
        (recipe("FULL_RANGE", {}), "up to 16 bits"),
        (recipe("PSEUDO_RANDOM", {}), "rng_seed is missing"),
        (recipe("PSEUDO_RANDOM", {"rng_seed": 1, "range": ["low", "1"]}), "two numbers"),
        (recipe("SPECIAL", {"special_test_set": "ODD"}), "has no values"),
        (recipe("DOT_PRODUCT", {"s": 6, "ks": 1}), "0 to 5"),
        (recipe("DOT_PRODUCT", {"s": 1, "ks": 1, "out_type": "INT32"}), "for floating point"),
        (
            recipe("DOT_PRODUCT", {"s": 1, "ks": 1, "out_type": "FP32"}, op="CONV2D"),
            "does not suit operand 0",
        ),
    ],
)
def test_a_faulty_recipe_is_refused(fields, complaint):
    with pytest.raises(tosakit.UnusableError, match=complaint):
        Recipe(Settings(fields)).make()


def test_a_test_with_stored_data_runs_without_the_generators(tmp_path):
    recipes = {"input-0": recipe("FIXED_DATA", {"data": [1]})}
    test = write_test(tmp_path / "t", meta={"data_gen": {"tensors": recipes}})
    command = [sys.executable, "-X", "importtime", "-m", "tosakit", "run", test]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "tosakit.conformance.case" in imports
    assert "tosakit.conformance.data" not in imports


def test_run_makes_the_data_of_a_lazy_test(cli, tmp_path):
    recipes = {"input-0": recipe("FIXED_DATA", {"data": [-1, 2, -3.5, 0]})}
    built, meta = case("ABS", ["fp32[4]"], "fp32"), {"data_gen": {"tensors": recipes}}
    test = write_test(tmp_path / "t", built, stored=False, meta=meta)
    (test / "input-0.npy").unlink()
    assert cli("run", test, "-o", tmp_path).status == 0
    assert np.load(tmp_path / "result-0.npy").tolist() == [1, 2, 3.5, 0]
