"""The tests in which an old reference model contradicted its own specification, and why.

tosakit follows the specification in each.
"""

import re
from enum import Enum


class Instead(Enum):
    """What tosakit does."""

    OTHER_RESULT = "gives another result"
    ACCEPTS = "accepts the graph"
    UNPREDICTABLE = "calls the result unpredictable"


# By the note that the corpus's index has for the test.
_NOTED = {
    "arithmetic-shift": "LOGICAL_RIGHT_SHIFT copied the sign bit",
    "bias-dropped": "CONV3D ignored its bias",
    "pool-divisor": "AVG_POOL2D counted cells as if padding were split evenly",
    "pad-value-ignored": "bf16 PAD filled with zero",
    "ties-away": "casts to integers rounded halves away from zero",
    "truncating-cast": "bf16 casts to integers truncated and did not saturate",
}

# By version and name.
_UNNOTED = {
    r"0\.23/logical_xor_(?!ERRORIF)": (Instead.OTHER_RESULT, "LOGICAL_XOR computed OR"),
    r"0\.23/reduce_sum_(2x8x6x3_i32_axis3|4x4x8_i32_axis2)$": (
        Instead.UNPREDICTABLE,
        "an int32 sum overflowed unnoticed",
    ),
    r"0\.90/reduce_\w+_ERRORIF_WrongRank_\d+(x\d+){4,}_": (
        Instead.ACCEPTS,
        "reductions were held to rank 4, a limit that 0.80 had lifted",
    ),
    r"0\.80/\w+_ERRORIF_WrongRank_\d+(x\d+){6,}_": (
        Instead.ACCEPTS,
        "ranks were held to 6 even without a level",
    ),
}


def known_fault(version, test, graph, notes):
    """What tosakit does instead and the old model's fault, or None for a test without one."""
    for note in _NOTED.keys() & set(notes):
        return Instead.OTHER_RESULT, _NOTED[note]
    for pattern, fault in _UNNOTED.items():
        if re.match(pattern, f"{version}/{test.folder.name}"):
            return fault
    if version <= "0.70" and not test.expected_failure and _scatters_twice(test, graph):
        return Instead.UNPREDICTABLE, "SCATTER took an index twice"
    return None


def _scatters_twice(test, graph):
    for node in graph.main.nodes:
        if node.op == "SCATTER":
            indices = test.read_inputs(graph).get(
                node.inputs[1], graph.main.constant(node.inputs[1])
            )
            return any(len(set(batch)) < len(batch) for batch in indices.tolist())
    return False
