"""Real Spark with Delta and llap, on one metastore. The tests share one Spark session."""

import os
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyhive.exc import OperationalError

from bench.daemon import Daemon, hiveconf
from bench.peers import PEER
from metastores import attach
from support import BINARY, Sql, run, succeeded, wait_until

pytestmark = pytest.mark.long

JARS = ["io.delta:delta-spark_2.13:4.0.1", "io.delta:delta-storage:4.0.1"]
VECTORS, FEED = "'delta.enableDeletionVectors'='true'", "'delta.enableChangeDataFeed'='true'"
ZONE = "America/New_York"


@pytest.fixture(scope="module")
def session(old_metastore_uri, tmp_path_factory):
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    directory = tmp_path_factory.mktemp("spark")
    settings = {
        "spark.driver.extraClassPath": succeeded(run(PEER, "jars", *JARS)),
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.hadoop.hive.metastore.uris": old_metastore_uri,
        "spark.hadoop.hive.exec.scratchdir": directory / "scratch",
        "spark.sql.warehouse.dir": directory,
        "spark.sql.session.timeZone": ZONE,
        "spark.sql.shuffle.partitions": 1,
        "spark.databricks.delta.snapshotPartitions": 1,
        "spark.sql.codegen.wholeStage": "false",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    builder = SparkSession.builder.master("local[2]").enableHiveSupport()
    session = builder.config(map={key: str(value) for key, value in settings.items()}).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="module")
def port(old_metastore_uri, hdfs, tmp_path_factory):
    arguments = [*attach(old_metastore_uri), *hiveconf(hdfs.settings())]
    with Daemon(BINARY, tmp_path_factory.mktemp("llap") / "data", arguments) as daemon:
        yield daemon.port


@pytest.fixture
def engines(session, port):
    """Spark and llap in a new database. Each runs a statement, and gives its rows in one order."""
    name = f"test_{uuid.uuid4().hex[:12]}"
    session.sql(f"CREATE DATABASE {name}")
    session.sql(f"USE {name}")
    with Sql(port, name) as sql:
        sql(f"SET TIME ZONE '{ZONE}'")
        yield (
            lambda statement: sorted(map(tuple, session.sql(statement).collect()), key=repr),
            lambda statement: sorted(sql(statement) or [], key=repr),
        )


def agree(engines, query, count):
    spark, llap = engines
    rows = spark(query)
    assert llap(query) == rows and len(rows) == count


def test_types_and_partition_values(engines):
    spark, llap = engines
    spark("""CREATE TABLE t (Label string, n int, at timestamp, clock timestamp_ntz, day date, code char(3),
        price decimal(25,3), nested struct<Items:array<timestamp>,m:map<string,int>>, since timestamp)
        USING delta PARTITIONED BY (Label, since)""")
    spark("""INSERT INTO t VALUES ('a b/c%:', 1, '2021-11-07 06:30:00.000001Z', '2021-03-14 02:30:00',
        '1000-01-02', 'x', 1.5, struct(array(timestamp '1500-01-01 00:00:00Z'), map('k', 1)),
        '2021-11-07 06:30:00Z'), (NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL)""")
    times = "cast(cast(at AS timestamp) AS string), cast(clock AS string), cast(day AS string)"
    query = f"SELECT label, n, {times}, code = 'x', price, nested.m['k'] FROM t"
    agree(engines, query, 2)
    exact = "SELECT label, unix_micros(at), unix_micros(nested.items[0]), unix_micros(since), code FROM t"
    before = spark(exact)
    llap("INSERT INTO t SELECT * FROM t")
    llap("UPDATE t SET n = n + 1")
    agree(engines, query, 4)
    assert spark(exact) == sorted(before * 2, key=repr)
    assert (
        spark("SELECT n FROM t WHERE at > '2021-11-07 06:30:00Z' AND code = 'x' AND price < 2") == [(2,)] * 2
    )


@pytest.mark.parametrize(
    "features",
    [
        f"{FEED}, 'delta.columnMapping.mode'='id', 'delta.enableInCommitTimestamps'='true'",
        f"{FEED}, {VECTORS}, 'delta.columnMapping.mode'='name', 'delta.checkpointPolicy'='v2'",
    ],
    ids=["ids", "vectors"],
)
def test_each_continues_the_table_that_spark_made(engines, features):
    spark, llap = engines
    spark(f"""CREATE TABLE t (id bigint, old struct<x:bigint>, p bigint) USING delta PARTITIONED BY (p)
        TBLPROPERTIES ({features}, 'delta.checkpointInterval'='3')""")
    spark("INSERT INTO t SELECT id, named_struct('x', id * 10), id % 2 FROM range(20)")
    spark("DELETE FROM t WHERE id < 3")
    spark("ALTER TABLE t RENAME COLUMN old TO s")
    spark("UPDATE t SET s.x = 0 WHERE id = 5")
    agree(engines, "SELECT id, p, s.x FROM t", 17)
    llap("DELETE FROM t WHERE id = 7")
    llap("""MERGE INTO t USING (VALUES (8), (30)) n (id) ON t.id = n.id
        WHEN MATCHED THEN UPDATE SET s = named_struct('x', 1L)
        WHEN NOT MATCHED THEN INSERT VALUES (n.id, named_struct('x', 2L), 0)""")
    llap("OPTIMIZE t")
    spark("DELETE FROM t WHERE id = 9")
    agree(engines, "SELECT id, p, s.x FROM t", 16)
    agree(engines, "SELECT id, p, old.x FROM t VERSION AS OF 2", 17)
    agree(engines, "SELECT id, p, s.x, _change_type, _commit_version FROM table_changes('t', 4, 8)", 7)
    operations = [{(row[0], row[4]) for row in engine("DESCRIBE HISTORY t")} for engine in engines]
    assert operations[0] == operations[1] and len(operations[0]) == 9


def test_spark_continues_the_table_that_we_made(engines):
    spark, llap = engines
    llap(f"""CREATE TABLE t (id int NOT NULL, s varchar(5), CONSTRAINT positive CHECK (id > 0))
        PARTITIONED BY (day date) STORED BY DELTA TBLPROPERTIES ({VECTORS})""")
    for day in range(1, 11):
        llap(f"INSERT INTO t VALUES ({day}, 'a', '2024-01-0{day % 3 + 1}'), ({day + 50}, 'b', '2024-01-01')")
    llap("UPDATE t SET s = 'c' WHERE id % 3 = 0")
    query = "SELECT id, s, cast(day AS string) FROM t"
    agree(engines, query, 20)
    with pytest.raises(Exception, match="positive"):
        spark("INSERT INTO t VALUES (0, 'x', NULL)")
    spark("DELETE FROM t WHERE id > 55")
    llap("RESTORE t VERSION AS OF 4")
    spark("OPTIMIZE t")
    llap("SET spark.databricks.delta.retentionDurationCheck.enabled=false")
    assert llap("VACUUM t RETAIN 0 HOURS")
    agree(engines, query, 8)
    llap("DROP TABLE t")
    assert spark("SHOW TABLES") == []


def test_what_spark_turns_on_and_we_lack_is_refused_by_name(engines):
    spark, llap = engines
    spark("CREATE TABLE t (n int, twice int) USING delta TBLPROPERTIES ('delta.enableRowTracking'='true')")
    assert llap("SELECT * FROM t") == []
    with pytest.raises(OperationalError, match="rowTracking is not supported"):
        llap("INSERT INTO t VALUES (1, 2)")
    spark("CREATE TABLE v (n int, doc variant) USING delta")
    with pytest.raises(OperationalError, match="variant"):
        llap("SELECT n FROM v")


def test_concurrent_commits_and_a_stream_during_queries(engines, session, hdfs, tmp_path):
    """On HDFS, since Spark's commits to a local disk do not keep other processes out."""
    spark, llap = engines
    location = hdfs.uri(f"/test-{uuid.uuid4().hex[:12]}")
    llap(f"CREATE EXTERNAL TABLE t STORED BY DELTA LOCATION '{location}' AS SELECT 'count' AS who, 0L AS n")
    source = session.readStream.format("rate-micro-batch").option("rowsPerBatch", 10).load()
    writer = source.selectExpr("'stream' AS who", "value AS n").writeStream.format("delta")
    stream = writer.option("checkpointLocation", str(tmp_path)).start(location)
    turns = 0

    def has_streamed_enough():
        nonlocal turns
        turns += 1
        llap(f"INSERT INTO t VALUES ('llap', {turns})")
        llap("UPDATE t SET n = n + 1 WHERE who = 'count'")
        # A query sees whole batches, and none without those before it.
        [(count, last)] = llap("SELECT count(*), coalesce(max(n), -1) FROM t WHERE who = 'stream'")
        assert count % 10 == 0 and last == count - 1
        return count >= 50 and appends.done()

    with ThreadPoolExecutor(1) as threads:
        statement = f"INSERT INTO delta.`{location}` VALUES ('spark', {{}})"
        appends = threads.submit(lambda: [spark(statement.format(n)) for n in range(3)])
        try:
            wait_until(has_streamed_enough, 300)
        finally:
            stream.stop()
        appends.result()
    assert llap("SELECT who, count(*), max(n) FROM t WHERE who != 'stream' GROUP BY who") == [
        ("count", 1, turns),
        ("llap", turns, turns),
        ("spark", 3, 2),
    ]
    agree(engines, "SELECT who, count(*), sum(n) FROM t GROUP BY who", 4)
