"""Arm's tools from `tosa-tools`, as oracles."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

_SPEC = importlib.util.find_spec("tosa_tools")
PACKAGE = Path(next(iter(_SPEC.submodule_search_locations))) if _SPEC else None
SCHEMA = PACKAGE and PACKAGE / "bin" / "tosa.fbs"


def run(tool, *arguments, cwd=None, seconds=None):
    """Run a native tool or one of the package's scripts."""
    scripts = Path(sys.executable).parent
    native = PACKAGE / "bin" / tool
    # With gdb on the PATH, the reference model would start it on every error.
    environment = os.environ | {"PATH": str(scripts), "OMP_NUM_THREADS": "1"}
    command = [native if native.exists() else scripts / tool, *arguments]
    return subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment,
        capture_output=True,
        text=True,
        timeout=seconds,
    )


def accepts(test_folder, name, result, reference, bounds=None):
    """Whether `tosa_verify` finds the file `result` good enough for the output `name`."""
    arguments = ["--test_desc", Path(test_folder) / "desc.json", "--ofm_name", name]
    arguments += ["--imp_result_file", result, "--ref_result_file", reference]
    outcome = run("tosa_verify", *arguments, *(["--bnd_result_file", bounds] if bounds else []))
    assert outcome.returncode in (0, 2), outcome.stdout + outcome.stderr
    return outcome.returncode == 0
