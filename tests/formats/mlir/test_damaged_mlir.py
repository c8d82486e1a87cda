"""Damaged texts: never an internal error or a hang."""

import random
import re
import traceback
from collections import Counter

import pytest

import tosakit
from fuzz.targets import LIMITS, TARGETS
from tests.formats.mlir import test_old_forms, test_reader
from tests.robustness.test_damaged_files import damaged
from tosakit.formats import mlir
from tosakit.testgen.generator import Generator, SuiteOptions
from tosakit.versions import Version

TOKEN = re.compile(r'"[^"\n]*"|[%@#!^]?[A-Za-z_][\w.]*|%\w+|-?\d+(?:\.\d+)?|\s+|.')
EXTREMES = ["0", "-1", "?", "2147483648", "9223372036854775807", "1.0e99", "[]", "true", "index"]


def sound_texts(count):
    options = SuiteOptions(Version.V1_1, kinds=("positive", "graph"), small=True)
    generated = (mlir.to_text(test.example.graph) for test in Generator(options, 0).tests(count))
    texts = [test_reader.LOOP, test_reader.CONVERTED, test_reader.FOREIGN] * 4
    texts += [text for text, _ in test_old_forms.CASES.values()]
    return texts + [text for text in generated if len(text) < 8000]


def mutated(rng, text, donor):
    """With a token or a line replaced, in one place or in all. That gets further than a byte."""
    tokens, lines = TOKEN.findall(text), text.split("\n")
    harm = rng.random()
    if harm < 0.15:
        lines[rng.randrange(len(lines))] = rng.choice(["", *lines, *donor.split("\n")])
        return "\n".join(lines)
    at = rng.choice([at for at, each in enumerate(tokens) if each[-1].isalnum() or each[0] == '"'])
    old = tokens[at]
    alike = [x for x in TOKEN.findall(donor) if x[0] == old[0] or (x + old).isdigit()]
    new = rng.choice(alike if alike and harm < 0.7 else EXTREMES)
    if rng.random() < 0.5:
        return "".join(new if each == old else each for each in tokens)
    return "".join([*tokens[:at], new, *tokens[at + 1 :]])


@pytest.mark.parametrize(
    ("files", "seeds"), [(400, 15), pytest.param(10_000, 200, marks=pytest.mark.slow)]
)
def test_damaged_texts(tmp_path, monkeypatch, files, seeds):
    for variable, value in LIMITS.items():
        monkeypatch.setenv(variable, value)
    rng, texts, endings, faults = random.Random(0), sound_texts(seeds), Counter(), {}
    for number in range(files):
        text = mutated(rng, rng.choice(texts), rng.choice(texts))
        data = damaged(rng, rng.choice(texts).encode()) if number % 3 == 0 else text.encode()
        try:
            TARGETS["mlir"](data, tmp_path)
            endings["ran"] += 1
        except tosakit.TosaError as error:
            endings[error.diagnostics[0].kind] += 1
        except Exception:
            fault = traceback.format_exc(limit=-2)
            faults.setdefault(fault.rpartition("Error")[0], f"{fault}{data[:1500]}")
    assert not faults, "\n".join(faults.values())
    assert min(endings[each] for each in ("ran", "malformed", "invalid")) > files / 50
