"""Which input each `-i [NAME=]FILE` argument is for."""

from collections.abc import Sequence
from pathlib import Path

from tosakit.errors import malformed
from tosakit.formats.arrays import archive_members
from tosakit.formats.vectors import is_vector


def assign_files(
    arguments: Sequence[str], names: Sequence[str], source: str | None
) -> dict[str, Path]:
    """The file of each input that has one. Files without a name go to the other inputs in order."""
    files: dict[str, Path] = {}
    unnamed: list[Path] = []
    for argument in arguments:
        given = _named_by(argument, names, source)
        if not given:
            unnamed.append(Path(argument))
        if twice := given.keys() & files.keys():
            raise malformed("input-name", f"the input {min(twice)!r} is given twice")
        files |= given
    free = [name for name in names if name not in files]
    if len(unnamed) > len(free):
        message = f"no input is left for it; {_listed(names)}"
        raise malformed("input-name", message, file=unnamed[len(free)])
    return files | dict(zip(free, unnamed, strict=False))


def _named_by(argument: str, names: Sequence[str], source: str | None) -> dict[str, Path]:
    """The input that an argument names, or those that its .npz file holds under their names."""
    # A name and a path may both hold `=`, so look for the longest name that fits.
    if fitting := [name for name in names if argument.startswith(f"{name}=")]:
        name = max(fitting, key=len)
        return {name: Path(argument[len(name) + 1 :])}
    path = Path(argument)
    if "=" in argument and not path.exists():
        message = f"{argument.partition('=')[0]!r} is not an input; {_listed(names)}"
        raise malformed("input-name", message, file=source)
    members = None if is_vector(path) else archive_members(path)
    return {name: path for name in members or () if name in names}


def _listed(names: Sequence[str]) -> str:
    return f"the graph's inputs are {', '.join(map(repr, names)) or 'none'}"
