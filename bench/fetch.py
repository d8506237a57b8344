"""Times large results on their way to a client, beside Hive reading the same files.

    python -m bench.fetch [--hive-port PORT]

pandas gets its rows from llap over Flight SQL, and from Hive through PyHive. JDBC uses Hive's own driver
against both. Hive and JDBC read a smaller table, since they take minutes for the large one, so rates are
compared. `--hive-rows 10000000` makes the tables equal.
"""

import argparse
import contextlib
import re
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas
from adbc_driver_flightsql import dbapi
from pyhive import hive

from bench.daemon import Daemon
from bench.engines import peak_memory
from bench.peers import PEER, run_peer
from bench.workload import ROOT

COLUMNS = "id bigint, item int, price double, store string, note string, day date"
RUNS = 3
MEBIBYTE = 1 << 20
# Where `peer hive` listens.
PEER_PORT = 20000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/llap")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--hive-rows", type=int, default=1_000_000)
    parser.add_argument(
        "--hive-port", type=int, help="of a Hive that runs on this machine; by default one is started"
    )
    parser.add_argument("--only", choices=["pandas", "jdbc"])
    options = parser.parse_args()

    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        with Daemon(options.binary, directory / "data") as writer:
            fill(writer.port, "small", options.hive_rows)
            if options.only != "jdbc":
                fill(writer.port, "large", options.rows)
        hive_port = options.hive_port or stack.enter_context(start_hive(directory / "hive"))
        table = stack.enter_context(in_hive(hive_port, directory / "data/warehouse/small"))
        # A new process, so that its peak is that of the reads.
        arguments = ["--hiveconf=hive.query.results.cache.enabled=false"]
        if options.only != "jdbc":
            arguments += ["--flight-port", "0"]
        daemon = stack.enter_context(Daemon(options.binary, directory / "data", arguments))
        if options.only != "jdbc":
            compare_pandas(daemon, hive_port, table)
        if options.only != "pandas":
            compare_jdbc(daemon, hive_port, table)


def compare_pandas(daemon: Daemon, hive_port: int, table: str) -> None:
    with (
        dbapi.connect(daemon.read_flight_url(), autocommit=True) as connection,
        connection.cursor() as cursor,
    ):

        def over_flight(name: str = "large") -> Any:
            cursor.execute(f"SELECT * FROM {name}")
            return cursor.fetch_arrow_table().to_pandas(date_as_object=False)

        def over_pyhive() -> Any:
            with contextlib.closing(hive.connect("localhost", hive_port, username="hive")) as theirs:
                rows = theirs.cursor(arraysize=10_000)
                rows.execute(f"SELECT * FROM {table}")
                return pandas.DataFrame(
                    rows.fetchall(), columns=[it[0].split(".")[-1] for it in rows.description]
                )

        cursor.execute(
            "SELECT count(DISTINCT item), max(id), max(price), max(store), max(note), max(day) FROM large"
        )
        cursor.fetchall()
        # Loading took memory that has been given back.
        Path(f"/proc/{daemon.process.pid}/clear_refs").write_text("5")
        cached = peak_memory(daemon.process.pid)
        ours, result = best_rate(over_flight, RUNS)
        peak = peak_memory(daemon.process.pid)
        theirs, expected = best_rate(over_pyhive, 2)
        if sorted(over_flight("small").iloc[:, 0]) != sorted(expected.iloc[:, 0]):
            raise SystemExit("llap and Hive gave different rows")
    print(f"pandas, llap over Flight SQL: {len(result):,} rows in {len(result) / ours:.2f} s")
    print(f"pandas, Hive through PyHive:  {len(expected):,} rows in {len(expected) / theirs:.2f} s")
    print(f"Rows a second: {ours / theirs:.1f}x")
    print(
        f"llap's memory: {cached // MEBIBYTE} MiB with the table cached, {peak // MEBIBYTE} MiB at its peak"
    )


def best_rate(fetch: Callable[[], Any], runs: int) -> tuple[float, Any]:
    """Rows a second, and the rows."""
    rates, frame = [], None
    for _ in range(runs):
        del frame
        started = time.perf_counter()
        frame = fetch()
        rates.append(len(frame) / (time.perf_counter() - started))
    return max(rates), frame


def compare_jdbc(daemon: Daemon, hive_port: int, table: str) -> None:
    ours, digest = time_jdbc(daemon.url, "small")
    theirs, expected = time_jdbc(f"jdbc:hive2://localhost:{hive_port}/default", table)
    if digest != expected:
        raise SystemExit("llap and Hive gave different rows")
    print(f"JDBC, {int(digest[0]):,} rows: llap {ours:.2f} s, Hive {theirs:.2f} s, {theirs / ours:.1f}x")


def time_jdbc(url: str, table: str) -> tuple[float, tuple[str, str]]:
    """The best time, and the count and checksum of the rows."""
    # The last of two such flags counts, and an application's JVM has its optimizing compiler.
    java = ["-XX:TieredStopAtLevel=4", str(Path(__file__).with_name("FetchTimer.java"))]
    command = [str(PEER), "jdbc", "4.0.1", *java, url, f"SELECT * FROM {table}", str(RUNS + 2)]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    runs = re.findall(r"^fetched (\d+) (\S+) (\S+)$", output, re.MULTILINE)
    return min(float(run[2]) for run in runs), runs[0][:2]


def fill(port: int, name: str, rows: int) -> None:
    """In files of up to a million rows."""
    with contextlib.closing(hive.connect("localhost", port)) as connection:
        cursor = connection.cursor()
        cursor.execute(f"CREATE TABLE {name} ({COLUMNS}) STORED AS ORC")
        for first in range(0, rows, 1_000_000):
            cursor.execute(f"""INSERT INTO {name}
                SELECT id, pmod(mixed, 100000), pmod(mixed, 9973) / 100, concat('store ', pmod(mixed, 500)),
                    IF(id % 20 = 0, NULL, concat('order ', hex(mixed))),
                    date_add('2020-01-01', int(pmod(mixed, 2000)))
                FROM (SELECT id, id * 2654435761 % 4294967291 AS mixed
                    FROM (SELECT {first}L + pos AS id FROM
                        (SELECT posexplode(split(space({min(rows - first, 1_000_000) - 1}), ' '))) p) i) m""")


@contextlib.contextmanager
def in_hive(port: int, files: Path) -> Iterator[str]:
    database = f"fetch_{uuid.uuid4().hex[:8]}"
    with contextlib.closing(hive.connect("localhost", port, username="hive")) as connection:
        cursor = connection.cursor()
        cursor.execute(f"CREATE DATABASE {database}")
        try:
            cursor.execute(
                f"CREATE EXTERNAL TABLE {database}.small ({COLUMNS}) STORED AS ORC LOCATION 'file:{files}'"
            )
            yield f"{database}.small"
        finally:
            cursor.execute(f"DROP DATABASE {database} CASCADE")


@contextlib.contextmanager
def start_hive(directory: Path) -> Iterator[int]:
    with run_peer("hive", directory):
        yield PEER_PORT


if __name__ == "__main__":
    main()
