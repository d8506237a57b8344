"""Times a benchmark's queries when their results are kept, beside SELECT 1.

python -m bench.reuse --scale 2
"""

import argparse
import statistics
from pathlib import Path

from bench.engines import Llap
from bench.workload import ROOT, Workload

RUNS = 21


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/llap")
    parser.add_argument("--scale", type=float, default=2)
    options = parser.parse_args()

    workload = Workload("tpcds", options.scale)
    engine = Llap(workload, options.binary, "orc", ["hive.query.results.cache.enabled=true"], timeout=60)
    engine.load()
    with engine.running():

        def milliseconds(sql: str) -> float:
            runs = [engine.run(sql) for _ in range(RUNS)]
            if any(rows != runs[0][1] for _, rows in runs):
                raise SystemExit(f"The answers differ: {sql}")
            return statistics.median(seconds for seconds, _ in runs[1:]) * 1000

        times = sorted(map(milliseconds, workload.queries().values()))
        simple = milliseconds("SELECT count(DISTINCT ss_item_sk) FROM store_sales")
        print(f"SELECT 1: {milliseconds('SELECT 1'):.2f} ms")
        print(f"A kept count of distinct values: {simple:.2f} ms")
        print(f"TPC-DS, kept: median {statistics.median(times):.2f} ms, slowest {times[-1]:.2f} ms")


if __name__ == "__main__":
    main()
