"""The manual's `console` and `python` examples run, in order, beside a copy of examples/."""

import doctest
import re
import shlex
import shutil

import pytest

from tests.support.corpora import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RELEASED = sorted((ROOT / "tests" / "docs" / "released").iterdir())
EXAMPLE = re.compile(r"^```(console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)")


def text_of(page):
    return page.read_text("utf-8")


def run_console(cli, transcript):
    for entry in re.split(r"^\$ ", transcript.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        line, _, expected = entry.partition("\n")
        program, *arguments = shlex.split(line.removeprefix("python bootstrap.py "))
        assert program == "tosakit"
        outcome = cli(*arguments)
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        shown = outcome.out or outcome.err
        assert doctest.OutputChecker().check_output(expected, shown, flags), f"{line}\n{shown}"


@pytest.mark.parametrize(
    "page", [p for p in PAGES + RELEASED if EXAMPLE.search(text_of(p))], ids=lambda p: p.name
)
def test_examples_run(cli, page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, example in EXAMPLE.findall(text_of(page)):
        if language == "python":
            exec(example, names)
        else:
            run_console(cli, example)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in LINK.findall(text_of(page)):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [path for path in paths if path not in text_of(PAGES[0])] == []
