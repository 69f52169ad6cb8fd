"""`klados compile`: fill the kernel cache by running the warm-up workload on several processes."""

import gc
import signal
from concurrent.futures import ProcessPoolExecutor, wait
from multiprocessing import get_context

from klados.cli.progress import show_progress
from klados.cli.warm_up import TASKS, run_task
from klados.errors import InputError, format_count
from klados.runtime import cache, jit
from klados.runtime.jobs import report_progress
from klados.runtime.resources import get_available_memory, get_cpu_count

_BYTES_PER_WORKER = 1 << 30
_PROGRESS_INTERVAL = 0.1  # seconds


def run_compile() -> None:
    if jit.IS_JIT_DISABLED:
        raise InputError("NUMBA_DISABLE_JIT is set, so no kernel can be compiled. Unset it.")
    cache_directory = cache.require_writable_directory()
    worker_count = max(1, min(len(TASKS), get_cpu_count(), get_available_memory() // _BYTES_PER_WORKER))
    # Numba compiles under a global lock, so threads would not help. polars is not safe after a fork.
    executor = ProcessPoolExecutor(worker_count, get_context("spawn"), _initialize_worker, gc.get_threshold()[:1])
    try:
        futures = [executor.submit(run_task, task) for task in TASKS]
        # polars's SIGINT handler restarts a wait that has no timeout, so Ctrl-C would not interrupt it.
        with show_progress():
            while pending_futures := wait(futures, _PROGRESS_INTERVAL).not_done:
                report_progress("Compiling kernels", 1 - len(pending_futures) / len(futures))
    finally:
        executor.terminate_workers()
    compiled_count = sum(future.result() for future in futures)
    print(f"Compiled {format_count(compiled_count, 'kernel')} into {cache_directory}.")


def _initialize_worker(gc_threshold: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C, and terminates its workers
    gc.set_threshold(gc_threshold)
    jit.IS_JIT_FORCED = True
