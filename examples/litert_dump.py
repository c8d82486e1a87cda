"""Dump what LiteRT's reference kernels compute for a TFLite model, for `tosakit diff`.

    python litert_dump.py MODEL.tflite INPUT.npy DIR

The result of the Nth operator goes to DIR/opN.npy. Needs the package `ai-edge-litert`.
"""

import sys
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

model, input_file, folder = sys.argv[1:]
interpreter = Interpreter(
    model,
    experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
    experimental_preserve_all_tensors=True,
)
interpreter.allocate_tensors()
(port,) = interpreter.get_input_details()
interpreter.set_tensor(port["index"], np.load(input_file).view(port["dtype"]))
interpreter.invoke()
Path(folder).mkdir(parents=True, exist_ok=True)
for number, operator in enumerate(interpreter._get_ops_details()):
    np.save(Path(folder, f"op{number}.npy"), interpreter.get_tensor(operator["outputs"][0]))
