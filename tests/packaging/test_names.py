"""A name in the source leads to one place."""

import ast
from collections import defaultdict
from pathlib import Path

import tosakit
from tosakit.ops.definition import DEFINITIONS

SOURCE = Path(tosakit.__file__).parent


def test_no_class_name_is_defined_twice():
    places = defaultdict(list)
    for path in sorted(SOURCE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(f"{path.relative_to(SOURCE)}:{node.lineno}")
    assert len(places) > 100
    assert {name: found for name, found in places.items() if len(found) > 1} == {}


def test_searching_for_an_operators_name_finds_its_definition():
    text = "".join(path.read_text("utf-8") for path in (SOURCE / "ops").glob("*.py"))
    assert [name for name in DEFINITIONS if f'"{name}"' not in text] == []
