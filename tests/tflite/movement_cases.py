"""Makers of operators that move data, or that keep state."""

import numpy as np

from tests.support.tflite_models import random_array
from tests.tflite.cases import makes

_MOVED = "float32 int8"


def _moves(operators, formats=_MOVED):
    """For a function from the case and a 4D input to the other inputs and the options."""

    def register(operands):
        @makes(operators, formats)
        def maker(case, name):
            x = case.given([2 * size for size in case.shape(4, 3)])
            inputs, options = operands(case, x)
            inputs = [case.constant(y) if isinstance(y, list | np.ndarray) else y for y in inputs]
            case.finish(name, inputs, x.coding, **options)

    return register


def _margins(case, count):
    return case.rng.integers(0, 2, (count, 2), np.int32)


_moves("RESHAPE")(lambda case, x: ([x, [2, -1, x.shape[0]]], {}))
_moves("EXPAND_DIMS")(lambda case, x: ([x, [case.size(4, -5)]], {}))
_moves("TRANSPOSE")(lambda case, x: ([x, case.rng.permutation(4).tolist()], {}))
_moves("REVERSE_V2")(lambda case, x: ([x, case.pick([0], [1, 2], [3])], {}))
_moves("TILE")(lambda case, x: ([x, case.shape(4, 2)], {}))
_moves("BROADCAST_TO")(lambda case, x: ([x, [2, *x.shape]], {}))
_moves("ZEROS_LIKE", "float32")(lambda case, x: ([x], {}))
_moves("PAD", f"{_MOVED} uint8 int16")(lambda case, x: ([x, _margins(case, 4)], {}))
_moves("SPACE_TO_DEPTH")(lambda case, x: ([x], {"block_size": 2}))
_moves("UNPACK")(lambda case, x: ([x], {"num": x.shape[2], "axis": -2, "count": x.shape[2]}))
_moves("SPLIT")(lambda case, x: ([[case.size(3, -4)], x], {"num_splits": 2, "count": 2}))
_moves("SPLIT_V")(lambda case, x: ([x, [1, -1], [case.size(3)]], {"num_splits": 2, "count": 2}))
_moves("PACK")(lambda case, x: ([x, x], {"values_count": 2, "axis": case.size(4, -1)}))
_moves("SLICE")(lambda case, x: ([x, [0, 1, 1, 0], [-1, 1, -1, 2]], {}))
_moves("GATHER_ND")(lambda case, x: ([x, case.rng.integers(0, 2, (3, case.size(4)), np.int32)], {}))
_moves("SPACE_TO_BATCH_ND")(lambda case, x: ([x, [2, 1], [[1, 1], [0, 3]]], {}))
_moves("BATCH_TO_SPACE_ND")(lambda case, x: ([x, case.pick([2, 1], [1, 2]), [[1, 0], [0, 1]]], {}))


@_moves("MIRROR_PAD")
def mirror_pad(case, x):
    return [x, _margins(case, 4)], {"symmetric": case.pick(False, True)}


@_moves("PADV2")
def pad_with_value(case, x):
    filler = case.constant(random_array(case.rng, case.dtype, 1), *x.coding)
    return [x, _margins(case, 4), filler], {}


@_moves("CONCATENATION", f"{_MOVED} uint8")
def concatenation(case, x):
    other = case.given([*x.shape[:3], 50], None if case.form == "uint8" else x.coding)
    return [x, other], {"axis": -1}


@_moves("STRIDED_SLICE")
def strided_slice(case, x):
    steps = [case.pick(1, 2, -1, -3) for _ in x.shape]
    begins = [case.pick(0, -9) if step > 0 else case.pick(-1, 9) for step in steps]
    ends = [case.pick(2, 9, -1) if step > 0 else case.pick(0, -9) for step in steps]
    masks = {key: case.size(15, 0) for key in ("begin_mask", "end_mask")}
    if case.pick(False, True):
        steps[1], begins[1], masks["shrink_axis_mask"] = 1, case.pick(1, -1), 2
    return [x, begins, ends, steps], masks


@_moves("GATHER", f"{_MOVED} int16")
def gather(case, x):
    batch = case.pick(0, 0, 1)
    shape = [*x.shape[:batch], *case.shape(2, 3)]
    indices = case.given(shape, (), "int32", lambda: case.rng.integers(0, 2, shape, np.int32))
    return [x, indices], {"axis": case.size(3, batch), "batch_dims": batch}


@_moves("SELECT SELECT_V2")
def select(case, x):
    return [case.given(x.shape, (), "bool"), x, case.given(x.shape, x.coding)], {}


@_moves("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(case, x):
    starts = case.given([4], (), "int32", lambda: case.rng.integers(-1, 6, 4, np.int32))
    return [x, case.given([case.size(n) for n in x.shape], x.coding), starts], {}


@makes("DEPTH_TO_SPACE", _MOVED)
def depth_to_space(case, name):
    x = case.given([*case.shape(3), 4 * case.size(3)])
    case.finish(name, [x], x.coding, block_size=2)


@makes("SQUEEZE", _MOVED)
def squeeze(case, name):
    x = case.given([1, 3, 1, 2])
    case.finish(name, [x], x.coding, squeeze_dims=case.pick([], [-2], [0, 2]))


@makes("FILL", "float32 int32")
def fill(case, name):
    case.finish(name, [case.constant(case.shape()), case.given([])])


@makes("ONE_HOT", "float32")
def one_hot(case, name):
    levels = [case.constant(np.float32(each)) for each in (3, -1)]
    inputs = [case.given([4, 9], dtype="int32"), case.constant(np.int32(50)), *levels]
    case.finish(name, inputs, axis=case.pick(-1, 0, 1))


@makes("TOPK_V2", _MOVED)
def top_k(case, name):
    x = case.given([3, 90])
    outputs = case.output(case.dtype, (), *x.coding), case.output("int32")
    case.operator(name, [x.at, case.constant(np.int32(case.size(9)))], outputs)


@makes("EMBEDDING_LOOKUP", "float32 dynamic")
def embedding_lookup(case, name):
    case.matches = ["litert", "micro"]
    indices = case.given([6], (), "int32", lambda: case.rng.integers(0, 9, 6, np.int32))
    case.finish(name, [indices, case.weights([9, 4], 0, case.pick(False, True))[0]])


def _state(case, dtype, shape, *coding):
    return case.tensor(dtype, shape, *coding, is_variable=True)


@makes("UNIDIRECTIONAL_SEQUENCE_LSTM", "float32 dynamic int8 int16")
@makes("LSTM", "float32 dynamic int8")
def lstm(case, name):
    batch, steps, depth, size = case.pick(1, 200), case.pick(1, 3, 9), case.size(6), case.size(9, 2)
    is_float, is_time_major = case.dtype.kind == "f", case.pick(False, True)
    is_plain = case.form == "int16" or case.pick(False, True)
    is_coupled, peeps, projects, norms = (not is_plain and case.pick(False, True) for _ in range(4))
    shape = [batch] if name == "LSTM" else [steps, batch] if is_time_major else [batch, steps]
    x, gates = case.given([*shape, depth], case.coding(2)), range(is_coupled, 4)
    inputs, shown = [x.at] + [-1] * 23, case.coding(1)
    for gate in gates:
        inputs[1 + gate], scales = case.weights([size, depth], per_channel=False, power=-1)
        inputs[5 + gate], _ = case.weights([size, size], per_channel=False, power=-1)
        inputs[12 + gate] = case.bias(size, x, scales)
        if norms and is_float:
            inputs[20 + gate] = case.constant(random_array(case.rng, "float32", size))
    for at in range(9 + is_coupled, 12) if peeps else ():
        wide = case.constant(random_array(case.rng, "int16", size), case.scale(1e-5))
        inputs[at] = case.weights([size], per_channel=False)[0] if is_float else wide
    if projects:
        inputs[16], scales = case.weights([size, size], per_channel=False, power=0)
        inputs[17] = case.bias(size, x, scales)
    memory = (
        ("float32", [batch, size])
        if is_float
        else ("int16", [batch, size], 2.0 ** case.size(-9, -15))
    )
    inputs[18:20] = _state(case, case.dtype, [batch, size], *shown), _state(case, *memory)
    inner = (case.scale(0.008), case.size(9, -9)) if projects else shown
    fields = (
        {} if is_float else {"intermediates": [case.tensor("int8", [0], *inner) for _ in range(5)]}
    )
    options = {key: case.pick(0, 0.7, 10) for key in ("cell_clip", "proj_clip")}
    options |= {"asymmetric": case.pick(False, True), "activation": "TANH"}
    options |= {} if name == "LSTM" else {"time_major": is_time_major}
    case.finish(name, inputs, shown, fields=fields, **options)
    case.subgraph["outputs"].append(inputs[19])  # it shows roundings that the output hides


@makes("UNIDIRECTIONAL_SEQUENCE_RNN RNN", "float32 dynamic")
def rnn(case, name):
    x = case.given([2, 3] if name == "RNN" else [2, case.pick(2, 7), 3])
    weights = [case.weights([4, depth], per_channel=False)[0] for depth in (3, 4)]
    inputs = x, *weights, case.bias(4, x, None), _state(case, "float32", [2, 4])
    case.finish(name, inputs, activation=case.pick("RELU", "TANH"))


@makes("SVDF", "float32 dynamic int8")
def svdf(case, name):
    rank, units, length, x = case.size(2), 30, case.size(4), case.given([case.size(9), 5])
    features, _ = case.weights([rank * units, 5], per_channel=False)
    shape = [x.shape[0], rank * units * length]
    if case.form == "int8":
        dtype = case.pick("int16", "int16", "int8")
        case.matches = ["micro"] if dtype == "int8" else case.matches
        coding, scale = case.coding(9, dtype, 2), case.coding(1, dtype)[0]
        time = case.constant(random_array(case.rng, dtype, [rank * units, length]) // 4, scale)
        bias = case.constant(random_array(case.rng, "int32", units), scale * coding[0])
        state = _state(case, dtype, shape, *coding)
    else:
        time, _ = case.weights([rank * units, length], per_channel=False)
        bias, state = case.bias(units, x, None), _state(case, "float32", shape)
    case.finish(
        name,
        [x, features, time, bias, state],
        case.coding(2, power=3),
        rank=rank,
        activation="RELU",
    )
