"""What Python's operators do to a `Value`.

The class only declares them, since the functions that they stand for are written in terms of it.
"""

from tosakit.symbolic.arithmetic import (
    absolute,
    add,
    bitwise,
    compare,
    invert,
    multiply,
    negate,
    subtract,
)
from tosakit.symbolic.floats import divide
from tosakit.symbolic.value import Value

Value.__add__ = Value.__radd__ = add
Value.__sub__ = subtract
Value.__rsub__ = lambda x, other: subtract(other, x)
Value.__mul__ = Value.__rmul__ = multiply
Value.__truediv__ = divide
Value.__rtruediv__ = lambda x, other: divide(other, x)
Value.__neg__ = negate
Value.__abs__ = absolute
Value.__gt__ = lambda x, other: compare("GREATER", x, other)
Value.__ge__ = lambda x, other: compare("GREATER_EQUAL", x, other)
Value.__lt__ = lambda x, other: compare("GREATER", other, x)
Value.__le__ = lambda x, other: compare("GREATER_EQUAL", other, x)
Value.__and__ = lambda x, other: bitwise("AND", x, other)
Value.__or__ = lambda x, other: bitwise("OR", x, other)
Value.__xor__ = lambda x, other: bitwise("XOR", x, other)
Value.__invert__ = invert
