"""A large model is read into memory of another kind, which every format must take."""

import pickle

import numpy as np
import onnx

import tosakit
from tests.onnx.models import Fixed, floats, single
from tosakit import files


def saved_forms(folder):
    weights = floats(300, 300)
    model, inputs = single("MatMul", floats(2, 300), Fixed(weights))
    onnx.save(model, folder / "whole.onnx")
    for suffix in ("tosa", "json", "mlir"):
        tosakit.save(tosakit.load(folder / "whole.onnx"), folder / f"graph.{suffix}")
    onnx.save(model, folder / "apart.onnx", save_as_external_data=True, location="weights")
    return inputs, inputs["x0"] @ weights


def test_a_large_file_may_change_once_it_is_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_LARGE_BYTES", 1)
    inputs, expected = saved_forms(tmp_path)
    models = [tosakit.load(path) for path in tmp_path.glob("*.*")]
    for path in tmp_path.iterdir():
        with path.open("r+b") as file:
            file.write(bytes(path.stat().st_size))
    assert len(models) == 5
    for model in (*models, *map(pickle.loads, map(pickle.dumps, models))):
        (result,) = tosakit.Session(model).run(inputs).values()
        np.testing.assert_allclose(result, expected, atol=1e-3)
