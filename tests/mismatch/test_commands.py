"""`tosakit fuzz` and `tosakit shrink`, on real commands."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.support.faulty_npu import FAULTS, Fault, Npu, resident
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import find_tests
from tosakit.mismatch import system
from tosakit.process.commands import Ending
from tosakit.testgen.example import Example

CRASH = "sh -c 'echo bad DMA; kill -SEGV $$'"


def example_in(folder):
    case = Case.open(folder)
    return Example(case.graph, case.inputs())


def fuzz(cli, tmp_path, sut, *options):
    outcome = cli("fuzz", "--sut", sut, "-o", tmp_path / "found", "--small", "--json", *options)
    assert outcome.status in (0, 1), outcome.err
    report = json.loads(outcome.out)
    assert bool(report["groups"]) == outcome.status
    return report


def test_like_failures_share_a_group_and_one_stored_test(cli, tmp_path, npu_command):
    sut = npu_command("forgets-bias")
    choices = ("--op", "conv2d", "--profile", "int", "--kind", "positive", "--count", 3)
    (group,) = fuzz(cli, tmp_path, sut, *choices)["groups"]
    assert (group["operator"], group["detail"], group["count"]) == ("CONV2D", "missing-bias", 3)
    assert [str(path.parent) for path in find_tests(tmp_path / "found")] == [group["test"]]
    assert cli("test", group["test"], "--sut", sut).status == 1


def test_arms_model_gets_no_finding(cli, tmp_path, arm_tools):
    model = arm_tools.PACKAGE / "bin" / "tosa_reference_model"
    sut = f"{shlex.quote(str(model))} --test_desc {{desc}} --output_dir {{out}}"
    report = fuzz(cli, tmp_path, sut, "--count", 30)
    assert (report["tests"], report["groups"]) == (30, [])
    assert not (tmp_path / "found").exists()


@pytest.mark.parametrize(
    ("sut", "kind", "outcome", "detail"),
    [
        (CRASH, "positive", "crash", "killed by SIGSEGV"),
        ("sleep 30", "positive", "timeout", "stopped at the time limit"),
        ("sh -c 'exit 2'", "positive", "wrongly-refused", "exit status 2"),
        ("true", "positive", "wrong-result", "unusable result"),
        ("true", "negative", "wrongly-accepted", "operand-count"),
        ("false", "negative", "wrongly-accepted", "operand-count"),  # as by an uncaught exception
    ],
)
def test_other_ways_to_fail(cli, tmp_path, sut, kind, outcome, detail):
    count = 2 if kind == "positive" else 8
    seconds = 1 if "sleep" in sut else 30
    options = ("--op", "clz", "--kind", kind, "--count", count, "--timeout", seconds)
    groups = fuzz(cli, tmp_path, sut, *options)["groups"]
    assert {group["outcome"] for group in groups} == {outcome}
    assert detail in {group["detail"] for group in groups}


def test_the_budget_ends_it_and_the_summary_says_what_to_do(cli, tmp_path):
    options = ("--op", "clz", "--kind", "positive", "--budget", 0.01, "--count", 10**30)
    outcome = cli("fuzz", "--sut", CRASH, *options, "-o", tmp_path)
    assert outcome.status == 1
    assert "| bad DMA" in outcome.out and "next: tosakit shrink" in outcome.out


def test_a_command_that_cannot_start_is_no_bug_of_ours(cli, tmp_path):
    script = tmp_path / "npu"
    script.write_text("#!/no/such/python\n")
    script.chmod(0o755)
    outcome = cli("fuzz", "--sut", shlex.quote(str(script)), "--op", "clz", "-o", tmp_path / "out")
    assert outcome.status == 3 and "cannot run" in outcome.err


def test_on_dask(cli, tmp_path):
    distributed = pytest.importorskip("distributed")
    settings = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.LocalCluster(
        processes=False, protocol="tcp", host="127.0.0.1", **settings
    ) as cluster:
        options = ("--op", "clz", "--kind", "positive", "--count", 4)
        report = fuzz(cli, tmp_path, CRASH, *options, "--scheduler", cluster.scheduler_address)
    assert [group["count"] for group in report["groups"]] == [4]


@pytest.fixture
def in_process(monkeypatch):
    """Makes any `--sut` this implementation, which is quicker than starting Python each time."""
    return lambda npu: monkeypatch.setattr(
        system.CommandSystem, "__call__", lambda _, test: npu(test)
    )


def test_a_network_shrinks_to_a_test_that_stands_alone(
    cli, network, tmp_path, monkeypatch, in_process, npu_command
):
    in_process(Npu("pads-with-0", only_in="conv2"))
    monkeypatch.chdir(tmp_path)
    outcome = cli("shrink", network, "--sut", "true")
    assert outcome.status == 0 and "[zero-padding]" in outcome.out
    small = example_in(tmp_path / "network_shrunk")
    assert [node.op for node in small.operations] == ["CONV2D"] and small.size <= 64
    assert cli("test", tmp_path / "network_shrunk").status == 0
    assert cli("test", tmp_path / "network_shrunk", "--sut", npu_command("pads-with-0")).status == 1


def test_shrinking_keeps_to_the_first_fault(cli, network, tmp_path, in_process):
    """With single elements the kernel's flip would not show, but the other fault still would."""
    flips, drops = FAULTS["flips-kernel"], FAULTS["drops-zero-point"]

    def faulty(op, x, weight, *others):
        return (flips if weight.size > 1 else drops).compute(op, x, weight, *others)

    in_process(Npu(flips._replace(compute=faulty)))
    outcome = cli("shrink", network, "--sut", "true", "-o", tmp_path / "small")
    assert "[flipped-kernel]" in outcome.out.splitlines()[-2]


def test_shrinking_does_not_turn_an_unknown_fault_into_a_known_one(
    cli, network, tmp_path, in_process
):
    """On one element, a result that is 1 too low is as good as any other rounding."""

    def too_low(op, *inputs):
        result = op.evaluate(inputs)[0]
        return np.where(result % 2, result - 1, result)

    in_process(Npu(Fault("RESCALE", None, too_low)))
    outcome = cli("shrink", network, "--sut", "true", "-o", tmp_path / "small")
    assert outcome.out.splitlines()[-2].endswith(" wrong")
    assert example_in(tmp_path / "small").size <= 64


def test_shrinking_keeps_to_the_error_that_the_command_reports(cli, network, tmp_path, in_process):
    def refusing(test):
        example = test.example
        if example.graph.main.outputs != ("y",):
            return system.Response(Ending(1, "error: only the last layer can be an output\n"))
        return system.Response(Ending(1, f"error: no room for {example.size} elements\n"))

    in_process(refusing)
    assert cli("shrink", network, "--sut", "true", "-o", tmp_path / "small").status == 0
    small = example_in(tmp_path / "small")
    assert [node.op for node in small.operations] == ["CONCAT"] and small.size <= 4


def test_the_budget_ends_shrinking(cli, network, tmp_path):
    outcome = cli("shrink", network, "--sut", CRASH, "--budget", 1e-6, "-o", tmp_path / "small")
    assert outcome.status == 0
    assert len(example_in(tmp_path / "small").operations) == 7


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_keeps_the_best_so_far(network, tmp_path, stop):
    runs = tmp_path / "runs"
    sut = (
        f"sh -c 'echo >> $0; [ $(wc -l < $0) -gt 2 ] && sleep 60; exit 9' {shlex.quote(str(runs))}"
    )
    arguments = ["shrink", network, "--sut", sut, "-o", tmp_path / "small"]
    with subprocess.Popen(
        [sys.executable, "-m", "tosakit", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        # A test runner that was started in the background ignores the signal, and hands that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (runs.exists() and runs.stat().st_size > 2):
            time.sleep(0.02)
        process.send_signal(stop)
    assert process.returncode == 130
    assert len(example_in(tmp_path / "small").operations) == 4


def test_a_terminated_bisection_stops_its_command(network, tmp_path):
    note = tmp_path / "pid"
    sut = f"sh -c 'echo $$ > $0; exec sleep 60' {shlex.quote(str(note))}"
    command = [sys.executable, "-m", "tosakit", "diff", network, "--sut", sut]
    with subprocess.Popen(command) as process:
        while process.poll() is None and not (note.exists() and note.stat().st_size):
            time.sleep(0.02)
        time.sleep(0.1)  # for it to be waiting for the command
        process.terminate()
    assert process.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.kill(int(note.read_text()), 0)


def test_there_must_be_a_valid_test_that_fails(cli, network, tmp_path, in_process):
    in_process(Npu())
    outcome = cli("shrink", network, "--sut", "true", "-o", tmp_path / "small")
    assert outcome.status == 3 and "nothing to shrink" in outcome.err
    cli("generate", "--kind", "negative", "--count", 1, "-o", tmp_path / "suite")
    outcome = cli(
        "shrink", *find_tests(tmp_path / "suite"), "--sut", "true", "-o", tmp_path / "small"
    )
    assert outcome.status == 3 and "only a valid test" in outcome.err
    assert not (tmp_path / "small").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_each_planted_fault_from_end_to_end(cli, diff, tmp_path, name):
    fault = FAULTS[name]
    options = ("--op", fault.operator, "--kind", "positive", "--seed", 1, "--count", 125)
    with resident(tmp_path, name) as sut:
        groups = fuzz(cli, tmp_path, sut, *options)["groups"]
        group = next(each for each in groups if each["detail"] == fault.cause)
        assert cli("shrink", group["test"], "--sut", sut, "-o", tmp_path / "small").status == 0
        small = example_in(tmp_path / "small")
        assert len(small.operations) == 1 and small.size <= 64
        assert diff(tmp_path / "small", "--sut", sut)["causes"][0]["id"] == fault.cause
