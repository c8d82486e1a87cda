"""Judging the results of a TFLite model, and getting those of Arm's reference model."""

import json

import numpy as np

import tosakit
from tests.support import arm

FLOAT_TOLERANCE = 1e-4
"""As a share of the largest value."""


def assert_same(results, expected, what=""):
    """Integers bit for bit."""
    for result, wanted in zip(results, expected, strict=True):
        assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape), what
        if wanted.dtype.kind == "f":
            slack = FLOAT_TOLERANCE * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(result, wanted, rtol=0, atol=slack, err_msg=what)
        else:
            np.testing.assert_array_equal(result, wanted, what)


def on_arms_model(model, inputs, folder):
    """The outputs of the file that `save` writes, in the model's own types."""
    tosakit.save(model, folder / "model.tosa")
    _, given, finish = model.bind({x.name: y for x, y in zip(model.inputs, inputs, strict=True)})
    names = [port.name for port in model.outputs]
    files = {name: f"tensor_{at}.npy" for at, name in enumerate([*given, *names])}
    for name, array in given.items():
        np.save(folder / files[name], array)
    test = {"tosa_file": "model.tosa", "ifm_name": list(given), "ofm_name": names}
    test |= {f"{side}_file": [files[x] for x in test[f"{side}_name"]] for side in ("ifm", "ofm")}
    (folder / "desc.json").write_text(json.dumps(test))
    outcome = arm.run("tosa_reference_model", "--test_desc", folder / "desc.json", seconds=120)
    assert outcome.returncode == 0, f"{model.source}: {outcome.stdout} {outcome.stderr}"
    return finish({name: np.load(folder / files[name]) for name in names}).values()
