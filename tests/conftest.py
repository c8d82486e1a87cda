"""Fixtures for the shared corpora, Arm's tools and the command line."""

import os
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.support import arm, corpora
from tests.support.command import invoke

settings.register_profile(
    "tosakit",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("tosakit")

# A shell starts a background job with SIGINT ignored, which the tests of Ctrl-C would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    """Keep the user's code cache out of it. Workers and child processes inherit the setting."""
    if not hasattr(config, "workerinput"):
        scratch = tempfile.TemporaryDirectory(prefix="tosakit-tests-")
        config.add_cleanup(scratch.cleanup)
        os.environ["XDG_CACHE_HOME"] = os.environ[corpora.SCRATCH_VARIABLE] = scratch.name


@pytest.fixture(scope="session")
def shared_data():
    """The folder of test data made by other implementations."""
    if not corpora.SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return corpora.SHARED_DATA


@pytest.fixture(scope="session")
def corpus_0x(shared_data):
    """The unpacked tests of TOSA 0.23 to 0.90. Do not write into it."""
    return corpora.unpacked("tosa-0.x")


@pytest.fixture(scope="session")
def corpus_1x(shared_data):
    """The unpacked tests of TOSA 1.0 and 1.1. Do not write into it."""
    return corpora.unpacked("tosa-1.x")


@pytest.fixture(scope="session")
def corpus_onnx(shared_data):
    """The unpacked ONNX text files."""
    return corpora.unpacked("onnx-text")


@pytest.fixture(scope="session")
def corpus_pte(shared_data):
    """The unpacked ExecuTorch programs."""
    return corpora.unpacked("pte")


@pytest.fixture(scope="session")
def arm_tools():
    """Arm's tools, as `tests.support.arm` wraps them."""
    if arm.PACKAGE is None:
        pytest.skip("tosa-tools is not installed")
    return arm


@pytest.fixture
def cli(capsys):
    """Runs `tosakit ARGUMENTS...` in this process, giving `.status`, `.out` and `.err`."""
    from tosakit.cli.main import main

    return lambda *arguments: invoke(main, arguments, capsys)
