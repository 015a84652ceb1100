"""How the inner loops are compiled."""

from collections.abc import Callable, Sized
from typing import Any

from numba import njit

# The loops allocate nothing, so they do without reference counts, which would cost more than their arithmetic.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "forceinline": True,
    "fastmath": {"contract"},
}


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """`njit` with these options, and with a cache if Numba can write one.

    If it cannot, each process compiles anew. A cache is loaded with pickle, so a shared folder is no place for it.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # NUMBA_CACHE_DIR, the install and the home are all missing or read-only
            return njit(**options)(function)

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
