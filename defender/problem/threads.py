"""Keeping NumPy's linear algebra on one thread."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_pools = cache(ThreadpoolController)  # finding them takes longer than a small solve


@contextmanager
def one_thread() -> Iterator[None]:
    """On matrices this small, more threads gain nothing, and on a busy machine they wait for each other."""
    with _pools().limit(limits=1):
        yield
