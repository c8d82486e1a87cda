"""The rules that each kind of error in Arm's negative tests should break."""

import re

_KINDS = {
    "accumulator-overflow overflow": "REQUIRE_overflow",
    "argument-length": "InputSizeStartLengthMismatch",
    "attribute": "UnknownBlockSizeEnum",
    "axis": "AxisLargerRank AxisRankEqualsLength AxisSmallerZero",
    "bias-length": "ConvBiasShapeMismatch",
    "block-signature": """CondIfInputListElseGraphMismatch CondIfInputListThenGraphMismatch
        CondIfOutputListElseGraphMismatch CondIfOutputListThenGraphMismatch
        InputListBodyGraphInputMismatch InputListBodyGraphOutputMismatch
        InputListCondGraphMismatch InputListOutputListMismatch""",
    "block-size": "InputDimensionMismatch WrongBlockSizeDimension WrongScaledBlockShapeDimension",
    "broadcast": "BroadcastShapesMismatch MatmulBatchShapeMismatch",
    "broadcast output-shape": "DimensionMismatch",
    "broadcast output-shape block-size argument-length": "RankMismatch",
    "cast-unsigned": "CastInputUnsignedInvalidType",
    "clamp-bounds": "MaxSmallerMin",
    "concat-inputs": "ConcatNoInputList",
    "concat-shape-empty": "ConcatShapeRankZeroInput",
    "condition": """CondGraphOutputNotMatchingBool CondGraphOutputShapeNotSizeOne
        CondIfCondShapeNotSizeOne""",
    "dilation": "DilationSmallerOne",
    "dimension": """ConcatInputDimMismatch FFTInputShapeMismatch InputShapeRankMismatch
        MatmulInputShapeMismatch MatmulTBlockScaledBroadcastShapeMismatch""",
    "division-by-zero": "REQUIRE_by_zero",
    "index-range": "REQUIRE_index_out_of_range",
    "index-repeated": "REQUIRE_duplicate_index",
    "kernel": "KernelSmallerOne",
    "level-kernel": "LEVEL_dilation4097_kernel2 LEVEL_kernel8193 LEVEL_pad8193",
    "level-list-size": "LEVEL_inputs65",
    "level-rank": "LEVEL_rank7",
    "level-scale": "LEVEL_scale257",
    "level-stride": "LEVEL_stride8193",
    "nesting": "LEVEL_nesting8",
    # A dropped operand shifts the others, which a list of tensors then takes in its stride.
    "operand-count operand-type undeclared-tensor": "WrongInputList",
    "operand-count block-list undeclared-tensor": "WrongOutputList",
    "operand-type": "CondIfCondNotMatchingBool WrongInputShapeType WrongOutputShapeType",
    "operand-type type-row": "WrongInputType WrongBiasType",
    "operand-type type-row resize-mode": "WrongOutputType",
    "output-shape": """ArgmaxOutputRankMismatch ArgmaxOutputShapeMismatch ArgminOutputRankMismatch
        ArgminOutputShapeMismatch BatchMismatch ChannelMismatch ConcatShapeSumMismatch
        ConvOutputShapeMismatch FFTOutputShapeMismatch MatmulOutputShapeMismatch
        OutputShapeRankMismatch PadOutputShapeMismatch PoolingOutputShapeMismatch
        ResizeOutputShapeMismatch ShapeOfAxisNotOne SizeOutputShapeMismatch
        TileMultiplesOutputShapeMismatch TransposePermsOutputShapeMismatch""",
    "output-shape reshape-size": "TensorSizeInputOutputMismatch ReshapeNewShapeOutputMismatch",
    "overflow": "REQUIRE_int32_min REQUIRE_min_by_minus1 REQUIRE_shift1_overflow",
    "pad": "PadSmallerZero",
    "pad-kernel out-pad": "PadLargerEqualKernel",
    "permutation": "IndexOutsideBounds IndexUsedTwice",
    "power-of-two": "KernelNotPowerOfTwo",
    "rank": "ConcatInputRankMismatch InputRank1WrongRank",
    "rank level-rank": "WrongRank",
    "rescale-mode": "ScaleNotTrue ScaleTrue",
    "rescale-scales": "RescalePerChannelRank0",
    "rescale-shift": "REQUIRE_shift1",
    "rescale-unsigned": """RescaleI32InputOutputUnsigned RescaleI32InputUnsigned
        RescaleI32OutputInputUnsigned RescaleI32OutputUnsigned RescaleI48InputOutputUnsigned
        RescaleI48InputUnsigned RescaleInputUnsignedOutputUnsigned""",
    "reshape-size": "ReshapeOutputSizeMultiInference ReshapeOutputSizeNonInteger",
    "resize-border": "BorderLargerEqualMax BorderSmallerMin",
    "resize-offset": "OffsetLargerEqualMax OffsetSmallerEqualMin OffsetSmallerMin",
    "resize-scale": "ScaleDLargerMax ScaleNLargerMax ScaleSmallerEqualZero",
    "resize-shift": "ShiftLargerEleven ShiftNotZero ShiftSmallerOne",
    "resize-size": "MaxDimExceeded",
    "shapes-differ": "AssertShapesNotEqual",
    "shift-amount": "REQUIRE_negative_shift REQUIRE_shift32 REQUIRE_shift8_i8",
    "slice-bounds": "SizeSmallerEqualZero StartSizeOutsideBounds StartSmallerZero",
    "stride": "StrideLargerDimension StrideLargerEqualMax StrideSmallerEqualZero StrideSmallerOne",
    "stride-division empty-output": """ConvOutputShapeNonInteger PoolingOutputShapeNonInteger
        ResizeOutputShapeNonInteger""",
    "type-row": "BADTYPE WrongAccumulatorType",
    "zero-point": """InputZeroPointNotZero OutputZeroPointNotZero U16InputZeroPointNotValid
        U16OutputZeroPointNotValid WeightZeroPointNotZero""",
}
_RULES = {kind: set(rules.split()) for rules, kinds in _KINDS.items() for kind in kinds.split()}
_KIND_IN_NAME = re.compile(r"ERRORIF_([A-Za-z0-9]+)|(BADTYPE|(?:LEVEL|REQUIRE)_\w+)")


def expected_rules(test_name):
    """The rule ids, any of which is the right reason to refuse a test."""
    generated, labelled = _KIND_IN_NAME.search(test_name).groups()
    return _RULES[generated or labelled]


def expected_status(test_name):
    """Unpredictable for a REQUIRE or a level check. Ranks and nesting are ERROR_IFs."""
    is_unpredictable = re.search(r"_REQUIRE_|_LEVEL_(?!rank|nesting)", test_name)
    return 1 if is_unpredictable else 2
