"""Numbers that change when files do, which tell whether a recorded result still holds."""

import os
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tosakit.conformance.descriptor import DESCRIPTOR_NAME, load_descriptor
from tosakit.errors import TosaError
from tosakit.files import StrPath
from tosakit.process.commands import Command


def stamp_of_test(test: str) -> int:
    """Of the files in a test's folder, and those that it names elsewhere."""
    descriptor = Path(test, DESCRIPTOR_NAME) if Path(test).is_dir() else Path(test)
    files: list[StrPath] = []
    with suppress(OSError, TosaError):  # its record then says that the test is broken
        with os.scandir(descriptor.parent) as entries:
            files += sorted(entry.path for entry in entries if entry.is_file())
        # Parsing every descriptor would slow a run, and few can name another folder.
        if descriptor.is_file() and b"/" in descriptor.read_bytes():
            files += load_descriptor(descriptor).source_files
    return _stamp(files)


def stamp_of_build(sut: Command | None) -> int:
    """Of this installation of tosakit, and of the command's own files."""
    return _stamp([__file__, *(sut.own_files() if sut else ())])


def _stamp(files: Iterable[StrPath]) -> int:
    facts = []
    for file in files:
        with suppress(OSError):
            status = os.stat(file)  # noqa: PTH116
            # Archives and copies keep the time of modification, but never that of change.
            facts.append((os.fspath(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return zlib.crc32(ascii(facts).encode())
