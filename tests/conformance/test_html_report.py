"""The HTML page, in Chromium."""

import json
import os
import re
import shutil
import subprocess
from html import unescape
from pathlib import Path

import numpy as np
import pytest

from tests.conformance.suites import write_test
from tests.support.graphs import case, fed
from tosakit.judge.heat_map import LEVELS, heat_map

NAME = "<img src=x onerror=document.title=1>\"'&amp;"


def observe(chromium, page, scratch):
    """What `probe.html` sees as it uses the page in a frame."""
    shutil.copy(Path(__file__).with_name("probe.html"), page.parent)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={scratch}"]
    probe = (page.parent / "probe.html").as_uri()
    dom = subprocess.run([*command, probe], capture_output=True, text=True, timeout=120).stdout
    return json.loads(unescape(re.search(r"<output>(.+)</output>", dom)[1]))


@pytest.fixture
def chromium():
    return shutil.which("chromium") or pytest.skip("chromium is not installed")


def test_the_page_filters_and_explains_failures(chromium, cli, tmp_path):
    suite, page = tmp_path / "suite", tmp_path / "report.html"
    write_test(suite / "add_right")
    write_test(suite / "abs_right", case("ABS", [fed("fp16", [-1])], "fp16"))
    stored = write_test(suite / NAME) / "expected-result-0.npy"
    np.save(stored, np.load(stored) + (np.arange(12).reshape(3, 4) == 6).astype(np.int32))
    assert cli("test", suite, "-j", 1, "--html", page).status == 1

    seen = observe(chromium, page, tmp_path / "profile")

    assert seen["title"] == "TOSA conformance: 1 of 3 failed"
    assert seen["matrix"] == [["", "int32", "fp16"], ["ADD", "1/2", ""], ["ABS", "", "1"]]
    assert seen["all"] == seen["cleared"] == [NAME, "abs_right", "add_right"]
    assert seen["searched"] == ["abs_right"]
    assert seen["inCell"] == [NAME, "add_right"]
    assert seen["passedInCell"] == ["add_right"]
    for part in ("[1, 2]", "= ADD(input-0, input-1)", "tosakit test "):
        assert part in seen["failure"]
    assert seen["heatMap"] == [LEVELS[-1 if place == 6 else 0][0] for place in range(12)]
    assert (seen["images"], seen["fetched"]) == (1, 0)


@pytest.mark.parametrize(
    ("shape", "cells", "caption"),
    [
        ((), (1, 1), "one element"),
        ((1, 5, 7, 64), (5, 7), "down: axis 1; across: axis 2; worst over axis 3"),
        ((9, 2, 30), (9, 30), "down: axis 0; across: axis 2; worst over axis 1"),
        ((1000,), (1, 125), "across: axis 0; 8 columns to a cell"),
    ],
)
def test_a_heat_map_folds_any_shape_into_a_plane(shape, cells, caption):
    folded = heat_map(np.zeros(shape))
    assert ((folded["rows"], folded["columns"]), folded["caption"]) == (cells, caption)
