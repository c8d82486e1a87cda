"""Graphs as people save and copy them give the same result as clean ones."""

import pytest

import tosakit
from tests.support.documents import as_text, clamped_sum, content
from tests.support.savings import COPIED, FORMS
from tosakit.api.formats import detect
from tosakit.errors import UnusableError


@pytest.mark.parametrize("form", FORMS)
def test_graph(form):
    clean = as_text(clamped_sum())
    graph = tosakit.load(FORMS[form](clean.decode())).graph
    assert content(graph) == content(tosakit.load(clean).graph)
    assert len(graph.notices) == (form in COPIED)


def test_other_spellings_of_enumerators_and_numbers():
    clean = as_text(clamped_sum())
    varied = clean.replace(b'"FP32"', b"7").replace(b'"ADD"', b"ADD").replace(b'"CLAMP"', b'"11"')
    varied = varied.replace(b'"_major": 1', b'"_major": 1.0').replace(b" 192,", b' "0xC0",')
    varied = varied.replace(b'"AddAttribute"', b"15").replace(b'"PROPAGATE"', b"1")
    assert content(tosakit.load(varied).graph) == content(tosakit.load(clean).graph)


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
        assert content(tosakit.load(copy).graph) == content(tosakit.load(original).graph)
    onnx = (shared_data / "as-copied" / "onnx_convtranspose.txt").read_bytes()
    assert ".textproto" in detect(onnx).suffixes
