"""Pictures as samples."""

import sys

import numpy as np
import pytest

import tosakit
from tests.datasets.classifiers import passing
from tests.support.graphs import case, const

Image = pytest.importorskip("PIL.Image")

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)


@pytest.fixture
def run(cli, tmp_path):
    def run(model, pixels, *options, **saving):
        (tmp_path / "set").mkdir(exist_ok=True)
        Image.fromarray(pixels).save(tmp_path / "set" / "picture.PNG", **saving)
        model = passing(tmp_path, model) if isinstance(model, str) else model
        outcome = cli("run", model, "--data", tmp_path / "set", "-o", tmp_path / "out", *options)
        return np.load(tmp_path / "out" / "result-0.npy")[0] if outcome.status == 0 else outcome.err

    return run


def test_floats_are_normalised_in_the_inputs_layout(run):
    np.testing.assert_allclose(run("fp32[1,4,6,3]", PIXELS), PIXELS / 255, rtol=1e-6)
    result = run("fp32[1,3,4,6]", PIXELS, "--bgr", "--mean", "[0.1, 0.2, 0.3]", "--std", "1/255")
    expected = PIXELS[..., ::-1] - 255 * np.array([0.1, 0.2, 0.3])
    np.testing.assert_allclose(result, expected.transpose(2, 0, 1), atol=1e-4)


def test_integers_take_pixels_or_are_quantised(run):
    np.testing.assert_array_equal(run("int8[1,4,6,3]", PIXELS), PIXELS.astype(int) - 128)
    assert "--input-scale" in run("int8[1,4,6,3]", PIXELS, "--mean", 0.5)
    result = run("int8[1,4,6,3]", PIXELS, "--mean", 1, "--input-scale", "3/255,5")
    np.testing.assert_array_equal(result, np.rint((PIXELS - 255.0) / 3) + 5)


def test_an_input_that_is_read_as_unsigned_takes_pixels_as_they_are(run, tmp_path):
    scale = const("int32", [1 << 30]), const("int8", [30]), const("int8", [0]), const("int16", [0])
    attrs = {"scale32": True, "rounding_mode": "SINGLE_ROUND", "input_unsigned": True}
    graph = case("RESCALE", ["int8[1,4,6,3]", *scale], "int16", **attrs).graph
    tosakit.save(graph, tmp_path / "unsigned.tosa")
    np.testing.assert_array_equal(run(tmp_path / "unsigned.tosa", PIXELS), PIXELS)


@pytest.mark.parametrize(
    ("declared", "resize", "expected"),
    [
        ("4,4", "crop", PIXELS[:, 1:5]),
        ("2,6", "crop", PIXELS[1:3]),
        ("2,2", "4", PIXELS[1:3, 2:4]),
        ("4,12", "stretch", PIXELS.repeat(2, 1)),
        ("?,?", "4", PIXELS),
        ("?,?", "crop", PIXELS.repeat(2, 0).repeat(2, 1)),
    ],
)
def test_resizing(run, declared, resize, expected):
    large = PIXELS.repeat(2, 0).repeat(2, 1)
    result = run(f"int8[1,{declared},3]", large, "--resize", resize, "--resample", "nearest")
    np.testing.assert_array_equal(result, expected.astype(int) - 128)


def test_grey_deep_and_turned_pictures(run):
    grey, exif = PIXELS[..., :1].astype(int), Image.Exif()
    np.testing.assert_array_equal(run("int8[1,4,6,3]", PIXELS[..., 0]), grey.repeat(3, 2) - 128)
    np.testing.assert_array_equal(run("int8[1,4,6,1]", np.uint16(grey[..., 0] * 257)), grey - 128)
    exif[0x0112] = 3  # upside down
    result = run("int8[1,4,6,1]", PIXELS[..., 0], exif=exif)
    np.testing.assert_array_equal(result, grey[::-1, ::-1] - 128)


def test_what_cannot_be_used_is_named(run, cli, tmp_path, monkeypatch):
    assert "no picture of 1 or 3 channels" in run("fp32[1,10]", PIXELS)
    assert "--mean has 2 numbers" in run("fp32[1,4,6,3]", PIXELS, "--mean", "1,2")
    assert "--resize 3 is less" in run("fp32[1,4,6,3]", PIXELS, "--resize", 3)
    (tmp_path / "set" / "cut.png").write_bytes((tmp_path / "set" / "picture.PNG").read_bytes()[:60])
    (tmp_path / "set" / "empty.jpg").write_bytes(b"")
    errors = run("fp32[1,4,6,3]", PIXELS)
    assert "cut.png" in errors and "empty.jpg" in errors and "2 of 3 samples" in errors
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert "[images]" in cli("run", tmp_path / "same.tosa", "--data", tmp_path / "set").err
