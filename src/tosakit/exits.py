"""Ending a command with the right status and a clear message, whatever went wrong."""

import atexit
import gc
import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from tosakit.errors import EXIT_INTERNAL, EXIT_UNUSABLE, EXIT_VALID, TosaError, printable

_EXIT_INTERRUPTED = 130
_EXIT_PIPE_CLOSED = 141


def run_command(command: click.Command, name: str, arguments: Sequence[str] | None) -> NoReturn:
    """Run a command whose callback returns its exit status, or None for 0."""
    atexit.register(gc.freeze)  # spares Python a search for garbage as it ends
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a name may be in any script
    try:
        status = _invoke(command, name, list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
    except TosaError as error:
        click.echo(str(error), err=True)
        status = error.exit_code
    except click.ClickException as error:
        error.show()
        status = EXIT_UNUSABLE  # click's own 2 would mean an invalid graph
    except (click.Abort, KeyboardInterrupt):
        status = _EXIT_INTERRUPTED
    except BrokenPipeError:
        _drop_pending_output()
        status = _EXIT_PIPE_CLOSED
    except MemoryError:
        click.echo(f"{name}: there is not enough memory", err=True)
        status = EXIT_UNUSABLE
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        click.echo(printable(f"{name}: {subject}{error.strerror or error}"), err=True)
        _drop_pending_output()
        status = EXIT_UNUSABLE
    except Exception as error:
        _report_bug(name, error)
        status = EXIT_INTERNAL
    sys.exit(status)


def _invoke(command: click.Command, name: str, arguments: list[str]) -> int:
    """Not through click's `main`, which ends with status 1 when a pipe closes."""
    variable = f"_{name}_COMPLETE".replace("-", "_").upper()
    if instruction := os.environ.get(variable):
        from click.shell_completion import shell_complete

        return shell_complete(command, {}, name, variable, instruction)
    try:
        with command.make_context(name, arguments) as context:
            return command.invoke(context) or EXIT_VALID
    except click.exceptions.Exit as stop:
        return stop.exit_code


def _drop_pending_output() -> None:
    """If standard output cannot be written, keep Python from trying again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _report_bug(name: str, error: Exception) -> None:
    if os.environ.get("TOSAKIT_TRACEBACK"):
        traceback.print_exception(error)
    cause = printable(f"{type(error).__name__}: {error}")
    advice = "This is a bug in tosakit. TOSAKIT_TRACEBACK=1 shows where it happened."
    click.echo(f"{name}: internal error: {cause}\n{advice}", err=True)
