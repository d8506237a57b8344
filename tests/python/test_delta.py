"""Delta tables, against the `deltalake` package and a model. `test_delta_spark.py` has real Spark."""

import contextlib
import datetime as dt
import json
import os
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder, WriterProperties, write_deltalake
from pyhive import hive
from pyhive.exc import OperationalError

import clusters
from bench.cluster import Cluster
from bench.daemon import Daemon, hiveconf
from store_fixtures import on_s3
from support import BINARY, Sql, wait_until

UTC = dt.UTC
VECTORS, FEED = "'delta.enableDeletionVectors'='true'", "'delta.enableChangeDataFeed'='true'"
MAPPED = "'delta.columnMapping.mode'='name'"
NO_RETENTION = "SET spark.databricks.delta.retentionDurationCheck.enabled=false"


def theirs(path, query="SELECT * FROM t", version=None):
    rows = pa.table(QueryBuilder().register("t", DeltaTable(path, version=version)).execute(query).read_all())
    return sorted((tuple(row.values()) for row in rows.to_pylist()), key=repr)


def ours(sql, query):
    return sorted(sql(query), key=repr)


def attach(sql, path, name="t"):
    sql(f"CREATE TABLE {name} STORED BY DELTA LOCATION '{path}'")


def entry(path, version):
    return path / "_delta_log" / f"{version:020}.json"


def actions(path, version, kind):
    return [it[kind] for it in map(json.loads, entry(path, version).read_text().splitlines()) if kind in it]


def append_entry(path, version, *lines):
    entry(path, version).write_text("\n".join(map(json.dumps, lines)))


def refused(sql, statement, reason):
    with pytest.raises(OperationalError, match=reason):
        sql(statement)


def test_each_reads_every_type_that_the_other_wrote(sql, tmp_path):
    row = {
        "Flag": pa.array([True]),
        "tiny": pa.array([-8], pa.int8()),
        "big": pa.array([2**62]),
        "ratio": pa.array([0.5], pa.float32()),
        "price": pa.array([Decimal("12345678901234567890.12")], pa.decimal128(30, 2)),
        "label": pa.array(["é"]),
        "raw": pa.array([b"\x00\xff"]),
        "day": pa.array([dt.date(1000, 1, 2)]),
        "instant": pa.array([dt.datetime(2021, 11, 7, 6, 30, 0, 123456, UTC)]),
        "clock": pa.array([dt.datetime(1200, 3, 14, 2, 30)]),
        "nested": pa.array([{"Items": [1, None]}]),
    }
    write_deltalake(tmp_path, pa.table(row))
    attach(sql, tmp_path)
    # The instant is in the hour that this zone's clocks repeat.
    sql("SET TIME ZONE 'America/New_York'")
    columns = (
        "flag, tiny, big, ratio, price, label, hex(raw), day, cast(instant AS string), cast(clock AS string)"
    )
    assert sql(f"SELECT {columns}, nested.items FROM t") == [
        (
            *(True, -8, 2**62, 0.5, Decimal("12345678901234567890.12"), "é", "00FF", "1000-01-02"),
            *("2021-11-07 01:30:00.123456 America/New_York", "1200-03-14 02:30:00", "[1,null]"),
        )
    ]
    before = theirs(tmp_path)
    sql("INSERT INTO t SELECT * FROM t")
    sql("UPDATE t SET tiny = tiny")
    assert theirs(tmp_path) == before * 2


def test_partitions_keep_their_place_and_their_values(sql, tmp_path):
    labels = ["a b", "100%", "x/y=z", "é+#?", None]
    times = [dt.datetime(2024, 1, 1, hour, 0, 0, 500, UTC) for hour in range(5)]
    rows = pa.table({"label": labels, "n": list(range(5)), "time": times, "last": ["z"] * 5})
    write_deltalake(tmp_path, rows, partition_by=["time", "label"])
    attach(sql, tmp_path)
    assert [(it[0], it[1], it[3]) for it in sql("SELECT * FROM t ORDER BY n")] == [
        (label, n, "z") for n, label in enumerate(labels)
    ]
    assert (
        len(sql("SHOW PARTITIONS t")) == 5 and len(sql("SHOW PARTITIONS t PARTITION (label = '100%')")) == 1
    )
    sql("SET TIME ZONE 'Asia/Tokyo'")
    sql("INSERT INTO t SELECT label, n + 10, `time`, 'y' FROM t")
    sql("DELETE FROM t WHERE n < 5")
    sql("ANALYZE TABLE t COMPUTE STATISTICS")
    expected = [(label, n + 10, time, "y") for n, (label, time) in enumerate(zip(labels, times, strict=True))]
    assert theirs(tmp_path, "SELECT label, n, time, last FROM t") == sorted(expected, key=repr)


def test_overwrites_replace_the_partitions_that_hive_would(sql):
    sql("CREATE TABLE t (n int) PARTITIONED BY (p int) STORED BY DELTA")
    sql("INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, NULL)")
    sql("INSERT OVERWRITE TABLE t VALUES (10, 1)")
    sql("INSERT OVERWRITE TABLE t PARTITION (p = 2) SELECT 1 WHERE false")
    sql("INSERT OVERWRITE TABLE t PARTITION (p = 3) IF NOT EXISTS SELECT 30")
    sql("INSERT INTO t PARTITION (p = 5) VALUES (50)")
    assert ours(sql, "SELECT * FROM t") == theirs(sql.location("t")) == [(10, 1), (3, 3), (4, None), (50, 5)]
    sql("TRUNCATE TABLE t PARTITION (p = 3)")
    assert sql("SELECT count(*), max(n), min(p) FROM t") == [(3, 50, 1)]


def test_an_overwrite_finds_the_partition_of_a_time_with_nanoseconds(sql):
    sql("CREATE TABLE t (n int) PARTITIONED BY (moment timestamp) STORED BY DELTA")
    for n in (1, 2):
        sql(f"INSERT OVERWRITE TABLE t PARTITION (moment = '1969-01-01 00:00:00.123456789') VALUES ({n})")
    assert sql("SELECT * FROM t") == [(2, dt.datetime(1969, 1, 1, microsecond=123456))]


def test_the_log_spares_files_and_only_new_entries_are_read(sql, tmp_path):
    for version in range(12):
        write_deltalake(tmp_path, pa.table({"n": [version * 10, version * 10 + 5]}), mode="append")
    DeltaTable(tmp_path).create_checkpoint()
    files = [tmp_path / actions(tmp_path, version, "add")[0]["path"] for version in range(12)]
    for version in range(11):
        entry(tmp_path, version).unlink()
    attach(sql, tmp_path)
    files[0].write_bytes(b"x" * files[0].stat().st_size)
    assert sql("SELECT n FROM t WHERE n = 35") == [(35,)]
    refused(sql, "SELECT sum(n) FROM t", "corrupt")
    refused(sql, "SELECT * FROM t VERSION AS OF 3", "no version 3: it has 11 to 11")
    write_deltalake(tmp_path, pa.table({"n": [500]}), mode="append")
    next((tmp_path / "_delta_log").glob("*.parquet")).write_bytes(b"x")
    assert sql("SELECT n FROM t WHERE n > 200") == [(500,)]


def test_a_table_that_is_replaced_in_place_is_read_anew(sql, tmp_path):
    write_deltalake(tmp_path / "t", pa.table({"n": [1]}))
    attach(sql, tmp_path / "t")
    assert sql("SELECT * FROM t") == sql("SELECT * FROM t VERSION AS OF 0") == [(1,)]
    shutil.rmtree(tmp_path / "t")
    refused(sql, "SELECT * FROM t", "not a Delta table")
    write_deltalake(tmp_path / "t", pa.table({"s": ["x"]}))
    assert sql("SELECT * FROM t") == sql("SELECT * FROM t VERSION AS OF 0") == [("x",)]
    sql("DROP TABLE t")
    assert theirs(tmp_path / "t") == [("x",)]


def test_time_travel_and_history(sql):
    sql("CREATE TABLE t STORED BY DELTA AS SELECT 1 AS n")
    sql("ALTER TABLE t ADD COLUMNS (s string)")
    sql("INSERT INTO t VALUES (2, 'b')")
    for version in range(3):
        os.utime(entry(sql.location("t"), version), (86400 * (version + 1),) * 2)
    sql("SET TIME ZONE 'UTC'")
    spellings = ["FOR SYSTEM_VERSION AS OF 0", "VERSION AS OF 0", "TIMESTAMP AS OF '1970-01-02'"]
    for clause in [*spellings, "FOR SYSTEM_TIME AS OF '1970-01-02 23:59:59'"]:
        assert sql(f"SELECT * FROM t {clause}") == [(1,)]
    assert sql("SELECT t.* FROM t VERSION AS OF 1 old RIGHT JOIN t USING (n) WHERE old.n IS NULL") == [
        (2, "b")
    ]
    refused(sql, "SELECT * FROM t TIMESTAMP AS OF '1970-01-01'", "as early as")
    refused(sql, "SELECT * FROM t VERSION AS OF 3", "no version 3")
    refused(sql, "SELECT * FROM default.numbers VERSION AS OF 0", "not a Delta table")
    history = [(row[0], row[1][:10], row[3], row[4]) for row in sql("DESCRIBE HISTORY t LIMIT 2")]
    assert history == [(2, "1970-01-04", "hive", "WRITE"), (1, "1970-01-03", "hive", "ADD COLUMNS")]
    assert sql("SELECT n, _commit_version FROM table_changes('t', '1970-01-03 12:00:00')") == [(2, 2)]
    assert sql("SELECT * FROM table_changes('t', 3)") == []


def test_each_reads_the_change_feed_of_the_other(sql, tmp_path):
    rows = pa.table({"n": [1, 2, 3], "p": ["a", "a", "b"]})
    write_deltalake(tmp_path, rows, partition_by=["p"], configuration={"delta.enableChangeDataFeed": "true"})
    DeltaTable(tmp_path).update({"n": "20"}, predicate="n = 2")
    attach(sql, tmp_path)
    sql("""MERGE INTO t USING (VALUES (1), (3), (7)) s (n) ON t.n = s.n WHEN MATCHED AND s.n = 1 THEN DELETE
        WHEN MATCHED THEN UPDATE SET n = 30 WHEN NOT MATCHED THEN INSERT VALUES (s.n, 'c')""")
    expected = [
        *[(2, "a", "update_preimage", 1), (20, "a", "update_postimage", 1), (1, "a", "delete", 2)],
        *[(3, "b", "update_preimage", 2), (30, "b", "update_postimage", 2), (7, "c", "insert", 2)],
    ]
    assert {row[:4] for row in sql("SELECT * FROM table_changes('t', 1, 2)")} == set(expected)
    feed = pa.table(DeltaTable(tmp_path).load_cdf(1).read_all()).to_pylist()
    assert {(it["n"], it["p"], it["_change_type"], it["_commit_version"]) for it in feed} == set(expected)


def test_constraints_hold_for_old_rows_and_new(sql):
    sql("CREATE TABLE t (n int NOT NULL, s varchar(2), p int, CHECK (n > p)) USING DELTA PARTITIONED BY (p)")
    sql("INSERT INTO t VALUES (5, NULL, 1)")
    for statement in [
        "INSERT INTO t VALUES (NULL, 'a', 1)",
        "INSERT INTO t PARTITION (p = 9) VALUES (5, 'a')",
    ]:
        refused(sql, statement, "constraint violated")
    refused(sql, "INSERT INTO t VALUES (5, 'a', NULL)", "constraint violated")
    refused(sql, "UPDATE t SET n = 0", "constraint violated")
    refused(sql, "INSERT INTO t VALUES (5)", "takes 3 columns")
    refused(sql, "ALTER TABLE t ADD CONSTRAINT small CHECK (n < 5)", "violate CHECK small")
    refused(sql, "ALTER TABLE t CHANGE s s varchar(2) NOT NULL", "violate s NOT NULL")
    sql("ALTER TABLE t ADD CONSTRAINT small CHECK (n < 6)")
    schema = pa.schema([pa.field("n", pa.int32(), False), ("s", pa.string()), ("p", pa.int32())])
    with pytest.raises(Exception, match=r"(?i)invalid|violat"):
        write_deltalake(sql.location("t"), pa.table([[6], ["a"], [1]], schema), mode="append")
    sql("ALTER TABLE t DROP CONSTRAINT small")
    sql("INSERT INTO t VALUES (6, 'abc', 1)")
    assert theirs(sql.location("t")) == [(5, None, 1), (6, "ab", 1)]


def test_the_schema_evolves_without_rewriting_files(sql):
    sql("CREATE TABLE t (a int, b struct<x:int>) STORED BY DELTA")
    sql("INSERT INTO t SELECT 1, named_struct('x', 2)")
    refused(sql, "ALTER TABLE t CHANGE a c int", "without column mapping")
    refused(sql, "ALTER TABLE t CHANGE a a string", "from int to string")
    refused(sql, "INSERT INTO t (a, z) VALUES (3, 'new')", "no such column")
    sql("SET spark.databricks.delta.schema.autoMerge.enabled=true")
    sql("INSERT INTO t (a, z) VALUES (3, 'new')")
    sql(f"ALTER TABLE t SET TBLPROPERTIES ({MAPPED})")
    sql("ALTER TABLE t CHANGE b c struct<y:string,x:int> FIRST")
    sql("ALTER TABLE t REPLACE COLUMNS (c struct<y:string,x:int>, z string)")
    sql("ALTER TABLE t ADD COLUMNS (a int)")
    sql("INSERT INTO t SELECT named_struct('y', 'why', 'x', 4), 'zed', 5")
    expected = [("why", 4, "zed", 5), (None, 2, None, None), (None, None, "new", None)]
    query = "SELECT c.y, c.x, z, a FROM t"
    assert ours(sql, query) == theirs(sql.location("t"), query) == expected
    assert sql("SELECT a, b.x FROM t VERSION AS OF 1") == [(1, 2)]


def test_a_streaming_writer_commits_each_version_once(sql):
    sql("CREATE TABLE t (n int) STORED BY DELTA TBLPROPERTIES ('delta.checkpointInterval'='1')")
    sql("SET spark.databricks.delta.write.txnAppId=loader")
    refused(sql, "INSERT INTO t VALUES (0)", "txnVersion")
    for version in [1, 1, 3, 2]:
        sql(f"SET spark.databricks.delta.write.txnVersion={version}")
        sql(f"INSERT INTO t VALUES ({version})")
    assert ours(sql, "SELECT n FROM t") == [(1,), (3,)]
    assert DeltaTable(sql.location("t")).transaction_version("loader") == 3


def test_optimize_restore_and_vacuum(sql):
    sql(f"CREATE TABLE t (n int) PARTITIONED BY (p int) STORED BY DELTA TBLPROPERTIES ({VECTORS})")
    path = sql.location("t")
    for n in range(3):
        sql(f"INSERT INTO t VALUES ({n}, 1), ({n + 10}, 1), ({n}, 2)")
    sql("DELETE FROM t WHERE n = 10")
    rows = ours(sql, "SELECT * FROM t")
    assert sql("OPTIMIZE t WHERE p = 1") == [(3, 1)] and sql("OPTIMIZE t") == [(3, 1)]
    assert sql("OPTIMIZE t") == [(0, 0)] and sql("SELECT * FROM table_changes('t', 5)") == []
    assert theirs(path) == rows
    assert sql("RESTORE TABLE t TO VERSION AS OF 4") == [(2, 6)] and theirs(path) == rows
    sql("ALTER TABLE t CONCATENATE")
    (path / "notes").mkdir()
    for stray in [path / "notes/_hidden", path / "stray"]:
        stray.write_text("x")
    for file in path.rglob("*"):
        os.utime(file, (1e9, 1e9))
    # The other files are as old, but left the table just now.
    assert sql("VACUUM t") == [(f"file:{path}/stray",)]
    refused(sql, "VACUUM t RETAIN 1 HOURS", "retains files for 168 hours")
    sql(NO_RETENTION)
    assert len(sql("VACUUM t RETAIN 0 HOURS DRY RUN")) == 9 and len(sql("VACUUM t RETAIN 0 HOURS")) == 9
    assert ours(sql, "SELECT * FROM t") == theirs(path) == rows and (path / "notes/_hidden").exists()
    refused(sql, "RESTORE t VERSION AS OF 4", "is gone")


def test_other_statements_are_right_or_refused(sql, tmp_path):
    sql("CREATE TABLE t (n int) PARTITIONED BY (p int) STORED BY DELTA TBLPROPERTIES ('owner.team'='x')")
    sql("INSERT INTO t VALUES (1, 1)")
    for statement in [
        f"LOAD DATA LOCAL INPATH '{tmp_path}' INTO TABLE t PARTITION (p = 1)",
        "MSCK REPAIR TABLE t",
        "ALTER TABLE t ADD PARTITION (p = 2)",
        "ALTER TABLE t DROP PARTITION (p = 1)",
        "ALTER TABLE t SET FILEFORMAT orc",
        f"ALTER TABLE t SET LOCATION '{tmp_path}'",
        "ALTER TABLE t SET TBLPROPERTIES ('transactional'='true')",
        "ALTER TABLE t SET TBLPROPERTIES ('delta.enableRowTracking'='true')",
        "ALTER TABLE default.numbers SET TBLPROPERTIES ('spark.sql.sources.provider'='delta')",
        "FROM default.numbers INSERT INTO t SELECT n, 1 INSERT INTO t SELECT n, 2",
        "OPTIMIZE t ZORDER BY (n)",
        "CREATE TEMPORARY TABLE u (n int) STORED BY DELTA",
    ]:
        refused(sql, statement, "not supported")
    sql("CACHE TABLE t")
    sql("ALTER TABLE t SET TBLPROPERTIES ('delta.appendOnly'='true')")
    refused(sql, "DELETE FROM t", "only takes appends")
    assert sql("SHOW TBLPROPERTIES t ('owner.team')")[0][-1] == "x"
    assert ("STORED BY DELTA",) in sql("SHOW CREATE TABLE t")
    columns = f"SELECT column_name FROM information_schema.columns WHERE table_schema = '{sql.database}'"
    assert sql(columns) == [("n",)]
    sql("CREATE TABLE twin LIKE t")
    assert len(sql("DESCRIBE HISTORY twin")) == 1
    sql("ALTER TABLE t RENAME TO u")
    path = sql.location("u")
    assert sql("SELECT * FROM u") == theirs(path) == [(1, 1)] and path.name == "u"
    entry(path, 3).write_text("{")
    refused(sql, "SELECT * FROM u", "corrupt")
    sql("DROP TABLE u")
    assert not path.exists()


def test_what_we_lack_is_refused_by_name(sql, tmp_path):
    write_deltalake(tmp_path, pa.table({"n": [1]}))
    attach(sql, tmp_path)
    writers = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": ["rowTracking"]}
    append_entry(tmp_path, 1, {"protocol": writers})
    assert sql("SELECT * FROM t") == [(1,)]
    for statement in ["INSERT INTO t VALUES (2)", "DELETE FROM t", "OPTIMIZE t", "VACUUM t"]:
        refused(sql, statement, "feature rowTracking is not supported")
    readers = {"minReaderVersion": 3, "readerFeatures": ["teleport"], "writerFeatures": ["teleport"]}
    append_entry(tmp_path, 2, {"protocol": writers | readers})
    refused(sql, "SELECT * FROM t", "feature teleport is not supported")


@pytest.mark.parametrize(
    "spelling", ["../other/{}", "%2E%2E/other/{}", "file:{root}/other/{}", "{root}/other/{}"]
)
def test_a_log_leads_to_no_file_outside_its_table(sql, tmp_path, spelling):
    for name in ["t", "other"]:
        write_deltalake(tmp_path / name, pa.table({"n": [1]}))
    attach(sql, tmp_path / "t")
    [add] = actions(tmp_path / "other", 0, "add")
    append_entry(tmp_path / "t", 1, {"add": add | {"path": spelling.format(add["path"], root=tmp_path)}})
    refused(sql, "SELECT * FROM t", "outside its directory")


def test_the_past_has_the_policies_of_the_present(start_daemon):
    settings = {"hive.security.authorization.enabled": "true", "hive.users.in.admin.role": "hive"}
    port = start_daemon(*hiveconf(settings)).port
    with Sql(port) as admin, hive.connect("localhost", port, username="ann") as connection:
        ann = Sql.__new__(Sql)
        ann.connection = connection
        admin("SET ROLE ADMIN")
        admin("CREATE TABLE t STORED BY DELTA AS SELECT 1 AS n, 'secret' AS s UNION ALL SELECT 2, 'secret'")
        admin("DELETE FROM t")
        past = ["t VERSION AS OF 0", "table_changes('t', 1)"]
        for statement in [*(f"SELECT n FROM {it}" for it in past), "DESCRIBE HISTORY t"]:
            refused(ann, statement, "Permission denied")
        admin("GRANT SELECT (n) ON t TO USER ann")
        assert len(ann("SELECT n, _change_type FROM table_changes('t', 1)")) == 2
        refused(ann, "SELECT s FROM t VERSION AS OF 0", "Permission denied")
        admin("GRANT SELECT ON t TO USER ann")
        admin("CREATE ROW FILTER f ON t TO USER ann USING (n = 2)")
        admin("CREATE COLUMN MASK m ON t (s) TO USER ann USING ('hidden')")
        assert [ann(f"SELECT n, s FROM {it}") for it in past] == [[(2, "hidden")]] * 2
        for statement in ["DESCRIBE HISTORY t", "RESTORE t VERSION AS OF 0", "OPTIMIZE t", "VACUUM t"]:
            refused(ann, statement, "Permission denied")


def play(sql, seed, properties, steps):
    """Random statements. Each version, and each change between two, must be what a dictionary says."""
    dice, rows, versions = random.Random(seed), {}, [[]]
    sql(f"""CREATE TABLE t (id int, p int, v int) USING DELTA PARTITIONED BY (p)
        TBLPROPERTIES ({", ".join(["'delta.checkpointInterval'='4'", *properties])})""")
    for _ in range(steps):
        ids, low, value = dice.sample(range(60), 8), dice.randrange(60), dice.randrange(1000)
        chosen = [key for key in rows if low <= key < low + 12]
        values = ", ".join(f"({key}, {key % 3}, {value})" for key in ids)
        match dice.choice(
            ["merge", "merge", "merge", "update", "delete", "overwrite", "optimize", "restore"]
        ):
            case "merge":
                sql(f"""MERGE INTO t USING (VALUES {values}) s (id, p, v) ON t.id = s.id
                    WHEN MATCHED AND t.v % 3 = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = s.v
                    WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.p, s.v)""")
                gone = {key for key in ids if rows.get(key, 1) % 3 == 0}
                rows = {key: it for key, it in (rows | dict.fromkeys(ids, value)).items() if key not in gone}
            case "update":
                sql(f"UPDATE t SET v = v + 1 WHERE id BETWEEN {low} AND {low + 11}")
                rows = rows | {key: rows[key] + 1 for key in chosen}
            case "delete":
                sql(f"DELETE FROM t WHERE id BETWEEN {low} AND {low + 11}")
                rows = {key: it for key, it in rows.items() if key not in chosen}
            case "overwrite":
                sql(f"INSERT OVERWRITE TABLE t VALUES ({low}, {low % 3}, {value})")
                rows = {key: it for key, it in rows.items() if key % 3 != low % 3} | {low: value}
            case "optimize":
                sql("OPTIMIZE t")
            case "restore":
                version = dice.randrange(len(versions))
                sql(f"RESTORE t VERSION AS OF {version}")
                rows = {key: it for key, _, it in versions[version]}
        expected = sorted(((key, key % 3, it) for key, it in rows.items()), key=repr)
        assert ours(sql, "SELECT * FROM t") == expected
        assert sql("SELECT count(*), max(id) FROM t") == [(len(rows), max(rows, default=None))]
        if sql("DESCRIBE HISTORY t LIMIT 1")[0][0] == len(versions):
            versions.append(expected)
    for version in dice.sample(range(len(versions)), 5):
        assert ours(sql, f"SELECT * FROM t VERSION AS OF {version}") == versions[version]
        sign = "if(_change_type IN ('insert', 'update_postimage'), 1, -1)"
        net = f"SELECT id, p, v, sum({sign}) AS n FROM table_changes('t', {version + 1}) GROUP BY id, p, v"
        old, new = set(versions[version]), set(versions[-1])
        changes = {(*row, 1) for row in new - old} | {(*row, -1) for row in old - new}
        assert set(sql(f"{net} HAVING n != 0")) == changes
    return versions


@pytest.mark.parametrize("properties", [[], [VECTORS], [FEED, MAPPED], [VECTORS, FEED]], ids=str)
@pytest.mark.parametrize("seed", [1, *(pytest.param(it, marks=pytest.mark.long) for it in range(2, 6))])
def test_random_statements_agree_with_a_model(sql, seed, properties):
    versions = play(sql, seed, properties, 30 if seed == 1 else 100)
    for version in [len(versions) // 2, len(versions) - 1]:
        assert theirs(sql.location("t"), "SELECT id, p, v FROM t", version) == versions[version]


def test_daemons_read_vectors_mapped_columns_and_the_past(tmp_path):
    def has_stages():
        with contextlib.suppress(OperationalError):
            return "Stage 1" in clusters.explain(sql, "SELECT sum(n) FROM first")

    settings = [*clusters.SETTINGS, "hive.auto.convert.join.noconditionaltask.size=10"]
    with Cluster(BINARY, tmp_path, settings) as cluster:
        for _ in range(2):
            cluster.add_daemon(clusters.MEMORY)
        with Sql(cluster.coordinator(tmp_path / "data", clusters.MEMORY).port) as sql:
            sql("CREATE TABLE first STORED BY DELTA AS SELECT 1 AS n")
            wait_until(has_stages)
            play(sql, 7, [VECTORS, MAPPED], 20)
            assert "Stage 1" in clusters.explain(sql, "SELECT sum(v) FROM t")


def test_deletion_vectors_span_the_row_groups_of_a_large_file(sql, tmp_path):
    dice, count = random.Random(1), 150_000
    rows = pa.table({"n": range(count), "filler": [dice.randbytes(40) for _ in range(count)]})
    write_deltalake(tmp_path, rows, writer_properties=WriterProperties(max_row_group_size=40_000))
    attach(sql, tmp_path)
    sql(f"ALTER TABLE t SET TBLPROPERTIES ({VECTORS})")
    sql("DELETE FROM t WHERE n % 7 = 0")
    sql("DELETE FROM t WHERE n BETWEEN 79000 AND 81000")
    kept = [n for n in range(count) if n % 7 and not 79000 <= n <= 81000]
    query = "SELECT count(*), sum(n) FROM t"
    assert sql(query) == theirs(tmp_path, query) == [(len(kept), sum(kept))]
    assert sql(f"{query} WHERE n > 130000") == theirs(tmp_path, f"{query} WHERE n > 130000")
    sql(f"ALTER TABLE t SET TBLPROPERTIES ({VECTORS.replace('true', 'false')})")
    sql("DELETE FROM t WHERE n = 1")
    assert sql(query) == theirs(tmp_path, query) == [(len(kept) - 1, sum(kept) - 1)]


def test_writers_in_several_processes_lose_no_commit(remote, tmp_path):
    race(remote.uri("t"), hiveconf(remote.store.settings(remote.proxy.port)), tmp_path)


def test_nor_do_they_on_local_disk(tmp_path):
    race(tmp_path / "t", [], tmp_path)


def race(location, arguments, directory, rounds=6):
    with contextlib.ExitStack() as stack:
        daemons = [stack.enter_context(Daemon(BINARY, directory / str(it), arguments)) for it in range(3)]
        sessions = [stack.enter_context(Sql(daemon.port)) for daemon in daemons for _ in range(2)]
        sessions[0](
            f"CREATE EXTERNAL TABLE t STORED BY DELTA LOCATION '{location}' AS SELECT -1 AS id, 0 AS n"
        )
        for sql in sessions[2::2]:
            attach(sql, location)

        def work(number):
            for turn in range(rounds):
                sessions[number](f"INSERT INTO t VALUES ({number}, {turn})")
                sessions[number]("UPDATE t SET n = n + 1 WHERE id = -1")

        with ThreadPoolExecutor(len(sessions)) as threads:
            list(threads.map(work, range(len(sessions))))
        appended = [(number, turn) for number in range(len(sessions)) for turn in range(rounds)]
        for sql in sessions:
            assert sql("SELECT * FROM t ORDER BY id, n") == [(-1, len(appended)), *appended]
        assert len(sessions[0]("DESCRIBE HISTORY t")) == 1 + 2 * len(appended)


@on_s3
def test_a_warm_query_only_looks_for_the_next_entry(remote):
    sql = remote.start({"hive.query.results.cache.enabled": "false"})
    sql("CREATE TABLE t STORED BY DELTA AS SELECT 1 AS n")
    for _ in range(2):
        remote.proxy.reset()
        assert sql("SELECT sum(n) FROM t") == [(1,)]
    assert [call.head.split()[0] for call in remote.proxy.calls] == [b"HEAD"] * 2
