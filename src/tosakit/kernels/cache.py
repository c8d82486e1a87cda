"""Compiled kernels on disk. Any trouble with the folder costs time and nothing else."""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from tosakit.errors import TosaError
from tosakit.files import atomic_write, cache_root
from tosakit.kernels.isa.description import CpuTarget
from tosakit.kernels.kernel import NativeFunction

_DIGEST_BYTES = 32
_MAX_FILES = 20_000
"""About 100 MB. Past this, the older half goes."""


def cache_folder() -> Path:
    return cache_root() / "kernels"


@cache
def _generator() -> bytes:
    """What decides a kernel's code besides its description: this package's source, and LLVM."""
    import llvmlite

    return str(llvmlite.__version__).encode() + _source_digest(Path(__file__).parent)


def _source_digest(package: Path) -> bytes:
    """Of the modules at any depth. An installation may hold bytecode in place of sources."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py*")):
        if path.parent.name != "__pycache__":
            digest.update(path.read_bytes())
    return digest.digest()


def symbol(function: NativeFunction, target: CpuTarget) -> str:
    """The name of a function's code, both in its object file and in the cache."""
    description = repr((function, target)).encode()
    return f"k{hashlib.sha256(_generator() + description).hexdigest()[:40]}"


class CodeCache:
    """A file for each kernel: a digest of its name and code, then the code."""

    def __init__(self) -> None:
        self._folder = cache_folder()

    def read(self, name: str) -> bytes | None:
        try:
            content = (self._folder / name).read_bytes()
        except OSError:
            return None
        digest, code = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        return code if digest == _digest(name, code) else None

    def write(self, name: str, code: bytes) -> None:
        with suppress(TosaError), atomic_write(self._folder / name) as file:
            file.write(_digest(name, code) + code)

    def trim(self) -> None:
        with suppress(OSError), os.scandir(self._folder) as listing:
            entries = list(listing)
            if len(entries) > _MAX_FILES:
                entries.sort(key=lambda entry: entry.stat().st_mtime)
                for entry in entries[: len(entries) // 2]:
                    Path(entry.path).unlink()


def _digest(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()
