"""A quantised network of a few layers, and dumps of what an implementation makes of it."""

import numpy as np

from tosakit.formats.tensor_files import write_tensor
from tosakit.numerics.dtypes import DType
from tosakit.testgen.example import Example
from tosakit.transform.builder import Builder

I8, I32 = DType.INT8, DType.INT32


def small_network():
    """x -> conv1 -> scaled1 -> relu1 -> conv2 -> scaled2 -> relu2, and y = scaled1 beside it."""
    rng, builder = np.random.default_rng(0), Builder()
    x = image = builder.input(I8, [1, 8, 8, 4], "x")
    scaled = []
    for layer in (1, 2):
        weight = builder.const(rng.integers(-1, 2, (4, 3, 3, 4)), I8, f"weight{layer}")
        bias = builder.const(rng.integers(-99, 99, 4), I32, f"bias{layer}")
        zero_points = [builder.const([value], I8) for value in (5, 1)]
        window = {"pad": [1] * 4, "stride": [1, 1], "dilation": [1, 1], "acc_type": I32}
        x = builder.add(
            "CONV2D", [x, weight, bias, *zero_points], I32, name=f"conv{layer}", **window
        )
        scale = [builder.const([1_234_567_891], I32), builder.const([34], I8)]
        zero_points = [builder.const([0], I32), builder.const([5], I8)]
        mode = {"scale32": True, "rounding_mode": "DOUBLE_ROUND"}
        x = builder.add("RESCALE", [x, *scale, *zero_points], I8, name=f"scaled{layer}", **mode)
        scaled.append(x)
        x = builder.add(
            "CLAMP", [x], name=f"relu{layer}", min_val=-100, max_val=127, nan_mode="PROPAGATE"
        )
    y = builder.add("CONCAT", [x, scaled[0]], name="y", axis=3)
    data = rng.integers(-128, 128, image.type.shape).astype(np.int8)
    return Example(builder.graph([y]), {"x": data})


def dump(npu, example, folder, names=None):
    """Have an implementation write these tensors, or all, as `<name>.npy`."""

    def write(name, array):
        if names is None or name in names:
            write_tensor(folder / f"{name}.npy", array, example.type(name))

    npu.run(example.graph, example.inputs, write)
    return folder
