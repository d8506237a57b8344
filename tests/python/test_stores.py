"""Tables on real S3 and HDFS. Each store's own client puts files there and looks at what llap left."""

import getpass
import io
import os
import struct
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor

import pyorc
import pytest
from pyhive.exc import OperationalError

from bench.daemon import hiveconf
from bench.proxy import Fault, Proxy
from bench.remote import ACCESS_KEY, S3
from store_fixtures import on_hdfs, on_s3
from support import Sql, wait_until

IMPATIENT = {"llap.store.timeout.seconds": "2", "llap.store.retries": "1"}
either_outage = pytest.mark.parametrize(
    "fault", [Fault.REFUSE, pytest.param(Fault.HANG, marks=pytest.mark.long)]
)


def data_reads(proxy):
    return [call for call in proxy.calls if call.reads_data]


def listings(proxy):
    return [call for call in proxy.calls if b"list-type" in call.head]


def orc(values):
    with io.BytesIO() as file:
        with pyorc.Writer(file, "struct<n:bigint,s:string>", stripe_size=1 << 20) as writer:
            writer.writerows(values)
        return file.getvalue()


@pytest.mark.parametrize("file_format", ["ORC", "PARQUET", "TEXTFILE"])
def test_a_table_lives_and_dies_on_the_store(remote, file_format):
    sql = remote.start()
    sql("CREATE DATABASE d")
    sql(f"CREATE TABLE d.t (n int) PARTITIONED BY (p string) STORED AS {file_format}")
    sql("INSERT INTO d.t VALUES (1, 'a b'), (2, '50%/é?#'), (3, NULL)")
    sql("INSERT OVERWRITE TABLE d.t VALUES (4, 'a b')")
    assert sql("SELECT * FROM d.t ORDER BY n") == [
        (2, "50%/é?#"),
        (3, "__HIVE_DEFAULT_PARTITION__"),
        (4, "a b"),
    ]
    directories = [file.split("/")[0] for file in remote.files("d.db/t")]
    assert directories == ["p=50%25%2Fé%3F%23", "p=__HIVE_DEFAULT_PARTITION__", "p=a b"]

    sql("ALTER TABLE d.t PARTITION (p='a b') RENAME TO PARTITION (p='c')")
    sql("ALTER TABLE d.t RENAME TO d.u")
    assert sql("SELECT n FROM d.u WHERE p = 'c'") == [(4,)]
    assert sql.value("SELECT INPUT__FILE__NAME FROM d.u WHERE p = 'c'").startswith(remote.uri("d.db/u/p=c/"))
    assert (remote.files("d.db/t"), len(remote.files("d.db/u"))) == ([], 3)
    sql("ALTER TABLE d.u DROP PARTITION (p='c')")
    sql("TRUNCATE TABLE d.u PARTITION (p='50%/é?#')")
    assert (sql("SELECT n FROM d.u"), len(remote.files())) == ([(3,)], 1)
    sql("ALTER TABLE d.u ADD PARTITION (p='empty')")
    sql("MSCK REPAIR TABLE d.u SYNC PARTITIONS")
    assert sql("SELECT count(*) FROM d.u") == [(1,)]
    assert sql("SHOW PARTITIONS d.u") == [
        ("p=50%25%2Fé%3F%23",),
        ("p=__HIVE_DEFAULT_PARTITION__",),
        ("p=empty",),
    ]
    sql("DROP DATABASE d CASCADE")
    assert remote.files() == []


def test_each_query_sees_what_others_wrote_and_a_warm_one_reads_no_data(remote):
    remote.write("t/p=1/a", "1\n")
    remote.write("t/p=1/deep/b", "2\n")
    remote.write("t/p=1/_hidden/c", "100\n")
    remote.write("t/p=10/a", "3\n")
    sql = remote.start()
    sql(f"CREATE EXTERNAL TABLE t (n int) PARTITIONED BY (p int) LOCATION '{remote.uri('t')}'")
    sql("MSCK REPAIR TABLE t")
    query = "SELECT p, sum(n) FROM t GROUP BY p ORDER BY p"
    assert sql(query) == [(1, 3), (10, 3)]
    assert data_reads(remote.proxy)
    remote.proxy.reset()
    assert sql(query) == [(1, 3), (10, 3)]
    assert data_reads(remote.proxy) == []

    remote.write("t/p=1/a", "7\n")
    remote.store.remove(f"{remote.root}/t/p=1/deep/b")
    remote.write("t/p=10/new", "5\n")
    assert sql(query) == [(1, 7), (10, 8)]
    sql("DROP TABLE t")
    assert len(remote.files("t")) == 4


def test_a_large_file_is_read_in_ranges(remote):
    rows = [(n, os.urandom(20).hex()) for n in range(300_000)]
    data = orc(rows)
    assert len(data) > 5 << 20
    remote.store.write(f"{remote.root}/t/a", data)
    remote.store.write(f"{remote.root}/t/b", data)
    sql = remote.start()
    sql(f"CREATE EXTERNAL TABLE t (n bigint, s string) STORED AS ORC LOCATION '{remote.uri('t')}'")
    assert sql.value("SELECT sum(n) FROM t") == 2 * sum(range(300_000))
    assert sum(call.reply_bytes for call in remote.proxy.calls) < len(data) / 2
    assert sql("SELECT s FROM t WHERE n = 123456") == [(rows[123456][1],)] * 2


def test_a_file_of_many_parts_arrives_whole(remote, tmp_path):
    data = os.urandom(9 << 20).hex().encode()
    (tmp_path / "big").write_bytes(data)
    sql = remote.start()
    sql("CREATE TABLE t (s string)")
    sql(f"LOAD DATA LOCAL INPATH '{tmp_path}/big' INTO TABLE t")
    assert remote.files() == ["t/big"]
    assert remote.store.read(f"{remote.root}/t/big") == data
    sql("DROP TABLE t")


@on_s3
def test_only_wanted_partitions_are_listed_and_many_small_files_overlap(remote):
    for number in range(120):
        remote.write(f"t/p={number}/a", f"{number}\n")
    sql = remote.start()
    sql(f"CREATE EXTERNAL TABLE t (n int) PARTITIONED BY (p int) LOCATION '{remote.uri('t')}'")
    sql("MSCK REPAIR TABLE t")
    remote.proxy.reset()
    remote.proxy.delay_seconds = 0.2
    assert sql.value("SELECT sum(n) FROM t") == sum(range(120))
    assert remote.proxy.most_in_flight >= 32
    remote.proxy.delay_seconds = 0
    for condition, total, lists in [("true", 7140, 1), ("p = 7", 7, 1), ("p IN (3, 50, 90)", 143, 3)]:
        remote.proxy.reset()
        assert sql.value(f"SELECT sum(n) FROM t WHERE {condition}") == total
        assert len(remote.proxy.calls) == len(listings(remote.proxy)) == lists


def test_files_are_loaded_and_exported_across_stores(remote, tmp_path):
    for name, text in [("a.csv", "1\n"), ("b.csv", "2\n"), ("c.txt", "4\n"), ("_SUCCESS", "8\n")]:
        remote.write(f"in/{name}", text)
    (tmp_path / "a.csv").write_text("16\n")
    sql = remote.start()
    sql("CREATE TABLE t (n int)")
    sql(f"CREATE TABLE near (n int) LOCATION '{tmp_path}/near'")
    sql(f"LOAD DATA INPATH '{remote.uri('i*/*.csv')}' INTO TABLE t")
    sql(f"LOAD DATA LOCAL INPATH '{tmp_path}/a.csv' INTO TABLE t")
    sql(f"LOAD DATA INPATH '{remote.uri('in')}' INTO TABLE near")
    assert remote.files() == ["in/_SUCCESS", "t/a.csv", "t/a_copy_1.csv", "t/b.csv"]
    assert (sql.value("SELECT sum(n) FROM t"), (tmp_path / "near/c.txt").read_text()) == (19, "4\n")

    remote.write("out/old/file", "0\n")
    sql(f"INSERT OVERWRITE DIRECTORY '{remote.uri('out')}' SELECT max(n) FROM t")
    [name] = remote.files("out")
    assert remote.store.read(f"{remote.root}/out/{name}") == b"16\n"
    with pytest.raises(OperationalError, match="whole warehouse"):
        sql(f"INSERT OVERWRITE DIRECTORY '{remote.uri()}' SELECT 1")
    with pytest.raises(OperationalError, match="is a file"):
        sql(f"CREATE TABLE f (n int) LOCATION '{remote.uri('t/b.csv')}'")


def test_a_drop_spares_the_files_of_another_table(remote):
    sql = remote.start()
    sql("CREATE TABLE t (n int)")
    remote.write("t/inner/a", "1\n")
    other_name = remote.uri("t/inner").replace("s3a://", "s3://")
    sql(f"CREATE EXTERNAL TABLE inner_table (n int) LOCATION '{other_name}'")
    with pytest.raises(OperationalError, match="in use"):
        sql("TRUNCATE TABLE t")
    sql("DROP TABLE t")
    assert sql("SELECT n FROM inner_table") == [(1,)]


def test_readers_see_whole_commits_while_files_are_replaced(remote):
    sql = remote.start()
    sql("CREATE TABLE t (n int) PARTITIONED BY (p int)")
    overwrite = "INSERT OVERWRITE TABLE t VALUES ({0}, 1), ({0}, 2), ({0}, 3)"
    sql(overwrite.format(0))
    both = "SELECT count(*), count(DISTINCT n) FROM (SELECT n FROM t UNION ALL SELECT n FROM t) x"
    seen, is_done = set(), threading.Event()

    def read():
        with Sql(remote.daemon.port) as reader:
            reader("SET hive.llap.io.enabled=false")
            while not is_done.is_set():
                try:
                    seen.update(reader(both))
                except OperationalError as error:
                    seen.add(str(error))

    readers = [threading.Thread(target=read) for _ in range(2)]
    for reader in readers:
        reader.start()
    try:
        for round_number in range(1, 9):
            sql(overwrite.format(round_number))
    finally:
        is_done.set()
        for reader in readers:
            reader.join()
    assert seen == {(6, 1)}
    assert len(remote.files()) == 3


def test_an_open_query_outlives_an_overwrite_a_rename_and_a_drop(remote):
    sql = remote.start()
    with (
        Proxy(remote.store.port) as own_proxy,
        Sql(remote.daemon.port) as reader,
        ThreadPoolExecutor() as pool,
    ):
        # All calls to one name node share a connection, so the one to be held goes to another address.
        gate = remote.proxy if isinstance(remote.store, S3) else own_proxy
        location = remote.store.uri(f"{remote.root}/gate", gate.port)
        sql(f"CREATE EXTERNAL TABLE gate (n int) LOCATION '{location}'")
        sql("CREATE TABLE t AS SELECT 1 AS n")
        sql("CREATE TABLE u AS SELECT 2 AS n")
        gate.fail(1, Fault.PAUSE)
        rows = pool.submit(reader, "SELECT n FROM gate UNION ALL SELECT n FROM t UNION ALL SELECT n FROM u")
        try:
            wait_until(lambda: gate.has_failed)
            sql("INSERT OVERWRITE TABLE t VALUES (5)")
            sql("ALTER TABLE u RENAME TO v")
            sql("DROP TABLE v")
            assert not rows.done()
        finally:
            remote.proxy.reset()
            own_proxy.reset()
        assert sorted(rows.result()) == [(1,), (2,)]
        assert data_reads(remote.proxy)
    assert sql("SELECT n FROM t") == [(5,)]
    wait_until(lambda: len(remote.files()) == 1)


def test_removed_files_go_to_the_trash_unless_purged(remote):
    sql = remote.start({"fs.trash.interval": "60"})
    trash = f"/user/{getpass.getuser()}/.Trash/Current{remote.root}"
    for table in ["kept", "purged", "skipped"]:
        sql(f"CREATE TABLE {table} (n int) TBLPROPERTIES ('skip.trash'='{table == 'skipped'}')")
        remote.write(f"{table}/first", "1\n")
    sql("INSERT OVERWRITE TABLE kept VALUES (2)")
    sql("INSERT OVERWRITE TABLE skipped VALUES (2)")
    assert remote.store.files(trash) == ["kept/first"]
    sql("DROP TABLE kept")
    sql("DROP TABLE purged PURGE")
    sql("DROP TABLE skipped")
    contents = sorted(remote.store.read(f"{trash}/{file}") for file in remote.store.files(trash))
    assert (contents, remote.files()) == ([b"1\n", b"2\n"], [])


@either_outage
def test_an_unreachable_store_is_named_and_holds_up_no_local_table(remote, fault, tmp_path):
    sql = remote.start(IMPATIENT)
    sql("CREATE TABLE t AS SELECT 1 AS n")
    sql(f"CREATE TABLE near LOCATION '{tmp_path}/near' AS SELECT 2 AS n")
    remote.proxy.fail(1, fault, stays_down=True)
    for statement in ["SELECT * FROM t", "INSERT INTO t VALUES (3)"]:
        with pytest.raises(OperationalError, match=f"Cannot [a-z]+ {remote.uri('t')}"):
            sql(statement)
    assert sql("SELECT * FROM near") == [(2,)]
    remote.proxy.reset()
    assert sql("SELECT * FROM t") == [(1,)]


@on_s3
def test_no_message_shows_a_secret(remote):
    secret = "not-the-right-secret"
    sql = remote.start({"fs.s3a.secret.key": secret})
    for location in [remote.uri("t"), f"s3a://{ACCESS_KEY}:{secret}@warehouse/t"]:
        with pytest.raises(OperationalError, match="warehouse") as error:
            sql(f"CREATE EXTERNAL TABLE t (n int) LOCATION '{location}'")
        assert secret not in str(error.value)
    assert secret not in str(sql("SET") + sql("SET fs.s3a.secret.key"))


@pytest.mark.hive
@either_outage
def test_a_name_service_fails_over(hdfs, start_daemon, tmp_path, fault):
    with Proxy(hdfs.port) as first, Proxy(hdfs.port) as second:
        settings = IMPATIENT | {
            "fs.defaultFS": "hdfs://cluster",
            "dfs.nameservices": "cluster",
            "dfs.ha.namenodes.cluster": "one, two",
            "dfs.namenode.rpc-address.cluster.one": f"127.0.0.1:{first.port}",
            "dfs.namenode.rpc-address.cluster.two": f"127.0.0.1:{second.port}",
        }
        with Sql(start_daemon(*hiveconf(settings)).port) as sql:
            directory = f"/{os.urandom(6).hex()}"
            sql(f"CREATE TABLE t LOCATION '{directory}' AS SELECT 1 AS n")
            assert (len(hdfs.files(directory)), second.calls) == (1, [])
            first.fail(1, fault, stays_down=True)
            sql("INSERT INTO t VALUES (2)")
            assert sql.value("SELECT sum(n) FROM t") == 3
            assert sql.value("SELECT max(INPUT__FILE__NAME) FROM t").startswith(f"hdfs://cluster{directory}/")


@on_hdfs
def test_new_files_on_hdfs_take_their_directorys_group_and_acl(remote):
    sql, hdfs, table = remote.start(), remote.store, f"{remote.root}/t"
    sql("CREATE TABLE t (n int) PARTITIONED BY (p int)")
    sql("ALTER TABLE t ADD PARTITION (p=1)")
    hdfs.call("PUT", table, "SETOWNER", group="sales")
    hdfs.call("PUT", table, "MODIFYACLENTRIES", aclspec="default:user:ann:rwx,default:other::---")
    hdfs.call("PUT", f"{table}/p=1", "SETOWNER", group="audit")
    sql("INSERT INTO t VALUES (1, 1), (2, 2)")
    old, new = (
        hdfs.call("GET", f"{table}/{file}", "GETACLSTATUS")["AclStatus"] for file in remote.files("t")
    )
    assert (old["group"], old["permission"], old["entries"]) == ("audit", "644", [])
    assert (new["group"], new["permission"], new["entries"][0]) == ("sales", "660", "user:ann:rwx")


def test_new_local_files_take_their_directorys_group_and_acl(sql, tmp_path):
    groups = [4321] if os.geteuid() == 0 else [group for group in os.getgroups() if group != os.getegid()]
    (table := tmp_path / "t").mkdir()
    # Linux's form of user::rwx, user:1234:rwx, group::r-x, mask::rwx, other::---.
    entries = [(1, 7, -1), (2, 7, 1234), (4, 5, -1), (16, 7, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    try:
        os.chown(table, -1, groups[0])
        os.setxattr(table, "system.posix_acl_default", acl)
    except (IndexError, OSError):
        pytest.skip("it needs a second group, and ACLs")
    sql(f"CREATE TABLE t (n int) PARTITIONED BY (p int) LOCATION '{table}'")
    sql("INSERT INTO t VALUES (1, 1)")
    [file] = (table / "p=1").iterdir()
    (native := table / "p=1/_native").touch()
    assert file.stat().st_gid == file.parent.stat().st_gid == groups[0]
    assert len({os.getxattr(path, "system.posix_acl_access") for path in [file, native]}) == 1


@pytest.mark.parametrize("place", ["same mount", "/dev/shm"])
def test_local_files_go_to_the_trash(start_daemon, tmp_path, place, request):
    home = tmp_path / "home"
    if place != "same mount":
        home.symlink_to(request.getfixturevalue("other_mount"))
    with Sql(
        start_daemon(*hiveconf({"fs.trash.interval": "1"}), wrapper=["env", f"HOME={home}"]).port
    ) as sql:
        sql(f"CREATE TABLE t PARTITIONED BY (p) LOCATION '{tmp_path}/t' AS SELECT 1 AS n, 2 AS p")
        sql("DROP TABLE t")
    [file] = (home / f".Trash/Current{tmp_path}/t/p=2").iterdir()
    assert (file.read_text(), (tmp_path / "t").exists()) == ("1\n", False)
    assert (home / ".Trash").stat().st_mode & 0o777 == 0o700


@pytest.fixture
def other_mount():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        yield directory


def test_a_drop_spares_what_another_tables_partition_links_to(sql, tmp_path):
    sql(f"CREATE TABLE owner PARTITIONED BY (p) LOCATION '{tmp_path}/owner' AS SELECT 1 AS n, 1 AS p")
    (tmp_path / "linker").mkdir()
    (tmp_path / "linker/p=1").symlink_to(tmp_path / "owner/p=1")
    sql(f"CREATE EXTERNAL TABLE linker (n int) PARTITIONED BY (p int) LOCATION '{tmp_path}/linker'")
    sql("MSCK REPAIR TABLE linker")
    sql("DROP TABLE owner")
    assert sql("SELECT * FROM linker") == [(1, 1)]


def test_managed_and_external_tables_have_a_warehouse_each(remote):
    sql = remote.start(
        {
            "hive.metastore.warehouse.dir": remote.uri("managed"),
            "hive.metastore.warehouse.external.dir": remote.uri("external"),
        }
    )
    sql("CREATE DATABASE d")
    sql("CREATE TABLE d.plain AS SELECT 1 AS n")
    sql("CREATE TRANSACTIONAL TABLE d.acid (n int) STORED AS ORC")
    sql("INSERT INTO d.acid VALUES (1), (2)")
    sql("DELETE FROM d.acid WHERE n = 1")
    assert sql("SELECT n FROM d.acid") == [(2,)]
    assert {tuple(file.split("/")[:3]) for file in remote.files()} == {
        ("managed", "d.db", "acid"),
        ("external", "d.db", "plain"),
    }


def test_an_avro_schema_can_be_on_the_store(remote):
    schema = '{"type": "record", "name": "r", "fields": [{"name": "n", "type": "long"}]}'
    remote.write("r.avsc", schema)
    sql = remote.start()
    sql(f"CREATE TABLE t STORED AS AVRO TBLPROPERTIES ('avro.schema.url'='{remote.uri('r.avsc')}')")
    sql("INSERT INTO t VALUES (5)")
    assert sql("SELECT n FROM t") == [(5,)]
    remote.write("r.avsc", schema.replace("long", "string"))
    with pytest.raises(OperationalError, match="no longer has the table's columns"):
        sql("SELECT n FROM t")


def test_the_default_store_comes_from_hadoops_site_file(s3, start_daemon, tmp_path):
    setting = f"<property><name>fs.defaultFS</name><value>{s3.uri('')}</value></property>"
    (tmp_path / "core-site.xml").write_text(f"<configuration>{setting}</configuration>")
    directory = f"{tmp_path}/{os.urandom(6).hex()}"
    daemon = start_daemon(*hiveconf(s3.settings()), wrapper=["env", f"HADOOP_CONF_DIR={tmp_path}"])
    with Sql(daemon.port) as sql:
        sql(f"CREATE TABLE t LOCATION '{directory}' AS SELECT 1 AS n")
    assert len(s3.files(directory)) == 1
