"""Where a .tflite file keeps the fields that are read. One whose name starts with _ is skipped."""

from tosakit.formats.flatbuffers.schema import UBYTE, Declarations

IDENTIFIER = b"TFL3"

_OPERATORS = """
ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE
EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D
LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6
RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM
EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND
TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN
EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM ARG_MAX
MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV
SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT
REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV
REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU
SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU
REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL
PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS
HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE
READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM
MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX
UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT
STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM
STABLEHLO_RESHAPE STABLEHLO_CLAMP STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM
STABLEHLO_CONVOLUTION STABLEHLO_SLICE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS
STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM
STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER STABLEHLO_RSQRT STABLEHLO_SELECT
STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE STABLEHLO_CONVERT
STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA
STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER
STABLEHLO_TRANSPOSE DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE
STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT STABLEHLO_CASE
"""
OPERATORS = tuple(_OPERATORS.split())
"""By their codes."""

_MICRO_OPERATORS = """
CIRCULAR_BUFFER TFLM_DECODE SignalDelay SignalEnergy SignalFftAutoScale SignalFilterBank
SignalFilterBankLog SignalFilterBankSpectralSubtraction SignalFilterBankSquareRoot SignalFramer
SignalIrfft SignalOverlapAdd SignalPCAN SignalRfft SignalStacker SignalWindow
"""
MICRO_OPERATORS = frozenset(_MICRO_OPERATORS.split())
"""Those that are stored as custom operators, but that come with TFLite Micro."""

_ENUMS = {
    "Type": "FLOAT32 FLOAT16 INT32 UINT8 INT64 STRING BOOL INT16 COMPLEX64 INT8 FLOAT64 COMPLEX128 "
    "UINT64 RESOURCE VARIANT UINT32 UINT16 INT4 BFLOAT16 INT2",
    "Padding": "SAME VALID",
    "Activation": "NONE RELU RELU_N1_TO_1 RELU6 TANH SIGN_BIT",
}

_FUSED = "activation:Activation"
_STRIDED = "padding:Padding stride_w:int32 stride_h:int32"
_DILATED = "dilation_w:int32 dilation_h:int32"
_CLIPPED = f"{_FUSED} cell_clip:float proj_clip:float"
_SAMPLED = "align_corners:bool half_pixel_centers:bool"

# By their places in the union of options. Nothing is read from the others.
OPTIONS = {
    1: ("Conv2D", f"{_STRIDED} {_FUSED} {_DILATED} bias_type:Type"),
    2: ("DepthwiseConv2D", f"{_STRIDED} depth_multiplier:int32 {_FUSED} {_DILATED}"),
    5: ("Pool2D", f"{_STRIDED} filter_w:int32 filter_h:int32 {_FUSED}"),
    6: ("SVDF", f"rank:int32 {_FUSED} asymmetric:bool"),
    7: ("RNN", f"{_FUSED} asymmetric:bool"),
    8: (
        "FullyConnected",
        f"{_FUSED} weights_format:ubyte keep_num_dims:bool asymmetric:bool bias_type:Type",
    ),
    9: ("Softmax", "beta:float"),
    10: ("Concatenation", f"axis:int32 {_FUSED}"),
    11: ("Add", f"{_FUSED} pot_scale_int16:bool"),
    12: ("L2Norm", _FUSED),
    14: ("LSTM", f"{_CLIPPED} kernel_type:ubyte asymmetric:bool"),
    15: ("ResizeBilinear", f"_height:int32 _width:int32 {_SAMPLED}"),
    17: ("Reshape", "new_shape:[int32]"),
    19: ("SpaceToDepth", "block_size:int32"),
    21: ("Mul", _FUSED),
    23: ("Gather", "axis:int32 batch_dims:int32"),
    27: ("Reducer", "keep_dims:bool"),
    28: ("Sub", f"{_FUSED} pot_scale_int16:bool"),
    29: ("Div", _FUSED),
    30: ("Squeeze", "squeeze_dims:[int32]"),
    31: ("SequenceRNN", f"time_major:bool {_FUSED} asymmetric:bool"),
    32: (
        "StridedSlice",
        "begin_mask:int32 end_mask:int32 ellipsis_mask:int32 new_axis_mask:int32 "
        "shrink_axis_mask:int32 offset:bool",
    ),
    35: ("Split", "num_splits:int32"),
    40: ("ArgMax", "output_type:Type"),
    49: ("TransposeConv", f"{_STRIDED} {_FUSED} bias_type:Type"),
    55: ("Shape", "out_type:Type"),
    57: ("ArgMin", "output_type:Type"),
    59: ("Pack", "values_count:int32 axis:int32"),
    61: ("OneHot", "axis:int32"),
    64: ("Unpack", "num:int32 axis:int32"),
    71: ("SequenceLSTM", f"{_CLIPPED} time_major:bool asymmetric:bool diagonal:bool"),
    74: ("ResizeNearestNeighbor", _SAMPLED),
    75: ("LeakyRelu", "alpha:float"),
    77: ("MirrorPad", "symmetric:bool"),
    79: ("SplitV", "num_splits:int32"),
    92: ("If", "then_subgraph:int32 else_subgraph:int32"),
    93: ("While", "cond_subgraph:int32 body_subgraph:int32"),
    94: ("DepthToSpace", "block_size:int32"),
    101: ("BatchMatMul", "adj_x:bool adj_y:bool asymmetric:bool"),
    102: ("Cumsum", "exclusive:bool reverse:bool"),
    103: ("CallOnce", "init_subgraph:int32"),
    106: (
        "Conv3D",
        f"padding:Padding stride_d:int32 stride_w:int32 stride_h:int32 {_FUSED} "
        f"dilation_d:int32 {_DILATED}",
    ),
    111: ("VarHandle", "container:string shared_name:string"),
    116: ("Gelu", "approximate:bool"),
}
_OPTIONS = dict(OPTIONS.get(tag, (f"_{tag}", "")) for tag in range(1, max(OPTIONS) + 1))

# By their places in the second union of options.
_MORE_OPTIONS = {f"_{tag}": "" for tag in range(1, 21)} | {
    "Composite": "name:string decomposition_subgraph:int32"
}

_INDEX_LISTS = {
    "Int32List": "values:[int32]",
    "Uint16List": "values:[uint16]",
    "Uint8List": "values:[ubyte]",
}

_TABLES = {
    "Model": "version:uint32 operator_codes:[OperatorCode] subgraphs:[SubGraph] "
    "_description:uint32 buffers:[Buffer] _metadata_buffer:uint32 metadata:[Metadata] "
    "signatures:[Signature]",
    "OperatorCode": "old_code:ubyte custom_code:string version:int32 code:int32",
    "SubGraph": "tensors:[Tensor] inputs:[int32] outputs:[int32] operators:[Operator] name:string",
    "Buffer": "data:bytes offset:uint64 size:uint64",
    "Metadata": "name:string buffer:uint32",
    "Signature": "inputs:[TensorMap] outputs:[TensorMap] key:string _tag:uint32 subgraph:uint32",
    "TensorMap": "name:string tensor:uint32",
    "Tensor": "shape:[int32] type:Type buffer:uint32 name:string quantization:Quantization "
    "is_variable:bool sparsity:Sparsity shape_signature:[int32] _has_rank:bool _variants:uint32 "
    "external_buffer:uint32",
    "Quantization": "_min:uint32 _max:uint32 scale:[float] zero_point:[int64] details_type:ubyte "
    "_details:uint32 axis:int32",
    "Sparsity": "traversal_order:[int32] block_map:[int32] dimensions:[Dimension]",
    "Dimension": "is_sparse:bool dense_size:int32 segments:IndexList indices:IndexList",
    "Operator": "opcode_index:uint32 inputs:[int32] outputs:[int32] options:Options "
    "custom_options:bytes _custom_format:ubyte _mutating:uint32 intermediates:[int32] "
    "custom_offset:uint64 custom_size:uint64 more_options:MoreOptions",
}

MODEL = Declarations(
    enums={name: dict(enumerate(members.split())) for name, members in _ENUMS.items()},
    unions={
        "Options": tuple(_OPTIONS),
        "MoreOptions": tuple(_MORE_OPTIONS),
        "IndexList": tuple(_INDEX_LISTS),
    },
    tables=_TABLES | _OPTIONS | _MORE_OPTIONS | _INDEX_LISTS,
    enum_storage=UBYTE,
).table("Model")
