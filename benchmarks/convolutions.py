"""Single convolutions of ResNet and MobileNet, beside onnxruntime and Arm's reference model.

    python benchmarks/convolutions.py [--no-arm] [WORD...]

int8 layers include their requantisation. onnxruntime runs its exact u8 x u8 QLinearConv, and is
given whichever of NCHW and NHWC tensors it is quicker with. The share of the peak counts a
plain convolution's products, so Winograd's method can pass 1.
"""

import argparse
import tracemalloc
from typing import NamedTuple

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper
from peak import peak_rate
from side_by_side import arm_model, best_times, print_header, print_row, take_turns, time_ratio

import tosakit
from tosakit.formats.tosa import to_bytes
from tosakit.numerics.dtypes import DType
from tosakit.transform.builder import Builder


class Layer(NamedTuple):
    size: int
    inputs: int
    outputs: int
    kernel: int
    stride: int = 1
    is_depthwise: bool = False

    def __str__(self):
        kind = f"{'depthwise ' * self.is_depthwise}{self.kernel}x{self.kernel}/{self.stride}"
        return f"{kind}, {self.size}x{self.size}x{self.inputs} to {self.outputs}"

    @property
    def pads(self):
        """Before and after each axis, so that the stride divides exactly."""
        return self.kernel // 2, self.kernel // 2 - self.stride + 1

    @property
    def weight_shape(self):
        return self.outputs, self.kernel, self.kernel, 1 if self.is_depthwise else self.inputs


LAYERS = (
    Layer(224, 3, 64, 7, 2),
    Layer(56, 64, 64, 3),
    Layer(56, 64, 128, 3, 2),
    Layer(28, 128, 128, 3),
    Layer(14, 256, 256, 3),
    Layer(7, 512, 512, 3),
    Layer(56, 64, 256, 1),
    Layer(14, 1024, 256, 1),
    Layer(224, 3, 32, 3, 2),
    Layer(112, 16, 96, 1),
    Layer(56, 144, 24, 1),
    Layer(14, 96, 576, 1),
    Layer(7, 960, 320, 1),
    Layer(112, 32, 32, 3, is_depthwise=True),
    Layer(112, 96, 96, 3, 2, is_depthwise=True),
    Layer(56, 144, 144, 3, is_depthwise=True),
    Layer(14, 576, 576, 3, is_depthwise=True),
)
INPUT_ZP, OUTPUT_ZP, MULTIPLIER, SHIFT = -7, 5, 1518500250, 42


def random_array(shape, dtype):
    rng = np.random.default_rng(shape)
    if dtype is DType.FP32:
        return rng.standard_normal(shape, np.float32)
    return rng.integers(-127, 128, shape).astype(dtype.numpy)


def tosa_graph(layer, image, weights, bias):
    dtype, total = (DType.INT8, DType.INT32) if image.dtype == np.int8 else (DType.FP32,) * 2
    b = Builder()
    operands = [
        b.input(dtype, image.shape, "x"),
        b.const(weights.transpose(1, 2, 0, 3) if layer.is_depthwise else weights, dtype),
        b.const(bias, total),
        b.const([INPUT_ZP * (dtype is DType.INT8)], dtype),
        b.const([0], dtype),
    ]
    geometry = {"pad": layer.pads * 2, "stride": [layer.stride] * 2, "dilation": [1, 1]}
    op = "DEPTHWISE_CONV2D" if layer.is_depthwise else "CONV2D"
    result = b.add(op, operands, total, acc_type=total, **geometry)
    if dtype is DType.INT8:
        scale = b.const([MULTIPLIER], total), b.const([SHIFT], dtype)
        zero_points = b.const([0], total), b.const([OUTPUT_ZP], dtype)
        modes = {"scale32": True, "rounding_mode": "SINGLE_ROUND"}
        result = b.add("RESCALE", [result, *scale, *zero_points], dtype, **modes)
    return b.graph([result])


def unsigned(array):
    return (np.asarray(array, np.int16) + 128).astype(np.uint8)


def onnxruntime_call(layer, image, weights, bias, channels_last):
    constants = {"w": weights.transpose(0, 3, 1, 2), "b": bias}
    op, operands = "Conv", ["nchw", "w", "b"]
    if image.dtype == np.int8:
        image = unsigned(image)
        constants |= {"w": unsigned(constants["w"]), "one": np.float32(1), "wz": unsigned(0)}
        constants |= {"xz": unsigned(INPUT_ZP), "yz": unsigned(OUTPUT_ZP)}
        constants["step"] = np.float32(2**SHIFT / MULTIPLIER)
        op, operands = "QLinearConv", ["nchw", "one", "xz", "w", "one", "wz", "step", "yz", "b"]
    geometry = {
        "pads": np.repeat(layer.pads, 2).tolist(),
        "strides": [layer.stride] * 2,
        "group": layer.inputs if layer.is_depthwise else 1,
    }
    nodes, source, result = [helper.make_node(op, operands, ["y"], **geometry)], "nchw", "y"
    if channels_last:
        source, result = "nhwc", "z"
        nodes.insert(0, helper.make_node("Transpose", [source], ["nchw"], perm=[0, 3, 1, 2]))
        nodes.append(helper.make_node("Transpose", ["y"], [result], perm=[0, 2, 3, 1]))
    else:
        image = image.transpose(0, 3, 1, 2).copy()
    element = helper.np_dtype_to_tensor_dtype(image.dtype)
    graph = helper.make_graph(
        nodes,
        "layer",
        [helper.make_tensor_value_info(source, element, image.shape)],
        [helper.make_tensor_value_info(result, element, None)],
        [numpy_helper.from_array(np.asarray(array), name) for name, array in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {source: image})[0]


def working_bytes(session, inputs):
    """What a first run allocates besides its output, once the code and weights are ready."""
    session._program_for(inputs)[0].executable()
    tracemalloc.start()
    (output,) = session.run(inputs).values()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - output.nbytes, output


def measure(layer, dtype, with_arm):
    image = random_array((1, layer.size, layer.size, layer.inputs), dtype)
    weights = random_array(layer.weight_shape, dtype)
    bias = random_array((layer.outputs,), DType.INT32 if dtype is DType.INT8 else dtype)
    graph, inputs = tosa_graph(layer, image, weights, bias), {"x": image}
    one, two = (tosakit.Session(graph, threads, "fast") for threads in (1, 2))
    memory, output = working_bytes(one, inputs)
    peers = {last: onnxruntime_call(layer, image, weights, bias, last) for last in (False, True)}
    ours = unsigned(output) if dtype is DType.INT8 else output
    tolerance = 1 if dtype is DType.INT8 else 1e-5 * np.abs(output).max()
    np.testing.assert_allclose(ours * 1.0, peers[True](), atol=tolerance)

    turns = take_turns({"one": lambda: one.run(inputs), "two": lambda: two.run(inputs), **peers}, 2)
    best, peer = min(turns["one"]), list(map(min, turns[False], turns[True]))
    arm = best_times({"arm": arm_model(to_bytes(graph), inputs)}, 0)["arm"] if with_arm else None
    macs = output.size * weights[0].size
    print_row(
        layer,
        dtype,
        best * 1e3,
        f"{macs / best / peak_rate(dtype is DType.FP32):.2f}",
        min(peer) * 1e3,
        f"{time_ratio(turns['one'], peer):.2f}",
        f"{time_ratio(turns['one'], turns['two']):.2f}",
        arm and arm * 1e3,
        f"{memory / (image.nbytes + output.nbytes):.2f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="measure only the rows that have all of these")
    parser.add_argument("--no-arm", action="store_true", help="leave out Arm's model")
    arguments = parser.parse_args()
    print(f"Peak GMAC/s: fp32 {peak_rate(True) / 1e9:.0f}, int8 {peak_rate(False) / 1e9:.0f}")
    print_header(
        *("Layer", "Type", "tosakit, ms", "Share of the peak", "onnxruntime, ms", "Time ratio"),
        *("Two threads' speed-up", "Arm's model, ms", "Working memory / (input + output)"),
    )
    for dtype in (DType.FP32, DType.INT8):
        for layer in LAYERS:
            if all(word in f"{layer} {dtype}" for word in arguments.words):
                measure(layer, dtype, not arguments.no_arm)


if __name__ == "__main__":
    main()
