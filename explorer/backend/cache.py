"""Where compiled libraries are kept.

A library appears by an atomic rename, with its checksum beside it, and is loaded only if the two
agree. So any number of processes, on any machines that share a home folder, can use one cache
without a lock. The checksum is needed because loading half a library does not fail: it kills
Python with SIGBUS.
"""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

import platformdirs

SYSTEM_SCRATCH = ("/tmp", "/var/tmp", "/dev/shm")


def cache_folder() -> Path:
    chosen = os.environ.get("EXPLORER_CACHE") or platformdirs.user_cache_dir("lowering-explorer")
    return Path(os.path.expanduser(chosen)).absolute()


def scratch_folders() -> list[Path]:
    """Where to try when the cache is full or read-only, or programs may not run from it."""
    names = dict.fromkeys([os.environ.get("TMPDIR", ""), *SYSTEM_SCRATCH])
    return [Path(name).absolute() for name in names if os.path.isdir(name)]


def find(key: str) -> Path | None:
    """The library that was kept under this key, if it is still just as it was."""
    library = cache_folder() / f"{key}.so"
    try:
        is_intact = library.with_suffix(".sha256").read_bytes() == _checksum(library)
    except OSError:
        return None
    return library if is_intact else None


def keep(made: Path) -> Path:
    """Move a library into the cache, from a private folder inside it."""
    checksum = made.with_suffix(".sha256")
    checksum.write_bytes(_checksum(made))
    checksum.replace(cache_folder() / checksum.name)
    return made.replace(cache_folder() / made.name)


def _checksum(library: Path) -> bytes:
    return hashlib.sha256(library.read_bytes()).hexdigest().encode()
