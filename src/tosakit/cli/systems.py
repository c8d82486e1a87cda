"""The system under test of `fuzz` and `shrink`."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from tosakit.mismatch.system import System


def system_under_test(
    sut: str | None, compiler_pass: str | None, seconds: float, is_local: bool = True
) -> "System":
    from tosakit.mismatch.passes import PassSystem
    from tosakit.mismatch.system import CommandSystem
    from tosakit.process.commands import Command

    if (sut is None) == (compiler_pass is None):
        raise click.UsageError("either --sut CMD or --pass CMD is needed")
    command = Command.parse(sut or compiler_pass or "", is_local)
    return PassSystem(command, seconds) if sut is None else CommandSystem(command, seconds)
