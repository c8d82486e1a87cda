"""The options with which `generate` and `fuzz` choose their tests."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from tosakit.testgen.generator import Generator

Callback = TypeVar("Callback", bound=Callable[..., Any])

_KINDS = ("positive", "negative", "graph")


def options(*default_kinds: str) -> Callable[[Callback], Callback]:
    """Adds the options, whose values are the arguments of `generator`."""
    declarations = (
        click.option(
            "--op", "operators", metavar="OP", multiple=True, help="An operator.  [default: all]"
        ),
        click.option(
            "--kind",
            "kinds",
            type=click.Choice([*_KINDS, "all"]),
            multiple=True,
            default=default_kinds,
            show_default=True,
            help="One valid operator, one that breaks a rule, or a graph of several.",
        ),
        click.option(
            "--profile", "profiles", metavar="P", multiple=True, help="Keep to these profiles."
        ),
        click.option(
            "--extension", "extensions", metavar="X", multiple=True, help="And to these extensions."
        ),
        click.option(
            "--tosa-version", metavar="V", default="1.0", show_default=True, help="Or 1.1, or 0.80."
        ),
        click.option("--small", is_flag=True, help="No long axes, whole ranges or data sets."),
        click.option(
            "--seed", metavar="S", type=int, default=0, show_default=True, help="Any integer."
        ),
    )

    def decorate(callback: Callback) -> Callback:
        for declaration in reversed(declarations):
            callback = declaration(callback)
        return callback

    return decorate


def generator(
    operators: tuple[str, ...],
    kinds: tuple[str, ...],
    profiles: tuple[str, ...],
    extensions: tuple[str, ...],
    tosa_version: str,
    small: bool,
    seed: int,
) -> "Generator":
    from tosakit.testgen.generator import Generator, SuiteOptions
    from tosakit.validate.target import Target
    from tosakit.versions import Version

    selection = SuiteOptions(
        Version.parse(tosa_version),
        tuple(name.strip() for text in operators for name in text.split(",")),
        _KINDS if "all" in kinds else kinds,
        Target.parse(profiles, extensions or None, "8k"),
        small,
    )
    return Generator(selection, seed)
