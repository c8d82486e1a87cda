"""Quantised networks as integer TOSA."""
