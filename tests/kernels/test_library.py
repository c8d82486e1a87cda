"""The code cache and parallel compilation: whatever goes wrong with them costs only time."""

import errno
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from threading import Event

import pytest

from tests.support.corpora import ROOT
from tests.support.engines import assert_engines_agree
from tests.support.random_graphs import dot_product_graph
from tosakit.kernels import cache, helper, library, llvm
from tosakit.kernels.library import Library
from tosakit.kernels.runner import Runner
from tosakit.kernels.targets import host_target

FUNCTIONS = [Runner(capacity) for capacity in range(1, 9)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "tosakit" / "kernels"


def run_a_graph():
    assert_engines_agree(*dot_product_graph(1, "CONV2D", "int8"))


def test_a_second_session_compiles_nothing(monkeypatch):
    run_a_graph()
    monkeypatch.setattr(llvm, "compile_source", None)
    run_a_graph()


def test_the_key_covers_the_processor_and_the_generator(monkeypatch):
    target = host_target()
    Library(FUNCTIONS[:1], target).compile()
    assert not Library(FUNCTIONS[:1], target).missing
    assert Library(FUNCTIONS[:1], replace(target, tuning="another")).missing
    assert Library(FUNCTIONS[:1], replace(target, features=("another",))).missing
    monkeypatch.setattr(cache, "_generator", lambda: b"another")
    assert Library(FUNCTIONS[:1], target).missing


DAMAGE = {
    "emptied": lambda content, other: b"",
    "truncated": lambda content, other: content[:-100],
    "one bit wrong": lambda content, other: (
        content[:200] + bytes([content[200] ^ 1]) + content[201:]
    ),
    "another kernel's": lambda content, other: other,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_files_are_replaced(folder, damage):
    run_a_graph()
    sound = {path: path.read_bytes() for path in folder.iterdir()}
    contents = list(sound.values())
    for index, path in enumerate(sound):
        path.write_bytes(DAMAGE[damage](contents[index], contents[index - 1]))
    run_a_graph()
    assert {path: path.read_bytes() for path in folder.iterdir()} == sound


def test_the_key_covers_sources_in_subfolders_but_not_their_bytecode(tmp_path):
    (tmp_path / "isa/__pycache__").mkdir(parents=True)
    (tmp_path / "isa/avx2.py").write_text("LANES = 8")
    before = cache._source_digest(tmp_path)
    (tmp_path / "isa/__pycache__/avx2.cpython-311.pyc").write_text("bytecode")
    assert cache._source_digest(tmp_path) == before
    (tmp_path / "isa/avx2.py").write_text("LANES = 16")
    assert cache._source_digest(tmp_path) != before


def test_a_file_in_place_of_the_folder(folder):
    folder.parent.write_text("in the way")
    run_a_graph()


def test_folders_in_place_of_the_files(folder):
    run_a_graph()
    for path in list(folder.iterdir()):
        path.unlink()
        path.mkdir()
    run_a_graph()


@pytest.mark.parametrize("code", [errno.EROFS, errno.EACCES, errno.ENOSPC])
def test_a_folder_that_cannot_be_written(folder, monkeypatch, code):
    plain_open = Path.open

    def refuse_writes(path, mode="r", *arguments, **options):
        if mode.startswith("r"):
            return plain_open(path, mode, *arguments, **options)
        raise OSError(code, "refused")

    monkeypatch.setattr(Path, "open", refuse_writes)
    run_a_graph()
    assert not list(folder.iterdir())


def test_a_crowded_folder_is_trimmed(folder, monkeypatch):
    monkeypatch.setattr(cache, "_MAX_FILES", 6)
    Library(FUNCTIONS, host_target()).compile()
    assert len(list(folder.iterdir())) == 4


def test_processes_fill_the_cache_together(folder):
    script = "from tests.kernels.test_library import run_a_graph; run_a_graph()"
    children = [subprocess.Popen([sys.executable, "-c", script], cwd=ROOT) for _ in range(2)]
    assert [child.wait() for child in children] == [0, 0]
    assert all(cache.CodeCache().read(path.name) for path in folder.iterdir())


def compile_with_helper(monkeypatch):
    """This process takes one function and waits, so that the helper is sure to get the others."""
    monkeypatch.setattr(library, "_KERNELS_PER_HELPER", 1)
    compile_here, help_out, done, compiled_here = (
        llvm.compile_source,
        helper.lend_compiler,
        Event(),
        [],
    )

    def patient(source, triple):
        done.wait(60)
        compiled_here.append(source)
        return compile_here(source, triple)

    monkeypatch.setattr(llvm, "compile_source", patient)
    monkeypatch.setattr(helper, "lend_compiler", lambda work: (help_out(work), done.set()))
    code = Library(FUNCTIONS, host_target())
    code.compile(processes=2)
    for function, name in code.symbols.items():
        assert code.objects[name] == compile_here(
            function.to_ir(name, code.target), code.target.triple
        )
    return len(compiled_here)


def test_a_helper_process_makes_the_same_code(monkeypatch):
    assert compile_with_helper(monkeypatch) <= 1


@pytest.mark.parametrize(
    ("executable", "reason"), [("/no/such/python", "No such file"), ("false", "exit status 1")]
)
def test_the_work_of_a_failed_helper_is_taken_over(monkeypatch, caplog, executable, reason):
    monkeypatch.setattr(sys, "executable", executable)
    assert compile_with_helper(monkeypatch) == len(FUNCTIONS)
    assert reason in caplog.text


def test_a_helper_s_own_error_is_shown(caplog):
    helper.lend_compiler(lambda compiler: compiler("this is not IR", host_target().triple))
    assert "this is not IR" in caplog.text
