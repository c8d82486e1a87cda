"""The integer arithmetic of the reference kernels, in TOSA operators that give the same bits."""
