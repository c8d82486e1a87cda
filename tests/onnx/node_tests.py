"""The test cases that the onnx package ships."""

from pathlib import Path

import onnx
from onnx import numpy_helper

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"


def names(suite="node"):
    return sorted(each.name.removeprefix("test_") for each in (DATA / suite).iterdir())


def model_path(name, suite="node"):
    return DATA / suite / f"test_{name}" / "model.onnx"


def stored(name, side, suite="node"):
    """The arrays of the side `input` or `output`."""
    files = (DATA / suite / f"test_{name}" / "test_data_set_0").glob(f"{side}_*.pb")
    ordered = sorted(files, key=lambda file: int(file.stem.rpartition("_")[2]))
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in ordered]


def stored_inputs(name, graph, suite="node"):
    required = [port.name for port in graph.inputs if not port.optional]
    return dict(zip(required, stored(name, "input", suite), strict=True))
