"""Running tests, on tosakit or on the command of a system under test.

A `suite` hands each test to a `worker` process of the `pool`. There a `trial` makes a copy of it
(`staging`), runs the command (`commands`) and gives back a `record`, which the `journal` keeps.
"""
