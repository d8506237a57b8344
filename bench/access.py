"""Times TPC-DS without authorization and with it, and a row filter beside the same WHERE.

    python -m bench.access

The daemons take turns at each query, since whole runs differ by more than they do.
"""

import argparse
import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from bench.daemon import Daemon, hiveconf
from bench.engines import NO_REUSE, Llap
from bench.hiveserver2 import Connection
from bench.merge import numbers
from bench.workload import ROOT, Workload

TPCDS_RUNS, FILTER_RUNS = 21, 300
CONDITION = "branch < 500"
QUERY = "SELECT kind, count(*), sum(balance) FROM account {} GROUP BY kind ORDER BY kind"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/llap")
    parser.add_argument("--scale", type=float, default=2)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the table with the row filter")
    options = parser.parse_args()
    measure_tpcds(options)
    measure_row_filter(options)


def take_turns(cases: dict[str, tuple[Connection, str]], runs: int) -> dict[str, float]:
    """The median seconds of each case."""
    seconds: dict[str, list[float]] = {name: [] for name in cases}
    for run in range(runs):
        sizes = set()
        for name, (connection, sql) in list(cases.items())[:: -1 if run % 2 else 1]:
            started = time.perf_counter()
            result = connection.execute(sql)
            seconds[name].append(time.perf_counter() - started)
            sizes.add(len(result.rows()))
        if len(sizes) > 1:
            raise SystemExit(f"The answers differ: {sql}")
    return {name: statistics.median(times) for name, times in seconds.items()}


def measure_tpcds(options: argparse.Namespace) -> None:
    workload = Workload("tpcds", options.scale)
    with contextlib.ExitStack() as stack:
        connections = {}
        for is_on in ("false", "true"):
            llap = Llap(workload, options.binary, "orc", [], timeout=60)
            llap.directory = workload.directory / f"llap-authorization-{is_on}"
            llap.load()
            arguments = hiveconf([*NO_REUSE, f"hive.security.authorization.enabled={is_on}"])
            daemon = stack.enter_context(Daemon(options.binary, llap.directory / "data", arguments))
            connections[is_on] = stack.enter_context(contextlib.closing(Connection(daemon.port)))
        medians = [
            take_turns({name: (connection, sql) for name, connection in connections.items()}, TPCDS_RUNS)
            for sql in workload.queries().values()
        ]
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

        if len({str(connections[name].execute(sql).rows()) for name, sql in cases.items()}) > 1:
            raise SystemExit("The row filter gives other rows than the WHERE")
        medians = take_turns({name: (connections[name], sql) for name, sql in cases.items()}, FILTER_RUNS)
    for name, seconds in medians.items():
        print(f"{name}: {seconds * 1000:.3f} ms")


if __name__ == "__main__":
    main()
