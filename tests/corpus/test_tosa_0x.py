"""The tests of TOSA 0.23 to 0.90, from text and from binary, against each version's own model."""

import json
from collections import Counter

import numpy as np
import pytest

import tosakit
from tests.corpus.judging import refusal_fault, run_test
from tosakit.conformance import old_faults
from tosakit.conformance.descriptor import load_descriptor
from tosakit.formats.arrays import read_array
from tosakit.numerics.dtypes import DType

NOTES_OF_WRONG_RESULTS = {
    *("arithmetic-shift", "bias-dropped", "pool-divisor"),
    *("pad-value-ignored", "ties-away", "truncating-cast"),
}
# How many more tests than the corpus's index notes meet a fault in `old_faults`.
DEPARTURES = {
    "0.23": {"unpredictable": 7, "another result": 2},
    "0.30": {"unpredictable": 4},
    "0.40": {"unpredictable": 7},
    "0.50": {"unpredictable": 3},
    "0.60": {"unpredictable": 2},
    "0.70": {"unpredictable": 2},
    "0.80": {"accepted": 4},
    "0.90": {"accepted": 4},
}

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
    """How tosakit's outcome differs from the stored one, if it does. Each needs a known fault."""
    if test.expected_failure:
        fault = refusal_fault(test, graph)
        assert not fault or (fault == "accepted" and old_faults.was_wrongly_refused(graph)), fault
        return fault
    try:
        outputs = run_test(test, graph)
    except tosakit.UnpredictableError as error:
        assert old_faults.went_unchecked(graph, error), error
        return "unpredictable"
    assert test.expected_files
    for name, path in test.expected_files.items():
        if not agrees(outputs[name], read_array(path), graph.main.tensors[name].type.dtype):
            assert old_faults.known_fault(graph), f"{test.folder.name} gives another result"
            return "another result"
    return None


@pytest.mark.parametrize("form", ["test.json", "test.tosa"])
@pytest.mark.parametrize("version", DEPARTURES)
def test_every_test_passes(corpus_0x, version, form):
    root = corpus_0x / f"v{version}"
    index = json.loads((root / "index.json").read_text())
    assert len(index) > 400
    departures = Counter()
    for name, facts in index.items():
        graph = tosakit.load(root / name / form).graph
        how = departure(load_descriptor(root / name), graph)
        if NOTES_OF_WRONG_RESULTS & set(facts.get("notes", ())):
            assert how == "another result", f"{name} repeats its model's fault"
        elif how:
            departures[how] += 1
    assert departures == DEPARTURES[version]
