"""Where old reference models wrote tests that their own specification contradicts."""

from typing import NamedTuple

from tosakit.errors import TosaError
from tosakit.formats.tensor_files import convention
from tosakit.ir.graph import Graph
from tosakit.numerics.dtypes import DType
from tosakit.ops import operators_with
from tosakit.ops.definition import Trait
from tosakit.versions import Version


class _Fault(NamedTuple):
    operator: str
    since: Version
    until: Version
    description: str
    input_types: tuple[DType, ...] = tuple(DType)


_FAULTS = (
    _Fault("LOGICAL_XOR", Version.V0_23, Version.V0_23, "computes OR"),
    _Fault("CONV3D", Version.V0_23, Version.V0_23, "drops the bias"),
    _Fault("AVG_POOL2D", Version.V0_23, Version.V0_23, "miscounts windows over uneven padding"),
    _Fault("LOGICAL_RIGHT_SHIFT", Version.V0_60, Version.V0_70, "copies the sign bit"),
    _Fault("PAD", Version.V0_50, Version.V0_50, "fills bf16 with zero", (DType.BF16,)),
    _Fault("CAST", Version.V0_23, Version.V0_50, "rounds halves away", (DType.FP16, DType.FP32)),
    _Fault("CAST", Version.V0_50, Version.V0_70, "does not round bf16 to even", (DType.BF16,)),
)


# The REQUIREs that models did not check, so that their tests break them, and until when.
_UNCHECKED = {"index-repeated": Version.V0_70, "accumulator-overflow": Version.V0_80}


def known_fault(graph: Graph) -> str | None:
    """A fault of the model of the graph's release that would show in its results."""
    release = convention(graph)
    for fault in _FAULTS:
        if fault.since <= release <= fault.until and any(
            block.tensors[node.inputs[0]].type.dtype in fault.input_types
            for block in graph.blocks.values()
            for node in block.nodes
            if node.op == fault.operator
        ):
            return f"{fault.operator} {fault.description} in the reference model of {graph.version}"
    return None


def went_unchecked(graph: Graph, error: TosaError) -> bool:
    """Whether the graph's model would have given a result in spite of this error."""
    return all(graph.version <= _UNCHECKED.get(each.rule, 0) for each in error.diagnostics)


def was_wrongly_refused(graph: Graph) -> bool:
    """Whether the graph's model held it to a rank that its specification does not.

    That of 0.90 held reductions to rank 4, a limit lifted in 0.80. Those of 0.80 and 0.90 held
    every tensor to rank 6, even without a level.
    """
    main = graph.main
    if graph.version not in (Version.V0_80, Version.V0_90):
        return False
    is_reduction = any(node.op in operators_with(Trait.REDUCTION) for node in main.nodes)
    limit = 4 if is_reduction and graph.version is Version.V0_90 else 6
    return any(tensor.type.rank > limit for tensor in main.tensors.values())
