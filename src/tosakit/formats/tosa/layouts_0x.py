"""The layouts from TOSA 0.23 to the 1.0 release candidate, each as a change to the one before."""

from tosakit.formats.tosa.layout import VERSION_FIELDS, Layout, plain
from tosakit.versions import Version

_CONV_ZERO_POINTS = "input_zp:int32 weight_zp:int32"
_OPERATOR = "op:Op attribute:Attribute inputs:[string] outputs:[string]"

V0_23 = Layout(
    Version.V0_23,
    dtypes="BOOL UINT8 INT4 INT8 INT16 INT32 INT48 FLOAT",
    operators={
        "ARGMAX": "Axis",
        "AVG_POOL2D": "Pool",
        "CONV2D": "Conv",
        "CONV3D": "Conv",
        "DEPTHWISE_CONV2D": "Conv",
        **plain("FULLY_CONNECTED MATMUL"),
        "MAX_POOL2D": "Pool",
        "TRANSPOSE_CONV2D": "TransposeConv",
        "CLAMP": "Clamp",
        **plain("RESERVED SIGMOID TANH ADD"),
        "ARITHMETIC_RIGHT_SHIFT": "ArithmeticRightShift",
        **plain("BITWISE_AND BITWISE_OR BITWISE_XOR INTDIV LOGICAL_AND LOGICAL_LEFT_SHIFT"),
        **plain("LOGICAL_RIGHT_SHIFT LOGICAL_OR LOGICAL_XOR MAXIMUM MINIMUM"),
        "MUL": "Mul",
        **plain("POW SUB"),
        "TABLE": "Table",
        **plain("ABS BITWISE_NOT CEIL CLZ EXP FLOOR LOG LOGICAL_NOT NEGATE RECIPROCAL RSQRT"),
        **plain("SELECT EQUAL GREATER GREATER_EQUAL"),
        "REDUCE_ANY": "Axis",
        "REDUCE_ALL": "Axis",
        "REDUCE_MAX": "Axis",
        "REDUCE_MIN": "Axis",
        "REDUCE_PRODUCT": "Axis",
        "REDUCE_SUM": "Axis",
        "CONCAT": "Axis",
        "PAD": "Pad",
        "RESHAPE": "Reshape",
        "REVERSE": "Axis",
        "SLICE": "Slice",
        "TILE": "Tile",
        "TRANSPOSE": "Transpose",
        **plain("GATHER SCATTER"),
        "RESIZE": "Resize",
        **plain("CAST"),
        "RESCALE": "Rescale",
        **plain("CONST IDENTITY CUSTOM"),
        "COND_IF": "CondIf",
        "WHILE_LOOP": "WhileLoop",
    },
    attributes={
        "Pool": "padding:[int32] kernel:[int32] stride:[int32]",
        "Conv": "padding:[int32] stride:[int32] dilation:[int32]",
        "TransposeConv": "outpad:[int32] stride:[int32] dilation:[int32] output_shape:[int32]",
        "Pad": "padding:[int32] pad_const_int:int32 pad_const_fp:float",
        "Axis": "axis:int32",
        "Reshape": "shape:[int32]",
        "Slice": "begin:[int32] size:[int32]",
        "Tile": "multiples:[int32]",
        "Resize": (
            "output_size:[int32] stride:[int32] offset:[int32] shift:int32 stride_fp:[float] "
            "offset_fp:[float] mode:ResizeMode"
        ),
        "Clamp": "min_int:int32 max_int:int32 min_fp:float max_fp:float",
        "Rescale": (
            "input_zp:int32 output_zp:int32 multiplier:[int32] shift:[int32] scale32:bool "
            "double_round:bool per_channel:bool"
        ),
        "Mul": "shift:int32",
        "ArithmeticRightShift": "round:bool",
        "CondIf": "then_branch:string else_branch:string",
        "WhileLoop": "cond_branch:string body_branch:string",
        "Transpose": "perm:[int32]",
        "Table": "table:[int32]",
    },
    tables={
        "UnaryQuantInfo": "input_zp:int32 output_zp:int32",
        "ConvQuantInfo": _CONV_ZERO_POINTS,
        "MatMulQuantInfo": "a_zp:int32 b_zp:int32",
        "PadQuantInfo": "input_zp:int32",
        "Version": VERSION_FIELDS,
        "TosaTensor": "name:string shape:[int32] type:DType data:bytes",
        "TosaOperator": f"{_OPERATOR} quant_info:QuantInfo",
        "TosaBasicBlock": (
            "name:string operators:[TosaOperator] tensors:[TosaTensor] inputs:[string] "
            "outputs:[string]"
        ),
        "TosaGraph": "version:Version blocks:[TosaBasicBlock]",
    },
)

V0_30 = V0_23.then(
    Version.V0_30,
    dtypes="+ UINT16",
    operators={"MATMUL": "MatMul", "FULLY_CONNECTED": "FullyConnected", "NEGATE": "Negate"},
    attributes={
        "Pool": "pad:[int32] kernel:[int32] stride:[int32] input_zp:int32 output_zp:int32",
        "Conv": f"pad:[int32] stride:[int32] dilation:[int32] {_CONV_ZERO_POINTS}",
        "TransposeConv": f"out_pad:[int32] stride:[int32] output_shape:[int32] {_CONV_ZERO_POINTS}",
        "Reshape": "new_shape:[int32]",
        "Slice": "start:[int32] size:[int32]",
        "Transpose": "perms:[int32]",
        "Table": "table:[int16]",
        "MatMul": "a_zp:int32 b_zp:int32",
        "FullyConnected": _CONV_ZERO_POINTS,
        "Negate": "input1_zp:int32 output_zp:int32",
    },
    tables={"TosaOperator": _OPERATOR},
)

V0_40 = V0_30.then(
    Version.V0_40,
    attributes={"Resize": "scale:[int16] offset:[int16] border:[int16] mode:ResizeMode"},
)

_DOT_PRODUCTS = ("Conv", "TransposeConv", "MatMul", "FullyConnected")
V0_50 = V0_40.then(
    Version.V0_50,
    dtypes="BOOL UINT8 INT4 INT8 INT16 INT32 INT48 FP32 UINT16 FP16 BF16",
    attributes=dict.fromkeys(("Pool", *_DOT_PRODUCTS), "+ accum_dtype:DType"),
)

V0_60 = V0_50.then(
    Version.V0_60,
    operators={"CUSTOM": "Custom", "FFT2D": "FFT", "RFFT2D": ""},
    attributes={
        **{name: V0_40.attributes[name] for name in _DOT_PRODUCTS},
        "Pad": "padding:[int32] pad_const_int:int32 pad_const_fp:bytes",
        "Clamp": "min_int:int32 max_int:int32 min_fp:bytes max_fp:bytes",
        "Custom": "identifier:string config:string implementation_attrs:bytes",
        "FFT": "inverse:bool",
    },
    tables={
        "TosaRegion": "name:string blocks:[TosaBasicBlock]",
        "TosaGraph": "version:Version regions:[TosaRegion]",
    },
)

V0_70 = V0_60.then(Version.V0_70)

V0_80_0 = V0_70.then(
    Version.V0_80,
    dtypes="+ SHAPE",
    operators={"ERF": "", "DIM": "Axis"},
    attributes={"Rescale": "+ input_unsigned:bool output_unsigned:bool"},
    tables={"TosaTensor": "+ variable:bool is_unranked:bool"},
)

V0_80 = V0_80_0.then(
    Version.V0_80,
    operators={"RFFT2D": "RFFT"},
    attributes={
        **dict.fromkeys(("Conv", "TransposeConv", "FFT"), "+ local_bound:bool"),
        "Custom": "operator_name:string domain_name:string implementation_attrs:bytes",
        "RFFT": "local_bound:bool",
    },
    tables={"TosaTensor": "+ variable_name:string"},
)

V0_90 = V0_80.then(
    Version.V0_90,
    operators=plain(
        "RESHAPE SLICE TILE CONST_SHAPE CONCAT_SHAPE ADD_SHAPE SUB_SHAPE MUL_SHAPE DIV_SHAPE"
    ),
)

V1_0_RC = V0_90.then(
    Version.V1_0_RC,
    dtypes="+ FP8E4M3 FP8E5M2",
    operators=plain("MUL COS SIN"),
    attributes={
        "Pool": f"{V0_40.attributes['Pool']} acc_type:DType",
        "Conv": "+ acc_type:DType",
        "TransposeConv": (
            f"out_pad:[int32] stride:[int32] {_CONV_ZERO_POINTS} local_bound:bool acc_type:DType"
        ),
        "Pad": "pad_const:bytes",
        "Reshape": None,
        "Slice": None,
        "Tile": None,
        "Clamp": "min_val:bytes max_val:bytes",
        "Rescale": (
            "input_zp:int32 output_zp:int32 scale32:bool double_round:bool per_channel:bool "
            "input_unsigned:bool output_unsigned:bool"
        ),
        "CondIf": "then_graph:string else_graph:string",
        "WhileLoop": "cond_graph:string body_graph:string",
    },
)
