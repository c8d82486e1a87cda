"""A graph and its overlays as one file, which Model Explorer opens without an adapter."""

import re
from collections.abc import Sequence

from tosakit.viewing.drawing import Drawing, Json
from tosakit.viewing.overlays import Mark, Overlay


def document(label: str, drawings: Sequence[Drawing], overlays: Sequence[Overlay]) -> Json:
    """The format has no place for overlays, so the first one's colours become the nodes' own."""
    marks = overlays[0].marks if overlays else {}
    return {"label": label, "graphs": [_painted(it, marks.get(it.name, {})) for it in drawings]}


def _painted(drawing: Drawing, marks: dict[str, Mark]) -> Json:
    nodes, groups = [], dict[str, Mark]()
    for node in drawing.nodes:
        mark, group = marks.get(node["id"]), node["namespace"]
        nodes.append({**node, "style": {"backgroundColor": mark.colour}} if mark else node)
        if mark and group:
            groups[group] = max(groups.get(group, mark), mark, key=lambda each: each.heat)
    configs = [
        {"namespaceRegex": f"^{re.escape(group)}$", "backgroundColor": mark.colour}
        for group, mark in groups.items()
    ]
    return {**drawing.to_json(), "nodes": nodes, "groupNodeConfigs": configs}
