"""Reading and writing files safely: clear errors, whole results, and names that stay text."""

import mmap
import os
import re
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TextIO

from tosakit.errors import malformed
from tosakit.limits import FILE_BYTES, TEXT_BYTES

StrPath = str | os.PathLike[str]

_CHUNK_BYTES = 64 << 20
_LARGE_BYTES = 32 << 20
_LONGEST_STEM_BYTES = 180
_UNSAFE_CHARACTER = re.compile(r"[^\w.\-+=,@ ]|^[. ]|[. ]$")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


@contextmanager
def explained(path: StrPath, action: str) -> Iterator[None]:
    """Turn a failure of the operating system into an error that names the file and the cause."""
    if not _is_possible(path):
        raise malformed("file", f"cannot {action}: no file can have this name", file=path)
    try:
        yield
    except OSError as error:
        raise malformed("file", f"cannot {action}: {error.strerror or error}", file=path) from error


def _is_possible(path: StrPath) -> bool:
    try:
        return b"\0" not in os.fsencode(path)
    except UnicodeEncodeError:
        return False


def read_bytes(path: StrPath) -> bytes:
    """The whole content of a file. It is never mapped: the file may change while it is in use."""
    with explained(path, "read"), Path(path).open("rb") as file:
        return _read_all(file, path)


def read_weights(path: StrPath, is_binary: Callable[[bytes], object]) -> bytes | memoryview:
    """Like `read_bytes`, but a large file goes into huge pages where the system has them.

    Kernels read a model's weights where they were loaded, and much faster from such pages.
    `is_binary` is given the file's start, so that text past its limit is refused unread.
    """
    with explained(path, "read"), Path(path).open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if TEXT_BYTES.value < size <= FILE_BYTES.value and not is_binary(file.peek()):
            TEXT_BYTES.enforce(size, "the size of this text in bytes", path)
        if sys.platform != "linux" or not _LARGE_BYTES <= size <= FILE_BYTES.value:
            return _read_all(file, path)
        memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        with suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        return memoryview(memory)[: file.readinto(memory)].toreadonly()


def _read_all(file: BinaryIO, path: StrPath) -> bytes:
    status = os.fstat(file.fileno())
    if stat.S_ISREG(status.st_mode):
        FILE_BYTES.enforce(status.st_size, "its size in bytes", path)
        return file.read()
    received = bytearray()
    while chunk := file.read(_CHUNK_BYTES):
        received += chunk
        TEXT_BYTES.enforce(len(received), "the number of bytes read from it so far", path)
    return bytes(received)


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once it is complete. Missing folders are made.

    A link stays a link, and a file keeps its mode. A pipe or a device, such as /dev/null, is
    written to and stays what it is, and so is the file to which standard output goes.
    """
    with explained(path, "write"):
        if stream := standard_stream(path):
            stream.flush()
            with open(stream.fileno(), "wb", closefd=False) as file:
                yield file
        elif Path(path).is_fifo() or Path(path).is_char_device():
            with Path(path).open("wb") as file:
                yield file
        else:
            yield from _replacing(resolved(path))


def _replacing(target: Path) -> Iterator[BinaryIO]:
    with suppress(FileExistsError):  # a file in the way gives a clearer error below
        target.parent.mkdir(parents=True)
    partial = target.parent / f".{os.urandom(8).hex()}.partial"
    try:
        with partial.open("xb") as file:
            with suppress(FileNotFoundError):
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            yield file
        partial.replace(target)
    finally:
        with suppress(OSError):
            partial.unlink()


def is_draft(name: str) -> bool:
    """Whether a file or folder is still being written, or was when its writer was killed."""
    return name.startswith(".") and name.endswith(".partial")


def standard_stream(path: StrPath) -> TextIO | None:
    """Standard output or error, if that is where `path` leads."""
    for stream in filter(None, (sys.__stdout__, sys.__stderr__)):
        with suppress(OSError, ValueError):  # no such file, or a closed stream
            if os.path.samestat(Path(path).stat(), os.fstat(stream.fileno())):
                return stream
    return None


def require_distinct(written: Iterable[StrPath], read: Iterable[StrPath]) -> None:
    """Refuse to write over a file that the same job reads."""
    replaced = {identity: path for path in written if (identity := _identity(path))}
    for source in read if replaced else ():
        if (identity := _identity(source)) in replaced:
            message = "writing it would replace a file that is read; name another place"
            raise malformed("option", message, file=replaced[identity])


def _identity(path: StrPath) -> tuple[int, str] | None:
    """Alike for a file's names, also where letter case is ignored, but not for its hard links."""
    if not (_is_possible(path) and os.path.isfile(path)):  # noqa: PTH113 (it never raises)
        return None
    return Path(path).stat().st_ino, str(resolved(path)).casefold()


def cache_root() -> Path:
    """The folder for what tosakit can do without."""
    if root := os.environ.get("XDG_CACHE_HOME"):
        return Path(root) / "tosakit"
    import platformdirs

    return platformdirs.user_cache_path("tosakit", appauthor=False)


def resolved(path: StrPath) -> Path:
    """With links followed. Unlike `Path.resolve`, it leaves a loop for the file's use to report."""
    return Path(os.path.realpath(path))


def inside(folder: StrPath, name: str) -> Path:
    """`folder/name`, for a name taken from a file, which must not lead out of the folder."""
    root = resolved(folder)
    if not _is_possible(name) or root not in resolved(root / name).parents:
        raise malformed("path", f"the file name {name!r} does not stay inside {folder}")
    return Path(folder) / name


def file_stems(names: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """A safe file stem for each tensor name, distinct even where case is ignored.

    A name that is safe already is its own stem. In the others each unsafe character becomes `_`,
    and `~2`, `~3` and so on tell apart those that would then be alike, or one that is `taken`.
    """
    plain = {name: _plain_stem(name) for name in names}
    stems: dict[str, str] = {}
    uses = Counter(stem.partition("~")[0].casefold() for stem in taken)
    for name in sorted(plain, key=lambda name: (plain[name] != name, name)):
        stem = plain[name]
        uses[stem.casefold()] += 1
        count = uses[stem.casefold()]
        stems[name] = stem if count == 1 else f"{stem}~{count}"
    return {name: stems[name] for name in plain}


def _plain_stem(name: str) -> str:
    stem = _UNSAFE_CHARACTER.sub("_", name) or "_"
    stem = stem.encode()[:_LONGEST_STEM_BYTES].decode(errors="ignore")
    return f"_{stem}" if _WINDOWS_DEVICE.match(stem) else stem
