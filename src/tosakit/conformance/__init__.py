"""Tests in the layout of the conformance suite.

The modules here read and convert a test; `case.Case` is the way in. Each folder builds on those
before it:

    data/       makes the tensors that a test gives as recipes
    judging/    decides whether a test's results meet the specification
    running/    runs tests on tosakit or on a command, and records what became of each
    reports/    writes the records as JUnit XML, JSON and HTML
"""
