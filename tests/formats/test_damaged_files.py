"""Seeded damage: a reader gives a graph or one of tosakit's errors, and nothing else."""

import io
import random
from contextlib import suppress

import numpy as np
import pytest

from tests.support.documents import (
    as_binary,
    as_text,
    block,
    clamped_sum,
    document,
    operator,
    tensor,
)
from tosakit.api.formats import detect
from tosakit.conformance.descriptor import load_descriptor
from tosakit.errors import TosaError, UnusableError
from tosakit.formats import tosa
from tosakit.formats.arrays import read_array

BYTES = b'\0\1\4\x7f\x80\xff{}[]",:-.e9\\/\n'


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice((1, 1, 2, 5))):
        position = rng.randrange(len(data))
        match rng.randrange(6):
            case 0:
                del data[position : position + rng.randrange(1, 9)]
            case 1:
                data[position:position] = data[rng.randrange(len(data)) :][:8]
            case 2:
                data[position] = rng.randrange(256)
            case _:
                data[position] = rng.choice(BYTES)
    return bytes(data)


def survivors(read, originals, count):
    rng, read_whole = random.Random(0), 0
    for _ in range(count):
        with suppress(TosaError):
            read(damaged(rng.choice(originals), rng))
            read_whole += 1
    return read_whole


def read_graph(data):
    detect(data)
    for each in tosa.read(data).blocks.values():
        for value in each.tensors.values():
            assert value.data is None or value.data.array.shape == value.type.shape


def old_graph():
    attrs = {"out_pad": [1, 0, 0, 0], "stride": [1, 1], "output_shape": [1, 3, 4, 1]}
    operators = [
        operator("CONST", "", "w"),
        operator("TRANSPOSE_CONV2D", "x w w", "y", "TransposeConv", **attrs),
        operator("TABLE", "x", "y", "Table", table=[1, 2]),
        operator("PAD", "x", "y", "Pad", padding=[0, 1], pad_const_fp=0.5),
        operator("COND_IF", "x", "y", "CondIf", then_branch="main", else_branch="other"),
    ]
    weight = tensor("w", [1, 2, 2, 1], "INT4", np.int8([1, 2]))
    tensors = [tensor("x", [1, 3, 3, 1], "INT8"), tensor("y", [1, 3, 4, 1], "INT32"), weight]
    return document("0.30.0", block(operators, tensors))


GRAPHS = [
    as_binary(clamped_sum(), "1.0"),
    as_text(clamped_sum()),
    as_binary(old_graph(), "0.30"),
    as_text(old_graph()).replace(b'"', b""),
]


def test_own_graphs():
    assert 0 < survivors(read_graph, GRAPHS, 3000) < 3000


def test_graphs_of_every_version(corpus_0x, corpus_1x):
    paths = [*corpus_0x.glob("v*/*/*/test.*"), *corpus_1x.glob("v*/*/*/test.tosa")]
    originals = [path.read_bytes() for path in sorted(paths)[::37]]
    assert 0 < survivors(read_graph, [each for each in originals if len(each) < 5000], 3000) < 3000


@pytest.mark.parametrize("data", GRAPHS, ids=range(len(GRAPHS)))
def test_no_truncated_graph_passes_for_whole(data):
    for length in range(0, len(data.rstrip(b"\0")), 3):
        with pytest.raises(UnusableError):
            read_graph(data[:length])


def test_arrays_and_descriptors(tmp_path):
    def via_file(read):
        return lambda data: ((tmp_path / "file").write_bytes(data), read(tmp_path / "file"))

    arrays = [b'{"type": "int16", "data": [[1, -2], [30, 4]]}']
    for save in (np.save, np.savez, np.savez_compressed):
        file = io.BytesIO()
        save(file, np.arange(6).reshape(2, 3))
        arrays.append(file.getvalue())
    assert 0 < survivors(via_file(read_array), arrays, 2000) < 2000
    descriptor = b'{"tosa_file": "t", "ifm_name": ["x"], "ifm_file": ["x.npy"], "meta": {}}'
    assert 0 < survivors(via_file(load_descriptor), [descriptor], 500) < 500
