"""Times what materialized views add to planning, and what an incremental rebuild saves.

    python -m bench.views

A hundred views must add under 1 ms to a query of their table. After an insert of 1% more rows into one
source or into both, a rebuild must take under a tenth of the time of a full one.
"""

import argparse
import contextlib
import itertools
import re
import statistics
import tempfile
import time
from pathlib import Path

from bench.daemon import Daemon, hiveconf
from bench.engines import NO_REUSE
from bench.hiveserver2 import Connection
from bench.merge import numbers
from bench.workload import ROOT

VIEWS = 100
LINES_PER_ORDER = 4
JOIN = "FROM line JOIN orders ON line.order_id = orders.id"
REBUILT = {
    "aggregate": f"""SELECT region, day, sum(qty * price) AS total, count(*) AS n, max(price) AS dearest
        {JOIN} GROUP BY region, day""",
    "join": f"SELECT order_id, item, qty, price, customer, day {JOIN}",
}
KEYS = [f"k{number}" for number in range(10)]
QUERIES = {
    "few views fit": "SELECT k0, k1, k2, sum(x) FROM wide GROUP BY k0, k1, k2",
    "all views fit": "SELECT sum(x), count(*) FROM wide",
    "all come close": "SELECT max(x) FROM wide",
    "another table": "SELECT count(*) FROM orders",
}


def insert(connection: Connection, table: str, first: int, count: int) -> None:
    values = {
        "line": f"n DIV {LINES_PER_ORDER}, pmod(hash(n) * 31, 20011), n % 50, n % 9973 / 4",
        "orders": "n, pmod(hash(n) * 17, 100003), concat('region ', n % 5), n % 365",
    }
    rows = f"(SELECT n + {first} AS n FROM {numbers(count)}) shifted"
    connection.execute(f"INSERT INTO {table} SELECT {values[table]} FROM {rows}")


def rebuild_seconds(connection: Connection, view: str, kind: str) -> float:
    connection.execute(f"SET hive.materializedview.rebuild.incremental={kind == 'Incremental'}")
    statement = f"ALTER MATERIALIZED VIEW {view} REBUILD"
    if kind not in str(connection.execute(f"EXPLAIN {statement}").rows()[-1][0]):
        raise SystemExit(f"The rebuild of {view} is not {kind.lower()}")
    started = time.perf_counter()
    connection.execute(statement)
    return time.perf_counter() - started


def measure_rebuilds(connection: Connection, lines: int, runs: int) -> None:
    run, sizes = connection.execute, {"line": lines, "orders": lines // LINES_PER_ORDER}
    options = "STORED AS ORC TBLPROPERTIES ('no_auto_compaction' = 'true')"
    run(f"CREATE TRANSACTIONAL TABLE line (order_id bigint, item int, qty int, price decimal(9,2)) {options}")
    run(f"CREATE TRANSACTIONAL TABLE orders (id bigint, customer int, region string, day int) {options}")
    for table, size in sizes.items():
        insert(connection, table, 0, size)
    for (name, query), kind in itertools.product(REBUILT.items(), ("Incremental", "Full")):
        run(f"CREATE MATERIALIZED VIEW {name}_{kind} AS {query}")

    ends = dict(sizes)
    for changed in (["line", "orders"], ["line"]):
        seconds: dict[tuple[str, str], list[float]] = {}
        for _ in range(runs):
            for table in changed:
                # Lines that come alone belong to orders that are there.
                insert(connection, table, ends[table] if len(changed) > 1 else 0, sizes[table] // 100)
                ends[table] += sizes[table] // 100
            # The first of each pair reads the new rows from their files, and the second finds them cached.
            for name, kind in itertools.product(REBUILT, ("Incremental", "Full")):
                seconds.setdefault((name, kind), []).append(
                    rebuild_seconds(connection, f"{name}_{kind}", kind)
                )
        for name in REBUILT:
            part, full = (statistics.median(seconds[name, kind]) for kind in ("Incremental", "Full"))
            times = f"{part * 1e3:.0f} ms, and {full * 1e3:.0f} ms in full: {part / full:.1%}"
            print(f"{name} view, 1% more in {' and '.join(changed)}: {times}")
    for name in REBUILT:
        totals = [
            run(f"SELECT count(*), sum(hash(*)) FROM {name}_{kind}").rows()
            for kind in ("Incremental", "Full")
        ]
        if totals[0] != totals[1]:
            raise SystemExit(f"The {name} views differ: {totals}")


def planning_milliseconds(connection: Connection, query: str) -> float:
    plans = (str(connection.execute(f"EXPLAIN ANALYZE {query}").rows()) for _ in range(101))
    return statistics.median(float(re.findall(r"Planning: ([\d.]+) ms", plan)[0]) for plan in plans)


def measure_planning(connection: Connection) -> None:
    run = connection.execute
    run(f"CREATE TRANSACTIONAL TABLE wide ({' int, '.join(KEYS)} int, x int) STORED AS ORC")
    keys = ", ".join(f"n % {size}" for size in range(2, 2 + len(KEYS)))
    run(f"INSERT INTO wide SELECT {keys}, n FROM {numbers(100_000)}")
    before = {name: planning_milliseconds(connection, query) for name, query in QUERIES.items()}
    for number, group in enumerate(itertools.islice(itertools.combinations(KEYS, 3), VIEWS)):
        keys = ", ".join(group)
        query = f"SELECT {keys}, sum(x) AS total, count(*) AS n FROM wide GROUP BY {keys}"
        run(f"CREATE MATERIALIZED VIEW v{number} AS {query}")
    for name, query in QUERIES.items():
        added = planning_milliseconds(connection, query) - before[name]
        print(f"planning, {name}: {before[name]:.2f} ms, and {added:+.2f} ms with {VIEWS} views")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/llap")
    parser.add_argument(
        "--rows", type=int, default=20_000_000, help="of the larger source; a multiple of 40,000"
    )
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    arguments = hiveconf(NO_REUSE)
    with (
        tempfile.TemporaryDirectory() as directory,
        Daemon(options.binary, Path(directory) / "data", arguments) as daemon,
        contextlib.closing(Connection(daemon.port)) as connection,
    ):
        measure_rebuilds(connection, options.rows, options.runs)
        measure_planning(connection)


if __name__ == "__main__":
    main()
