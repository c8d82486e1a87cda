"""Making small ONNX models, and running them on tosakit and on onnxruntime."""

import json
import logging
from collections import Counter

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

import tosakit
from tests.support import arm
from tosakit.formats.tensor_files import read_tensor, write_tensor

IR_VERSION = 10
onnxruntime.set_default_logger_severity(4)


def declared(name, array):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
    )


def assemble(nodes, inputs, outputs, constants=None, opset=21):
    """A model of nodes. `inputs` and `constants` hold arrays; outputs declare no type."""
    graph = helper.make_graph(
        nodes,
        "test",
        [declared(name, array) for name, array in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)


class Fixed:
    """An operand that is an initializer, not an input."""

    def __init__(self, values, dtype=None):
        self.array = np.asarray(values, dtype)


def single(op_type, *operands, outputs=1, opset=21, **attributes):
    """A model of one node, and its inputs. An operand is an array, a `Fixed` or None."""
    names = ["" if each is None else f"x{at}" for at, each in enumerate(operands)]
    given = {name: each for name, each in zip(names, operands, strict=True) if name}
    constants = {name: each.array for name, each in given.items() if isinstance(each, Fixed)}
    inputs = {name: np.asarray(each) for name, each in given.items() if name not in constants}
    results = [f"y{at}" for at in range(outputs)]
    attributes = {name: each for name, each in attributes.items() if each is not None}
    node = helper.make_node(op_type, names, results, **attributes)
    return assemble([node], inputs, results, constants, opset), inputs


def written(text, opset=21):
    """A model from a graph in ONNX's textual syntax, which functions may follow."""
    header = f'<ir_version: {IR_VERSION}, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(f"{header}\n{text}")


def with_weights(model, **arrays):
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in arrays.items())
    return model


def load(model, **options):
    return tosakit.load(model.SerializeToString(), **options)


def ours(model, inputs, engine="reference"):
    return list(tosakit.Session(load(model), 1, engine).run(inputs).values())


def oracle(model, optimise=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options)


def theirs(model, inputs):
    return oracle(model).run(None, inputs)


def on_arms_model(path, inputs):
    """The outputs by name of a TOSA file, which is run in its own folder."""
    main, folder = tosakit.load(path).graph.main, path.parent
    files = {"ifm": main.inputs, "ofm": main.outputs}
    fields = {"tosa_file": path.name}
    for side, names in files.items():
        fields |= {
            f"{side}_name": names,
            f"{side}_file": [f"{side}{at}.npy" for at in range(len(names))],
        }
    for name, file in zip(main.inputs, fields["ifm_file"], strict=True):
        write_tensor(folder / file, inputs[name], main.tensors[name].type)
    (folder / "desc.json").write_text(json.dumps(fields))
    outcome = arm.run("tosa_reference_model", "--test_desc", "desc.json", cwd=folder)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    stored = zip(main.outputs, fields["ofm_file"], strict=True)
    return {
        name: read_tensor(folder / file, main.tensors[name].type, name) for name, file in stored
    }


def assert_same(results, expected, rtol=1e-5, atol=None):
    """Integers are equal. Floats are close, by default relative to the largest finite one too."""
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(result, wanted)
            continue
        result, wanted = result.astype(float), wanted.astype(float)
        largest = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(result, wanted, rtol, rtol * largest if atol is None else atol)


def assert_agrees(model, inputs, **tolerances):
    assert_same(ours(model, inputs), theirs(model, inputs), **tolerances)


def operators(model):
    """How many of each operator a graph has, without its constants."""
    nodes = (node for block in model.graph.blocks.values() for node in block.nodes)
    return Counter(node.op for node in nodes if not node.op.startswith("CONST"))


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def quantize(source, target, samples, **options):
    """Static quantisation by onnxruntime's own tool: by default QDQ, with int8 throughout."""
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        remaining = iter(samples)

        def get_next(self):
            return next(self.remaining, None)

    logging.disable(logging.WARNING)
    try:
        quantization.quantize_static(source, target, Samples(), **options)
    finally:
        logging.disable(logging.NOTSET)
