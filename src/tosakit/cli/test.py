"""`tosakit test`."""

import sys
from collections import Counter
from collections.abc import Callable
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tosakit.cli import options
from tosakit.errors import EXIT_INTERNAL, TosaError, malformed, printable
from tosakit.files import require_distinct
from tosakit.progress import with_progress

if TYPE_CHECKING:
    from tosakit.conformance.running.record import Record
    from tosakit.conformance.running.suite import SuiteRun
    from tosakit.conformance.running.trial import Trial

_Decorator = Callable[[Callable[..., int]], Callable[..., int]]

_MOST_FAILURES_EXPLAINED = 20
_MOST_REMARKS = 10
_MOST_OUTPUT_LINES = 3
_LONGEST_LINE = 500
_NOTHING_STORED = "no result is stored, so tosakit was compared only with itself"
_OTHER_BUILD = "the result is from before the command or tosakit was last changed"


def _filter(flag: str, name: str, metavar: str, help: str) -> _Decorator:
    return click.option(flag, name, metavar=metavar, multiple=True, help=help)


def _file(flag: str, help: str) -> _Decorator:
    return click.option(flag, f"{flag[2:]}_path", metavar="FILE", type=options.FILE, help=help)


@click.command("test")
@click.argument("roots", metavar="DIR...", nargs=-1, required=True, type=options.FILE)
@options.sut
@options.timeout
@click.option(
    "--engine",
    type=click.Choice(["reference", "auto", "fast"]),
    default="reference",
    show_default=True,
    help="The engine to test when there is no --sut.",
)
@_filter("--op", "operators", "OP", "Only the tests of these operators.")
@_filter("--type", "types", "TYPE", "Only the tests on these element types, such as int8.")
@_filter("--name", "names", "PATTERN", "Only the tests whose path has this text or pattern.")
@_filter("--profile", "profiles", "P", "Skip the tests that need another profile.")
@_filter("--extension", "extensions", "X", "Skip the tests that need other extensions.")
@options.level
@options.tolerance
@options.jobs
@options.scheduler
@_file("--junit", "Write JUnit XML.")
@_file("--json", "Write JSON.")
@_file("--html", "Write a self-contained page.")
@_file("--journal", "Record results here as they come.  [default: in the cache folder]")
@click.option("--resume", is_flag=True, help="Run only the tests with no recorded result.")
@click.option("--rerun-failed", is_flag=True, help="As --resume, and run the failures again.")
@click.option(
    "--keep", metavar="DIR", type=options.FILE, help="Keep the files of --sut's failures."
)
def command(
    roots: tuple[Path, ...],
    jobs: int | None,
    scheduler: str | None,
    junit_path: Path | None,
    json_path: Path | None,
    html_path: Path | None,
    journal_path: Path | None,
    resume: bool,
    rerun_failed: bool,
    **settings: Any,
) -> int:
    """Run the tests in and below each DIR, on tosakit or on your own command.

    The command runs without a shell, on a copy of each test. It must write the test's ofm_files
    into {out} and exit with 0, or refuse an invalid graph with 2.

    \b
    Examples:
      tosakit test suite --op CONV2D --type int8
      tosakit test suite --sut 'my-npu {desc} {out}' -j 4 --html report.html

    Exit status: 0 no test failed, 1 some did, 3 none was found or an option cannot be used.
    """
    from tosakit.conformance.reports.html import html_report
    from tosakit.conformance.reports.json import json_report
    from tosakit.conformance.reports.junit import junit_report
    from tosakit.conformance.running.journal import open_journal
    from tosakit.conformance.running.stamps import stamp_of_build
    from tosakit.conformance.running.suite import SuiteRun, chosen_tests, journal_settings
    from tosakit.report.text import is_standard_output, write_text
    from tosakit.runtime.cores import available_cores

    trial = _trial(scheduler is None, **settings)
    tests = chosen_tests(roots, trial.selection)
    if not tests:
        raise malformed("no-tests", f"no test was found in {', '.join(map(str, roots))}")
    reports = ((junit_path, junit_report), (json_path, json_report), (html_path, html_report))
    report_paths = [path for path, _ in reports if path]
    _check_outputs(report_paths, journal_path, tests, trial)
    shared, build = journal_settings(roots, trial), stamp_of_build(trial.sut)
    jobs = jobs or (1 if trial.sut else available_cores())
    messages = sys.stderr if any(map(is_standard_output, report_paths)) else sys.stdout
    with open_journal(journal_path, shared, build, resume or rerun_failed) as journal:
        run = SuiteRun(tests, trial, journal)
        with redirect_stdout(messages):
            _run(run, run.due(rerun_failed), jobs, scheduler)
            _sum_up(run)
        for path, report in reports:
            if path:
                write_text(path, report(run))
        return _status(run)


def _check_outputs(
    reports: list[Path], journal: Path | None, tests: list[str], trial: "Trial"
) -> None:
    from tosakit.conformance.running.suite import files_read
    from tosakit.report.text import require_own_files, require_writable

    for path in reports:
        require_writable(path)
    require_own_files([*reports, journal] if journal else reports)
    if existing := [path for path in reports if path.is_file()]:
        require_distinct(existing, files_read(tests, trial))


def _trial(
    is_local: bool,
    sut: str | None,
    timeout: float,
    engine: str,
    level: str,
    tolerance: float | None,
    keep: Path | None,
    **filters: tuple[str, ...],
) -> "Trial":
    from tosakit.conformance.running.selection import Filters
    from tosakit.conformance.running.trial import Trial
    from tosakit.ops.profiles import parse_level
    from tosakit.process.commands import Command

    program = None if sut is None else Command.parse(sut, is_local)
    selection, level = Filters.parse(**filters), parse_level(level).name
    return Trial(program, timeout, engine, level, tolerance, selection, keep and keep.absolute())


def _run(run: "SuiteRun", due: list[str], jobs: int, scheduler: str | None) -> None:
    if len(due) < len(run.tests):
        click.echo(f"{len(run.tests) - len(due):,} results are taken from the last run", err=True)
    failures = 0
    try:
        with closing(run.run(due, jobs, scheduler)) as records:
            for record in with_progress(records, len(due), "tests"):
                if record and record.outcome.is_failure:
                    failures += 1
                    _print_failure(record, failures <= _MOST_FAILURES_EXPLAINED)
    except KeyboardInterrupt:
        click.echo("interrupted; add --resume to go on from here", err=True)
        raise
    except TosaError:  # as when the journal's disk is full
        _sum_up(run)
        click.echo("the run is not complete; add --resume to go on from here", err=True)
        raise


def _print_failure(record: "Record", in_full: bool) -> None:
    # Not click.echo, which would write past a progress bar.
    print(f"{record.outcome.words.upper()}: {printable(record.test)}")
    output = record.output.splitlines()[-_MOST_OUTPUT_LINES:]
    lines = [*record.details(), *(f"| {line}" for line in output)]
    for line in "\n".join(lines if in_full else [record.message]).splitlines():
        print(f"  {printable(line[:_LONGEST_LINE])}", flush=True)


def _sum_up(run: "SuiteRun") -> None:
    """Print the commonest notes and reasons for skipping, then the totals."""
    from tosakit.conformance.running.record import Outcome

    notes, skips = Counter[str](), Counter[str]()
    if outdated := run.count_from_other_builds():
        click.echo(f"note on {_tests(outdated)}: {_OTHER_BUILD}")
    for record in run.records():
        notes.update(_notes(record))
        if record.outcome is Outcome.SKIPPED:
            skips[record.message] += 1
    for lead, remarks in (("note on", notes), ("skipped", skips)):
        for remark, count in remarks.most_common(_MOST_REMARKS):
            click.echo(f"{lead} {_tests(count)}: {printable(remark)}")
        if len(remarks) > _MOST_REMARKS:
            click.echo(f"and {len(remarks) - _MOST_REMARKS:,} more, which the reports list")
    if counts := run.counts():
        totals = (f"{counts[outcome]:,} {outcome.words}" for outcome in Outcome if counts[outcome])
        click.echo(f"{_tests(counts.total())}: {', '.join(totals)}")


def _notes(record: "Record") -> list[str]:
    from tosakit.conformance.running.record import Outcome

    notes = [note for finding in record.findings for note in finding.notes]
    if not record.is_independent:
        notes.append(_NOTHING_STORED)
    if record.outcome is Outcome.PASS and record.message:
        notes.append(record.message)
    return list(dict.fromkeys(notes))


def _status(run: "SuiteRun") -> int:
    from tosakit.conformance.running.record import Outcome

    outcomes = run.counts().keys()
    if outcomes <= {Outcome.SKIPPED}:
        raise malformed("no-tests", "no test is left to run after the filters and skips")
    if run.has_met_bug():
        return EXIT_INTERNAL
    return int(any(outcome.is_failure for outcome in outcomes))


def _tests(count: int) -> str:
    return f"{count:,} test{'s' * (count != 1)}"
