"""The committed package, installed into bare environments outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile

import numpy as np
import pytest

from tests.cli.test_every_format import WRITERS
from tests.support.corpora import ROOT

pytestmark = pytest.mark.slow

REQUIREMENTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
OLDEST_ALLOWED = [re.sub(r">=([\d.]+).*", r"==\1", each) for each in REQUIREMENTS]
NEED_ONNX = ["cli/test_every_format.py", "cli/test_vectors.py", "formats/test_large_files.py"]
ENGINE_TESTS = [
    "numerics",
    "ops",
    "validate",
    "session",
    "cli",
    "formats",
    "upgrade",
    "corpus",
    "engine",
]
INPUT = np.float32([[0, 1, -0.5], [0.5, 1, 0]])
RESULTS = {
    "tosa": np.exp(abs(INPUT)),
    "mlir": np.exp(abs(INPUT)),
    "tflite": INPUT,
    "pte": (INPUT / 0.5 + 3) * [[1], [2]],
}
"""The last output of each core format's model in `WRITERS`."""


class Environment:
    def __init__(self, folder, *packages):
        self.scripts = folder / "venv" / "bin"
        self.work = folder / "work"
        venv.create(self.scripts.parent, with_pip=True)
        shutil.copytree(ROOT / "examples", self.work)
        self.install("--no-compile", *packages)

    def install(self, *arguments):
        """Gives what pip prints."""
        command = [self.scripts / "pip", "install", *arguments]
        return subprocess.check_output(command, cwd=self.work, text=True)

    def tosakit(self, *arguments):
        """Run the command with nothing else on the PATH, so with no compiler."""
        variables = {"PATH": str(self.scripts), "XDG_CACHE_HOME": str(self.work / "cache")}
        command = [self.scripts / "tosakit", *arguments]
        return subprocess.run(command, cwd=self.work, env=variables, capture_output=True, text=True)

    def assert_runs_the_example(self):
        outcome = self.tosakit("run", "edges.json", "-i", "square.json", "--engine", "fast")
        assert (outcome.returncode, outcome.stderr) == (0, "")
        assert outcome.stdout.startswith("edges: int8[1,6,6,1]  min 0  max 75")
        assert any((self.work / "cache").rglob("*"))

    def assert_runs_the_core_formats(self):
        np.save(self.work / "x.npy", INPUT)
        for suffix, expected in RESULTS.items():
            WRITERS[suffix](model := self.work / f"model.{suffix}")
            outcome = self.tosakit("run", model, "-i", "x.npy", "-o", suffix, "--engine", "fast")
            assert (outcome.returncode, outcome.stderr) == (0, "")
            result = np.load(max((self.work / suffix).glob("*.npy")))
            np.testing.assert_allclose(result, expected, rtol=1e-6, err_msg=suffix)

    def assert_writes_a_page(self):
        graphs = "edges.json", "edges.json"
        outcome = self.tosakit("compare", *graphs, "-i", "square.json", "--html", "page.html")
        assert outcome.returncode == 0, outcome.stderr
        page = (self.work / "page.html").read_text("utf-8")
        assert "<style>" in page and "edges.json" in page


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    subprocess.run(["git", "clone", "--quiet", ROOT, folder / "clone"], check=True)
    subprocess.run([sys.executable, "-m", "build", "-o", folder, folder / "clone"], check=True)
    (wheel,), (sdist,) = folder.glob("*.whl"), folder.glob("*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{(folder / 'clone').as_uri()}"}


def test_the_wheel_is_typed_and_holds_only_the_package(sources):
    names = zipfile.ZipFile(sources["wheel"]).namelist()
    assert "tosakit/py.typed" in names and all(name.startswith("tosakit") for name in names)
    templates = (ROOT / "src").glob("tosakit/**/templates/*")
    assert {path.relative_to(ROOT / "src").as_posix() for path in templates} < set(names)


@pytest.mark.parametrize("form", ["wheel", "sdist", "git"])
def test_a_bare_install_runs_and_names_what_it_lacks(sources, tmp_path, form):
    environment = Environment(tmp_path, sources[form])
    environment.assert_runs_the_example()
    environment.assert_runs_the_core_formats()
    environment.assert_writes_a_page()
    (environment.work / "model.pbtxt").write_text('ir_version: 8\ngraph { name: "g" }\n')
    assert (
        environment.tosakit("generate", "--op", "ADD", "--count", "1", "-o", "suite").returncode
        == 0
    )
    for extra, arguments in (
        ("onnx", ["info", "model.pbtxt"]),
        ("cluster", ["test", "suite", "--scheduler", "tcp://127.0.0.1:9"]),
    ):
        outcome = environment.tosakit(*arguments)
        assert outcome.returncode == 3 and f"[{extra}]" in outcome.stderr, outcome.stderr
    # The advice needs no index to have tosakit: pip reads the extra from what is installed.
    advice = shlex.split(outcome.stderr.partition(" -m pip install ")[2].splitlines()[0])
    added = environment.install("--dry-run", *advice).splitlines()[-1]
    assert " distributed-" in added and "tosakit" not in added


def test_it_installs_beside_arms_tools(sources, tmp_path):
    environment = Environment(tmp_path, sources["wheel"], "tosa-tools")
    environment.assert_runs_the_example()
    subprocess.run([environment.scripts / "pip", "check"], check=True)


def test_its_dependencies_agree_with_executorchs_and_velas(sources, tmp_path):
    """The extra holds ExecuTorch's own pins of tosa-tools and Vela."""
    peers = "executorch[ethos-u]>=1.4", "tosa-tools", "ethos-u-vela", "torch==2.13.0"
    plan = Environment(tmp_path, "pip").install("--dry-run", sources["wheel"], *peers)
    assert " tosakit-" in plan.splitlines()[-1]


@pytest.mark.parametrize("pins", [OLDEST_ALLOWED, []], ids=["oldest", "newest"])
def test_the_engines_pass_their_tests_at_either_end_of_the_dependencies(sources, tmp_path, pins):
    environment = Environment(tmp_path, sources["wheel"], "pytest", "hypothesis", *pins)
    environment.assert_runs_the_example()
    environment.assert_runs_the_core_formats()
    command = [environment.scripts / "python", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    tests = [f"tests/{name}" for name in ENGINE_TESTS]
    tests += [f"--ignore=tests/{name}" for name in NEED_ONNX]
    variables = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST")}
    subprocess.run([*command, *tests], cwd=ROOT, env=variables, check=True)
