"""Where the test data of other implementations lies, when it is there."""

import os
import shutil
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"
SCRATCH_VARIABLE = "TOSAKIT_TEST_SCRATCH"
KEPT_VARIABLE = "TOSAKIT_TEST_CORPORA"
"""Names a folder in which to keep the unpacked corpora from one run to the next."""


def unpacked(name):
    """The folder of an archive, which the first process to need it unpacks for all."""
    home = Path(os.environ.get(KEPT_VARIABLE) or os.environ[SCRATCH_VARIABLE])
    if not (home / name).exists():
        partial = Path(tempfile.mkdtemp(dir=home))
        with tarfile.open(SHARED_DATA / f"{name}.tar.xz") as archive:
            archive.extractall(partial, filter="data")
        try:
            (partial / name).rename(home / name)
        except OSError:
            if not (home / name).exists():
                raise
        shutil.rmtree(partial)
    return home / name
