"""MkDocs builds the manual, with every public name and nothing from other hosts."""

import re
import subprocess
import sys

import pytest

import tosakit
from tests.support.corpora import ROOT

PUBLIC = [name for name in tosakit.__all__ if name != "compat"]
PUBLIC += [f"compat.{name}" for name in tosakit.compat.__all__]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("mkdocstrings")
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    subprocess.run(command, cwd=ROOT, check=True)
    return folder


def test_the_site_has_every_signature_and_loads_nothing_from_other_hosts(site):
    signatures = (site / "reference" / "api.html").read_text("utf-8")
    wanted = [*PUBLIC, "Session.run", "GraphBuilder.conv2d"]
    assert [name for name in wanted if f'id="tosakit.{name}"' not in signatures] == []

    remote = re.compile(r"""(?:\bsrc=|<link[^>]*href=|url\(|@import )["']?(?:https?:)?//""")
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert [file.name for file in files if remote.search(file.read_text("utf-8"))] == []


def test_the_manual_says_which_names_are_public():
    page = (ROOT / "docs" / "reference" / "python.md").read_text("utf-8")
    section = page.split("## What is public")[1].split("\n## ")[0]
    assert [name for name in PUBLIC if f"`{name}`" not in section] == []
