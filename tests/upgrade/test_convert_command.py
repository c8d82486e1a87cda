import json
import shutil
from unittest.mock import Mock

import numpy as np
import pytest

import tosakit
from tests.support.documents import as_text, block, clamped_sum, content, document, operator, tensor
from tosakit.conformance.descriptor import find_tests, load_descriptor
from tosakit.conformance.provenance import MANIFEST_NAME
from tosakit.formats.tensor_files import read_tensor


def write_test(folder, node, tensors, number="0.40.0", **fields):
    """A test as the old conformance suite ships it."""
    folder.mkdir(parents=True)
    (folder / "test.json").write_bytes(as_text(document(number, block([node], tensors))))
    (folder / "x.json").write_text('{"type": "int32", "data": [200, 5]}')
    np.save(folder / "expected.npy", np.int32([72, -123]))
    (folder / "notes.txt").write_text("kept")
    files = {"ifm_name": ["x"], "ifm_file": ["x.npy"], "ofm_name": ["y"], "ofm_file": ["y.npy"]}
    files |= {"expected_result_file": ["expected.npy"], "expected_return_code": 0}
    (folder / "desc.json").write_text(json.dumps({"tosa_file": "test.json", **files, **fields}))
    return folder


def rescale_test(folder, output_shape=(2,), **fields):
    scales = {"multiplier": [1 << 30], "shift": [30], "scale32": True, "input_zp": 128}
    tensors = [tensor("x", [2], "UINT8"), tensor("y", output_shape, "INT8")]
    return write_test(folder, operator("RESCALE", "x", "y", "Rescale", **scales), tensors, **fields)


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("?*.*")}


def test_a_graph_changes_form_by_the_name_of_the_target(tmp_path, cli):
    (tmp_path / "a").write_bytes(as_text(clamped_sum()))
    assert cli("convert", tmp_path / "a", tmp_path / "b.tosa").status == 0
    assert cli("convert", tmp_path / "b.tosa", tmp_path / "c.json").status == 0
    assert (tmp_path / "b.tosa").read_bytes()[4:8] == b"TOSA"
    assert json.loads((tmp_path / "c.json").read_text())["version"]["_major"] == 1
    assert content(tosakit.load(tmp_path / "c.json").graph) == content(
        tosakit.load(tmp_path / "a").graph
    )


def test_a_test_is_converted_with_its_descriptor_and_tensors(tmp_path, cli):
    source = rescale_test(tmp_path / "old")
    before = snapshot(source)
    for target in ("new", "again"):
        assert cli("convert", source, tmp_path / target, "--format", "binary").status == 0
    assert snapshot(source) == before
    new = tmp_path / "new"
    assert snapshot(new) == snapshot(tmp_path / "again")
    names = {"desc.json", "test.tosa", "x.npy", "expected.npy", "notes.txt", MANIFEST_NAME}
    assert {path.name for path in new.iterdir()} == names
    assert np.load(new / "x.npy").tobytes() == bytes([200, 5])
    assert cli("run", new, "-o", tmp_path / "out").status == 0
    assert (tmp_path / "out" / "y.npy").read_bytes() == (new / "expected.npy").read_bytes()


@pytest.mark.parametrize(
    ("source", "target"),
    [("s/t", "s/t"), ("s", "s/new"), ("s", "."), ("s", "link"), ("s/t/test.json",) * 2],
)
def test_the_source_is_never_the_target(source, target, tmp_path, cli):
    rescale_test(tmp_path / "s" / "t")
    (tmp_path / "link").symlink_to(tmp_path / "s")
    before = snapshot(tmp_path / "s")
    outcome = cli("convert", tmp_path / source, tmp_path / target)
    assert outcome.status == 3
    assert "overlaps the source" in outcome.err
    assert snapshot(tmp_path / "s") == before


def test_a_suite_keeps_its_negative_tests_negative(tmp_path, cli):
    suite = tmp_path / "suite"
    rescale_test(suite / "a" / "valid")
    rescale_test(suite / "a" / "wrong-shape", output_shape=[3], expected_failure=True)
    tensors = [tensor(name, [2], "INT8") for name in "xy"]
    pad = operator("PAD", "x", "y", "Pad", padding=[0, 0])
    pad |= {"quant_info_type": "PadQuantInfo", "quant_info": {"input_zp": 300}}
    write_test(suite / "b" / "old-fault", pad, tensors, "0.23.0", expected_failure=True)
    outcome = cli("convert", suite, tmp_path / "new", "--to", "1.0")
    assert outcome.status == 0
    assert "2 converted, 1 negative left out, 0 failed" in outcome.out
    assert "old-fault" in outcome.err
    assert cli("run", tmp_path / "new" / "a" / "wrong-shape", "-o", tmp_path / "out").status == 2

    rescale_test(suite / "a" / "broken", output_shape=[3])
    outcome = cli("convert", suite, tmp_path / "newer")
    assert (outcome.status, len(find_tests(tmp_path / "newer"))) == (2, 2)
    assert "broken" in outcome.err


@pytest.mark.parametrize("bug", [AssertionError, KeyError])
def test_a_bug_in_a_step_does_not_pass_for_a_test_that_is_left_out(tmp_path, cli, monkeypatch, bug):
    rescale_test(tmp_path / "suite" / "t", output_shape=[3], expected_failure=True)
    monkeypatch.setattr("tosakit.conformance.conversion.translate", Mock(side_effect=bug))
    assert cli("convert", tmp_path / "suite", tmp_path / "new").status == 70


def test_converting_again_removes_what_is_stale_and_nothing_of_the_user_s(tmp_path, cli):
    suite, new = tmp_path / "suite", tmp_path / "new"
    for name in ("stays", "goes", "annotated", "edited"):
        rescale_test(suite / name)
    assert cli("convert", suite, new).status == 0
    rescale_test(new / "users")
    (new / "annotated" / "mine.txt").write_text("mine")
    (new / "stays" / "notes.txt").write_text("changed")
    with (new / "edited" / "desc.json").open("a") as file:
        file.write("\n")
    kept = {name: snapshot(new / name) for name in ("users", "edited")}
    for name in ("goes", "annotated", "edited"):
        shutil.rmtree(suite / name)
    (suite / "stays" / "notes.txt").unlink()

    outcome = cli("convert", suite, new, "--format", "binary")

    assert outcome.status == 0 and "left in place" in outcome.err
    assert {path.parent.name for path in find_tests(new)} == {"stays", "users", "edited"}
    assert {name: snapshot(new / name) for name in kept} == kept
    assert not (new / "goes").exists() and not (new / "stays" / "test.json").exists()
    assert [path.name for path in (new / "annotated").iterdir()] == ["mine.txt"]
    assert (new / "stays" / "notes.txt").read_text() == "changed"


def test_two_suites_may_share_a_target(tmp_path, cli):
    for name in ("a", "b"):
        rescale_test(tmp_path / name / f"test-{name}")
        assert cli("convert", tmp_path / name, tmp_path / "new").status == 0
    assert len(find_tests(tmp_path / "new")) == 2


def test_a_descriptor_cannot_lead_out_of_the_target(tmp_path, cli):
    source = rescale_test(tmp_path / "suite" / "old", ifm_file=["../x.npy"])
    (source / "x.json").rename(tmp_path / "suite" / "x.json")
    assert cli("convert", source, tmp_path / "box" / "new").status == 0
    assert [path.name for path in (tmp_path / "box").iterdir()] == ["new"]
    assert cli("run", tmp_path / "box" / "new", "-o", tmp_path / "out").status == 0


# 1.0 makes data unpredictable that these operators once took, and 0.23's model has a faulty XOR.
_NOT_COMPARABLE = (
    "/scatter/",
    "/pow/",
    *(f"v0.23/{op}/" for op in ("reduce_sum", "rescale", "table", "logical_xor")),
)


def faultless_tests(corpus):
    """The positive tests whose stored results have no fault that conversion does not mend."""
    for index in sorted(corpus.glob("v*/index.json")):
        for name, facts in json.loads(index.read_text()).items():
            folder = index.parent / name
            is_sound = {*facts.get("notes", ())} <= {
                "out-of-range",
                "rank0-as-1d",
                "inferred-shape",
            }
            is_comparable = not any(each in folder.as_posix() for each in _NOT_COMPARABLE)
            if facts["kind"] == "positive" and is_sound and is_comparable:
                yield folder


def assert_old_result(test, name, path):
    tensor_type = test.tensor_type(tosakit.load(test.graph_path).graph, name)
    new, old = (read_tensor(each, tensor_type, name) for each in (path, test.expected_files[name]))
    if not tensor_type.dtype.is_float:
        np.testing.assert_array_equal(new, old, str(test.folder))
        return
    # The old models truncate bf16, and sum in another order.
    new, old = new.astype(float), old.astype(float)
    tolerance = {"fp32": 1e-5, "fp16": 1e-2, "bf16": 3e-2}[tensor_type.element]
    largest = np.abs(old[np.isfinite(old)]).max(initial=0)
    np.testing.assert_allclose(new, old, tolerance, tolerance * largest, err_msg=str(test.folder))


@pytest.mark.parametrize("step", [9, pytest.param(1, marks=pytest.mark.slow)])
def test_arms_current_model_gives_the_old_results(step, corpus_0x, arm_tools, tmp_path, cli):
    folders = list(faultless_tests(corpus_0x))[::step]
    for folder in folders:
        shutil.copytree(folder, tmp_path / "old" / folder.relative_to(corpus_0x))
    outcome = cli("convert", tmp_path / "old", tmp_path / "new", "--to", "1.0")
    assert all("[inexpressible]" in line for line in outcome.err.splitlines())
    converted = find_tests(tmp_path / "new")
    assert len(converted) > 0.98 * len(folders) > 300
    for test in map(load_descriptor, converted):
        outcome = arm_tools.run("tosa_reference_model", "--test_desc", test.path)
        assert outcome.returncode == 0, f"{test.folder}: {outcome.stderr}"
        for name, file in test.output_files:
            assert_old_result(test, name, test.folder / file)


def test_arms_model_reads_what_we_write_of_1_0_and_1_1(corpus_1x, arm_tools, tmp_path, cli):
    patterns = ["v1.0/variable/*", "v1.0/*_if/*_cond1", "v1.0/while_loop/*4", "v1.1/cast/*"]
    patterns += ["v1.0/clamp/*", "v1.1/matmul_t/*", "v1.1/*_shape/*"]
    folders = [each for pattern in patterns for each in sorted(corpus_1x.glob(pattern))[::3]]
    positive = [each for each in folders if not load_descriptor(each).expected_failure]
    assert len(positive) > 30
    for folder in positive:
        new = tmp_path / folder.name
        assert cli("convert", folder, new, "--to", "1.1").status == 0
        outcome = arm_tools.run("tosa_reference_model", "--test_desc", new / "desc.json")
        assert outcome.returncode == 0, f"{folder}: {outcome.stderr}"
        test = load_descriptor(new)
        for name, file in test.output_files:
            theirs, stored = np.load(new / file), np.load(test.expected_files[name])
            assert theirs.tobytes() == stored.tobytes(), folder


@pytest.mark.parametrize(
    ("source", "name"), [("suite/t", "g.onnx"), ("suite", "s.zip"), ("suite", "s.mlir")]
)
def test_no_folder_is_named_like_a_format_that_it_does_not_hold(tmp_path, cli, source, name):
    rescale_test(tmp_path / "suite" / "t")
    outcome = cli("convert", tmp_path / source, tmp_path / name)
    assert outcome.status == 3 and "unsupported [format]" in outcome.err
    assert not (tmp_path / name).exists()


def test_a_test_of_another_format_gets_a_tosa_file_of_the_entry_asked_for(tmp_path, cli):
    function = """func.func @{0}(%x: tensor<2xi32>) -> tensor<2xi32> {{
      %y = "tosa.{0}"(%x) : (tensor<2xi32>) -> tensor<2xi32>
      return %y : tensor<2xi32>
    }}"""
    source, target = tmp_path / "old", tmp_path / "new"
    source.mkdir()
    (source / "g.mlir").write_text("\n".join(map(function.format, ("abs", "clz"))))
    (source / "desc.json").write_text('{"tosa_file": "g.mlir"}')
    assert cli("convert", source, target, "--entry", "clz").status == 0
    graph_path = load_descriptor(target).graph_path
    assert graph_path.name == "g.tosa"
    assert [each.op for each in tosakit.load(graph_path).operators] == ["CLZ"]
