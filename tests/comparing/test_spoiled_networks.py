"""`worst` on real networks with one wrong scale."""

import numpy as np
import pytest

import tosakit
from tests.comparing.spoiling import convolution_rescales, with_shift
from tests.support import corpora


def pictures():
    rng = np.random.default_rng(0)
    patches = rng.integers(0, 200, (2, 1, 4, 4, 3)).repeat(8, 2).repeat(8, 3)
    return [[each] for each in (patches + rng.integers(0, 56, patches.shape)).astype(np.float32)]


def resnets(shared_data, file):
    return [shared_data / "networks" / f"tflite_resnet8_{x}" / file for x in ("fp32", "int8")]


@pytest.mark.parametrize(("layer", "factor"), [(1, 8), (4, 1 / 6)])
def test_a_scale_that_spoils_the_next_layer_s_bias_is_itself_blamed(shared_data, layer, factor):
    a, b = resnets(shared_data, "model.tflite")
    a, data = tosakit.load(a), b.read_bytes()
    tensors = tosakit.compare(a, tosakit.load(data), pictures()).tensors
    assert not any(each.misled for each in tensors)
    step = np.float32(tensors[layer].scale.step)
    spoiled = tosakit.load(data.replace(step.tobytes(), np.float32(step * factor).tobytes()))
    worst = tosakit.compare(a, spoiled, pictures()).ranking[0]
    assert (worst.name, worst.reason.id) == (tensors[layer].name, "bias-mismatch")


def test_a_step_of_the_softmax_is_not_taken_for_the_scores(shared_data):
    models = map(tosakit.load, resnets(shared_data, "model.tosa"))
    assert tosakit.compare(*models, pictures()).ranking[0].own.sqnr > 25


@pytest.mark.parametrize(("layer", "change"), [(7, -2), (7, 2), (8, 2)])
def test_one_branch_of_a_sum_is_blamed_without_any_scale(shared_data, layer, change):
    a, b = map(tosakit.load, resnets(shared_data, "model.tosa"))
    node = convolution_rescales(b.graph)[layer]
    report = tosakit.compare(a, with_shift(b.graph, node, change), pictures())
    assert node.outputs[0] in report.ranking[0].span


def test_a_step_of_the_dequantiser_is_not_taken_for_the_result(shared_data):
    folder = corpora.unpacked("pte")
    a, b = (tosakit.load(folder / f"cnn_{x}" / "model.pte") for x in ("fp32", "int8"))
    samples = [[x.reshape(1, 1, 8, 8)] for x in np.load(folder / "digits.npy")[:8]]
    for node in convolution_rescales(b.graph):
        assert tosakit.compare(a, with_shift(b.graph, node, 3), samples).worst == node.outputs[0]
