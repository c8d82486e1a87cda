"""Recurrent layers and a loop whose count comes from data, beside onnxruntime.

OPENBLAS_NUM_THREADS=1 python benchmarks/loops.py [--threads N] [--seconds S]
"""

import argparse
import os
import tempfile
import time

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper
from side_by_side import print_header, print_row, take_turns, time_ratio

import tosakit

HEADER = '<ir_version: 10, opset_import: ["" : 21]>'
RNG = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return (RNG.normal(size=shape) * scale).astype(np.float32)


def recurrent(op_type, steps, batch, size):
    gates = {"GRU": 3, "LSTM": 4}[op_type] * size
    model = onnx.parser.parse_model(
        f"""{HEADER} g (float[{steps},{batch},{size}] x) => (float[{steps},1,{batch},{size}] y) {{
        y = {op_type}<hidden_size = {size}>(x, w, r, b) }}"""
    )
    for name, shape in (("w", (gates, size)), ("r", (gates, size)), ("b", (2 * gates,))):
        weights = normal(1, *shape, scale=size**-0.5)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    name = f"{op_type}, {steps} steps, batch {batch}, {size} wide"
    return name, model, {"x": normal(steps, batch, size)}


def until_small():
    """The state shrinks by about a hundredth in each turn, until its sum is below a bound."""
    model = onnx.parser.parse_model(
        f"""{HEADER} g (float[1,16] x, float[16,16] w, float least) => (float[1,16] y) {{
        go = Constant<value = bool {{1}}>()
        y = Loop("", go, x) <body = b (int64 i, bool c, float[1,16] v) => (bool d, float[1,16] u) {{
            m = MatMul(v, w)  u = Relu(m)  s = ReduceSum<keepdims = 0>(u)  d = Greater(s, least)
        }}> }}"""
    )
    shrinking = np.full((16, 16), 0.99 / 16, np.float32)
    inputs = {"x": np.ones((1, 16), np.float32), "w": shrinking}
    return "Loop, 700 turns", model, inputs | {"least": np.array(16 * 0.99**699.5, np.float32)}


def measure(name, model, inputs, threads, seconds):
    source, options = model.SerializeToString(), onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    peer = onnxruntime.InferenceSession(source, options)
    start = time.perf_counter()
    session = tosakit.Session(tosakit.load(source), threads)
    (result,) = session.run(inputs).values()
    first = time.perf_counter() - start
    np.testing.assert_allclose(result, peer.run(None, inputs)[0], rtol=1e-3, atol=1e-5)
    calls = {"ours": lambda: session.run(inputs), "peer": lambda: peer.run(None, inputs)}
    turns = take_turns(calls, seconds)
    ratio = time_ratio(turns["ours"], turns["peer"])
    print_row(name, first, *(min(turns[each]) * 1e3 for each in calls), f"{ratio:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each model")
    arguments = parser.parse_args()
    print_header("Model", "First result, s", "tosakit, ms", "onnxruntime, ms", "Time / its time")
    layers = (
        ("LSTM", 300, 1, 64),
        ("LSTM", 300, 1, 128),
        ("LSTM", 300, 1, 512),
        ("LSTM", 100, 16, 256),
        ("GRU", 300, 1, 128),
    )
    with tempfile.TemporaryDirectory() as empty:
        os.environ["XDG_CACHE_HOME"] = empty
        for case in (*(recurrent(*layer) for layer in layers), until_small()):
            measure(*case, arguments.threads, arguments.seconds)


if __name__ == "__main__":
    main()
