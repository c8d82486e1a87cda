"""Tests in the layout of the conformance suite: reading, running, judging and converting them."""
