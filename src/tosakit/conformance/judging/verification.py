"""The public calls that judge results."""

from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from tosakit.conformance.case import Case
from tosakit.conformance.judging.oracle import Oracle, with_tolerance
from tosakit.conformance.judging.reference_run import BoundsSession
from tosakit.conformance.judging.verdict import Finding, Verdict
from tosakit.errors import Kind, TosaError, malformed
from tosakit.files import StrPath, file_stems
from tosakit.formats.tensor_files import existing_twin
from tosakit.ir.graph import Graph
from tosakit.versions import OLDEST

Results = StrPath | Mapping[str, ArrayLike]


def verify(
    subject: StrPath | Graph,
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
        A verdict that is true if every output passes, and whose `str` explains it. A result that
        is missing, or has the wrong shape or type, fails.

    Raises:
        TosaError: The test cannot be used, or the graph has no defined result on its inputs.
    """
    if not isinstance(results, Mapping) and not Path(results).is_dir():
        raise malformed("file", "the results must be in a folder", file=results)
    if isinstance(subject, Graph):
        run = BoundsSession(subject).expect(inputs or {})
        oracle, version = Oracle(with_tolerance(run.expectations, tolerance)), OLDEST
        files = {name: f"{stem}.npy" for name, stem in file_stems(run.outputs).items()}
    elif inputs is not None:
        raise malformed("option", "a test has its own inputs; give a graph to choose others")
    else:
        case = Case.open(subject)
        files, version = dict(case.descriptor.output_files), case.graph.version
        if case.descriptor.expected_failure:
            return _absence(files, results)
        oracle = oracle_for(case, tolerance)
    if isinstance(results, Mapping):
        return oracle.judge_arrays(results)
    return oracle.judge_files({name: Path(results, file) for name, file in files.items()}, version)


def assert_conforms(
    subject: StrPath | Graph,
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


def oracle_for(case: Case, tolerance: float | None = None) -> Oracle:
    """The judge of a test that is meant to have results."""
    try:
        run = BoundsSession(case.graph, variables=case.variables()).expect(case.inputs())
    except TosaError as error:
        if is_test_broken(error):
            raise
        return Oracle.from_stored(case, error, tolerance)
    return Oracle.for_test(case, run, tolerance)


def is_test_broken(error: TosaError) -> bool:
    """Whether the error is about a test's files, and not a verdict on its graph."""
    return any(problem.kind is Kind.MALFORMED for problem in error.diagnostics)


def _absence(files: Mapping[str, str], results: Results) -> Verdict:
    """The verdict on a negative test."""
    if isinstance(results, Mapping):
        given = [name for name in files if name in results]
    else:
        given = [name for name in files if existing_twin(Path(results, files[name])).exists()]
    fault = f"the graph must be refused, but there is a result for {given}" if given else None
    note = "only `tosakit test` sees whether the implementation reported the error"
    return Verdict((Finding("no results", "negative test", fault, notes=(note,)),))
