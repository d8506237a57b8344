"""Times queries without authorization, with it, and with a row filter in place of their WHERE.

    python -m bench.access

For the whole of TPC-DS, pass `--hiveconf hive.security.authorization.enabled=true` to `python -m bench`.
"""

import argparse
import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from bench.daemon import Daemon, hiveconf
from bench.engines import NO_REUSE
from bench.hiveserver2 import Connection
from bench.merge import numbers
from bench.workload import ROOT

CONDITION = "branch < 500"
QUERY = "SELECT kind, count(*), sum(balance) FROM account {} GROUP BY kind ORDER BY kind"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/llap")
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=300)
    options = parser.parse_args()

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

        seconds: dict[str, list[float]] = {name: [] for name in cases}
        for _ in range(options.runs):
            answers = []
            for name, sql in cases.items():
                started = time.perf_counter()
                result = connections[name].execute(sql)
                seconds[name].append(time.perf_counter() - started)
                answers.append(result.rows())
            if any(answer != answers[0] for answer in answers):
                raise SystemExit(f"The answers differ: {answers}")
    for name, times in seconds.items():
        print(f"{name}: {statistics.median(times) * 1000:.3f} ms")


if __name__ == "__main__":
    main()
