"""Showing how far a long job has come."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

import click

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10


def with_progress(items: Iterable[T], total: int, noun: str) -> Iterator[T]:
    """The items, counted on standard error: by a bar in a terminal, else by a line now and then."""
    if sys.stderr.isatty():
        yield from _with_bar(items, total, noun)
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            click.echo(f"{done:,} of {total:,} {noun}", err=True)
            last_line = time.monotonic()


def _with_bar(items: Iterable[T], total: int, noun: str) -> Iterator[T]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ) as progress:
        yield from progress.track(items, total, description=noun)
