"""What shortens a command's single run, but is not a library's to decide."""

import os

_RECYCLED_BYTES = 24 << 20


def tune_process(*, uses_kernels: bool) -> None:
    """To be called before NumPy is imported."""
    if uses_kernels:
        # Large products go to the kernels, and BLAS's threads would spin beside theirs.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Once it has freed a block this large, glibc reuses smaller ones without new page faults.
    bytes(_RECYCLED_BYTES)
