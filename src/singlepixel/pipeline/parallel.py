"""Parallel execution of independent tasks, in which the death of a worker process fails only that worker's task."""

import multiprocessing
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    FIRST_COMPLETED,
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    as_completed,
    wait,
)

from threadpoolctl import threadpool_limits

from singlepixel.errors import InputError

MAX_JOB_COUNT = 256


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _initialize_worker(thread_count: int) -> None:
    os.environ["OMP_NUM_THREADS"] = str(thread_count)  # for libraries that are not loaded yet
    threadpool_limits(thread_count)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


class _Worker:
    """A pool of one process. In a larger pool, the death of any process fails all pending tasks."""

    def __init__(self, thread_count: int) -> None:
        # Windows has no other start method, and forking would copy the locks of ONNX Runtime's threads.
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.startup = self.pool.submit(_initialize_worker, thread_count)


def _submit_task[Task, Value](executor: Executor, function: Callable[[Task], Value], task: Task) -> Future[Value]:
    """Submit `task`. If `executor` is broken, return a failed future instead of raising."""
    try:
        return executor.submit(function, task)
    except BrokenExecutor as error:
        future: Future[Value] = Future()
        future.set_exception(error)
        return future


def map_in_processes[Task, Value](
    function: Callable[[Task], Value], tasks: Sequence[Task], job_count: int
) -> Iterator[tuple[Task, Future[Value]]]:
    """Yield each task with its completed future, in order of completion, from `job_count` worker processes.

    A worker that dies is replaced, and its task is retried once.
    """
    queue, job_count = deque((task, False) for task in tasks), min(job_count, len(tasks))
    thread_count = max(1, (os.process_cpu_count() or 1) // max(1, job_count))
    running: dict[Future[Value], tuple[_Worker, Task, bool]] = {}
    workers: list[_Worker] = []

    def start_next_task(worker: _Worker | None = None) -> None:
        if not queue:
            return
        if worker is None:
            workers.append(worker := _Worker(thread_count))
        task, is_retry = queue.popleft()
        running[_submit_task(worker.pool, function, task)] = worker, task, is_retry

    try:
        for _ in range(job_count):
            start_next_task()
        while running:
            future = wait(running, return_when=FIRST_COMPLETED).done.pop()
            worker, task, is_retry = running.pop(future)
            is_dead = isinstance(future.exception(), BrokenExecutor)
            if is_dead and is_retry and worker.startup.exception():
                raise InputError('worker processes cannot start: a script needs an `if __name__ == "__main__":` guard')
            if is_dead and not is_retry:
                queue.appendleft((task, True))
            start_next_task(None if is_dead else worker)
            if is_retry or not is_dead:
                yield task, future
    finally:
        for worker in workers:
            worker.pool.shutdown(cancel_futures=True)


def map_on_executor[Task, Value](
    function: Callable[[Task], Value], tasks: Sequence[Task], executor: Executor, job_count: int
) -> Iterator[tuple[Task, Future[Value]]]:
    """Yield each task with its completed future. If `executor` breaks, `map_in_processes` runs the unfinished tasks."""
    pending, unfinished = {_submit_task(executor, function, task): task for task in tasks}, []
    try:
        for future in as_completed(pending):
            task = pending.pop(future)
            if not future.cancelled() and isinstance(future.exception(), BrokenExecutor):
                unfinished.append(task)
            else:
                yield task, future
    finally:
        for future in pending:
            future.cancel()
    yield from map_in_processes(function, unfinished, job_count)
