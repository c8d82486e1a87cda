"""The layout of TOSA 1.0 and of the 1.1 draft, which share one schema."""

from tosakit.formats.tosa.layout import Layout
from tosakit.formats.tosa.layouts_0x import V1_0_RC
from tosakit.versions import Version

_AXIS = "axis:int32"
_NAN_MODE = "nan_mode:NanPropagationMode"
_BLOCK_SIZE = "block_size:BlockSize"
_POOL = "kernel:[int32] stride:[int32] pad:[int32]"
_ACCUMULATION = "local_bound:bool acc_type:DType"
_CONV = f"pad:[int32] stride:[int32] dilation:[int32] {_ACCUMULATION}"
_RESCALE = (
    "scale32:bool rounding_mode:RoundingMode per_channel:bool input_unsigned:bool "
    "output_unsigned:bool"
)

# Each operator has an attribute table of its own, with the same code: its name and its fields.
_OPERATORS = {
    "ARGMAX": ("ArgMax", f"{_AXIS} {_NAN_MODE}"),
    "AVG_POOL2D": ("AvgPool2d", f"{_POOL} acc_type:DType"),
    "CONV2D": ("Conv2d", _CONV),
    "CONV3D": ("Conv3d", _CONV),
    "DEPTHWISE_CONV2D": ("DepthwiseConv2d", _CONV),
    "FFT2D": ("FFT2d", "inverse:bool local_bound:bool"),
    "MATMUL": ("MatMul", ""),
    "MAX_POOL2D": ("MaxPool2d", f"{_POOL} {_NAN_MODE}"),
    "RFFT2D": ("RFFT2d", "local_bound:bool"),
    "TRANSPOSE_CONV2D": ("TransposeConv2d", f"out_pad:[int32] stride:[int32] {_ACCUMULATION}"),
    "CLAMP": ("Clamp", f"min_val:bytes max_val:bytes {_NAN_MODE}"),
    "ERF": ("Erf", ""),
    "SIGMOID": ("Sigmoid", ""),
    "TANH": ("Tanh", ""),
    "ADD": ("Add", ""),
    "ARITHMETIC_RIGHT_SHIFT": ("ArithmeticRightShift", "round:bool"),
    "BITWISE_AND": ("BitwiseAnd", ""),
    "BITWISE_OR": ("BitwiseOr", ""),
    "BITWISE_XOR": ("BitwiseXor", ""),
    "INTDIV": ("IntDiv", ""),
    "LOGICAL_AND": ("LogicalAnd", ""),
    "LOGICAL_LEFT_SHIFT": ("LogicalLeftShift", ""),
    "LOGICAL_RIGHT_SHIFT": ("LogicalRightShift", ""),
    "LOGICAL_OR": ("LogicalOr", ""),
    "LOGICAL_XOR": ("LogicalXor", ""),
    "MAXIMUM": ("Maximum", _NAN_MODE),
    "MINIMUM": ("Minimum", _NAN_MODE),
    "MUL": ("Mul", ""),
    "POW": ("Pow", ""),
    "SUB": ("Sub", ""),
    "TABLE": ("Table", ""),
    "ABS": ("Abs", ""),
    "BITWISE_NOT": ("BitwiseNot", ""),
    "CEIL": ("Ceil", ""),
    "CLZ": ("Clz", ""),
    "COS": ("Cos", ""),
    "EXP": ("Exp", ""),
    "FLOOR": ("Floor", ""),
    "LOG": ("Log", ""),
    "LOGICAL_NOT": ("LogicalNot", ""),
    "NEGATE": ("Negate", ""),
    "RECIPROCAL": ("Reciprocal", ""),
    "RSQRT": ("Rsqrt", ""),
    "SIN": ("Sin", ""),
    "SELECT": ("Select", ""),
    "EQUAL": ("Equal", ""),
    "GREATER": ("Greater", ""),
    "GREATER_EQUAL": ("GreaterEqual", ""),
    "REDUCE_ALL": ("ReduceAll", _AXIS),
    "REDUCE_ANY": ("ReduceAny", _AXIS),
    "REDUCE_MAX": ("ReduceMax", f"{_AXIS} {_NAN_MODE}"),
    "REDUCE_MIN": ("ReduceMin", f"{_AXIS} {_NAN_MODE}"),
    "REDUCE_PRODUCT": ("ReduceProduct", _AXIS),
    "REDUCE_SUM": ("ReduceSum", _AXIS),
    "CONCAT": ("Concat", _AXIS),
    "PAD": ("Pad", ""),
    "RESHAPE": ("Reshape", ""),
    "REVERSE": ("Reverse", _AXIS),
    "SLICE": ("Slice", ""),
    "TILE": ("Tile", ""),
    "TRANSPOSE": ("Transpose", "perms:[int32]"),
    "GATHER": ("Gather", ""),
    "SCATTER": ("Scatter", ""),
    "RESIZE": ("Resize", "mode:ResizeMode"),
    "CAST": ("Cast", "input_unsigned:bool"),
    "RESCALE": ("Rescale", _RESCALE),
    "CONST": ("Const", ""),
    "IDENTITY": ("Identity", ""),
    "CUSTOM": ("Custom", V1_0_RC.attributes["Custom"]),
    "COND_IF": ("CondIf", "then_graph:string else_graph:string"),
    "WHILE_LOOP": ("WhileLoop", "cond_graph:string body_graph:string"),
    "VARIABLE": ("Variable", ""),
    "VARIABLE_WRITE": ("VariableWrite", ""),
    "VARIABLE_READ": ("VariableRead", ""),
    "CONST_SHAPE": ("ConstShape", ""),
    "MATMUL_T_BLOCK_SCALED": ("MatMulTBlockScaled", _BLOCK_SIZE),
    "CAST_FROM_BLOCK_SCALED": ("CastFromBlockScaled", _BLOCK_SIZE),
    "CAST_TO_BLOCK_SCALED": ("CastToBlockScaled", _BLOCK_SIZE),
    "DIM": ("Dim", _AXIS),
    "CONCAT_SHAPE": ("ConcatShape", ""),
    "ADD_SHAPE": ("AddShape", ""),
    "SUB_SHAPE": ("SubShape", ""),
    "MUL_SHAPE": ("MulShape", ""),
    "SLICE_SHAPE": ("SliceShape", ""),
    "EXP2_SHAPE": ("Exp2Shape", ""),
    "LOG2_CEIL_SHAPE": ("Log2CeilShape", ""),
    "LOG2_FLOOR_SHAPE": ("Log2FloorShape", ""),
    "MAX_SHAPE": ("MaxShape", ""),
    "MIN_SHAPE": ("MinShape", ""),
    "MOD_SHAPE": ("ModShape", ""),
    "DIV_CEIL_SHAPE": ("DivCeilShape", ""),
    "DIV_FLOOR_SHAPE": ("DivFloorShape", ""),
    "ASSERT_EQUAL_SHAPE": ("AssertEqualShape", "allow_broadcast:bool"),
    "CONV2D_BLOCK_SCALED": ("Conv2dBlockScaled", _BLOCK_SIZE),
    "MAX_POOL2D_ADAPTIVE": ("MaxPool2dAdaptive", _NAN_MODE),
    "AVG_POOL2D_ADAPTIVE": ("AvgPool2dAdaptive", "acc_type:DType"),
    "RESHAPE_BLOCK_SCALED": ("ReshapeBlockScaled", _BLOCK_SIZE),
    "ROW_GATHER_BLOCK_SCALED": ("RowGatherBlockScaled", _BLOCK_SIZE),
    "ROW_GATHER": ("RowGather", ""),
    "MATMUL_T": ("MatMulT", ""),
    "ARGMIN": ("ArgMin", f"{_AXIS} {_NAN_MODE}"),
}

V1_0 = Layout(
    Version.V1_0,
    dtypes=(
        "BOOL INT4 INT8 INT16 INT32 INT48 FP32 FP16 BF16 SHAPE FP8E4M3 FP8E5M2 FP6E2M3 FP6E3M2 "
        "FP4E2M1 FP8UE8M0 INT64 MXINT8"
    ),
    operators={operator: table for operator, (table, _) in _OPERATORS.items()},
    attributes=dict(_OPERATORS.values()),
    tables=V1_0_RC.tables,
).then(
    Version.V1_0,
    tables={
        "TosaTensor": (
            "+ offset:uint64 size:uint64 scale_type:DType scale_data:bytes block_shape:BlockShape "
            "scale_offset:uint64 scale_size:uint64"
        ),
        "TosaShape": "name:string rank:uint32 data:bytes",
        "OpLocation": "text:string",
        "TosaOperator": "+ location:OpLocation",
        "TosaBasicBlock": "+ shapes:[TosaShape]",
        "SoftwareVersion": "_major:int32 _minor:int32 _micro:int32 _modifier:string",
        "SerializationCompatibility": "min_reader_version:SoftwareVersion features:uint64",
        "TosaGraph": "+ software_version:SoftwareVersion compatibility:SerializationCompatibility",
    },
)

V1_1 = V1_0.then(Version.V1_1)

FEATURE_BLOCK_SCALED = 1 << 1
FEATURE_UNSIGNED_CAST = 1 << 2
"""The bits of `compatibility.features`, by which a file says what its reader must know."""
