"""Sharing the blocks of a long log among the machine's cores."""

import mmap
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

About = TypeVar("About")
Result = TypeVar("Result")

_ALONE = 2  # so few jobs are not worth starting workers for
_MAX_WORKERS = 8
_SLOT_BYTES = 4 * 2**20
_inherited: tuple[Callable[[bytes, Any], Any], mmap.mmap]


def shared_out(work: Callable[[bytes, About], Result], jobs: Iterator[tuple[bytes, About]]) -> Iterator[Result]:
    """The result of each job, in order, with only a few jobs in memory at a time.

    Workers are forked, so `work` may be a closure. It must not use Polars, which would wait for ever for threads that
    a fork does not copy. Where forking is not safe, this process does it all.
    """
    first = list(islice(jobs, _ALONE + 1))
    # The systems without this call are Windows, which cannot fork, and macOS, whose own libraries do not survive it.
    workers = min(len(os.sched_getaffinity(0)), _MAX_WORKERS) if hasattr(os, "sched_getaffinity") else 1
    may_fork = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    if len(first) > _ALONE and workers > 1 and may_fork:
        return _in_workers(work, chain(first, jobs), workers)
    return (work(*job) for job in chain(first, jobs))


def _in_workers(
    work: Callable[[bytes, About], Result], jobs: Iterator[tuple[bytes, About]], workers: int
) -> Iterator[Result]:
    slots = 2 * workers + 1
    waiting: deque[Future[Result]] = deque()
    with (
        mmap.mmap(-1, slots * _SLOT_BYTES) as shared,  # a pipe would be slower than the work
        ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (work, shared)) as pool,
    ):
        for number, (content, about) in enumerate(jobs):
            start = number % slots * _SLOT_BYTES
            if fits := len(content) <= _SLOT_BYTES:
                shared[start : start + len(content)] = content
            waiting.append(pool.submit(_do, slice(start, start + len(content)) if fits else content, about))
            if len(waiting) == slots:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _start(work: Callable[[bytes, Any], Any], shared: mmap.mmap) -> None:
    global _inherited
    _inherited = work, shared
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its workers
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A parent that is killed cannot end its workers."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _do(content: slice | bytes, about: Any) -> Any:
    work, shared = _inherited
    return work(shared[content] if isinstance(content, slice) else content, about)
