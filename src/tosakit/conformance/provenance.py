"""Which files of a converted test `convert` wrote. It may remove those, and no others.

A hidden file in the test's folder has a digest of the source's path, and one of each file's name
and content. A file that the user has added or changed matches none.
"""

import hashlib
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tosakit.conformance.descriptor import DESCRIPTOR_NAME
from tosakit.files import atomic_write, explained, read_bytes, resolved

MANIFEST_NAME = ".tosakit-converted"


def keep_only(names: Collection[str], folder: Path, source: Path) -> list[Path]:
    """Record these files as converted from `source`, and remove those of an earlier conversion.

    Returns the other files, which stay.
    """
    foreign = _remove_own(folder, keeping=names)
    digests = [_path_digest(source), *(_file_digest(folder / name) for name in sorted(names))]
    with atomic_write(folder / MANIFEST_NAME) as file:
        file.writelines(digest + b"\n" for digest in digests)
    return foreign


def remove_test(folder: Path, source: Path) -> bool:
    """Remove a test if it was converted from `source` and its descriptor is unchanged."""
    recorded = _recorded(folder)
    if (
        _path_digest(source) not in recorded
        or _file_digest(folder / DESCRIPTOR_NAME) not in recorded
    ):
        return False
    _remove_own(folder, keeping=())
    with explained(folder, "write"):
        (folder / MANIFEST_NAME).unlink()
    with suppress(OSError):  # it holds something else too
        folder.rmdir()
    return True


def _remove_own(folder: Path, keeping: Collection[str]) -> list[Path]:
    recorded, foreign = _recorded(folder), []
    with explained(folder, "write"):
        for path in sorted(folder.iterdir()):
            if path.name in keeping or path.name == MANIFEST_NAME or not path.is_file():
                continue
            if recorded and _file_digest(path) in recorded:
                path.unlink()
            else:
                foreign.append(path)
    return foreign


def _recorded(folder: Path) -> set[bytes]:
    manifest = folder / MANIFEST_NAME
    return set(read_bytes(manifest).split()) if manifest.is_file() else set()


def _path_digest(path: Path) -> bytes:
    return hashlib.sha256(os.fsencode(resolved(path))).hexdigest().encode()


def _file_digest(path: Path) -> bytes:
    named = hashlib.sha256(os.fsencode(path.name) + b"\0")
    with explained(path, "read"), path.open("rb") as file:
        return hashlib.file_digest(file, lambda: named).hexdigest().encode()
