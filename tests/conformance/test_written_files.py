"""`tosakit test` replaces no file of the user's, and says so when it cannot write its own."""

import json
import re
import subprocess
import sys

import pytest

from tests.conformance.suites import snapshot, write_test
from tosakit.conformance.descriptor import find_tests
from tosakit.process.pool import Lost


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--journal", "notes.txt"], "not a journal"),
        (["--journal", "notes.txt", "--resume"], "not a journal"),
        (["--journal", "suite/t/desc.json"], "not a journal"),
        (["--json", "suite/t/desc.json"], "a file that is read"),
        (["--html", "suite/t/input-0.npy"], "a file that is read"),
        (["--json", "out", "--journal", "out"], "two options name this file"),
    ],
)
def test_no_file_is_lost(cli, tmp_path, monkeypatch, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    write_test(tmp_path / "suite" / "t")
    (tmp_path / "notes.txt").write_text("my notes\n")
    before = snapshot(tmp_path)
    outcome = cli("test", "suite", *arguments)
    assert (outcome.status, complaint in outcome.err, snapshot(tmp_path)) == (3, True, before)


def test_a_full_disk_under_the_journal_is_named_and_the_run_can_go_on(cli, tmp_path):
    resource = pytest.importorskip("resource")
    for number in range(12):
        write_test(tmp_path / "suite" / f"t{number}")
    arguments = ["test", tmp_path / "suite", "-j", "1", "--journal", tmp_path / "journal"]
    outcome = subprocess.run(
        [sys.executable, "-B", "-m", "tosakit", *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2500, 2500)),
        capture_output=True,
        text=True,
    )
    assert outcome.returncode == 3 and re.search("journal: .*cannot write", outcome.stderr)
    assert 0 < int(re.search(r"(\d+) pass", outcome.stdout)[1]) < 12
    assert cli(*arguments, "--resume").out == "12 tests: 12 pass\n"


def test_a_report_on_standard_output_stays_readable(tmp_path):
    command = [sys.executable, "-m", "tosakit", "test", write_test(tmp_path / "t"), "-j", "1"]
    outcome = subprocess.run([*command, "--json", "/dev/stdout"], capture_output=True, check=True)
    assert json.loads(outcome.stdout)["counts"]["pass"] == 1


def test_a_draft_is_not_a_test(tmp_path):
    write_test(tmp_path / ".1f2e.partial")
    assert find_tests(tmp_path) == []


def test_a_bug_in_a_worker_is_not_the_implementation_s_failure(cli, tmp_path, monkeypatch):
    lost = Lost("internal error in tosakit: KeyError: 'x'")
    monkeypatch.setattr(
        "tosakit.conformance.running.suite.map_work",
        lambda _, tests, **__: ((test, lost) for test in tests),
    )
    assert cli("test", write_test(tmp_path / "t")).status == 70
