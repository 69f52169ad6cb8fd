"""Project a job's time on 2 and 16 threads from its profile on one, and list what stays serial.

Usage: `python -m benchmarks.scaling [PATTERN ...] [--size FACTOR] [--functions] [--measure]`, on Linux or macOS.

The profile is in CPU time, so other processes hardly affect it. The parts of each `Job.map` are timed, and scheduled
as the workers would take them. Time outside parts, time under the GIL inside parts, and the cost of dispatching to
the workers are serial. Memory bandwidth and contention for the GIL are ignored, so a real gain is somewhat lower.
"""

import argparse
import cProfile
import heapq
import pstats
import re
import time
from collections import Counter
from contextlib import nullcontext
from functools import cache, partial
from itertools import repeat
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

import klados as kl
from benchmarks.breaks import DISTRIBUTIONS
from benchmarks.job_profile import limit_threads, record_profile
from benchmarks.modes import generate_codes
from benchmarks.trees import generate_mixture
from benchmarks.wide import generate_topic_embeddings
from klados.runtime import jit, jobs
from klados.runtime.resources import get_cpu_count

THREAD_COUNTS = 1, 2, 16
_REPORTED_ITEM_COUNT = 16


class ScalingCase(NamedTuple):
    generate_input: object  # takes a generator and the row count
    row_count: int
    fit: object  # takes the input


def create_tree_case(generate_input, row_count, column_count, linkage, **options):
    return ScalingCase(
        partial(generate_input, column_count=column_count),
        row_count,
        lambda data: kl.agglomerate(data, linkage, **options),
    )


def generate_matrix(rng, row_count, column_count):
    return kl.dissimilarity(generate_mixture(rng, row_count, column_count))


SCALING_CASES = {
    "average 40,000x10": create_tree_case(generate_mixture, 40_000, 10, "average"),
    "single 100,000x32": create_tree_case(generate_mixture, 100_000, 32, "single"),
    "ward 100,000x32": create_tree_case(generate_mixture, 100_000, 32, "ward"),
    "cosine 100,000x384": create_tree_case(generate_topic_embeddings, 100_000, 384, "average", metric="cosine"),
    "breaks 10,000,000 k=20": ScalingCase(
        lambda rng, row_count: rng.lognormal(size=row_count), 10_000_000, lambda data: kl.fisher(data, 20).labels
    ),
    "kmodes 1,000,000x30 k=10": ScalingCase(
        partial(generate_codes, column_count=30, k=10), 1_000_000, lambda data: kl.kmodes(data, 10)
    ),
    "kmedoids 20,000x10 k=50": ScalingCase(
        partial(generate_mixture, column_count=10), 20_000, lambda data: kl.kmedoids(data, 50)
    ),
    "kmedoids 50,000x10 k=10": ScalingCase(
        partial(generate_mixture, column_count=10), 50_000, lambda data: kl.kmedoids(data, 10)
    ),
    "kmedoids matrix 10,000 k=50": ScalingCase(
        lambda rng, row_count: kl.Dissimilarity.from_condensed(generate_matrix(rng, row_count, 10).condensed),
        10_000,
        lambda matrix: kl.kmedoids(matrix, 50),
    ),
    "breaks 10,000,000 choosing k": ScalingCase(
        lambda rng, row_count: DISTRIBUTIONS["mixture"](rng, row_count), 10_000_000, lambda data: kl.fisher(data).labels
    ),
    "kmeans 500,000x12 k=10": ScalingCase(
        partial(generate_mixture, column_count=12), 500_000, lambda data: kl.kprototypes(data, 10)
    ),
    "complete 40,000x10": create_tree_case(generate_mixture, 40_000, 10, "complete"),
    "matrix 20,000 average": create_tree_case(generate_matrix, 20_000, 10, "average"),
    "ward 500,000x3": create_tree_case(generate_mixture, 500_000, 3, "ward"),
}


@cache
def measure_dispatch_seconds(worker_count, reuses_workers):
    """Return the CPU time of a `Job.map` that starts or wakes `worker_count` workers, each for an empty part."""
    job, repeat_count = jobs.Job("Dispatching", np.inf), 100
    with limit_threads(max(worker_count, 1)), jobs.reuse_workers() if reuses_workers else nullcontext():
        job.map(abs, range(worker_count))
        start = time.process_time()
        for _ in range(repeat_count):
            job.map(abs, range(worker_count))
        return (time.process_time() - start) / repeat_count


def compute_makespan(part_seconds, prerequisites, thread_count):
    """Return the time until the last part ends, if each idle worker takes the next part."""
    idle_times, end_times = [0.0] * thread_count, []
    for seconds, earlier_parts in zip(part_seconds, prerequisites or repeat(())):
        end_times.append(max([idle_times[0], *(end_times[index] for index in earlier_parts)]) + seconds)
        heapq.heapreplace(idle_times, end_times[-1])
    return max(idle_times)


def project_seconds(profiles, thread_count):
    """Return the projected seconds on `thread_count` threads, by (kind of time, stage)."""
    seconds = Counter()
    for profile in profiles:
        project = project_nested_map if profile.nested_profiles else project_map
        gil_seconds, work_seconds, makespan = project(profile, thread_count)
        stage, part_count = profile.stage, len(profile.part_seconds or profile.nested_profiles)
        seconds["serial code before", stage] += profile.preceding_seconds
        seconds["GIL held in", stage] += gil_seconds
        seconds["parallel work in", stage] += work_seconds / thread_count
        seconds["one part in" if part_count == 1 else "idle workers in", stage] += (
            makespan - work_seconds / thread_count
        )
        seconds["dispatch of", stage] += measure_dispatch_seconds(min(thread_count, part_count), profile.reuses_workers)
    return seconds


def project_map(profile, thread_count):
    """Return the parts' total seconds with and without the GIL, and the makespan of the latter."""
    total_seconds, gil_fraction = sum(profile.part_seconds), profile.gil_fraction
    makespan = compute_makespan(profile.part_seconds, profile.prerequisites, thread_count)
    return total_seconds * gil_fraction, total_seconds * (1 - gil_fraction), makespan * (1 - gil_fraction)


def project_nested_map(profile, thread_count):
    """As `project_map`, where each part runs its own maps on its share of the threads."""
    shares = jobs.divide_threads(len(profile.nested_profiles), thread_count)
    part_totals = np.zeros((len(shares), 3))
    for totals, inner_profiles, share in zip(part_totals, profile.nested_profiles, shares):
        for inner in inner_profiles:
            gil_seconds = inner.preceding_seconds * inner.preceding_gil_fraction
            other_seconds = inner.preceding_seconds - gil_seconds
            if (worker_count := min(share, len(inner.part_seconds))) > 1:
                gil_seconds += measure_dispatch_seconds(worker_count, True)
            totals += np.add(project_map(inner, share), (gil_seconds, other_seconds, other_seconds))
    gil_seconds, work_seconds, _ = part_totals.sum(axis=0)
    makespan = compute_makespan(part_totals[:, 2], None, thread_count)
    return gil_seconds, work_seconds, max(makespan, work_seconds / thread_count)  # the shares can exceed the threads


def measure_seconds(call, thread_count):
    """Return the shorter wall-clock time of two calls."""
    times = []
    with limit_threads(thread_count), threadpool_limits(thread_count):
        for _ in range(2):
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
    return min(times)


def format_gains(seconds):
    """Format the times on the first of `THREAD_COUNTS`, and the gain from each to the next."""
    times = [f"{value:.3g} s on {count}" for count, value in zip(THREAD_COUNTS, seconds)]
    gains = [
        f"{THREAD_COUNTS[index - 1]}→{THREAD_COUNTS[index]} gains {seconds[index - 1] / seconds[index]:.2f}"
        for index in range(1, len(seconds))
    ]
    return f"{', '.join(times)}; {', '.join(gains)}"


def report_case(name, options):
    case = SCALING_CASES[name]
    row_count = round(case.row_count * options.size)
    call = partial(case.fit, case.generate_input(np.random.default_rng(1), row_count))
    if options.warm_up:
        case.fit(case.generate_input(np.random.default_rng(1), round(row_count * options.warm_up)))
    serial_profiler = cProfile.Profile(time.thread_time) if options.functions else None
    profiles = record_profile(call, THREAD_COUNTS[-1], serial_profiler)
    projections = [project_seconds(profiles, thread_count) for thread_count in THREAD_COUNTS]
    print(f"{name}, {row_count:,} rows\n  projected: {format_gains([seconds.total() for seconds in projections])}")
    if options.measure:
        thread_counts = [count for count in THREAD_COUNTS if count <= get_cpu_count()]
        print(f"  measured: {format_gains([measure_seconds(call, count) for count in thread_counts])}")
    call_counts = Counter(profile.stage for profile in profiles)
    print(f"  largest items on {THREAD_COUNTS[-1]} threads:")
    for (kind, stage), seconds in projections[-1].most_common(_REPORTED_ITEM_COUNT):
        print(f"  {seconds * 1e3:9.1f} ms  {kind} {stage} × {call_counts[stage]}", flush=True)
    if serial_profiler:
        pstats.Stats(serial_profiler).strip_dirs().sort_stats("cumulative").print_stats(4 * _REPORTED_ITEM_COUNT)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__.splitlines()[0])
    parser.add_argument("patterns", nargs="*", help=f"regular expressions that select from: {'; '.join(SCALING_CASES)}")
    parser.add_argument("--size", type=float, default=1, help="factor for the row counts")
    parser.add_argument("--warm-up", type=float, default=1, help="fraction of the rows in a first call that compiles")
    parser.add_argument("--functions", action="store_true", help="profile the serial code by function, which slows it")
    parser.add_argument("--measure", action="store_true", help="also measure the real gains, up to the CPU count")
    arguments = parser.parse_args()
    jit.IS_JIT_FORCED = True  # or else a short kernel that is not yet cached would be interpreted
    for case_name in SCALING_CASES:
        if any(re.search(pattern, case_name) for pattern in arguments.patterns or [""]):
            report_case(case_name, arguments)
