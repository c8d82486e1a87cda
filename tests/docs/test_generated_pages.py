"""The pages that are made from the operator definitions are current."""

from scripts.operator_docs import pages


def test_generated_pages_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert stale == [], "run scripts/operator_docs.py"
