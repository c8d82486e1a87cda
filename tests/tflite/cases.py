"""Random models of one operator each, for the property tests.

A maker takes a `Case` and the name of an operator, and adds that with its inputs and its outputs.
"""

import math
from types import SimpleNamespace

import numpy as np

import tosakit
from tests.support.tflite_models import ModelBuilder, random_array

MAKERS = {}
"""By an operator's name and a format: a type, or `dynamic` for int8 weights with float inputs."""

BYTES = "int8 uint8"
QUANTIZED = f"{BYTES} int16"
REALS = f"float32 {QUANTIZED}"


def makes(operators, formats):
    def register(maker):
        MAKERS.update({(x, y): maker for x in operators.split() for y in formats.split()})
        return maker

    return register


class Case(ModelBuilder):
    """Half of all cases have scales in simple ratios, which puts many results at exact halves.

    Only those show whether a kernel combines its scales in float32 or in double precision.
    """

    run_count = 3

    def __init__(self, name, form, seed):
        super().__init__()
        self.rng, self.form = np.random.default_rng([seed, *name.encode(), *form.encode()]), form
        self.dtype = np.dtype("float32" if form == "dynamic" else form)
        self.has_ties, self._unit = seed % 2, self.rng.uniform(1, 2)
        self.makers, self.matches = [], ["litert"] if form == "dynamic" else ["litert", "micro"]
        """A project that lacks the kernel may refuse the model, but may also give nonsense."""
        MAKERS[name, form](self, name)
        self.runs = [[make() for make in self.makers] for _ in range(self.run_count)]
        # TFLite Micro needs the outputs' shapes. LiteRT works them out again.
        ports = tosakit.load(self.bytes()).outputs
        for at, port in zip(self.subgraph["outputs"], ports, strict=True):
            self.subgraph["tensors"][at]["shape"] = port.shape

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def size(self, most, least=1):
        return int(self.rng.integers(least, most + 1))

    def shape(self, rank=None, most=5):
        return [self.size(most) for _ in range(rank or self.size(4))]

    def activation(self):
        return self.pick("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")

    def scale(self, near, power=1):
        """`power` is how many scales of inputs are multiplied to get one like it."""
        if not self.has_ties:
            return float(np.float32(near * self.rng.uniform(0.5, 2)))
        simple = 2.0 ** round(math.log2(near / self._unit**power)) * self.pick(1, 1, 0.75, 1.25)
        return float(np.float32(simple * self._unit**power))

    def coding(self, reach=6, dtype=None, power=1):
        """A scale and a zero point, for reals of about this size."""
        dtype = np.dtype(dtype or self.dtype)
        if dtype.kind not in "iu" or dtype.itemsize > 2:
            return ()
        middle = 128 * (dtype.kind == "u")
        zero_point = 0 if dtype.itemsize > 1 else middle + self.pick(0, -128, self.size(90, -90))
        return self.scale(reach / 2 ** (8 * dtype.itemsize - 1), power), zero_point

    def given(self, shape, coding=None, dtype=None, make=None):
        """An input, with its index, its shape and its coding."""
        dtype = dtype or self.dtype
        coding = self.coding(dtype=dtype) if coding is None else coding
        self.makers.append(make or (lambda: random_array(self.rng, dtype, shape)))
        return SimpleNamespace(at=self.input(dtype, shape, *coding), shape=shape, coding=coding)

    def every_code(self, is_natural=False, coding=None):
        """An input that holds each integer of its type, or those that are not negative."""
        coding = coding or self.coding()
        if self.dtype.kind == "f":
            values = random_array(self.rng, self.dtype, 64)
            values = abs(values) if is_natural else values
        else:
            info = np.iinfo(self.dtype)
            values = np.arange(coding[1] if is_natural else info.min, info.max + 1)
        values = values.astype(self.dtype).reshape(1, -1)
        return self.given(values.shape, coding, make=lambda: values)

    def weights(self, shape, axis=0, per_channel=True, power=1):
        """Their index and their scales."""
        if self.form == "float32":
            return self.constant(random_array(self.rng, self.dtype, shape) / 4), None
        count = shape[axis] if per_channel and self.form != "uint8" else 1
        scales = np.array([self.scale(0.004, power) for _ in range(count)])
        if self.form == "uint8":
            data = random_array(self.rng, "uint8", shape)
            return self.constant(data, scales, self.size(160, 100)), scales
        data = random_array(self.rng, "int8", shape).clip(-127)
        return self.constant(data, scales, 0, axis), scales

    def bias(self, count, x, scales, dtype=None):
        if self.dtype.kind == "f":
            return self.constant(random_array(self.rng, self.dtype, count))
        dtype = dtype or ("int64" if self.form == "int16" else "int32")
        data = self.rng.integers(-2000, 2000, count) * (99 if self.form == "int16" else 1)
        return self.constant(data.astype(dtype), scales * x.coding[0])

    def finish(self, name, inputs, coding=None, dtype=None, fields=None, count=1, **options):
        coding = self.coding(dtype=dtype) if coding is None else coding
        outputs = [self.output(dtype or self.dtype, (), *coding) for _ in range(count)]
        self.operator(name, [getattr(x, "at", x) for x in inputs], outputs, fields, **options)
