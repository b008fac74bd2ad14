"""Damaged caches, full disks, forks, too little memory and a mistyped CC."""

import numpy as np
import pytest
from helpers import same
from scripts import printed_by

import explorer as ex
from explorer.backend import cache, compiler
from explorer.errors import CannotBuild, NoCompiler

X = np.arange(4.0)


def test_a_damaged_library_is_compiled_again(tmp_path):
    code = """
        from explorer.backend.compiler import load
        print([load(f"int f(void) {{ return {n}; }}", "int f(void);").f() for n in range(7)])
    """
    folder = tmp_path / "cache"
    assert printed_by(code, tmp_path, EXPLORER_CACHE=folder) == [str(list(range(7)))]
    cut, empty, zeroed, swapped, unsigned, blocked, intact = sorted(folder.glob("*.so"))
    cut.write_bytes(cut.read_bytes()[:2000])
    empty.write_bytes(b"")
    zeroed.write_bytes(zeroed.read_bytes()[:4096].ljust(zeroed.stat().st_size, b"\0"))
    swapped.write_bytes(intact.read_bytes())
    unsigned.with_suffix(".sha256").unlink()
    blocked.unlink()
    blocked.mkdir()
    before = intact.stat().st_ino
    assert printed_by(code, tmp_path, EXPLORER_CACHE=folder) == [str(list(range(7)))]
    assert intact.stat().st_ino == before
    assert cut.stat().st_size > 2000


def test_a_kernel_runs_from_elsewhere_when_the_cache_is_full(monkeypatch, tmp_path):
    full, scratch, wrapper = tmp_path / "full", tmp_path / "scratch", tmp_path / "cc"
    real = compiler.find_compiler().command[0]
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *{full}*) ulimit -f 1;; esac\nexec {real} "$@"\n')
    wrapper.chmod(0o755)
    scratch.mkdir()
    for name, value in {"CC": wrapper, "EXPLORER_CACHE": full, "TMPDIR": scratch}.items():
        monkeypatch.setenv(name, str(value))
    low = ex.lower(lambda x: x * 7901, X)
    same(low(X), X * 7901)
    assert low.check(X).rows[-1].status == "identical"
    assert [*full.iterdir(), *scratch.iterdir()] == []


def test_with_no_room_anywhere_the_c_is_not_run_and_later_it_is(tmp_path):
    code = """
        x = np.arange(4.0)
        low = ex.lower(lambda x: x * 2, x).parallel("i")
        unlimited = resource.getrlimit(resource.RLIMIT_FSIZE)
        for room in (0, 2000):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, unlimited[1]))
            try:
                low(x)
            except ex.CompileError as error:
                print(type(error).__name__, "free some space" in error.remedy)
            print(low.check(x).rows[-1].status)
        resource.setrlimit(resource.RLIMIT_FSIZE, unlimited)
        print(low(x).tolist(), "no OpenMP" in low["c"].notes)
    """
    lines = printed_by(code, tmp_path, EXPLORER_CACHE=tmp_path / "cache")
    last = f"[0.0, 2.0, 4.0, 6.0] {not compiler.openmp_flags()}"
    assert lines == [*["CannotBuild True", "not run"] * 2, last]


def test_check_does_not_try_a_failing_compiler_on_every_further_input(monkeypatch):
    attempts = []

    def cannot_build(*arguments, **options):
        attempts.append(arguments)
        raise CannotBuild("The disk is full.")

    monkeypatch.setattr("explorer.backend.kernel._load", cannot_build)
    report = ex.lower(lambda x: x * 3, X).check()
    assert report.rows[-1].status == "not run" and 0 < len(attempts) < 20


@pytest.mark.parametrize("source", ["int f(void) { return }", "int f(void) { return absent(); }"])
def test_bad_c_is_not_blamed_on_the_machine(source):
    with pytest.raises(ex.CompileError, match="rejected the generated C") as caught:
        compiler.load(source, "int f(void);")
    assert not isinstance(caught.value, NoCompiler)


@pytest.mark.parametrize("folder", [".", "-cache", "~/cache"])
def test_the_cache_may_be_named_as_in_a_shell(folder, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("EXPLORER_CACHE", folder)
    assert compiler.load("int f(void) { return 7; }", "int f(void);").f() == 7
    assert cache.cache_folder() == tmp_path / folder.removeprefix("~/")
    assert len(list(cache.cache_folder().glob("*.so"))) == 1


@pytest.mark.parametrize(
    ("chosen", "error", "words"),
    [
        ('gcc "', NoCompiler, "CC environment variable.*No closing quotation"),
        ("gcc \\", NoCompiler, "CC environment variable.*No escaped character"),
        ("''", NoCompiler, "No working C compiler"),
        ("cc --no-such-flag", NoCompiler, "tried cc --no-such-flag"),
        ("./not-a-program", NoCompiler, "No working C compiler"),
        ("cc -lno-such-library", CannotBuild, "no-such-library"),
    ],
)
def test_a_mistyped_cc_is_explained(chosen, error, words, monkeypatch, tmp_path):
    (tmp_path / "not-a-program").touch(0o755)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CC", chosen)
    low = ex.lower(lambda x: x * 7883, X).optimize()
    with pytest.raises(error, match=f"(?s){words}"):
        low(X)
    assert low.check(X).rows[-1].status == "not run"


def test_threaded_kernels_run_on_both_sides_of_a_fork(tmp_path):
    code = """
        import multiprocessing
        x = np.arange(1000.0)
        low = ex.lower(lambda x: x * 2, x).parallel("i")

        def total(n):
            return int(low(x + n).sum())

        print(total(0))
        for _ in range(2):
            with multiprocessing.get_context("fork").Pool(2) as pool:
                print(pool.map(total, [1, 2]), total(3))
    """
    lines = printed_by(code, tmp_path, OMP_NUM_THREADS=3)
    assert lines == ["999000", *["[1001000, 1003000] 1005000"] * 2]
