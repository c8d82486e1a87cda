"""`tosakit generate`."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tosakit.conformance.descriptor import find_tests, load_descriptor


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def generate(cli, folder, *options):
    outcome = cli("generate", "-o", folder, *options)
    assert outcome.status == 0, outcome.err
    return find_tests(folder)


def test_a_seed_gives_the_same_files_and_a_longer_run_starts_alike(cli, tmp_path):
    for name, seed, count in (("a", 7, 20), ("b", 7, 20), ("more", 7, 30), ("other", 8, 20)):
        options = ("--kind", "all", "--small", "--seed", seed, "--count", count)
        assert len(generate(cli, tmp_path / name, *options)) == count
    first = contents(tmp_path / "a")
    assert first == contents(tmp_path / "b") != contents(tmp_path / "other")
    assert first.items() < contents(tmp_path / "more").items()


def test_another_process_with_other_hashes_gives_the_same_files(cli, tmp_path):
    options = ["--kind", "all", "--small", "--count", "60"]
    generate(cli, tmp_path / "here", *options)
    command = [sys.executable, "-m", "tosakit", "generate", *options, "-o", tmp_path / "there"]
    subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": "1"}, check=True)
    assert contents(tmp_path / "here") == contents(tmp_path / "there")


def test_the_layout_and_names_are_those_of_arms_suite(cli, tmp_path):
    (path,) = generate(cli, tmp_path, "--op", "conv2d", "--profile", "int", "--count", 1, "--small")
    *folders, name = path.parent.relative_to(tmp_path).parts
    assert folders == ["operators", "tensor", "conv2d"]
    operator, _kernel, _shape, types, accumulator, *attributes = name.split("_")
    assert (operator, types, accumulator) == ("conv2d", "i8xi8", "acci32")
    assert [each.rstrip("0123456789") for each in attributes[:4]] == [
        "st",
        "pad",
        "dilat",
        "lclbnd",
    ]
    fields = json.loads(path.read_text())
    assert fields["expected_result_file"] == ["expected-result-0.npy"]
    assert fields["test_requirements"]["profiles_supported"] == ["tosa-pro-int"]


@pytest.mark.parametrize("version", ["0.80", "1.0", "1.1"])
def test_a_suite_passes_tosakit_test(cli, tmp_path, version):
    generate(cli, tmp_path, "--kind", "all", "--count", 60, "--small", "--tosa-version", version)
    outcome = cli("test", tmp_path, "-j", 1)
    assert (outcome.status, outcome.out.splitlines()[-1]) == (0, "60 tests: 60 pass")


def test_verify_takes_the_stored_result_and_no_other(cli, tmp_path):
    tests = generate(cli, tmp_path / "suite", "--op", "exp", "--count", 2, "--small")
    test, result = load_descriptor(tests[0]), tmp_path / "ref-result-0.npy"
    for source, status in ((test.expected_files["result-0"], 0), (test.input_files["input-0"], 1)):
        shutil.copyfile(source, result)
        assert cli("verify", tests[0], tmp_path).status == status


def test_like_tests_get_folders_of_their_own_and_none_is_overwritten(cli, tmp_path):
    options = ("--op", "logical_not", "--count", 40, "--small")
    assert len(generate(cli, tmp_path, *options)) == 40
    before = contents(tmp_path)
    assert len(generate(cli, tmp_path, *options)) == 40
    assert len(generate(cli, tmp_path, *options, "--seed", 1)) > 70
    assert before.items() < contents(tmp_path).items()


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (("--op", "conv2"), "did you mean CONV2D?"),
        (("--op", "argmin"), "TOSA 1.0 has no operator 'ARGMIN'; it needs --tosa-version 1.1"),
        (("--op", "custom"), "no defined result"),
        (("--op", "tanh", "--profile", "int"), "no test fits"),
        (("--op", "const", "--kind", "graph"), "no test fits"),
        (("--op", "const", "--kind", "negative"), "no test fits"),
        (("--tosa-version", "0.40"), "but not 0.40"),
        (("--extension", "warp"), "unknown extension"),
    ],
)
def test_an_impossible_choice_is_an_error(cli, tmp_path, options, says):
    outcome = cli("generate", "-o", tmp_path, "--count", 1, *options)
    assert outcome.status == 3 and says in outcome.err
    assert not list(tmp_path.iterdir())


def test_a_file_in_the_way_is_an_error(cli, tmp_path):
    (tmp_path / "suite").write_text("mine")
    outcome = cli("generate", "-o", tmp_path / "suite", "--count", 1)
    assert outcome.status == 3 and "cannot write" in outcome.err
