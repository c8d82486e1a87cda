"""`tosakit diff --sut`."""

import pytest

from tests.support.faulty_npu import Fault, Npu
from tests.support.small_network import small_network
from tosakit.conformance.running.commands import Ending
from tosakit.mismatch.bisection import bisect
from tosakit.mismatch.diagnosis import Status
from tosakit.mismatch.system import Response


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

    def system(specimen):
        response = Npu()(specimen)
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
    def system(specimen):
        return response if "scaled2" in specimen.example.graph.main.tensors else Npu()(specimen)

    report = bisect(small_network(), system)
    assert (report.first.name, report.first.status) == ("scaled2", Status.UNUSABLE)
    assert says in report.first.message and not report.passed


def test_through_the_command_line(diff, network, npu_command):
    report = diff(network, "--sut", npu_command("rounds-once"))
    assert (report["first"], report["causes"][0]["id"]) == ("scaled1", "single-rounding")
