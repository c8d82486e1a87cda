"""The package in a Python for AArch64, under qemu: Debian's interpreter and PyPI's wheels."""

import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.support.corpora import ROOT

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not all(map(shutil.which, ("qemu-aarch64", "apt-get", "dpkg-deb"))),
        reason="needs qemu-user on Debian",
    ),
]
REQUIREMENTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
PROGRAM = """
import platform, sys, threading
import tosakit
from tests.support.engines import assert_engines_agree
from tests.support.chain_graphs import chain_graph
from tests.support.random_graphs import dot_product_graphs
from tosakit.kernels.targets import host_target
from tosakit.runtime import dispatch

dispatch._WORK_PER_THREAD, dispatch._WORK_PER_THREAD_AND_ENTRY = 1, 0
for case in (*dot_product_graphs()[::-3], *map(chain_graph, range(4))):
    assert_engines_agree(*case, threads=3)
workers = sum(thread.name == "tosakit" for thread in threading.enumerate())
print(platform.machine(), host_target().name, workers)
"""


@pytest.fixture(scope="module")
def python_for_arm(tmp_path_factory):
    """Runs it on a model of processor. Nothing is installed outside a folder of its own."""
    folder = tmp_path_factory.mktemp("arm")
    root, packages = folder / "root", folder / "packages"
    for each in ("lists", "archives"):
        (folder / each / "partial").mkdir(parents=True)
    (folder / "status").touch()
    settings = [
        *("APT::Architecture=arm64", "APT::Architectures::=arm64", "Debug::NoLocking=true"),
        *(f"Dir::State={folder}", f"Dir::State::status={folder}/status", f"Dir::Cache={folder}"),
    ]
    apt = ["apt-get", "-qq", *(f"-o{each}" for each in settings)]
    subprocess.run([*apt, "update"], check=True)
    download = ["install", "--download-only", "--no-install-recommends", "python3", "libstdc++6"]
    subprocess.run([*apt, *download], check=True)
    for package in (folder / "archives").glob("*.deb"):
        subprocess.run(["dpkg-deb", "--extract", package, root], check=True)
    if not (root / "lib").exists():
        (root / "lib").symlink_to("usr/lib")
    python = (root / "usr" / "bin" / "python3").resolve()
    wheels = ["--only-binary=:all:", f"--python-version={python.name.removeprefix('python')}"]
    wheels += [f"--platform=manylinux{each}_aarch64" for each in ("_2_28", "_2_27", "2014")]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", f"--target={packages}"]
    subprocess.run([*pip, *wheels, *REQUIREMENTS], check=True)
    variables = {
        "PYTHONPATH": f"{ROOT / 'src'}:{ROOT}:{packages}",
        "XDG_CACHE_HOME": str(folder / "cache"),
        "OPENBLAS_NUM_THREADS": "1",
    }

    def run(processor, *arguments):
        command = [shutil.which("qemu-aarch64"), "-L", root, "-cpu", processor, python, *arguments]
        ended = subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout

    return run


def test_the_command_compiles_and_runs_the_example(python_for_arm):
    run = ["-m", "tosakit", "run", "examples/edges.json", "-i", "examples/square.json"]
    for _ in ("compiled", "from the cache"):
        printed = python_for_arm("cortex-a76", *run, "--engine", "fast")
        assert printed.startswith("edges: int8[1,6,6,1]  min 0  max 75")


@pytest.mark.parametrize(
    ("processor", "target"),
    [("cortex-a53", "neon"), ("cortex-a76", "neon-dot"), ("max,sve=off", "neon-i8mm")],
)
def test_the_engines_agree_on_several_threads(python_for_arm, processor, target):
    assert python_for_arm(processor, "-c", PROGRAM).split() == ["aarch64", target, "2"]
