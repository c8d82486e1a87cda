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
    declared = getattr(onnx.load(model_path(name, suite)).graph, side)
    optional = {at for at, each in enumerate(declared) if each.type.HasField("optional_type")}
    return [
        numpy_helper.to_optional(onnx.OptionalProto.FromString(file.read_bytes()))
        if at in optional
        else numpy_helper.to_array(onnx.load_tensor(file))
        for at, file in enumerate(ordered)
    ]


def stored_inputs(name, suite="node"):
    graph = onnx.load(model_path(name, suite)).graph
    constants = {each.name for each in graph.initializer}
    wanted = [each.name for each in graph.input if each.name not in constants]
    given = zip(wanted, stored(name, "input", suite), strict=True)
    return {key: x for key, x in given if x is not None}
