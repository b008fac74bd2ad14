"""The kernels in other systems, as someone who knows each system would write them."""

from __future__ import annotations

from benchmarks.runner import InvalidRace, Peer


def load(threads: int) -> dict[str, Peer]:
    """Imported only on request, since the peers are optional dependencies."""
    from threadpoolctl import threadpool_info

    from benchmarks.peers import with_halide, with_jax, with_numba

    for pool in threadpool_info():
        if pool["num_threads"] != threads:
            raise InvalidRace(f"{pool['prefix']} has {pool['num_threads']} threads, not {threads}.")
    return {"Numba": with_numba.enter, "JAX": with_jax.enter, "Halide": with_halide.enter}
