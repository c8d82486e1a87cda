"""Fuzz tosakit with atheris.

    python -m fuzz.run TARGET FINDINGS SEEDS [libFuzzer's flags, such as -max_total_time=1800]

TARGET is one of those in targets.py. The first input to raise each kind of unexpected exception is
kept in the folder FINDINGS, beside its traceback, and the fuzzing goes on.
"""

import os
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tosakit"]):
    from fuzz.targets import LIMITS, TARGETS
    from tosakit import TosaError, api, onnx, tflite, upgrade  # noqa: F401
    from tosakit.formats import mlir  # noqa: F401
    from tosakit.runtime import build, fast, session  # noqa: F401


def keep(findings: Path, data: bytes, error: Exception) -> None:
    frames = traceback.extract_tb(error.__traceback__)
    ours = ([frame for frame in frames if "tosakit" in frame.filename] or frames)[-1]
    path = findings / f"{type(error).__name__}-{Path(ours.filename).stem}-{ours.name}"
    if not path.exists():
        path.write_bytes(data)
        path.with_suffix(".txt").write_text("".join(traceback.format_exception(error)))


def main(target: str, findings: str, *arguments: str) -> None:
    os.environ.update(LIMITS)
    warnings.simplefilter("error", RuntimeWarning)
    Path(findings).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch

        def attempt(data: bytes) -> None:
            try:
                TARGETS[target](data, Path(scratch))
            except TosaError as error:
                str(error).encode()
            except Exception as error:
                keep(Path(findings), data, error)

        flags = [f"-artifact_prefix={findings}/", "-timeout=30", "-max_len=16384"]
        atheris.Setup([sys.argv[0], *flags, *arguments], attempt)
        atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
