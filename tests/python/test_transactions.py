"""Locks, isolation, compaction and crashes of transactional tables."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyhive import exc
from thrift.transport.TTransport import TTransportException

from bank import Bank, directories, locks, outcome, run_bank, running
from bench.daemon import hiveconf
from support import ENDLESS, Sql, create_numbers, wait_until

EAGER = hiveconf(
    f"hive.compactor.{setting}"
    for setting in ("check.interval=50ms", "cleaner.run.interval=20ms", "delta.num.threshold=3")
)


@pytest.fixture
def stock(sql):
    sql("CREATE TRANSACTIONAL TABLE stock (id int, qty int) STORED AS ORC")
    sql("INSERT INTO stock VALUES (1, 10), (2, 20)")


def test_a_query_waits_for_an_overwrite_and_sees_what_is_then_there(sql, stock):
    with running(sql, f"INSERT OVERWRITE TABLE stock SELECT 0, c FROM ({ENDLESS}) AS e (c)") as writer:
        wait_until(lambda: locks(sql, "stock") == [("ACQUIRED", "EXCLUSIVE")])
        with running(sql, "UPDATE stock SET qty = qty + 1") as updater:
            wait_until(lambda: len(locks(sql, "stock")) == 2)
            with running(sql, "SELECT sum(qty) FROM stock") as reader:
                wait_until(lambda: len(locks(sql, "stock")) == 3)
                first, second, third = sql("SHOW LOCKS stock")
                assert (second[4], second[6], third[4]) == ("WAITING", "EXCL_WRITE", "WAITING")
                assert second[5] == third[5] == first[0]
                writer.cancel()
                assert (outcome(updater), outcome(reader)) == (None, None)
                assert reader.fetchall() in ([(30,)], [(32,)])
    assert sql.value("SELECT sum(qty) FROM stock") == 32
    assert locks(sql, "stock") == []


def test_a_wait_for_a_lock_times_out_or_is_cancelled(sql, stock):
    with running(sql, f"SELECT * FROM stock WHERE id < ({ENDLESS})"):
        wait_until(lambda: locks(sql, "stock") == [("ACQUIRED", "SHARED_READ")])
        sql("DELETE FROM stock WHERE id = 1")
        with running(sql, "DROP TABLE stock") as dropper:
            wait_until(lambda: ("WAITING", "EXCLUSIVE") in locks(sql, "stock"))
            dropper.cancel()
        wait_until(lambda: len(locks(sql, "stock")) == 1)
        sql("SET llap.lock.timeout=50ms")
        for statement in ("ALTER TABLE stock RENAME TO other", "TRUNCATE TABLE stock"):
            with pytest.raises(exc.OperationalError, match=r"EXCLUSIVE on \w+\.stock timed out"):
                sql(statement)
    wait_until(lambda: not locks(sql, "stock"))
    assert sql("SELECT * FROM stock") == [(2, 20)]


def test_aborting_a_transaction_frees_its_locks(sql, stock):
    with running(sql, f"DELETE FROM stock WHERE id < ({ENDLESS})"):
        wait_until(lambda: locks(sql, "stock") == [("ACQUIRED", "EXCL_WRITE")])
        holder = sql("SHOW LOCKS stock")[0][7]
        with running(sql, "DELETE FROM stock") as waiter:
            wait_until(lambda: ("WAITING", "EXCL_WRITE") in locks(sql, "stock"))
            sql(f"ABORT TRANSACTIONS {sql('SHOW LOCKS stock')[1][7]} {holder}")
            assert "was aborted" in outcome(waiter)
        assert (holder, "ABORTED") in [row[:2] for row in sql("SHOW TRANSACTIONS")]
        sql("UPDATE stock SET qty = 0 WHERE id = 1")
    assert sql("SELECT * FROM stock ORDER BY id") == [(1, 0), (2, 20)]


def test_thresholds_start_compactions_and_a_reader_holds_the_cleaner_back(start_daemon):
    with Sql(start_daemon(*EAGER).port) as sql:
        create_numbers(sql)
        for table, is_left_alone in (("auto", "false"), ("manual", "true")):
            sql(f"""CREATE TRANSACTIONAL TABLE {table} (n int) STORED AS ORC
                TBLPROPERTIES ('NO_AUTO_COMPACTION' = '{is_left_alone}')""")
        with running(sql, f"SELECT * FROM auto WHERE n < ({ENDLESS})"):
            for table in ("manual", "auto"):
                for n in range(4):
                    sql(f"INSERT INTO {table} VALUES ({n})")
            wait_until(lambda: sql("SHOW COMPACTIONS STATUS 'ready for cleaning'"))
            assert len(directories(sql.location("auto"))) == 5
        wait_until(lambda: sql("SHOW COMPACTIONS STATUS 'succeeded'"))
        assert [(row[2], row[4], row[19]) for row in sql("SHOW COMPACTIONS")] == [("auto", "MAJOR", "4")]
        assert directories(sql.location("auto")) == ["base_0000004"]
        assert len(directories(sql.location("manual"))) == 4

        sql("ALTER TABLE manual COMPACT 'minor' AND WAIT")
        wait_until(lambda: directories(sql.location("manual")) == ["delta_0000001_0000004"])
        sql("INSERT OVERWRITE TABLE manual SELECT n + 1 FROM manual")
        wait_until(lambda: directories(sql.location("manual")) == ["base_0000005"])
        assert sql("SELECT sum(n) FROM auto UNION ALL SELECT sum(n) FROM manual ORDER BY 1") == [(6,), (10,)]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("ALTER TABLE days PARTITION (day = 7) COMPACT 'major'", "Partition not found"),
        ("ALTER TABLE days COMPACT 'some'", "Invalid compaction type"),
        ("ALTER TABLE days COMPACT 'rebalance'", "is not supported"),
        ("SHOW COMPACTIONS days ORDER BY cc_id", "is not supported"),
        ("ALTER TABLE default.numbers COMPACT 'major'", "not allowed on non-ACID table default.numbers"),
    ],
)
def test_what_cannot_be_compacted_is_refused(sql, statement, message):
    sql("CREATE TRANSACTIONAL TABLE days (id int) PARTITIONED BY (day int) STORED AS ORC")
    with pytest.raises(exc.OperationalError, match=message):
        sql(statement)


def test_compactions_are_filtered(sql):
    sql("CREATE TRANSACTIONAL TABLE days (id int) PARTITIONED BY (day int) STORED AS ORC")
    sql("INSERT INTO days VALUES (1, 1), (2, 2)")
    sql("ALTER TABLE days COMPACT 'MINOR' AND WAIT POOL 'night' WITH OVERWRITE TBLPROPERTIES ('a' = 'b')")
    sql("ALTER TABLE days PARTITION (day = 2) CONCATENATE")
    every = [("day=2", "MAJOR"), ("day=2", "MINOR"), ("day=1", "MINOR")]
    for clauses, expected in {
        f"DATABASE {sql.database}": every,
        "days PARTITION (day = 2)": every[:2],
        "days POOL 'night' TYPE 'minor' LIMIT 1": every[1:2],
        f"COMPACTIONID = {sql('SHOW COMPACTIONS days')[2][0]}": every[2:],
        "other": [],
    }.items():
        assert [row[3:5] for row in sql(f"SHOW COMPACTIONS {clauses}")] == expected


def test_a_queued_compaction_survives_a_restart(start_daemon):
    with start_daemon("--hiveconf", "llap.compactor.worker=false") as daemon, Sql(daemon.port) as sql:
        sql("CREATE TRANSACTIONAL TABLE t (n int) PARTITIONED BY (p string) STORED AS ORC")
        sql("INSERT INTO t VALUES (1, 'a/b=%'), (2, NULL)")
        sql("ALTER TABLE t COMPACT 'major'")
        sql("ALTER TABLE t RENAME TO u")
    with Sql(start_daemon(*EAGER).port) as sql:
        wait_until(lambda: [row[5] for row in sql("SHOW COMPACTIONS u")] == ["succeeded"] * 2)
        assert [directories(it) for it in sql.location("u").iterdir()] == [["base_0000001"]] * 2
        assert sql("SELECT * FROM u ORDER BY n") == [(1, "a/b=%"), (2, "__HIVE_DEFAULT_PARTITION__")]


@pytest.mark.parametrize("transfers", [12, pytest.param(400, marks=pytest.mark.long)])
@pytest.mark.parametrize("takes_turns", [True, False])
def test_eight_writers_never_show_a_wrong_total(start_daemon, transfers, takes_turns):
    port = start_daemon(*EAGER).port
    run_bank(port, "default", transfers, takes_turns)
    with Sql(port) as sql:
        assert not sql("SHOW COMPACTIONS STATUS 'failed'")
        wait_until(lambda: not sql("SHOW TRANSACTIONS"))


@pytest.mark.parametrize("kills", [10, pytest.param(200, marks=pytest.mark.long)])
def test_kills_during_writes_and_compactions(start_daemon, tmp_path, kills):
    choices = random.Random(kills)
    daemon = start_daemon(*EAGER)
    sql = Sql(daemon.port)
    bank = Bank(sql)
    started = time.monotonic()
    bank.run(sql, bank.random_step(choices))
    step_seconds, seen = time.monotonic() - started, Counter()
    for _ in range(kills):
        threading.Timer(choices.uniform(0, 6 * step_seconds), daemon.process.kill).start()
        with pytest.raises((TTransportException, OSError)):
            while True:
                bank.run(sql, step := bank.random_step(choices))
        daemon.kill()
        daemon = start_daemon(*EAGER)
        sql = Sql(daemon.port)
        seen[bank.settle(sql, step)] += 1
    print(f"Of the statements that were cut off, {seen[True]} had committed and {seen[False]} had not")

    # Once the aborted writes are forgotten, any directory that they left would count.
    sql("ALTER TABLE accounts CONCATENATE")
    wait_until(lambda: not sql("SHOW TRANSACTIONS") and is_all_succeeded(sql))
    bank.check(sql)
    table = sql.location("accounts")
    assert all(len(directories(partition)) <= 1 for partition in table.iterdir())
    assert all(table in path.parents for path in tmp_path.rglob("*") if is_orc(path))


def is_all_succeeded(sql):
    return {row[5] for row in sql("SHOW COMPACTIONS")} == {"succeeded"}


def is_orc(path):
    return path.is_file() and path.read_bytes().startswith(b"ORC")


def test_overwrites_that_read_each_other_do_not_deadlock(daemon, sql, stock):
    sql("CREATE TRANSACTIONAL TABLE copy STORED AS ORC AS SELECT * FROM stock")

    def overwrite(tables):
        with Sql(daemon.port, sql.database) as own:
            for _ in range(15):
                own("INSERT OVERWRITE TABLE {} SELECT * FROM {}".format(*tables))

    with ThreadPoolExecutor() as pool:
        list(pool.map(overwrite, [("stock", "copy"), ("copy", "stock")] * 2))
    assert sql.value("SELECT sum(qty) FROM stock") == sql.value("SELECT sum(qty) FROM copy") == 30
