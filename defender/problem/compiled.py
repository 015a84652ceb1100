"""How the inner loops are compiled, and how their machine code is cached.

Numba checks a cached function only against its own file, though the code also holds the functions that it calls and the
constants that it reads. So a cache file's name carries a digest of all the sources that these can come from.
"""

import hashlib
from collections.abc import Callable, Sized
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba import config, njit

_SOURCES = ("defender", "traces", "common")  # the packages that the defender imports from

# The loops allocate nothing, so they do without reference counts, which would cost more than their arithmetic.
# `_nrt` is private to Numba, which is why pyproject.toml has an upper bound on its version.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "forceinline": True,
    "fastmath": {"contract"},
}


@cache
def _digest() -> str:
    root = Path(__file__).parents[2]
    paths = sorted(path for package in _SOURCES for path in (root / package).rglob("[!.]*.py"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()[:12]


@cache
def _remove_stale(folder: str) -> None:
    """Numba gives each source folder a cache folder of its own, so these files are no other package's."""
    for path in Path(folder).glob("*.nb[ic]"):
        if _digest() not in path.name:
            with suppress(OSError):  # another process removed it first, or it is another user's
                path.unlink()


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`njit` with these options, and with a cache if Numba can write one.

    If it cannot, each process compiles anew. A cache is loaded with pickle, so a shared folder is no place for it.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        if config.DISABLE_JIT:
            return function
        function.__qualname__ = f"{_digest()}.{function.__qualname__}"  # Numba names the cache files after this
        try:
            dispatcher = njit(cache=True, **options)(function)
        except RuntimeError:  # NUMBA_CACHE_DIR, the install and the home are all missing or read-only
            return njit(**options)(function)
        _remove_stale(dispatcher.stats.cache_path)
        return dispatcher

    return decorate


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls too."""
    return compiled(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only other compiled functions call."""
    return compiled(**_OPTIONS, no_cpython_wrapper=True)(function)


@inlined
def variant(tables: Sized, stops_taken: int) -> int:
    """The index into tables by stops taken. More stops than they tell apart take the last."""
    return stops_taken if stops_taken < len(tables) else len(tables) - 1
