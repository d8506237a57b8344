"""Transactional tables whose directories move, are shared, or are named unusually."""

import pytest
from pyhive.exc import OperationalError

from store_fixtures import on_hdfs
from support import Sql, wait_until

CREATE = "CREATE TRANSACTIONAL TABLE {} STORED AS ORC"


def swap_partitions(sql, after_insert=lambda: None):
    sql(CREATE.format("t (n int) PARTITIONED BY (p int)"))
    sql("INSERT INTO t VALUES (10, 1), (20, 2), (30, 3)")
    after_insert()
    assert sorted(sql("SELECT * FROM t")) == [(10, 1), (20, 2), (30, 3)]
    for old, new in [(1, 0), (2, 1), (0, 2)]:
        sql(f"ALTER TABLE t PARTITION (p={old}) RENAME TO PARTITION (p={new})")
    assert sorted(sql("SELECT * FROM t")) == [(10, 2), (20, 1), (30, 3)]


def test_partitions_of_one_write_can_change_places(sql):
    swap_partitions(sql)


def test_partitions_of_one_write_can_change_places_on_a_remote_store(remote):
    swap_partitions(remote.start())


@on_hdfs
def test_partitions_can_change_places_when_their_files_agree_in_size_and_time(remote):
    def give_one_time():
        for name in remote.files("t"):
            remote.store.call("PUT", f"{remote.root}/t/{name}", "SETTIMES", modificationtime="1000")

    swap_partitions(remote.start(), give_one_time)


@on_hdfs
def test_no_two_files_of_a_write_agree_in_size_and_time(remote):
    sql = remote.start()
    sql(CREATE.format("t (n int) PARTITIONED BY (p int)"))
    sql("INSERT INTO t SELECT 1, pos FROM (SELECT posexplode(split(space(59), ' '))) numbers")
    paths = [f"{remote.root}/t/{name}" for name in remote.files("t") if "bucket" in name]
    files = [remote.store.call("GET", path, "GETFILESTATUS")["FileStatus"] for path in paths]
    assert len({(file["length"], file["modificationTime"]) for file in files}) == len(files) == 60


def test_a_transactional_table_shares_no_directory(sql):
    sql("CREATE TABLE plain STORED AS ORC AS SELECT 1 AS n")
    sql(CREATE.format("other (n int)"))
    sql(CREATE.format("t (n int)"))
    sql(CREATE.format("parted (n int) PARTITIONED BY (p int)"))
    sql("ALTER TABLE parted ADD PARTITION (p=1)")
    sql(f"CREATE EXTERNAL TABLE twin (n int) STORED AS ORC LOCATION '{sql.location('plain')}'")
    location = f"LOCATION '{sql.location('other')}'"
    for statement in [
        f"{CREATE.format('u (n int)')} {location}",
        f"{CREATE.format('u')} {location} AS SELECT 1 AS n",
        f"ALTER TABLE t SET {location}",
        f"ALTER TABLE parted ADD PARTITION (p=2) {location}",
        f"ALTER TABLE parted PARTITION (p=1) SET {location}",
        "ALTER TABLE plain SET TBLPROPERTIES ('EXTERNAL'='false', 'transactional'='true')",
    ]:
        with pytest.raises(OperationalError, match="cannot share"):
            sql(statement)


def test_the_cleaner_leaves_a_table_that_lies_inside(start_daemon):
    with Sql(start_daemon("--hiveconf", "hive.compactor.cleaner.run.interval=10ms").port) as sql:
        sql(CREATE.format("t (n int)"))
        sql("INSERT INTO t VALUES (1)")
        directory = sql.location("t")
        (directory / "stray").mkdir()
        sql(f"CREATE EXTERNAL TABLE lodger (n int) STORED AS ORC LOCATION '{directory}/lodger'")
        sql("INSERT INTO lodger VALUES (2)")
        sql("INSERT OVERWRITE TABLE t VALUES (3)")
        wait_until(lambda: not (directory / "stray").exists())
        assert sql("SELECT * FROM lodger") == [(2,)]


def test_columns_keep_their_positions(sql):
    sql(CREATE.format("t (a int, b int)"))
    for action, number in [("REPLACE COLUMNS (a int)", 10313), ("CHANGE b b int FIRST", 10311)]:
        with pytest.raises(OperationalError, match=f"Error {number}"):
            sql(f"ALTER TABLE t {action}")
    sql("ALTER TABLE t REPLACE COLUMNS (c int, d bigint, e int)")


def test_rows_change_in_a_partition_that_is_spelled_unusually(sql):
    sql(CREATE.format("t (n int) PARTITIONED BY (m string)"))
    sql("INSERT INTO t VALUES (1, '01'), (2, '01'), (3, '02'), (4, '2'), (5, '10')")
    sql("ALTER TABLE t PARTITION COLUMN (m int)")
    sql("UPDATE t SET n = n + 10 WHERE n IN (1, 5)")
    sql("DELETE FROM t WHERE n = 2")
    with pytest.raises(OperationalError, match="Changing rows in partition m=02"):
        sql("DELETE FROM t WHERE n = 3")
    assert sorted(sql("SELECT * FROM t")) == [(3, 2), (4, 2), (11, 1), (15, 10)]
    assert sorted(sql("SHOW PARTITIONS t")) == [("m=01",), ("m=02",), ("m=10",), ("m=2",)]


def test_a_session_cannot_read_the_keys_of_a_store(start_daemon):
    daemon = start_daemon(
        "--hiveconf",
        "fs.s3n.awsSecretAccessKey=hidden",
        wrapper=("env", "AWS_SECRET_ACCESS_KEY=hidden", "AWS_REGION=shown"),
    )
    with Sql(daemon.port) as sql:
        for statement in ["SET", "SET env:AWS_SECRET_ACCESS_KEY", "SELECT '${env:AWS_SECRET_ACCESS_KEY}'"]:
            assert "hidden" not in str(sql(statement))
        assert sql.value("SELECT '${env:AWS_REGION}'") == "shown"
