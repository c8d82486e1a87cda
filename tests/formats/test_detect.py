import gzip
import io

import numpy as np
import pytest

from tests.support.documents import as_binary, as_text, clamped_sum
from tosakit.errors import UnusableError
from tosakit.formats.detect import Format, detect


def saved(save, array):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (as_binary(clamped_sum(), "1.0"), Format.TOSA_BINARY),
        (as_text(clamped_sum()), Format.TOSA_TEXT),
        (b"\n" * 100_000 + as_text(clamped_sum()), Format.TOSA_TEXT),
        (b'{"version": "1.2", "meta": {}, "tosa_file": "test.tosa"}', Format.DESCRIPTOR),
        (b'# a model\nir_version: 8\ngraph {\n name: "g"\n}', Format.ONNX_PROTOTEXT),
        (b"graph {\n node {\n }\n}", Format.ONNX_PROTOTEXT),
        (b"1ir_version: 8\n2graph {\n3}", Format.ONNX_PROTOTEXT),
        (b"agraph (float[N] X) => (float[N] Y) {\n Y = Relu(X)\n}", Format.ONNX_SYNTAX),
    ],
    ids=range(8),
)
def test_formats(data, expected):
    assert detect(data) is expected


def test_each_form_that_onnx_writes(tmp_path):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["" : 17]> g (float[2] x) => (float[2] y) { y = Relu(x) }'
    )
    for form, expected in {
        "protobuf": Format.ONNX_BINARY,
        "textproto": Format.ONNX_PROTOTEXT,
        "json": Format.ONNX_JSON,
    }.items():
        onnx.save(model, tmp_path / "model", format=form)
        assert detect((tmp_path / "model").read_bytes()) is expected
    assert detect(onnx.printer.to_text(model).encode()) is Format.ONNX_SYNTAX


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n", "empty"),
        (b"module {\n  func.func @main(%arg0: tensor<2xf32>) {\n  }\n}", "tosa-translate"),
        (b'#loc = loc("x")\nmodule attributes {tf.x = 1} {\n}', "tosa-translate"),
        (b'"builtin.module"() ({\n}) : () -> ()', "tosa-translate"),
        (b"// RUN: tosa-opt\nfunc.func @main() {\n}", "tosa-translate"),
        (b"ML\xefR\x0dMLIR", "tosa-translate --serialize"),
        (b"\x1c\0\0\0TFL3\x14\0 \0", "tosa-converter-for-tflite"),
        (b"\n\n<!DOCTYPE html>\n<html><pre>{ version: { _major: 0 } }", "raw file"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n", "git lfs pull"),
        (saved(np.save, np.zeros(2)), "as an input"),
        (saved(np.savez, np.zeros(2)), "zip archive"),
        (b'{"type": "int32", "data": [1]}', "as an input"),
        (gzip.compress(b"{}", mtime=0), "unpack"),
        (b"a,b\n1,2\n", "starts with 'a,b"),
        (b'{"name": "something else"}', "not a TOSA graph"),
    ],
    ids=range(16),
)
def test_what_users_bring_by_mistake(data, advice):
    with pytest.raises(UnusableError) as caught:
        detect(data, "their.file")
    assert str(caught.value).startswith("their.file")
    assert advice in str(caught.value)
