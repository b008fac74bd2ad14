"""What a schedule needs to know about the processor."""

from __future__ import annotations

from dataclasses import dataclass

from explorer.backend.compiler import find_compiler
from explorer.errors import NoCompiler

VECTOR_BYTES = (16, 32, 64)
PANEL_BYTES = 512 * 1024
"""The most bytes that can be packed for reuse and still stay in the second-level cache."""
ROW_BYTES = 16 * 1024
"""The most bytes that a row of accumulators can take and still stay in the first-level cache."""
THREAD_ITERATIONS = 32_768
"""Less work than this takes longer to share among threads than to do."""


@dataclass(frozen=True)
class Target:
    vector_bytes: int
    threads: int

    @property
    def registers(self) -> int:
        return 32 if self.vector_bytes == 64 else 16


def native_vector_bytes() -> int:
    try:
        macros = find_compiler().macros
    except NoCompiler:
        return 16
    return 64 if "__AVX512F__" in macros else 32 if "__AVX2__" in macros else 16
