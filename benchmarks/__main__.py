import argparse
import json
import re

from benchmarks import (  # noqa: F401
    breaks,
    constraints,
    density,
    distances,
    evaluation,
    explorer,
    file_io,
    kmeans,
    medoids,
    mixture,
    modes,
    ordination,
    partitioned,
    processes,
    small_calls,
    sparse,
    support,
    sweep,
    trees,
    wide,
)
from benchmarks.harness import CASES, measure_contender, run_case

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time Klados against its peers.")
parser.add_argument("patterns", nargs="*", help="regular expressions for the cases to run; all by default")
parser.add_argument("--list", action="store_true", help="list the case names and exit")
parser.add_argument("--timeout", dest="timeout", type=float, default=120, help="timeout for each peer, in seconds")
parser.add_argument("--rounds", type=int, default=1, help="the number of turns of each contender; the best counts")
parser.add_argument("--measure", help=argparse.SUPPRESS)

if __name__ == "__main__":
    options = parser.parse_args()
    selected_cases = [
        case for name, case in CASES.items() if any(re.search(pattern, name) for pattern in options.patterns or [""])
    ]
    if options.measure:
        print(json.dumps(measure_contender(CASES[options.patterns[0]], options.measure)))
    elif options.list:
        print("\n".join(case.name for case in selected_cases))
    else:
        print("| case | Klados | peak MiB | fastest peer | ratio | target | notes |\n" + "| --- " * 7 + "|")
        for case in selected_cases:
            print(f"| {' | '.join(run_case(case, options.timeout, options.rounds))} |", flush=True)
