"""The plug-in with which Arm's runner drives tosakit:

    tosa_verif_run_tests -r -t TESTS --sut-module tosakit.compat.sut

`--sut-module-args tosakit.compat.sut:engine=fast` chooses the engine.
"""

from typing import Any

from tosa_tools.runner.tosa_test_runner import TosaTestRunner

from tosakit.conformance.case import Case
from tosakit.errors import TosaError, malformed
from tosakit.runtime.session import Session


class TosaSUTRunner(TosaTestRunner):  # type: ignore[misc]
    """The runner makes one for each test, and judges the files that it writes."""

    def runTestGraph(self) -> tuple[Any, str | None]:
        results = TosaTestRunner.TosaGraphResult
        try:
            case = Case.open(self.descFile)
            session = Session(case.graph, 1, self._engine(), level=self.args.tosa_level)
            case.descriptor.write_outputs(case.graph, session.run(case.inputs()), self.testDirPath)
        except TosaError as error:
            return results(error.exit_code), str(error)  # its statuses are our exit codes
        return results.TOSA_VALID, None

    def _engine(self) -> str:
        engine = "auto"
        for argument in self.runnerArgs:
            key, _, engine = argument.partition("=")
            if key != "engine":
                raise malformed("option", f"unknown argument {argument!r}; give engine=NAME")
        return engine
