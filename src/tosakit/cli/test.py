"""`tosakit test`."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tosakit.cli import options
from tosakit.cli.progress import with_progress
from tosakit.errors import malformed, printable

if TYPE_CHECKING:
    from tosakit.conformance.running.record import Record
    from tosakit.conformance.running.suite import SuiteRun
    from tosakit.conformance.running.trial import Trial

_Decorator = Callable[[Callable[..., int]], Callable[..., int]]

_MOST_FAILURES_EXPLAINED = 20
_NOTHING_STORED = "no result is stored, so tosakit was compared only with itself"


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
    from tosakit.conformance.reports.text import write_text
    from tosakit.conformance.running.journal import open_journal
    from tosakit.conformance.running.suite import SuiteRun, journal_settings, tests_under
    from tosakit.engine.session import available_cores

    trial = _trial(scheduler is None, **settings)
    tests = tests_under(roots, trial)
    if not tests:
        raise malformed("no-tests", f"no test was found in {', '.join(map(str, roots))}")
    with open_journal(
        journal_path, journal_settings(roots, trial), resume or rerun_failed
    ) as journal:
        run = SuiteRun(tests, trial, journal)
        _run(run, run.due(rerun_failed), jobs or (1 if trial.sut else available_cores()), scheduler)
        status = _sum_up(run)
        reports = ((junit_path, junit_report), (json_path, json_report), (html_path, html_report))
        for path, report in reports:
            if path:
                write_text(path, report(run))
    if status is None:
        raise malformed("no-tests", "no test is left to run after the filters and skips")
    return status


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
    from tosakit.conformance.running.commands import Command
    from tosakit.conformance.running.selection import Selection
    from tosakit.conformance.running.trial import Trial
    from tosakit.ops.profiles import parse_level

    program = None if sut is None else Command.parse(sut, is_local)
    selection, level = Selection.parse(**filters), parse_level(level).name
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


def _print_failure(record: "Record", in_full: bool) -> None:
    # Not click.echo, which would write past a progress bar.
    print(f"{record.outcome.words.upper()}: {printable(record.test)}")
    lines = [*record.details(), *(f"| {line}" for line in record.output.splitlines()[-3:])]
    for line in "\n".join(lines if in_full else [record.message]).splitlines():
        print(f"  {printable(line[:500])}", flush=True)


def _sum_up(run: "SuiteRun") -> int | None:
    """Print the totals, and give the exit status, or None if no test has run."""
    from tosakit.conformance.running.record import Outcome

    counts, notes = run.counts(), Counter[str]()
    for record in run.records():
        own = () if record.is_independent else (_NOTHING_STORED,)
        notes.update({*own, *(note for finding in record.findings for note in finding.notes)})
    for note, count in notes.items():
        click.echo(f"note on {_tests(count)}: {printable(note)}")
    totals = (f"{counts[outcome]:,} {outcome.words}" for outcome in Outcome if counts[outcome])
    if counts:
        click.echo(f"{_tests(counts.total())}: {', '.join(totals)}")
    if counts.keys() <= {Outcome.SKIPPED}:
        return None
    return int(any(outcome.is_failure for outcome in counts))


def _tests(count: int) -> str:
    return f"{count:,} test{'s' * (count != 1)}"
