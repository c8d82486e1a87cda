"""`compare --data`, on real classifiers."""

import json

import numpy as np
import onnx

import tosakit
from tests.support import corpora
from tests.support.onnx_network import classifier, images


def test_the_digit_classifiers_have_their_published_accuracies(cli, shared_data):
    folder = corpora.unpacked("pte")
    models = (folder / name / "model.pte" for name in ("cnn_fp32", "cnn_int8"))
    data = ["--data", folder / "digits.npy", "--labels", folder / "digit_labels.npy"]
    report = json.loads(cli("compare", *models, *data, "--traced", 16, "--json").out)
    accuracy = report["accuracy"]
    assert (round(accuracy["a"], 3), round(accuracy["b"], 3)) == (0.916, 0.920)
    assert [each["number"] for each in accuracy["changed"]] == [205, 370]
    levels = [each["own"]["sqnr"] for each in report["tensors"] if each["reason"]]
    assert report["samples"] == 597 and len(levels) == 5 and min(levels) > 25


def test_recovered_scales_give_the_figures_that_tflite_s_own_do(shared_data):
    rng = np.random.default_rng(0)
    patches = rng.integers(0, 256, (4, 1, 4, 4, 3)).repeat(8, 2).repeat(8, 3).astype(np.float32)

    def worst_layers(file):
        folders = (shared_data / "networks" / f"tflite_resnet8_{x}" for x in ("fp32", "int8"))
        models = (tosakit.load(folder / file) for folder in folders)
        return tosakit.compare(*models, [[each] for each in patches]).ranking[:4]

    declared, recovered = worst_layers("model.tflite"), worst_layers("model.tosa")
    assert declared[0].name == "model/average_pooling2d/AvgPool"
    levels = ([each.own.sqnr for each in layers] for layers in (declared, recovered))
    np.testing.assert_allclose(*levels, atol=1)


def test_a_bad_sample_or_label_is_named(cli, tmp_path):
    onnx.save(classifier(), model := tmp_path / "m.onnx")
    (folder := tmp_path / "set").mkdir()
    for number, sample in enumerate(images(3)):
        np.save(folder / f"{number}.npy", sample["x"][0])
    (folder / "1.npy").write_bytes(b"")
    outcome = cli("compare", model, model, "--data", folder)
    assert "1.npy" in outcome.out and "agree; compared on 2 samples" in outcome.out
    (labels := tmp_path / "labels.txt").write_text("1\n2\n10\n")
    outcome = cli("compare", model, model, "--data", folder, "--labels", labels)
    assert (outcome.status, "has the label 10" in outcome.err) == (3, True)


def test_made_up_inputs_suit_the_quantised_model(shared_data):
    digits = (corpora.unpacked("pte") / f"cnn_{x}" / "model.pte" for x in ("fp32", "int8"))
    resnets = (shared_data / f"networks/tflite_resnet8_{x}/model.tflite" for x in ("fp32", "int8"))
    for paths, top in ((digits, 1), (resnets, 255)):
        report = tosakit.compare(*map(tosakit.load, paths), traced=2)
        (x,) = report.counterexample.inputs.values()
        assert 0 <= x.min() < top / 2 < x.max() <= 1.01 * top
        assert next(each for each in report.tensors if each.scale).own.sqnr > 45


def test_a_step_of_the_quantiser_is_no_layer_though_the_inputs_are_clipped(shared_data):
    models = (corpora.unpacked("pte") / f"cnn_{x}" / "model.pte" for x in ("fp32", "int8"))
    samples = np.random.default_rng(0).uniform(-1, 1, (4, 1, 1, 1, 8, 8)).astype(np.float32)
    worst = tosakit.compare(*map(tosakit.load, models), map(list, samples)).ranking[0]
    assert (worst.type[:4], worst.reason.id) == ("int8", "range-clipped")


def test_a_set_of_which_no_sample_suits_says_why(cli, tmp_path):
    onnx.save(classifier(), model := tmp_path / "m.onnx")
    (folder := tmp_path / "set").mkdir()
    np.save(folder / "0.npy", np.zeros(5, np.float32))
    outcome = cli("compare", model, model, "--data", folder)
    assert (outcome.status, "a sample has shape [5]" in outcome.err) == (3, True)
