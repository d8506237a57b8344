"""Admission, resource plans and the ways to stop a statement, as clients see them."""

import getpass
import grp
import os
import signal
import socket
import sys
from collections import Counter

import pytest
from pyhive import exc, hive
from TCLIService import TCLIService, ttypes
from TCLIService.ttypes import TOperationState as State
from thrift.Thrift import TMessageType
from thrift.transport.TTransport import TTransportException

from bench.daemon import hiveconf
from bench.hiveserver2 import Connection
from support import BINARY, ENDLESS, ROOT, Sql, create_numbers, require, run, succeeded, wait_until

HUGE_RESULT = "SELECT a.n, b.n, c.n FROM numbers a, numbers b, numbers c"
COUNT = "SELECT count(*) FROM numbers WHERE n > 0"


class Served:
    """A daemon of the test's own, with the table `numbers` and a session to watch it from."""

    def __init__(self, daemon):
        self.daemon, self.sql = daemon, Sql(daemon.port)

    def cursor(self, user="hive", **variables):
        configuration = {f"set:hivevar:{name}": value for name, value in variables.items()}
        return hive.connect(
            "localhost", self.daemon.port, username=user, configuration=configuration
        ).cursor()

    def start(self, statement=ENDLESS, user="hive", **variables):
        """Returns once the statement is listed."""
        cursor = self.cursor(user, **variables)
        cursor.execute(statement, async_=True)
        wait_until(lambda: query_id(cursor) in [row[0] for row in self.sql("SHOW PROCESSLIST")])
        return cursor

    def places(self):
        return [(pool, state) for _, _, pool, state, *_ in self.sql("SHOW PROCESSLIST")]

    def activate(self, *statements):
        """A plan `p` with the pools `default` and `etl`, which run one query each."""
        for statement in [
            "CREATE RESOURCE PLAN p",
            "ALTER POOL p.default SET ALLOC_FRACTION=0.8, QUERY_PARALLELISM=1",
            "CREATE POOL p.etl WITH ALLOC_FRACTION=0.2, QUERY_PARALLELISM=1",
            *statements,
            "ALTER RESOURCE PLAN p ENABLE ACTIVATE",
        ]:
            self.sql(statement)


@pytest.fixture
def serve(start_daemon):
    def serve(*settings):
        settings = ["hive.server2.graceful.stop.timeout=0", "hive.llap.daemon.num.executors=1", *settings]
        served = Served(start_daemon(*hiveconf(settings)))
        create_numbers(served.sql)
        return served

    return serve


def query_id(cursor):
    """PyHive lacks `GetQueryId`, whose request has the shape of a cancellation's."""
    wire = cursor._connection.client._oprot
    wire.writeMessageBegin("GetQueryId", TMessageType.CALL, 0)
    TCLIService.CancelOperation_args(ttypes.TCancelOperationReq(cursor._operationHandle)).write(wire)
    wire.trans.flush()
    steps = ["MessageBegin", "FieldBegin", "FieldBegin", "String", "FieldBegin", "FieldBegin"]
    return [getattr(wire, f"read{step}")() for step in steps][3]


def end_of(cursor):
    wait_until(lambda: cursor.poll().operationState != State.RUNNING_STATE)
    status = cursor.poll()
    return status.operationState, status.errorMessage


def test_a_short_query_passes_endless_ones_and_none_starves(serve):
    # With the results cache, three would wait for the first.
    served = serve("hive.query.results.cache.enabled=false")
    _cursors = [served.start() for _ in range(4)]
    assert served.sql.value(COUNT) == 999
    wait_until(lambda: all(cpu_ms > 20 for *_, cpu_ms, _, _ in served.sql("SHOW PROCESSLIST")))


def test_the_queue_is_bounded_and_kill_query_passes_it(serve):
    served = serve("hive.server2.async.exec.threads=1", "hive.server2.async.exec.wait.queue.size=2")
    running, cancelled, waiting = served.start(), served.start(), served.start(COUNT)
    assert served.places() == [(None, "RUNNING"), (None, "QUEUED"), (None, "QUEUED")]
    with pytest.raises(exc.OperationalError, match=r"The daemon is full: it runs 1 .* lets 2 wait"):
        served.sql(COUNT)
    cancelled.cancel()
    assert end_of(cancelled)[0] == State.CANCELED_STATE
    served.sql(f"KILL QUERY 'unknown' '{query_id(running)}'")
    assert end_of(running) == (State.CANCELED_STATE, "Query was cancelled. User hive invoked KILL QUERY")
    assert waiting.fetchall() == [(999,)]


def test_a_killed_write_leaves_nothing(serve):
    served = serve()
    cursor = served.cursor()
    cursor.execute("SET hive.query.tag=nightly")
    cursor.execute(f"CREATE TABLE unfinished AS {ENDLESS}", async_=True)
    wait_until(served.places)
    served.sql("KILL QUERY 'nightly'")
    assert (served.places(), served.sql("SHOW TABLES")) == ([], [("numbers",)])
    assert [path.name for path in (served.daemon.data_dir / "warehouse").glob("[!.]*")] == ["numbers"]


def test_a_query_that_waits_for_a_lock_leaves_its_place_and_a_kill_frees_the_lock(serve):
    served = serve("hive.server2.async.exec.threads=2")
    served.sql("CREATE TRANSACTIONAL TABLE t (n bigint) STORED AS ORC")
    holder = served.start(f"INSERT OVERWRITE TABLE t {ENDLESS}")
    wait_until(lambda: any("EXCL" in str(row) for row in served.sql("SHOW LOCKS")))
    waiter = served.start("INSERT OVERWRITE TABLE t SELECT 7")
    wait_until(lambda: served.places() == [(None, "RUNNING"), (None, "WAITING FOR LOCK")])
    assert served.sql.value(COUNT) == 999
    served.sql(f"KILL QUERY '{query_id(holder)}'")
    assert end_of(waiter)[0] == State.FINISHED_STATE
    assert served.sql("SELECT * FROM t") == [(7,)]


def test_a_timeout_stops_a_query_that_runs_or_waits(serve):
    served = serve("hive.server2.async.exec.threads=1")
    for _ in range(2):
        cursor = served.cursor()
        cursor.execute("SET hive.query.timeout.seconds=100ms")
        cursor.execute(ENDLESS, async_=True)
        assert end_of(cursor) == (State.TIMEDOUT_STATE, "Query timed out after 0.1 seconds")
        _filling_the_only_place = served.start()


@pytest.mark.parametrize("is_async", [True, False])
def test_a_vanished_client_takes_its_query_along(serve, is_async):
    served = serve()
    connection = hive.connect("localhost", served.daemon.port, auth="NOSASL")
    connection.client.send_ExecuteStatement(
        ttypes.TExecuteStatementReq(connection.sessionHandle, ENDLESS, runAsync=is_async)
    )
    wait_until(served.places)
    connection._transport.close()
    wait_until(lambda: not served.places())


def test_a_slow_reader_holds_back_only_itself(serve):
    served = serve("hive.server2.async.exec.threads=1")
    readers = [served.start(HUGE_RESULT) for _ in range(3)]
    wait_until(lambda: served.places() == [(None, "WAITING FOR CLIENT")] * 3)
    assert served.sql.value(COUNT) == 999
    assert len(set(readers[0].fetchmany(2500))) == 2500
    served.sql(f"KILL QUERY '{query_id(readers[1])}'")
    assert len(served.places()) == 2
    with pytest.raises(exc.OperationalError, match="KILL QUERY"):
        readers[1].fetchone()


def test_mappings_choose_the_pool_and_outlast_a_restart(serve, start_daemon):
    served = serve()
    own_group = grp.getgrgid(os.getgid()).gr_name
    served.activate(
        "ALTER POOL p.etl SET QUERY_PARALLELISM=9",
        "CREATE USER MAPPING 'ann' IN p TO etl",
        "CREATE GROUP MAPPING 'loaders' IN p TO etl",
        f"CREATE GROUP MAPPING '{own_group}' IN p TO etl",
        "CREATE APPLICATION MAPPING 'adhoc' IN p UNMANAGED",
    )
    shown = served.sql("SHOW RESOURCE PLAN p")
    served.daemon.kill()
    served = Served(
        start_daemon("--hiveconf", "hadoop.user.group.static.mapping.overrides=bob=staff,loaders")
    )
    assert served.sql("SHOW RESOURCE PLANS") == [("p", "ACTIVE", None)]
    assert served.sql("SHOW RESOURCE PLAN p") == shown

    _cursors = [served.start(user=user) for user in ("Ann", "bob", getpass.getuser(), "--eve", "eve")]
    _unmanaged = served.start(user="eve", wmapp="adhoc")
    expected = [("etl", "RUNNING")] * 3 + [("default", "RUNNING"), ("default", "QUEUED"), (None, "RUNNING")]
    assert served.places() == expected
    served.cursor("ann", wmpool="etl").execute(COUNT)
    with pytest.raises(exc.OperationalError, match="User eve is not mapped to pool etl"):
        served.cursor("eve", wmpool="etl").execute(COUNT)
    served.sql("DISABLE WORKLOAD MANAGEMENT")
    assert served.places() == [(None, "RUNNING")] * 6
    served.daemon.kill()


def test_a_trigger_moves_a_query_and_another_kills_it(serve):
    served = serve()
    served.activate(
        "CREATE TRIGGER p.slow WHEN EXECUTION_TIME > 50 DO MOVE TO etl",
        "CREATE TRIGGER p.hog WHEN CPU_MILLISECONDS > '1s' DO KILL",
        "ALTER POOL p.default ADD TRIGGER slow",
        "ALTER TRIGGER p.hog ADD TO POOL etl",
    )
    cursor = served.start()
    wait_until(lambda: served.places() == [("etl", "RUNNING")])
    state, message = end_of(cursor)
    assert (state, "Trigger hog (CPU_MILLISECONDS > '1s') violated" in message) == (
        State.CANCELED_STATE,
        True,
    )


@pytest.mark.parametrize("condition", ["HDFS_BYTES_READ > 10", "BYTES_WRITTEN > '10b'", "CREATED_FILES > 2"])
def test_a_write_over_a_limit_never_commits(serve, condition):
    served = serve()
    served.sql("CREATE TABLE t (n int) PARTITIONED BY (p int) STORED AS ORC")
    served.activate(f"CREATE TRIGGER p.big WHEN {condition} DO KILL", "ALTER POOL p.default ADD TRIGGER big")
    with pytest.raises(exc.OperationalError, match="Trigger big"):
        served.sql("INSERT INTO t PARTITION (p) SELECT n, n % 3 FROM numbers")
    assert served.sql("SHOW PARTITIONS t") == []


def test_idle_results_and_sessions_expire_but_not_a_running_query(serve):
    served = serve(
        "hive.server2.session.check.interval=50ms",
        "hive.server2.idle.operation.timeout=1s",
        "hive.server2.idle.session.timeout=2s",
    )
    running, reader = served.start(), served.start(HUGE_RESULT)
    reader.execute("CREATE TEMPORARY TABLE scrap AS SELECT 1 AS a")
    location = Sql.location(lambda statement: reader.execute(statement) or reader.fetchall(), "scrap")
    reader.execute(HUGE_RESULT)
    wait_until(lambda: served.places() == [(None, "RUNNING")] and not location.exists())
    with pytest.raises(exc.OperationalError, match="Invalid OperationHandle"):
        reader.fetchone()
    with pytest.raises(exc.OperationalError, match="Invalid SessionHandle"):
        reader._connection.cursor().execute("SELECT 1")
    assert running.poll().operationState == State.RUNNING_STATE


def test_a_negative_operation_timeout_also_cancels_what_is_not_polled(serve):
    served = serve("hive.server2.session.check.interval=50ms", "hive.server2.idle.operation.timeout=-1s")
    _cursor = served.start()
    wait_until(lambda: not served.places())


def test_sigterm_lets_statements_end_and_a_second_signal_does_not(serve):
    served = serve("hive.server2.graceful.stop.timeout=1h", "hive.server2.async.exec.threads=2")
    _endless, cancelled = served.start(), served.start()
    queued = served.start("SELECT n % 2 FROM numbers")
    served.daemon.process.terminate()
    wait_until(lambda: socket.socket().connect_ex(("127.0.0.1", served.daemon.port)) != 0)
    with pytest.raises(exc.OperationalError, match="shutting down"):
        served.sql("SELECT 1")
    cancelled.cancel()
    assert Counter(queued.fetchall()) == {(0,): 500, (1,): 500}
    assert served.daemon.process.poll() is None
    served.daemon.process.send_signal(signal.SIGTERM)
    assert served.daemon.process.wait(30) == 0


def test_a_connection_beyond_the_limit_is_told_why(serve):
    served = serve("hive.server2.thrift.max.worker.threads=2")
    _second = Connection(served.daemon.port)
    with pytest.raises(TTransportException, match="Too many connections"):
        Sql(served.daemon.port)


def load(*arguments):
    return succeeded(run(sys.executable, "-m", "bench.load", *arguments, "--binary", BINARY, cwd=ROOT))


@pytest.mark.parametrize("minutes", [0.05, pytest.param(2, marks=pytest.mark.long)])
def test_a_thousand_sessions_get_right_answers_and_leak_nothing(minutes):
    assert "1000 sessions" in load("soak", "--minutes", minutes)


@pytest.mark.long
@pytest.mark.parametrize("name", ["memory", "clients", "point", "pools"])
def test_each_load_benchmark_runs(name):
    require("mvn")
    assert "Target" in load(name, "--scale", 0.1, "--every", 10, "--passes", 4, "--seconds", 0.5)
