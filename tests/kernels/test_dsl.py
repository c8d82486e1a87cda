"""The vector language, through small kernels of its own."""

import ctypes
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

from tosakit.kernels.dsl import Variable, join
from tosakit.kernels.instructions import multiply_high
from tosakit.kernels.kernel import Kernel
from tosakit.kernels.llvm import LoadedCode, compile_source
from tosakit.kernels.targets import host_target
from tosakit.kernels.types import I32, I64


@dataclass(frozen=True)
class Written(Kernel):
    body: Callable
    tasks = task_work = 1

    def emit(self, code, call):
        self.body(code, call)


def run(body, *arrays, task=0):
    target = host_target()
    code = LoadedCode(
        [compile_source(Written(body).to_ir("f", target), target.triple)], target.triple
    )
    function = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_int64] * 4)(code.address("f"))
    operands = np.array([0 if array is None else array.ctypes.data for array in arrays], np.int64)
    return function(operands.ctypes.data, 0, task, -1)


@pytest.mark.parametrize("count", [0, 1, 3, 4, 8, 11])
@pytest.mark.parametrize("unroll", [1, 4, None])
def test_a_range_visits_each_index_once_in_order(count, unroll):
    def body(code, call):
        output, place = call.operand(I64, read_only=False), Variable(code.constant(I64, 0))
        for index in code.range(count, unroll=unroll) if unroll else code.range(call.task):
            (output + place.value).store(*code.alike(index))
            place.value += 1

    output = np.full(count + 1, -1, np.int64)
    run(body, output, task=count)
    assert output.tolist() == [*range(count), -1]


def test_work_that_does_not_change_is_done_once_before_the_loop():
    def body(code, call):
        source, output = call.operand(I32), call.operand(I32, read_only=False)
        for index in code.range(100):
            (output + index).store(source.load() * 77 + source.load() * 77)

    lines = Written(body).to_ir("f", host_target()).splitlines()
    (product,) = (number for number, line in enumerate(lines) if line.endswith(", 77"))
    assert product < next(number for number, line in enumerate(lines) if line.startswith("br"))


def test_a_load_stays_behind_its_condition():
    def body(code, call):
        absent = call.operand(I32)
        with code.when(code.compare("ne", call.task, 0)):
            call.require(code.compare("eq", absent.load(), 0))

    assert run(body, None, task=0) == 0
    assert run(body, np.ones(1, np.int32), task=1) == 1


@pytest.mark.parametrize("parts", [1, 2, 3, 5, 7])
def test_strided_loads_join_in_order(parts):
    def body(code, call):
        source, output = call.operand(I32), call.operand(I32, read_only=False)
        output.store(join([(source + part).load(4, parts) for part in range(parts)]))

    source, output = np.arange(4 * parts, dtype=np.int32), np.zeros(4 * parts, np.int32)
    run(body, source, output)
    np.testing.assert_array_equal(output, source.reshape(4, parts).T.ravel())


@pytest.mark.parametrize("lanes", [1, 2, 4, 8, 32])
def test_the_upper_half_of_a_product(lanes):
    def body(code, call):
        operands = [call.operand(type).load(lanes) for type in (I32, I32, I64)]
        call.operand(I32, read_only=False).store(multiply_high(code, *operands))

    rng = np.random.default_rng(lanes)
    value, factor = rng.integers(-(2**31), 2**31, (2, lanes), np.int32)
    addend, output = rng.integers(-(2**61), 2**61, lanes), np.zeros(lanes, np.int32)
    run(body, value, factor, addend, output)
    np.testing.assert_array_equal(output, value.astype(np.int64) * factor + addend >> 32)
