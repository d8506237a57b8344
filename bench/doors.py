"""Times each kind of statement through each front door, on a small table and on a large one.

    python -m bench.doors

Every door's time includes its client. The shell's includes starting a process and a session.
"""

import argparse
import contextlib
import functools
import json
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from pathlib import Path

from adbc_driver_flightsql import dbapi
from pyhive import hive

from bench.daemon import Daemon, hiveconf
from bench.engines import NO_REUSE
from bench.merge import numbers
from bench.workload import ROOT

Door = Callable[[str], object]

SUM = "SELECT kind, sum(price) FROM {} GROUP BY kind"
SOME = "SELECT * FROM plain WHERE id % 100 = 7"
MERGE = (
    "MERGE INTO {} t USING (" + SOME + ") s ON t.id = s.id WHEN MATCHED THEN UPDATE SET price = t.price + 1"
)
STATEMENTS = {
    "constant": "SELECT 1",
    "ORC": SUM.format("plain"),
    "ACID": SUM.format("acid"),
    "Delta": SUM.format("lake"),
    "time travel": SUM.format("lake VERSION AS OF 0"),
    "path": SUM.format("'{warehouse}/plain'"),
    "view": SUM.format("viewed"),
    "Python": "SELECT sum(halve(price)) FROM plain",
    "TRANSFORM": "SELECT count(*) FROM (SELECT TRANSFORM(id) USING 'cat' AS id FROM plain) t",
    "fetch 1%": SOME,
    "sys": "SELECT count(*) FROM sys.queries",
    "schema": "SELECT * FROM information_schema.columns",
    "DESCRIBE": "DESCRIBE FORMATTED lake",
    "changes": "SELECT count(*) FROM table_changes('lake', 0)",
    "ORC insert": f"INSERT INTO plain_log {SOME}",
    "ACID insert": f"INSERT INTO acid_log {SOME}",
    "Delta insert": f"INSERT INTO lake_log {SOME}",
    "ACID merge": MERGE.format("acid"),
    "Delta merge": MERGE.format("lake"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/llap")
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 3_000_000])
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()

    settings = [*NO_REUSE, f"llap.python.executable={sys.executable}", "llap.flight.port=0"]
    settings += ["hive.server2.transport.mode=all", "hive.server2.thrift.http.port=0"]
    arguments = hiveconf(settings)
    for rows in options.rows:
        with (
            tempfile.TemporaryDirectory() as directory,
            Daemon(options.binary, Path(directory) / "data", arguments) as daemon,
            open_doors(options.binary, daemon) as doors,
        ):
            for sql in definitions(rows):
                doors["PyHive"](sql)
            print(f"\n{f'{rows:,} rows, ms':<20}" + "".join(f"{name:>10}" for name in doors))
            for name, sql in STATEMENTS.items():
                sql = sql.format(warehouse=daemon.data_dir / "warehouse")
                times = [milliseconds(functools.partial(door, sql), options.runs) for door in doors.values()]
                print(f"{name:<20}" + "".join(f"{it:10.1f}" for it in times), flush=True)


def definitions(rows: int) -> list[str]:
    acid = "STORED AS ORC TBLPROPERTIES ('transactional'='true')"
    layouts = {"plain": "STORED AS ORC", "acid": acid, "lake": "STORED BY DELTA"}
    values = f"""SELECT n AS id, n % 50 AS kind, n * 7919 % 10007 / 100 AS price,
        concat('item ', n % 5000) AS name FROM {numbers(rows)}"""
    return [
        *(
            f"CREATE TABLE {name} {layout} AS {values}"
            for name, layout in (layouts | {"viewed": acid}).items()
        ),
        *(f"CREATE TABLE {name}_log {layout} AS {SOME}" for name, layout in layouts.items()),
        *(f"DELETE FROM {name} WHERE id % 100 = 3" for name in ("acid", "lake")),
        "CREATE MATERIALIZED VIEW totals AS SELECT kind, name, sum(price) FROM viewed GROUP BY kind, name",
        """CREATE FUNCTION halve(x double) RETURNS double LANGUAGE PYTHON PARAMETER STYLE PANDAS
            AS $$halve = lambda x: x / 2$$""",
    ]


@contextlib.contextmanager
def open_doors(binary: Path, daemon: Daemon) -> Iterator[dict[str, Door]]:
    http_port = daemon.read_port()
    with (
        contextlib.closing(hive.connect("localhost", daemon.port)) as binary_connection,
        contextlib.closing(hive.connect("localhost", http_port, scheme="http")) as http_connection,
        dbapi.connect(daemon.read_flight_url(), autocommit=True) as flight_connection,
    ):

        def over_thrift(connection: hive.Connection, sql: str) -> object:
            with connection.cursor(arraysize=10_000) as cursor:
                cursor.execute(sql)
                return cursor.description and cursor.fetchall()

        def over_flight(sql: str) -> object:
            with flight_connection.cursor() as cursor:
                cursor.execute(sql)
                return cursor.fetch_arrow_table()

        def in_console(sql: str) -> object:
            url, body = f"http://localhost:{daemon.web_port}/api/sql", json.dumps({"sql": sql}).encode()
            request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                reply = json.load(response)["results"][0]
            if reply["error"]:
                raise SystemExit(reply["error"])
            return reply

        def in_shell(sql: str) -> object:
            command = [str(binary), "sql", "-u", daemon.url, "--silent", "--outputformat=tsv2", "-e", sql]
            return subprocess.run(command, stdout=subprocess.PIPE, check=True)

        yield {
            "PyHive": functools.partial(over_thrift, binary_connection),
            "HTTP": functools.partial(over_thrift, http_connection),
            "Flight": over_flight,
            "console": in_console,
            "shell": in_shell,
        }


def milliseconds(run: Callable[[], object], runs: int) -> float:
    """The median, after one run that is not timed."""
    times = []
    for _ in range(runs + 1):
        started = time.perf_counter()
        run()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:]) * 1000


if __name__ == "__main__":
    main()
