"""The tests of TOSA 0.23 to 0.90, from text and from binary, against each version's own model."""

import json

import numpy as np
import pytest

import tosakit
from tests.corpus.judging import refusal_fault, run_test
from tests.corpus.old_faults import Instead, known_fault
from tosakit.conformance.descriptor import load_descriptor
from tosakit.formats.arrays import read_array
from tosakit.numerics.dtypes import DType

VERSIONS = ["0.23", "0.30", "0.40", "0.50", "0.60", "0.70", "0.80", "0.90"]

# The old models worked in fp32, rounded narrow floats after every step and truncated bf16.
TOLERANCES = {DType.FP32: 1e-5, DType.FP16: 1e-2, DType.BF16: 2e-2}


def agrees(result, stored, dtype):
    stored = stored.reshape(result.shape)
    if not dtype.is_float:
        # Some models left values that are out of range in their int32 files.
        return np.array_equal(result, stored.astype(result.dtype))
    result, stored = result.astype(np.float64), stored.astype(np.float64)
    largest = np.abs(stored[np.isfinite(stored)]).max(initial=0)
    return np.allclose(result, stored, 0, TOLERANCES[dtype] * largest, equal_nan=True)


def departure(test, graph):
    """How tosakit's outcome differs from the stored one, if it does."""
    if test.expected_failure:
        fault = refusal_fault(test, graph)
        return Instead.ACCEPTS if fault == "accepted" else fault
    try:
        outputs = run_test(test, graph)
    except tosakit.UnpredictableError:
        return Instead.UNPREDICTABLE
    assert test.expected_files
    is_same = all(
        agrees(outputs[name], read_array(path), graph.main.tensors[name].type.dtype)
        for name, path in test.expected_files.items()
    )
    return None if is_same else Instead.OTHER_RESULT


@pytest.mark.parametrize("form", ["test.json", "test.tosa"])
@pytest.mark.parametrize("version", VERSIONS)
def test_every_test_passes(corpus_0x, version, form):
    root = corpus_0x / f"v{version}"
    index = json.loads((root / "index.json").read_text())
    assert len(index) > 400
    surprises = {}
    for name, facts in index.items():
        test, graph = load_descriptor(root / name), tosakit.load(root / name / form)
        expected, _reason = known_fault(version, test, graph, facts.get("notes", ())) or (None, "")
        if (actual := departure(test, graph)) != expected:
            surprises[name] = actual
    assert surprises == {}
