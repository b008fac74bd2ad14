"""Call the compiled C through cffi.

The sizes go first, and then a pointer to each array. A status other than 0 says that memory ran
out, or which check failed, and is raised as the error that the interpreter would give.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

import cffi
import numpy as np

from explorer.backend.compiler import load, openmp_flags
from explorer.backend.emit import CProgram
from explorer.backend.interrupts import interruptible
from explorer.backend.polling import with_polls
from explorer.backend.statements import OUT_OF_MEMORY
from explorer.core.index.arithmetic import concrete
from explorer.core.scalar.expr import Array, DType
from explorer.core.signature import Call
from explorer.errors import OutOfMemory
from explorer.loops.interpret import failure

_pointer_to = cffi.FFI().from_buffer
_load = lru_cache(maxsize=256)(load)
_with_polls = lru_cache(maxsize=16)(with_polls)


def _function(program: CProgram) -> Callable[..., int | None]:
    loops, polling = program.loops, _with_polls(program)
    parameters = ["int *"] if polling else []
    parameters += ["int64_t"] * len(loops.signature.sizes)
    parameters += ["void *"] * len(program.pointers)
    if loops.checks:
        parameters.append("void *")  # Where a failed check reports.
    result = "int" if program.returns_status else "void"
    prototype = f"{result} {program.function}({', '.join(parameters)});"
    flags = openmp_flags() if program.uses_threads else ()
    library = _load(polling or program.source, prototype, flags)
    function: Callable[..., int | None] = getattr(library, program.function)
    return interruptible(function) if polling else function


class Kernel:
    def __init__(self, program: CProgram) -> None:
        self.program = program
        self.function = _function(program)
        self.outputs = lru_cache(maxsize=64)(self._outputs)

    def _outputs(self, sizes: tuple[int, ...]) -> list[tuple[str, tuple[int, ...], DType]]:
        """The name, shape and dtype of each result that is not stored in an argument."""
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
        status = self.function(*sizes, *map(_pointer_to, buffers))
        if status == OUT_OF_MEMORY:
            raise OutOfMemory.because("There is no room for the temporaries")
        if status:
            position, value = fault[0].tolist()
            raise failure(loops, status, position, value, call.sizes)
        return [arrays[name] for name in loops.results]
