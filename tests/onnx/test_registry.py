"""The lowerings fit ONNX's signatures, and the page that lists them is current."""

import inspect

import pytest

from scripts.onnx_docs import PAGE, page
from tosakit.onnx.quantized.propagation import INTEGER_OPERATORS
from tosakit.onnx.registry import IN_EVERY_OPSET, LOWERINGS, NEWEST_OPSET, OLDEST_OPSET, REFUSALS
from tosakit.onnx.schemas import schema_of


def test_the_operator_table_is_current():
    assert PAGE.read_text("utf-8") == page(), "run `python -m scripts.onnx_docs`"


def test_tables_name_operators_that_exist():
    assert LOWERINGS.keys() >= INTEGER_OPERATORS
    assert not REFUSALS.keys() & LOWERINGS.keys()
    standard = (name for name in (*LOWERINGS, *REFUSALS) if "::" not in name)
    unknown = {name for name in standard if not schema_of(name, NEWEST_OPSET)} - {*IN_EVERY_OPSET}
    assert unknown <= {"Expm1", "Log1p"}  # of opset 29, which the installed onnx may lack


@pytest.mark.parametrize("opset", range(OLDEST_OPSET, NEWEST_OPSET + 1))
def test_a_lowering_takes_every_attribute(opset):
    missing = []
    for name, lowering in LOWERINGS.items():
        schema, parameters = schema_of(name, opset), lowering.signature.parameters
        if schema and all(
            each.kind is not inspect.Parameter.VAR_KEYWORD for each in parameters.values()
        ):
            missing += [(name, each) for each in schema.attributes if each not in parameters]
    assert missing == []
