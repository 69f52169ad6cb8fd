"""Jobs: the order of results, errors, interruption and progress reports."""

import contextvars
import threading
import time
import weakref
from contextlib import suppress

import numpy as np
import pytest
from jit_helpers import compile_function

from klados.runtime import jobs
from klados.runtime.jobs import Job

THREADED_SIZE = 100 * jobs.MAX_SHORT_PART_SIZE  # so that the calling thread takes no part
SHORT_SIZE = jobs.MAX_SMALL_JOB_SIZE + 1
TIMEOUT = 60  # seconds; reached only if a test fails


@pytest.fixture(autouse=True)
def configure_workers(monkeypatch):
    monkeypatch.setenv("KLADOS_THREADS", "2")
    monkeypatch.setattr(jobs, "_PROGRESS_INTERVAL", 0.001)


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.001)


def get_thread(_=None):
    return threading.current_thread()


def test_slices_cover_length_without_overlap():
    assert jobs.split_into_slices(7, 3) == [slice(0, 3), slice(3, 6), slice(6, 7)]
    assert jobs.split_into_slices(0, 3) == []


@pytest.mark.parametrize("size", [1, THREADED_SIZE])
def test_job_returns_task_results(size):
    assert Job("Testing", size).map(str, range(3)) == ["0", "1", "2"]
    assert Job("Testing", size).map(str, []) == []
    assert Job("Testing", size).run(divmod, 7, 2) == (3, 1)


def test_results_follow_part_order_not_completion_order():
    completed_parts = []

    def run_part(part):
        if part == 0:
            wait_until(lambda: len(completed_parts) == 3)
        completed_parts.append(part)
        return part

    assert Job("Testing", THREADED_SIZE).map(run_part, range(4)) == [0, 1, 2, 3]
    assert completed_parts == [1, 2, 3, 0]


def test_only_large_job_starts_threads_and_joins_them():
    assert Job("Testing", jobs.MAX_SMALL_JOB_SIZE).map(get_thread, range(2)) == [get_thread()] * 2
    assert get_thread() not in Job("Testing", THREADED_SIZE).map(get_thread, range(2))
    assert not any(thread.is_alive() for thread in Job("Testing", THREADED_SIZE).map(get_thread, range(4)))


def test_interrupt_in_part_of_calling_thread_stops_and_joins_workers():
    barrier, calling_thread, thread_count = threading.Barrier(2), get_thread(), threading.active_count()

    def run_part(_):
        barrier.wait(TIMEOUT)
        if get_thread() is calling_thread:
            raise KeyboardInterrupt
        wait_until(jobs.is_stopped)

    with pytest.raises(KeyboardInterrupt):
        Job("Testing", SHORT_SIZE).map(run_part, range(2))
    assert threading.active_count() == thread_count
    assert not jobs.is_stopped()


def test_workers_are_reused_inside_block_and_joined_after_it():
    with jobs.reuse_workers():
        workers = {thread for _ in range(10) for thread in Job("Testing", THREADED_SIZE).map(get_thread, range(4))}
        assert len(workers) <= 2
        assert all(worker.is_alive() for worker in workers)
    assert not any(worker.is_alive() for worker in workers)


def test_job_runs_after_failed_job_in_same_block():
    with jobs.reuse_workers():
        with pytest.raises(ZeroDivisionError):
            Job("Testing", THREADED_SIZE).map(lambda part: 1 / part, range(4))
        assert Job("Testing", THREADED_SIZE).map(str, range(3)) == ["0", "1", "2"]


def test_idle_worker_releases_arguments_of_last_job():
    array = np.zeros(1)
    reference = weakref.ref(array)
    with jobs.reuse_workers():
        Job("Testing", THREADED_SIZE).run(len, array)
        del array
        wait_until(lambda: reference() is None)


def test_thread_with_inherited_context_starts_and_joins_separate_workers():
    workers = []
    with jobs.reuse_workers():
        run_job = contextvars.copy_context().run
        thread = threading.Thread(
            target=run_job, args=[lambda: workers.append(Job("T", THREADED_SIZE).run(get_thread))]
        )
        thread.start()
        thread.join()
        assert not workers[0].is_alive()


def test_part_waits_only_for_its_prerequisites(monkeypatch):
    monkeypatch.setenv("KLADOS_THREADS", "3")
    completed_parts = []

    def run_part(part):
        if part == 0:
            wait_until(lambda: 2 in completed_parts)
        completed_parts.append(part)

    Job("Testing", THREADED_SIZE).map(run_part, range(3), [(), (0,), ()])
    assert completed_parts == [2, 0, 1]


def test_failed_prerequisite_raises_its_error():
    with pytest.raises(ZeroDivisionError):
        Job("Testing", THREADED_SIZE).map(lambda part: 1 / part, range(3), [(), (0,), (1,)])


def test_single_threaded_context_runs_parts_on_caller():
    with jobs.disable_threads():
        assert Job("Testing", THREADED_SIZE).run(get_thread) is get_thread()
    assert Job("Testing", THREADED_SIZE).run(get_thread) is not get_thread()


def test_nested_job_runs_on_enclosing_worker():
    assert Job("Outer", THREADED_SIZE).run(lambda: Job("Inner", THREADED_SIZE).run(get_thread) is get_thread())


@pytest.mark.parametrize(
    ("part_count", "thread_count", "expected"),
    [(4, 2, [1] * 4), (3, 2, [1, 1, 2]), (10, 16, [2] * 10), (10, 8, [1] * 8 + [4, 4]), (1, 1, [1]), (0, 4, [])],
)
def test_last_round_of_parts_shares_idle_threads(part_count, thread_count, expected):
    assert jobs.divide_threads(part_count, thread_count) == expected


def test_parts_of_map_nested_run_jobs_on_idle_threads(monkeypatch):
    monkeypatch.setenv("KLADOS_THREADS", "4")
    barrier, thread_count = threading.Barrier(4), threading.active_count()

    def wait_for_all_threads(_):
        barrier.wait(TIMEOUT)
        return get_thread(), jobs.get_thread_count()

    def run_inner_job(_):
        return Job("Inner", THREADED_SIZE).map(wait_for_all_threads, range(2))

    first, second = Job("Outer", THREADED_SIZE).map_nested(run_inner_job, range(2))
    threads, inner_thread_counts = zip(*first, *second)
    assert len(set(threads)) == 4
    assert inner_thread_counts == (1, 1, 1, 1)
    assert threading.active_count() == thread_count


def test_error_inside_map_nested_stops_all_parts(monkeypatch):
    monkeypatch.setenv("KLADOS_THREADS", "4")

    def run_inner_part(part):
        if part == (1, 1):
            raise ValueError("inner")
        wait_until(jobs.is_stopped)

    def run_inner_job(outer):
        Job("Inner", THREADED_SIZE).map(run_inner_part, [(outer, 0), (outer, 1)])

    with pytest.raises(ValueError, match="inner"):
        Job("Outer", THREADED_SIZE).map_nested(run_inner_job, range(2))


def test_map_nested_reports_compilation_but_not_progress_of_inner_jobs(monkeypatch):
    monkeypatch.setenv("KLADOS_THREADS", "2")
    stages, barrier, outer_threads = [], threading.Barrier(2), []

    def run_inner_part(_):
        barrier.wait(TIMEOUT)
        if get_thread() not in outer_threads:  # meanwhile the thread that created the inner job waits
            jobs.report_progress(jobs.COMPILING_STAGE)
            report_count = len(stages)
            wait_until(lambda: len(stages) > report_count + 5)

    def run_inner_job(_):
        outer_threads.append(get_thread())
        Job("Inner", THREADED_SIZE).map(run_inner_part, range(2))

    with jobs.progress(lambda stage, _: stages.append(stage)):
        Job("Outer", THREADED_SIZE).map_nested(run_inner_job, [None])
    assert set(stages) == {"Outer", jobs.COMPILING_STAGE}


def test_current_size_is_maximum_of_enclosing_jobs():
    assert Job("Outer", THREADED_SIZE).run(lambda: Job("Inner", 5).run(jobs.get_current_job_size)) == THREADED_SIZE
    assert jobs.get_current_job_size() == 0


def test_error_of_lowest_part_is_raised_and_later_parts_are_skipped():
    started_parts = []

    def raise_error(part):
        started_parts.append(part)
        if part == 0:
            wait_until(jobs.is_stopped)
        raise ValueError(f"part {part}")

    with pytest.raises(ValueError, match="part 0"):
        Job("Testing", THREADED_SIZE).map(raise_error, range(10))
    assert sorted(started_parts) == [0, 1]


def test_error_takes_precedence_over_stopped_lower_part():
    def run_part(part):
        if part == 1:
            raise ValueError("part 1")
        wait_until(jobs.is_stopped)

    with pytest.raises(BaseException, match="part 1"):
        Job("Testing", THREADED_SIZE).map(run_part, range(2))


def test_interrupt_stops_and_joins_workers():
    job, workers = Job("Testing", THREADED_SIZE), []

    def run_part(_):
        workers.append(get_thread())
        wait_until(lambda: jobs.advance_progress(job.progress))

    def raise_interrupt(stage, fraction):
        if len(workers) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), jobs.progress(raise_interrupt):
        job.map(run_part, range(10))
    assert [worker.is_alive() for worker in workers] == [False, False]


@pytest.mark.parametrize("size", [1, THREADED_SIZE])
def test_stopped_job_discards_partial_result(size):
    job = Job("Testing", size)
    with pytest.raises(KeyboardInterrupt):
        job.run(job.progress.stop_flag.fill, 1)


@pytest.mark.parametrize(("step_count", "expected_fraction"), [(0, 0.5), (12, 0.25), (2, 1.0)])
def test_progress_is_fraction_of_steps_or_parts(step_count, expected_fraction):
    job, reports = Job("Testing", THREADED_SIZE, step_count), []

    def run_part(part):
        if part == 1:
            for _ in range(3):
                jobs.advance_progress(job.progress)
            wait_until(lambda: ("Testing", expected_fraction) in reports)

    with jobs.progress(lambda *report: reports.append(report)):
        job.map(run_part, range(2))
    assert all(0 <= fraction <= 1 for _, fraction in reports)


def test_listener_receives_worker_reports_only_inside_context():
    reports = []
    with jobs.progress(lambda *report: reports.append(report)):
        Job("Testing", THREADED_SIZE).run(jobs.report_progress, "Inside")
    jobs.report_progress("Outside")
    assert [report for report in reports if report[0] != "Testing"] == [("Inside", None)]


@pytest.mark.large
def test_compiled_progress_counts_atomically_and_reads_stop_flag():
    def count_steps(progress, step_count):
        for index in range(step_count):
            if jobs.advance_progress(progress):
                return index
        return step_count

    compiled, job = compile_function(count_steps, nogil=True), Job("Testing", THREADED_SIZE)
    job.map(lambda step_count: compiled(job.progress, step_count), [100_000] * 8)
    assert job.progress.completed_steps[0] == 800_000
    job.progress.stop_flag[0] = 1
    assert compiled(job.progress, 10) == 0


class NonAtomicIterator:
    """A list iterator as on a free-threaded build: a second thread can enter between the read and the increment."""

    def __init__(self, items):
        self.items, self.index, self.barrier = items, 0, threading.Barrier(2)

    def __next__(self):
        index = self.index
        with suppress(threading.BrokenBarrierError):  # it times out once if the callers exclude each other
            self.barrier.wait(timeout=0.2)
        if index >= len(self.items):
            raise StopIteration
        self.index = index + 1
        return self.items[index]


def test_job_runs_each_part_once_with_non_atomic_iterator(monkeypatch):
    monkeypatch.setattr(jobs, "iter", NonAtomicIterator, raising=False)
    executed_parts = []
    jobs.Job("Testing", THREADED_SIZE).map(executed_parts.append, range(20))
    assert sorted(executed_parts) == list(range(20))


def test_short_single_part_runs_on_calling_thread_and_starts_no_nested_threads():
    job = Job("Outer", jobs.MAX_SHORT_PART_SIZE)
    assert job.run(lambda: Job("Inner", THREADED_SIZE).map(get_thread, range(2))) == [get_thread()] * 2
    assert Job("Stepped", jobs.MAX_SHORT_PART_SIZE, steps=5).run(get_thread) is not get_thread()
    assert Job("Later", THREADED_SIZE).run(get_thread) is not get_thread()


def test_caller_takes_one_part_of_short_job():
    barrier = threading.Barrier(2)

    def wait_for_other_part(_):
        barrier.wait(TIMEOUT)
        return get_thread()

    assert get_thread() in Job("Short", 2 * jobs.MAX_SHORT_PART_SIZE).map(wait_for_other_part, range(2))
    assert get_thread() not in Job("Long", 2 * THREADED_SIZE).map(wait_for_other_part, range(2))
