"""Whether a result meets the specification.

`reference_run` works out what each output may be, `comparison` checks the elements, and `findings`
sums them up for a `verdict`.
"""
