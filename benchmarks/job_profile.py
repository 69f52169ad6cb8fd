"""Record the CPU time of each part of a call's jobs, and the fraction of it under the GIL, for `scaling`."""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import contextmanager
from functools import cache, partial, partialmethod
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numba
import numpy as np
from numba.extending import intrinsic
from threadpoolctl import threadpool_limits

from klados.runtime import jobs
from klados.runtime.resources import get_cpu_count

_SAMPLING_INTERVAL = 3e-4  # seconds
_ORIGINAL_MAP = jobs.Job.map

_sampled_nanoseconds = np.zeros(2, np.int64)  # without the GIL, and with it
_clock_readings = np.zeros(4, np.int64)  # the last wall-clock and CPU times, and a `timespec`


@intrinsic
def _cast_to_pointer(typing_context, address):
    pointer_type = numba.types.CPointer(numba.int64)

    def generate_code(context, builder, signature, arguments):
        return builder.inttoptr(arguments[0], context.get_value_type(pointer_type))

    return pointer_type(address), generate_code


@cache
def _compile_signal_handler():
    """Return a native handler that adds to `_sampled_nanoseconds`. A Python handler would always hold the GIL."""
    get_thread_state = numba.types.ExternalFunction("PyThreadState_GetUnchecked", numba.intp())
    read_clock = numba.types.ExternalFunction("clock_gettime", numba.intc(numba.intc, numba.intp))
    get_thread_id, main_thread_id = numba.types.ExternalFunction("pthread_self", numba.intp()), threading.get_ident()
    totals_address, readings_address = _sampled_nanoseconds.ctypes.data, _clock_readings.ctypes.data
    wall_clock, cpu_clock = time.CLOCK_MONOTONIC, time.CLOCK_THREAD_CPUTIME_ID

    @numba.njit
    def measure_elapsed(clock, index):
        readings = _cast_to_pointer(readings_address)
        read_clock(clock, readings_address + 16)
        previous, readings[index] = readings[index], readings[2] * 10**9 + readings[3]
        return readings[index] - previous

    @numba.cfunc("void(intc)")
    def record_sample(signal_number):
        if get_thread_id() != main_thread_id:  # an idle BLAS thread can receive the signal
            return
        wall_time, cpu_time = measure_elapsed(wall_clock, 0), measure_elapsed(cpu_clock, 1)
        if wall_time < 1.2 * cpu_time:  # preemption favours system calls, which hold the GIL
            _cast_to_pointer(totals_address)[1 if get_thread_state() else 0] += cpu_time

    return record_sample


@contextmanager
def sample_gil():
    """Sample whether this thread holds the GIL, into `_sampled_nanoseconds`."""
    ctypes.CDLL(None).signal(signal.SIGALRM, ctypes.c_void_p(_compile_signal_handler().address))
    signal.setitimer(signal.ITIMER_REAL, _SAMPLING_INTERVAL, _SAMPLING_INTERVAL)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def limit_threads(thread_count):
    return patch.dict(os.environ, KLADOS_THREADS=str(thread_count))


class MapProfile(NamedTuple):
    """The profile of one `Job.map` that uses workers, and of the serial code since the previous one."""

    stage: str
    preceding_seconds: float
    preceding_gil_fraction: float
    part_seconds: Sequence[float] = ()
    gil_fraction: float = 0.0
    prerequisites: list | None = None
    reuses_workers: bool = False
    nested_profiles: Sequence[list] = ()  # of each part of a `Job.map_nested`, instead of `part_seconds`


def _describe_stage(job):
    frame = sys._getframe(3)  # the caller of the `partialmethod`
    while frame.f_code.co_filename == jobs.__file__:
        frame = frame.f_back
    return f"{job.stage} ({Path(frame.f_code.co_filename).name}:{frame.f_lineno})"


def record_profile(call, thread_count, serial_profiler=None):
    """Run `call` on this thread, split as for `thread_count` threads, and return its `MapProfile`s.

    `serial_profiler` is enabled outside the parts.
    """
    with threadpool_limits(1), limit_threads(thread_count), sample_gil():
        return _Recorder(serial_profiler).record_call(call)[1]


class _Recorder:
    """Replaces `Job.map` and `Job.map_nested` with versions that run on this thread, and time their parts."""

    def __init__(self, serial_profiler=None):
        self.enable, self.disable = (serial_profiler.enable, serial_profiler.disable) if serial_profiler else (int, int)
        self.profiles = []

    def record_call(self, call):
        """Return the result of `call`, and its profiles."""
        with patch.multiple(jobs.Job, map=partialmethod(self.map_parts), map_nested=partialmethod(self.map_nested)):
            self.start_serial_code()
            result = call()
            self.profiles.append(MapProfile("the end", *self.stop_serial_code()))
        return result, self.profiles

    def start_serial_code(self):
        _sampled_nanoseconds.fill(0)
        self.serial_start = time.thread_time()
        self.enable()

    def stop_serial_code(self):
        """Return the duration of the serial code, and the fraction of it that held the GIL."""
        self.disable()
        return time.thread_time() - self.serial_start, _collect_gil_fraction()

    def map_parts(self, job, task, parts, prerequisites=None):
        if _runs_inline(job):
            return _ORIGINAL_MAP(job, task, parts)
        preceding_code, part_seconds = self.stop_serial_code(), []

        def time_part(part):
            start = time.thread_time()
            result = task(part)
            part_seconds.append(time.thread_time() - start)
            return result

        with jobs.disable_threads(), patch.object(job, "is_nested", True):
            _sampled_nanoseconds.fill(0)  # the recorder's own code is not part of the profile
            results = _ORIGINAL_MAP(job, time_part, parts)
            gil_fraction = _collect_gil_fraction()
        stage, reuses_workers = _describe_stage(job), jobs._enclosing_pool.get() is not None
        self.profiles.append(
            MapProfile(stage, *preceding_code, part_seconds, gil_fraction, prerequisites, reuses_workers)
        )
        self.start_serial_code()
        return results

    def map_nested(self, job, task, parts):
        if _runs_inline(job):
            return _ORIGINAL_MAP(job, task, parts)
        preceding_code, outputs = self.stop_serial_code(), []
        for part, thread_count in zip(parts, jobs.divide_threads(len(parts), get_cpu_count())):
            with jobs._nested_thread_count.set(thread_count), jobs._enclosing_job_size.set(job.size):
                outputs.append(_Recorder().record_call(partial(task, part)))
        results, nested_profiles = zip(*outputs)
        self.profiles.append(MapProfile(_describe_stage(job), *preceding_code, nested_profiles=nested_profiles))
        self.start_serial_code()
        return list(results)


def _runs_inline(job):
    return job.is_nested or job.size <= jobs.MAX_SMALL_JOB_SIZE


def _collect_gil_fraction():
    """Return the fraction of the samples since the last call that held the GIL."""
    fraction = _sampled_nanoseconds[1] / max(_sampled_nanoseconds.sum(), 1)
    _sampled_nanoseconds.fill(0)
    return fraction
