"""All multithreading in Klados. During a long job, the calling thread only reports progress and handles Ctrl-C.

Threads last for one job, or for one `reuse_workers` block. They are always joined, so none outlives an interrupt or a
public call. Work is split into parts whose bounds are independent of the thread count, and so results are too.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from queue import Empty, SimpleQueue
from typing import NamedTuple

import numpy as np

from klados.runtime.arrays import Array
from klados.runtime.resources import get_cpu_count

type Listener = Callable[[str, float | None], None]

COMPILING_STAGE = "Compiling"
MAX_SMALL_JOB_SIZE = 300_000  # operations; up to this size, starting threads or compiling costs more than it saves
MAX_SHORT_PART_SIZE = 10_000_000  # operations; a part of this size ends too soon to need progress reports or Ctrl-C
_MAX_EQUAL_PART_COUNT = 32
_PROGRESS_INTERVAL = 0.1  # seconds

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_enclosing_stop_flag: ContextVar[Array | None] = ContextVar("stop_flag", default=None)  # set on workers
_nested_thread_count: ContextVar[int | None] = ContextVar("thread_count", default=None)  # set on workers
_enclosing_job_size: ContextVar[float] = ContextVar("job_size", default=0)
_enclosing_pool: ContextVar[_WorkerPool | None] = ContextVar("pool", default=None)


@contextmanager
def progress(listener: Listener) -> Iterator[None]:
    """Report the progress of long computations to `listener`.

    Args:
        listener: Called about ten times a second with the name of the stage and its completed fraction. The
            fraction is None for a stage of unknown length, such as compiling.

    Returns:
        A context manager, inside which the listener is called.

    Examples:
        >>> with kl.progress(lambda stage, fraction: None):
        ...     tree = kl.agglomerate([[0], [1], [5]])
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def report_progress(stage: str, fraction: float | None = None) -> None:
    """Call the current listener, if there is one."""
    if listener := _listener.get():
        listener(stage, fraction)


@contextmanager
def disable_threads() -> Iterator[None]:
    """Run jobs on the calling thread, for callers that already parallelize, such as Dask workers."""
    with _enclosing_stop_flag.set(np.zeros(1, np.int64)), _nested_thread_count.set(1):
        yield


def get_thread_count() -> int:
    """Return the number of threads that a job may use here. On a worker that is 1, except in `Job.map_nested`."""
    return _nested_thread_count.get() or get_cpu_count()


def divide_threads(part_count: int, thread_count: int) -> list[int]:
    """Return the thread count of each part. The parts of a last, incomplete round share the otherwise idle threads."""
    last_count = part_count % thread_count
    return [1] * (part_count - last_count) + [-(-thread_count // max(last_count, 1))] * last_count


@contextmanager
def reuse_workers() -> Iterator[_WorkerPool]:
    """Keep the worker threads between the jobs of this block, since waking one is much faster than starting one."""
    pool = _enclosing_pool.get()
    if pool is not None and pool.owner == _get_thread_key():
        yield pool
        return
    token = _enclosing_pool.set(pool := _WorkerPool())
    try:
        yield pool
    finally:
        _enclosing_pool.reset(token)
        pool.join_workers()


def _get_thread_key() -> tuple[int, int]:
    """Identify the calling thread. A forked process or another thread can inherit a context, but not its workers."""
    return os.getpid(), threading.get_ident()


def is_worker() -> bool:
    """Return True inside a part of a job that uses threads, or inside `disable_threads`."""
    return _enclosing_stop_flag.get() is not None


def get_current_job_size() -> float:
    """Return the largest `size` among the enclosing jobs, or 0 outside any job."""
    return _enclosing_job_size.get()


def is_stopped() -> bool:
    """Return True if the enclosing job has been interrupted or has failed."""
    stop_flag = _enclosing_stop_flag.get()
    return stop_flag is not None and bool(stop_flag[0])


def check_interrupt() -> None:
    """Raise KeyboardInterrupt if the enclosing job is stopped. Only the main thread receives Ctrl-C by itself."""
    if is_stopped():
        raise KeyboardInterrupt


def split_into_slices(length: int, slice_length: int) -> list[slice]:
    """Return consecutive slices of `slice_length` that cover `range(length)`. The last may be shorter."""
    return [slice(start, min(start + slice_length, length)) for start in range(0, length, slice_length)]


def split_for_threads(length: int, min_slice_length: int) -> list[slice]:
    """Return at most 32 equal slices: enough for 16 threads, with little time under the GIL between them."""
    return split_into_slices(length, max(-(-length // _MAX_EQUAL_PART_COUNT), min_slice_length))


class Progress(NamedTuple):
    """The one-element arrays that a job shares with its kernels: the count of completed steps, and the stop flag."""

    completed_steps: Array
    stop_flag: Array


def advance_progress(progress: Progress) -> bool:
    """Count one step of a long kernel. Return True if the job has been stopped, and the kernel should return."""
    progress.completed_steps[0] += 1
    return bool(progress.stop_flag[0])


class Job:
    """One stage of a computation.

    Args:
        stage: The name in progress reports.
        size: The estimated operation count, such as rows × columns or pairs × columns. It only decides whether to
            start threads and to compile, and never changes a result.
        steps: The expected number of calls to `advance_progress`. If 0, progress is the fraction of completed parts.
    """

    def __init__(self, stage: str, size: float, steps: int = 0) -> None:
        self.stage, self.size, self.steps = stage, size, steps
        stop_flag = _enclosing_stop_flag.get()
        self.is_nested = _nested_thread_count.get() == 1
        self.progress = Progress(np.zeros(1, np.int64), np.zeros(1, np.int64) if stop_flag is None else stop_flag)

    def run[*Arguments, R](self, task: Callable[[*Arguments], R], *arguments: *Arguments) -> R:
        """Return `task(*arguments)`, for a task that cannot be split into parts."""
        return self.map(lambda _: task(*arguments), [None])[0]

    def map[T, R](
        self, task: Callable[[T], R], parts: Sequence[T], prerequisites: Sequence[Sequence[int]] | None = None
    ) -> list[R]:
        """Return `task(part)` for each of `parts`, in order.

        `prerequisites[i]` holds the indices, all below i, of the parts that must end before part i starts.
        """
        token = _enclosing_job_size.set(max(self.size, _enclosing_job_size.get()))
        try:
            if self.is_nested or self.size <= MAX_SMALL_JOB_SIZE:
                return [self.raise_if_stopped(task(part)) for part in parts]
            is_short = self.size <= MAX_SHORT_PART_SIZE * min(len(parts), get_thread_count())
            # Ctrl-C raises on the calling thread. It must not do so in a user's function that a kernel with `steps`
            # calls, or while that thread holds the lock of a prerequisite.
            uses_caller = is_worker() or (is_short and not (self.steps or prerequisites))
            with reuse_workers() as pool:
                return _PartQueue(self, task, parts, prerequisites).run_parts(pool, uses_caller)
        finally:
            _enclosing_job_size.reset(token)

    def map_nested[T, R](self, task: Callable[[T], R], parts: Sequence[T]) -> list[R]:
        """As `map`, for a few long parts. The jobs that `task` creates run on the threads that no other part uses."""
        if self.is_nested or self.size <= MAX_SMALL_JOB_SIZE:
            return self.map(task, parts)

        def run_part(item: tuple[T, int]) -> R:
            part, thread_count = item
            # The workers of the enclosing pool are busy with the other parts, so this part needs its own pool.
            with _nested_thread_count.set(thread_count), _enclosing_pool.set(None), reuse_workers():
                return task(part)

        return self.map(run_part, list(zip(parts, divide_threads(len(parts), get_thread_count()))))

    def raise_if_stopped[R](self, result: R) -> R:
        """Return `result`, or raise KeyboardInterrupt if the job was stopped, since `result` is then incomplete."""
        if self.progress.stop_flag[0]:
            raise KeyboardInterrupt
        return result


class _WorkerPool:
    """Threads that wait for calls to run. They start on demand."""

    def __init__(self) -> None:
        self.owner = _get_thread_key()
        self.calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()  # None makes a worker exit
        self.workers: list[tuple[threading.Thread, threading.Event]] = []  # each sets its event on exit

    def submit_call(self, call: Callable[[], None], worker_count: int) -> None:
        """Queue `call` once for each of `worker_count` workers, in copies of the current context."""
        for _ in range(worker_count):
            self.calls.put(partial(copy_context().run, call))
        while len(self.workers) < worker_count:
            exit_event = threading.Event()
            thread = threading.Thread(target=_run_calls, args=[self.calls, exit_event])
            self.workers.append((thread, exit_event))
            thread.start()

    def join_workers(self) -> None:
        """Wait for the queued calls, and end all threads."""
        for _ in self.workers:
            self.calls.put(None)
        for thread, exit_event in self.workers:
            _join_thread(thread, exit_event)
        self.calls, self.workers = SimpleQueue(), []


def _run_calls(calls: SimpleQueue[Callable[[], None] | None], exit_event: threading.Event) -> None:
    try:
        while call := calls.get():
            call()
            del call  # an idle worker must not keep the arrays of its last job alive
    finally:
        exit_event.set()


class _PartQueue[T, R]:
    """The parts of a job, which workers take in order while the calling thread reports progress."""

    def __init__(
        self, job: Job, task: Callable[[T], R], parts: Sequence[T], prerequisites: Sequence[Sequence[int]] | None
    ) -> None:
        self.job, self.task, self.part_count = job, task, len(parts)
        self.prerequisites = prerequisites
        self.queue = iter(list(enumerate(parts)))
        self.queue_lock = threading.Lock()  # without the GIL, concurrent `next` calls can return the same item
        self.running_locks: dict[int, threading.Lock] = {}  # each is held from the pop of its part to the end
        self.end_signal: SimpleQueue[None] = SimpleQueue()  # cheaper than an event, which is written in Python
        self.results: dict[int, R] = {}
        self.failures: dict[int, BaseException] = {}

    def run_parts(self, pool: _WorkerPool, uses_caller: bool) -> list[R]:
        """With `uses_caller`, this thread takes parts too, which avoids the latency of waking it and one worker."""
        if worker_count := min(get_thread_count(), self.part_count):
            try:
                pool.submit_call(self._take_parts, worker_count - uses_caller)
                if uses_caller:
                    copy_context().run(self._take_parts)
                self._wait_for_parts()
            except BaseException:
                self.job.progress.stop_flag[0] = 1
                raise
            finally:
                if self.job.progress.stop_flag[0]:
                    pool.join_workers()
        if self.failures:
            raise self._select_failure()
        self.job.raise_if_stopped(None)
        return [self.results[index] for index in range(self.part_count)]

    def _wait_for_parts(self) -> None:
        """Return when all parts have ended, or the job is stopped."""
        while len(self.results) < self.part_count and not self.job.progress.stop_flag[0]:
            try:
                self.end_signal.get(timeout=_PROGRESS_INTERVAL)
            except Empty:
                if not is_worker():  # under `Job.map_nested`, only the outermost job reports its progress
                    report_progress(self.job.stage, self._get_completed_fraction())

    def _take_parts(self) -> None:
        stop_flag = self.job.progress.stop_flag
        _enclosing_stop_flag.set(stop_flag)
        _nested_thread_count.set(1)
        # A popped part always starts, so that no part before a failed one is skipped.
        while not stop_flag[0] and (item := self._pop_part()):
            self._run_part(*item)
        if stop_flag[0] or len(self.results) == self.part_count:
            self.end_signal.put(None)

    def _pop_part(self) -> tuple[int, T] | None:
        """Return the next part with its index, or None if the queue is empty."""
        with self.queue_lock:
            if item := next(self.queue, None):
                lock = self.running_locks[item[0]] = threading.Lock()
                lock.acquire()
            return item

    def _run_part(self, index: int, part: T) -> None:
        try:
            for prerequisite in self.prerequisites[index] if self.prerequisites else ():
                with self.running_locks[prerequisite]:
                    pass
            self.results[index] = self.job.raise_if_stopped(self.task(part))
        except BaseException as failure:
            self.failures[index] = failure
            self.job.progress.stop_flag[0] = 1
        finally:
            self.running_locks[index].release()

    def _select_failure(self) -> BaseException:
        """Return the error of the failed part with the lowest index. A KeyboardInterrupt ranks after other errors."""
        sorted_failures = [self.failures[index] for index in sorted(self.failures)]
        return min(sorted_failures, key=lambda failure: isinstance(failure, KeyboardInterrupt))

    def _get_completed_fraction(self) -> float:
        if self.job.steps:
            return min(float(self.job.progress.completed_steps[0] / self.job.steps), 1.0)
        return len(self.results) / self.part_count


def _join_thread(thread: threading.Thread, exit_event: threading.Event) -> None:
    """Join `thread` even through a second Ctrl-C: it may be using memory that the caller is about to free."""
    # `Thread.join` alone may report a running thread as finished if Ctrl-C interrupts it, so wait on the event.
    while thread.ident is not None and not exit_event.is_set():
        with suppress(KeyboardInterrupt):
            exit_event.wait()
    if thread.ident is not None:
        thread.join()
