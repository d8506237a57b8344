"""What ports, system tables, Flight SQL, Delta tables and materialized views keep from a restricted user."""

import contextlib
import json
import os
import re
import struct
import sys
import urllib.parse
from pathlib import Path

import pyarrow
import pyarrow.flight as flight
import pytest
from pyhive import hive

from bench.cluster import Cluster
from bench.daemon import hiveconf
from flights import Adbc, Calls, command, message
from pages import Pages, with_passwords
from support import BINARY, Sql, require, run, wait_until

AUTHORIZING = ["hive.security.authorization.enabled=true", "hive.users.in.admin.role=root"]
LOOPBACK, EVERYWHERE = "0100007F", "00000000"


class User(Sql):
    def __init__(self, port, name):
        self.connection = hive.connect("localhost", port, username=name)
        if name == "root":
            self("SET ROLE ADMIN")

    def is_denied(self, statement):
        with pytest.raises(hive.OperationalError, match="Permission denied"):
            self(statement)


@pytest.fixture
def users(start_daemon):
    """Starts a daemon with further settings. Gives it, and the sessions of `root`, `ann` and `bob`."""
    with contextlib.ExitStack() as sessions:

        def start(*settings):
            daemon = start_daemon(*hiveconf([*AUTHORIZING, *settings]))
            return daemon, *(sessions.enter_context(User(daemon.port, it)) for it in ["root", "ann", "bob"])

        yield start


def listening_addresses(process):
    """Of each of its ports, as the kernel prints them."""
    links = {os.path.realpath(path).rsplit("/", 1)[-1] for path in Path(f"/proc/{process.pid}/fd").iterdir()}
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    return sorted(row[1].split(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in links)


@pytest.mark.parametrize("has_logins", [False, True])
def test_without_logins_only_a_daemons_port_for_tasks_is_beyond_loopback(tmp_path, has_logins):
    arguments = ["--web-port=0", "--flight-port=0", "--hiveconf=llap.cluster.bind.host=0.0.0.0"]
    with Cluster(BINARY, tmp_path) as cluster:
        daemon = cluster.add_daemon(arguments + (with_passwords(tmp_path / "daemon-0") if has_logins else []))
        others = EVERYWHERE if has_logins else LOOPBACK
        assert listening_addresses(daemon.process) == [EVERYWHERE, others, others]
        url = urllib.parse.urlsplit(daemon.process.stdout.readline().split()[1])
        assert has_logins or url.hostname == "127.0.0.1"
        assert Pages(url.port).text("/readyz") == "ok\n"


def test_other_programs_secrets_are_not_listed(users):
    secrets = [
        "a.api.token=hush",
        "a.client-secret=hush",
        "a.url=jdbc:x://h?password=hush",
        "b.url=x://u:hush@h",
    ]
    daemon, _, ann, _ = users(*secrets, "a.sort.key=shown")
    for text in [str(ann("SET -v")), str(ann("SELECT * FROM sys.settings"))]:
        assert "hush" not in text and "a.sort.key" in text
    assert "hush" not in Pages(daemon.web_port, "ann").text("/conf")
    history = daemon.data_dir / "history.jsonl"
    wait_until(history.exists)
    assert history.stat().st_mode & 0o077 == 0


def test_the_cache_does_not_show_a_table_to_the_owner_of_its_namesake(users):
    _, _, ann, bob = users()
    ann("CREATE TABLE t (own int) STORED AS ORC")
    bob("CREATE TEMPORARY TABLE t (hidden int) STORED AS ORC")
    for user in [ann, bob]:
        user("INSERT INTO t VALUES (1), (2)")
        user("SELECT * FROM t")
    assert ann("SELECT DISTINCT column_name FROM sys.cache WHERE kind = 'data'") == [("own",)]


def test_a_grant_on_a_column_lists_a_delta_table(users):
    _, root, ann, bob = users()
    root("CREATE TABLE t (a int, b int) STORED BY DELTA")
    root("GRANT SELECT (a) ON t TO USER ann")
    assert (ann("SHOW TABLES"), bob("SHOW TABLES")) == ([("t",)], [])


def test_the_past_does_not_show_a_hidden_column_under_its_old_name(users):
    _, root, ann, bob = users()
    root("CREATE TABLE t (id int, note string) STORED BY DELTA")
    root("ALTER TABLE t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')")
    root("INSERT INTO t VALUES (1, 'hidden')")
    root("ALTER TABLE t CHANGE note private_note string")
    root("ALTER TABLE t ADD COLUMNS (note string)")
    root("GRANT SELECT (id, note) ON t TO USER ann")
    root("GRANT SELECT ON t TO USER bob")
    ann.is_denied("SELECT note FROM t VERSION AS OF 2")
    assert ann("SELECT id FROM t VERSION AS OF 3") == [(1,)]
    assert bob("SELECT note FROM t VERSION AS OF 2") == [("hidden",)]


def create_source(bob):
    bob("CREATE TABLE t (k int, s string) STORED AS ORC TBLPROPERTIES ('transactional' = 'true')")
    bob("INSERT INTO t VALUES " + ", ".join(f"({k}, 'true')" for k in range(100)))
    bob("GRANT SELECT ON t TO USER ann")


def test_a_readers_window_does_not_give_others_old_rows(users):
    _, root, ann, bob = users()
    create_source(bob)
    query, window = "SELECT s, count(*) n FROM t GROUP BY s", "TBLPROPERTIES ('rewriting.time.window' = '-1')"
    ann(f"CREATE MATERIALIZED VIEW of_ann {window} AS {query}")
    ann("GRANT SELECT ON of_ann TO PUBLIC")
    bob("INSERT INTO t VALUES (100, 'true')")
    assert [user(query)[0][1] for user in [ann, bob, root]] == [100, 101, 101]
    bob(f"CREATE MATERIALIZED VIEW of_bob {window} AS {query}")
    bob("INSERT INTO t VALUES (101, 'true')")
    assert root(query) == [("true", 101)]


def test_a_readers_view_cannot_give_others_values_of_its_own(users):
    _, root, ann, bob = users()
    create_source(bob)
    ann("""CREATE MATERIALIZED VIEW v
        ROW FORMAT SERDE 'org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe'
        WITH SERDEPROPERTIES ('llap.parquet.last.column' = 'false') STORED AS PARQUET
        AS SELECT count(*) n, max(s) s FROM t""")
    assert root("SELECT count(*), max(s) FROM t") == [(100, "true")]


def test_a_materialized_view_runs_only_code_that_its_builder_may_run(users):
    _, root, ann, bob = users(f"llap.python.executable={sys.executable}", "llap.functions.public=default.f")
    create_source(bob)
    ann("CREATE DATABASE own")
    for name in ["default.f", "own.f"]:
        root(f"CREATE FUNCTION {name}(k int) RETURNS int LANGUAGE PYTHON AS 'f = abs'")
    ann.is_denied("CREATE MATERIALIZED VIEW own.v DISABLE REWRITE AS SELECT f(k) k FROM t")
    ann("CREATE MATERIALIZED VIEW v DISABLE REWRITE AS SELECT f(k) k FROM t")

    root("GRANT admin TO USER bob")
    bob("SET ROLE ADMIN")
    bob("CREATE MATERIALIZED VIEW w DISABLE REWRITE AS SELECT TRANSFORM (k) USING 'cat' AS k FROM t")
    bob("GRANT ALTER ON w TO USER ann")
    ann("ALTER MATERIALIZED VIEW w REBUILD")
    root("REVOKE admin FROM USER bob")
    for user in [ann, bob]:
        user.is_denied("ALTER MATERIALIZED VIEW w REBUILD")


def ingest(url, directory, codec, claimed):
    """Uploads 800,000 compressed bytes that claim another size. Returns the reply's headers."""
    table, sink = pyarrow.table({"n": [7] * 100_000}), pyarrow.BufferOutputStream()
    options = pyarrow.ipc.IpcWriteOptions(compression=codec)
    with pyarrow.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    schema, batch = pyarrow.ipc.MessageReader.open_stream(sink.getvalue())
    body = batch.body.to_pybytes().replace(struct.pack("<q", 800_000), struct.pack("<q", claimed), 1)
    descriptor = message(
        (1, 2), (2, command("CommandStatementIngest", (1, message((1, 1), (2, 2))), (2, "t")))
    )
    messages = [
        message((1, descriptor), (2, schema.metadata.to_pybytes())),
        message((2, batch.metadata.to_pybytes()), (1000, body)),
    ]
    (directory / "call").write_bytes(b"".join(struct.pack(">BI", 0, len(it)) + it for it in messages))
    curl = ["curl", "-s", "--noproxy", "*", "--http2-prior-knowledge", "-H", "content-type: application/grpc"]
    call = re.sub(r"^[^:]+", "http", url) + "/arrow.flight.protocol.FlightService/DoPut"
    reply = run(*curl, "-D", "-", "-o", directory / "reply", "--data-binary", f"@{directory}/call", call)
    return urllib.parse.unquote(reply.stdout)


@pytest.mark.parametrize("codec", ["lz4", "zstd"])
def test_a_compressed_batch_is_held_to_the_limit_of_any_other(start_daemon, tmp_path, codec):
    require("curl")
    url = start_daemon("--flight-port=0").read_flight_url()
    assert "256 MiB once it is decoded" in ingest(url, tmp_path, codec, 1 << 60)
    assert "Cannot read" in ingest(url, tmp_path, codec, 8)
    ingest(url, tmp_path, codec, 800_000)
    with Adbc(url) as db:
        assert db("SELECT count(*), sum(n) FROM t") == [(100_000, 700_000)]


def test_only_an_admin_empties_the_cache(users):
    daemon, root, ann, _ = users()
    ann.is_denied("llap cache -purge")
    last = json.loads((daemon.data_dir / "audit.jsonl").read_text().splitlines()[-1])
    assert (last["user"], last["statement"], last["outcome"]) == ("ann", "llap cache -purge", "denied")
    root("SET ROLE NONE")
    assert len(root("llap cache -purge")) == 1


def test_only_an_admin_is_told_what_is_in_a_broken_log(users, tmp_path):
    _, root, ann, bob = users()
    root(f"CREATE TABLE t (k int) STORED BY DELTA LOCATION '{tmp_path}/t'")
    root("CREATE VIEW v AS SELECT k FROM t")
    for name in "tv":
        root(f"GRANT SELECT ON {name} TO USER ann")
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    protocol |= {"readerFeatures": ["hush"], "writerFeatures": ["hush"]}
    (tmp_path / "t/_delta_log" / f"{1:020}.json").write_text(json.dumps({"protocol": protocol}))

    def error(user, statement):
        with pytest.raises(hive.OperationalError) as raised:
            user(statement)
        return str(raised.value)

    assert "hush" in error(root, "SELECT * FROM t")
    statements = ["SELECT * FROM t", "DESCRIBE t", "INSERT INTO t VALUES (1)", "GRANT SELECT ON t TO PUBLIC"]
    for statement in statements:
        assert "has no privilege on table default.t" in error(bob, statement)
        assert "The Delta log of default.t cannot be read" in error(ann, statement)
    child = "CREATE TABLE c (k int, FOREIGN KEY (k) REFERENCES t (k) DISABLE NOVALIDATE)"
    for statement in [*statements, "SELECT * FROM v", "CREATE TABLE t (k int)", child]:
        assert "hush" not in error(ann, statement) + error(bob, statement)


def test_rangers_allow_on_one_column_lists_a_delta_table(users, tmp_path):
    def allow(user, column):
        names = {"database": "default", "table": "t", "column": column}
        resources = {level: {"values": [name]} for level, name in names.items()}
        return {"resources": resources, "policyItems": [{"users": [user], "accesses": [{"type": "select"}]}]}

    path = tmp_path / "ranger.json"
    path.write_text(json.dumps({"policies": [allow("ann", "k"), allow("bob", "absent")]}))
    _, root, ann, bob = users(f"llap.ranger.policy.file={path}")
    root("CREATE TABLE t (k int, hidden int) STORED BY DELTA")
    assert (ann("SHOW TABLES"), bob("SHOW TABLES")) == ([("t",)], [])


def test_prepared_statements_hold_bounded_memory(start_daemon):
    calls = Calls(start_daemon("--flight-port=0").read_flight_url())

    def prepare(padding):
        request = command("ActionCreatePreparedStatementRequest", (1, "SELECT ?" + " " * padding))
        [reply] = calls.act("CreatePreparedStatement", request)
        return reply.partition(b"Result")[2].partition(b"\n\x10")[2][:16]

    def bind(handle, size):
        table = pyarrow.table({"value": [bytes(size)]})
        target = flight.FlightDescriptor.for_command(command("CommandPreparedStatementQuery", (1, handle)))
        writer, _ = calls.client.do_put(target, table.schema, calls.token)
        with writer:
            writer.write_table(table)

    with pytest.raises(pyarrow.ArrowException, match="over 100 MiB"):
        prepare(100 << 20)
    first, second, third = (prepare(0) for _ in range(3))
    for handle in [first, second, second]:
        bind(handle, 63 << 20)
    for attempt in [lambda: bind(third, 2 << 20), lambda: prepare(2 << 20)]:
        with pytest.raises(pyarrow.ArrowException, match="would hold over 128 MiB"):
            attempt()
    calls.act("ClosePreparedStatement", command("ActionClosePreparedStatementRequest", (1, first)))
    bind(third, 2 << 20)


@pytest.mark.parametrize("encoding", ["dictionary", "runs", "views", "nested"])
def test_rows_that_share_a_value_are_held_to_their_whole_size(start_daemon, encoding):
    def shared(size, rows=600):
        value, zeros = pyarrow.array(["x" * size], pyarrow.large_string()), [0] * rows
        if encoding == "runs":
            return pyarrow.RunEndEncodedArray.from_arrays([rows], value)
        if encoding == "views":
            view = pyarrow.py_buffer(struct.pack("<i4sii", size, b"xxxx", 0, 0) * rows)
            return pyarrow.Array.from_buffers(pyarrow.string_view(), rows, [None, view, value.buffers()[2]])
        coded = pyarrow.DictionaryArray.from_arrays(zeros, value)
        return pyarrow.ListArray.from_arrays([0, rows], coded) if encoding == "nested" else coded

    calls = Calls(start_daemon("--flight-port=0").read_flight_url())

    def put(request, values):
        table = pyarrow.table({"s": values})
        target = flight.FlightDescriptor.for_command(request)
        writer, _ = calls.client.do_put(target, table.schema, calls.token)
        with writer:
            writer.write_table(table)

    upload = command("CommandStatementIngest", (1, message((1, 1), (2, 2))), (2, "t"))
    with pytest.raises(pyarrow.ArrowException, match="512 MiB once they are decoded"):
        put(upload, shared(1 << 20))
    with pytest.raises(pyarrow.ArrowException, match="too many parameters"):
        put(command("CommandPreparedStatementQuery", (1, "any")), shared(1 << 20))
    put(upload, shared(20))
    text = "s[599]" if encoding == "nested" else "s"
    assert calls.read(calls.query(f"SELECT DISTINCT {text} s FROM t")).to_pylist() == [{"s": "x" * 20}]
