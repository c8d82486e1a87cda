"""The instruction sets that kernels are generated for."""

import os
from dataclasses import dataclass, replace
from functools import cache

from tosakit.errors import unsupported

TARGET_VARIABLE = "TOSAKIT_TARGET"


@dataclass(frozen=True)
class CpuTarget:
    """An instruction set. Kernels use the features listed here and no others."""

    name: str
    architecture: str | None
    """None stands for whatever LLVM runs on."""
    features: tuple[str, ...] = ()
    vector_bits: int = 128
    registers: int = 16
    is_tested: bool = True
    """Whether the test suite can execute its code. If not, it is used only on request."""
    triple: str = ""
    tuning: str = "generic"
    """The processor whose timings LLVM schedules for."""

    @property
    def lanes(self) -> int:
        """The 32-bit lanes of one register."""
        return self.vector_bits // 32

    @property
    def converts_half(self) -> bool:
        return "f16c" in self.features or "neon" in self.features

    @property
    def attributes(self) -> str:
        """What LLVM has to know about each function."""
        features = ",".join(f"+{feature}" for feature in self.features)
        return (
            f'nounwind "target-features"="{features}" "tune-cpu"="{self.tuning}" '
            f'"prefer-vector-width"="{self.vector_bits}"'
        )


_AVX2 = ("avx2", "fma", "f16c", "bmi2")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl")

TARGETS = {
    target.name: target
    for target in (  # the fastest first
        CpuTarget("avx512-vnni", "x86_64", (*_AVX512, "avx512vnni"), 512, 32),
        CpuTarget("avx512", "x86_64", _AVX512, 512, 32),
        CpuTarget("avx-vnni", "x86_64", (*_AVX2, "avxvnni"), 256, is_tested=False),
        CpuTarget("avx2", "x86_64", _AVX2, 256),
        CpuTarget("neon-dot", "aarch64", ("neon", "dotprod"), registers=32),
        CpuTarget("neon", "aarch64", ("neon",), registers=32),
        CpuTarget("portable", None),
    )
}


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
        present |= {"neon", "dotprod"} if tuning.startswith("apple-m") else {"neon"}
    return {
        name: replace(target, triple=triple, tuning=tuning)
        for name, target in TARGETS.items()
        if target.architecture in (architecture, None) and present.issuperset(target.features)
    }
