"""Runs a job on many files in parallel. Results come in order, and one bad file does not stop the rest."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from relaxscript.bug_reports import unexpected
from relaxscript.cli import files
from relaxscript.cli.render import report, terminal
from relaxscript.diagnostics import Diagnostic, Error, whole_file
from relaxscript.ir.abridging import LARGE_TEXT

_T = TypeVar("_T")
# Work is measured in bytes of text. Each file has a fixed cost, and a small total is not worth a pool.
_FILE_COST, _WORTH_A_POOL = 1_000, 60_000


class Outcome(NamedTuple, Generic[_T]):
    path: str
    # None if the job failed.
    result: _T | None
    diagnostics: list[Diagnostic]


def outcomes(job: Callable[[str], _T], paths: Sequence[str], title: str) -> Iterator[Outcome[_T]]:
    """`job` must be picklable, and must write nothing: it may be stopped at any moment."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, len(paths), 61)  # Windows allows no more
    costs = list(map(_cost, paths))
    # A large file's tensors stay in the process that read them, and memory may hold only one such file.
    if workers > 1 and files.STDIN not in paths and sum(costs) > _WORTH_A_POOL and max(costs) <= LARGE_TEXT:
        results = _in_parallel(job, paths, workers)
    else:
        results = (attempt(job, path) for path in paths)
    with closing(results), terminal.progress(title, len(paths)) as progress:
        for outcome in results:
            yield outcome
            if len(paths) > 1:
                progress.advance(outcome.path)


def attempt(job: Callable[[str], _T], path: str) -> Outcome[_T]:
    try:
        return Outcome(path, job(path), [])
    except Error as error:
        return Outcome(path, None, error.at(whole_file(files.name_of(path))).diagnostics)
    except BrokenPipeError:
        raise
    except Exception as error:
        return Outcome(path, None, [unexpected(error, files.name_of(path))])


def _cost(path: str) -> int:
    with suppress(OSError):
        return _FILE_COST + os.path.getsize(path)
    return 0


def _in_parallel(job: Callable[[str], _T], paths: Sequence[str], workers: int) -> Generator[Outcome[_T]]:
    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
    from multiprocessing import active_children

    done = 0
    while done < len(paths):
        others = set(active_children())
        pool = ProcessPoolExecutor(workers, initializer=_start_worker)
        chunk = max(min(len(paths) // (workers * 16), 16), 1) if workers > 1 else 1
        try:
            for outcome in pool.map(partial(attempt, job), paths[done:], chunksize=chunk):
                done += 1
                yield outcome
        except BrokenProcessPool:
            # Retry with one worker, since only then is it clear which file killed it.
            if workers == 1:
                message = "the process that read this file was killed, perhaps for lack of memory"
                failure = Diagnostic("system-error", message, whole_file(paths[done]))
                yield Outcome(paths[done], None, [failure])
                done += 1
            workers = 1
        finally:
            if done < len(paths):
                for worker in set(active_children()) - others:
                    worker.kill()
            pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """Ignore Ctrl-C, which the parent handles, and exit when the parent does."""
    import multiprocessing
    import signal
    import threading

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(report.TROUBLE)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
