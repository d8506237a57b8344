"""Times TPC-DS without authorization and with it, and a row filter beside the same WHERE.

    python -m bench.access

The daemons take turns at each query, since whole runs differ by more than they do.
"""

import argparse
import contextlib
import functools
import operator
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.answers import Row, difference
from bench.daemon import Daemon, hiveconf
from bench.engines import NO_REUSE, Llap
from bench.hiveserver2 import Connection
from bench.merge import numbers
from bench.workload import ROOT, Workload

TPCDS_RUNS = 21
CONDITION = "branch < 500"
QUERY = "SELECT kind, count(*), sum(balance) FROM account {} GROUP BY kind ORDER BY kind"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/llap")
    parser.add_argument("--scale", type=float, default=2)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the table with the row filter")
    parser.add_argument("--runs", type=int, default=300, help="of the queries of that table")
    options = parser.parse_args()
    measure_tpcds(options)
    measure_row_filter(options)


def take_turns(
    cases: dict[str, tuple[Connection, str]], runs: int, differ: Callable[[list[Row], list[Row]], object]
) -> dict[str, float]:
    """The median seconds of each case."""
    seconds: dict[str, list[float]] = {name: [] for name in cases}
    for run in range(runs):
        answers = []
        for name, (connection, sql) in list(cases.items())[:: -1 if run % 2 else 1]:
            started = time.perf_counter()
            result = connection.execute(sql)
            seconds[name].append(time.perf_counter() - started)
            answers.append(result.rows())
        if any(differ(answer, answers[0]) for answer in answers[1:]):
            raise SystemExit(f"The answers differ: {sql}")
    return {name: statistics.median(times) for name, times in seconds.items()}


def differs(connection: Connection, sql: str, rows: list[Row], expected: list[Row]) -> bool:
    return bool(difference(sql, rows, expected, lambda sql: connection.execute(sql).rows()))


def measure_tpcds(options: argparse.Namespace) -> None:
    workload = Workload("tpcds", options.scale)
    with contextlib.ExitStack() as stack:
        connections = {}
        for is_on in ("false", "true"):
            settings = [f"hive.security.authorization.enabled={is_on}"]
            llap = Llap(workload, options.binary, "orc", settings, timeout=60)
            llap.directory = workload.directory / f"llap-authorization-{is_on}"
            llap.load()
            daemon = stack.enter_context(Daemon(options.binary, llap.directory / "data", llap.arguments))
            connections[is_on] = stack.enter_context(contextlib.closing(Connection(daemon.port)))
        medians = []
        for sql in workload.queries().values():
            cases = {name: (connection, sql) for name, connection in connections.items()}
            differ = functools.partial(differs, connections["false"], sql)
            medians.append(take_turns(cases, TPCDS_RUNS, differ))
    off, on = (sum(seconds[name] for seconds in medians) for name in connections)
    print(f"TPC-DS: {off:.3f} s without authorization, {on:.3f} s with it ({on / off - 1:+.1%})")


def measure_row_filter(options: argparse.Namespace) -> None:
    with_where = QUERY.format(f"WHERE {CONDITION}")
    cases = {"no authorization": with_where, "WHERE": with_where, "row filter": QUERY.format("")}
    with contextlib.ExitStack() as stack:
        connections = {}
        for name in cases:
            settings = [*NO_REUSE, f"hive.security.authorization.enabled={name != 'no authorization'}"]
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "data"
            with (
                Daemon(options.binary, directory) as daemon,
                contextlib.closing(Connection(daemon.port)) as loader,
            ):
                ((user,),) = loader.execute("SELECT current_user()").rows()
                loader.execute(f"""CREATE TABLE account STORED AS ORC AS
                    SELECT n % 1000 AS branch, n % 7 AS kind, n % 9973 AS balance
                    FROM {numbers(options.rows)}""")
            settings.append(f"hive.users.in.admin.role={user}")
            arguments = hiveconf(settings)
            daemon = stack.enter_context(Daemon(options.binary, directory, arguments))
            connections[name] = stack.enter_context(contextlib.closing(Connection(daemon.port)))
        create = f"CREATE ROW FILTER half ON account TO PUBLIC USING ({CONDITION})"
        for sql in ("SET ROLE ADMIN", create, "SET ROLE NONE"):
            connections["row filter"].execute(sql)

        turns = {name: (connections[name], sql) for name, sql in cases.items()}
        medians = take_turns(turns, options.runs, operator.ne)
    for name, seconds in medians.items():
        print(f"{name}: {seconds * 1000:.3f} ms")


if __name__ == "__main__":
    main()
