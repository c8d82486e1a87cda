"""The guide's operator, added to a copy of the package in the two places that the guide names."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

import tosakit

GUIDE = Path(__file__).parents[2] / "docs" / "contributing.md"
LAST_ROW = "}\n\nV1_0 = Layout("


def test_a_definition_and_a_layout_row_are_enough(tmp_path):
    definition, row = re.findall(r"```text\n(.*?)```", GUIDE.read_text(), re.DOTALL)[:2]
    package = shutil.copytree(Path(tosakit.__file__).parent, tmp_path / "tosakit")
    family, layout = package / "ops" / "binary.py", package / "formats" / "tosa" / "layouts_1x.py"
    family.write_text(family.read_text() + definition)
    layout.write_text(layout.read_text().replace(LAST_ROW, row + LAST_ROW))

    def command(line):
        arguments = [sys.executable, "-m", "tosakit", *line.split()]
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        subprocess.run(arguments, cwd=tmp_path, env=environment, check=True)

    command("generate --op ABSOLUTE_DIFFERENCE --tosa-version 1.1 --count 12 --small -o suite")
    command("test suite --engine fast -j 1")

    folder = min(tmp_path.glob("suite/**/*f32*/input-1.npy")).parent
    stems = ("input-0", "input-1", "expected-result-0")
    a, b, result = (np.load(folder / f"{stem}.npy") for stem in stems)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(result, np.abs(a - b))

    command(f"convert {folder.relative_to(tmp_path)} graph.mlir")
    assert '"tosa.absolute_difference"' in (tmp_path / "graph.mlir").read_text()
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    command("run graph.mlir -i input-0=a.npy -i input-1=b.npy -o out --engine reference")
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "result-0.npy"), result)
