"""`run`, `check` and `info`: their files, messages and exit statuses."""

import importlib.metadata
import json
import subprocess
import sys

import numpy as np
import pytest

from tests.support.corpora import ROOT
from tests.support.graphs import case, fed, running_total
from tests.validate.breaches import DYNAMIC, conv
from tosakit.cli.main import tosakit as tosakit_command
from tosakit.formats import tosa
from tosakit.numerics.dtypes import DType
from tosakit.transform.builder import Builder

EDGES, SQUARE = ROOT / "examples" / "edges.json", ROOT / "examples" / "square.json"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def saved(graph, name="graph.tosa"):
    tosa.write(graph, name)
    return name


def assert_refused(outcome, status, *parts):
    assert outcome.status == status
    assert outcome.err.count("\n") == 1, outcome.err
    assert all(part in outcome.err for part in parts), outcome.err


def test_the_example_finds_the_edges_of_its_square(cli):
    outcome = cli("run", EDGES, "-i", SQUARE, "-o", "out")
    assert (outcome.status, outcome.err) == (0, "")
    assert outcome.out.startswith("edges: int8[1,6,6,1]  min 0  max 75")
    # A step of 100 under Sobel weights that add up to 4, divided by 8.
    assert np.load("out/edges.npy")[0, 2, :, 0].tolist() == [50, 50, 0, 0, 50, 50]


def test_help_imports_neither_numpy_nor_llvm():
    command = [sys.executable, "-X", "importtime", "-m", "tosakit", "--help"]
    outcome = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Commands:" in outcome.stdout and " click" in outcome.stderr
    assert "numpy" not in outcome.stderr and "llvmlite" not in outcome.stderr


def test_truncated_file(cli, in_scratch):
    data = tosa.to_bytes(conv().graph)
    (in_scratch / "cut.tosa").write_bytes(data[: len(data) // 2])
    assert_refused(cli("run", "cut.tosa"), 3, "cut.tosa", "byte")


def test_syntax_error(cli, in_scratch):
    (in_scratch / "graph.json").write_text("{\n  version: {_major: 1},\n  regions: [ ? ]\n}")
    assert_refused(cli("check", "graph.json"), 3, "graph.json", "line 3", "column 14")


def test_constant_data_that_is_too_short(cli, in_scratch):
    graph = json.loads(EDGES.read_text())
    (weights,) = (
        each for each in graph["regions"][0]["blocks"][0]["tensors"] if each["name"] == "sobel"
    )
    weights["data"] = weights["data"][:5]
    (in_scratch / "graph.json").write_text(json.dumps(graph))
    assert_refused(cli("run", "graph.json", "--random-inputs", 1), 3, "'sobel'", "18", "5")


@pytest.mark.parametrize(
    ("array", "says"),
    [(np.zeros((1, 4, 16, 1), np.int8), "[1, 8, 8, 1]"), (np.full((1, 8, 8, 1), 300), "holds 300")],
)
def test_unusable_input(cli, in_scratch, array, says):
    np.save("x.npy", array)
    assert_refused(cli("run", EDGES, "-i", "x.npy", "-o", "out"), 3, "x.npy", "'image'", says)
    assert not (in_scratch / "out").exists()


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["absent.tosa"], "absent.tosa: malformed [file]: cannot read"),
        ([EDGES], "no data is given for 'image'"),
        ([EDGES, "-i", f"picture={SQUARE}"], "'picture' is not an input"),
        ([EDGES, "-i", SQUARE, "-i", SQUARE], "no input is left"),
        ([EDGES, "-i", f"image={SQUARE}", "-i", f"image={SQUARE}"], "given twice"),
        ([EDGES, "--random-inputs", 1, "--level", "4k"], "unknown level"),
        ([EDGES, "--random-inputs", 1, "--shape", "image=2x2"], "cannot have shape [2,2]"),
    ],
)
def test_unusable_call(cli, arguments, says):
    assert_refused(cli("run", *arguments), 3, says)


def test_usage_error_is_not_mistaken_for_an_invalid_graph(cli):
    assert cli("run", EDGES, "--no-such-flag").status == 3


def test_wrong_declared_output_shape(cli):
    path = saved(conv(output="int32[1,4,4,3]").graph)
    assert_refused(cli("run", path, "--random-inputs", 1), 2, "CONV2D", "must be [1,2,2,3]")


def test_unpredictable_run_names_the_element_and_writes_nothing(cli, in_scratch):
    overflow = DYNAMIC["overflow"].case
    np.savez("inputs.npz", **overflow.inputs)
    outcome = cli("run", saved(overflow.graph), "-i", "inputs.npz", "-o", "out")
    assert_refused(outcome, 1, "graph.tosa: ADD #0", "at element [1]")
    assert not (in_scratch / "out").exists()


def test_a_bug_is_status_70_without_a_traceback(cli, monkeypatch):
    monkeypatch.setattr("tosakit.runtime.description.describe_model", lambda model: 1 / 0)
    outcome = cli("info", EDGES)
    assert outcome.status == 70
    assert "internal error: ZeroDivisionError" in outcome.err and "Traceback" not in outcome.err


def test_named_inputs_leave_the_rest_to_the_unnamed(cli):
    path = saved(case("SUB", [fed("int32", 0), fed("int32", 0)], "int32").graph)
    np.save("a=b.npy", 10)
    np.save("three.npy", 3)
    assert cli("run", path, "-i", "three.npy", "-i", "input-0=a=b.npy").out.endswith("  7\n")


def test_random_inputs_depend_only_on_the_seed(cli):
    first, again, other = (cli("run", EDGES, "--random-inputs", seed).out for seed in (1, 1, 2))
    assert first == again != other


def test_names_give_safe_and_distinct_files_and_lines(cli, in_scratch):
    names = ["../up", ".._up", "a/b:0", "a_b_0", "A_B_0", "con", "名前", "\x1b[2J", "x" * 400, "."]
    builder = Builder()
    path = saved(
        builder.graph([builder.const(n, DType.INT8, name) for n, name in enumerate(names)])
    )
    outcome = cli("run", path, "-o", "out", "--dump", "dump")
    assert outcome.status == 0 and "\x1b" not in outcome.out
    assert {each.name for each in in_scratch.iterdir()} == {path, "out", "dump"}
    for folder in ("out", "dump"):
        files = {
            each.name.casefold(): np.load(each).item() for each in (in_scratch / folder).iterdir()
        }
        assert sorted(files.values()) == list(range(len(names)))
        assert files["名前.npy"] == names.index("名前")


def test_dump_has_every_tensor(cli, in_scratch):
    assert cli("run", EDGES, "-i", SQUARE, "--dump", "dump").status == 0
    assert len(list((in_scratch / "dump").iterdir())) == 11
    assert np.load("dump/gradients.npy")[0, 2, 0].tolist() == [400, 0]


@pytest.mark.parametrize(("version", "dtype"), [("0.70", np.int32), ("0.80", np.int8)])
def test_a_test_is_written_as_its_own_reference_model_does(cli, corpus_0x, version, dtype):
    folder = min((corpus_0x / f"v{version}" / "bitwise_not").glob("bitwise_not_[0-9]*_i8"))
    assert cli("run", folder, "-o", "out").status == 0
    fields = json.loads((folder / "desc.json").read_text())
    result = np.load(f"out/{fields['ofm_file'][0]}")
    assert result.dtype == dtype
    assert np.array_equal(result, np.load(folder / fields["expected_result_file"][0]))


def test_a_tests_variables_start_from_their_files(cli, in_scratch):
    np.save("x.npy", np.ones(1, np.float32))
    np.save("total.npy", np.full(1, 40, np.float32))
    fields = {"tosa_file": saved(running_total()), "ifm_name": ["x"], "ifm_file": ["x.npy"]}
    fields |= {"variable_name": ["total"], "variable_file": ["total.npy"]}
    (in_scratch / "desc.json").write_text(json.dumps(fields))
    assert cli("run", "desc.json").out.startswith("sum: float32[1]  41\n")


def test_check_lists_every_problem_with_its_source_location(cli, in_scratch):
    graph = json.loads(tosa.to_bytes(conv(stride=[0, 1], pad=[-1, 0, 0, 0]).graph, text=True))
    graph["regions"][0]["blocks"][0]["operators"][-1]["location"] = {"text": "net.py:12"}
    (in_scratch / "graph.json").write_text(json.dumps(graph))
    text, report = cli("check", "graph.json"), cli("check", "graph.json", "--json")
    assert text.status == report.status == 2
    assert text.out.count("(from net.py:12)") == 2
    assert text.out.endswith("graph.json: invalid TOSA 1.0, 2 problems\n")
    problems = json.loads(report.out)["problems"]
    assert [(each["rule"], each["operator"]) for each in problems] == [
        ("pad", "CONV2D"),
        ("stride", "CONV2D"),
    ]


def test_check_against_a_profile(cli):
    assert cli("check", EDGES, "--profile", "PRO-INT", "--level", "8K").status == 0
    assert "needs PRO-INT" in cli("check", EDGES, "--profile", "tosa-pro-fp").out


def test_info_counts_macs_and_finds_the_smallest_target(cli):
    facts = json.loads(cli("info", EDGES, "--json").out)
    assert facts["inputs"] == [{"name": "image", "dtype": "int8", "shape": [1, 8, 8, 1]}]
    assert (facts["version"], facts["macs"]) == ("1.0", 6 * 6 * 2 * 3 * 3)
    assert (facts["profiles"], facts["extensions"]) == (["PRO-INT"], [])
    shown = cli("info", saved(case("CAST", ["bf16[1]"], "fp8e5m2").graph)).out
    assert "profiles   PRO-FP\nextensions EXT-BF16, EXT-FP8E5M2\n" in shown


def test_version(cli):
    assert cli("--version") == (0, f"tosakit {importlib.metadata.version('tosakit')}\n", "")


def test_shell_completion(cli, monkeypatch):
    monkeypatch.setenv("_TOSAKIT_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", "tosakit run --engine re")
    monkeypatch.setenv("COMP_CWORD", "3")
    assert cli().out == "plain,reference\n"


@pytest.mark.parametrize("command", tosakit_command.list_commands(None))
def test_help_has_an_example(cli, command):
    outcome = cli(command, "--help")
    assert outcome.status == 0 and "Example" in outcome.out and "\x1b" not in outcome.out
