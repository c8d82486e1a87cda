"""Writing a result loses nothing: no link, no mode, and no file that was read."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.support.corpora import ROOT
from tosakit.errors import UnusableError
from tosakit.files import atomic_write, require_distinct

EDGES = ROOT / "examples" / "edges.json"


def write(path, content):
    with atomic_write(path) as file:
        file.write(content)


@pytest.mark.parametrize("exists", [True, False])
def test_a_link_is_written_through(tmp_path, exists):
    if exists:
        (tmp_path / "target").write_bytes(b"old")
    (tmp_path / "link").symlink_to("target")
    write(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_bytes() == b"new"


def test_a_file_keeps_its_mode(tmp_path):
    (tmp_path / "secret").touch(0o600)
    write(tmp_path / "secret", b"new")
    assert (tmp_path / "secret").stat().st_mode & 0o777 == 0o600


def test_standard_output_that_goes_to_a_file(tmp_path):
    code = (
        "from tosakit.files import atomic_write\n"
        "print('before')\n"
        "with atomic_write('/dev/stdout') as file: file.write(b'report\\n')\n"
        "print('after')"
    )
    with (tmp_path / "log").open("w") as log:
        subprocess.run([sys.executable, "-c", code], stdout=log, check=True)
    assert (tmp_path / "log").read_text() == "before\nreport\nafter\n"


@pytest.mark.parametrize("flag", ["-o", "--dump"])
def test_run_keeps_its_input(cli, tmp_path, flag):
    image = np.ones((1, 8, 8, 1), np.int8)
    np.save(tmp_path / "edges.npy", image)
    outcome = cli("run", EDGES, "-i", tmp_path / "edges.npy", flag, tmp_path)
    assert outcome.status == 3 and "would replace a file that is read" in outcome.err
    np.testing.assert_array_equal(np.load(tmp_path / "edges.npy"), image)


def test_run_keeps_its_graph(cli, tmp_path):
    shutil.copy(EDGES, tmp_path / "edges.npy")
    assert cli("run", tmp_path / "edges.npy", "--random-inputs", 0, "-o", tmp_path).status == 3
    assert (tmp_path / "edges.npy").read_bytes() == EDGES.read_bytes()


def test_a_dump_may_be_made_again_from_its_own_input(cli, tmp_path):
    assert cli("run", EDGES, "--random-inputs", 0, "--dump", tmp_path).status == 0
    assert cli("run", EDGES, "-i", tmp_path / "image.npy", "--dump", tmp_path).status == 0


def test_run_keeps_a_tests_stored_results(cli, tmp_path):
    assert cli("extract", EDGES, "--random-inputs", 0, "-o", tmp_path / "t").status == 0
    fields = json.loads((tmp_path / "t/desc.json").read_text())
    fields["ofm_file"] = fields["expected_result_file"]
    (tmp_path / "t/desc.json").write_text(json.dumps(fields))
    outcome = cli("run", tmp_path / "t", "-o", tmp_path / "t")
    assert outcome.status == 3 and "expected-edges.npy" in outcome.err


def test_a_name_in_another_letter_case_may_be_the_same_file(tmp_path):
    (tmp_path / "y.npy").touch()
    for name in ("Y.npy", "copy.npy"):
        if not (tmp_path / name).exists():
            (tmp_path / name).hardlink_to(tmp_path / "y.npy")
    require_distinct([tmp_path / "copy.npy"], [tmp_path / "y.npy"])
    with pytest.raises(UnusableError, match="would replace"):
        require_distinct([tmp_path / "Y.npy"], [tmp_path / "y.npy"])


def test_a_graph_on_standard_output_is_all_that_goes_there(cli, tmp_path):
    command = [sys.executable, "-m", "tosakit", "convert", EDGES, "/dev/stdout"]
    piped = subprocess.run(command, capture_output=True, check=True)
    assert cli("convert", EDGES, tmp_path / "g.tosa").status == 0
    assert piped.stdout == (tmp_path / "g.tosa").read_bytes()
    assert b"TOSA 1.0" in piped.stderr
