"""Judging the results of a test.

`oracle` squares the specification with what a test states (`compliance`) and stores, and
`verification` holds the public calls.
"""
