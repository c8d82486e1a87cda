"""Saying a graph of one version in another."""

from tosakit.upgrade.conversion import convert
from tosakit.upgrade.steps import upgrade

__all__ = ["convert", "upgrade"]
