"""Parallel execution with worker processes that die."""

import multiprocessing
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

from singlepixel.pipeline.parallel import map_on_executor

EXIT_EXPRESSION = "__import__('os')._exit(1)"


def test_map_on_executor_loses_only_the_task_that_kills_its_worker():
    # The executor breaks first. Then `map_in_processes` loses a worker on the first attempt and on the retry.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        futures = dict(map_on_executor(eval, ["1", EXIT_EXPRESSION, "2", "3"], executor, 1))
    assert isinstance(futures.pop(EXIT_EXPRESSION).exception(), BrokenExecutor)
    assert {task: future.result() for task, future in futures.items()} == {"1": 1, "2": 2, "3": 3}
