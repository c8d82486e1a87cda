"""Running one of Arm's tests, and comparing with what Arm's tools stored."""

import tosakit
from tests.corpus.reasons import expected_rules, expected_status
from tests.support import arm
from tosakit.conformance.case import Case
from tosakit.conformance.descriptor import load_descriptor
from tosakit.formats.tensor_files import read_tensor, scale_path
from tosakit.runtime.model import TosaModel


def run_test(test, graph, level="none"):
    return tosakit.Session(graph, engine="reference", level=level).run(
        Case(test, TosaModel(graph)).inputs()
    )


def refusal_fault(test, graph, level="none"):
    """What is wrong with the way in which a negative test is refused, if anything."""
    name = test.folder.name
    try:
        run_test(test, graph, level)
    except tosakit.TosaError as error:
        rules = {problem.rule for problem in error.diagnostics}
        is_right = error.exit_code == expected_status(name) and rules & expected_rules(name)
        return None if is_right else f"refused with status {error.exit_code}: {error}"
    return "accepted"


def fault_in_1x(folder, scratch):
    """How we differ from Arm's model on a test of TOSA 1.0 or 1.1, if we do."""
    test = load_descriptor(folder)
    graph = tosakit.load(test.graph_path).graph
    if test.expected_failure:
        return refusal_fault(test, graph, level="8k")
    outputs = run_test(test, graph, level="8k")
    written = test.write_outputs(graph, outputs, scratch)
    for (name, stored), ours in zip(test.expected_files.items(), written, strict=True):
        declared = graph.main.tensors[name].type
        if read_tensor(stored, declared, name).tobytes() == outputs[name].tobytes():
            continue
        if not declared.dtype.is_float and not declared.scale:
            return f"{name} is not bit for bit the stored result"
        precise, bounds = (folder / f"{kind}-{name}.npy" for kind in ("precise", "bounds"))
        files = [ours, precise if precise.exists() else stored]
        if declared.scale:
            files = [f"{path},{scale_path(path)}" for path in files]
        if not arm.accepts(folder, name, *files, bounds if bounds.exists() else None):
            return f"tosa_verify rejects {name}"
    return None
