"""Real networks, fetched by name from Hugging Face. `python -m tests.onnx.real_models DIR`
makes them in a folder. They need torch, safetensors and huggingface_hub."""

import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np

from tests.onnx.models import quantize

RESNET = "timm/resnet18.a1_in1k"
MINILM = "Xenova/all-MiniLM-L6-v2"
IMAGE_SHAPE = (1, 3, 224, 224)


def image(seed):
    """Smooth patches of colour, which move a network as noise does not."""
    rng = np.random.default_rng(seed)
    layers = (
        np.kron(rng.normal(size=(1, 3, 224 // side, 224 // side)), np.ones((side, side)))
        for side in (56, 16, 4)
    )
    return (sum(layers) * 0.5).astype(np.float32)


def sentence(seed, length=128):
    """Token numbers, of which the last quarter is padding."""
    ids = np.random.default_rng(seed).integers(1000, 30000, (1, length))
    mask = (np.arange(length) < length * 3 // 4).astype(np.int64)[None]
    return {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": 0 * mask}


def export_resnet(path):
    """timm's weights in timm's network, built here because timm itself needs torchvision."""
    import torch
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torch.nn import functional

    weights = load_file(hf_hub_download(RESNET, "model.safetensors"))

    def unit(x, convolution, norm, stride):
        kernel = weights[f"{convolution}.weight"]
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{part}"] for part in parts))

    class ResNet(torch.nn.Module):
        def forward(self, x):
            x = functional.max_pool2d(unit(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
            for block in (f"layer{layer}.{number}" for layer in range(1, 5) for number in (0, 1)):
                shrinks = f"{block}.downsample.0.weight" in weights
                y = unit(x, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu()
                y = unit(y, f"{block}.conv2", f"{block}.bn2", 1)
                if shrinks:
                    x = unit(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
                x = (y + x).relu()
            pooled = functional.adaptive_avg_pool2d(x, 1).flatten(1)
            return functional.linear(pooled, weights["fc.weight"], weights["fc.bias"])

    names = {"input_names": ["image"], "output_names": ["logits"]}
    example = (torch.zeros(IMAGE_SHAPE),)
    torch.onnx.export(ResNet().eval(), example, path, opset_version=17, dynamo=False, **names)


def download_minilm(name, path):
    from huggingface_hub import hf_hub_download

    shutil.copy(hf_hub_download(MINILM, f"onnx/{name}"), path)


def quantize_resnet(path):
    samples = [{"image": image(seed)} for seed in range(8)]
    quantize(path.with_name("resnet18.onnx"), path, samples, per_channel=True)


def make(folder):
    """The paths of the models by name. Those that the folder lacks are made."""
    makers = {
        "resnet18": export_resnet,
        "resnet18-int8": quantize_resnet,
        "minilm": partial(download_minilm, "model.onnx"),
        "minilm-dynamic-int8": partial(download_minilm, "model_quantized.onnx"),
    }
    paths = {name: Path(folder, f"{name}.onnx") for name in makers}
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, maker in makers.items():
        if not paths[name].exists():
            maker(paths[name])
    return paths


if __name__ == "__main__":
    print(*make(sys.argv[1]).values(), sep="\n")
