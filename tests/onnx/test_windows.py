"""Convolutions, pools and Resize against onnxruntime, over their attributes."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

import tosakit
from tests.onnx.models import (
    Fixed,
    assert_agrees,
    assert_same,
    floats,
    load,
    operators,
    ours,
    single,
    theirs,
)

AUTO_PADS = st.sampled_from(["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
MANY = settings(max_examples=80)


def per_axis(draw, count, least, most):
    return [draw(st.integers(least, most)) for _ in range(count)]


def reaches(kernel, dilations):
    return [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]


@st.composite
def windows(draw, most_pad):
    """The spatial sizes of an input, and the attributes of a window that fits it."""
    rank, auto_pad = draw(st.sampled_from([1, 2, 2, 3])), draw(AUTO_PADS)
    kernel, strides = per_axis(draw, rank, 1, 4), per_axis(draw, rank, 1, 3)
    dilations = per_axis(draw, rank, 1, 1 if "SAME" in auto_pad else 2)  # onnxruntime's limit
    attributes = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    pads = [0] * 2 * rank
    if auto_pad == "NOTSET":
        pads = attributes["pads"] = [draw(st.integers(0, most_pad(size))) for size in kernel * 2]
    spans = enumerate(reaches(kernel, dilations))
    sizes = [
        max(span - pads[at] - pads[at + rank], 1) + draw(st.integers(0, 5)) for at, span in spans
    ]
    return sizes, attributes | {"auto_pad": auto_pad}


CHANNELS = st.tuples(st.integers(1, 2), st.integers(1, 3), st.integers(1, 2), st.integers(1, 3))


@MANY
@given(windows(most_pad=lambda kernel: 5), CHANNELS, st.booleans())
def test_conv(window, counts, has_bias):
    (sizes, attributes), (batch, group, inputs, outputs) = window, counts
    x, w = (
        floats(batch, group * inputs, *sizes),
        floats(group * outputs, inputs, *attributes["kernel_shape"]),
    )
    operands = [Fixed(w), Fixed(floats(len(w)))] if has_bias else [w]
    assert_agrees(*single("Conv", x, *operands, group=group, **attributes))


@MANY
@given(st.data(), st.sampled_from([1, 2, 2, 3]), CHANNELS, AUTO_PADS, st.booleans())
def test_conv_transpose(data, rank, counts, auto_pad, has_shape):
    (batch, group, inputs, outputs), draw = counts, data.draw
    sizes, kernel = per_axis(draw, rank, 1, 4), per_axis(draw, rank, 1, 3)
    strides, dilations = per_axis(draw, rank, 1, 3), per_axis(draw, rank, 1, 2)
    extras = [draw(st.integers(0, stride - 1)) for stride in strides]
    whole = (np.array(sizes) - 1) * strides + reaches(kernel, dilations) + extras
    attributes = {"strides": strides, "dilations": dilations, "output_padding": extras}
    if has_shape:
        attributes["output_shape"] = [
            draw(st.integers(max(n - s + 1, 1), n))
            for n, s in zip(whole.tolist(), strides, strict=True)
        ]
    elif auto_pad == "NOTSET":
        before = [draw(st.integers(0, size - 1)) for size in whole.tolist()]
        attributes["pads"] = before + [
            draw(st.integers(0, n - 1)) for n in (whole - before).tolist()
        ]
    x, w = floats(batch, group * inputs, *sizes), floats(group * inputs, outputs, *kernel)
    bias = Fixed(floats(group * outputs))
    assert_agrees(
        *single("ConvTranspose", x, w, bias, group=group, auto_pad=auto_pad, **attributes)
    )


def pool_case(window, ceil_mode):
    """Without the windows on which runtimes disagree: those that hold only padding, and SAME
    with a stride above the kernel, for which onnxruntime pads by a negative amount."""
    sizes, attributes = window
    kernel, dilations = attributes["kernel_shape"], attributes["dilations"]
    assume(all(size >= step for size, step in zip(sizes, dilations, strict=True)))
    if "SAME" in attributes["auto_pad"]:
        attributes["strides"] = list(map(min, attributes["strides"], kernel))
    is_explicit = attributes["auto_pad"] == "NOTSET"
    return floats(2, 3, *sizes), attributes | {"ceil_mode": int(ceil_mode and is_explicit)}


POOLS = windows(most_pad=lambda kernel: kernel - 1)


@MANY
@given(POOLS, st.booleans(), st.sampled_from([None, None, 0, 1]), st.sampled_from("fffbB"))
def test_max_pool(window, ceil_mode, storage_order, dtype):
    x, attributes = pool_case(window, ceil_mode)
    x = x if dtype == "f" else (np.tanh(x) * 100 + 101 * (dtype == "B")).astype(dtype)
    outputs = 1 if storage_order is None else 2
    assert_agrees(*single("MaxPool", x, outputs=outputs, storage_order=storage_order, **attributes))


@MANY
@given(POOLS, st.booleans(), st.integers(0, 1))
def test_average_pool(window, ceil_mode, count_include_pad):
    x, attributes = pool_case(window, ceil_mode)
    assert_agrees(*single("AveragePool", x, count_include_pad=count_include_pad, **attributes))


@given(POOLS, st.booleans(), st.integers(1, 3))
def test_lp_pool(window, ceil_mode, p):
    x, attributes = pool_case(window, ceil_mode)
    assert_agrees(*single("LpPool", x, p=p, **attributes))


TRANSFORMS = st.sampled_from(
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
ROUNDINGS = st.sampled_from(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
SIDES = st.tuples(st.integers(2, 9), st.integers(2, 9))
SCALES = st.sampled_from([0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4, 1.7])


@settings(max_examples=120)
@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    TRANSFORMS,
    ROUNDINGS,
    SIDES,
    st.one_of(st.tuples(SCALES, SCALES), st.lists(st.integers(1, 16), min_size=2, max_size=2)),
    st.integers(0, 1),
    st.integers(0, 1),
)
def test_resize(mode, transform, rounding, sides, target, antialias, exclude_outside):
    is_sizes = isinstance(target, list)
    scaled = zip(sides, target, strict=True)
    # Where a shrunk length is not whole, onnxruntime rounds it first and the node tests do not.
    assume(
        is_sizes or transform != "align_corners" or all(f > 1 or n * f % 1 == 0 for n, f in scaled)
    )
    operands = [None, Fixed([1, 2, *target])] if is_sizes else [Fixed([1, 1, *target], np.float32)]
    model, inputs = single(
        "Resize",
        floats(1, 2, *sides),
        None,
        *operands,
        mode=mode,
        coordinate_transformation_mode=transform,
        nearest_mode=rounding,
        antialias=antialias * (mode != "nearest"),
        exclude_outside=exclude_outside * (mode == "cubic"),
    )
    results = ours(model, inputs)
    try:
        assert_same(results, theirs(model, inputs), rtol=1e-4)
    except AssertionError:
        # onnxruntime finds positions in float32, which can tip a tie; the other oracle decides.
        assert_same(results, ReferenceEvaluator(model).run(None, inputs), rtol=1e-4)


def test_corners_are_aligned_on_the_whole_length():
    attributes = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    scales = Fixed([1, 1, 1.5, 1.7], np.float32)
    assert_agrees(*single("Resize", floats(1, 1, 3, 5), None, scales, **attributes))


def test_corners_are_aligned_on_a_length_that_was_rounded_down():
    attributes = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    model, inputs = single("Resize", np.arange(7, dtype="f"), None, Fixed([0.5], "f"), **attributes)
    assert ours(model, inputs)[0].tolist() == [0, 3, 6]


@pytest.mark.parametrize(
    ("mode", "transform"),
    [("nearest", "asymmetric"), ("linear", "half_pixel"), ("linear", "align_corners")],
)
def test_usual_upsampling_is_one_resize(mode, transform):
    attributes = {
        "mode": mode,
        "coordinate_transformation_mode": transform,
        "nearest_mode": "floor",
    }
    model, _ = single("Resize", floats(1, 3, 20, 30), None, Fixed([1, 1, 2, 2], "f"), **attributes)
    assert operators(load(model)) == {"TRANSPOSE": 2, "RESIZE": 1}


@pytest.mark.parametrize("opset", [9, 10])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_before_opset_11(opset, mode):
    name, scales = "Upsample" if opset == 9 else "Resize", Fixed([1, 1, 1.5, 2], "f")
    assert_agrees(*single(name, floats(1, 2, 4, 5), scales, mode=mode, opset=opset))


def test_many_groups_stay_within_level_8k():
    model, inputs = single("Conv", floats(1, 260, 3), Fixed(floats(130, 2, 2)), group=130)
    assert tosakit.check(load(model), level="8k") == []
    assert_agrees(model, inputs)


def test_a_window_may_hold_only_padding():
    x = floats(1, 1, 1)
    model, inputs = single(
        "Conv", x, Fixed([[[1]]], "f"), Fixed([5], "f"), pads=[2, 0], strides=[3]
    )
    assert math.isclose(ours(model, inputs)[0].item(), 5)


@pytest.mark.parametrize("outputs", [1, 2])
def test_a_large_dilated_kernel_takes_no_copy_for_each_tap(outputs):
    x, window = floats(1, 1, 200, 200), {"kernel_shape": [50, 50], "dilations": [2, 2]}
    model, inputs = single("MaxPool", x, outputs=outputs, **window)
    tensors = load(model).graph.main.tensors.values()
    assert sum(math.prod(each.type.shape) for each in tensors) < 100 * outputs * x.size
    assert_agrees(model, inputs)


def test_dilation_does_not_spread_an_infinity():
    x, w = np.float32([[[1, np.inf, 3, 4]]]), Fixed([[[1, 2]]], "f")
    assert_agrees(*single("ConvTranspose", x, w, dilations=[2]))
