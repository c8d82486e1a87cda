"""Element types, their containers, rounding and fixed-point scaling."""
