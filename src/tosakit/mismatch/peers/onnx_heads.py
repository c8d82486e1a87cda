"""An ONNX model that ends at other tensors."""

from collections.abc import Sequence

import onnx

from tosakit.files import read_bytes
from tosakit.onnx.importer import OnnxImporter


def head(importer: OnnxImporter, path: str, outputs: Sequence[str]) -> bytes:
    """With only the nodes that these outputs need. External data stays where it is."""
    model = onnx.ModelProto()
    model.ParseFromString(
        importer.from_text.SerializeToString() if importer.from_text else read_bytes(path)
    )
    graph, needed, unneeded = model.graph, set(outputs), set[str]()
    for node in reversed(importer.model.main.nodes):
        if needed.isdisjoint(node.outputs):
            unneeded.update(filter(None, node.outputs))
        else:
            needed.update(filter(None, node.reads))
    for position in reversed(range(len(graph.node))):
        if not unneeded.isdisjoint(graph.node[position].output):
            del graph.node[position]
    declared = {each.name: each for each in graph.output}
    ports = [declared.get(name) or onnx.ValueInfoProto(name=name) for name in outputs]
    graph.ClearField("output")
    graph.output.extend(ports)
    return bytes(model.SerializeToString())
