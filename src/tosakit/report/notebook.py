"""How a graph shows itself in a notebook."""

from tosakit.errors import TosaError
from tosakit.report.rendering import render
from tosakit.runtime.model import Model
from tosakit.runtime.operators import operator_facts

_MOST_ROWS = 200


def graph_html(model: Model) -> str:
    """A fragment with the inputs, the outputs and the first operators."""
    try:
        rows, obstacle = operator_facts(model.graph), ""
    except TosaError as error:  # such as a dynamic input of an ONNX model
        rows, obstacle = [], str(error)
    values = {"rows": rows[:_MOST_ROWS], "count": len(rows), "obstacle": obstacle}
    return "".join(render("tosakit.report", "graph.html", model=model, **values))
