"""The committed package, installed into bare environments outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
import zipfile

import pytest

from tests.support.corpora import ROOT

pytestmark = pytest.mark.slow

REQUIREMENTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
OLDEST_ALLOWED = [re.sub(r">=([\d.]+).*", r"==\1", each) for each in REQUIREMENTS]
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


class Environment:
    def __init__(self, folder, *packages):
        self.scripts = folder / "venv" / "bin"
        self.work = folder / "work"
        venv.create(self.scripts.parent, with_pip=True)
        subprocess.run([self.scripts / "pip", "install", "--quiet", *packages], check=True)
        shutil.copytree(ROOT / "examples", self.work)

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


def test_it_installs_beside_arms_tools(sources, tmp_path):
    environment = Environment(tmp_path, sources["wheel"], "tosa-tools")
    environment.assert_runs_the_example()
    subprocess.run([environment.scripts / "pip", "check"], check=True)


@pytest.mark.parametrize("pins", [OLDEST_ALLOWED, []], ids=["oldest", "newest"])
def test_the_engines_pass_their_tests_at_either_end_of_the_dependencies(sources, tmp_path, pins):
    environment = Environment(tmp_path, sources["wheel"], "pytest", "hypothesis", *pins)
    environment.assert_runs_the_example()
    command = [environment.scripts / "python", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    tests = [f"tests/{name}" for name in ENGINE_TESTS]
    variables = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST")}
    subprocess.run([*command, *tests], cwd=ROOT, env=variables, check=True)
