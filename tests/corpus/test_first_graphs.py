"""Four of Arm's conformance tests, through the command line, on both engines."""

import numpy as np
import pytest

PREFIXES = ["conv2d_1x1", "depthwise_conv2d_5x5", "transpose_conv2d_2x2", "transpose_conv2d_5x5"]


@pytest.mark.parametrize("engine", ["reference", "fast"])
@pytest.mark.parametrize("form", ["test.json", "test.tosa"])
@pytest.mark.parametrize("prefix", PREFIXES)
def test_graph_gives_its_stored_result(shared_data, cli, tmp_path, prefix, form, engine):
    (folder,) = (shared_data / "first-graphs").glob(f"{prefix}_*")
    given = folder / "input-0.npy"
    outcome = cli("run", folder / form, "-i", given, "-o", tmp_path, "--engine", engine)
    assert outcome.status == 0, outcome.err
    result, stored = np.load(tmp_path / "result-0.npy"), np.load(folder / "expected-result-0.npy")
    tolerance = 1e-5 * np.abs(stored).max() if stored.dtype.kind == "f" else 0
    assert result.dtype == stored.dtype
    np.testing.assert_allclose(result, stored, rtol=0, atol=tolerance)
