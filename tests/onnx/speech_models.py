"""Two speech synthesisers whose output lengths depend on data, fetched from Hugging Face."""

import numpy as np

FILES = {
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


def download(name, folder):
    """The model's path. It is fetched unless the folder has it."""
    path = folder / name / FILES[name][1]
    if not path.exists():
        from huggingface_hub import hf_hub_download

        hf_hub_download(*FILES[name], local_dir=folder / name)
    return path


def piper_inputs(length):
    """Letters with a blank after each, between the marks of start and end. There is no noise."""
    ids = np.zeros((1, length), np.int64)
    ids[0, ::2] = np.random.default_rng(length).integers(14, 60, (length + 1) // 2)
    ids[0, [0, -1]] = 1, 2
    return {"input": ids, "input_lengths": np.int64([length]), "scales": np.float32([0, 1, 0])}


def kokoro_inputs(length):
    """Letters between two pads. A seeded style stands in for a voice file."""
    ids = np.random.default_rng(length).integers(43, 69, (1, length))
    ids[0, [0, -1]] = 0
    style = np.random.default_rng(0).normal(0, 0.02, (1, 256)).astype(np.float32)
    return {"input_ids": ids, "style": style, "speed": np.float32([1])}


INPUTS = {"piper": piper_inputs, "kokoro": kokoro_inputs}


def distance(result, expected):
    """The norm of the difference, as a share of the norm of what is expected."""
    assert result.shape == expected.shape
    return float(np.linalg.norm(result - expected) / np.linalg.norm(expected))
