"""Other runtimes, which `diff --peer` runs by itself. A peer is a row here, and a driver."""

from typing import NamedTuple


class Peer(NamedTuple):
    package: str
    """What to install."""
    modules: tuple[str, ...]
    format: str | None = None
    """The one that it reads. With none, it is given the TOSA graph of any model."""


PEERS = {
    "litert": Peer("ai-edge-litert", ("ai_edge_litert",), "tflite"),
    "xnnpack": Peer("ai-edge-litert", ("ai_edge_litert",), "tflite"),
    "micro": Peer("tflite-micro", ("tflite_micro",), "tflite"),
    "onnxruntime": Peer("onnxruntime", ("onnxruntime",), "onnx"),
    "arm": Peer("tosa-tools", ("tosa_tools",)),
    "iree": Peer("iree-base-compiler iree-base-runtime", ("iree", "iree.compiler", "iree.runtime")),
}
