"""An implementation of TOSA with faults that can be switched on, for the mismatch tools to find.

    python -m tests.support.faulty_npu DESC OUT [FAULT...]

The faults are plain loops and formulas that share no code with `tosakit.mismatch.suspects`. Other
operators run on the reference engine.
"""

import os
import shlex
import sys
import threading
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

import tosakit
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import load_descriptor
from tosakit.mismatch.system import Response
from tosakit.process.commands import Ending
from tosakit.reference.interpreter import Interpreter
from tosakit.runtime.model import TosaModel


class Fault(NamedTuple):
    operator: str
    cause: str
    """What `diff` should call it."""
    compute: Callable
    """Gives None where the fault does not apply."""


def rescale(op, x, multiplier, shift, input_zp, output_zp, fault):
    if op.attr("rounding_mode") == "INEXACT_ROUND":
        return None

    def read(array, side):
        return array.view(f"u{array.itemsize}") if op.attr(f"{side}_unsigned") else array

    zero = input_zp if fault == "signed zero point" else read(input_zp, "input")
    limits = np.iinfo(read(output_zp, "output").dtype)
    results = []
    for value, m, s in np.broadcast(np.atleast_1d(read(x, "input")), multiplier, shift):
        value, m, s = int(value) - int(zero[0]), int(m), int(s)
        twice = {"once": False, "twice": op.attr("scale32")}.get(fault)
        twice = op.attr("rounding_mode") == "DOUBLE_ROUND" if twice is None else twice
        rounding = (1 << s - 1) + ((1 << 30 if value >= 0 else -1 << 30) if twice and s > 31 else 0)
        scaled = value * m + (0 if fault == "truncate" else rounding) >> s
        if fault == "float":
            scaled = round(float(np.float32(value) * np.float32(m / 2**s)))
        scaled += int(read(output_zp, "output")[0])
        results.append(scaled if fault == "wrap" else min(max(scaled, limits.min), limits.max))
    return np.array(results, np.int64).reshape(x.shape)


def conv2d(op, x, weight, bias, input_zp, weight_zp, fault):
    if x.dtype.kind != "i":
        return None
    if fault == "nibbles" and op.type("weight").dtype.bits == 4:
        flat = [*weight.ravel(), 0]
        weight = np.array([flat[at ^ 1] for at in range(weight.size)]).reshape(weight.shape)
    if fault == "flip":
        weight = weight[:, ::-1, ::-1]
    if fault == "nchw":
        x = np.moveaxis(x.reshape(x.shape[0], x.shape[3], *x.shape[1:3]), 1, 3)
    top, bottom, left, right = op.attr("pad")
    fill = 0 if fault == "pad" else input_zp[0]
    x = np.pad(x, [(0, 0), (top, bottom), (left, right), (0, 0)], constant_values=fill)
    x = x.astype(np.int64) - input_zp[0]
    weight = weight.astype(np.int64) - (0 if fault == "weight zero point" else weight_zp[0])
    (step_y, step_x), (gap_y, gap_x) = op.attr("stride"), op.attr("dilation")
    result = np.empty(op.output.shape, np.int64)
    for row, column in np.ndindex(*result.shape[1:3]):
        patch = x[:, row * step_y :: gap_y, column * step_x :: gap_x]
        patch = patch[:, : weight.shape[1], : weight.shape[2]]
        result[:, row, column] = np.einsum("nyxc,oyxc->no", patch, weight)
    return result + (0 if fault == "bias" else bias)


def saturating_matmul(op, a, b, a_zp, b_zp):
    if a.dtype != np.int8:
        return None
    terms = (a.astype(np.int64) - a_zp[0])[..., None] * (b.astype(np.int64) - b_zp[0])[:, None]
    pairs = np.add.reduceat(terms, np.arange(0, terms.shape[2], 2), axis=2)
    return pairs.clip(-32768, 32767).sum(axis=2)


def flushing_cast(op, x):
    if op.type("input").element != "fp8e4m3":
        return None
    values = x.astype(np.float32)
    return np.where(np.abs(values) < 2.0**-6, 0, values)


def truncating_cast(op, x):
    if op.type("input").element != "fp32" or op.output.element != "int8":
        return None
    return x.clip(-128, 127)


def _rescale(cause, fault):
    return Fault("RESCALE", cause, lambda *arguments: rescale(*arguments, fault))


def _conv2d(cause, fault):
    return Fault("CONV2D", cause, lambda *arguments: conv2d(*arguments, fault))


FAULTS = {
    "rounds-once": _rescale("single-rounding", "once"),
    "rounds-twice": _rescale("double-rounding", "twice"),
    "truncates": _rescale("truncation", "truncate"),
    "scales-in-fp32": _rescale("float-requantisation", "float"),
    "signs-zero-point": _rescale("sign-extended-zero-point", "signed zero point"),
    "wraps": _rescale("wrapping", "wrap"),
    "drops-zero-point": _conv2d("dropped-zero-point", "weight zero point"),
    "pads-with-0": _conv2d("zero-padding", "pad"),
    "flips-kernel": _conv2d("flipped-kernel", "flip"),
    "reads-nchw": _conv2d("swapped-layout", "nchw"),
    "swaps-nibbles": _conv2d("swapped-nibbles", "nibbles"),
    "forgets-bias": _conv2d("missing-bias", "bias"),
    "saturates-pairs": Fault("MATMUL", "saturation-16", saturating_matmul),
    "flushes-fp8": Fault("CAST", "flushed-subnormals", flushing_cast),
    "casts-towards-0": Fault("CAST", "truncation", truncating_cast),
}
# The same code with no fault switched on.
SOUND = (_rescale(None, None), _conv2d(None, None))


@dataclass(eq=False)
class _Interpreter(Interpreter):
    faults: list = field(default_factory=list)
    only_in: str | None = None

    def _evaluate(self, op, inputs):
        for fault in self.faults:
            if fault.operator == op.node.op and self.only_in in (None, *op.node.outputs):
                result = fault.compute(op, *inputs)
                if result is not None:
                    return [np.asarray(result).astype(op.output.numpy)]
        return super()._evaluate(op, inputs)


class Npu:
    """A `mismatch.system.System`. `only_in` confines the faults to the operator of one tensor."""

    def __init__(self, *faults, only_in=None):
        self.faults = [FAULTS[each] if isinstance(each, str) else each for each in faults]
        self.only_in = only_in
        self.runs = 0

    def run(self, graph, inputs, observe=None):
        npu = self

        class Session(tosakit.Session):
            def _program(self, graph):
                return _Interpreter(graph, faults=npu.faults, only_in=npu.only_in)

        self.runs += 1
        return Session(graph, engine="reference").run(inputs, observe=observe)

    def __call__(self, generated):
        try:
            return Response(
                Ending(0, ""), self.run(generated.example.graph, generated.example.inputs)
            )
        except tosakit.TosaError as error:
            return Response(Ending(error.exit_code, str(error)))


def main(descriptor, out, *faults):
    test = load_descriptor(descriptor)
    try:
        graph = tosakit.load(test.graph_path).graph
        test.write_outputs(
            graph, Npu(*faults).run(graph, Case(test, TosaModel(graph)).inputs()), out
        )
    except tosakit.TosaError as error:
        print(error, file=sys.stderr)
        return error.exit_code
    return 0


@contextmanager
def resident(folder, *faults):
    """Gives a `--sut` that hands each test to a thread of this process, through two named pipes.

    It is a real command on real files, but spares each run the half second of starting Python.
    """
    requests, answers = folder / "requests", folder / "answers"
    for pipe in (requests, answers):
        os.mkfifo(pipe)

    def serve():
        while paths := requests.read_text().splitlines():
            status = 70
            try:
                status = main(*paths, *faults)
            finally:
                answers.write_text(str(status))

    server = threading.Thread(target=serve, daemon=True)
    server.start()
    script = 'printf "%s\\n" "$0" "$1" > "$2"; exit "$(cat "$3")"'
    yield shlex.join(["sh", "-c", script, "{desc}", "{out}", str(requests), str(answers)])
    requests.write_text("")
    server.join()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
