"""`tosakit diff --sut`."""

import shlex

import numpy as np
import pytest

from tests.support.faulty_npu import Fault, Npu
from tests.support.small_network import small_network
from tosakit.mismatch.bisection import bisect
from tosakit.mismatch.diagnosis import Status
from tosakit.mismatch.system import Response
from tosakit.numerics.dtypes import DType
from tosakit.process.commands import Ending
from tosakit.testgen.example import Example
from tosakit.transform.builder import Builder


@pytest.mark.parametrize(
    ("fault", "layer", "cause"),
    [
        ("flips-kernel", "conv1", "flipped-kernel"),
        ("rounds-once", "scaled1", "single-rounding"),
        ("pads-with-0", "conv2", "zero-padding"),
        ("truncates", "scaled2", "truncation"),
    ],
)
def test_the_layer_and_the_cause_take_few_runs(fault, layer, cause):
    npu = Npu(fault, only_in=layer)
    first = bisect(small_network(), npu).first
    assert (first.name, first.span, first.causes[0].id) == (layer, (layer,), cause)
    assert npu.runs <= 4


def test_the_last_operator_can_be_the_one():
    npu = Npu(Fault("CONCAT", None, lambda op, *parts: op.evaluate(parts[::-1])[0]))
    first = bisect(small_network(), npu).first
    assert (first.name, first.span, first.causes) == ("y", ("y",), ())


def test_an_output_that_is_wrong_only_in_the_whole_graph_is_not_lost():
    example = small_network().with_main(outputs=("scaled1", "y"))

    def system(generated):
        response = Npu()(generated)
        if "y" in response.results:  # as when a later operator reuses the output's memory
            response.results["scaled1"][0, 0] = 0
        return response

    assert bisect(example, system).first.name == "scaled1"


def test_a_right_implementation_runs_once():
    npu = Npu()
    assert bisect(small_network(), npu).passed and npu.runs == 1


@pytest.mark.parametrize(
    ("response", "says"),
    [
        (Response(Ending(-11, "bad DMA")), "crash: killed by SIGSEGV\nbad DMA"),
        (Response(Ending(2, "")), "wrongly refused"),
        (Response(Ending(0, ""), unusable={"a": "the file was not written"}), "not written"),
    ],
)
def test_the_operator_with_which_the_command_breaks_is_found(response, says):
    def system(generated):
        return response if "scaled2" in generated.example.graph.main.tensors else Npu()(generated)

    report = bisect(small_network(), system)
    assert (report.first.name, report.first.status) == ("scaled2", Status.UNUSABLE)
    assert says in report.first.message and not report.passed


def test_a_head_that_is_refused_does_not_take_the_place_of_the_wrong_result():
    def system(generated):
        outputs = map(generated.example.type, generated.example.graph.main.outputs)
        if any(each.element == "int32" for each in outputs):
            return Response(Ending(2, "an accumulator cannot be an output"))
        return Npu("pads-with-0", only_in="conv2")(generated)

    report = bisect(small_network(), system)
    first = report.first
    assert (first.name, first.status, first.span) == ("scaled2", Status.WRONG, ("conv2", "scaled2"))
    assert first.causes[0].tensor == "conv2" and "wrongly refused" in report.notes[0]


def test_a_crash_is_not_lost_behind_an_earlier_wrong_result():
    def system(generated):
        is_whole = "y" in generated.example.graph.main.tensors
        return Response(Ending(-11, "")) if is_whole else Npu("flips-kernel")(generated)

    faults = bisect(small_network(), system).faults
    assert faults[0].causes[0].id == "flipped-kernel"
    assert (faults[-1].name, faults[-1].status) == ("y", Status.UNUSABLE)


def test_heads_that_only_a_tolerance_clears_do_not_clear_the_whole():
    builder = Builder()
    x = y = builder.input(DType.FP32, [4], "x")
    for _ in range(3):
        y = builder.add("SIGMOID", [y])
    y = builder.add("SUB", [y, builder.const([0.6509], DType.FP32)], name="y")
    example = Example(builder.graph([y]), {x.name: np.zeros(4, np.float32)})
    second = example.operations[1].outputs[0]
    slightly_high = Fault("SIGMOID", None, lambda op, x: op.evaluate([x])[0] * 1.00005)
    assert bisect(example, Npu(slightly_high, only_in=second)).first.name == "y"


def test_a_command_that_is_not_told_where_to_write_writes_beside_the_test(diff, network):
    result = shlex.quote(str(network / "expected-y.npy"))
    sut = f"""sh -c 'cp "$0" "$(dirname "$1")/ref-y.npy"' {result} {{desc}}"""
    assert diff(network, "--sut", sut)["passed"]


def test_through_the_command_line(diff, network, npu_command):
    report = diff(network, "--sut", npu_command("rounds-once"))
    assert (report["first"], report["causes"][0]["id"]) == ("scaled1", "single-rounding")
