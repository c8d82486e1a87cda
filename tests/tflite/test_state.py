"""Control flow, variables and custom operators."""

import pickle

import numpy as np
import pytest

import tosakit
from tests.support.tflite_models import ModelBuilder
from tests.support.tflite_results import assert_same, on_arms_model
from tests.tflite import samples
from tests.tflite.test_operators import compare
from tosakit import UnusableError

ONES = np.ones(3, "float32")


@pytest.mark.parametrize("engine", ["reference", "fast"])
@pytest.mark.parametrize("match", ["litert", "micro"])
def test_variables_last_between_runs_and_change_within_control_flow(match, engine):
    runs = [
        [np.array([flag]), np.int32([turns])] for flag, turns in ((True, 2), (False, 0), (True, 3))
    ]
    assert compare(samples.counter().bytes(), runs, match, engine)


def test_a_session_shows_and_takes_its_variables():
    model, inputs = tosakit.load(samples.counter().bytes()), [[False], [2]]
    session = tosakit.Session(model)
    assert session.variables["total"].tolist() == [1, 2, 3]
    session.run(inputs)
    twin = pickle.loads(pickle.dumps(session))
    assert twin.variables["total"].tolist() == [3, 4, 5]
    restarted = tosakit.Session(model, variables={"total": ONES * 10})
    assert next(iter(restarted.run(inputs).values())).tolist() == [12, 12, 12]


def test_a_written_file_keeps_its_state(tmp_path):
    tosakit.save(tosakit.load(samples.accumulator().bytes()), tmp_path / "g.tosa")
    session = tosakit.Session(tosakit.load(tmp_path / "g.tosa"))
    assert [session.run([ONES])["sum"][0] for _ in range(3)] == [2, 3, 4]


def test_arms_model_takes_variables(arm_tools, tmp_path):
    results = on_arms_model(tosakit.load(samples.accumulator().bytes()), [ONES], tmp_path)
    assert_same(results, [np.float32([2, 3, 4])])


def test_a_loop_whose_tensors_grow_is_unrolled():
    data = samples.growing_loop().bytes()
    assert tosakit.load(data).outputs[0].shape == (24,)
    assert compare(data, [[np.float32([1, 2, 3])]], "litert")


def test_a_composite_is_its_decomposition():
    (result,) = tosakit.Session(tosakit.load(samples.composite().bytes())).run([ONES]).values()
    assert result.tolist() == [-1, -1, -1]


@pytest.mark.parametrize("engine", ["reference", "fast"])
def test_a_custom_operator_gets_the_models_own_types(engine):
    model, seen = tosakit.load(samples.with_custom().bytes()), []
    assert "Halve" in model.notices[0] and "--entry before-custom" in model.notices[0]

    def halve(inputs, options):
        seen.append((inputs[0].dtype, options))
        return inputs[0] // 2

    outputs = tosakit.Session(model, engine=engine, custom={"Halve": halve}).run([[0, 100, 255]])
    assert_same(outputs.values(), [np.uint8([127, 50, 0])])
    assert seen == [(np.uint8, b"options")]


def test_a_custom_operator_without_a_function_is_named(tmp_path):
    model = tosakit.load(samples.with_custom().bytes())
    tosakit.save(model, tmp_path / "g.tosa")
    for each in (model, tosakit.load(tmp_path / "g.tosa")):
        with pytest.raises(UnusableError, match="tflite::Halve"):
            tosakit.Session(each).run([[0, 1, 2]])


def test_running_up_to_a_custom_operator():
    model = tosakit.load(samples.with_custom().bytes(), entry="before-custom")
    assert not model.notices
    assert tosakit.Session(model).run([[0, 100, 255]])["reversed"].tolist() == [255, 100, 0]


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"cycles_max": 3}, "one run in 3"), ({}, "one run in 2"), ({"cycles_max": -1}, "is -1")],
)
def test_a_circular_buffer_must_run_every_time(settings, words):
    flexbuffers = pytest.importorskip("flatbuffers.flexbuffers")
    model = ModelBuilder()
    x, y = model.input("int8", [1, 1, 1, 2]), model.output("int8", [1, 4, 1, 2], is_variable=True)
    fields = {"custom_options": bytes(flexbuffers.Dumps(settings))}
    model.operator("CIRCULAR_BUFFER", [x], [y], fields)
    with pytest.raises(UnusableError, match=words):
        tosakit.load(model.bytes())


@pytest.mark.parametrize("count", [10, 300])
def test_detection_gets_its_shapes_from_its_options(count):
    flexbuffers = pytest.importorskip("flatbuffers.flexbuffers")
    options = {"max_detections": count, "max_classes_per_detection": 2, "nms_iou_threshold": 0.5}
    model = tosakit.load(samples.detector(bytes(flexbuffers.Dumps(options))).bytes())
    boxes = 2 * count
    assert [x.shape for x in model.outputs] == [(1, boxes, 4), (1, boxes), (1, boxes), (1,)]
