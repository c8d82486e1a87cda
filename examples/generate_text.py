"""Continue a text with a decoder: `python generate_text.py FOLDER "Once upon a time"`.

FOLDER holds `model.onnx` and `tokenizer.json`. Needs the `tokenizers` package.
"""

import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import tosakit

folder, prompt = Path(sys.argv[1]), sys.argv[2]
tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
model = tosakit.load(folder / "model.onnx")
session = tosakit.Session(model)

# Each part of the cache is [batch, heads, length, width], and starts empty.
cache = {
    port.name: np.zeros((1, port.shape[1], 0, port.shape[3]), port.dtype)
    for port in model.inputs
    if port.name.startswith("past_key_values")
}
tokens = new = tokenizer.encode(prompt).ids
for _ in range(30):
    inputs = {
        "input_ids": [new],
        "attention_mask": [[1] * len(tokens)],
        "position_ids": [range(len(tokens) - len(new), len(tokens))],
    }
    logits, *present = session.run(inputs | cache).values()
    cache = dict(zip(cache, present, strict=True))
    new = [int(logits[0, -1].argmax())]
    tokens = tokens + new
print(tokenizer.decode(tokens))
