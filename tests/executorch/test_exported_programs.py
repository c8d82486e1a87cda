"""Programs that ExecuTorch made, with the results that it got."""

import json

import numpy as np
import pytest

import tosakit


def arrays(folder, stem):
    return [np.load(path) for path in sorted(folder.glob(f"{stem}_[0-9].npy"))]


def assert_gives(graph, inputs, expected, engine="reference", exactly=False):
    results = tosakit.Session(graph, 1, engine).run(inputs)
    for result, stored in zip(results.values(), expected, strict=True):
        assert (result.dtype, result.shape) == (stored.dtype, stored.shape)
        np.testing.assert_allclose(result, stored, rtol=0, atol=0 if exactly else 2e-5)


@pytest.mark.parametrize("engine", ["reference", "fast"])
@pytest.mark.parametrize("name", ["cnn_fp32", "cnn_int8", "cnn_int8_debug", "kv_fp32"])
def test_whole_programs(corpus_pte, name, engine):
    folder = corpus_pte / name
    data = (arrays(folder, f"program_{side}") for side in ("input", "expected"))
    assert_gives(tosakit.load(folder / "model.pte"), *data, engine, exactly="int8" in name)


@pytest.mark.parametrize(
    ("name", "entry", "prefix"),
    [
        ("cnn_int8", "0", ""),
        ("two_delegates_fp32", "0", ""),
        ("two_delegates_fp32", "forward:1", "d1_"),
    ],
)
def test_one_delegate_runs_and_is_taken_out_unchanged(
    corpus_pte, cli, tmp_path, name, entry, prefix
):
    folder = corpus_pte / name
    data = (arrays(folder, prefix + side) for side in ("input", "expected"))
    assert_gives(tosakit.load(folder / "model.pte", entry=entry), *data)
    assert cli("convert", folder / "model.pte", tmp_path / "d.tosa", "--entry", entry).status == 0
    assert (tmp_path / "d.tosa").read_bytes() == (folder / f"{prefix}payload.tosa").read_bytes()


@pytest.mark.parametrize("name", ["cnn_int8", "kv_fp32"])
def test_arms_model_runs_a_converted_program(corpus_pte, arm_tools, cli, tmp_path, name):
    from tosa_tools import tosa_reference_model

    folder = corpus_pte / name
    assert cli("convert", folder / "model.pte", tmp_path / "whole.tosa").status == 0
    binary = (tmp_path / "whole.tosa").read_bytes()
    (result,), _ = tosa_reference_model.run(binary, arrays(folder, "program_input"))
    np.testing.assert_allclose(result, arrays(folder, "program_expected")[0], rtol=0, atol=1e-6)


def test_the_cache_is_kept(corpus_pte):
    folder = corpus_pte / "kv_fp32"
    whole, step = (
        tosakit.Session(tosakit.load(folder / x), 1) for x in ("model.pte", "payload.tosa")
    )
    cache, rng = np.zeros((1, 8, 16), np.float32), np.random.default_rng(0)
    for position in np.arange(4, dtype=np.int32).reshape(4, 1):
        x = rng.standard_normal((1, 1, 16), np.float32)
        cache, expected = step.run([x, cache, position]).values()
        np.testing.assert_allclose(whole.run([x, position])["output_0"], expected, atol=1e-6)
    np.testing.assert_allclose(whole.variables["b_cache"], cache, atol=1e-6)


def test_scales_turn_the_delegates_integers_into_the_programs_floats(corpus_pte):
    folder = corpus_pte / "cnn_int8"
    delegate, whole = (tosakit.load(folder / "model.pte", entry=entry) for entry in ("0", None))
    for (port,), side in ((delegate.inputs, "input"), (delegate.outputs, "expected")):
        reals = (arrays(folder, side)[0].astype(int) - port.zero_point) * port.scale
        np.testing.assert_allclose(
            reals, arrays(folder, f"program_{side}")[0], atol=port.scale / 1.99
        )
    assert whole.inputs[0].scale is None
    assert whole.tensors["tosa_rescale_default_3"].source.scale == delegate.outputs[0].scale


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("two_delegates_fp32", ["aten::sort.values", "--entry", "forward:0, forward:1"]),
        ("ethos_u55", ["Ethos-U", "no TOSA", "dump_intermediate_artifacts_to"]),
    ],
)
def test_a_program_that_cannot_run_says_why_and_info_lists_it(corpus_pte, cli, name, says):
    path = corpus_pte / name / "model.pte"
    refused, listed = cli("run", path, "--random-inputs", 0), cli("info", path)
    assert (refused.status, listed.status) == (3, 0)
    assert all(words in refused.err and words in listed.out for words in says)
    (method,) = json.loads(cli("info", path, "--json").out)["methods"]
    assert method["delegates"][0]["holds_tosa"] == (name != "ethos_u55") and method["outside"]


def test_debug_locations_are_short_in_text_and_whole_in_json(corpus_pte, cli):
    arguments = "check", corpus_pte / "cnn_int8_debug" / "payload.tosa", "--profile", "PRO-FP"
    text, problems = cli(*arguments).out, json.loads(cli(*arguments, "--json").out)["problems"]
    assert "(from 4 (Conv2d), torch/nn/modules/conv.py:565)" in text
    assert max(map(len, text.splitlines())) < 450
    assert any(json.loads(each["location"] or "{}").get("torch_info") for each in problems)
