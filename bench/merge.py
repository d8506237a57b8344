"""Times a MERGE of 100,000 rows into 10 million, in llap and in a HiveServer2 that is running.

    python -m bench.merge --hive-port 20000

Each engine builds its own tables from the same statements, and both must end with the same totals. A
tenth of the source's rows are new, a tenth delete a row and the rest update one, all over the table.
"""

import argparse
import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from bench.answers import Row
from bench.daemon import Daemon, hiveconf
from bench.engines import NO_REUSE
from bench.hiveserver2 import Connection
from bench.workload import ROOT

DATABASE = "bench_merge"
SOURCE_SHARE = 100
MERGE = """MERGE INTO account t USING change_{run} s ON t.id = s.id
    WHEN MATCHED AND s.is_closed THEN DELETE
    WHEN MATCHED THEN UPDATE SET balance = t.balance + s.amount, note = s.note
    WHEN NOT MATCHED THEN INSERT VALUES (s.id, 0, s.amount, s.note)"""
TOTALS = "SELECT count(*), sum(id), sum(balance), sum(length(note)) FROM account"


def numbers(count: int) -> str:
    """A relation whose column `n` counts from 0. `count` is a multiple of 100."""
    return f"""(SELECT high * 100 + low AS n
        FROM (SELECT posexplode(split(space({count // 100 - 1}), ' ')) AS (high, blank)) a
        LATERAL VIEW posexplode(split(space(99), ' ')) b AS low, gap) numbers"""


def measure(connection: Connection, rows: int, runs: int) -> tuple[list[float], list[Row]]:
    """The seconds of each run, and the table's totals after the last."""
    run = connection.execute
    run(f"DROP DATABASE IF EXISTS {DATABASE} CASCADE")
    run(f"CREATE DATABASE {DATABASE}")
    run(f"USE {DATABASE}")
    run("""CREATE TRANSACTIONAL TABLE account (id bigint, branch int, balance decimal(12,2), note string)
        STORED AS ORC""")
    run(f"""INSERT INTO account
        SELECT n, n % 1000, n % 9973 / 4, concat('opened ', n % 5000) FROM {numbers(rows)}""")
    seconds = []
    for number in range(runs):
        run(f"""CREATE TABLE change_{number} STORED AS ORC AS
            SELECT CAST(n * {SOURCE_SHARE} + {number} + IF(n % 10 = 0, {rows}, 0) AS bigint) AS id,
                n % 10 = 1 AS is_closed, CAST(n % 500 AS decimal(12,2)) AS amount, concat('paid ', n) AS note
            FROM {numbers(rows // SOURCE_SHARE)}""")
        started = time.perf_counter()
        run(MERGE.format(run=number))
        seconds.append(time.perf_counter() - started)
    totals = run(TOTALS).rows()
    run("USE default")
    run(f"DROP DATABASE {DATABASE} CASCADE")
    return seconds, totals


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/llap")
    parser.add_argument("--hive-port", type=int, help="of `tools/peers/peer hive` or `peer llap`")
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the target; a multiple of 10,000")
    parser.add_argument("--runs", type=int, default=3, help="the first finds the cache empty")
    options = parser.parse_args()

    results = {}
    arguments = hiveconf(NO_REUSE)
    with (
        tempfile.TemporaryDirectory() as directory,
        Daemon(options.binary, Path(directory) / "data", arguments) as daemon,
        contextlib.closing(Connection(daemon.port)) as connection,
    ):
        results["llap"] = measure(connection, options.rows, options.runs)
    if options.hive_port:
        with contextlib.closing(Connection(options.hive_port, sasl=True)) as connection:
            results["hive"] = measure(connection, options.rows, options.runs)

    for name, (seconds, _) in results.items():
        print(f"{name}: {', '.join(f'{run:.3f} s' for run in seconds)}")
    if options.hive_port:
        (ours, our_totals), (theirs, their_totals) = results.values()
        if our_totals != their_totals:
            raise SystemExit(f"The tables differ: {our_totals} and {their_totals}")
        print(f"llap is {statistics.median(theirs) / statistics.median(ours):.1f}x as fast, by the medians")


if __name__ == "__main__":
    main()
