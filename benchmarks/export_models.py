"""Language and speech models as ONNX: `python benchmarks/export_models.py DIR [NAME...]`.

Needs torch, transformers, onnxscript, onnxruntime and gguf.
A model that DIR already has is left as it is.
"""

import shutil
import sys
from functools import partial
from pathlib import Path

import gguf
import onnx
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from torch.export import Dim

DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "Xenova/all-MiniLM-L6-v2"


class Decoder(torch.nn.Module):
    """One step of generation, with the KV cache as plain tensors."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, position_ids, past):
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        result = self.model(
            input_ids=input_ids,
            attention_mask=attention_mask,
            position_ids=position_ids,
            past_key_values=cache,
            use_cache=True,
        )
        layers = result.past_key_values.layers
        return result.logits, *(part for layer in layers for part in (layer.keys, layer.values))


def decoder(name, path, *, dynamo=True, attention="sdpa"):
    """With the names and the dynamic axes that Optimum gives a decoder."""
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation=attention
    )
    config = model.config
    heads = getattr(config, "num_key_value_heads", config.num_attention_heads)
    width = config.hidden_size // config.num_attention_heads
    parts = [f"{n}.{part}" for n in range(config.num_hidden_layers) for part in ("key", "value")]
    ids, mask = torch.ones(2, 3, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64)
    past = [torch.zeros(2, heads, 5, width) for _ in parts]
    arguments = ids, mask, torch.arange(5, 8).repeat(2, 1), past
    axes = {
        "input_ids": {0: "batch", 1: "length"},
        "attention_mask": {0: "batch", 1: "total_length"},
        "position_ids": {0: "batch", 1: "length"},
        **{f"past_key_values.{part}": {0: "batch", 2: "past_length"} for part in parts},
    }
    names = {
        "input_names": list(axes),
        "output_names": ["logits", *(f"present.{part}" for part in parts)],
    }
    if dynamo:
        each = list(axes.values())
        options = {"dynamic_shapes": (*each[:3], each[3:])}
    else:
        options = {"dynamic_axes": axes, "opset_version": 17}
    torch.onnx.export(Decoder(model).eval(), arguments, path, dynamo=dynamo, **names, **options)
    shutil.copy(hf_hub_download(name, "tokenizer.json"), path.with_name("tokenizer.json"))


class Whole(torch.nn.Module):
    """A model's first output, for inputs given in the order of `names`."""

    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)), return_dict=True)[0]


def whole(kind, name, inputs, path, **options):
    """`inputs` gives an example of each, and its axis of any length if it has one."""
    model = getattr(transformers, kind).from_pretrained(name, dtype=torch.float32, **options)
    model.config.use_cache = False
    examples = [example for example, _ in inputs.values()]
    shapes = [{axis: Dim.DYNAMIC} if axis else None for _, axis in inputs.values()]
    torch.onnx.export(
        Whole(model, list(inputs)).eval(),
        (examples,),
        path,
        dynamo=True,
        input_names=list(inputs),
        output_names=["output"],
        dynamic_shapes=(shapes,),
    )


def published(name, file, path):
    shutil.copy(hf_hub_download(name, file), path)
    shutil.copy(hf_hub_download(name, "tokenizer.json"), path.with_name("tokenizer.json"))


def four_bits(source, path, accuracy_level=None):
    """An exported decoder with MatMulNBits. At accuracy level 4 onnxruntime multiplies in int8."""
    model = onnx.load(exported(path.parents[1], source))
    weights = {each.name: each for each in model.graph.initializer}
    for node in list(model.graph.node):  # the quantiser would skip a head that is tied
        if node.op_type == "Transpose" and node.input[0] in weights:
            turned = onnx.numpy_helper.to_array(weights[node.input[0]]).T
            model.graph.initializer.append(onnx.numpy_helper.from_array(turned, node.output[0]))
            model.graph.node.remove(node)
    options = {"block_size": 32, "is_symmetric": True, "accuracy_level": accuracy_level}
    quantizer = MatMulNBitsQuantizer(model, **options)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path), use_external_data_format=True)


def as_gguf(name, kind, path):
    """A Llama for llama.cpp to be timed on. It has no tokenizer, and its heads are not permuted."""
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, parameter in model.named_parameters():
        own = kind if parameter.ndim == 2 else gguf.GGMLQuantizationType.F32
        data = gguf.quantize(parameter.detach().numpy(), own)
        writer.add_tensor(names.get_name(key, [".weight"]), data, raw_dtype=own)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tokens(count):
    return torch.ones(1, count, dtype=torch.int64), 1


MODELS = {
    "minilm": partial(published, MINILM, "onnx/model.onnx"),
    "minilm-int8": partial(published, MINILM, "onnx/model_quantized.onnx"),
    "distilgpt2": partial(decoder, DISTILGPT2),
    "smollm2": partial(decoder, SMOLLM2),
    "smollm2-int4": partial(four_bits, "smollm2"),
    "smollm2-int4-level4": partial(four_bits, "smollm2", accuracy_level=4),
    "distilgpt2-torchscript": partial(decoder, DISTILGPT2, dynamo=False, attention="eager"),
    "whisper-tiny": partial(
        whole,
        "WhisperForConditionalGeneration",
        "openai/whisper-tiny",
        {"input_features": (torch.zeros(1, 80, 3000), None), "decoder_input_ids": tokens(8)},
    ),
    "t5-small": partial(
        whole,
        "T5ForConditionalGeneration",
        "google-t5/t5-small",
        {"input_ids": tokens(32), "decoder_input_ids": tokens(8)},
        attn_implementation="eager",  # the default does not export
    ),
    "dinov2-small": partial(
        whole,
        "AutoModel",
        "facebook/dinov2-small",
        {"pixel_values": (torch.zeros(1, 3, 224, 224), None)},
    ),
    "wav2vec2-base": partial(
        whole,
        "Wav2Vec2ForCTC",
        "facebook/wav2vec2-base-960h",
        {"input_values": (torch.zeros(1, 16000), 1)},
    ),
}
TWINS = {
    "smollm2": partial(as_gguf, SMOLLM2, gguf.GGMLQuantizationType.F32),
    "smollm2-int4": partial(as_gguf, SMOLLM2, gguf.GGMLQuantizationType.Q4_0),
}


def exported(folder, key):
    path = Path(folder, key, "model.onnx")
    path.parent.mkdir(parents=True, exist_ok=True)
    for make, file in ((MODELS[key], path), (TWINS.get(key), path.with_suffix(".gguf"))):
        if make and not file.exists():
            make(file)
    return path


if __name__ == "__main__":
    for key in sys.argv[2:] or MODELS:
        exported(sys.argv[1], key)
