"""Fixtures for the engines' tests."""

import pytest


@pytest.fixture
def eager_threads(monkeypatch):
    """Even the smallest graph gets as many threads as it may have."""
    monkeypatch.setattr("tosakit.runtime.dispatch._WORK_PER_THREAD", 1)
    monkeypatch.setattr("tosakit.runtime.dispatch._WORK_PER_THREAD_AND_ENTRY", 0)
