"""LLVM itself: from IR to an object file, and from object files to callable code.

Run as a script, this is a helper process that compiles what it is sent. It therefore imports
nothing of tosakit.
"""

import os
import pickle
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from llvmlite import binding

_IN_USE = threading.RLock()
"""A fork waits for this, or the child would inherit llvmlite's own lock while it is held."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_IN_USE.acquire, after_in_parent=_IN_USE.release, after_in_child=_IN_USE.release
    )


@contextmanager
def _using_llvm() -> Iterator[None]:
    with _IN_USE:
        yield


def _machine(triple: str, *, for_loading: bool = False) -> Any:
    if triple == binding.get_process_triple():  # the others would only take up memory
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
    else:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
    # The loader handles ELF best, on every system.
    name = f"{triple}-elf" if "windows" in triple else triple
    target = binding.Target.from_triple(name)
    return target.create_target_machine(opt=2, reloc="pic", codemodel="small", jit=for_loading)


_compiling_machine = cache(_machine)


@_using_llvm()
def compile_source(source: str, triple: str) -> bytes:
    """The object file for a module of IR."""
    machine = _compiling_machine(triple)
    with binding.create_context() as context, binding.parse_assembly(source, context) as module:
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        # The DSL leaves one thing to do: moving its variables from the stack to registers.
        passes = binding.create_new_module_pass_manager()
        passes.add_sroa_pass()
        options = binding.create_pipeline_tuning_options(speed_level=0)
        passes.run(module, binding.create_pass_builder(machine, options))
        return bytes(machine.emit_object(module))


class LoadedCode:
    """Object files in executable memory, which lasts as long as this object."""

    @_using_llvm()
    def __init__(self, objects: Iterable[bytes], triple: str) -> None:
        machine = _machine(triple, for_loading=True)
        # That memory manager keeps code and its constants within reach of each other.
        self._engine = binding.create_mcjit_compiler(
            binding.parse_assembly(""), machine, use_lmm=True
        )
        # The engine reads an object's bytes in place.
        self._objects = list(objects)
        for data in self._objects:
            self._engine.add_object_file(binding.ObjectFileRef.from_data(data))
        self._engine.finalize_object()

    @_using_llvm()
    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))


def _serve() -> None:
    """Answer each pickled (source, triple) on standard input with a pickled object file."""
    with suppress(EOFError):
        while True:
            pickle.dump(compile_source(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
