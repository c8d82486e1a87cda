import gzip
import io

import numpy as np
import pytest

import tosakit
from tests.support.documents import as_binary, as_text, clamped_sum
from tosakit.api import decode
from tosakit.api.formats import DESCRIPTOR, detect
from tosakit.errors import UnusableError
from tosakit.formats.options import ReadOptions


def saved(save, array):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (as_binary(clamped_sum(), "1.0"), ".tosa"),
        (as_text(clamped_sum()), ".json"),
        (b"\n" * 100_000 + as_text(clamped_sum()), ".json"),
        (b'# a model\nir_version: 8\ngraph {\n name: "g"\n}', ".textproto"),
        (b"graph {\n node {\n }\n}", ".textproto"),
        (b"1ir_version: 8\n2graph {\n3}", ".textproto"),
        (b"agraph (float[N] X) => (float[N] Y) {\n Y = Relu(X)\n}", ".onnxtxt"),
    ],
    ids=range(7),
)
def test_formats(data, expected):
    assert detect(data).suffixes[0] == expected


def test_a_descriptor():
    assert detect(b'{"version": "1.2", "meta": {}, "tosa_file": "test.tosa"}') is DESCRIPTOR


def test_each_form_that_onnx_writes(tmp_path):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
    )
    for form, expected in {
        "protobuf": ".onnx",
        "textproto": ".textproto",
        "json": ".onnxjson",
    }.items():
        onnx.save(model, tmp_path / "model", format=form)
        assert detect((tmp_path / "model").read_bytes()).suffixes[0] == expected
    assert detect(onnx.printer.to_text(model).encode()).suffixes[0] == ".onnxtxt"


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n", "empty"),
        (b"\n\n<!DOCTYPE html>\n<html><pre>{ version: { _major: 0 } }", "raw file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n", "git lfs pull"),
        (saved(np.save, np.zeros(2)), "as an input"),
        (saved(np.savez, np.zeros(2)), "zip archive"),
        (b'{"type": "int32", "data": [1]}', "as an input"),
        (gzip.compress(b"{}", mtime=0), "unpack"),
        (b"a,b\n1,2\n", "starts with 'a,b"),
        (b'{"name": "something else"}', "not a TOSA graph"),
    ],
    ids=range(10),
)
def test_what_users_bring_by_mistake(data, advice):
    with pytest.raises(UnusableError) as caught:
        decode(data, "their.file", ReadOptions())
    assert str(caught.value).startswith("their.file")
    assert advice in str(caught.value)


@pytest.mark.parametrize(
    "name", ["g.onnx", "g.ONNX", "g.tflite", "g.pte", "g.npy", "g.tosa.gz", "g.vgf", "g.h"]
)
def test_a_suffix_of_a_format_that_is_not_written_is_refused(tmp_path, name):
    with pytest.raises(UnusableError, match="does not write"):
        tosakit.save(tosakit.load(as_text(clamped_sum())), tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["g", "g.bin", "g.v1.fb"])
def test_any_other_name_gets_a_binary(tmp_path, name):
    tosakit.save(tosakit.load(as_text(clamped_sum())), tmp_path / name)
    assert (tmp_path / name).read_bytes()[4:8] == b"TOSA"
