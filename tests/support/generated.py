"""Whether Arm's model, and our fast engine, agree with generated tests."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tosakit
from tests.support import arm
from tests.support.engines import run_on_kernels
from tosakit.conformance.descriptor import load_descriptor
from tosakit.conformance.judging.oracle import Oracle
from tosakit.errors import Kind
from tosakit.formats.tensor_files import read_tensor, scale_path
from tosakit.numerics.dtypes import DType
from tosakit.testgen.networks import Network
from tosakit.transform.builder import Builder

_MOST_SECONDS = 20

# The errors that Arm's model lets pass: the operators, the end of our message, and the basis.
_UNCHECKED_BY_ARM = {
    "cycle": ("ADD", "", "a tensor is written before it is read"),
    "dimension": (
        ".*",
        "must be [1]",
        "a zero point, shift or start has the signature's shape [1]",
    ),
    "nesting": ("COND_IF", "", "blocks nest less than MAX_NESTING deep, which is an ERROR_IF"),
    "operand-type": ("MUL", "must be int8", "MUL's shift has the signature's type, int8"),
    "output-shape": (
        "DIM|MATMUL_T_BLOCK_SCALED|REDUCE_.*|ROW_GATHER|SCATTER|TABLE",
        "",
        "the output has the shape that the signature gives it",
    ),
    "rank": ("MATMUL", "", "the matrices have rank 3, as they must before the 1.1 draft"),
}


class Disagreement(NamedTuple):
    what: str
    arms_fault: str | None = None
    """Why the specification is on our side, if that has been established."""


def disagreement_with_arm(test, folder):
    """How Arm's model differs on a test that has been written to `folder`, if it does."""
    with tempfile.TemporaryDirectory() as scratch:
        command = ("--test_desc", folder / "desc.json", "--tosa_level", "EIGHTK")
        try:
            run = arm.run(
                "tosa_reference_model", *command, "--output_dir", scratch, seconds=_MOST_SECONDS
            )
        except subprocess.TimeoutExpired:
            return Disagreement("no end", _allowed_if_unpredictable(test))
        if test.broken:
            return None if run.returncode else Disagreement("accepted", _unchecked(test))
        if run.returncode:
            messages = " ".join((run.stdout + run.stderr).split())
            return Disagreement(f"refused: {messages[-300:]}", _lacking_row(test, messages))
        files = {name: Path(scratch, file) for name, file in test.output_files.items()}
        version = test.example.graph.version
        if not (verdict := Oracle(test.run.expectations).judge_files(files, version)):
            return Disagreement(f"another result: {verdict}", _double_rounding(test, files))
        for name, file in files.items():
            if not _verifier_accepts(test, folder, name, file):
                return Disagreement(f"tosa_verify rejects Arm's own {name}")
    return None


def _allowed_if_unpredictable(test):
    is_unpredictable = test.broken and test.broken.kind is Kind.UNPREDICTABLE
    return "none: a broken REQUIRE need not be detected" if is_unpredictable else None


def _unchecked(test):
    if test.broken.id in _UNCHECKED_BY_ARM:
        operators, ending, basis = _UNCHECKED_BY_ARM[test.broken.id]
        message = tosakit.check(test.example.graph, level="8k")[0].message
        if re.fullmatch(operators, test.operator) and message.endswith(ending):
            return f"it does not check that {basis}"
    return _allowed_if_unpredictable(test)


def _lacking_row(test, messages):
    if "could not allocate op" not in messages:
        return None
    example = test.example
    for op in map(example.call, example.operations):
        types = {*(each.dtype for each in op.inputs), op.attr("acc_type")}
        if "CONV" in op.node.op and op.output.dtype is DType.FP16 and DType.BF16 in types:
            return "it lacks the draft's convolutions into fp16 with a bf16 operand or accumulator"
    return None


def _double_rounding(test, files):
    example = test.example
    if test.operator != "CAST":
        return None
    ((name, file),), (x,) = files.items(), example.sources.values()
    declared = example.type(name)
    if x.dtype == np.int32 and declared.dtype is DType.BF16:
        x = x.view(np.uint32) if example.operations[0].attrs.get("input_unsigned") else x
        if np.array_equal(
            read_tensor(file, declared, name), x.astype(np.float32).astype(declared.numpy)
        ):
            return "it casts int32 to bf16 by way of fp32, and so misses the bound of 0.5 ULP"
    return None


def _verifier_accepts(test, folder, name, result):
    """Arm's verifier must take Arm's result, given our compliance block, reference and bounds."""
    expected, stored = test.run.expectations[name], load_descriptor(folder).expected_files[name]
    if result.read_bytes() == stored.read_bytes() and not expected.type.dtype.is_float:
        return True
    if expected.type.element == "fp8ue8m0" and len(test.run.outputs) > 1:
        return True  # scales are judged with their values
    precise, bounds = (folder / f"{kind}-{name}.npy" for kind in ("precise", "bounds"))
    files = [result, precise if precise.exists() else stored]
    if expected.type.scale:
        files = [f"{path},{scale_path(path)}" for path in files]
    elif expected.scales:
        scales = (path.with_name(path.name.replace(name, expected.scales)) for path in files)
        files = [f"{path},{its}" for path, its in zip(files, scales, strict=True)]
    return arm.accepts(folder, name, *files, bounds if bounds.exists() else None)


def verdicts_on_fast_engine(tests):
    """For each test, the verdict on the fast engine's kernels, or None if they handed it back.

    Tests run side by side in one graph where they can, because compiling takes most of the time.
    """
    plain = [each for each in tests if _can_share(each.example)]
    verdicts = _side_by_side(plain) if plain else {}
    return [verdicts[each] if each in verdicts else _alone(each) for each in tests]


def _can_share(example):
    return example.operations and len(example.graph.blocks) == 1 and not example.graph.variables


def _side_by_side(tests):
    network = Network(Builder(tests[0].example.graph.version))
    results = [network.add(each.example, {}) for each in tests]
    example = network.example()
    example = example.with_main(outputs=tuple(it.name for tensors in results for it in tensors))
    outputs = run_on_kernels(example.graph, example.inputs)
    if outputs is None:
        return {}  # each is then run alone, which shows whose run was handed back
    verdicts = {}
    for test, tensors in zip(tests, results, strict=True):
        own = dict(zip(test.run.outputs, (outputs[it.name] for it in tensors), strict=True))
        verdicts[test] = Oracle(test.run.expectations).judge_arrays(own)
    return verdicts


def _alone(test):
    outputs = run_on_kernels(test.example.graph, test.example.inputs)
    return outputs and Oracle(test.run.expectations).judge_arrays(outputs)
