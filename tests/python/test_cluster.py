"""Three real daemons on loopback: answers, writes, cache affinity and trust."""

import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.parquet
import pytest
from pyhive import hive

from bench.answers import difference
from bench.daemon import hiveconf
from bench.engines import Llap
from bench.hiveserver2 import Connection
from bench.workload import Workload
from clusters import (
    DAYS,
    ITEMS,
    KINDS,
    MEMORY,
    ROWS,
    TAGS,
    TOTAL,
    TOTAL_ROWS,
    create_sales,
    explain,
    hits_and_misses,
    join,
    running,
    wait_for_daemons,
)
from support import BINARY, Sql, llap, require, run, succeeded, wait_until

ENDLESS = """SELECT count(*) FROM sales a,
    (SELECT item FROM sales WHERE day = 0) b, (SELECT item FROM sales WHERE day = 1) c
    WHERE (a.item * b.item + c.item * a.day) % 1009 = a.item - c.item"""


@pytest.fixture(scope="module")
def shared(tmp_path_factory, sales):
    with running(tmp_path_factory.mktemp("cluster"), sales) as both:
        yield both


def cpu_ticks(cluster):
    fields = [Path(f"/proc/{daemon.process.pid}/stat").read_text().split() for daemon in cluster.daemons]
    return [int(field[13]) + int(field[14]) for field in fields]


@pytest.mark.parametrize("every", [4, pytest.param(1, marks=pytest.mark.long)])
@pytest.mark.parametrize("broadcast_bytes", [500_000, 1000])
def test_tpcds_gives_the_answers_of_one_daemon(shared, tmp_path, every, broadcast_bytes):
    require("mvn")
    workload = Workload("tpcds", 0.1)
    loaded = Llap(workload, BINARY, "orc", [], 600)
    loaded.load()
    with shared[0].coordinator(tmp_path / "data", MEMORY) as coordinator:
        staged, alone = Connection(coordinator.port), Connection(coordinator.port)
        for table in workload.tables():
            files = f"STORED AS ORC LOCATION '{loaded.warehouse / table.name}'"
            alone.execute(f"CREATE EXTERNAL TABLE {table.name} {table.hive_columns()} {files}")
            if table.partition_column:
                alone.execute(f"MSCK REPAIR TABLE {table.name}")
        staged.execute(f"SET hive.auto.convert.join.noconditionaltask.size={broadcast_bytes}")
        alone.execute("SET hive.exec.mode.local.auto=true")
        alone.execute("SET hive.exec.mode.local.auto.inputbytes.max=100g")
        queries, with_stages = list(workload.queries().items())[broadcast_bytes % 3 % every :: every], 0
        for name, query in queries:
            with_stages += "Stage 1" in str(staged.execute(f"EXPLAIN {query}").rows())
            rows, expected = staged.execute(query).rows(), alone.execute(query).rows()
            assert not difference(query, rows, expected, lambda sql: alone.execute(sql).rows()), name
        assert with_stages > 0.9 * len(queries)
        staged.close()
        alone.close()


def test_a_small_query_runs_in_place(shared):
    with Sql(shared[0].port) as sql:
        sql("SET hive.exec.mode.local.auto=true")
        assert "Stage" in explain(sql, TOTAL)
        assert "Stage" not in explain(sql, f"{TOTAL} WHERE day < 3")


def test_heavy_work_runs_on_short_lived_executors(shared):
    cluster = shared[0]
    with Sql(cluster.port) as sql:
        sql("SET hive.llap.execution.mode=auto")
        sql("SET hive.llap.auto.max.input.size=100000000")
        assert "short-lived" not in explain(sql, f"{TOTAL} WHERE day < 3")
        assert "short-lived" in explain(sql, TOTAL)
        sql("SET hive.llap.auto.max.output.size=1000")
        assert "short-lived" not in explain(sql, f"{TOTAL} WHERE day < 3")
        assert "short-lived" in explain(sql, "SELECT tag FROM sales WHERE day < 3")
        sql("SET hive.llap.execution.mode=none")
        for daemon in cluster.daemons:
            daemon.process.send_signal(signal.SIGSTOP)
        try:
            # The rows outlive the executors, and the second query finds nothing of the first in a cache.
            assert sorted(sql("SELECT tag FROM sales WHERE day < 8")) == sorted((tag,) for tag in TAGS * 8)
            assert hits_and_misses(sql, f"{TOTAL} WHERE day < 8")[0] == 0
        finally:
            for daemon in cluster.daemons:
                daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: not list(cluster.directory.glob("data/shuffle/*")))
    wait_for_daemons(shared[1], 3)


def test_under_map_the_daemons_only_scan(shared):
    query = "SELECT count(*) FROM sales a JOIN sales b ON a.tag = b.tag AND a.day = b.day"
    with Sql(shared[0].port) as sql:
        sql("SET hive.llap.execution.mode=map")
        assert "short-lived" not in explain(sql, TOTAL)
        plan = explain(sql, query)
        assert "short-lived" in plan
        stages = [line for line in plan.splitlines() if line.startswith("Stage")]
        assert [line.endswith("on the daemons") for line in stages] == [True, True, False]
        assert sql.value(query) == ROWS
        assert hits_and_misses(sql, query)[1] == 0


def test_the_true_size_and_the_factors_decide_how_many_tasks_read_an_exchange(shared):
    # The estimate cannot know that the condition keeps only two rows of each day.
    query = """SELECT count(*)
        FROM (SELECT day, item, rank() OVER (PARTITION BY day, item ORDER BY tag) AS place
        FROM sales WHERE item * item < 2) ranked WHERE place = 1"""
    with Sql(shared[0].port) as sql:

        def tasks():
            assert sql.value(query) == 2 * DAYS
            return sql.value("""SELECT s.finished_tasks
                FROM sys.query_stages s JOIN sys.queries q USING (query_id)
                WHERE q.query LIKE '%ranked WHERE place = 1' AND s.is_on_daemons
                ORDER BY q.start_time DESC, s.stage_id DESC LIMIT 1""")

        sql("SET hive.exec.reducers.bytes.per.reducer=100000")
        sql("SET hive.tez.max.partition.factor=100")
        sql("SET hive.tez.min.partition.factor=0")
        assert "Stage 2: 1 to 3 tasks" in explain(sql, query)
        assert tasks() == 1
        sql("SET hive.tez.min.partition.factor=100")
        assert tasks() == 3
        sql("SET hive.tez.max.partition.factor=0.0001")
        assert "hashed" not in explain(sql, query)


def test_a_hashed_join_prunes_the_partitions_of_an_earlier_stage(shared):
    sql = shared[1]
    sql("CREATE TABLE picks STORED AS ORC AS SELECT day, tag FROM sales WHERE day IN (5, 50) AND item < 900")
    sql("ANALYZE TABLE picks COMPUTE STATISTICS FOR COLUMNS")
    query = "SELECT count(*), count(s.item) FROM picks p LEFT JOIN sales s ON p.day = s.day AND p.tag = s.tag"
    chunks = {}
    with Sql(shared[0].port) as own:
        for is_on in ("true", "false"):
            own(f"SET hive.tez.dynamic.semijoin.reduction={is_on}")
            assert explain(own, query).count("hashed into") == 2
            assert own(query) == [(1800, 1800)]
            chunks[is_on] = sum(hits_and_misses(own, query))
    assert chunks["true"] < chunks["false"] / 10


def data_files(directory):
    return [path for path in directory.rglob("*") if path.is_file() and path.name[0] not in "._"]


@pytest.mark.parametrize(
    ("layout", "clause", "files"),
    [
        ("STORED AS ORC", "", 3),
        ("STORED AS PARQUET", "ORDER BY item", 1),
        ("STORED AS ORC TBLPROPERTIES ('transactional'='true')", "", 3),
        ("TBLPROPERTIES ('transactional'='true', 'transactional_properties'='insert_only')", "", 3),
        ("CLUSTERED BY (item) SORTED BY (day) INTO 5 BUCKETS", "", 5),
        ("CLUSTERED BY (item) INTO 5 BUCKETS STORED AS ORC TBLPROPERTIES ('transactional'='true')", "", 5),
        ("PARTITIONED BY (kind int)", "", 3 * KINDS),
        ("PARTITIONED BY (kind int)", "DISTRIBUTE BY kind", KINDS),
        ("PARTITIONED BY (kind int)", "DISTRIBUTE BY kind SORT BY day", KINDS),
    ],
)
def test_daemons_write_the_files(shared, layout, clause, files):
    sql, kind = shared[1], "" if "PARTITIONED" in layout else ", kind int"
    sql("DROP TABLE IF EXISTS written")
    sql(f"CREATE TABLE written (day int, item int{kind}) {layout}")
    rows = f"written SELECT day, item, kind FROM sales WHERE item < 700 {clause}"
    assert ("writing files" in explain(sql, f"INSERT INTO {rows}")) == (files > 1)
    sql(f"INSERT INTO {rows}")
    paths = data_files(sql.location("written"))
    assert len(paths) == files
    for path in paths if "SORT" in layout + clause else []:
        days = [int(line.split("\x01")[0]) for line in path.read_text().splitlines()]
        assert days == sorted(days)
    summary = "SELECT count(*), count(DISTINCT day * 2000 + item), sum(kind) FROM written"
    expected = [(DAYS * 700, DAYS * 700, DAYS * 100 * sum(range(KINDS)))]
    assert sql(summary) == expected
    sql(f"INSERT OVERWRITE TABLE {rows}")
    assert sql(summary) == expected
    if "BUCKETS" in layout:
        assert sql.value("SELECT count(*) FROM written WHERE item = 77") == DAYS
    if "ORC TBLPROPERTIES" in layout:
        # Each row has an identity of its own, or this would delete others too.
        sql("DELETE FROM written WHERE day > 0")
        assert sql(summary) == [(700, 700, 100 * sum(range(KINDS)))]


def test_a_write_that_fails_on_a_daemon_leaves_no_file(shared):
    with Sql(shared[0].port) as sql:
        sql("CREATE TABLE checked (item int CHECK (item < 95)) PARTITIONED BY (day int)")
        with pytest.raises(hive.OperationalError, match="constraint violated"):
            sql("INSERT INTO checked SELECT day, day FROM sales")
        # No daemon makes as many alone.
        sql("SET hive.exec.max.dynamic.partitions=90")
        with pytest.raises(hive.OperationalError, match="more than 90 dynamic partitions"):
            sql("INSERT INTO checked SELECT kind, day FROM sales")
        assert not data_files(sql.location("checked"))
        wait_until(lambda: not data_files(shared[0].directory / "data/scratch"))
        sql("SET llap.cluster.daemons.write=false")
        assert "writing files" not in explain(sql, "INSERT INTO checked SELECT kind, day FROM sales")


def test_daemons_free_the_cache_of_a_dropped_table(shared):
    sql = shared[1]
    held = "SELECT count(*) FROM sys.cache WHERE table_name = 'passing'"
    sql("CREATE TABLE passing STORED AS ORC AS SELECT tag FROM sales WHERE day < 20")
    assert sql.value("SELECT max(upper(tag)) FROM passing") == max(TAGS).upper()
    assert sql.value(held) > 0
    used = "SELECT sum(cache_used_bytes) FROM sys.daemons"
    before = sql.value(used)
    sql("DROP TABLE passing")
    wait_until(lambda: sql.value(used) < before - ITEMS * len(TAGS[0]))


@pytest.mark.long
def test_pools_have_their_shares_on_the_daemons(tmp_path, sales):
    work = """SELECT count(*) FROM sales a, (SELECT item FROM sales WHERE day = 0 AND item < 200) b
        WHERE (a.item * b.item + a.day) % 1009 = a.item - b.item"""
    with running(tmp_path, sales, "hive.llap.daemon.num.executors=1", daemons=1) as (cluster, sql):
        sql("CREATE RESOURCE PLAN p")
        sql("ALTER POOL p.default SET ALLOC_FRACTION=0.8, QUERY_PARALLELISM=1")
        sql("CREATE POOL p.etl WITH ALLOC_FRACTION=0.2, QUERY_PARALLELISM=1")
        sql("CREATE USER MAPPING 'loader' IN p TO etl")
        sql("ALTER RESOURCE PLAN p ENABLE ACTIVATE")
        finished = Counter()

        def repeat(user):
            with hive.connect("localhost", cluster.port, username=user) as connection:
                while finished["hive"] < 24:
                    connection.cursor().execute(work)
                    finished[user] += 1

        with ThreadPoolExecutor() as pool:
            list(pool.map(repeat, ["hive", "loader"]))
        assert 3 <= finished["loader"] <= 12


def test_reducers_follow_the_size_and_small_inputs_are_broadcast(shared):
    join = "SELECT count(*) FROM sales a JOIN sales b ON a.item = b.item AND a.day = b.day"
    with Sql(shared[0].port) as sql:
        assert explain(sql, join).count("hashed into 3") == 2
        assert sql.value(join) == ROWS
        sql("SET hive.exec.reducers.max=2")
        assert explain(sql, join).count("hashed into 2") == 2
        assert sql.value(join) == ROWS
        sql("SET hive.auto.convert.join.noconditionaltask.size=100000000")
        assert "hashed" not in explain(sql, join)
        assert sql.value(join) == ROWS


def test_the_row_groups_of_a_lone_large_file_are_divided(shared, tmp_path):
    sql, count = shared[1], 600_000
    draw = random.Random(1)
    rows = pyarrow.table({"id": range(count), "noise": [draw.randbytes(32) for _ in range(count)]})
    pyarrow.parquet.write_table(rows, tmp_path / "rows", row_group_size=20_000)
    sql(f"CREATE EXTERNAL TABLE lone (id bigint, noise binary) STORED AS PARQUET LOCATION 'file:{tmp_path}'")
    assert sql("SELECT count(*), min(id), max(id) FROM lone") == [(count, 0, count - 1)]
    assert sql("SELECT count(*), sum(id) FROM lone") == [(count, sum(range(count)))]
    holders = "SELECT count(DISTINCT daemon) FROM sys.cache WHERE table_name = 'lone' AND column_name = 'id'"
    assert sql.value(holders) == 3


def test_a_failed_task_fails_its_query_alone(shared):
    with pytest.raises(hive.OperationalError, match="ASSERT_TRUE"):
        shared[1]("SELECT count(*) FROM sales WHERE assert_true(item < 1999) IS NULL")
    assert shared[1](TOTAL) == TOTAL_ROWS


def test_daemons_read_the_moment_of_the_coordinator(shared):
    sql = shared[1]
    sql("CREATE TRANSACTIONAL TABLE stock STORED AS ORC AS SELECT item, tag, 1 AS n FROM sales WHERE day = 0")
    query = "SELECT count(*), sum(n) FROM stock"
    assert "Stage 1" in explain(sql, query)
    assert sql(query) == [(ITEMS, ITEMS)]
    sql("DELETE FROM stock WHERE item < 500")
    assert sql(query) == [(1500, 1500)]
    sql("UPDATE stock SET n = 3 WHERE item >= 1000")
    assert sql(query) == [(1500, 3500)]


def test_a_query_sees_one_moment_while_its_files_are_replaced(shared):
    cluster, sql = shared
    fill = "INSERT OVERWRITE TABLE turns SELECT tag, {} FROM sales WHERE day = 0"
    sql("CREATE TABLE turns (tag string, n int) STORED AS ORC")
    sql(fill.format(0))
    with ThreadPoolExecutor() as pool, Sql(cluster.port) as writer:
        writes = pool.submit(lambda: [writer(fill.format(n)) for n in range(1, 15)])
        while not writes.done():
            pairs = sql("SELECT count(*), sum(a.n - b.n) FROM turns a JOIN turns b ON a.tag = b.tag")
            assert pairs == [(ITEMS, 0)]
        writes.result()


def test_daemons_read_and_write_remote_tables(tmp_path, sales, remote):
    store = {"hive.metastore.warehouse.dir": remote.uri(), **remote.store.settings(remote.proxy.port)}
    with running(tmp_path, sales, *(f"{key}={value}" for key, value in store.items())) as (_, sql):
        for table, kind in [("plain", "EXTERNAL"), ("acid", "TRANSACTIONAL")]:
            sql(f"CREATE {kind} TABLE {table} (item int, tag string) PARTITIONED BY (day int) STORED AS ORC")
            insert = f"INSERT INTO {table} SELECT item, tag, day FROM sales WHERE day < 3"
            assert "writing files" in explain(sql, insert)
            sql(insert)
            query = f"SELECT count(*), max(tag) FROM {table} WHERE day > 0"
            assert "Stage 1" in explain(sql, query)
            assert sql(query) == [(2 * ITEMS, max(TAGS))]
            assert hits_and_misses(sql, query)[1] == 0
        sql("DELETE FROM acid WHERE item < 500")
        sql("INSERT OVERWRITE TABLE plain SELECT * FROM acid WHERE day = 1")
        assert sql.value("SELECT count(*) FROM plain WHERE day > 0") == 1500 + ITEMS
        sql("CREATE TRANSACTIONAL TABLE made STORED AS ORC AS SELECT item, day FROM sales WHERE day < 20")
        assert sql.value("SELECT count(DISTINCT day * 2000 + item) FROM made") == 20 * ITEMS
        wait_until(lambda: not [name for name in remote.files() if ".llap-scratch" in name])


@pytest.mark.parametrize("end", ["cancel", "kill"])
def test_tasks_stop_with_their_query_or_their_coordinator(shared, tmp_path, sales, end):
    cluster = shared[0]
    coordinator = cluster.coordinator(tmp_path / "data", MEMORY)
    with Sql(coordinator.port) as sql:
        create_sales(sql, sales)
        wait_for_daemons(sql, 3)
        assert sql(TOTAL) == TOTAL_ROWS
    connection, before = Connection(coordinator.port), cpu_ticks(cluster)
    connection.execute("SET hive.auto.convert.join.noconditionaltask.size=64m")
    handle = connection.start(ENDLESS)
    wait_until(lambda: all(now > then + 30 for now, then in zip(cpu_ticks(cluster), before, strict=True)))
    if end == "kill":
        coordinator.kill()
    else:
        assert not connection.cancel(handle)

    def is_idle():
        before = sum(cpu_ticks(cluster))
        time.sleep(1)
        return sum(cpu_ticks(cluster)) - before < 6

    wait_until(is_idle)
    if end == "cancel":
        assert coordinator.stop() == 0


def test_caches_add_up_and_a_fourth_daemon_takes_a_quarter(tmp_path, sales):
    # The three columns take about 70 bytes a row, so each cache holds half of them.
    with running(tmp_path, sales, f"hive.llap.io.memory.size={ROWS * 35}", daemons=4) as (cluster, sql):
        cluster.daemons[3].kill()
        wait_for_daemons(sql, 3)
        assert sql(TOTAL) == TOTAL_ROWS
        hits, misses = hits_and_misses(sql)
        assert hits >= 0.98 * (hits + misses)

        cluster.daemons[3].start()
        wait_for_daemons(sql, 4)
        hits, misses = hits_and_misses(sql)
        assert 0.08 < misses / (hits + misses) < 0.42

        # A restarted daemon has the same splits, so only its own are read again.
        cluster.daemons[3].kill()
        wait_for_daemons(sql, 3)
        cluster.daemons[3].start()
        wait_for_daemons(sql, 4)
        assert hits_and_misses(sql) == (hits, misses)

        for daemon in cluster.daemons[1:]:
            daemon.kill()
        wait_for_daemons(sql, 1)
        hits_and_misses(sql)
        hits, misses = hits_and_misses(sql)
        assert hits < 0.7 * (hits + misses), "one cache holds everything, so the test proves nothing"


def test_a_daemon_drains_while_queries_run(shared):
    cluster, sql = shared
    with ThreadPoolExecutor() as pool:
        joins = pool.submit(lambda: [join(sql) for _ in range(3)])
        cluster.daemons[0].process.terminate()
        assert cluster.daemons[0].process.wait(60) == 0
        joins.result()
    cluster.daemons[0].kill()
    cluster.daemons[0].start()
    wait_for_daemons(sql, 3)


@pytest.mark.parametrize("stranger", ["secret", "plain text"])
def test_only_members_are_served(tmp_path, sales, stranger, capfd):
    require("openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=llap"]
    request += ["-addext", "subjectAltName=DNS:localhost", "-addext", "basicConstraints=critical,CA:FALSE"]
    succeeded(run("openssl", "req", *request, "-keyout", key, "-out", certificate))
    tls = {"key": key, "certificate": certificate, "ca": certificate}
    settings = [f"llap.cluster.tls.{name}.file={file}" for name, file in tls.items()]
    with running(tmp_path, sales, *settings, daemons=2) as (cluster, sql):
        join(sql)
        (tmp_path / "other").write_text("another secret, and long enough")
        differences = {
            "secret": [f"llap.cluster.secret.file={tmp_path / 'other'}"],
            "plain text": [f"llap.cluster.tls.{name}.file=" for name in tls],
        }
        with Sql(cluster.coordinator(tmp_path / "stranger", hiveconf(differences[stranger])).port) as other:
            with pytest.raises(hive.OperationalError, match="No daemon"):
                other("SELECT 1")
            other("SET hive.llap.execution.mode=all")
            assert other.value("SELECT 1") == 1
    assert stranger != "secret" or "the secret, the cluster's name" in capfd.readouterr().err


def test_a_member_needs_a_secret(tmp_path):
    refused = llap("serve", "--role", "daemon", "--name", "local", "--data-dir", tmp_path, timeout=60)
    assert refused.returncode != 0 and "llap.cluster.secret.file" in refused.stderr
