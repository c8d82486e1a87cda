"""Whether Arm's model, and our fast engine, agree with generated tests."""

import tempfile
from pathlib import Path

import tosakit
from tests.support import arm
from tosakit.conformance.descriptor import load_descriptor
from tosakit.conformance.oracle import Oracle
from tosakit.formats.tensor_files import scale_path


def disagreement_with_arm(specimen, folder):
    """How Arm's model differs on a test that has been written to `folder`, if it does."""
    with tempfile.TemporaryDirectory() as scratch:
        command = ("--test_desc", folder / "desc.json", "--tosa_level", "EIGHTK")
        run = arm.run("tosa_reference_model", *command, "--output_dir", scratch)
        if specimen.broken:
            return None if run.returncode else "accepted"
        if run.returncode:
            return f"status {run.returncode}: {(run.stdout + run.stderr).strip()[:300]}"
        files = {name: Path(scratch, file) for name, file in specimen.output_files.items()}
        version = specimen.example.graph.version
        verdict = Oracle(specimen.run.expectations).judge_files(files, version)
        if not verdict:
            return f"we reject its result: {verdict}"
        return next(filter(None, (_rejection(specimen, folder, *it) for it in files.items())), None)


def _rejection(specimen, folder, name, result):
    """Arm's verifier must take Arm's result, given our compliance block, reference and bounds."""
    expected, stored = specimen.run.expectations[name], load_descriptor(folder).expected_files[name]
    if result.read_bytes() == stored.read_bytes() and not expected.type.dtype.is_float:
        return None
    if expected.type.element == "fp8ue8m0" and len(specimen.run.outputs) > 1:
        return None  # scales are judged with their values
    precise, bounds = (folder / f"{kind}-{name}.npy" for kind in ("precise", "bounds"))
    files = [result, precise if precise.exists() else stored]
    if expected.type.scale:
        files = [f"{path},{scale_path(path)}" for path in files]
    elif expected.scales:
        files = [
            f"{path},{str(path).replace(name + '.npy', expected.scales + '.npy')}" for path in files
        ]
    if arm.accepts(folder, name, *files, bounds if bounds.exists() else None):
        return None
    return f"tosa_verify rejects Arm's own {name}"


def disagreement_of_engines(specimen):
    """How the fast engine fails the expectations of the reference engine, if it does."""
    example = specimen.example
    outputs = tosakit.Session(example.graph, threads=1, engine="fast").run(example.inputs)
    verdict = Oracle(specimen.run.expectations).judge_arrays(outputs)
    return None if verdict else str(verdict)
