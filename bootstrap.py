"""Run a command in the project's own virtual environment, setting it up first if need be.

python bootstrap.py tosakit run examples/edges.json -i examples/square.json
python bootstrap.py pytest

`tosakit` and `tosakit-reference-model` get the package with its `onnx` extra. Any other command
gets the development tools too.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
SCRIPTS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")


def install(extra: str) -> None:
    """Install the package with an extra, unless this pyproject.toml has been installed so."""
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    receipt = ENVIRONMENT / f"installed-{extra}"
    if receipt.exists() and receipt.read_text() == wanted:
        return
    print(f"Installing tosakit[{extra}] into {ENVIRONMENT}", file=sys.stderr)
    if not any(SCRIPTS.glob("pip*")):
        venv.create(ENVIRONMENT, with_pip=True)
    pip = [SCRIPTS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, "--editable", f"{ROOT}[{extra}]"], stdout=sys.stderr):
        sys.exit("The installation failed; pip's messages are above.")
    receipt.write_text(wanted)


def main(arguments: list[str]) -> int:
    if not arguments:
        sys.exit(__doc__)
    command, *rest = arguments
    install("onnx" if command.startswith("tosakit") else "dev")
    return subprocess.call([SCRIPTS / command, *rest])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
