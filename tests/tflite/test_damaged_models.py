"""Damaged models end in one of our own errors or in a result, never in a crash or a hang."""

import copy
import faulthandler
import random
import traceback
from collections import Counter

import pytest

import tosakit
from fuzz import targets
from tests.robustness.test_damaged_files import HANG_SECONDS, damaged
from tests.tflite import arithmetic_cases, micro_cases, movement_cases, samples  # noqa: F401
from tests.tflite.cases import MAKERS, Case
from tosakit.tflite import layout

_UNSIGNED = {"version", "buffer", "opcode_index", "tensor", "subgraph"}
_NUMBERS = (0, 1, -1, 2, 3, 5, 127, 1 << 20, (1 << 31) - 1)
_REALS = (0.0, -1.0, 1e-30, 1e-9, 1e4, 1e30, float("inf"), float("nan"))
_TYPES = [
    *layout.MODEL.fields["subgraphs"].element.fields["tensors"].element.fields["type"].numbers
]


def sound_models(step):
    own = (
        *(samples.counter(), samples.growing_loop(), samples.classifier(), samples.with_custom()),
        *(samples.two_signatures(), samples.sparse_layer("int8", 4), samples.composite()),
        *(samples.narrow_layer("INT4", "int8"), samples.detector(b"\x01\x24\x01")),
    )
    return [*own * (4 // step + 1), *(Case(*each, 0) for each in list(MAKERS)[::step])]


def places(value):
    """Each container within a document, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], tuple):
            value[key] = list(value[key])
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutated(rng, model):
    """Still a sound FlatBuffer, so that the damage gets past the reader to the lowerings."""
    twin = copy.copy(model)
    twin.document = copy.deepcopy(model.document)
    for _ in range(rng.choice([1, 1, 2, 3])):
        owner, key = rng.choice(list(places(twin.document)))
        value = owner[key]
        if key == "type":
            owner[key] = rng.choice(_TYPES)
        elif key in ("code", "old_code"):
            owner.update(code=rng.randrange(162), old_code=0)
        elif isinstance(value, bytes):
            owner[key] = damaged(rng, value)
        elif isinstance(value, float):
            owner[key] = rng.choice(_REALS)
        elif isinstance(value, int) and (isinstance(key, int) or key in owner.keys() - _UNSIGNED):
            owner[key] = rng.choice([*_NUMBERS, max(value - 1, 0)])
        elif isinstance(value, list) and value and rng.random() < 0.5:
            value.append(value[0])
        elif not str(key).endswith("_type"):
            del owner[key]
    return twin.bytes()


@pytest.mark.parametrize(
    ("count", "step"), [(400, 5), pytest.param(10_000, 1, marks=pytest.mark.slow)]
)
def test_damaged_models(tmp_path, monkeypatch, count, step):
    for name, value in targets.LIMITS.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TOSAKIT_MAX_TENSOR_BYTES", str(1 << 22))
    rng, models, endings, faults = random.Random(0), sound_models(step), Counter(), {}
    for number in range(count):
        model = rng.choice(models)
        data = damaged(rng, model.bytes()) if number % 3 == 0 else mutated(rng, model)
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True, file=2)
        try:
            targets.tflite(data, tmp_path)
            endings["result"] += 1
        except tosakit.TosaError:
            endings["error"] += 1
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [f"{x.name}:{x.lineno}" for x in frames if "tosakit" in x.filename][-4:]
            faults[" ".join(ours)] = number, repr(error)
        finally:
            faulthandler.cancel_dump_traceback_later()
    assert not faults, "\n".join(map(str, faults.items()))
    assert min(endings["result"], endings["error"]) > count / 10, endings
