import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tosakit.errors import UnusableError
from tosakit.formats.relaxed_json import parse_json

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=15,
)


@given(values, st.booleans(), st.sampled_from([None, 2]))
def test_relaxed_parser_agrees_with_the_standard_one(value, ascii_only, indent):
    text = json.dumps(value, ensure_ascii=ascii_only, indent=indent)
    assert parse_json(f"// not strict\n{text}") == json.loads(text)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{a: 1, _b: INT8}", {"a": 1, "_b": "INT8"}),
        ("{a: [1, 2,], b: [{},],}", {"a": [1, 2], "b": [{}]}),
        ("{/* a: 1, */ b /* c */ : [2, // ]\n 3]} # end", {"b": [2, 3]}),
        ("[0x1F, -0x10, +3, 007, .5, 1e3, -inf]", [31, -16, 3, 7, 0.5, 1000.0, -math.inf]),
        ("""{'a': 'it\\'s "so"'}""", {"a": 'it\'s "so"'}),
        (r'{a: "caf\xC3\xA9", b: "\\x41"}', {"a": "café", "b": "\\x41"}),
        ('{a: ["]", "// x", "{"]}', {"a": ["]", "// x", "{"]}),
    ],
)
def test_relaxed_forms(text, value):
    assert parse_json(text) == value


@pytest.mark.parametrize(
    ("text", "place", "cause"),
    [
        ("{\n  a: 1\n  b: 2\n}", "line 3, column 3", "expected ',' or '}'"),
        ("{\n  a: [1, 2 3]}", "line 2, column 12", "expected ',' or ']'"),
        ("{a 1}", "line 1, column 4", "expected ':'"),
        ("{a: [1,\n2", "line 2, column 2", "truncated"),
        ('{a: "open\n}', "line 1, column 5", "not closed"),
        ('{"a": 1,\n "a": 2}', "line 2, column 2", "given twice"),
        ("{} {}", "line 1, column 4", "expected the end"),
        (r'{a: "\q"}', "line 1, column 5", "escape"),
        ("[" * 100_000, "line 1, column 101", "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_a_syntax_error_names_its_line_and_column(text, place, cause):
    with pytest.raises(UnusableError) as caught:
        parse_json(text)
    (problem,) = caught.value.diagnostics
    assert problem.place == place
    assert cause in problem.message
