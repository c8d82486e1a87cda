"""The plain engine: each operator in NumPy, one after another."""
