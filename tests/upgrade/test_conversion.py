"""Between 1.1, 1.0 and 0.80."""

from collections import Counter

import numpy as np
import pytest

import tosakit
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import find_tests, load_descriptor
from tosakit.errors import InvalidGraphError, UnusableError
from tosakit.formats.tosa import to_bytes
from tosakit.numerics.dtypes import DType
from tosakit.runtime.model import TosaModel
from tosakit.transform.builder import Builder
from tosakit.upgrade import convert, upgrade
from tosakit.versions import Version


def single(op, dtype, output=None, version=Version.V1_0, **attrs):
    builder = Builder(version)
    return builder.graph([builder.add(op, [builder.input(dtype, [2])], output, **attrs)])


def test_a_current_graph_is_not_upgraded():
    graph = single("ABS", DType.INT32)
    assert upgrade(graph) is graph


@pytest.mark.parametrize(
    ("graph", "version", "reason"),
    [
        (single("SIN", DType.FP32), "0.80", "SIN #0.*no such operator"),
        (single("CAST", DType.FP32, DType.FP8E4M3), "0.80", "CAST #0.*fp8e4m3"),
        (single("REDUCE_MAX", DType.FP32, axis=0, nan_mode="IGNORE"), "0.80", "REDUCE_MAX.*NaN"),
        (single("ABS", DType.INT64, version=Version.V1_1), "1.0", "ABS #0.*int64"),
        (
            single("CAST", DType.INT8, DType.INT32, Version.V1_1, input_unsigned=True),
            "1.0",
            "CAST #0.*unsigned",
        ),
        (single("ABS", DType.INT32), "0.70", r"writes TOSA 0\.80, 1\.0, 1\.1"),
    ],
    ids=range(6),
)
def test_what_the_target_cannot_express_is_refused(graph, version, reason, tmp_path):
    with pytest.raises(UnusableError, match=reason):
        tosakit.save(graph, tmp_path / "out.tosa", version)
    assert not list(tmp_path.iterdir())


def test_defaults_are_written_out():
    graph = tosakit.load(
        to_bytes(convert(single("REDUCE_MAX", DType.INT8, axis=0), Version.V1_0))
    ).graph
    assert graph.main.nodes[0].attrs == {"axis": 0, "nan_mode": "PROPAGATE"}


def test_0_80_needs_constant_arguments():
    builder = Builder()
    x, zero_point = builder.input(DType.INT8, [2]), builder.input(DType.INT8, [1], "zp")
    graph = builder.graph([builder.add("NEGATE", [x, zero_point, zero_point])])
    with pytest.raises(UnusableError, match=r"NEGATE #0.*input1_zp is an attribute.*'zp'"):
        convert(graph, Version.V0_80)


def test_an_invalid_graph_is_not_converted():
    builder = Builder()
    x = builder.input(DType.INT8, [2])
    with pytest.raises(InvalidGraphError):
        convert(builder.graph([builder.add("ABS", [x], x.type)]), Version.V1_1)


def run(graph, inputs):
    return tosakit.Session(graph, engine="reference").run(inputs)


@pytest.mark.parametrize(
    ("folder", "version", "least"), [("v1.0", Version.V0_80, 200), ("v1.1", Version.V1_0, 5)]
)
def test_going_back_changes_no_result(folder, version, least, corpus_1x):
    outcomes = Counter()
    for test in map(load_descriptor, find_tests(corpus_1x / folder)[::5]):
        if test.expected_failure:
            continue
        graph = tosakit.load(test.graph_path).graph
        try:
            older = tosakit.load(to_bytes(convert(graph, version))).graph
        except UnusableError as error:
            outcomes[error.diagnostics[0].rule] += 1
            continue
        assert older.version is version
        inputs = Case(test, TosaModel(graph)).inputs()
        for name, expected in run(graph, inputs).items():
            result = run(older, inputs)[name]
            np.testing.assert_array_equal(result.astype(float), expected.astype(float), test.path)
        outcomes["same"] += 1
    assert outcomes.keys() == {"same", "inexpressible"}
    assert outcomes["same"] >= least


@pytest.mark.parametrize("name", ["tflite_kws_int8", "et_unet_int8"])
def test_a_network_survives_the_way_to_0_80_and_back(name, shared_data):
    test = load_descriptor(shared_data / "networks" / name)
    graph = original = tosakit.load(test.graph_path).graph
    for version in (Version.V0_80, Version.V1_0):
        graph = tosakit.load(to_bytes(convert(graph, version))).graph
    inputs = Case(test, TosaModel(original)).inputs()
    np.testing.assert_equal(run(graph, inputs), run(original, inputs))
