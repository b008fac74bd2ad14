"""Call the compiled C through cffi.

The sizes go first, and then a pointer to each array. A status other than 0 says that memory ran
out, or which check failed, and is raised as the error that the interpreter would give.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import cffi
import numpy as np

from explorer.backend.compiler import build, openmp_flags
from explorer.backend.emit import CProgram
from explorer.backend.statements import OUT_OF_MEMORY
from explorer.errors import CompileError, UnsupportedError
from explorer.index.arithmetic import concrete
from explorer.loops.interpret import failure
from explorer.scalar.expr import Array, DType
from explorer.signature import Call


@lru_cache(maxsize=256)
def _declared(prototype: str) -> Any:
    ffi = cffi.FFI()
    ffi.cdef(prototype)
    return ffi


@lru_cache(maxsize=256)
def _load(source: str, prototype: str, flags: tuple[str, ...]) -> tuple[Any, Any]:
    ffi = _declared(prototype)
    for afresh in (False, True):
        try:
            # A library that is unloaded while its threads live takes Python down with it.
            return ffi, ffi.dlopen(str(build(source, flags, afresh)), ffi.RTLD_NODELETE)
        except OSError as error:
            cause = f"The compiled kernel could not be stored or loaded: {error}"
    raise CompileError(cause, "Set EXPLORER_CACHE to a folder where programs may run.")


class Kernel:
    def __init__(self, program: CProgram) -> None:
        self.program = program
        loops = program.loops
        parameters = ["int64_t"] * len(loops.signature.sizes)
        parameters += ["void *"] * len(program.pointers)
        if loops.checks:
            parameters.append("void *")  # Where a failed check reports.
        result = "int" if program.returns_status else "void"
        prototype = f"{result} {program.function}({', '.join(parameters)});"
        flags = openmp_flags() if program.uses_threads else ()
        self.ffi, library = _load(program.source, prototype, flags)
        self.function = getattr(library, program.function)
        self.outputs = lru_cache(maxsize=64)(self._outputs)

    def _outputs(self, sizes: tuple[int, ...]) -> list[tuple[str, tuple[int, ...], DType]]:
        """The name, shape and dtype of each result that has no argument to live in."""
        loops = self.program.loops
        known = dict(zip(loops.signature.sizes, sizes, strict=True))
        outputs = (loops.buffers[x] for x in loops.results if x not in loops.signature.overwritten)
        return [(b.name, concrete(b.shape, known), b.dtype) for b in outputs]

    def __call__(self, call: Call, allocate: Callable[..., Array] = np.empty) -> list[Array]:
        loops = self.program.loops
        sizes = tuple([call.sizes[size] for size in loops.signature.sizes])
        arrays = {**loops.constants, **call.arrays}
        for name, shape, dtype in self.outputs(sizes):
            arrays[name] = allocate(shape, dtype)
        fault = [np.zeros(2, np.int64)] if loops.checks else []
        buffers = [arrays[name] for name in self.program.pointers] + fault
        status = self.function(*sizes, *map(self.ffi.from_buffer, buffers))
        if status == OUT_OF_MEMORY:
            raise UnsupportedError(
                "There is no memory left for the temporaries.", "Use smaller arrays."
            )
        if status:
            position, value = fault[0].tolist()
            raise failure(loops, status, position, value, call.sizes)
        return [arrays[name] for name in loops.results]
