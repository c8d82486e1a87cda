"""Instruction sets as data: their registers, caches and dot products."""
