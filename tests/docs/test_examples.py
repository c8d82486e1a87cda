"""The manual's `console` and `python` examples run, in order, beside a copy of examples/."""

import doctest
import os
import re
import shlex
import shutil
import sysconfig

import pytest

from tests.support.corpora import ROOT
from tosakit.cli.main import tosakit as commands

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RELEASED = sorted((ROOT / "tests" / "docs" / "released").iterdir())
EXAMPLE = re.compile(r"^```(console|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SKETCH = re.compile(r"^```(?:sh|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)")
# The public networks that the manual has the reader download, and their folders in the shared data.
NETWORKS = {
    "pretrainedResnet.tflite": "tflite_resnet8_fp32",
    "pretrainedResnet_quant.tflite": "tflite_resnet8_int8",
    "ad01_int8.tflite": "tflite_ad01_int8",
}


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


def run_examples(cli, examples):
    names = {}
    for language, example in examples:
        if language == "python":
            exec(example, names)
        else:
            run_console(cli, example)


def examples_of(page, on_networks=False):
    examples = EXAMPLE.findall(text_of(page))
    return [each for each in examples if any(name in each[1] for name in NETWORKS) == on_networks]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """The reader's working directory, with tosakit's programs on the PATH."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    return tmp_path


@pytest.mark.parametrize(
    "page", [p for p in PAGES + RELEASED if examples_of(p)], ids=lambda page: page.name
)
def test_examples_run(cli, page, clone):
    run_examples(cli, examples_of(page))


@pytest.mark.parametrize(
    "example",
    [
        pytest.param(example, id=f"{page.name}-{number}")
        for page in PAGES
        for number, example in enumerate(examples_of(page, on_networks=True))
    ],
)
def test_examples_on_real_networks_run(cli, example, clone, shared_data):
    if "--peer" in example[1]:
        pytest.importorskip("ai_edge_litert")
    for name, folder in NETWORKS.items():
        shutil.copy(shared_data / "networks" / folder / "model.tflite", clone / name)
    run_examples(cli, [example])


def test_the_other_examples_use_commands_and_options_that_exist():
    scripts = "".join(script for page in PAGES for script in SKETCH.findall(text_of(page)))
    lines = re.findall(
        r"^(?:\$ |python bootstrap.py )?tosakit (.*)", scripts.replace("\\\n", ""), re.M
    )
    assert lines
    for line in lines:
        name, *words = shlex.split(line, comments=True)
        known = {flag for each in commands.get_command(None, name).params for flag in each.opts}
        assert {word for word in words if word.startswith("-")} <= known, line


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
