"""A float network against what onnxruntime's quantiser makes of it."""

import json
import shutil
from contextlib import closing

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType

import tosakit
from tests.comparing.spoiling import convolution_rescales, with_shift
from tests.onnx.models import load, oracle, quantize
from tests.support.browser import Browser
from tests.support.onnx_network import classifier, images

ENDING = "_QuantizeLinear_Output"
LAYERS = "x stem_relu a1_relu a2 a_relu b1_relu b2 b_relu depthwise_relu mean y".split()  # noqa: SIM905
SAMPLES = images(4, seed=1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    onnx.save(classifier(), folder / "float.onnx")
    quantize(folder / "float.onnx", folder / "int8.onnx", images(32), per_channel=True)
    return folder


@pytest.fixture(scope="module")
def floating():
    return load(classifier())


def edited(model, name, change):
    (tensor,) = (each for each in model.graph.initializer if each.name == name)
    array = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(change(array.copy()), array.dtype), name))
    return model


def with_scale(folder, layer, factor):
    """A layer's scale, and that of the tensors which share it."""
    model = onnx.load(folder / "int8.onnx")
    (node,) = (each for each in model.graph.node if each.output[0] == layer + ENDING)
    return load(edited(model, node.input[1], lambda scale: scale * factor))


def as_plain_tosa(model, path):
    """With neither the scales nor the names of the source."""
    tosakit.save(model, path)
    return tosakit.load(path)


def every_tensor(model, names):
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names if name != "y")
    runs = [oracle(model).run(names, sample) for sample in SAMPLES]
    return dict(zip(names, map(np.stack, zip(*runs, strict=True)), strict=True))


def test_the_figures_are_those_of_onnxruntime_s_tensors(folder, floating):
    model = onnx.load(folder / "int8.onnx")
    report = tosakit.compare(floating, load(model), SAMPLES)
    tensors = {each.name: each for each in report.tensors}
    assert [tensors[layer + ENDING].counterpart for layer in LAYERS] == LAYERS
    assert (report.passed, report.first, report.unpaired[1]) == (False, "x" + ENDING, 0)
    assert tosakit.compare(floating, load(model), SAMPLES, tolerance=0.2).passed
    names = {x: f"{x}_DequantizeLinear_Output" for x in ("stem_relu", "a2", "b_relu")}
    wanted, given = every_tensor(classifier(), list(names)), every_tensor(model, [*names.values()])
    for name, other in names.items():
        a, b, found = wanted[name], given[other], tensors[name + ENDING]
        sqnr = 10 * np.log10(np.square(a).sum() / np.square(a - b).sum())
        cosine = np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b)
        assert found.accumulated.sqnr == pytest.approx(sqnr, abs=0.2)
        assert found.accumulated.cosine == pytest.approx(cosine, abs=5e-5)
        assert found.own.sqnr > sqnr + 2


@pytest.mark.parametrize(("factor", "reason"), [(0.2, "range-clipped"), (10, "coarse-step")])
def test_a_bad_scale_is_explained_and_later_layers_are_cleared(folder, floating, factor, reason):
    report = tosakit.compare(floating, with_scale(folder, "a1_relu", factor), SAMPLES)
    worst, second = report.ranking[:2]
    assert (worst.name, worst.reason.id) == ("a1_relu" + ENDING, reason)
    assert (worst.own.saturated > 0.02) == (factor < 1)
    assert second.own.sqnr > 33 > 28 > worst.own.sqnr


def test_a_channel_that_dominates_is_named(tmp_path):
    def boosted(weights):
        weights[7] *= 60
        return weights

    onnx.save(edited(classifier(), "depthwise_w", boosted), tmp_path / "float.onnx")
    quantize(tmp_path / "float.onnx", tmp_path / "int8.onnx", images(32), per_channel=True)
    report = tosakit.compare(
        *(tosakit.load(tmp_path / f"{x}.onnx") for x in ("float", "int8")), SAMPLES
    )
    (reason,) = (x.reason for x in report.tensors if x.counterpart == "depthwise_relu")
    assert reason.id == "dominant-channel" and "channel 7" in reason.summary


def test_unsigned_operators_of_the_other_form_are_paired(folder, floating, tmp_path):
    options = {"quant_format": QuantFormat.QOperator, "activation_type": QuantType.QUInt8}
    quantize(folder / "float.onnx", tmp_path / "q.onnx", images(32), **options)
    report = tosakit.compare(floating, tosakit.load(tmp_path / "q.onnx"), SAMPLES)
    assert {"stem_relu", "a2", "depthwise_relu", "y"} < {x.counterpart for x in report.tensors}
    assert report.ranking[0].own.sqnr > 30


def test_scales_that_a_tosa_file_lacks_are_recovered(folder, floating, tmp_path):
    model = tosakit.load(folder / "int8.onnx")
    declared = tosakit.compare(floating, model, SAMPLES).tensors
    steps = {each.counterpart: each.scale.step for each in declared if each.scale}
    report = tosakit.compare(floating, as_plain_tosa(model, tmp_path / "q.tosa"), SAMPLES)
    found = {each.counterpart: each.scale for each in report.tensors if each.scale}
    assert {found[layer].origin for layer in LAYERS} == {"bias", "fitted"}
    for layer in LAYERS:
        assert found[layer].step == pytest.approx(steps[layer], rel=0.02)
    assert report.ranking[0].own.sqnr > 30


TRIALS = [8, pytest.param(100, marks=pytest.mark.slow)]


@pytest.mark.parametrize("trials", TRIALS)
def test_a_spoiled_scale_is_found(folder, floating, trials):
    found = 0
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        layer, factor = rng.choice(LAYERS), rng.uniform(4, 32) ** rng.choice([-1, 1])
        report = tosakit.compare(floating, with_scale(folder, layer, factor), SAMPLES)
        found += report.worst == layer + ENDING
    assert found >= 0.95 * trials, found


@pytest.mark.parametrize("trials", [4, TRIALS[1]])
def test_a_spoiled_rescale_is_found_without_any_scale(folder, floating, tmp_path, trials):
    graph = as_plain_tosa(tosakit.load(folder / "int8.onnx"), tmp_path / "q.tosa").graph
    rescales = convolution_rescales(graph)
    found = 0
    for seed in range(trials):
        rng = np.random.default_rng(seed)
        node, change = rescales[rng.integers(len(rescales))], rng.choice([-3, -2, -1, 1, 2, 3])
        report = tosakit.compare(floating, with_shift(graph, node, change), SAMPLES)
        found += node.outputs[0] in report.ranking[0].span
    assert found >= 0.95 * trials, found


def test_labels_give_both_accuracies_and_the_samples_that_changed(folder, floating):
    samples, spoiled = images(30, seed=2), with_scale(folder, "mean", 200)
    a, b = (
        np.array(
            [tosakit.Session(x, engine="reference").run(each)["y"].argmax() for each in samples]
        )
        for x in (floating, spoiled)
    )
    labels = np.where(np.arange(30) < 6, (a + 1) % 10, a)
    report = tosakit.compare(floating, spoiled, iter(samples), labels=labels, traced=2)
    assert (report.samples, report.traced) == (30, 2)
    assert (report.accuracy.a, report.accuracy.b) == (0.8, (b == labels).mean())
    changed = [f"sample {number}" for number in np.flatnonzero(a != b)]
    assert [each.sample for each in report.accuracy.changed] == changed != []
    with pytest.raises(tosakit.UnusableError, match="more samples than the 1 labels"):
        tosakit.compare(floating, spoiled, samples[:2], labels=[0])


def test_the_command_and_its_page(cli, folder, tmp_path):
    hostile = "<img src=x onerror=document.title=1>"
    model = onnx.load(folder / "int8.onnx")
    edited(model, "a2_scale", lambda scale: scale / 8)
    for names in (side for node in model.graph.node for side in (node.input, node.output)):
        names[:] = [hostile if name == "a2" + ENDING else name for name in names]
    onnx.save(model, tmp_path / "b.onnx")
    np.save(tmp_path / "x.npy", SAMPLES[0]["x"])
    arguments = ["compare", folder / "float.onnx", tmp_path / "b.onnx", "-i", tmp_path / "x.npy"]
    outcome = cli(*arguments, "--html", tmp_path / "r.html")
    assert outcome.status == 1 and f"worst layer: {hostile}" in outcome.out
    report = json.loads(cli(*arguments, "--json").out)
    assert (report["passed"], report["first"], report["worst"]) == (False, "x" + ENDING, hostile)
    assert cli(*arguments, "--html", tmp_path / "x.npy").status == 3

    program = shutil.which("chromium") or pytest.skip("chromium is not installed")
    with closing(Browser(program, tmp_path / "profile")) as browser:
        browser.send("Page.navigate", url=(tmp_path / "r.html").as_uri())
        browser.wait_for_text("[range-clipped]")  # the worst layer is open

        def tops(selector):
            boxes = (
                f"[...document.querySelectorAll('{selector}')].map(x => x.getBoundingClientRect())"
            )
            middles = f"{boxes}.filter(x => x.width).map(x => x.y + x.height / 2)"
            return json.loads(browser.evaluate(f"JSON.stringify({middles})"))

        assert browser.evaluate("document.title") == f"Worst layer: {hostile}"
        assert browser.evaluate("document.images.length") == 0
        assert len(tops("circle.own")) == len(report["ranking"])
        assert tops("circle.worst") == pytest.approx([max(tops("circle.own"))], abs=1)
        assert tops("details[open] .histogram polygon")
        assert len(browser.reported("Network.requestWillBeSent")) == 1
