"""The reference kernels of LiteRT and TFLite Micro, in a child process, as they may abort."""

import importlib.util
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache

import pytest

from tosakit.tflite.model import read_model

_PACKAGES = {"litert": "ai_edge_litert", "micro": "tflite_micro"}
_ARENA_BYTES = 1 << 25


def require(match):
    if not importlib.util.find_spec(_PACKAGES[match]):
        pytest.skip(f"{_PACKAGES[match]} is not installed")


def results(match, data, runs):
    """The outputs for each list of inputs in turn, or None if the project fails on the model."""
    require(match)
    try:
        return _child().submit(_results, match, data, runs).result()
    except BrokenProcessPool:
        _child.cache_clear()
        return None


@cache
def _child():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _quiet)


def _quiet():
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _results(match, data, runs):
    try:
        run = (litert if match == "litert" else micro)(data)
        return [run(inputs) for inputs in runs]
    except (RuntimeError, ValueError):
        return None


def litert(data):
    """A function from a list of inputs to a list of outputs."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    kernels = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(model_content=data, experimental_op_resolver_type=kernels)
    interpreter.allocate_tensors()

    def run(inputs):
        for port, array in zip(interpreter.get_input_details(), inputs, strict=True):
            if tuple(port["shape"]) != array.shape:
                interpreter.resize_tensor_input(port["index"], array.shape)
                interpreter.allocate_tensors()
            interpreter.set_tensor(port["index"], array)
        interpreter.invoke()
        return [interpreter.get_tensor(port["index"]) for port in interpreter.get_output_details()]

    return run


def micro(data):
    """As `litert`."""
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(data, arena_size=_ARENA_BYTES)
    count = len(read_model(data).subgraphs[0].outputs)

    def run(inputs):
        for at, array in enumerate(inputs):
            interpreter.set_input(array, at)
        interpreter.invoke()
        return [interpreter.get_output(at).copy() for at in range(count)]

    return run
