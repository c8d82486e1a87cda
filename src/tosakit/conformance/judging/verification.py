"""The public calls that judge results."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from numpy.typing import ArrayLike

from tosakit.conformance.case import Case, is_test_broken
from tosakit.conformance.judging.oracle import Oracle
from tosakit.errors import TosaError, malformed, naming
from tosakit.files import StrPath
from tosakit.formats.dumps import TensorStems
from tosakit.formats.tensor_files import existing_twin
from tosakit.judge.findings import with_tolerance
from tosakit.judge.reference_run import BoundsSession
from tosakit.judge.verdict import Finding, Verdict
from tosakit.numerics.dtypes import UNSIGNED, DType
from tosakit.reference.expectation import Expectation
from tosakit.runtime.model import Model, as_model
from tosakit.versions import OLDEST

Results = StrPath | Mapping[str, ArrayLike]


def verify(
    subject: StrPath | Model,
    results: Results,
    *,
    inputs: Mapping[str, ArrayLike] | None = None,
    tolerance: float | None = None,
) -> Verdict:
    """Judge another implementation's results by the specification's accuracy rules.

    Args:
        subject: A test, as its descriptor or its folder, or a graph from `tosakit.load`.
        results: Arrays by output name, or the folder of a test's `ofm_file`s or of a graph's
            `<output>.npy` files.
        inputs: The inputs of a graph. A test has its own.
        tolerance: For outputs of several floating-point operators, for which the specification
            has no bound: the share of |element| + the tensor's root mean square that may be lost.

    Returns:
        A verdict that is true if every output passes, and whose `str` explains it. A result fails
        if it is missing, has the wrong shape, or holds values that are not of its type.

    Raises:
        TosaError: The test cannot be used, or the graph has no defined result on its inputs.
    """
    if not isinstance(results, Mapping | str | os.PathLike):
        wanted = "a dict from output names to arrays, or a folder"
        raise malformed("option", f"the results must be {wanted}, not {type(results).__name__}")
    if not isinstance(results, Mapping) and not Path(results).is_dir():
        raise malformed("file", "the results must be in a folder", file=results)
    if not isinstance(subject, str | os.PathLike):
        return _verify_graph(as_model(subject, "verify"), results, inputs or {}, tolerance)
    if inputs is not None:
        raise malformed("option", "a test has its own inputs; give a graph to choose others")
    return _verify_test(Case.open(subject), results, tolerance)


def assert_conforms(
    subject: StrPath | Model,
    results: Results,
    *,
    inputs: Mapping[str, ArrayLike] | None = None,
    tolerance: float | None = None,
) -> None:
    """As `verify`, but a failure raises an AssertionError that names the worst elements."""
    __tracebackhide__ = True
    verdict = verify(subject, results, inputs=inputs, tolerance=tolerance)
    if not verdict:
        raise AssertionError(f"the results do not conform\n{verdict}")


def _verify_test(case: Case, results: Results, tolerance: float | None) -> Verdict:
    if case.descriptor.expected_failure:
        return _verify_negative(case, results)
    oracle = _oracle(case, tolerance)
    if isinstance(results, Mapping):
        return oracle.judge_arrays(results)
    return oracle.judge_files(case.descriptor.result_files(results), case.graph.version)


def _verify_graph(
    model: Model, results: Results, inputs: Mapping[str, ArrayLike], tolerance: float | None
) -> Verdict:
    expectations = _expectations(model, inputs)
    oracle = Oracle(with_tolerance(expectations, tolerance))
    if isinstance(results, Mapping):
        return oracle.judge_arrays(results)
    stems = TensorStems(model.tensors, expectations)
    files = {name: Path(results, f"{stem}.npy") for name, stem in stems.items()}
    return oracle.judge_files(files, OLDEST)  # whose conventions admit those of every version


def _expectations(model: Model, inputs: Mapping[str, ArrayLike]) -> dict[str, Expectation]:
    """By the rules for the model's TOSA, with integers in the model's own types."""
    with naming(model.source):
        graph, given, finish = model.bind(inputs)
        run = BoundsSession(graph).expect(given)
    expectations = {}
    for name, array in finish(run.outputs).items():
        if expected := run.expectations.get(name):  # an empty output has none
            held = run.outputs[name]
            if array.dtype.kind in "iu" and array.dtype != held.dtype:
                is_narrow = array.itemsize == held.itemsize and expected.type.dtype in UNSIGNED
                dtype = UNSIGNED[expected.type.dtype] if is_narrow else DType.INT64
                declared = replace(expected.type, dtype=dtype)
                expected = Expectation.of(declared, array.astype(declared.numpy))
            expectations[name] = expected
    return expectations


def _verify_negative(case: Case, results: Results) -> Verdict:
    if isinstance(results, Mapping):
        given = list(results)
    else:
        files = case.descriptor.result_files(results)
        given = [name for name, path in files.items() if existing_twin(path).exists()]
    fault = f"the graph must be refused, but there is a result for {given}" if given else None
    note = "only `tosakit test` sees whether the implementation reported the error"
    return Verdict((Finding("no results", "negative test", fault, notes=(note,)),))


def _oracle(case: Case, tolerance: float | None) -> Oracle:
    try:
        run = BoundsSession(case.model, variables=case.variables()).expect(case.inputs())
    except TosaError as error:
        if is_test_broken(error):
            raise
        return Oracle.from_stored(case, error, tolerance)
    return Oracle.for_test(case, run, tolerance)
