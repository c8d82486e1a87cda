"""Graphs and descriptors as people save and copy them give the same result as clean ones."""

import json
import re

import numpy as np
import pytest

import tosakit
from tests.support.documents import as_binary, as_text, clamped_sum, content
from tosakit.errors import UnusableError
from tosakit.formats.detect import Format, detect

DESCRIPTOR = {
    "tosa_file": "graph.any",
    "ifm_name": ["x"],
    "ifm_file": ["x.npy"],
    "ofm_name": ["y"],
    "ofm_file": ["y.npy"],
}


def numbered(text, form):
    return "".join(form.format(*pair) for pair in enumerate(text.splitlines(), 1))


SAVED = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: f"// a comment\n{text}".replace("\n", "\r").encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be-no-bom": lambda text: text.encode("utf-16-be"),
    "comments": lambda text: f"/* TOSA\n{{ */\n{text}".replace(",\n", ", // so\n").encode(),
    "trailing-commas": lambda text: re.sub(r"([^\[{\s])(\n *[\]}])", r"\1,\2", text).encode(),
    "bare-keys": lambda text: re.sub(r'"(\w+)":', r"\1:", text).encode(),
    "one-line": lambda text: json.dumps(json.loads(text)).encode(),
    "no-break-spaces": lambda text: text.replace("  ", "\xa0 ").encode(),
}
COPIED = {
    "path-on-top": lambda text: f"operators/add/test.json\n\n{text}",
    "title-with-tosa": lambda text: f"The TOSA graph: a test (revision 1a2b)\n{text}",
    "number-column": lambda text: "test.json\n\n" + numbered(text, "{}\n") + text,
    "markdown-fence": lambda text: f"```json\n{text}\n```\n",
    "glued-numbers": lambda text: numbered(text, "{}{}\n"),
    "glued-with-title": lambda text: "xref: /a/b.json (revision 1)\n" + numbered(text, "{}{}\n"),
    "aligned-numbers": lambda text: numbered(text, "{:>6}\t{}\n"),
    "numbers-and-colons": lambda text: numbered(text, "{}: {}\n"),
    "numbers-between-lines": lambda text: numbered(text, "{}\n{}\n"),
}
FORMS = SAVED | {name: lambda text, copy=copy: copy(text).encode() for name, copy in COPIED.items()}


@pytest.mark.parametrize("form", FORMS)
def test_graph(form):
    clean = as_text(clamped_sum())
    graph = tosakit.load(FORMS[form](clean.decode()))
    assert content(graph) == content(tosakit.load(clean))
    assert len(graph.notices) == (form in COPIED)


@pytest.mark.parametrize("form", FORMS)
def test_descriptor(form, tmp_path, cli):
    folder = tmp_path / "мой тест 1"
    folder.mkdir()
    (folder / "graph.any").write_bytes(as_binary(clamped_sum(), "1.0"))
    (folder / "test.txt").write_bytes(FORMS[form](json.dumps(DESCRIPTOR, indent=2)))
    np.save(folder / "x.npy", np.float32([5, 3]))
    outcome = cli("run", folder / "test.txt", "-o", tmp_path / "out", "--engine", "reference")
    assert outcome.status == 0, outcome.err
    assert np.load(tmp_path / "out" / "y.npy").tolist() == [6, 1]


def test_other_spellings_of_enumerators_and_numbers():
    clean = as_text(clamped_sum())
    varied = clean.replace(b'"FP32"', b"7").replace(b'"ADD"', b"ADD").replace(b'"CLAMP"', b'"11"')
    varied = varied.replace(b'"_major": 1', b'"_major": 1.0').replace(b" 192,", b' "0xC0",')
    varied = varied.replace(b'"AddAttribute"', b"15").replace(b'"PROPAGATE"', b"1")
    assert content(tosakit.load(varied)) == content(tosakit.load(clean))


@pytest.mark.parametrize("form", ["path-on-top", "number-column", "glued-with-title"])
def test_a_syntax_error_is_placed_in_the_file_as_copied(form):
    copied = COPIED[form](as_text(clamped_sum()).decode()).replace('"ADD",', '"ADD" ?')
    line, text = next(each for each in enumerate(copied.splitlines(), 1) if "?" in each[1])
    with pytest.raises(UnusableError, match=f"line {line}, column {text.index('?') + 1}:"):
        tosakit.load(copied.encode())


def test_text_in_another_encoding_is_refused_with_its_line():
    with pytest.raises(UnusableError, match=r"line 2.*UTF-8"):
        tosakit.load(b"{\n// caf\xe9\n" + as_text(clamped_sum())[1:])


def test_the_shared_copies_are_the_first_graphs(shared_data):
    copies = sorted((shared_data / "as-copied").glob("*conv2d*.txt"))
    assert len(copies) == 4
    for copy in copies:
        (original,) = (shared_data / "first-graphs").glob(f"{copy.stem}*/test.json")
        assert content(tosakit.load(copy)) == content(tosakit.load(original))
    onnx = (shared_data / "as-copied" / "onnx_convtranspose.txt").read_bytes()
    assert detect(onnx) is Format.ONNX_PROTOTEXT
