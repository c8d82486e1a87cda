"""Small models of several operators or subgraphs."""

import numpy as np

from tests.support.tflite_models import ModelBuilder


def _handle(model):
    handle = model.tensor("RESOURCE")
    model.operator("VAR_HANDLE", [], [handle], container="", shared_name="total")
    return handle


def _update(model, name, operand, result=None):
    handle, before = _handle(model), model.tensor("float32", [3])
    result = model.tensor("float32", [3]) if result is None else result
    model.operator("READ_VARIABLE", [handle], [before])
    model.operator(name, [before, operand], [result], activation="NONE")
    model.operator("ASSIGN_VARIABLE", [handle, result], [])


def _initializer(model):
    model.begin_subgraph()
    model.operator("ASSIGN_VARIABLE", [_handle(model), model.constant(np.float32([1, 2, 3]))], [])


def _counts_down(model, *others):
    """The condition of a loop whose state starts with the turns that are left."""
    model.begin_subgraph()
    left, _ = model.input("int32", [1]), [model.input(*each) for each in others]
    model.operator("GREATER", [left, model.constant([0])], [model.output("bool", [1])])
    model.begin_subgraph()
    left, fewer = model.input("int32", [1]), model.output("int32", [1])
    model.operator("ADD", [left, model.constant([-1])], [fewer], activation="NONE")


def accumulator():
    model = ModelBuilder()
    model.operator("CALL_ONCE", [], [], init_subgraph=1)
    _update(model, "ADD", model.input("float32", [3]), model.output("float32", [3], name="sum"))
    _initializer(model)
    return model


def counter():
    """It doubles a variable if its first input holds, and then adds 1 on each turn of a loop."""
    model = ModelBuilder()
    flag, turns, same, left = (
        model.input("bool", [1]),
        model.input("int32", [1]),
        *(model.tensor("int32", [1]) for _ in range(2)),
    )
    model.operator("CALL_ONCE", [], [], init_subgraph=1)
    model.operator("IF", [flag, turns], [same], then_subgraph=2, else_subgraph=3)
    model.operator("WHILE", [same], [left], cond_subgraph=4, body_subgraph=5)
    model.operator("READ_VARIABLE", [_handle(model)], [model.output("float32", [3])])
    _initializer(model)
    for factor in (2, 1):
        model.begin_subgraph()
        inputs = model.input("int32", [1]), model.constant([0])
        model.operator("ADD", inputs, [model.output("int32", [1])], activation="NONE")
        _update(model, "MUL", model.constant(np.float32([factor])))
    _counts_down(model)
    _update(model, "ADD", model.constant(np.float32([1])))
    return model


def growing_loop():
    model = ModelBuilder()
    inputs = model.constant([3]), model.input("float32", [3])
    outputs = model.tensor("int32", [1]), model.output("float32")
    model.operator("WHILE", inputs, outputs, cond_subgraph=1, body_subgraph=2)
    _counts_down(model, ("float32", [3]))
    x = model.input("float32", [3])
    model.operator("CONCATENATION", [x, x], [model.output("float32")], axis=0)
    return model


def composite():
    model = ModelBuilder()
    fields = {"more_options_type": "Composite", "more_options": {"decomposition_subgraph": 1}}
    ends = [model.input("float32", [3])], [model.output("float32", [3])]
    model.operator("STABLEHLO_COMPOSITE", *ends, fields)
    model.begin_subgraph()
    model.operator("NEG", [model.input("float32", [3])], [model.output("float32", [3])])
    return model


def with_custom():
    model = ModelBuilder()
    x, y = model.input("uint8", [3], 0.5), model.tensor("uint8", [3], 0.5, name="reversed")
    model.operator("REVERSE_V2", [x, model.constant([0])], [y])
    model.operator("Halve", [y], [model.output("uint8", [3], 1)], {"custom_options": b"options"})
    return model


def detector(options):
    model = ModelBuilder()
    inputs = [model.input("float32", shape) for shape in ([1, 6, 4], [1, 6, 3], [6, 4])]
    outputs = [model.output("float32") for _ in range(4)]
    model.operator("TFLite_Detection_PostProcess", inputs, outputs, {"custom_options": options})
    return model


def classifier():
    """uint8 outside and int8 inside, with a dynamic batch."""
    model, rng = ModelBuilder(), np.random.default_rng(0)
    image = model.input(
        "uint8", [1, 6, 6, 2], 0.02, 120, name="image", shape_signature=[-1, 6, 6, 2]
    )
    x, sums, means, logits, shares = (
        model.tensor("int8", shape, *coding, name=name)
        for name, shape, coding in (
            ("pixels", [1, 6, 6, 2], (0.02, -8)),
            ("features", [1, 3, 3, 4], (0.05, -128)),
            ("means", [1, 4], (0.03, -128)),
            ("logits", [1, 5], (0.04, 3)),
            ("shares", [1, 5], (1 / 256, -128)),
        )
    )
    kernel = model.constant(rng.integers(-127, 128, (4, 3, 3, 2), np.int8), [0.004] * 4)
    bias = model.constant(rng.integers(-999, 999, 4, np.int32), [0.004 * 0.02] * 4)
    matrix = model.constant(rng.integers(-127, 128, (5, 4), np.int8), 0.01)
    model.operator("QUANTIZE", [image], [x])
    model.operator("CONV_2D", [x, kernel, bias], [sums], stride_w=2, stride_h=2, activation="RELU6")
    model.operator("MEAN", [sums, model.constant([1, 2])], [means], keep_dims=False)
    model.operator("FULLY_CONNECTED", [means, matrix, -1], [logits], activation="NONE")
    model.operator("SOFTMAX", [logits], [shares], beta=1)
    model.operator("QUANTIZE", [shares], [model.output("uint8", [1, 5], 1 / 256, name="scores")])
    return model


def two_signatures():
    model = ModelBuilder()
    model.document["signatures"] = []
    for number, name in enumerate(("ADD", "SUB")):
        if number:
            model.begin_subgraph()
        y, x, result = (
            model.input("float32", [2]),
            model.input("float32", [2]),
            model.output("float32", [2]),
        )
        model.operator(name, [x, y], [result], activation="NONE")
        ports = [{"name": "x", "tensor": x}, {"name": "y", "tensor": y}]
        signature = {"inputs": ports, "outputs": [{"name": "result", "tensor": result}]}
        model.document["signatures"].append(signature | {"key": name.lower(), "subgraph": number})
    return model


def sparse_layer(dtype, block, index_list="Int32List", is_densified=False):
    """A FULLY_CONNECTED whose weights are stored in blocks of one row, the empty ones left out."""
    model, rng = ModelBuilder(), np.random.default_rng(0)
    rows, columns = 6, 48 // block
    is_kept = rng.random((rows, columns)) < 0.5
    values = rng.integers(-99, 99, (is_kept.sum(), block)).astype(dtype)
    lists = {"segments": np.append(0, is_kept.sum(1).cumsum()), "indices": is_kept.nonzero()[1]}
    level = {"is_sparse": True}
    for key, numbers in lists.items():
        level |= {f"{key}_type": index_list, key: {"values": numbers.tolist()}}
    sparsity = {"traversal_order": [0, 1], "dimensions": [{"dense_size": rows}, level]}
    if block > 1:
        sparsity |= {"traversal_order": [0, 1, 2], "block_map": [1]}
        sparsity["dimensions"].append({"dense_size": block})
    scales = [[0.1], [0.01], [0.9]] if dtype == "int8" else [[]] * 3
    x = model.input(dtype, [40, 48], *scales[0])
    weight = model.constant(values, *scales[1], shape=[rows, 48], sparsity=sparsity)
    if is_densified:
        stored, weight = weight, model.tensor(dtype, [rows, 48], *scales[1])
        model.operator("DENSIFY", [stored], [weight])
    y = model.output(dtype, [40, rows], *scales[2])
    model.operator("FULLY_CONNECTED", [x, weight, -1], [y], activation="NONE")
    return model


def narrow_layer(kind, dtype):
    """A FULLY_CONNECTED with INT4 or INT2 weights."""
    model, bits = ModelBuilder(), int(kind[-1])
    packed = np.random.default_rng(0).integers(0, 256, 5 * 8 * bits // 8, np.uint8)
    scales = [[0.1], [0.3]] if dtype == "int8" else [[]] * 2
    x, weight = (
        model.input(dtype, [40, 8], *scales[0]),
        model.constant(packed, 0.1, shape=[5, 8], type=kind),
    )
    y = model.output(dtype, [40, 5], *scales[1])
    model.operator("FULLY_CONNECTED", [x, weight, -1], [y], activation="NONE")
    return model
