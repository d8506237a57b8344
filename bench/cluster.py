"""Measures a cluster on TPC-DS, with local mode off. The tests use `Cluster` too.

    python -m bench.cluster speed --scale 10
    python -m bench.cluster costs --scale 10 --runs 3
    python -m bench.cluster affinity --scale 10

`speed` times two one-core daemons and one two-core daemon. The coordinator has no core of its own, and
shares both with the daemons. `costs` does so for one stage, one scan, one exchange and one write.
`affinity` counts the hits of three daemons whose caches each hold half of the working set, and the splits
that move to a fourth.
"""

import argparse
import contextlib
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

from bench.answers import Row, difference
from bench.daemon import Daemon, hiveconf
from bench.engines import NO_REUSE, Llap
from bench.hiveserver2 import Connection
from bench.workload import ROOT, Workload

TIMEOUT_SECONDS = 600
COSTS = {
    "stage": "SELECT sum(ss_quantity) FROM store_sales WHERE ss_ticket_number < 0",
    "scan": "SELECT sum(ss_quantity * ss_sales_price) FROM store_sales",
    "hash": """SELECT max(n) FROM (SELECT sum(ss_quantity) AS n FROM store_sales
        GROUP BY ss_ticket_number, ss_item_sk) lines""",
    "write": "INSERT OVERWRITE DIRECTORY 'file:{}/written' STORED AS ORC SELECT * FROM store_returns",
}


class Member:
    """A daemon of a cluster. It keeps its port, and so its slot, when it is started again."""

    def __init__(self, command: Sequence[str]):
        self.command, self.port = command, 0
        self.start()

    def start(self) -> None:
        command = [*self.command, *hiveconf([f"hive.llap.daemon.rpc.port={self.port}"])]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        match = re.search(r"(\S+):(\d+)$", self.process.stdout.readline())
        if not match:
            raise RuntimeError(f"a daemon ended with status {self.process.wait()}")
        self.host, self.port = match[1].replace("127.0.0.1", "localhost"), int(match[2])

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        assert self.process.stdout
        self.process.stdout.close()


class Cluster:
    """Daemons on loopback, and any number of coordinators. All get the `settings`."""

    def __init__(self, binary: Path, directory: Path, settings: Sequence[str] = ()):
        self.binary, self.directory = binary, directory
        self.daemons: list[Member] = []
        self._exits = contextlib.ExitStack()
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "secret").write_text(secrets.token_hex(32))
        settings = [f"llap.cluster.secret.file={directory / 'secret'}", *settings]
        self._arguments = ["--name", "local", *hiveconf(settings)]

    def add_daemon(self, arguments: Sequence[str] = (), wrapper: Sequence[str] = ()) -> Member:
        data_dir = self.directory / f"daemon-{len(self.daemons)}"
        command = [*wrapper, str(self.binary), "serve", "--role", "daemon", "--data-dir", str(data_dir)]
        self.daemons.append(Member([*command, *self._arguments, *arguments]))
        self._exits.callback(self.daemons[-1].kill)
        return self.daemons[-1]

    def coordinator(self, data_dir: Path, arguments: Sequence[str] = ()) -> Daemon:
        hosts = ",".join(f"{daemon.host}:{daemon.port}" for daemon in self.daemons)
        own = ["--role", "coordinator", *hiveconf([f"hive.llap.daemon.service.hosts={hosts}"])]
        return self._exits.enter_context(Daemon(self.binary, data_dir, [*own, *self._arguments, *arguments]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()


def measure(connection: Connection, queries: dict[str, str], runs: int) -> dict[str, tuple[float, list[Row]]]:
    """Each query's best time after one run that fills the caches, and its rows."""
    results = {}
    for name, sql in queries.items():
        rows, seconds = connection.execute(sql).rows(), []
        for _ in range(runs):
            started = time.perf_counter()
            connection.execute(sql)
            seconds.append(time.perf_counter() - started)
        results[name] = min(seconds), rows
    return results


def speed(options: argparse.Namespace, data_dir: Path, queries: dict[str, str], cluster: Cluster) -> bool:
    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)
    with cluster:
        for core in cores:
            cluster.add_daemon(["--memory", options.memory], ["taskset", "-c", str(core)])
        with connect(cluster.coordinator(data_dir)) as connection:
            staged = measure(connection, queries, options.runs)
    with Daemon(options.binary, data_dir, hiveconf(NO_REUSE)) as daemon, connect(daemon) as connection:
        alone = measure(connection, queries, options.runs)
        problems = {
            name: difference(sql, staged[name][1], alone[name][1], lambda sql: connection.execute(sql).rows())
            for name, sql in queries.items()
        }

    print("query  one daemon  two daemons")
    for name in queries:
        print(
            f"{name:6} {alone[name][0] * 1e3:7.1f} ms {staged[name][0] * 1e3:9.1f} ms {problems[name] or ''}"
        )
    one, two = (sum(seconds for seconds, _ in results.values()) for results in (alone, staged))
    print(f"total  {one:8.2f} s {two:10.2f} s  {two / one:.2f}x")
    return not any(problems.values())


def hit_rate(connection: Connection, queries: Iterable[str]) -> float:
    plans = " ".join(str(connection.execute(f"EXPLAIN ANALYZE {sql}").rows()) for sql in queries)
    counts = [
        (int(hits), int(misses)) for hits, misses in re.findall(r"Cache: (\d+) hits, (\d+) misses", plans)
    ]
    return sum(hits for hits, _ in counts) / sum(map(sum, counts))


def affinity(options: argparse.Namespace, data_dir: Path, queries: dict[str, str], cluster: Cluster) -> bool:
    with Daemon(options.binary, data_dir, hiveconf(NO_REUSE)) as daemon, connect(daemon) as connection:
        hit_rate(connection, queries.values())
        [(used,)] = connection.execute("SELECT sum(cache_used_bytes) FROM sys.daemons").rows()
    working_set = int(str(used))
    # One column of each large table, so that its chunks count the splits.
    scans = [f"SELECT sum({table[0]}s_quantity) FROM {table}_sales" for table in ("store", "catalog", "web")]
    with cluster:
        for _ in range(4):
            cache = hiveconf([f"hive.llap.io.memory.size={working_set // 2}"])
            cluster.add_daemon(["--memory", options.memory, *cache])
        cluster.daemons[3].kill()
        with connect(cluster.coordinator(data_dir)) as connection:
            hit_rate(connection, queries.values())
            warm = hit_rate(connection, queries.values())
            hit_rate(connection, scans)
            cluster.daemons[3].start()
            while "Stage 1: 4 tasks" not in str(connection.execute(f"EXPLAIN {scans[0]}").rows()):
                time.sleep(0.1)
            moved = 1 - hit_rate(connection, scans)
    print(f"working set  {working_set >> 20} MiB, and half of that in each of three daemons")
    print(f"warm hits    {warm:.1%} (target: 98%)")
    print(f"moved        {moved:.1%} of the splits to a fourth daemon (target: about 25%)")
    return True


def connect(daemon: Daemon) -> contextlib.closing[Connection]:
    return contextlib.closing(Connection(daemon.port, TIMEOUT_SECONDS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=["speed", "costs", "affinity"], nargs="?", default="speed")
    parser.add_argument(
        "--binary", type=Path, default=os.environ.get("LLAP_BINARY") or ROOT / "target/release/llap"
    )
    parser.add_argument("--scale", type=float, default=10)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--every", type=int, default=1, help="take only every n-th query")
    parser.add_argument("--memory", default="3g", help="of each daemon of the cluster")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for the cluster")
    options = parser.parse_args()
    workload = Workload("tpcds", options.scale)
    queries = dict(list(workload.queries().items())[:: options.every])
    llap = Llap(workload, options.binary, "orc", [], TIMEOUT_SECONDS)
    llap.load()
    settings = [*NO_REUSE, "hive.exec.mode.local.auto=false", *options.set]
    with tempfile.TemporaryDirectory() as directory:
        if options.target == "costs":
            queries = {name: sql.format(directory) for name, sql in COSTS.items()}
        run = affinity if options.target == "affinity" else speed
        is_right = run(
            options, llap.directory / "data", queries, Cluster(options.binary, Path(directory), settings)
        )
    sys.exit(not is_right)


if __name__ == "__main__":
    main()
