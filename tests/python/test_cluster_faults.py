"""Daemons that are killed, frozen or cut off in mid-statement, and coordinators that take over."""

import contextlib
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.cluster import Cluster
from bench.daemon import hiveconf
from clusters import MEMORY, ROWS, SETTINGS, TOTAL, TOTAL_ROWS, create_sales, explain, join, wait_for_daemons
from metastores import attach
from network import Network
from support import BINARY, Sql, llap, succeeded, wait_until
from test_deploy import zookeeper  # noqa: F401

MOST_RECOVERY_SECONDS = 10
IDS = [(ROWS, sum(range(ROWS)), ROWS)]


def random_groups(sql):
    """Rows are dealt at random. Mixing two runs of that stage would lose some and repeat others."""
    assert sql("""SELECT count(*), sum(id), count(DISTINCT id) FROM (
        SELECT id, row_number() OVER (PARTITION BY lot ORDER BY tag) AS place
        FROM (SELECT day * 2000 + item AS id, tag, floor(rand() * 1000) AS lot FROM sales) drawn) placed
        WHERE place > 0""") == [(ROWS, sum(range(ROWS)), ROWS)]


def any_rows(sql):
    """Both readers must see the same unordered LIMIT."""
    assert (
        sql("""WITH some AS (SELECT day, item, tag FROM sales LIMIT 30000)
        SELECT count(*) FROM some a JOIN some b ON a.day = b.day AND a.item = b.item AND a.tag = b.tag""")
        == [(30000,)]
    )


def writing(layout, rows):
    """The table is new, so that no earlier rows hide what a retry lost or repeated."""

    def write(sql):
        sql("DROP TABLE IF EXISTS copied")
        sql(f"CREATE TABLE copied (id int, tag string) {layout}")
        yield f"INSERT INTO copied SELECT day * 2000 + item AS id, tag{rows}"
        assert sql("SELECT count(*), sum(id), count(DISTINCT id) FROM copied") == IDS

    return write


def reading(check):
    def read(_):
        yield check

    return read


# Each prepares, yields what a fault is to interrupt, and then checks what that left.
WORKS = [
    reading(join),
    writing("STORED AS ORC", " FROM sales"),
    reading(random_groups),
    writing("STORED AS ORC TBLPROPERTIES ('transactional'='true')", " FROM sales"),
    reading(any_rows),
    # Each run of the first stage would deal the rows to other partitions.
    writing(
        "PARTITIONED BY (lot int) STORED AS ORC",
        ", lot FROM (SELECT *, floor(rand() * 9) AS lot FROM sales) drawn DISTRIBUTE BY lot",
    ),
    writing("CLUSTERED BY (id) INTO 8 BUCKETS STORED AS ORC", " FROM sales"),
]


@pytest.fixture(scope="module")
def apart(tmp_path_factory, sales):
    """Each daemon has a network namespace of its own, and the default timeout."""
    directory = tmp_path_factory.mktemp("apart")
    settings = [setting for setting in SETTINGS if "timeout" not in setting]
    with Network(hosts=3) as network, Cluster(BINARY, directory, settings) as cluster:
        for host in network.hosts:
            cluster.add_daemon([*MEMORY, *hiveconf([f"llap.cluster.bind.host={host.address}"])], host.wrapper)
        with network.entered():
            sql = Sql(cluster.coordinator(directory / "data", MEMORY).port)
        with sql:
            create_sales(sql, sales)
            wait_for_daemons(sql, 3)
            yield cluster, network, sql


@contextlib.contextmanager
def killed(daemon, _):
    daemon.kill()
    try:
        yield
    finally:
        daemon.start()


@contextlib.contextmanager
def frozen(daemon, _):
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def cut_off(_, host):
    return host.cut_off()


def perform(sql, action):
    """Gives the seconds that it took."""
    started = time.monotonic()
    action(sql) if callable(action) else sql(action)
    return time.monotonic() - started


@pytest.mark.parametrize(
    "seeds",
    [range(7), *(pytest.param(range(n, n + 20), marks=pytest.mark.long) for n in range(100, 200, 20))],
    ids=lambda seeds: f"from_{seeds[0]}",
)
def test_answers_survive_the_loss_of_a_daemon(apart, seeds):
    cluster, network, sql = apart
    delays = []
    with ThreadPoolExecutor() as pool:
        for seed in seeds:
            draw, work = random.Random(seed), contextlib.contextmanager(WORKS[seed % len(WORKS)])
            fault, victim = [killed, frozen, cut_off][seed % 3], draw.randrange(3)
            with work(sql) as action:
                assert callable(action) or "writing files" in explain(sql, action)
                usual = perform(sql, action)
            with work(sql) as action:
                running = pool.submit(perform, sql, action)
                time.sleep(draw.random() * 0.4 * usual)
                with fault(cluster.daemons[victim], network.hosts[victim]):
                    delays.append(running.result(timeout=120) - usual)
                # The daemon is back, and may still finish a task that another has done for it.
                wait_for_daemons(sql, 3)
            assert sql(TOTAL) == TOTAL_ROWS
    wait_until(lambda: not list(cluster.directory.glob("*/shuffle/*")))
    wait_until(lambda: not list(cluster.directory.glob("*/scratch/*/*")))
    print("Seconds that each fault cost:", " ".join(f"{delay:.1f}" for delay in delays))
    assert len(seeds) < 20 or max(delays) < MOST_RECOVERY_SECONDS


@pytest.mark.hive
def test_a_second_coordinator_takes_over_new_sessions(zookeeper, metastore_uri, hive, sales, tmp_path):  # noqa: F811
    own = ["hive.server2.support.dynamic.service.discovery=true", "hive.server2.zookeeper.namespace=pair"]
    arguments = [*MEMORY, *attach(metastore_uri, *own, *zookeeper.settings)]

    def ask(statement):
        options = ["-u", zookeeper.url("pair"), "--outputformat=csv2", "--showHeader=false"]
        return succeeded(llap("sql", *options, "-e", f"USE {hive.database}; {statement}")).strip()

    with Cluster(BINARY, tmp_path, SETTINGS) as cluster:
        for _ in range(3):
            cluster.add_daemon(MEMORY)
        first = cluster.coordinator(tmp_path / "first", arguments)
        with Sql(first.port, hive.database) as sql:
            create_sales(sql, sales)
            wait_for_daemons(sql, 3)
        ask("CREATE EXTERNAL TABLE kept STORED AS ORC AS SELECT day, item FROM sales")
        second = cluster.coordinator(tmp_path / "second", arguments)

        # Its session with ZooKeeper expires, so it must register again to be found later.
        with frozen(first, None):
            time.sleep(6)
            assert ask("SELECT count(*) FROM kept") == str(ROWS)
        ask("INSERT INTO kept SELECT day, item FROM sales WHERE day < 10")
        second.kill()
        wait_until(lambda: llap("sql", "-u", zookeeper.url("pair"), "-e", "SELECT 1").returncode == 0)
        assert ask("SELECT count(*) FROM kept") == str(ROWS + 20_000)
    assert hive.value("SELECT day FROM kept WHERE day = 95 LIMIT 1") == 95
