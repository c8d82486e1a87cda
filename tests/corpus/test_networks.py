"""Real networks on the reference engine."""

import numpy as np
import pytest

import tosakit
from tests.corpus.judging import run_test
from tests.support.corpora import SHARED_DATA
from tosakit.conformance.descriptor import find_tests, load_descriptor

NETWORKS = [path.parent.name for path in find_tests(SHARED_DATA / "networks")]


@pytest.mark.parametrize("name", NETWORKS or ["absent"])
def test_network_gives_its_stored_result(shared_data, name):
    test = load_descriptor(shared_data / "networks" / name)
    (result,) = run_test(test, tosakit.load(test.graph_path).graph).values()
    golden = np.load(test.folder / "golden_0.npy")
    tolerance = 1e-5 * np.abs(golden).max() if golden.dtype.kind == "f" else 0
    assert result.dtype == golden.dtype
    np.testing.assert_allclose(result, golden, rtol=0, atol=tolerance)
