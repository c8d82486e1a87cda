"""The lowerings against what the standard declares: each type, and each default, of each opset."""

import inspect

import numpy as np
import onnx
import pytest
from onnx import helper

from tests.onnx.models import assert_agrees, ours, single, written
from tests.onnx.mutations import single_nodes
from tosakit.errors import Kind, UnusableError
from tosakit.onnx.registry import LOWERINGS, OLDEST_OPSET

DTYPES = {
    f"tensor({onnx.TensorProto.DataType.Name(number).lower()})": helper.tensor_dtype_to_np_dtype(
        number
    )
    for number in helper.get_all_tensor_dtypes()
    if number != onnx.TensorProto.STRING
}
NO_ONES = "BitCast", "MelWeightMatrix"
"""Ones of just any type make no sense as their inputs."""


def test_defaults_are_those_of_every_opset():
    different = set()
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain or schema.name not in LOWERINGS:
            continue
        oldest = onnx.defs.get_schema(schema.name, max(schema.since_version, OLDEST_OPSET))
        parameters = LOWERINGS[schema.name].signature.parameters
        for name, attribute in schema.attributes.items():
            if oldest.since_version != schema.since_version or name not in parameters:
                continue
            default = parameters[name].default
            if attribute.default_value.name and default not in (None, inspect.Parameter.empty):
                wanted = helper.get_attribute_value(attribute.default_value)
                if default != (wanted.decode() if type(wanted) is bytes else pytest.approx(wanted)):
                    different.add((schema.name, schema.since_version, name))
    assert different == {("GridSample", 16, "mode")}  # "bilinear" became "linear"


RARE = {name for name in DTYPES if "fnuz" in name or "uint64" in name or "bfloat" in name}


@pytest.mark.parametrize("names", [RARE, pytest.param({*DTYPES} - RARE, marks=pytest.mark.slow)])
def test_every_listed_type_runs_or_is_refused_as_unsupported(names):
    ran, blamed = 0, {}
    for case in single_nodes():
        for listed in sorted(names & case.types) if case.op_type not in NO_ONES else ():
            try:
                ours(*case.with_data(lambda x: np.ones(x.shape, DTYPES[listed])))  # noqa: B023
                ran += 1
            except UnusableError as error:
                if {each.kind for each in error.diagnostics} != {Kind.UNSUPPORTED}:
                    blamed[case.name, listed] = error.diagnostics[0].message
    assert blamed == {}
    assert ran > 150


@pytest.mark.parametrize("name", ["FLOAT8E4M3FNUZ", "FLOAT8E5M2FNUZ", "FLOAT8E4M3FN", "FLOAT8E5M2"])
def test_a_cast_to_a_tiny_float_and_back(name):
    to = getattr(onnx.TensorProto, name)
    model = written(f"g (float[5] x) => (y) {{ t = Cast<to = {to}>(x)  y = Cast<to = 1>(t) }}")
    assert_agrees(model, {"x": np.float32([1, 2.3, -7, 100, 1e9])}, rtol=0)


@pytest.mark.parametrize("opset", [10, 11, 13])
def test_clip_without_bounds_makes_infinities_finite(opset):
    assert_agrees(*single("Clip", np.float32([np.inf, 1, -np.inf]), opset=opset), rtol=0)
