"""`tosakit test`, on tosakit and on a system that misbehaves in every way."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.conformance.suites import (
    device,
    is_running,
    outcomes,
    pids,
    records,
    snapshot,
    wait_until,
    write_negative_test,
    write_test,
)
from tests.support.graphs import case, fed
from tosakit.conformance.descriptor import find_tests
from tosakit.conformance.running.record import Outcome
from tosakit.conformance.running.selection import Filters
from tosakit.conformance.running.suite import chosen_tests
from tosakit.conformance.running.trial import Trial
from tosakit.process.commands import Command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the device forks and reads /proc")

POSITIVE = {
    "right": "pass",
    "litters": "pass",
    "wrong": "wrong-result",
    "silent": "wrong-result",
    "truncates": "wrong-result",
    "bloats": "wrong-result",
    "exits1": "wrongly-refused",
    "exits2": "wrongly-refused",
    "exits7": "crash",
    "crashes": "crash",
    "floods": "crash",
}
NEGATIVE = {"exits2-no": "pass", "exits1-no": "wrongly-accepted", "exits0-no": "wrongly-accepted"}
BROKEN = {
    "not-json": "{",
    "no-graph": '{"tosa_file": "absent.tosa"}',
    "no-outputs": '{"tosa_file": "test.tosa", "ifm_name": 3}',
    "no-character": json.dumps({"tosa_file": "\ud800"}),
    "long-name": json.dumps({"tosa_file": 300 * "x"}),
}


def test_each_misbehaviour_fails_its_own_test_and_leaves_nothing(cli, tmp_path):
    suite, notes = tmp_path / "suite with spaces; $(x)", tmp_path / "notes"
    for name in POSITIVE:
        write_test(suite / name)
    for name in NEGATIVE:
        write_negative_test(suite / name)
    for name, text in BROKEN.items():
        (write_test(suite / name) / "desc.json").write_text(text)
    before, report, junit = snapshot(suite), tmp_path / "r.json", tmp_path / "r.xml"

    result = cli("test", suite, "--sut", device(notes), "-j", 2, "--json", report, "--junit", junit)

    assert result.status == 1
    assert outcomes(report) == POSITIVE | NEGATIVE | dict.fromkeys(BROKEN, "broken-test")
    assert snapshot(suite) == before
    assert len(pids(notes)) == len(POSITIVE) + len(NEGATIVE) + 2
    assert not any(map(is_running, pids(notes)))
    assert "at [2, 3]: got 16777337, expected 121" in result.out
    assert "\x1b" not in result.out
    messages = {name: record["message"] for name, record in records(report).items()}
    assert "was not written" in messages["silent"]
    assert messages["crashes"] == "killed by SIGKILL"
    assert "64 MiB" in messages["floods"]
    totals = ElementTree.parse(junit).getroot()
    counts = {"tests": "19", "failures": "8", "errors": "8", "time": totals.get("time")}
    assert totals.attrib == counts  # Jenkins xUnit's schema allows no `skipped` here
    assert totals[0].attrib == counts | {"name": device(notes), "skipped": "0"}
    assert re.fullmatch(r"\d+\.\d{3}", counts["time"])
    times = [float(each.get("time")) for each in totals[0]]
    assert 0 < float(counts["time"]) == pytest.approx(sum(times), abs=0.02)
    assert [len(totals.findall(f".//{tag}")) for tag in ("failure", "error")] == [8, 8]


def test_a_hanging_command_is_stopped_with_all_that_it_started(cli, tmp_path):
    for name in ("hangs", "right"):
        write_test(tmp_path / "suite" / name)
    notes, report = tmp_path / "notes", tmp_path / "r.json"
    cli("test", tmp_path / "suite", "--sut", device(notes), "--timeout", 3, "--json", report)
    assert outcomes(report) == {"hangs": "timeout", "right": "pass"}
    assert len(pids(notes)) == 4
    assert not any(map(is_running, pids(notes)))


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes_and_failures_are_rerun(cli, tmp_path, interruption):
    suite, notes, report = tmp_path / "suite", tmp_path / "notes", tmp_path / "r.json"
    for name in ("exits7", "right-1", "right-2", "waits", "wrong"):
        write_test(suite / name)
    arguments = ["test", str(suite), "--sut", device(notes), "--json", str(report)]
    arguments += ["--journal", str(journal := tmp_path / "journal")]
    with subprocess.Popen([sys.executable, "-m", "tosakit", *arguments]) as process:
        wait_until(lambda: len(pids(notes)) == 4 and len(journal.read_bytes().splitlines()) == 4)
        process.send_signal(interruption)
    assert process.returncode in (130, -signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, pids(notes))))
    with journal.open("a") as file:
        file.write('{"stamp": 1, "rec')

    def runs():
        return {path.stem: len(path.read_text().split()) for path in notes.glob("*.pids")}

    (notes / "go").touch()
    (suite / "right-2" / "changed").touch()
    assert cli(*arguments, "--resume").status == 1
    assert runs() == {"exits7": 1, "right-1": 1, "right-2": 2, "waits": 2, "wrong": 1}
    assert len(outcomes(report)) == 5
    (notes / "mended").touch()
    assert cli(*arguments, "--rerun-failed").status == 0
    assert runs() == {"exits7": 2, "right-1": 1, "right-2": 2, "waits": 2, "wrong": 2}
    refused = cli(*arguments, "--resume", "--level", "8k")
    assert (refused.status, "not the journal" in refused.err) == (3, True)


def test_resuming_needs_no_journal_option(cli, tmp_path):
    write_test(tmp_path / "suite" / "right")
    arguments = ["test", tmp_path / "suite", "--sut", device(tmp_path / "notes")]
    assert (cli(*arguments).status, cli(*arguments, "--resume").status) == (0, 0)
    assert len(pids(tmp_path / "notes")) == 1


def test_a_record_does_not_outlive_any_file_of_its_test(cli, tmp_path):
    test = write_test(tmp_path / "suite" / "right", ifm_file=["../x.npy", "input-1.npy"])
    shared = (test / "input-0.npy").rename(tmp_path / "suite" / "x.npy")
    arguments = ["test", test, "--sut", device(tmp_path / "notes"), "--resume"]
    assert cli(*arguments).status == 0
    before = shared.stat()
    np.save(shared, np.load(shared) + 1)
    os.utime(shared, ns=(before.st_atime_ns, before.st_mtime_ns))  # as unpacking an archive does
    cli(*arguments)
    assert len(pids(tmp_path / "notes")) == 2


def test_results_from_before_the_command_was_changed_are_pointed_out(cli, tmp_path):
    script = tmp_path / "npu.sh"
    script.write_text("exit 2")
    arguments = ["test", write_negative_test(tmp_path / "t"), "--sut", f"sh {script}", "--resume"]
    assert cli(*arguments).out == cli(*arguments).out == "1 test: 1 pass\n"
    script.write_text("exit 0 # a new build")
    assert "note on 1 test: the result is from before the command" in cli(*arguments).out


def test_the_reproduction_command_fails_alike_and_keeps_the_files(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_test(tmp_path / "my suite" / "wrong-'quoted'")
    cli("test", "my suite", "--sut", device(tmp_path / "notes"), "--json", "r.json")
    (record,) = records(tmp_path / "r.json").values()
    again = cli(*shlex.split(record["command"])[1:])
    assert (again.status, record["message"] in again.out) == (1, True)
    assert len(list(tmp_path.glob("kept/*/out/result-0.npy"))) == 1


def test_filters_choose_tests_and_a_target_skips_them(cli, tmp_path):
    suite, report = tmp_path / "suite", tmp_path / "r.json"
    write_test(suite / "add_i32")
    write_test(suite / "add_f16", case("ADD", ["fp16[2]"] * 2, "fp16"))
    write_test(suite / "abs_f32", case("ABS", ["fp32[2]"], "fp32"))
    needs = {"profiles_supported": ["tosa-pro-int"], "extensions_required": ["tosa-ext-int16"]}
    write_test(suite / "stated", test_requirements=needs)

    def run(*filters):
        assert cli("test", suite, "-j", 1, "--json", report, *filters).status == 0
        return outcomes(report)

    assert set(run("--op", "add", "--type", "f16,fp32")) == {"add_f16"}
    assert set(run("--name", "a*_f??", "--name", "state")) == {"add_f16", "abs_f32", "stated"}
    skipped = dict.fromkeys(("add_f16", "abs_f32", "stated"), "skipped")
    assert run("--profile", "PRO-INT") == skipped | {"add_i32": "pass"}
    assert cli("test", suite, "-j", 1, "--op", "conv2d").status == 3
    all_skipped = cli("test", suite, "-j", 1, "--profile", "PRO-INT", "--name", "suite/abs")
    assert all_skipped.status == 3
    assert "skipped 1 test: with these types it needs PRO-FP" in all_skipped.out


def test_a_test_that_is_named_in_several_ways_runs_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_test(tmp_path / "suite" / "t")
    roots = [Path("suite/t/desc.json"), Path("suite"), tmp_path / "suite" / "t"]
    assert chosen_tests(roots, Filters()) == ["suite/t"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["empty"], "no test was found"),
        (["absent"], "no such folder"),
        (["suite", "--name", "other"], "no test was found"),
        (["suite", "--op", "conv4d"], "not a TOSA operator"),
        (["suite", "--type", "int7"], "unknown type"),
        (["suite", "--sut", "no-such-program {desc}"], "missing or not executable"),
        (["suite", "--sut", "cat {desc} > log"], "without a shell"),
        (["suite", "--sut", "'"], "cannot split"),
        (["suite", "--journal", "empty"], "plain file"),
        (["suite", "--html", "empty"], "name a file for the report"),
        (["suite", "--junit", "suite/one/desc.json/r.xml"], "cannot write"),
        (["suite", "--timeout", "nan"], "not NaN"),
        (["suite", "--name", "suite"], "no test was found"),
    ],
)
def test_a_run_that_cannot_start_exits_with_3(cli, tmp_path, monkeypatch, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    write_test(tmp_path / "suite" / "one")
    (tmp_path / "empty").mkdir()
    result = cli("test", *arguments)
    assert (result.status, result.out, complaint in result.err) == (3, "", True)


def test_tosakit_itself_can_fail_a_test(tmp_path):
    altered = write_test(tmp_path / "altered")
    np.save(altered / "expected-result-0.npy", np.zeros((3, 4), np.int32))
    record = Trial()(altered)
    assert record.outcome is Outcome.WRONG_RESULT
    assert "contradicts the specification" in record.findings[0].notes[0]
    valid = write_test(tmp_path / "valid", expected_failure=True)
    assert Trial()(valid).outcome is Outcome.WRONGLY_ACCEPTED
    invalid = write_test(tmp_path / "invalid", case("ABS", ["int8[1]"], "int8[1]"), stored=False)
    assert Trial()(invalid).outcome is Outcome.WRONGLY_REFUSED
    unstored = Trial()(write_test(tmp_path / "unstored", stored=False))
    assert (unstored.outcome, unstored.is_independent) == (Outcome.PASS, False)
    assert Trial(engine="fast")(tmp_path / "unstored").is_independent


@pytest.mark.parametrize(
    ("name", "outcome"), [("exits0", "skipped"), ("exits1", "pass"), ("crashes", "crash")]
)
def test_any_answer_will_do_where_the_result_is_unpredictable(tmp_path, name, outcome):
    by_zero = case("INTDIV", [fed("int32", [1]), fed("int32", [0])], "int32")
    test = write_test(tmp_path / name, by_zero, expected_failure=True)
    assert Trial(Command.parse(device(tmp_path / "notes")))(test).outcome == outcome


def test_a_negative_test_does_not_pass_quietly_for_the_wrong_reason(tmp_path):
    refuses = Trial(Command.parse("sh -c 'exit 2'"))
    test = write_negative_test(tmp_path / "invalid")
    assert (refuses(test).outcome, refuses(test).message) == (Outcome.PASS, "")
    (test / "input-0.npy").unlink()
    assert refuses(test).outcome is Outcome.BROKEN_TEST
    assert "finds no fault" in refuses(write_test(tmp_path / "t", expected_failure=True)).message


def test_the_chosen_engine_must_refuse_a_negative_test_itself(tmp_path, monkeypatch):
    by_zero = case("INTDIV", [fed("int32", [1]), fed("int32", [0])], "int32")
    test = write_test(tmp_path / "t", by_zero, expected_failure=True)
    assert Trial(engine="auto")(test).outcome is Outcome.PASS
    zero = {"result-0": np.zeros(1, np.int32)}
    monkeypatch.setattr("tosakit.runtime.fast.FastProgram.run", lambda *_: zero)
    assert Trial(engine="auto")(test).outcome is Outcome.WRONGLY_ACCEPTED


def test_files_outside_the_test_are_copied_and_results_cannot_leave_their_folder(tmp_path):
    trial = Trial(Command.parse(device(tmp_path / "notes")))
    test = write_test(tmp_path / "right", tosa_file="../shared.tosa")
    (test / "test.tosa").rename(tmp_path / "shared.tosa")
    copy = Trial(Command.parse(f"cp {{graph}} {tmp_path / 'seen.tosa'}"))
    assert (trial(test).outcome, copy(test).outcome) == (Outcome.PASS, Outcome.WRONG_RESULT)
    assert (tmp_path / "seen.tosa").read_bytes() == (tmp_path / "shared.tosa").read_bytes()
    escaping = write_test(tmp_path / "right-2", ofm_file=[str(test / "expected-result-0.npy")])
    assert trial(escaping).outcome is Outcome.BROKEN_TEST


def test_without_out_results_are_sought_beside_the_descriptor_but_never_stale_ones(tmp_path):
    test = write_test(tmp_path / "t")
    shutil.copy(test / "expected-result-0.npy", test / "result-0.npy")
    stand_in = [sys.executable, "-c", "from tosakit.compat.command import main; main()"]
    model = Command.parse(f"{shlex.join(stand_in)} --test_desc {{desc}}")
    assert Trial(model)(test).outcome is Outcome.PASS
    assert Trial(Command.parse("true {desc}"))(test).outcome is Outcome.WRONG_RESULT


def test_links_are_followed_but_not_in_circles(tmp_path):
    test, suite = write_test(tmp_path / "elsewhere" / "t"), tmp_path / "suite"
    suite.mkdir()
    (suite / "linked").symlink_to(test)
    (test / "back").symlink_to(suite)
    assert find_tests(suite) == [suite / "linked" / "desc.json"]
