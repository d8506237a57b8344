"""The workload in Delta tables, and a table with a long log."""

import json
import tempfile
import time
from pathlib import Path

from bench.daemon import Daemon
from bench.engines import Llap
from bench.hiveserver2 import Connection
from bench.workload import Table, Workload

QUERIES = 200


class LlapOnDelta(Llap):
    def __init__(self, workload: Workload, binary: Path, settings: list[str], timeout: int):
        super().__init__(workload, binary, "delta", settings, timeout)

    def _load_statements(self, table: Table, text: Path) -> list[str]:
        statements = super()._load_statements(table, text)
        return [statement.replace("STORED AS delta", "STORED BY DELTA") for statement in statements]


def time_after_commit(binary: Path, arguments: list[str], commits: int) -> float:
    """The median milliseconds of a query that finds one new entry, in a log that began with `commits`."""
    with tempfile.TemporaryDirectory() as scratch, Daemon(binary, Path(scratch, "data"), arguments) as daemon:
        connection, table = Connection(daemon.port), Path(scratch, "table")
        connection.execute(f"CREATE TABLE t STORED BY DELTA LOCATION '{table}' AS SELECT 1 AS n")

        def commit(version: int) -> None:
            action = {"txn": {"appId": "writer", "version": version}}
            (table / f"_delta_log/{version:020}.json").write_text(json.dumps(action))

        for version in range(1, commits):
            commit(version)
        seconds = []
        for version in range(commits, commits + QUERIES):
            commit(version)
            started = time.perf_counter()
            connection.execute("SELECT sum(n) FROM t")
            seconds.append(time.perf_counter() - started)
        connection.close()
    return sorted(seconds)[QUERIES // 2] * 1000
