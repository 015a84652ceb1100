"""How the inner loops are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

# The loops allocate nothing, so they do without reference counts, which would cost more than their arithmetic.
_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that Python calls."""
    return njit(**_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only other compiled functions call."""
    return njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function)
