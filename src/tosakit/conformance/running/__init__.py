"""Running tests, on tosakit or on the command of a system under test.

A `suite` hands each test to a worker process. There a `trial` makes a copy of it (`staging`), runs
the command and gives back a `record`, which the `journal` keeps.
"""
