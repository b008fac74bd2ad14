"""The C compiler, and a cache of what it made.

A library's name is a hash of its source, its flags, the compiler and the processor, and it
appears by an atomic rename. So any number of kernels, on any machines that share a home
folder, can use one cache without a lock and without ever seeing half a file.
"""

from __future__ import annotations

import ctypes
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs

from explorer.errors import CompileError, NoCompiler

# No contraction, so that C rounds as the interpreter does. No vectorising of the compiler's
# own, which would hide what a schedule did.
FLAGS = ("-std=c11", "-O2", "-ffp-contract=off", "-fno-math-errno", "-fno-tree-vectorize")
# With AVX-512, gcc 12 can put a small array in the red zone, less aligned than it then assumes.
TARGETS = (("-march=native", "-mno-red-zone"), ("-march=native",), ("-mcpu=native",), ())
HOW_TO_GET_ONE = (
    "Install one (Debian or Ubuntu: sudo apt install gcc; Fedora: sudo dnf install gcc; "
    "macOS: xcode-select --install), or name one in the CC environment variable."
)


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    macros: str
    """All that it predefines, which tells its version and the processor's features."""


def find_compiler() -> Compiler:
    return _probe(os.environ.get("CC", ""), os.environ.get("PATH", ""))


@cache
def _probe(chosen: str, path: str) -> Compiler:
    candidates = [shlex.split(chosen)] if chosen.strip() else [["cc"], ["gcc"], ["clang"]]
    for command in (c for c in candidates if shutil.which(c[0], path=path)):
        for target in TARGETS:
            probe = _run([*command, *target, "-dM", "-E", "-x", "c", os.devnull])
            if probe.returncode == 0 and "__STDC__" in probe.stdout:
                return Compiler((*command, *target), "\n".join(sorted(probe.stdout.splitlines())))
    tried = ", ".join(command[0] for command in candidates)
    raise NoCompiler(f"No working C compiler was found (tried {tried}).", HOW_TO_GET_ONE)


def openmp_flags() -> tuple[str, ...]:
    """None at all if the compiler lacks OpenMP, as Apple's does."""
    return _probe_openmp(find_compiler())


@cache
def _probe_openmp(compiler: Compiler) -> tuple[str, ...]:
    """The compiler is an argument only so that each one is probed afresh."""
    probe = "#include <omp.h>\nint threads(void) { return omp_get_max_threads(); }\n"
    try:
        ctypes.CDLL(str(build(probe, ("-fopenmp",))), os.RTLD_NODELETE | os.RTLD_NOW)
    except (CompileError, OSError):
        return ()
    return ("-fopenmp",)


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def cache_folder() -> Path:
    """EXPLORER_CACHE or the user's cache folder; a temporary one if that cannot be written."""
    folder = Path(
        os.environ.get("EXPLORER_CACHE") or platformdirs.user_cache_dir("lowering-explorer")
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return Path(_scratch().name)
    return folder if os.access(folder, os.W_OK) else Path(_scratch().name)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="explorer-")


def build(source: str, extra_flags: tuple[str, ...] = (), afresh: bool = False) -> Path:
    """The shared library for this source, compiled unless the cache has it."""
    compiler = find_compiler()
    command = [*compiler.command, *FLAGS, *extra_flags, "-pipe", "-shared", "-fPIC"]
    key = hashlib.sha256("\0".join([source, compiler.macros, *command]).encode()).hexdigest()
    library = cache_folder() / f"{key[:32]}.so"
    if afresh or not library.exists():
        with tempfile.TemporaryDirectory(dir=library.parent) as private:
            code = Path(private, "kernel.c")
            made = Path(private, "kernel.so")
            code.write_text(source, encoding="utf-8")
            libraries = ["-lm"] if "<math.h>" in source else []
            result = _run([*command, str(code), "-o", str(made), *libraries])
            if result.returncode != 0:
                raise CompileError(
                    f"{command[0]} rejected the generated C:\n{result.stderr.strip()[:2000]}",
                    "`explorer doctor` tests the compiler.",
                )
            with made.open("rb") as file:
                os.fsync(file.fileno())
            made.replace(library)
    return library
