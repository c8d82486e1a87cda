"""Makers of the custom operators that come with TFLite Micro."""

import numpy as np
import pytest

from tests.support.tflite_models import random_array
from tests.tflite.cases import makes

_TYPE_CODES = {"float32": 0, "int16": 7}


def _add(case, name, inputs, outputs, **settings):
    """An output is a tensor, or else the type of one of the model's."""
    flexbuffers = pytest.importorskip("flatbuffers.flexbuffers")
    case.matches, case.run_count = ["micro"], 9
    outputs = [case.output(x) if isinstance(x, str) else x for x in outputs]
    fields = {"custom_options": bytes(flexbuffers.Dumps(settings))}
    case.operator(name, [getattr(x, "at", x) for x in inputs], outputs, fields)


def _samples(case, *shape):
    """Of any loudness, up to clipping."""

    def make():
        loud = case.rng.normal(0, 2.0 ** case.size(17, -2), shape)
        return loud.clip(-32768, 32767).astype(case.dtype)

    return case.given(shape, (), make=make)


def _energies(case, count):
    """Of all magnitudes."""

    def make():
        bits = case.rng.integers(0, 1 << 32, count) >> case.rng.integers(0, 33, count)
        return bits.astype("uint32")

    return case.given([count], (), "uint32", make)


def _when(case, flag, x, shape):
    """The kernels leave an output unwritten unless its flag is set."""
    case.subgraph["outputs"].append(flag)
    zeros = case.constant(np.zeros(shape, "int16"))
    case.operator("SELECT_V2", [flag, x, zeros], [case.output("int16")])


@makes("CIRCULAR_BUFFER", "int8")
def circular_buffer(case, name):
    x, slots = case.given([1, 1, *case.shape(2)]), case.size(6)
    state = case.output("int8", [1, slots, *x.shape[2:]], *x.coding, is_variable=True)
    _add(case, name, [x], [state], cycles_max=1)


@makes("TFLM_DECODE", "float32 int8 int16")
def decode(case, name):
    shape, width, axis = case.shape(3, 9), case.size(7), case.pick(0, 2)
    channels = 1 if case.form == "float32" else case.pick(1, shape[axis])
    stride, axis = case.size(2**width), axis * (channels > 1)
    places = case.rng.integers(0, stride, (np.prod(shape), 1), np.uint8)
    packed = np.packbits(np.unpackbits(places, 1)[:, -width:])
    header = np.uint8([0, 1, 0, 0, 1, width, stride] + [0] * 9)
    tables = random_array(case.rng, case.dtype, channels * stride).view("uint8")
    inputs = case.constant(packed), case.constant(np.append(header, tables))
    coding = () if case.form == "float32" else ([0.5] * channels, 0, axis)
    _add(case, name, inputs, [case.output(case.dtype, shape, *coding)])


@makes("SignalDelay", "int16")
def delay(case, name):
    _add(case, name, [_samples(case, *case.shape())], ["int16"], delay_length=case.size(9, 0))


@makes("SignalFramer", "int16")
def framer(case, name):
    step, count = case.shape(2, 3)
    size, shape = case.size(9, step), [2, count]
    outputs = case.tensor("int16", [*shape, size]), case.tensor("bool")
    settings = {"frame_size": size, "frame_step": step, "prefill": case.pick(False, False, True)}
    _add(case, name, [_samples(case, 2, count * step)], outputs, **settings)
    _when(case, outputs[1], outputs[0], [*shape, size])


@makes("SignalStacker", "int16")
def stacker(case, name):
    channels, left, right = case.size(4), case.size(3, 0), case.size(3, 0)
    shape = [channels * (left + right + 1)]
    outputs = case.tensor("int16", shape), case.tensor("bool")
    settings = {"stacker_left_context": left, "stacker_right_context": right}
    settings |= {"num_channels": channels, "stacker_step": case.size(left + right + 1)}
    _add(case, name, [_samples(case, channels)], outputs, **settings)
    _when(case, outputs[1], outputs[0], shape)


@makes("SignalOverlapAdd", "float32 int16")
def overlap_add(case, name):
    x = _samples(case, 2, case.pick(1, 3, 20), 7)
    _add(case, name, [x], [case.form], T=_TYPE_CODES[case.form], frame_step=case.size(7))


@makes("SignalRfft SignalIrfft", "float32 int16")
def transform(case, name):
    length = case.pick(4, 8, 64, 512, 1024) if case.form == "int16" else case.pick(4, 30, 128)
    x = _samples(case, 3, length + 2 if name == "SignalIrfft" else case.pick(length, length - 1))
    _add(case, name, [x], [case.form], T=_TYPE_CODES[case.form], fft_length=length)


@makes("SignalWindow", "int16")
def window(case, name):
    weights = case.constant(random_array(case.rng, "int16", 50))
    _add(case, name, [_samples(case, 3, 50), weights], ["int16"], shift=case.size(16, 10))


@makes("SignalFftAutoScale", "int16")
def auto_scale(case, name):
    def make():
        x = random_array(case.rng, "int16", 6) >> case.rng.integers(0, 16, 6, np.int16)
        x[case.rng.random(6) < 0.2] = -32768
        return x

    _add(case, name, [case.given([6], (), make=make)], ["int16", "int32"])


@makes("SignalEnergy", "int16")
def energy(case, name):
    _add(case, name, [_samples(case, 80)], ["uint32"], start_index=0, end_index=40)


@makes("SignalFilterBank", "uint32")
def filter_bank(case, name):
    count = 30
    weights = [case.rng.integers(0, case.pick(3, 4097), 90, np.int16) for _ in range(2)]
    bands = [case.rng.integers(0, most, count + 1, np.int16) for most in (50, 80, 9)]
    sums = case.tensor("uint64", [count])
    inputs = _energies(case, 60), *map(case.constant, weights + bands)
    _add(case, name, inputs, [sums], num_channels=count)
    bits = case.given([], (), "int32", lambda: np.array(case.pick(0, 0, 3), "int32"))
    _add(case, "SignalFilterBankSquareRoot", [sums, bits], ["uint32"])


@makes("SignalFilterBankSpectralSubtraction", "uint32")
def spectral_subtraction(case, name):
    settings = {"num_channels": 41, "smoothing_bits": case.size(10, 0)}
    settings |= {"spectral_subtraction_bits": 14, "min_signal_remaining": case.size(999)}
    for turn in ("", "alternate_"):
        share = case.size(9999)
        settings |= {f"{turn}smoothing": share, f"{turn}one_minus_smoothing": (1 << 14) - share}
    inputs = [_energies(case, 41)]
    _add(case, name, inputs, ["uint32"] * 2, clamping=case.pick(False, True), **settings)


@makes("SignalPCAN", "uint32")
def gain_control(case, name):
    table = case.constant(random_array(case.rng, "int16", 125))
    inputs = _energies(case, 900), _energies(case, 900), table
    _add(case, name, inputs, ["uint32"], snr_shift=case.size(12))


@makes("SignalFilterBankLog", "uint32")
def logarithm(case, name):
    settings = {"input_correction_bits": case.size(4, 0), "output_scale": case.pick(64, 1600, 9000)}
    _add(case, name, [_energies(case, 9000)], ["int16"], **settings)
