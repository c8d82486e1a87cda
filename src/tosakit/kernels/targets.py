"""Choosing the instruction set that kernels are generated for."""

import os
from dataclasses import replace
from functools import cache

from tosakit.errors import unsupported
from tosakit.kernels.isa import arm, x86
from tosakit.kernels.isa.description import CpuTarget

TARGET_VARIABLE = "TOSAKIT_TARGET"
TARGETS = {each.name: each for each in (*x86.TARGETS, *arm.TARGETS, CpuTarget("portable", None))}


def host_target() -> CpuTarget:
    """The best tested target that this processor runs, or the one that TOSAKIT_TARGET names."""
    runnable = runnable_targets()
    name = os.environ.get(TARGET_VARIABLE)
    if not name:
        return next(target for target in runnable.values() if target.is_tested)
    if name not in runnable:
        choices = ", ".join(runnable)
        message = f"{TARGET_VARIABLE} is {name!r}, but this processor runs only {choices}"
        raise unsupported("target", message)
    if runnable[name].matrix_dots and not x86.enable_matrix_unit():
        raise unsupported("target", f"the system does not let this process use {name}")
    return runnable[name]


@cache
def runnable_targets() -> dict[str, CpuTarget]:
    """The targets that this processor has the instructions for, the fastest first."""
    from llvmlite import binding

    triple = binding.get_process_triple()
    architecture = triple.partition("-")[0].replace("arm64", "aarch64")
    tuning = binding.get_host_cpu_name()
    try:
        present = {name for name, is_on in binding.get_host_cpu_features().items() if is_on}
    except RuntimeError:  # LLVM cannot list them on every system
        present = set()
    if architecture == "aarch64":
        present |= arm.host_features()
    return {
        name: replace(target, triple=triple, tuning=tuning)
        for name, target in TARGETS.items()
        if target.architecture in (architecture, None) and present.issuperset(target.features)
    }
