"""The cache's tier on disk, and the statements that warm it. Expected rows come from Python."""

import io
import os
import random
import shutil
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pyorc
import pytest
from pyhive.exc import OperationalError

from bench.daemon import hiveconf
from store_fixtures import on_s3
from support import Sql, llap, run, succeeded, wait_until

DISK = {"hive.llap.io.allocator.mmap": "true", "llap.cache.disk.size": "128m"}


def counters(sql, tier="disk"):
    return {name: value for own, name, value in sql("SHOW CACHE") if own == tier}


def data_calls(remote):
    return [call.head for call in remote.proxy.calls if call.reads_data]


def restart(remote, sql=None, settings=DISK):
    """A clean stop, or with `sql` a kill -9 once it has nothing left to write."""
    if sql:
        wait_until(lambda: counters(sql)["pending_writes"] == 0)
    else:
        assert remote.daemon.stop() == 0
    sql = remote.start(settings)
    remote.proxy.reset()
    return sql


def rows_from(first, count, width=4):
    generator = random.Random(first)
    return [(n, generator.randbytes(width).hex()) for n in range(first, first + count)]


def encode(stored_as, rows):
    out = io.BytesIO()
    if stored_as == "orc":
        options = {"bloom_filter_columns": ["s"], "compression": pyorc.CompressionKind.NONE}
        with pyorc.Writer(out, "struct<n:bigint,s:string>", **options) as writer:
            writer.writerows(rows)
    elif stored_as == "parquet":
        table = pa.table({"n": [n for n, _ in rows], "s": [s for _, s in rows]})
        pq.write_table(table, out, row_group_size=20_000, write_page_index=True)
    else:
        out.write("".join(f"{n}\x01{s}\n" for n, s in rows).encode())
    return out.getvalue()


def create_remote(remote, sql, stored_as, *, has_large_file=False):
    """Gives the rows of ten small partitions, and perhaps of a file whose columns load side by side."""
    parts = [rows_from(p * 100, 100) for p in range(10)] + [rows_from(1000, 50_000, 100)] * has_large_file
    for p, rows in enumerate(parts):
        remote.store.write(f"{remote.root}/t/p={p}/file", encode(stored_as, rows))
    sql(f"""CREATE EXTERNAL TABLE t (n bigint, s string) PARTITIONED BY (p int)
        STORED AS {stored_as} LOCATION '{remote.uri("t")}'""")
    sql("MSCK REPAIR TABLE t")
    return [(n, s, p) for p, rows in enumerate(parts) for n, s in rows]


@on_s3
@pytest.mark.parametrize(("stored_as", "is_killed"), [("orc", True), ("parquet", False), ("textfile", False)])
def test_a_restart_reads_no_data_from_the_store(remote, stored_as, is_killed):
    sql = remote.start(DISK)
    rows = create_remote(remote, sql, stored_as, has_large_file=True)
    expected = {
        f"SELECT n FROM t WHERE s = '{rows[30_000][1]}'": [(30_000,)],
        "SELECT s FROM t WHERE n = 250": [(rows[250][1],)],
        "SELECT count(*) FROM t": [(len(rows),)],
        "SELECT min(n), max(n) FROM t": [(0, len(rows) - 1)],
        "SELECT count(*) FROM t a JOIN t b ON a.n = b.n + 1 WHERE b.p = 3": [(100,)],
    }
    assert {query: sql(query) for query in expected} == expected
    assert data_calls(remote)
    sql = restart(remote, sql if is_killed else None)
    assert {query: sql(query) for query in expected} == expected
    assert data_calls(remote) == []
    disk = counters(sql)
    assert disk["hits"] > 0 and disk["read_bytes"] > 0 and disk["errors"] == 0


@on_s3
@pytest.mark.parametrize("memory", ["0", "1g"])
def test_parts_of_columns_from_either_tier_add_up(remote, memory):
    settings, generator = DISK | {"hive.llap.io.memory.size": memory}, random.Random(memory)
    sql = remote.start(settings)
    rows = create_remote(remote, sql, "orc", has_large_file=True)
    for step in range(24):
        if step % 6 == 0:
            sql("llap cache -purge")
            sql(f"CACHE TABLE t ({'ns'[step // 6 % 2]}) WHERE p >= {generator.randrange(10)}")
        if step % 12 == 1:
            sql = restart(remote, settings=settings)
        first = generator.choice([generator.randrange(1000), generator.randrange(60_000)])
        last, partition = first + generator.choice([0, 150, 12_000]), generator.randrange(10)
        wanted = [row for row in rows if first <= row[0] <= last and row[2] >= partition]
        query = (
            f"SELECT count(*), min(s), max(n) FROM t WHERE n BETWEEN {first} AND {last} AND p >= {partition}"
        )
        least, greatest = min((s for _, s, _ in wanted), default=None), wanted[-1][0] if wanted else None
        assert sql(query) == [(len(wanted), least, greatest)], query


@on_s3
def test_a_transactional_table_comes_back_with_its_deletes(remote):
    sql = remote.start(DISK)
    sql("CREATE TABLE t (n int, s string) STORED AS ORC TBLPROPERTIES ('transactional'='true')")
    query = "SELECT n, s FROM t ORDER BY n"
    for change in ["INSERT INTO t VALUES (1, 'a'), (2, 'b')", "INSERT INTO t VALUES (3, 'c')",
                   "UPDATE t SET s = 'z' WHERE n = 2", "DELETE FROM t WHERE n = 1"]:  # fmt: skip
        sql(change)
        sql(query)
    sql = restart(remote)
    assert sql(query) == [(2, "z"), (3, "c")]
    assert data_calls(remote) == []
    sql("DELETE FROM t WHERE n = 3")
    assert restart(remote)(query) == [(2, "z")]


@on_s3
def test_cache_table_loads_what_it_names(remote):
    sql = remote.start(DISK)
    rows = create_remote(remote, sql, "orc")
    sql = restart(remote)
    [(partitions, count, cached_bytes, read_bytes)] = sql("CACHE TABLE t (n) WHERE p BETWEEN 2 AND 4")
    assert (partitions, count) == (3, 300) and cached_bytes > 0 and read_bytes > 0
    assert sql("CACHE TABLE t (n, p) PARTITION (p = 3)")[0][::3] == (1, 0)

    # What it reports has been written.
    sql = remote.start(DISK | {"llap.read.only": "true"})
    remote.proxy.reset()
    assert sql("SELECT count(*), sum(n) FROM t WHERE p IN (2, 4) AND n > 400") == [(99, sum(range(401, 500)))]
    assert data_calls(remote) == []
    assert sql("SELECT s FROM t WHERE p = 2 AND n = 200") == [(rows[200][1],)]
    assert data_calls(remote)

    assert sql("ANALYZE TABLE t CACHE METADATA") is None
    sql = restart(remote)
    assert (sql.value("SELECT count(*) FROM t"), sql.value("SELECT max(n) FROM t")) == (1000, 999)
    assert sql("SELECT s FROM t WHERE n = 5000") == []
    assert data_calls(remote) == []


@on_s3
def test_cache_table_can_be_cancelled(remote):
    sql = remote.start(DISK)
    create_remote(remote, sql, "orc")
    sql("SET hive.query.timeout.seconds=1s")
    remote.proxy.delay_seconds = 1
    with pytest.raises(OperationalError, match=r"(?i)timed out|timeout|cancel"):
        sql("CACHE TABLE t")
    remote.proxy.delay_seconds = 0
    sql("RESET")
    assert sql("CACHE TABLE t")[0][:2] == (10, 1000)


def test_cache_table_refuses_what_it_cannot_do(sql):
    sql("CREATE TABLE t (n int) PARTITIONED BY (p int)")
    sql("CREATE TABLE plain AS SELECT 1 AS n")
    sql("CREATE VIEW v AS SELECT * FROM t")
    for statement, message in {
        "t (nothing)": "nothing",
        "t WHERE n = 1": "only partition columns",
        "t PARTITION (p = 1)": "Partition not found",
        "plain WHERE n = 1": "not a partitioned table",
        "v": "is a view",
    }.items():
        with pytest.raises(OperationalError, match=message):
            sql(f"CACHE TABLE {statement}")
    assert sql("CACHE TABLE t") == [(0, 0, 0, 0)]
    assert sql("CACHE TABLE plain")[0][:2] == (1, 1)
    assert sql("CACHE TABLE plain")[0][3] == 0
    assert counters(sql) == {}


@on_s3
def test_an_object_that_changed_while_the_daemon_was_down_is_read_again(remote):
    sql = remote.start(DISK)
    remote.write("t/file", "old\n")
    sql(f"CREATE EXTERNAL TABLE t (s string) LOCATION '{remote.uri('t')}'")
    assert sql("SELECT * FROM t") == [("old",)]
    remote.daemon.stop()
    remote.write("t/file", "new\n")
    assert remote.start(DISK)("SELECT * FROM t") == [("new",)]


def test_only_the_same_bytes_read_in_the_same_way_are_found(start_daemon, tmp_path):
    file = tmp_path / "t/file"
    file.parent.mkdir()
    file.write_text("1,2\x012020-01-01 00:00:00\n")
    with start_daemon(*hiveconf(DISK)) as daemon, Sql(daemon.port) as sql:
        sql(f"CREATE EXTERNAL TABLE t (s string, at timestamp with local time zone) LOCATION '{file.parent}'")
        file.touch()
        started = time.time()
        assert sql.value("SELECT s FROM t") == "1,2"
        # A file this fresh could change again and keep its times.
        assert (
            counters(sql)["written_bytes"] == counters(sql)["pending_writes"] == 0
            or time.time() > started + 1
        )
        sql("SET TIME ZONE 'UTC'")
        sql("CACHE TABLE t")
    with start_daemon(*hiveconf(DISK)) as daemon, Sql(daemon.port) as sql:
        for zone, is_read in [("UTC", False), ("Asia/Tokyo", True)]:
            sql(f"SET TIME ZONE '{zone}'")
            assert bool(sql("CACHE TABLE t")[0][3]) == is_read
        sql("ALTER TABLE t SET SERDEPROPERTIES ('field.delim'=',')")
        assert sql.value("SELECT s FROM t") == "1"
    before = file.stat()
    file.write_text("3,4\x012020-01-01 00:00:00\n")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with Sql(start_daemon(*hiveconf(DISK)).port) as sql:
        sql("CACHE TABLE t")
        assert sql.value("SELECT s FROM t") == "3"


@on_s3
def test_dropping_and_purging_leave_nothing_readable(remote, tmp_path):
    secrets = tmp_path / "data/llap-cache/secrets"
    sql = remote.start(DISK)
    create_remote(remote, sql, "textfile")
    sql(f"CREATE EXTERNAL TABLE other (n bigint, s string) LOCATION '{remote.uri('t/p=1')}'")
    sql("CACHE TABLE t")
    sql("CACHE TABLE other")
    assert len(list(secrets.iterdir())) == 2
    assert secrets.parent.stat().st_mode & 0o777 == 0o700
    sql = restart(remote)
    sql("DROP TABLE other")
    assert len(list(secrets.iterdir())) == 1
    assert sql("CACHE TABLE t")[0][3] == 0
    succeeded(llap("cache", "-purge", "--data-dir", remote.daemon.data_dir))
    assert list(secrets.iterdir()) == []
    assert restart(remote)("CACHE TABLE t")[0][3] > 0


def overwrite(root):
    for block in (root / "blocks").iterdir():
        with block.open("r+b") as file:
            for offset in range(4096 + 40, 1 << 20, 4096):
                file.seek(offset)
                file.write(b"damage")


def truncate(root):
    for block in (root / "blocks").iterdir():
        os.truncate(block, 5000)


def spoil_secrets(root):
    for secret in (root / "secrets").iterdir():
        secret.write_bytes(b"x" + secret.read_bytes())


def make_foreign(root):
    shutil.rmtree(root)
    root.mkdir()
    (root / "thesis.txt").write_text("not a cache")


@on_s3
@pytest.mark.parametrize(
    "damage",
    [overwrite, truncate, spoil_secrets, make_foreign, lambda root: (root / "format").write_text("?")],
)
def test_damage_costs_only_speed_and_one_line(remote, tmp_path, capfd, damage):
    sql = remote.start(DISK)
    rows = create_remote(remote, sql, "orc")
    sql("CACHE TABLE t")
    remote.daemon.stop()
    damage(tmp_path / "data/llap-cache")
    capfd.readouterr()
    assert remote.start(DISK)("SELECT * FROM t ORDER BY n") == rows
    assert remote.daemon.stop() == 0
    [line] = capfd.readouterr().err.splitlines()
    assert "The disk cache in" in line
    if damage is make_foreign:
        assert os.listdir(tmp_path / "data/llap-cache") == ["thesis.txt"]
    else:
        assert remote.start(DISK)("CACHE TABLE t (n)")[0][1] == len(rows)


@pytest.mark.parametrize(("options", "message"), [("size=1m", "may be full"), ("ro", "Read-only")])
def test_a_full_or_read_only_disk_costs_only_speed(start_daemon, tmp_path, capfd, options, message):
    if not shutil.which("unshare") or run("unshare", "-rm", "true").returncode:
        pytest.skip("this user cannot mount a small file system")
    small, table, rows = tmp_path / "small", tmp_path / "t", rows_from(0, 30_000, 50)
    small.mkdir()
    table.mkdir()
    (table / "file").write_bytes(encode("orc", rows))
    mount = ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o {options} none "$0" && exec "$@"', small]
    settings = DISK | {"hive.llap.io.allocator.mmap.path": small, "hive.llap.io.memory.size": "0"}
    with start_daemon(*hiveconf(settings), wrapper=mount) as daemon, Sql(daemon.port) as sql:
        sql(f"CREATE EXTERNAL TABLE t (n bigint, s string) STORED AS ORC LOCATION '{table}'")
        for _ in range(2):
            assert sql("CACHE TABLE t")[0][1] == len(rows)
            assert sql("SELECT sum(n), max(s) FROM t") == [(sum(range(len(rows))), max(s for _, s in rows))]
    assert daemon.process.returncode == 0
    [line] = capfd.readouterr().err.splitlines()
    assert message in line


def test_a_second_daemon_goes_without_the_directory(start_daemon, tmp_path):
    settings = hiveconf(DISK | {"hive.llap.io.allocator.mmap.path": tmp_path / "ssd"})
    with Sql(start_daemon(*settings).port) as sql:
        second = llap("sql", "--data-dir", tmp_path / "other", *settings, "-e", "SHOW CACHE")
        assert "disk" not in succeeded(second) and "another daemon is using it" in second.stderr
        assert counters(sql)["errors"] == 0
