"""`GraphBuilder`: making a graph in Python, an operator at a time."""

from tosakit.building.graph_builder import GraphBuilder
from tosakit.building.scope import GraphValue

__all__ = ["GraphBuilder", "GraphValue"]
