"""Ending a command with the right status and a clear message, whatever went wrong."""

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
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")  # a name may be in any script
    try:
        status = command.main(arguments, name, standalone_mode=False) or EXIT_VALID
        sys.stdout.flush()
    except TosaError as error:
        click.echo(str(error), err=True)
        status = error.exit_code
    except click.ClickException as error:
        error.show()
        status = EXIT_UNUSABLE  # click's own 2 would mean an invalid graph
    except (click.Abort, KeyboardInterrupt):
        status = _EXIT_INTERRUPTED
    except (BrokenPipeError, SystemExit) as error:
        status = _status_after(error)
    except MemoryError:
        click.echo(f"{name}: there is not enough memory", err=True)
        status = EXIT_UNUSABLE
    except Exception as error:
        _report_bug(name, error)
        status = EXIT_INTERNAL
    sys.exit(status)


def _status_after(error: BrokenPipeError | SystemExit) -> int | str | None:
    """click turns a closed pipe into exit status 1, which here would mean unpredictable."""
    if isinstance(error, SystemExit) and not isinstance(error.__context__, BrokenPipeError):
        return error.code
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    return _EXIT_PIPE_CLOSED


def _report_bug(name: str, error: Exception) -> None:
    if os.environ.get("TOSAKIT_TRACEBACK"):
        traceback.print_exception(error)
    cause = printable(f"{type(error).__name__}: {error}")
    advice = "This is a bug in tosakit. TOSAKIT_TRACEBACK=1 shows where it happened."
    click.echo(f"{name}: internal error: {cause}\n{advice}", err=True)
