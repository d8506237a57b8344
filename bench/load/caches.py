"""What each cache is worth: the eviction policy, the tier on disk and the object cache."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

from bench.daemon import Daemon, hiveconf
from bench.engines import NO_REUSE, DuckDb, Llap
from bench.hiveserver2 import Connection
from bench.load.options import NUMBERS, TIMEOUT_SECONDS, Options, problems_of
from bench.measure import check, measure
from bench.proxy import Proxy
from bench.remote import run_s3

FRESH = hiveconf(NO_REUSE)
ROUNDS = 10
SCANNED_TABLES = 20
STORE_DELAY_SECONDS = 0.02


def _counter(connection: Connection, tier: str, name: str) -> int:
    rows = connection.execute("SHOW CACHE").rows()
    return next(int(str(value)) for *key, value in rows if key == [tier, name])


def _random_rows(options: Options, thousands: int) -> str:
    """Columns `k`, `a` and `b`, in `thousands` times the scale thousands of rows."""
    count, key = max(1, round(thousands * options.workload.scale)), f"(x.n * {NUMBERS} + y.n)"
    source = f"(SELECT pos AS n FROM (SELECT posexplode(split(space({count - 1}), ' '))) e) x, numbers y"
    values = [f"cast(rand({seed}) * 1e9 AS bigint) AS {name}" for seed, name in enumerate("ab")]
    return f"SELECT {key} AS k, {', '.join(values)} FROM {source}"


def hot_set(options: Options) -> list[str]:
    """the hit rate of a hot set of half the cache, between scans of 5x the cache, for LRFU and LRU"""
    query = "SELECT sum(k), sum(a), sum(b) FROM {}"
    # The hot set is two tables, the cache four, and a scan twenty.
    hot, scanned = ["t0", "t1"], [f"t{2 + number}" for number in range(SCANNED_TABLES)]
    with options.daemon_with_numbers() as loader:
        with closing(Connection(loader.port)) as connection:
            for table in hot + scanned:
                connection.execute(f"CREATE TABLE {table} STORED AS ORC AS {_random_rows(options, 500)}")
            expected = {table: connection.execute(query.format(table)).rows() for table in hot}
            capacity = 4 * _counter(connection, "memory", "used_bytes") // len(hot)
        loader.stop()
        print(f"A cache of {capacity >> 10} KiB. Each of {ROUNDS} rounds scans, then reads the hot set once.")
        problems = []
        for policy, settings in {"LRFU": {}, "LRU": {"hive.llap.io.lrfu.lambda": "1"}}.items():
            arguments = [*FRESH, *hiveconf(settings | {"hive.llap.io.memory.size": str(capacity)})]
            with (
                Daemon(options.binary, loader.data_dir, arguments) as daemon,
                closing(Connection(daemon.port)) as connection,
            ):
                for table in hot * 2:
                    connection.execute(query.format(table))
                counts = {"hits": 0, "misses": 0}
                for _ in range(ROUNDS):
                    for table in scanned:
                        connection.execute(query.format(table))
                    before = {name: _counter(connection, "memory", name) for name in counts}
                    if {table: connection.execute(query.format(table)).rows() for table in hot} != expected:
                        problems.append(f"{policy}: a wrong answer")
                    for name in counts:
                        counts[name] += _counter(connection, "memory", name) - before[name]
            print(
                f"{policy:<6}{counts['hits'] / sum(counts.values()):7.1%} of {sum(counts.values())} lookups"
            )
    print("Target: over 90% for LRFU")
    return problems


def restart(options: Options) -> list[str]:
    """the first query after a restart, on S3 behind 20 ms, without and with the cache's tier on disk"""
    query = """SELECT count(*), sum(f.a), max(d.b) FROM facts f JOIN keys d ON f.k = d.k
        WHERE f.day >= 5 AND f.b > 1000"""
    problems, answers = [], []
    with (
        tempfile.TemporaryDirectory() as directory,
        run_s3(Path(directory)) as store,
        Proxy(store.port) as proxy,
        options.daemon_with_numbers(*hiveconf(store.settings())) as loader,
    ):
        with closing(Connection(loader.port)) as connection:
            connection.execute(f"CREATE DATABASE s3 LOCATION '{store.uri('/restart')}'")
            rows = _random_rows(options, 5000)
            connection.execute(f"CREATE TABLE s3.keys STORED AS PARQUET AS {rows}")
            connection.execute(f"""CREATE TABLE s3.facts PARTITIONED BY (day) STORED AS ORC
                AS SELECT k, a, b, cast(k % 50 AS int) AS day FROM ({rows}) r""")
        loader.stop()
        proxy.delay_seconds = STORE_DELAY_SECONDS
        for name, has_disk in [("no disk tier", False), ("empty disk tier", True), ("after a restart", True)]:
            settings = store.settings(proxy.port) | {"hive.llap.io.allocator.mmap": str(has_disk).lower()}
            with (
                Daemon(options.binary, loader.data_dir, [*FRESH, *hiveconf(settings)]) as daemon,
                closing(Connection(daemon.port)) as connection,
            ):
                connection.execute("USE s3")
                proxy.reset()
                started = time.perf_counter()
                answers.append(connection.execute(query).rows())
                seconds = time.perf_counter() - started
            data_bytes = sum(call.reply_bytes for call in proxy.calls if call.reads_data)
            print(f"{name:<18}{seconds:7.3f} s {len(proxy.calls):6} requests {data_bytes:12} data bytes")
    if data_bytes:
        problems.append("the first query after a restart read data from the store")
    if any(answer != answers[0] for answer in answers):
        problems.append("the answers differ")
    print("Target: no data bytes after a restart")
    return problems


def objects(options: Options) -> list[str]:
    """warm TPC-DS with the object cache off, as in the headline, and on"""
    queries, measurements = options.queries(), {}
    for value in ("false", "true"):
        setting = f"hive.llap.object.cache.enabled={value}"
        llap = Llap(options.workload, options.binary, "orc", [setting], TIMEOUT_SECONDS)
        measurements[setting] = measure(llap, queries, 3)
    check(list(measurements.values()), queries, DuckDb(options.workload))
    right = [
        name for name in queries if not any(each.queries[name].problem for each in measurements.values())
    ]
    for setting, each in measurements.items():
        seconds = sum(sorted(each.queries[name].seconds[1:])[1] for name in right)
        print(f"{setting:<40}{seconds:8.3f} s for {len(right)} queries   peak {each.peak_bytes >> 20} MiB")
    return [problem for each in measurements.values() for problem in problems_of(each)]
