"""The symbolic package serves every importer, so it needs none of their libraries."""

import subprocess
import sys

PROGRAM = """
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys(["onnx", "onnxruntime", "google"]))  # importing these now fails
from tosakit import symbolic
for module in pkgutil.iter_modules(symbolic.__path__, "tosakit.symbolic."):
    importlib.import_module(module.name)
print((7 - symbolic.constant([2]) * 3).ints())
"""


def test_it_works_without_the_onnx_extra():
    outcome = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert (outcome.stdout, outcome.stderr) == ("[1]\n", "")
