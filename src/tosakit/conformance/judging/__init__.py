"""Whether a result meets the specification.

`reference_run` works out what each output may be, and `oracle` squares that with what a test states
(`compliance`) and stores. `comparison` checks the elements, `judge` sums them up as a `verdict`,
and `verification` holds the public calls.
"""
