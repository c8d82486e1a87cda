"""Running plans that were compiled for another processor: Arm under qemu, AVX-512 under Bochs.

The kernels, the native runner and the data of many graphs are linked into one static program,
which runs them all and writes out its memory of results.
"""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from tosakit.compiler.planner import make_plan
from tosakit.compiler.schedule import Schedule
from tosakit.kernels.library import Library
from tosakit.kernels.llvm import compile_source
from tosakit.kernels.targets import TARGETS
from tosakit.reference.interpreter import Interpreter

_SOURCES = Path(__file__).parents[1] / "kernels" / "bare_metal"
_IMAGE, _WORK = range(2)
_TOOLS = {
    "aarch64": ("qemu-aarch64", "aarch64-linux-gnu-as", "aarch64-linux-gnu-ld"),
    "x86_64": ("bochs", *(f"x86_64-linux-gnu-{tool}" for tool in ("as", "ld", "objcopy"))),
}
_PROCESSORS = {
    "neon": "cortex-a53",
    "neon-dot": "cortex-a76",
    "neon-i8mm": "max",
    "avx512": "corei7_skylake_x",
    "avx512-vnni": "corei7_icelake_u",
    "avx512-vbmi": "corei7_icelake_u",
    "amx": "sapphire_rapids",
}
EMULATED_TARGETS = tuple(name for name in _PROCESSORS if name != "amx")
_CYLINDER_BYTES = 16 * 63 * 512
_BOCHS_MISREADS = re.compile(
    # Bochs 2.7 fails to scale the short displacement of an EVEX `vpextrw` to memory,
    rb"\x62.\x7d\x08\x15[\x40-\x7f]"
    # and faults on a gather whose indices are in one of the upper 16 registers.
    rb"|\x62.[\x7d\xfd][\x01-\x07\x21-\x27\x41-\x47][\x90-\x93]",
    re.DOTALL,
)
_BOCHS_SETTINGS = """
megs: 256
cpu: model={processor}, reset_on_triple_fault=0
ata0-master: type=disk, path=disk, mode=flat
boot: disk
port_e9_hack: enabled=1
display_library: term
sound: driver=dummy
speaker: enabled=0
log: bochs.log
panic: action=fatal
"""


def missing_tools(target_name):
    missing = [tool for tool in _TOOLS[TARGETS[target_name].architecture] if not shutil.which(tool)]
    if target_name == "amx" and not missing:
        listed = subprocess.run(["bochs", "--help", "cpu"], capture_output=True, text=True)
        if _PROCESSORS["amx"] not in listed.stdout + listed.stderr:
            return ["a Bochs that is built with AMX"]
    return missing


class _Program:
    """Constants and inputs go in `image`. Results, then everything else, go in zeroed `work`."""

    def __init__(self, schedules, library):
        self.symbols = library.symbols
        self.image, self.work_bytes, self.places = bytearray(), 0, {}
        self.globals, self.calls = [], []
        self.flags = self.reserve(4 * len(schedules))
        for schedule in schedules:
            for view in schedule.outputs.values():
                self.places[view.buffer] = _WORK, self.reserve(view.buffer.bytes)
        self.result_bytes = self.work_bytes
        self.arena = self.reserve(max(schedule.arena_bytes for schedule in schedules))
        self.scratch = self.reserve(max(k.scratch_bytes for s in schedules for k in s.kernels))

    def reserve(self, size):
        start = self.work_bytes
        self.work_bytes += size + -size % 64
        return start

    def embed(self, array):
        self.image += bytes(-len(self.image) % 64)
        start = len(self.image)
        self.image += array.tobytes()
        return start

    def locate(self, view, schedule):
        buffer = view.buffer
        if buffer in schedule.offsets:
            self.places[buffer] = _WORK, self.arena + schedule.offsets[buffer]
        elif buffer not in self.places:
            self.places[buffer] = _IMAGE, self.embed(buffer.data)
        base, offset = self.places[buffer]
        return base, offset + view.offset * buffer.type.bytes

    def add(self, schedule, inputs):
        for name, view in schedule.inputs.items():
            self.places[view.buffer] = _IMAGE, self.embed(inputs[name])
        words = []
        for launch in schedule.launches:
            operands = [self.locate(view, schedule) for view in launch.operands]
            listed = _address("image", self.embed(np.array(operands, np.int64)))
            words += [f"ptrtoint (ptr @{self.symbols[launch.kernel]} to i64)", 0]
            words += [launch.kernel.tasks, len(operands), f"ptrtoint ({listed} to i64)"]
        runner = self.symbols[schedule.runner]
        case, count = len(self.calls), len(schedule.launches)
        table = ", ".join(f"i64 {word}" for word in words)
        self.globals.append(f"@steps{case} = global [{len(words)} x i64] [{table}]")
        job = f"ptr @steps{case}, i64 {count}, ptr @bases, i64 1, [4 x i64] zeroinitializer"
        self.globals.append(f"@job{case} = global {{ptr, i64, ptr, i64, [4 x i64]}} {{{job}}}")
        self.calls.append(
            f"%flag{case} = call i32 @{runner}(ptr @job{case}, {_address('work', self.scratch)}, "
            "i32 0)\n"
            f"store i32 %flag{case}, {_address('work', self.flags + 4 * case)}"
        )

    def to_ir(self):
        escaped = "\\" + self.image.hex("\\")
        return "\n".join(
            [
                *(f"declare i32 @{name}(...)" for name in self.symbols.values()),
                f'@image = global [{len(self.image)} x i8] c"{escaped}", align 64',
                f"@work = global [{self.work_bytes} x i8] zeroinitializer, align 64",
                "@bases = global [2 x ptr] [ptr @image, ptr @work]",
                *self.globals,
                "define i64 @run_plans() nounwind {",
                *self.calls,
                f"ret i64 {self.result_bytes}\n}}",
            ]
        )


def _address(symbol, offset):
    return f"ptr getelementptr (i8, ptr @{symbol}, i64 {offset})"


def run_emulated(cases, target_name, folder):
    """Each (graph, inputs) that the emulator can run, with its outputs or None if flagged."""
    target = TARGETS[target_name]
    target = replace(target, triple=f"{target.architecture}-unknown-linux-gnu")
    plans = (make_plan(graph, Interpreter(graph), target, observed=False) for graph, _ in cases)
    schedules = [Schedule.of(plan, target) for plan in plans]
    library = Library((f for each in schedules for f in (each.runner, *each.kernels)), target)
    library.compile()
    if target.architecture == "x86_64":
        misread = {name for name, code in library.objects.items() if _BOCHS_MISREADS.search(code)}
        is_fit = [misread.isdisjoint(map(library.symbols.get, each.kernels)) for each in schedules]
        cases, schedules = list(compress(cases, is_fit)), list(compress(schedules, is_fit))
    program = _Program(schedules, library)
    for schedule, (_, inputs) in zip(schedules, cases, strict=True):
        program.add(schedule, inputs)
    objects = library.objects | {"main": compile_source(program.to_ir(), target.triple)}
    for name, code in objects.items():
        (folder / name).write_bytes(code)
    emulate = _under_qemu if target.architecture == "aarch64" else _under_bochs
    memory = emulate(list(objects), _PROCESSORS[target_name], folder)

    def tensor(graph, name, view):
        type = graph.main.tensors[name].type
        return np.ndarray(type.shape, type.numpy, memory, program.places[view.buffer][1])

    flags = np.frombuffer(memory, np.int32, len(cases), program.flags)
    outputs = [
        None if flag else {name: tensor(graph, name, view) for name, view in each.outputs.items()}
        for flag, each, (graph, _) in zip(flags, schedules, cases, strict=True)
    ]
    return list(zip(cases, outputs, strict=True))


def _call(folder, *command):
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, timeout=300).stdout


def _under_qemu(objects, processor, folder):
    qemu, assembler, linker = _TOOLS["aarch64"]
    _call(folder, assembler, _SOURCES / "aarch64.s", "-o", "start.o")
    _call(folder, linker, "start.o", *objects, "-o", "program")
    return _call(folder, qemu, "-cpu", processor, "./program")


def _under_bochs(objects, processor, folder):
    bochs, assembler, linker, copier = _TOOLS["x86_64"]

    def flat_image(source, address, objects=(), sectors=0):
        _call(folder, assembler, f"--defsym=SECTORS={sectors}", _SOURCES / source, "-o", "start.o")
        _call(folder, linker, "-N", f"-Ttext={address:#x}", "start.o", *objects, "-o", "linked")
        _call(folder, copier, "-O", "binary", "-R", ".note.*", "linked", "flat")
        return (folder / "flat").read_bytes()

    program = flat_image("x86_64.s", 0x200000, objects)
    disk = flat_image("boot.s", 0x7C00, sectors=len(program) // 512 + 1) + program
    (folder / "disk").write_bytes(disk + bytes(2 * _CYLINDER_BYTES - len(disk) % _CYLINDER_BYTES))
    (folder / "settings").write_text(_BOCHS_SETTINGS.format(processor=processor))
    (folder / "commands").write_text("continue\nquit\n")  # Debian builds it with its debugger
    # Powering off counts as a failure, so only the output tells how it went.
    ended = subprocess.run(
        [bochs, "-q", "-f", "settings", "-rc", "commands"],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "TERM": "dumb"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=300,
    )
    _, found, memory = ended.stdout.partition(b"RESULTS:")
    assert found, ended.stderr.decode() + (folder / "bochs.log").read_text()[-2000:]
    return memory
