"""The pages and methods that are made from the operator definitions are current."""

from scripts import builder_methods
from scripts.operator_docs import pages


def test_generated_pages_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert stale == [], "run scripts/operator_docs.py"


def test_the_builders_methods_are_current():
    is_current = builder_methods.PATH.read_text("utf-8") == builder_methods.source()
    assert is_current, "run scripts/builder_methods.py"
