"""`tosakit-reference-model`, the stand-in for the command `tosa_reference_model`."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import click

from tosakit.compat.log import LogSettings
from tosakit.errors import unsupported
from tosakit.exits import run_command
from tosakit.startup import tune_process

_DESCRIPTOR_LISTS = {
    "ifm_name": "Input tensors",
    "ifm_file": "Their files",
    "ofm_name": "Output tensors",
    "ofm_file": "Their files",
    "variable_name": "Variables",
    "variable_file": "Their files, which are updated after the run",
}


def _refuse(reason: str) -> Callable[[click.Context, click.Parameter, str | None], None]:
    def refuse(context: click.Context, option: click.Parameter, value: str | None) -> None:
        if value:
            raise unsupported("option", f"--{option.name} cannot apply: {reason}")

    return refuse


def _switch(*names: str, default: bool, help: str) -> click.Option:
    return click.Option(names, type=bool, default=default, metavar="0|1", help=help)


def _accepted(*names: str, **settings: Any) -> click.Option:
    return click.Option(names, expose_value=False, **settings)


_OPTIONS: list[click.Parameter] = [
    click.Option(["--test_desc"], metavar="FILE", help="The test's descriptor."),
    click.Option(
        ["--flatbuffer_dir"],
        metavar="DIR",
        help="Where the graph, inputs and variables are.  [default: the descriptor's folder]",
    ),
    click.Option(
        ["--output_dir"],
        metavar="DIR",
        help="Where outputs go.  [default: the descriptor's folder]",
    ),
    click.Option(["--tosa_file"], metavar="FILE", help="The graph, in place of the descriptor's."),
    *(
        click.Option([f"--{key}"], metavar="A,B", help=f"{what}, in place of the descriptor's.")
        for key, what in _DESCRIPTOR_LISTS.items()
    ),
    click.Option(["--tosa_level"], default="NONE", metavar="NONE|EIGHTK", help="The level."),
    _switch("--validate_only", default=False, help="Check the graph and read no inputs."),
    _switch("--eval", "evaluate", default=True, help="Run the graph."),
    _switch("--output_tensors", default=True, help="Write the outputs."),
    _switch(
        "-p", "--precise_mode", default=False, help="Compute floats in fp64, and write bounds."
    ),
    _switch(
        "--initialize_variable_tensor_from_numpy",
        "read_variables",
        default=False,
        help="Start variables from their files.",
    ),
    _switch("--dump_intermediates", default=False, help="Log every tensor's elements."),
    click.Option(["--fp_format"], default="0.5", help="Width and precision of logged floats."),
    click.Option(["-l", "--loglevel"], default="NONE", help="With -d, any but NONE logs tensors."),
    click.Option(["-d", "--debugmask"], help="GT, OP or ALL logs each tensor's name and type."),
    click.Option(["-o", "--logfile"], metavar="FILE", help="Log here, not to standard error."),
    _accepted("--operator_fbs", metavar="FILE", help="Not needed: the schemas are built in."),
    _accepted(
        "--terminate_early",
        type=bool,
        is_flag=False,
        flag_value=True,
        help="Always so: a run stops at the first broken REQUIRE.",
    ),
    _accepted(
        "--custom_op_lib_path",
        hidden=True,
        callback=_refuse("CUSTOM operators are Python functions; see Session(custom=...)"),
    ),
    _accepted(
        "-i",
        "--input_tensor_file",
        hidden=True,
        callback=_refuse("give inputs with --ifm_name and --ifm_file"),
    ),
]


@click.command(params=_OPTIONS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(
    None, "-v", "--version", package_name="tosakit", message="tosakit %(version)s"
)
def _command(**flags: Any) -> int:
    """Run a TOSA test, with the flags, files and exit status of Arm's tosa_reference_model.

    \b
    Example:
      tosakit-reference-model --test_desc desc.json --output_dir out

    Exit status: 0 valid, 1 unpredictable, 2 invalid, 3 a file or flag cannot be used.
    """
    tune_process(uses_kernels=not flags["precise_mode"])
    from tosakit.compat.job import Job

    log = LogSettings(
        file=flags.pop("logfile"),
        level=flags.pop("loglevel"),
        mask=flags.pop("debugmask"),
        dump_intermediates=flags.pop("dump_intermediates"),
        fp_format=flags.pop("fp_format"),
    )
    lists = {key: flags.pop(key) for key in _DESCRIPTOR_LISTS}
    overrides = {key: text.removesuffix(",").split(",") for key, text in lists.items() if text}
    return Job(overrides=overrides, log=log, **flags).run()


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    run_command(_command, "tosakit-reference-model", arguments)
