"""The `tosakit` command."""

from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import click

from tosakit.exits import run_command

# Each is a module of this package with a `command`.
_COMMANDS = (
    "run",
    "check",
    "info",
    "view",
    "convert",
    "verify",
    "test",
    "bench",
    "diff",
    "compare",
    "extract",
    "generate",
    "fuzz",
    "shrink",
)


class _Commands(click.Group):
    """Imports only the command that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"tosakit.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tosakit", message="tosakit %(version)s")
def tosakit() -> None:
    """Open, check and run TOSA, MLIR, ONNX, TFLite and ExecuTorch graphs, exactly and fast.

    \b
    Examples:
      tosakit info model.tosa
      tosakit check model.tosa --profile PRO-INT --level 8k
      tosakit run model.tosa -i input.npy -o out

    \b
    Exit status: 0 valid or passed; 1 unpredictable or failed; 2 invalid;
    3 a file or option cannot be used; 70 a bug in tosakit.
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    run_command(tosakit, "tosakit", arguments)
