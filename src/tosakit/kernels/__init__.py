"""Machine code generated from Python: the vector DSL, targets, kernels and the code cache."""
