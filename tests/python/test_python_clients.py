"""PyHive and impyla, with no special options."""

import datetime
import socket
from decimal import Decimal

import impala.dbapi
import impala.error
import pytest
from pyhive import exc
from TCLIService import ttypes

from support import ENDLESS, Sql, wait_until

State = ttypes.TOperationState

# Each expression with the type and the value that PyHive gets from Hive.
VALUES = [
    ("true", "BOOLEAN", True),
    ("-1Y", "TINYINT", -1),
    ("-300S", "SMALLINT", -300),
    ("-70000", "INT", -70000),
    ("9223372036854775807L", "BIGINT", 2**63 - 1),
    ("cast(1.1 AS float)", "FLOAT", 1.1),
    ("1e300", "DOUBLE", 1e300),
    ("cast(1.5 AS decimal(30,2))", "DECIMAL", Decimal("1.50")),
    ("'żółw'", "STRING", "żółw"),
    ("cast('a' AS char(3))", "CHAR", "a  "),
    ("cast('abc' AS varchar(2))", "VARCHAR", "ab"),
    ("unhex('00ff')", "BINARY", b"\x00\xff"),
    ("date '0001-02-03'", "DATE", "0001-02-03"),
    ("timestamp '2020-01-02 03:04:05.5'", "TIMESTAMP", datetime.datetime(2020, 1, 2, 3, 4, 5, 500000)),
    ("interval '1-2' year to month", "INTERVAL_YEAR_MONTH", "1-2"),
    ("array(1, NULL)", "ARRAY", "[1,null]"),
    ("map(1, 'a')", "MAP", '{1:"a"}'),
    ("named_struct('d', date '2020-01-01')", "STRUCT", '{"d":"2020-01-01"}'),
    ("cast(NULL AS int)", "INT", None),
]


@pytest.mark.parametrize("server", ["sql", pytest.param("hive", marks=pytest.mark.hive)])
def test_every_type_arrives_as_from_hive(server, request):
    cursor = request.getfixturevalue(server).connection.cursor()
    cursor.execute("SELECT " + ", ".join(expression for expression, _, _ in VALUES))
    assert [column[1] for column in cursor.description] == [f"{kind}_TYPE" for _, kind, _ in VALUES]
    assert cursor.fetchall() == [tuple(value for _, _, value in VALUES)]


def test_nosasl_shares_the_port(daemon):
    with Sql(daemon.port, auth="NOSASL") as sql:
        assert sql.value("SELECT current_user()") == "hive"


def test_nulls_keep_their_place_across_pages(sql):
    cursor = sql.connection.cursor(arraysize=7)
    cursor.execute("SELECT n, if(n % 3 = 0, NULL, n) FROM default.numbers ORDER BY n")
    assert cursor.fetchall() == [(n, n if n % 3 else None) for n in range(1000)]


def test_an_empty_result_has_its_columns(sql):
    cursor = sql.connection.cursor()
    cursor.execute("SELECT * FROM default.numbers WHERE n < 0")
    assert (cursor.description[0][0], cursor.fetchall()) == ("numbers.n", [])


def test_a_result_larger_than_the_buffer_arrives_whole(sql):
    query = (
        "SELECT a.n * 100 + b.n, repeat('x', 500) FROM default.numbers a, default.numbers b WHERE b.n < 100"
    )
    assert sorted(row[0] for row in sql(query)) == list(range(100_000))


def test_rows_arrive_before_the_query_ends(sql):
    with sql.connection.cursor() as cursor:
        cursor.execute(
            "SELECT * FROM default.numbers a, default.numbers b, default.numbers c, default.numbers d"
        )
        assert len(cursor.fetchmany(5000)) == 5000


def test_a_missing_table_fails_at_once_in_hives_words(sql):
    with pytest.raises(exc.OperationalError, match=r"SemanticException.*Table not found") as failure:
        sql.connection.cursor().execute("SELECT * FROM missing", async_=True)
    status = failure.value.args[0].status
    assert (status.errorCode, status.sqlState) == (10001, "42S02")
    # SQLAlchemy's has_table matches this.
    with pytest.raises(
        exc.OperationalError, match=r"TExecuteStatementResp.*SemanticException.*not found default.missing"
    ):
        sql("DESCRIBE default.missing")


def test_a_syntax_error_gives_line_and_column(sql):
    with pytest.raises(exc.OperationalError, match=r"FAILED: ParseException line 2:\d+"):
        sql("SELECT 1\nFROM FROM")


def test_a_failure_while_running_is_a_state(sql):
    cursor = sql.connection.cursor()
    cursor.execute("SELECT (SELECT n FROM default.numbers WHERE n < 2) FROM default.numbers", async_=True)
    wait_until(lambda: cursor.poll().operationState != State.RUNNING_STATE)
    assert cursor.poll().operationState == State.ERROR_STATE
    assert cursor.poll().errorMessage.startswith("Error while processing statement")


def test_cancel_stops_the_query_and_keeps_the_session(sql):
    cursor = sql.connection.cursor()
    cursor.execute(ENDLESS, async_=True)
    assert cursor.poll().operationState == State.RUNNING_STATE
    cursor.cancel()
    assert cursor.poll().operationState == State.CANCELED_STATE
    assert sql.value("SELECT count(*) FROM default.numbers WHERE n > 0") == 999


def test_logs_can_be_read_after_the_end(sql):
    cursor = sql.connection.cursor()
    cursor.execute("SET tez.grouping.min-size=1")
    assert any("tez.grouping.min-size" in line for line in cursor.fetch_logs())
    assert cursor.fetch_logs() == []


def test_the_log_shows_cache_hits(sql):
    cursor = sql.connection.cursor()
    for is_kept, line in [
        (True, "Read from the results cache"),
        (False, "Read 1 of 1 chunks from the cache, 0 KiB from files"),
    ]:
        cursor.execute(f"SET hive.query.results.cache.enabled={is_kept}")
        for _ in range(2):
            cursor.execute("SELECT sum(n % 7) FROM default.numbers")
        assert cursor.fetch_logs() == [f"INFO  : {line}"]


def test_settings_and_variables_come_with_the_session(daemon):
    configuration = {"set:hivevar:x": "5", "set:hiveconf:y": "6", "z": "7"}
    with Sql(daemon.port, configuration=configuration) as sql:
        assert sql("SELECT ${hivevar:x}, ${hiveconf:y}, ${hiveconf:z}") == [(5, 6, 7)]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_dropped_connection_ends_its_session(daemon, sql, is_async):
    other = Sql(daemon.port).connection
    other.client.send_ExecuteStatement(
        ttypes.TExecuteStatementReq(other.sessionHandle, ENDLESS, runAsync=is_async)
    )
    other._transport._trans.handle.shutdown(socket.SHUT_RDWR)
    request = ttypes.TGetInfoReq(other.sessionHandle, ttypes.TGetInfoType.CLI_SERVER_NAME)
    wait_until(lambda: sql.connection.client.GetInfo(request).status.errorMessage == "Invalid SessionHandle")


@pytest.mark.parametrize("options", [{}, {"auth_mechanism": "PLAIN", "user": "a", "password": "b"}])
def test_impyla(daemon, sql, options):
    with impala.dbapi.connect("localhost", daemon.port, database=sql.database, **options) as connection:
        cursor = connection.cursor()
        assert cursor.ping()
        cursor.execute("CREATE TABLE t (a int, b decimal(5,2)) STORED AS ORC")
        cursor.execute("INSERT INTO t VALUES (1, 2.5), (NULL, NULL)")
        cursor.execute("SELECT * FROM t ORDER BY a")
        assert cursor.description[1] == ("t.b", "DECIMAL", None, None, 5, 2, None)
        assert cursor.fetchall() == [(1, Decimal("2.50")), (None, None)]
        assert cursor.table_exists("t", sql.database)
        assert cursor.database_exists(sql.database)
        assert cursor.get_table_schema("t", sql.database) == [("a", "INT"), ("b", "DECIMAL")]
        with pytest.raises(impala.error.HiveServer2Error, match="Table not found"):
            cursor.execute("SELECT * FROM missing")
        cursor.close()
