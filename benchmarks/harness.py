"""Time contenders on one input, each in a separate process, and compare their outputs."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from operator import itemgetter
from pathlib import Path

import numpy as np
import psutil

KLADOS_CONTENDER = "klados"
_MIN_TIMING_SECONDS = 0.6
CASES = {}


@dataclass
class Case:
    """A benchmark case, which registers itself in `CASES`.

    Each value of `contenders` takes the input and returns the call to time, or a pair of that call and a function
    that extracts a numeric output from its result. `is_acceptable` compares Klados's output with a peer's.

    The case meets `target` if (the fastest peer's seconds + `slack_seconds`) / Klados's seconds >= `target`.
    """

    name: str
    generate_input: Callable
    contenders: dict
    target: float | None = None
    slack_seconds: float = 0.0
    is_acceptable: Callable = field(
        default=lambda klados_output, peer_output: np.allclose(klados_output, peer_output, rtol=1e-7)
    )
    generate_warm_up_input: Callable | None = None  # for JIT-compiled peers that are too slow to run twice
    is_self_timed: bool = False  # the call returns its own measurement, in seconds
    is_in_process: bool = False  # for short cases: no subprocess, and a tenth of _MIN_TIMING_SECONDS

    def __post_init__(self):
        CASES[self.name] = self


def is_no_worse(klados_cost, peer_cost):
    return bool(np.all(np.array(klados_cost) <= np.array(peer_cost) * (1 + 1e-9)))


def get_shared_table_path(name):
    """Return the path of the real dataset `name`, or None if KLADOS_SHARED is not set."""
    return Path(os.environ["KLADOS_SHARED"], "data", f"{name}.csv") if os.environ.get("KLADOS_SHARED") else None


def measure_contender(case, contender_name):
    """Return a contender's minimum time, its peak increase in resident memory, and its output."""

    def prepare_call(generate_input):
        prepared = case.contenders[contender_name](generate_input(np.random.default_rng(1)))
        return prepared if isinstance(prepared, tuple) else (prepared, lambda result: None)

    if case.generate_warm_up_input:
        prepare_call(case.generate_warm_up_input)[0]()
    call, extract_output = prepare_call(case.generate_input)
    if case.is_self_timed:
        return {"seconds": max(call(), call()), "peak": 0, "answer": None}
    first_seconds, peak_bytes, result = _measure_call(call)
    output = extract_output(result)
    del result
    times = [first_seconds]
    if contender_name == KLADOS_CONTENDER or first_seconds < 8:
        seconds, peak_bytes, _ = _measure_call(call)
        times.append(seconds)
        del _
    min_total_seconds = _MIN_TIMING_SECONDS / 10 if case.is_in_process else _MIN_TIMING_SECONDS
    while sum(times[1:]) < min_total_seconds and 1 < len(times) < 300:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return {
        "seconds": min(times),
        "peak": peak_bytes,
        "answer": None if output is None else np.asarray(output).tolist(),
    }


def _measure_call(call):
    """Return the elapsed seconds of `call`, its peak increase in resident bytes, and its result."""
    process, stop_event = psutil.Process(), threading.Event()
    rss_samples = [process.memory_info().rss]

    def sample_memory():
        while not stop_event.wait(0.005):
            rss_samples.append(process.memory_info().rss)

    sampler_thread = threading.Thread(target=sample_memory)
    sampler_thread.start()
    start = time.perf_counter()
    try:
        result = call()
        seconds = time.perf_counter() - start
    finally:
        stop_event.set()
        sampler_thread.join()
    return seconds, max(*rss_samples, process.memory_info().rss) - rss_samples[0], result


def measure_in_subprocess(case, contender_name, timeout):
    """Return the result of `measure_contender`, or None if a peer fails or exceeds `timeout` seconds."""
    command = [sys.executable, "-m", "benchmarks", "--measure", contender_name, case.name]
    try:
        process = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        return None
    if process.returncode and contender_name == KLADOS_CONTENDER:
        sys.exit(process.stderr)
    return None if process.returncode else json.loads(process.stdout.splitlines()[-1])


def measure_contenders(case, timeout, round_count):
    """Return each contender's fastest measurement. They take turns, so that a drift in speed affects them alike."""
    measurements = {name: [] for name in case.contenders}
    for _, name in product(range(round_count), case.contenders):
        measurements[name].append(
            measure_contender(case, name)
            if case.is_in_process
            else measure_in_subprocess(case, name, None if name == KLADOS_CONTENDER else timeout)
        )
    return {
        name: min(filter(None, rounds), key=itemgetter("seconds"), default=None)
        for name, rounds in measurements.items()
    }


def run_case(case, timeout, round_count):
    """Measure every contender of `case`, and return the cells of its row in the results table."""
    measurements = measure_contenders(case, timeout, round_count)
    klados_measurement = measurements.pop(KLADOS_CONTENDER)
    peer_measurements = {name: measurement for name, measurement in measurements.items() if measurement}
    row = [case.name, _format_duration(klados_measurement["seconds"]), f"{klados_measurement['peak'] / 2**20:,.0f}"]
    notes = [f"{name} did not finish" for name in measurements if name not in peer_measurements]
    for name, measurement in peer_measurements.items():
        outputs = klados_measurement["answer"], measurement["answer"]
        if None not in outputs and not case.is_acceptable(*outputs):
            notes.append(f"**differs from {name}**")
    if not peer_measurements:
        return [*row, "", "", "", "; ".join(notes)]
    name, fastest = min(peer_measurements.items(), key=lambda peer: peer[1]["seconds"])
    is_target_met = (
        case.target is None or (fastest["seconds"] + case.slack_seconds) / klados_measurement["seconds"] >= case.target
    )
    ratio = fastest["seconds"] / klados_measurement["seconds"]
    return [
        *row,
        f"{name} {_format_duration(fastest['seconds'])}",
        f"{ratio:,.{max(0, 2 - int(np.log10(max(ratio, 1))))}f}",
        _format_target(case),
        "; ".join(["**missed**"] * (not is_target_met) + notes),
    ]


def _format_target(case):
    if case.target is None:
        return ""
    return f"+{case.slack_seconds * 1e3:g} ms" if case.slack_seconds else f"{case.target:.3g}"


def _format_duration(seconds):
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
