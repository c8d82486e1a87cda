import io
import json
import pickle

import ml_dtypes
import numpy as np
import pytest

from tosakit import load
from tosakit.conformance.descriptor import load_descriptor
from tosakit.errors import UnusableError
from tosakit.formats.arrays import read_array
from tosakit.formats.tensor_files import convention, read_tensor, scale_path, write_tensor
from tosakit.ir.types import BlockScale, TensorType
from tosakit.numerics import block_scale
from tosakit.numerics.dtypes import DType
from tosakit.versions import Version

VALUES = np.array([[1, -2, 3], [4, 5, -6]], np.int16)
INT16 = TensorType(DType.INT16, (2, 3))


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npz(save, **arrays):
    file = io.BytesIO()
    save(file, **arrays)
    return file.getvalue()


def read(tmp_path, data, tensor_type=INT16):
    (tmp_path / "any name").write_bytes(data)
    return read_tensor(tmp_path / "any name", tensor_type, "x")


JSON = json.dumps({"type": "int32", "data": VALUES.tolist()}, indent=2)
FORMS = {
    "plain": npy(VALUES),
    "fortran": npy(np.asfortranarray(VALUES)),
    "big-endian": npy(VALUES.astype(">i2")),
    "big-endian-fortran-int64": npy(np.asfortranarray(VALUES.astype(">i8"))),
    "version-2": npy(VALUES, (2, 0)),
    "version-3": npy(VALUES, (3, 0)),
    "int8": npy(VALUES.astype(np.int8)),
    "npz-by-name": npz(np.savez, other=VALUES * 0, x=VALUES),
    "npz-only-array": npz(np.savez_compressed, anything=VALUES),
    "json": JSON.encode(),
    "json-utf-16-crlf": JSON.replace("\n", "\r\n").encode("utf-16"),
    "json-relaxed": b"{type: int16, data: [[1, -2, 3,], [4, 5, -6]], /* end */}",
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_of_an_array(form, tmp_path):
    array = read(tmp_path, FORMS[form])
    assert (array.dtype, array.tolist()) == (np.int16, VALUES.tolist())
    assert array.flags.c_contiguous


@pytest.mark.parametrize("dtype", [each for each in DType if each.is_float])
def test_floats_as_numpy_saves_them(dtype, tmp_path):
    values = np.array([0.5, 1, 2, 4]).astype(dtype.numpy)
    assert read(tmp_path, npy(values), TensorType(dtype, (4,))).tobytes() == values.tobytes()


def test_json_floats_may_be_special_or_a_bare_number(tmp_path):
    data = b'{"type": "bfloat16", "data": [NaN, -Infinity, 1.5]}'
    array = read(tmp_path, data, TensorType(DType.BF16, (3,)))
    assert array.dtype == ml_dtypes.bfloat16
    np.testing.assert_array_equal(array.astype(float), [np.nan, -np.inf, 1.5])
    assert read(tmp_path, b'{"type": "bool", "data": true}', TensorType(DType.BOOL, ()))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (npy(VALUES)[:-1], "takes 12 bytes, but there are 11"),
        (npy(VALUES)[:40], "header"),
        (npy(VALUES).replace(b"(2, 3), }      ", b"(9999999999,), }"), "truncated"),
        (npy(np.array([{}], object)), "pickled"),
        (pickle.dumps(VALUES), "not a .npy"),
        (npy(VALUES.T), "shape [3, 2]"),
        (npy(VALUES.astype(np.int32) << 14), "runs from"),
        (npy(VALUES.astype(np.float32)), "float32"),
        (npz(np.savez, a=VALUES, b=VALUES), "holds 'a', 'b'"),
        (npz(np.savez, x=VALUES)[:-30], "archive"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b'{"type": "int8", "data": [[300]]}', "300"),
        (b'{"type": "int8", "data": [[1.5]]}', "1.5"),
        (b'{"type": "int8", "data": [[1], [1, 2]]}', "differ in length"),
        (b'{"type": "object", "data": [1]}', "'object'"),
        (b'{"data": [1]}', '"type"'),
    ],
    ids=range(17),
)
def test_a_wrong_file_is_named_with_the_cause(data, words, tmp_path):
    with pytest.raises(UnusableError) as caught:
        read(tmp_path, data)
    assert "any name" in str(caught.value)
    assert words in str(caught.value)


@pytest.mark.parametrize("version", Version)
@pytest.mark.parametrize("shape", [(), (3, 4)])
def test_every_type_survives_every_convention(version, shape, tmp_path):
    for dtype in DType:
        array = np.ones(shape, dtype.numpy)
        write_tensor(tmp_path / "x.npy", array, TensorType(dtype, shape), version)
        back = read_tensor(tmp_path / "x.npy", TensorType(dtype, shape), "x")
        assert (back.dtype, back.shape, back.tobytes()) == (array.dtype, shape, array.tobytes())


def test_block_scaled_values_are_packed_and_their_scales_lie_beside_them(tmp_path):
    tensor_type = TensorType(DType.FP6E2M3, (2, 64), BlockScale(DType.FP8UE8M0))
    array = block_scale.quantize(np.arange(128.0).reshape(2, 64), DType.FP6E2M3, 32)
    write_tensor(tmp_path / "x.npy", array, tensor_type)
    assert read_array(tmp_path / "x.npy").shape == (2, 48)
    assert read_array(tmp_path / "x_scale.npy").shape == (2, 2)
    assert read_tensor(tmp_path / "x.npy", tensor_type, "x").tobytes() == array.tobytes()
    (tmp_path / "x_scale.npy").unlink()
    with pytest.raises(UnusableError, match=r"x_scale\.npy"):
        read_tensor(tmp_path / "x.npy", tensor_type, "x")


def header_and_data(path):
    data = path.read_bytes()
    return data[10:].split(b",")[0], read_array(path).shape, read_array(path).tobytes()


def test_results_are_written_as_each_versions_model_wrote_them(corpus_0x, corpus_1x, tmp_path):
    patterns = ["v*/rescale/*", "v*/sub/*", "v*/dim/*", "v1*/identity/*", "v1.1/cast*/*"]
    folders = [each for it in patterns for root in (corpus_0x, corpus_1x) for each in root.glob(it)]
    compared = 0
    for test in map(load_descriptor, sorted(folders)):
        for name, stored in test.expected_files.items():
            graph = load(test.graph_path).graph
            tensor_type, ours = test.tensor_type(graph, name), tmp_path / "ours.npy"
            array = read_tensor(stored, tensor_type, name)
            write_tensor(ours, array, tensor_type, convention(graph))
            assert header_and_data(ours) == header_and_data(stored), stored
            if tensor_type.scale:
                assert header_and_data(scale_path(ours)) == header_and_data(scale_path(stored))
            compared += 1
    assert compared > 300


def test_an_archive_is_not_unpacked_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("TOSAKIT_MAX_TENSOR_BYTES", "10000")
    with pytest.raises(UnusableError, match="TOSAKIT_MAX_TENSOR_BYTES"):
        read(tmp_path, npz(np.savez_compressed, x=np.zeros(10000)))


@pytest.mark.parametrize(
    ("dtype", "data"),
    [
        ("float16", "[70000]"),
        ("float32", "[1e39]"),
        ("bfloat16", "[1, -1e39]"),
        ("float8_e4m3fn", "[500]"),
        ("int64", "[1.5, 2]"),
        ("int64", "[9007199254740993.0]"),
        ("uint64", "[18446744073709551616]"),
    ],
)
def test_json_numbers_that_the_type_cannot_hold(tmp_path, dtype, data):
    (tmp_path / "x.json").write_text(f'{{"type": "{dtype}", "data": {data}}}')
    with pytest.raises(UnusableError, match="its data holds"):
        read_array(tmp_path / "x.json")


@pytest.mark.parametrize(("dtype", "large"), [("int64", 2**62 + 1), ("uint64", 2**64 - 1)])
def test_json_integers_keep_their_digits_beside_a_float(tmp_path, dtype, large):
    (tmp_path / "x.json").write_text(f'{{"type": "{dtype}", "data": [[1.0, {large}]]}}')
    assert read_array(tmp_path / "x.json").tolist() == [[1, large]]
