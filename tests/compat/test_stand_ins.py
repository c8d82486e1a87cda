"""The stand-ins, beside the tools that they stand in for."""

import json
import sys

import ml_dtypes
import numpy as np
import pytest

from tests.support.command import invoke
from tests.support.graphs import case, fed, running_total
from tests.validate.breaches import DYNAMIC, conv
from tosakit import compat
from tosakit.compat.command import main
from tosakit.formats import tosa


@pytest.fixture
def stand_in(capsys):
    return lambda *arguments: invoke(main, arguments, capsys)


@pytest.mark.parametrize(
    ("source", "target", "given"),
    [
        ("int8", "int16", np.array([-3, 4], np.int8)),
        ("bf16", "fp8e4m3", np.array([1.5, -2], ml_dtypes.bfloat16).view(np.uint16)),
        ("fp8e5m2", "bf16", np.array([1.5, -2], ml_dtypes.float8_e5m2).view(np.uint8)),
        ("fp16", "fp32", np.array([0.1, 7], np.float16)),
    ],
)
def test_call_gives_what_arms_gives(arm_tools, source, target, given):
    from tosa_tools import tosa_reference_model

    binary = tosa.to_bytes(case("CAST", [f"{source}[2]"], target).graph)
    keywords = {
        "verbosity": "NONE",
        "initialize_variable_tensor_from_numpy": True,
        "debug_mode": None,
    }
    (theirs,), their_status = tosa_reference_model.run(binary, [given], **keywords)
    (ours,), status = compat.run(binary, [given], **keywords)
    assert (status.name, status.value) == (their_status.name, their_status.value)
    assert (ours.dtype, ours.shape, ours.tobytes()) == (
        theirs.dtype,
        theirs.shape,
        theirs.tobytes(),
    )


def test_members_equal_arms(arm_tools):
    from tosa_tools import tosa_reference_model as arms

    for ours in compat.GraphStatus:
        for name, theirs in arms.GraphStatus.__members__.items():
            assert (ours == theirs, ours != theirs) == (ours.name == name, ours.name != name)
    assert compat.GraphStatus.TOSA_VALID != arms.ThreadingPolicy.AUTOMATIC
    assert {0: "found"}[compat.GraphStatus.TOSA_VALID] == "found"


def test_the_module_can_take_the_place_of_arms_as_executorch_calls_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tosa_reference_model", compat)
    import tosa_reference_model as reference_model

    keywords = {"verbosity": "MED", "initialize_variable_tensor_from_numpy": True}
    binary, x = tosa.to_bytes(case("ABS", ["fp32[2]"], "fp32").graph), np.float32([[-1], [2]])
    outputs, status = reference_model.run(binary, [x[:, 0]], debug_mode=None, **keywords)
    assert status == reference_model.GraphStatus.TOSA_VALID and outputs[0].tolist() == [1, 2]


def test_call_takes_inputs_in_the_graphs_order():
    binary = tosa.to_bytes(case("SUB", [fed("int32", [0]), fed("int32", [0])], "int32").graph)
    outputs, status = compat.run(binary, [np.array([5], np.int32), np.array([3], np.int32)])
    assert (outputs[0].tolist(), status) == ([2], compat.GraphStatus.TOSA_VALID)


@pytest.mark.parametrize(
    ("broken", "status", "says"),
    [
        (DYNAMIC["overflow"].case, compat.GraphStatus.TOSA_UNPREDICTABLE, "[overflow]"),
        (conv(stride=[0, 1]), compat.GraphStatus.TOSA_ERROR, "[stride]"),
    ],
)
def test_call_logs_why_a_graph_is_not_valid(tmp_path, broken, status, says):
    log = tmp_path / "log.txt"
    inputs = list(broken.inputs.values())
    assert compat.run(tosa.to_bytes(broken.graph), inputs, debug_filename=str(log)) == ([], status)
    assert says in log.read_text()


@pytest.mark.parametrize(
    ("inputs", "keywords"),
    [([], {}), ([np.zeros(3, np.int8)], {}), ([np.zeros(2, np.int8)], {"verbosity": "LOUD"})],
)
def test_call_raises_value_error_like_arms(inputs, keywords):
    with pytest.raises(ValueError, match="malformed"):
        compat.run(tosa.to_bytes(case("IDENTITY", ["int8[2]"], "int8").graph), inputs, **keywords)


@pytest.mark.parametrize(
    "pattern",
    [
        "clamp/clamp_[0-9]*_i8*",
        "transpose/transpose_[0-9]*_bf16*",
        "*/*_[0-9]*_f8e5m2_axis[0-9]",
        "add/add_REQUIRE_overflow",
        "conv2d/conv2d_LEVEL_stride8193",
        "add/add_BADTYPE_i8",
    ],
)
def test_command_gives_arms_status_and_files(corpus_1x, arm_tools, stand_in, tmp_path, pattern):
    descriptor = min((corpus_1x / "v1.0").glob(pattern)) / "desc.json"
    flags = ["--test_desc", descriptor, "--tosa_level=EIGHTK", "--operator_fbs", arm_tools.SCHEMA]
    folders = [tmp_path / name for name in ("ours", "theirs")]
    for folder in folders:
        folder.mkdir()
    status = stand_in(*flags, "--output_dir", folders[0]).status
    assert (
        status
        == arm_tools.run("tosa_reference_model", *flags, "--output_dir", folders[1]).returncode
    )
    ours, theirs = (
        {path.name: (np.load(path).dtype, np.load(path).tobytes()) for path in folder.iterdir()}
        for folder in folders
    )
    assert ours == theirs and bool(ours) == (status == 0)


@pytest.fixture
def stateful(tmp_path):
    """The flags that run a graph with a variable, without a descriptor."""
    tosa.write(running_total(), tmp_path / "graph.tosa")
    np.save(tmp_path / "x.npy", np.ones(1, np.float32))
    return [
        *("--flatbuffer_dir", tmp_path, "--output_dir", tmp_path, "--tosa_file", "graph.tosa"),
        *("--ifm_name", "x", "--ifm_file", "x.npy", "--ofm_name", "sum", "--ofm_file", "sum.npy"),
        *("--variable_name", "total", "--variable_file", "total.npy"),
    ]


def test_command_carries_variables_in_their_files(stand_in, stateful, tmp_path):
    for reads, total in ((0, 11), (1, 12), (0, 11)):
        assert stand_in(*stateful, "--initialize_variable_tensor_from_numpy", reads).status == 0
        assert np.load(tmp_path / "sum.npy") == np.load(tmp_path / "total.npy") == total


@pytest.mark.parametrize("flag", ["--validate_only=1", "--eval=0", "--output_tensors=0"])
def test_command_can_be_told_to_write_nothing(stand_in, stateful, tmp_path, flag):
    assert stand_in(*stateful, flag, "--terminate_early").status == 0
    assert not (tmp_path / "sum.npy").exists()


def test_command_logs_intermediates(stand_in, stateful):
    outcome = stand_in(*stateful, "--dump_intermediates=1", "--fp_format", "0.2")
    assert "sum: float32[1]\n[11.00]\n" in outcome.err


@pytest.mark.parametrize("flag", ["--custom_op_lib_path", "--input_tensor_file"])
def test_command_refuses_a_flag_by_name(stand_in, stateful, flag):
    outcome = stand_in(*stateful, flag, "file")
    assert outcome.status == 3 and f"{flag} cannot apply" in outcome.err


def test_a_descriptor_cannot_send_a_variable_elsewhere(stand_in, stateful, tmp_path):
    fields = {
        "tosa_file": "graph.tosa",
        "variable_name": ["total"],
        "variable_file": ["../total.npy"],
    }
    (tmp_path / "desc.json").write_text(json.dumps(fields))
    outcome = stand_in("--test_desc", tmp_path / "desc.json", "--ifm_name=x", "--ifm_file=x.npy")
    assert outcome.status == 3 and "does not stay inside" in outcome.err


def test_flags_complete_a_descriptor_and_may_name_any_file(stand_in, stateful, tmp_path):
    folder, result = tmp_path / "test", tmp_path / "elsewhere.npy"
    folder.mkdir()
    (folder / "desc.json").write_text(json.dumps({"ifm_name": ["x"], "ofm_name": ["sum"]}))
    flags = ["--tosa_file=../graph.tosa", "--ifm_file=../x.npy,", f"--ofm_file={result}"]
    assert stand_in("--test_desc", folder / "desc.json", *flags).status == 0
    assert np.load(result) == 11
