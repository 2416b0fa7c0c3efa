"""Large array operations, in pieces that the caller and a few worker threads share.

OpenBLAS's own threads wait for each other by spinning, which is tens of times slower when other processes
want the cores. So it is held to one thread for the length of each large operation. Our workers sleep, and
the caller takes any piece that none of them has started. The pieces depend only on the operation and on the
host's limit on threads, so a result never depends on timing. `for_each_or_blas` is the one use of BLAS's
threads.
"""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from functools import cache, partial
from itertools import pairwise
from queue import SimpleQueue
from time import perf_counter
from typing import Any, TypeVar

_Piece = TypeVar("_Piece")

# Costs are rough nanoseconds on one core. This is the cost of handing a piece to another thread.
HANDOVER = 25_000
# The least cost for which two threads beat one.
WORTH_SHARING = 4 * HANDOVER
# In seconds: the delay that is no sign of other processes, and how long BLAS's threads rest after a stall.
_SLACK, _PAUSE_PER_STALL, _LONGEST_PAUSE = 0.001, 200, 2

_in_piece: ContextVar[bool] = ContextVar("in_piece", default=False)


def for_each(task: Callable[[_Piece], object], split: Callable[[int], Sequence[_Piece]], cost: float) -> None:
    """Call `task` on each piece of `split(threads)`, in any order and in the caller's context.

    No piece may write what another reads or writes. If some fail, the first one's error is raised.
    """
    if _in_piece.get():
        for piece in split(1):
            task(piece)
        return
    job = _Job()
    try:
        try:
            # Threads are woken one after another, so each further one gains less.
            threads = min(_pool.enter(job), max(int(math.sqrt(cost / HANDOVER)), 1))
            pieces = split(threads)
            if len(pieces) == 1:
                # The operations within a lone piece may be shared in their turn.
                task(pieces[0])
                return
            job.waiting.extend(enumerate([partial(task, piece) for piece in pieces]))
            _pool.offer(job, min(threads, len(pieces)) - 1)
            copy_context().run(job.work, Exception)
        finally:
            _pool.leave(job)
    except BaseException:
        # Ctrl-C may have come in the middle of leaving.
        _pool.leave(job)
        raise
    if job.errors:
        raise job.errors[min(job.errors)]


def in_piece() -> bool:
    """Whether this is one of several pieces: BLAS is held already, and the other threads have their work."""
    return _in_piece.get()


def if_worthwhile(
    task: Callable[[_Piece], object], split: Callable[[int], Sequence[_Piece]], cost: float
) -> None:
    """As `for_each`, but a cheap operation pays nothing: it runs in order, and BLAS is not held."""
    if cost >= WORTH_SHARING:
        for_each(task, split, cost)
    else:
        for piece in split(1):
            task(piece)


def slices(length: int, count: int, multiple: int = 1, cost: float = math.inf) -> list[slice]:
    """Up to `count` parts of an axis, each of which starts at a multiple.

    They are even, but given the cost of the whole, the first is longer: the caller starts on it while the
    workers wake, and saves waking in its turn if it ends last.
    """
    lead = min(HANDOVER / cost, 0.5)
    shares = (lead + (1 - lead) * part / count for part in range(1, count))
    ends = {0, length, *(min(round(share * length / multiple) * multiple, length) for share in shares)}
    return [slice(*pair) for pair in pairwise(sorted(ends))]


def for_each_or_blas(task: Callable[[slice], object], length: int, multiple: int, cost: float) -> None:
    """For a product that gives the same bits however it is cut at multiples, by BLAS or by us.

    BLAS's own threads start in a microsecond, which a run of short products needs. They get the whole unless
    they have stalled lately, or ours have just been at work.
    """
    shared_at = _pool.shared_at
    calm = perf_counter() > max(_pool.stalled_until, shared_at + 2 * _SLACK) and not _pool.jobs
    limits = [library.get_num_threads() for library in _libraries()] if calm else [0]
    if all(1 < limit <= len(_cores()) and length % (limit * multiple) == 0 for limit in limits):
        start = perf_counter()
        task(slice(None))
        end = perf_counter()
        if (stall := end - start - 4e-9 * cost - _SLACK) > 0:
            _pool.stalled_until = end + min(_PAUSE_PER_STALL * stall, _LONGEST_PAUSE)
    else:
        for_each(task, lambda threads: slices(length, threads, multiple, cost), cost)
        _pool.shared_at = shared_at


class _Job:
    """The pieces of one operation."""

    def __init__(self) -> None:
        self.waiting: deque[tuple[int, Callable[[], object]]] = deque()
        self.errors: dict[int, BaseException] = {}
        # A worker holds one of these while it has a piece.
        self.shifts: list[threading.Lock] = []

    def work(self, reported: type[BaseException]) -> None:
        _in_piece.set(True)
        while not self.errors:
            try:
                number, piece = self.waiting.popleft()
            except IndexError:
                return
            try:
                piece()
            except reported as error:
                self.errors[number] = error

    def finish(self) -> None:
        """Drop the pieces that have not started, and wait for those that have."""
        self.waiting.clear()
        for shift in self.shifts:
            with shift:
                pass


class _Pool:
    """The workers and the hold on BLAS, which all callers in the process share."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.jobs: set[_Job] = set()
        # The host's limit for each library, by its path, that is held to one thread.
        self.limits: dict[str, int] = {}
        self.offers: SimpleQueue[Any] = SimpleQueue()
        self.workers: list[threading.Thread] = []
        self.cores: set[int] = set()
        # Times by `perf_counter`: when the workers last had a job, and when to try BLAS's threads again.
        self.shared_at = self.stalled_until = -math.inf

    def enter(self, job: _Job) -> int:
        """Hold BLAS to one thread, and give the number of threads that the host allows."""
        with self.lock:
            self.jobs.add(job)
            allowed = []
            for library in _libraries():
                if (limit := library.get_num_threads()) > 1:
                    self.limits[library.filepath] = limit
                    _set_threads(library, 1)
                    # Inside `with threadpool_limits(...)`, other threads cannot change the limit.
                    if library.get_num_threads() > 1:
                        del self.limits[library.filepath]
                allowed.append(self.limits.get(library.filepath, 1))
            return min(allowed, default=1)

    def offer(self, job: _Job, helpers: int) -> None:
        cores = _cores()
        if (helpers := min(helpers, len(cores) - 1)) < 1:
            return
        with self.lock:
            if cores != self.cores:
                # A thread keeps the affinity with which it started.
                self.dismiss()
                self.cores = cores
            while len(self.workers) < helpers:
                worker = threading.Thread(target=_serve, args=[self.offers], name="relaxscript", daemon=True)
                try:
                    worker.start()
                except RuntimeError:  # The process may have no more threads, or is exiting.
                    break
                self.workers.append(worker)
            for _ in self.workers[:helpers]:
                job.shifts.append(shift := threading.Lock())
                self.offers.put((job, shift, copy_context()))

    def leave(self, job: _Job) -> None:
        """End a job. It is safe to call again."""
        try:
            job.finish()
        finally:
            with self.lock:
                self.jobs.discard(job)
                if job.shifts:
                    self.shared_at = perf_counter()
                if not self.jobs:
                    self.restore()

    def restore(self) -> None:
        for library in _libraries() if self.limits else ():
            # Any other value is a newer choice of the host's.
            if library.filepath in self.limits and library.get_num_threads() == 1:
                _set_threads(library, self.limits[library.filepath])
        self.limits.clear()

    def dismiss(self) -> None:
        offers, workers = self.offers, self.workers
        self.offers, self.workers = SimpleQueue(), []
        offers.put(None)
        for worker in workers:
            worker.join()

    def before_fork(self) -> None:
        """Python warns of a fork in a process with threads. They start again when they are needed."""
        self.lock.acquire()
        self.dismiss()

    def in_child(self) -> None:
        self.jobs.clear()
        self.restore()
        self.lock.release()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_pool.before_fork, after_in_parent=_pool.lock.release, after_in_child=_pool.in_child
    )


def _serve(offers: SimpleQueue[Any]) -> None:
    while offer := offers.get():
        job, shift, context = offer
        with shift:
            context.run(job.work, BaseException)
        del offer, job, context
    offers.put(None)


def _cores() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


@cache
def _libraries() -> list[Any]:
    """The copies of OpenBLAS, as NumPy ships it. Any other BLAS keeps its threads, and we start none."""
    from threadpoolctl import ThreadpoolController

    found: list[Any] = ThreadpoolController().select(user_api="blas").lib_controllers
    ours = all(each.internal_api == "openblas" and each.threading_layer == "pthreads" for each in found)
    return found if ours else []


def has_unpacked_products() -> bool:
    """Whether BLAS has kernels for small products that read their operands where they are."""
    return any(each.architecture in ("SkylakeX", "Cooperlake", "SapphireRapids") for each in _libraries())


def _set_threads(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # Setting the limit makes this thread its only owner, and the host's other threads need it too.
    library.clear_controlling_thread()
