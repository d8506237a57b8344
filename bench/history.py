"""Times warm queries with the history and without it.

python -m bench.history --scale 2
"""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

from bench.engines import Llap
from bench.workload import ROOT, Workload

SIZES = (0, 1000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/llap")
    parser.add_argument("--scale", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=3, help="how often each daemon is started")
    parser.add_argument("--runs", type=int, default=5, help="timed passes over the queries in each round")
    options = parser.parse_args()

    workload = Workload("tpcds", options.scale)
    suites = {"TPC-DS": list(workload.queries().values()), "SELECT 1": ["SELECT 1"] * 1000}
    # Records are written in batches, which only the mean of a whole pass shows.
    means: dict[tuple[str, int], list[float]] = defaultdict(list)
    for size in SIZES * options.rounds:
        settings = [f"llap.history.size={size}", "hive.query.results.cache.enabled=false"]
        engine = Llap(workload, options.binary, "orc", settings, timeout=60)
        engine.load()
        with engine.running():
            for name, queries in suites.items():
                passes = [[engine.run(sql)[0] for sql in queries] for _ in range(options.runs + 1)]
                means[name, size] += map(statistics.mean, passes[1:])
    for name in suites:
        without, kept = (statistics.median(means[name, size]) * 1000 for size in SIZES)
        print(f"{name}: {without:.3f} ms without a history, {kept:.3f} ms with ({kept / without - 1:+.1%})")


if __name__ == "__main__":
    main()
