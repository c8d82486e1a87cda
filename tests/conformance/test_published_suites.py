"""Suites as they are published, on tosakit, on Arm's model and through Arm's runner."""

import re
import shlex
import shutil
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest

import tosakit
from tests.conformance.suites import snapshot
from tests.support.command import invoke
from tosakit import compat
from tosakit.compat.command import main as stand_in
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import find_tests, load_descriptor
from tosakit.conformance.running.record import Outcome
from tosakit.conformance.running.staging import stage
from tosakit.conformance.running.trial import Trial
from tosakit.formats.arrays import read_array
from tosakit.process.commands import Command


def tally(trial, paths):
    records = list(map(trial, paths))
    failures = [f"{each.test}: {each.message}" for each in records if each.outcome.is_failure]
    assert not failures, "\n".join(failures)
    return Counter(each.outcome for each in records)


def test_the_published_layouts_pass_and_stay_untouched(corpus_0x, corpus_1x):
    folders = [corpus_1x / "suite-layout", *corpus_0x.glob("*/_conformance_layout")]
    before = list(map(snapshot, folders))
    paths = [path for folder in folders for path in find_tests(folder)]
    assert tally(Trial(), paths) == {Outcome.PASS: len(paths)}
    assert len(paths) > 70
    assert list(map(snapshot, folders)) == before


@pytest.mark.parametrize("step", [10, pytest.param(1, marks=pytest.mark.slow)])
def test_the_corpora_pass_as_they_are(corpus_0x, corpus_1x, step):
    assert set(tally(Trial(), find_tests(corpus_1x)[::step])) == {Outcome.PASS}
    old = tally(Trial(), find_tests(corpus_0x)[::step])
    assert old[Outcome.SKIPPED] < old.total() / 50


def test_the_specification_wins_over_an_old_models_fault(corpus_0x):
    for folder in (corpus_0x / "v0.60" / "logical_right_shift").glob("*[0-9]_i32"):
        case = Case.open(folder)
        if "ERRORIF" not in folder.name:
            stored = {"result-0": read_array(case.descriptor.expected_files["result-0"])}
            verdict = tosakit.verify(folder, stored)
            assert not verdict
            assert "copies the sign bit" in str(verdict)
            assert tosakit.verify(folder, tosakit.Session(case.graph).run(case.inputs()))
            return
    pytest.fail("the corpus has no such test")


@pytest.mark.parametrize("pattern", ["v0.70/rfft2d/rfft2d_2x4x2_f32", "v0.40/cond_if/*2x8_i16*0"])
def test_an_old_models_own_results_pass_unless_they_are_changed(corpus_0x, tmp_path, pattern):
    """One is not quite zero where 1.0 demands that. The other is unwrapped."""
    test = load_descriptor(min(corpus_0x.glob(pattern)))
    files = test.result_files(tmp_path)
    for name, path in files.items():
        np.save(path, read_array(test.expected_files[name]))
    assert tosakit.verify(test.path, tmp_path)
    array = np.load(path)
    array.flat[0] += 2**16 if array.dtype.kind == "i" else 0.01
    np.save(path, array)
    assert not tosakit.verify(test.path, tmp_path)


def test_a_network_is_judged_by_its_stored_result_within_a_tolerance(shared_data):
    test = load_descriptor(shared_data / "networks" / "tflite_resnet8_fp32")
    ((name, path),) = test.expected_files.items()
    assert tosakit.verify(test.path, {name: read_array(path) * np.float32(1 + 1e-5)})
    assert not tosakit.verify(test.path, {name: read_array(path) * np.float32(1.01)})


def test_arms_model_passes_as_the_system_under_test(arm_tools, corpus_1x, monkeypatch):
    monkeypatch.setenv("PATH", "")  # it would start gdb
    model = [arm_tools.PACKAGE / "bin" / "tosa_reference_model", "--operator_fbs", arm_tools.SCHEMA]
    sut = Command.parse(f"{shlex.join(map(str, model))} --test_desc {{desc}} --output_dir {{out}}")
    paths = find_tests(corpus_1x / "suite-layout") + find_tests(corpus_1x / "v1.1")[::12]
    assert tally(Trial(sut), paths) == {Outcome.PASS: len(paths)}


@pytest.mark.parametrize("version", ["v0.80", "v0.90"])
def test_the_empty_constants_of_an_old_lazy_test_are_filled_in(cli, corpus_0x, tmp_path, version):
    source = next((corpus_0x / version / "conv2d").glob("*f32xf32*_s?"))
    lazy = shutil.copytree(source, tmp_path / "lazy")
    text = re.sub(r'"?data"?: \[[^]]*\]', '"data": []', (lazy / "test.json").read_text())
    (lazy / "test.json").write_text(text)
    for path in (*lazy.glob("input-*.npy"), lazy / "test.tosa"):
        path.unlink()
    case = Case.open(lazy)
    assert case.made_constants
    assert Trial()(lazy).outcome is Outcome.PASS
    assert Trial()(stage(case, tmp_path / "staged")["desc"]).outcome is Outcome.PASS
    assert cli("convert", lazy, tmp_path / "converted").status == 0
    assert Trial()(tmp_path / "converted").outcome is Outcome.PASS


def test_arms_runner_drives_tosakit(arm_tools, corpus_1x, tmp_path):
    suite = shutil.copytree(corpus_1x / "suite-layout", tmp_path / "suite")
    plug_in, report = "tosakit.compat.sut", tmp_path / "report.xml"
    arguments = ["--sut-module", plug_in, "--sut-module-args", f"{plug_in}:engine=reference"]
    arm_tools.run("tosa_verif_run_tests", "-r", "-t", suite, *arguments, "--xunit-file", report)
    totals = ElementTree.parse(report).find(f"testsuite[@name='{plug_in}']").attrib
    assert [totals[key] for key in ("tests", "failures", "errors", "skip")] == ["12", "0", "0", "0"]


@pytest.mark.parametrize(
    "pattern",
    [
        "v1.0/matmul/*f16xf16*_s3",
        "v1.0/exp/exp_3x5x7_bf16*",
        "v1.0/rescale/rescale_[0-9]*_rmI*",
        "v1.1/cast/cast_2x32_*_outbs32-f8ue8m0-f[46]*",
    ],
)
def test_the_stand_ins_have_the_precise_and_bounds_modes(corpus_1x, tmp_path, capsys, pattern):
    test = load_descriptor(min(corpus_1x.glob(pattern)))
    arguments = ["--test_desc", test.path, "--output_dir", tmp_path, "--precise_mode=1"]
    assert invoke(stand_in, arguments, capsys).status == 0
    stored = {path.name: read_array(path) for path in test.folder.glob("*result-0*.npy")}
    files = {
        "ref-result-0.npy": stored.get("precise-result-0.npy", stored["expected-result-0.npy"]),
        "bounds_ref-result-0.npy": stored.get("bounds-result-0.npy"),
        "ref-result-0_scale.npy": stored.get("precise-result-0_scale.npy"),
    }
    files = {name: array for name, array in files.items() if array is not None}
    assert {path.name for path in tmp_path.iterdir()} == files.keys()
    for name, array in files.items():
        np.testing.assert_allclose(read_array(tmp_path / name), array, 1e-9, strict=True)
    if "bounds_ref-result-0.npy" in files:
        call = (test.graph_path.read_bytes(), list(Case.open(test.path).inputs().values()))
        for name, bounds_mode in (("ref-result-0.npy", False), ("bounds_ref-result-0.npy", True)):
            (output,), _ = compat.run(*call, precise_mode=1, bounds_mode=bounds_mode)
            np.testing.assert_allclose(output, files[name], 1e-9)
