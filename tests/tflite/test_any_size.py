"""With dynamic dimensions, each operator gives what it gives when it is lowered for one size."""

import numpy as np
import pytest

import tosakit
from tests.tflite import arithmetic_cases, micro_cases, movement_cases  # noqa: F401 (makers)
from tests.tflite.cases import MAKERS, Case
from tosakit.errors import TosaError, UnusableError


def outcome(session, inputs):
    try:
        return list(session.run(inputs).values())
    except TosaError as error:
        return type(error)


def with_dynamic_inputs(case):
    for at in case.subgraph["inputs"]:
        tensor = case.subgraph["tensors"][at]
        tensor["shape_signature"] = [-1] * len(tensor["shape"])
    return tosakit.load(case.bytes())


def compared_at_other_sizes(case, engine):
    """Each size grows twice wherever it stands, so that the second call reuses a lowering."""
    model, inputs = with_dynamic_inputs(case), case.runs[0]
    general, static = (tosakit.Session(model, 1, each) for each in (engine, "reference"))
    for old in sorted({size for x in inputs for size in x.shape})[:3]:
        for more in (3, 14):
            given = [np.resize(x, [n + more * (n == old) for n in x.shape]) for x in inputs]
            results, expected = outcome(general, given), outcome(static, given)
            if not isinstance(expected, list):
                assert results is expected
                continue
            for result, wanted in zip(results, expected, strict=True):
                margin = 1e-4 if wanted.dtype.kind == "f" else 0
                np.testing.assert_allclose(result, wanted, margin, margin, strict=True)
            yield old


@pytest.mark.parametrize(
    ("engine", "every"),
    [
        ("auto", 11),
        pytest.param("auto", 1, marks=pytest.mark.slow),
        pytest.param("fast", 3, marks=pytest.mark.slow),
    ],
)
def test_operators_give_at_any_size_what_a_static_lowering_gives(engine, every):
    cases = [Case(name, form, 0) for name, form in sorted(MAKERS)[::every]]
    assert sum(len(list(compared_at_other_sizes(case, engine))) for case in cases) > len(cases)


@pytest.mark.parametrize("engine", ["reference", "fast"])
@pytest.mark.parametrize("name", ["SignalDelay", "SignalOverlapAdd"])
def test_state_of_one_size_is_not_used_at_another(name, engine):
    case = Case(name, "int16", 0)
    model, (x,) = with_dynamic_inputs(case), case.runs[0]
    more = np.resize(x, [len(x) + 3, *x.shape[1:]])
    session = tosakit.Session(model, 1, engine)
    session.run([x])
    with pytest.raises(UnusableError, match=r"from an earlier run.*reset the session"):
        session.run([more])
    session.reset()
    fresh = tosakit.Session(model, 1, "reference")
    for _ in range(2):
        np.testing.assert_equal(session.run([more]), fresh.run([more]))
