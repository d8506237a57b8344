"""Flight SQL on one daemon, with the ADBC driver: statements, types, parameters, metadata and ingest."""

import datetime
import os
import re
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.flight as flight
import pytest
from adbc_driver_manager import Error

from bench.daemon import Daemon
from bench.peers import PEER
from flights import Adbc, Calls, command, example, message, others_running
from support import BINARY, ENDLESS, Sql, create_numbers, require, run, succeeded, wait_until

DAY = datetime.date(2020, 1, 2)
LAST = datetime.datetime(9999, 12, 31, 23, 59, 59, 999999)
# Each expression, with the Arrow type and the value that it must have.
TYPES = [
    ("true", pa.bool_(), True),
    ("-1Y", pa.int8(), -1),
    ("2S", pa.int16(), 2),
    ("3", pa.int32(), 3),
    ("4L", pa.int64(), 4),
    ("cast(1.5 AS float)", pa.float32(), 1.5),
    ("2.5D", pa.float64(), 2.5),
    ("cast(-1.25 AS decimal(7,2))", pa.decimal128(7, 2), Decimal("-1.25")),
    (f"{'9' * 28}.5BD", pa.decimal128(29, 1), Decimal(f"{'9' * 28}.5")),
    ("'größer than twelve bytes'", pa.string(), "größer than twelve bytes"),
    ("cast('a' AS char(3))", pa.string(), "a  "),
    ("unhex('00ff')", pa.binary(), b"\0\xff"),
    ("date '2020-01-02'", pa.date32(), DAY),
    ("timestamp '9999-12-31 23:59:59.999999'", pa.timestamp("us"), LAST),
    ("timestamp '0001-01-01 00:00:00'", pa.timestamp("us"), datetime.datetime(1, 1, 1)),
    ("array(1, NULL)", pa.list_(pa.int32()), [1, None]),
    ("map('k', array(date '2020-01-02'))", pa.map_(pa.string(), pa.list_(pa.date32())), [("k", [DAY])]),
    ("named_struct('a', 1Y, 'b', 'x')", pa.struct({"a": pa.int8(), "b": pa.string()}), {"a": 1, "b": "x"}),
]
UNSTORABLE = [
    ("NULL", pa.null(), None),
    ("interval '1 00:00:02' day to second", pa.duration("us"), datetime.timedelta(days=1, seconds=2)),
    ("interval '1-2' year to month", pa.month_day_nano_interval(), (14, 0, 0)),
    (
        "timestamplocaltz '2020-01-02 03:00:00 Europe/Paris'",
        pa.timestamp("us", "UTC"),
        datetime.datetime(2020, 1, 2, 2, tzinfo=datetime.UTC),
    ),
    (
        "create_union(1, 5, 'x')",
        pa.struct({"tag": pa.int8(), "field0": pa.int32(), "field1": pa.string()}),
        {"tag": 1, "field0": None, "field1": "x"},
    ),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Daemon(BINARY, tmp_path_factory.mktemp("flight") / "data", ["--flight-port", "0"]) as daemon:
        daemon.flight = daemon.read_flight_url()
        with Sql(daemon.port) as sql:
            create_numbers(sql)
            for statement in example("Examples", "sql").split(";")[:-1]:
                sql(statement)
        yield daemon
        assert daemon.stop() == 0


@pytest.fixture
def db(server):
    with Adbc(server.flight) as db:
        db.name = f"test_{uuid.uuid4().hex[:12]}"
        db(f"CREATE DATABASE {db.name}")
        db(f"USE {db.name}")
        yield db


def run_example(server, heading, **options):
    code = example(heading, "python")
    output = succeeded(
        run(sys.executable, "-c", code.replace("grpc://localhost:32010", server.flight), **options)
    )
    assert output.splitlines()[-1] == re.search(r"print.*# (.*)", code)[1]


@pytest.mark.parametrize("heading", ["pandas", "Polars"])
def test_the_manuals_example(server, heading):
    run_example(server, heading)


@pytest.mark.long
def test_the_manuals_example_for_spark(server, tmp_path):
    pytest.importorskip("pyspark")
    require("java")
    local = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_SUBMIT_ARGS": "--master local[2] --conf spark.ui.enabled=false pyspark-shell",
    }
    run_example(server, "Spark", cwd=tmp_path, env=os.environ | local | {"PYSPARK_PYTHON": sys.executable})


@pytest.mark.long
def test_the_jdbc_driver(server):
    require("java", "mvn")
    url = re.search(
        r"`(jdbc:arrow-flight-sql:.*)`", (Path(__file__).parents[2] / "docs/flight.md").read_text()
    )[1]
    with Sql(server.port) as sql:
        sql("CREATE DATABASE sales")
    url = url.replace("32010", server.flight.rsplit(":", 1)[1])
    output = succeeded(run(PEER, "flight-jdbc", Path(__file__).with_name("FlightProbe.java"), url))
    assert [line for line in output.splitlines() if "=" in line] == [
        "inserted=2",
        "rows=1,it's,1.50,2020-01-02",
        "database=sales",
        "tables=probed,TABLE",
        "columns=id;name;price;day",
    ]


def test_each_type_has_its_natural_arrow_type(db):
    cases = TYPES + UNSTORABLE
    table = db.table("SELECT " + ", ".join(expression for expression, _, _ in cases))
    assert [(column.type, column[0].as_py()) for column in table.columns] == [case[1:] for case in cases]


def test_a_timestamp_loses_no_digit_unless_asked_to(db):
    fine = "SELECT timestamp '2020-01-02 00:00:00.123456789' AS t"
    with pytest.raises(Error, match=r"Column t: .*123456789.*llap\.flight\.timestamps"):
        db(fine)
    db("SET llap.flight.timestamps=truncated")
    assert db(fine) == [(datetime.datetime(2020, 1, 2, 0, 0, 0, 123456),)]
    db("SET llap.flight.timestamps=nanoseconds")
    assert db.table(fine)["t"][0].value == 1577923200_123456789
    with pytest.raises(Error, match="outside the range"):
        db("SELECT timestamp '9999-12-31 00:00:00'")


def test_statements_and_their_errors(db):
    db("CREATE TABLE t (n int) STORED AS ORC TBLPROPERTIES ('transactional'='true')")
    with db.connection.cursor() as cursor:
        cursor.adbc_statement.set_sql_query("INSERT INTO t SELECT n FROM default.numbers")
        assert cursor.adbc_statement.execute_update() == 1000
        cursor.adbc_statement.set_sql_query("ALTER TABLE t SET TBLPROPERTIES ('a'='b')")
        assert cursor.adbc_statement.execute_update() == 0
        assert cursor.adbc_execute_schema("SELECT n AS m FROM t") == pa.schema({"m": pa.int32()})
    assert db("SELECT n FROM t ORDER BY n DESC") == [(n,) for n in reversed(range(1000))]
    assert db.table("SELECT n AS m FROM t WHERE n < 0").schema == pa.schema({"m": pa.int32()})
    assert db("SHOW TABLES") == [("t",)]
    for statement, complaint in [
        ("SELECT * FROM missing", "NOT_FOUND.*missing"),
        ("SELEC 1", "INVALID_ARGUMENT.*ParseException"),
        ("SELECT assert_true(n < 999) FROM t", "ASSERT_TRUE"),
        ("SELECT " + "x" * 100_000, "Invalid table alias or column"),
    ]:
        with pytest.raises(Error, match=complaint):
            db(statement)


def test_a_failure_after_the_first_rows_is_not_the_end_of_the_result(db):
    rows = "SELECT a.n * 1000 + b.n AS n FROM default.numbers a, default.numbers b"
    late = f"""SELECT n, if(n = 999999, timestamp '2020-01-01 00:00:00.1234567', NULL)
        FROM ({rows} ORDER BY n LIMIT 1000000) r"""
    with pytest.raises(Exception, match="more digits"):
        db.table(late)


def test_long_values_come_in_messages_that_any_client_takes(server):
    calls = Calls(server.flight)
    info = calls.query("SELECT n, space(if(n < 20, 900000, 1)) FROM default.numbers ORDER BY n")
    batches = [chunk.data for chunk in calls.open(info.endpoints[0])]
    assert [n for batch in batches for n in batch[0].to_pylist()] == list(range(1000))
    assert max(batch.nbytes for batch in batches) < 4 << 20


def test_parameters_are_typed_values(db):
    text = "'; DROP TABLE t; -- \\' ${system:user.name} ? \0 ü"
    values = (text, 7, 1.5, True, None, DAY, LAST, Decimal("1.20"), b"\xff", [1, 2])
    assert db("SELECT " + ", ".join(f"? AS c{index}" for index in range(len(values))), *values) == [values]
    assert db("SELECT n FROM default.numbers WHERE n > ? AND '?' = '?' ORDER BY n LIMIT ?", 5, 2) == [
        (6,),
        (7,),
    ]
    with pytest.raises(Error, match="has 2 parameters, and was given 1"):
        db("SELECT ?, ?", 1)
    with pytest.raises(Error, match="A parameter outside"):
        db("CREATE VIEW v AS SELECT ? AS a", 1)


def test_many_rows_of_parameters(server, db):
    db("CREATE TABLE t (n int NOT NULL, s string) STORED AS ORC TBLPROPERTIES ('transactional'='true')")
    with db.connection.cursor() as cursor:
        with pytest.raises(Error, match="NOT NULL"):
            cursor.executemany("INSERT INTO t VALUES (?, ?)", [(9, "x"), (None, "y")])
        cursor.executemany("INSERT INTO t VALUES (?, ?)", [(1, "a"), (2, None), (3, "c")])
        assert cursor.rowcount == 3
        cursor.executemany("UPDATE t SET s = ? WHERE n = ?", [("b", 2), ("d", 3), ("e", 4)])
        assert cursor.rowcount == 2
    assert db("SELECT * FROM t ORDER BY n") == [(1, "a"), (2, "b"), (3, "d")]


def test_session_options_and_temporary_tables(server, db):
    connection, zone = db.connection.adbc_connection, "adbc.flight.sql.session.option.hive.local.time.zone"
    assert db.connection.adbc_current_db_schema == db.name
    db.ingest("own", pa.table({"n": [1]}), temporary=True)
    assert db("SELECT * FROM own") == [(1,)]
    connection.set_options(**{zone: "Asia/Tokyo"})
    assert connection.get_option(zone) == "Asia/Tokyo"
    assert db("SELECT from_unixtime(0)") == [("1970-01-01 09:00:00",)]
    with pytest.raises(Error, match=r"llap\.read\.only"):
        connection.set_options(**{"adbc.flight.sql.session.option.llap.read.only": "true"})
    with Adbc(server.flight, headers={"schema": db.name}) as other:
        assert other("SELECT current_database()") == [(db.name,)]
        assert other("SHOW TABLES") == []
        other.connection.adbc_current_db_schema = "default"
        assert other("SELECT count(*) FROM numbers") == [(1000,)]


def test_metadata(server, db):
    db("CREATE TABLE parent (id int, price decimal(7,2), CONSTRAINT pk PRIMARY KEY (id) DISABLE NOVALIDATE)")
    db("""CREATE TABLE child (parent_id int, CONSTRAINT fk FOREIGN KEY (parent_id) REFERENCES parent (id)
        DISABLE NOVALIDATE) PARTITIONED BY (day date)""")
    db("CREATE VIEW cheap AS SELECT id FROM parent")
    [catalog] = db.connection.adbc_get_objects(db_schema_filter=db.name).read_all().to_pylist()
    [schema] = catalog["catalog_db_schemas"]
    assert [
        (
            table["table_name"],
            table["table_type"],
            [column["column_name"] for column in table["table_columns"]],
        )
        for table in schema["db_schema_tables"]
    ] == [
        ("cheap", "VIEW", ["id"]),
        ("child", "TABLE", ["parent_id", "day"]),
        ("parent", "TABLE", ["id", "price"]),
    ]
    assert db.connection.adbc_get_table_schema("parent", db_schema_filter=db.name).types == [
        pa.int32(),
        pa.decimal128(7, 2),
    ]
    assert db.connection.adbc_get_table_types()[:2] == ["TABLE", "VIEW"]
    assert db.connection.adbc_get_info()["vendor_name"] == "llap"

    calls = Calls(server.flight)

    def rows(name, *fields):
        info = calls.info(name, *fields)
        table = calls.read(info)
        assert table.schema == info.schema
        return [tuple(row.values()) for row in table.to_pylist()]

    parent, child = [(2, db.name), (3, "parent")], [(2, db.name), (3, "child")]
    key = [(None, db.name, "parent", "id", None, db.name, "child", "parent_id", 1, "fk", "pk", 3, 3)]
    assert rows("CommandGetPrimaryKeys", *parent) == [(None, db.name, "parent", "id", "pk", 1)]
    assert rows("CommandGetExportedKeys", *parent) == rows("CommandGetImportedKeys", *child) == key
    assert rows("CommandGetCrossReference", *parent, (5, db.name), (6, "child")) == key
    assert rows("CommandGetImportedKeys", *parent) == []
    assert rows("CommandGetTables", (2, db.name), (3, "ch%"), (4, "VIEW")) == [("", db.name, "cheap", "VIEW")]
    assert rows("CommandGetTables", (1, "elsewhere")) == []
    assert [row[:3] for row in rows("CommandGetXdbcTypeInfo", (1, 4))] == [("INT", 4, 10)]


def test_ingest_keeps_every_type(db):
    columns = {f"c{index}": pa.array([value, None], kind) for index, (_, kind, value) in enumerate(TYPES)}
    assert db.ingest("t", pa.table(columns)) == 2
    assert db.table("SELECT * FROM t").to_pydict() == {name: it.to_pylist() for name, it in columns.items()}
    others = {
        "large": pa.array(["a"], pa.large_string()),
        "view": pa.array(["b"], pa.string_view()),
        "category": pa.array(["c"]).dictionary_encode(),
        "unsigned": pa.array([2**64 - 1], pa.uint64()),
        "seconds": pa.array([1], pa.timestamp("s")),
        "fixed": pa.array([[1, 2]], pa.list_(pa.int8(), 2)),
        "Missing": pa.array([None]),
    }
    db.ingest("others", pa.table(others))
    assert db("SELECT * FROM others") == [tuple(it[0].as_py() for it in others.values())]


def test_the_modes_of_ingest(db):
    first, second = pa.table({"n": [1], "s": ["a"]}), pa.table({"s": ["b"], "n": [2]})
    with pytest.raises(Error, match="NOT_FOUND"):
        db.ingest("t", first, "append")
    db.ingest("t", first, "create_append")
    with pytest.raises(Error, match="ALREADY_EXISTS"):
        db.ingest("t", first, "create")
    db.ingest("t", second, "append")
    db.ingest("t", pa.table({"n": [3.0]}), "create_append")
    assert db("SELECT * FROM t ORDER BY n") == [(1, "a"), (2, "b"), (3, None)]
    db.ingest("t", first, "replace")
    assert db("SELECT * FROM t") == [(1, "a")]
    db.ingest("t", first.to_batches()[0].slice(0, 0), "replace")
    assert db("SELECT * FROM t") == []
    db("""CREATE TABLE acid (n int) PARTITIONED BY (s string)
        STORED AS ORC TBLPROPERTIES ('transactional'='true')""")
    db.ingest("acid", pa.concat_tables([first, second.select(["n", "s"])]), "append")
    assert db("SHOW PARTITIONS acid") == [("s=a",), ("s=b",)]
    for name in ["t", "acid", "new"]:
        for table in [pa.table({"day": [DAY]}), second]:
            db.ingest(name, table, "replace")
            assert db(f"SELECT * FROM {name}") == [tuple(table.to_pylist()[0].values())]
    assert db("SHOW TABLES") == [("acid",), ("new",), ("t",)]


def upload(calls, database, name, schema, *fields):
    """Opens `CommandStatementIngest` with the options to create or append."""
    request = command(
        "CommandStatementIngest", (1, message((1, 1), (2, 2))), (2, name), (3, database), *fields
    )
    return calls.client.do_put(flight.FlightDescriptor.for_command(request), schema, calls.token)


def test_options_of_a_new_table(server, db):
    table = pa.table({"s": ["a"], "n": [1]})
    options = {"partitioned_by": "s", "transactional": "true", "comment": "it's \\ ${system:user.name}"}
    pairs = [(1000, message((1, name), (2, value))) for name, value in options.items()]
    writer, replies = upload(Calls(server.flight), db.name, "t", table.schema, *pairs)
    writer.write_table(table)
    writer.done_writing()
    assert replies.read().to_pybytes() == message((1, 1))
    db("UPDATE t SET n = 2")
    assert db("SELECT * FROM t") == [(2, "a")]
    assert ("comment", options["comment"]) in db("SHOW TBLPROPERTIES t")


@pytest.mark.parametrize("properties", ["", "TBLPROPERTIES ('transactional'='true')"])
def test_an_upload_that_fails_changes_nothing(db, properties):
    db(f"CREATE TABLE t (n tinyint) STORED AS ORC {properties}")
    db("INSERT INTO t VALUES (5)")
    good = pa.record_batch({"n": [1] * 100_000})
    with pytest.raises(Error, match="Column n: The number 128 does not fit the type tinyint"):
        db.ingest("t", pa.Table.from_batches([good, good, pa.record_batch({"n": [128]})]), "append")
    with pytest.raises(Error, match="does not fit the type date"):
        db.ingest("t", pa.table({"day": pa.array([2**31 - 1], pa.date32())}), "replace")
    with pytest.raises(Error, match="other"):
        db.ingest("t", pa.table({"other": [1]}), "append")
    assert db("SELECT * FROM t") == [(5,)]


@pytest.mark.parametrize("attempt", range(4))
def test_an_upload_that_is_cancelled_changes_nothing(server, db, attempt):
    batch = pa.record_batch({"n": [1] * 1000})
    with Adbc(server.flight) as uploader, uploader.connection.cursor() as cursor:

        def batches():
            yield from [batch] * 3
            wait_until(lambda: others_running(db))
            cursor.adbc_cancel()
            wait_until(lambda: not others_running(db))

        with pytest.raises(Error):
            cursor.adbc_ingest(
                "t", pa.RecordBatchReader.from_batches(batch.schema, batches()), db_schema_name=db.name
            )
    assert db("SHOW TABLES") == []


def test_each_way_to_cancel(server, db):
    def stop_by(stop):
        wait_until(lambda: others_running(db))
        stop()
        wait_until(lambda: not others_running(db))

    with Adbc(server.flight) as other, other.connection.cursor() as cursor, ThreadPoolExecutor() as threads:
        running = threads.submit(cursor.execute(ENDLESS).fetchall)
        stop_by(cursor.adbc_cancel)
        assert "CANCELLED" in str(running.exception()).upper()
        other("SET hive.query.tag=doomed")
        running = threads.submit(other, ENDLESS)
        stop_by(lambda: db("KILL QUERY 'doomed'"))
        assert "kill" in str(running.exception()).lower()
        other("SET hive.query.timeout.seconds=1")
        with pytest.raises(Error, match="TIMEOUT"):
            other(ENDLESS)

    calls = Calls(server.flight)
    info = calls.query(ENDLESS)
    stop_by(lambda: calls.cancel(info))
    assert calls.cancel(info) == 3
    with pytest.raises(pa.ArrowInvalid, match="cancelled"):
        calls.read(info)
    calls.query(ENDLESS)
    stop_by(lambda: calls.act("CloseSession"))
    with pytest.raises(flight.FlightUnauthenticatedError):
        calls.query("SELECT 1")


def test_bad_requests_get_clear_errors(server):
    calls = Calls(server.flight)
    for request, complaint in [
        (b"\xff", "Cannot read"),
        (command("CommandStatementSubstraitPlan"), "not supported"),
        (command("CommandPreparedStatementQuery", (1, "nothing")), "no such prepared"),
        (command("CommandStatementQuery", (1, "SELECT 1"), (2, "id")), "transaction"),
    ]:
        with pytest.raises(pa.ArrowException, match=complaint):
            calls.client.get_flight_info(flight.FlightDescriptor.for_command(request), calls.token)
    require("curl")
    url = server.flight.replace("grpc+tcp", "http") + "/arrow.flight.protocol.FlightService/ListActions"
    assert "only Arrow Flight SQL" in run("curl", "-s", "--noproxy", "*", "-d", "", url).stdout
