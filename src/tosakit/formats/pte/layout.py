"""The tables of a program that tosakit reads. A table's later fields are left out."""

from tosakit.formats.flatbuffers.schema import Declarations

IDENTIFIER = b"ET12"
BUNDLE_IDENTIFIER = b"BP08"

_DECLARATIONS = Declarations(
    enums={},
    unions={
        "Value": (
            *("Null", "Int", "Bool", "Double", "Tensor", "String"),
            *("IntList", "DoubleList", "BoolList", "TensorList", "OptionalTensorList"),
        ),
        "Call": ("KernelCall", "DelegateCall", "MoveCall", "JumpFalseCall", "FreeCall"),
    },
    tables={
        "Bundle": "version:uint32 tests:[Unread] program:bytes",
        "Program": "version:uint32 methods:[Method] constant_buffers:[Buffer] "
        "delegate_data:[Buffer] segments:[Segment] constant_segment:Offsets "
        "mutable_segments:[Offsets] named_data:[NamedData]",
        "Buffer": "data:bytes",
        "Segment": "offset:uint64 size:uint64",
        "Offsets": "segment:uint32 offsets:[uint64]",
        "NamedData": "key:string segment:uint32",
        "Method": "name:string containers:Unread values:[Slot] inputs:[int32] outputs:[int32] "
        "chains:[Chain] operators:[Operator] delegates:[Delegate]",
        "Slot": "value:Value",
        "Int": "value:int64",
        "Bool": "value:bool",
        "Double": "value:double",
        "IntList": "items:[int64]",
        "Tensor": "type:ubyte storage_offset:int32 sizes:[int32] dim_order:[ubyte] "
        "requires_grad:bool buffer:uint32 allocation:Allocation layout:ubyte dynamism:ubyte "
        "extra:TensorExtra",
        "Allocation": "memory:uint32 low:uint32 high:uint32",
        "TensorExtra": "mutable_segment:uint64 name:string is_external:bool",
        "Chain": "inputs:[int32] outputs:[int32] instructions:[Instruction]",
        "Instruction": "call:Call",
        "KernelCall": "index:int32 arguments:[int32]",
        "DelegateCall": "index:int32 arguments:[int32]",
        "MoveCall": "source:int32 target:int32",
        "Operator": "name:string overload:string",
        "Delegate": "backend:string data:DataReference options:[Option]",
        "DataReference": "in_segment:bool index:uint32",
        "Option": "key:string value:bytes",
        **dict.fromkeys(("Unread", "Null", "String", "DoubleList", "BoolList"), ""),
        **dict.fromkeys(("TensorList", "OptionalTensorList", "JumpFalseCall", "FreeCall"), ""),
    },
)

PROGRAM = _DECLARATIONS.table("Program")
BUNDLE = _DECLARATIONS.table("Bundle")
"""A program with test cases, as in a .bpte file."""

SCALAR_TYPES = {
    0: "uint8",
    1: "int8",
    2: "int16",
    3: "int32",
    4: "int64",
    5: "float16",
    6: "float32",
    7: "float64",
    11: "bool",
    15: "bfloat16",
    22: "uint16",
    23: "float8_e5m2",
    24: "float8_e4m3fn",
    27: "uint16",
}
