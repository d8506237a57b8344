"""The results cache never shows what a write has changed, or what the user may not see."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyhive import hive as pyhive

from bench.daemon import hiveconf
from store_fixtures import on_s3
from support import ENDLESS, Sql, wait_until

REUSED = "Read from the results cache"


def ask(sql, query):
    """The rows, and whether they were a kept result."""
    with sql.connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchall(), any(REUSED in line for line in cursor.fetch_logs())


def user(port, name):
    sql = Sql.__new__(Sql)
    sql.connection = pyhive.connect("localhost", port, username=name)
    return sql


def test_a_result_is_found_by_its_plan_and_not_by_its_text(sql):
    sql("CREATE TABLE t STORED AS ORC AS SELECT n, array(string(n)) AS a FROM default.numbers")
    assert ask(sql, "SELECT n, a FROM t WHERE n = 7") == ([(7, '["7"]')], False)
    assert ask(sql, "select T.n,a from t -- again\nwhere n=7") == ([(7, '["7"]')], True)
    assert ask(sql, "SELECT n, a FROM t WHERE n = 8") == ([(8, '["8"]')], False)
    sql("SET hive.query.results.cache.enabled=false")
    assert ask(sql, "SELECT n, a FROM t WHERE n = 7") == ([(7, '["7"]')], False)


@pytest.mark.parametrize("is_transactional", [False, True])
def test_answers_follow_every_write(sql, is_transactional):
    rng, model, reused = random.Random(10), [], 0
    properties = f"TBLPROPERTIES ('transactional'='{str(is_transactional).lower()}')"
    create = f"CREATE TABLE t (v int) PARTITIONED BY (p int) STORED AS ORC {properties}"
    sql(create)
    for _ in range(150):
        p, v, action = rng.randrange(3), rng.randrange(100), rng.randrange(16)
        if action < 3:
            sql(f"INSERT INTO t PARTITION (p={p}) VALUES ({v})")
            model.append((v, p))
        elif action == 3:
            sql(f"INSERT OVERWRITE TABLE t PARTITION (p={p}) VALUES ({v})")
            model = [row for row in model if row[1] != p] + [(v, p)]
        elif action == 4:
            sql(f"ALTER TABLE t DROP IF EXISTS PARTITION (p={p})")
            model = [row for row in model if row[1] != p]
        elif action == 5 and is_transactional:
            sql(f"DELETE FROM t WHERE v < {v}")
            model = [row for row in model if row[0] >= v]
        elif action == 6 and v < 20:
            sql("DROP TABLE t")
            sql(create)
            model = []
        else:
            rows, is_reused = ask(sql, f"SELECT t.v FROM t JOIN default.numbers ON v = n WHERE p >= {p % 2}")
            assert sorted(rows) == sorted((v,) for v, own in model if own >= p % 2)
            reused += is_reused
    assert reused > 15


def test_a_file_from_another_program_is_seen_at_once(sql):
    sql("CREATE TABLE t (n int)")
    for count in range(1, 20):
        (sql.location("t") / f"{count}.txt").write_text("1\n")
        assert ask(sql, "SELECT sum(n) FROM t") == ([(count,)], False)
        assert ask(sql, "SELECT sum(n) FROM t") == ([(count,)], True)


@on_s3
def test_a_remote_table_is_listed_before_its_result_is_reused(remote):
    sql = remote.start()
    sql("CREATE TABLE t (n int) PARTITIONED BY (p int)")
    sql("INSERT INTO t VALUES (1, 1), (2, 2)")
    query = "SELECT sum(n) FROM t WHERE p = 1"
    assert [ask(sql, query), ask(sql, query)] == [([(1,)], False), ([(1,)], True)]
    remote.write("t/p=1/more", "10\n")
    assert [ask(sql, query), ask(sql, query)] == [([(11,)], False), ([(11,)], True)]


def test_what_may_differ_is_computed_again(sql):
    for value in ("rand()", "uuid()"):
        query = f"SELECT max({value}) FROM default.numbers"
        (first, _), (second, is_reused) = ask(sql, query), ask(sql, query)
        assert first != second and not is_reused
    query = "SELECT from_unixtime(n) FROM default.numbers WHERE n = 0"
    for zone, hour in [("UTC", "00"), ("Asia/Tokyo", "09"), ("UTC", "00")]:
        sql(f"SET hive.local.time.zone={zone}")
        assert sql.value(query) == f"1970-01-01 {hour}:00:00"


def test_a_large_result_arrives_whole_and_is_not_kept(sql):
    sql("SET hive.query.results.cache.max.entry.size=100000")
    query = "SELECT a.n * 100 + b.n AS m FROM default.numbers a, default.numbers b WHERE b.n < 100 ORDER BY m"
    for _ in range(2):
        assert ask(sql, query) == ([(m,) for m in range(100_000)], False)


def test_identical_queries_run_once(daemon):
    query = """SELECT count(*) FROM default.numbers a, default.numbers b, default.numbers c
        WHERE c.n < 3 AND (a.n * b.n + c.n) % 1000 = a.n - c.n + 1000"""
    clients = 6
    start = threading.Barrier(clients)

    def client(_):
        with Sql(daemon.port) as sql:
            start.wait()
            return ask(sql, query)

    with ThreadPoolExecutor(clients) as pool:
        answers = list(pool.map(client, range(clients)))
    pairs = ((a, b, c) for c in range(3) for a in range(c) for b in range(1000))
    expected = [(sum((a * b + c) % 1000 == a - c + 1000 for a, b, c in pairs),)]
    assert sorted(answers) == [(expected, False)] + [(expected, True)] * (clients - 1)


def test_cancelling_one_of_two_identical_queries_leaves_the_other(daemon):
    with Sql(daemon.port) as one, Sql(daemon.port) as other:
        for cancelled in range(2):
            cursors = [one.connection.cursor(), other.connection.cursor()]
            for cursor in cursors:
                cursor.execute(ENDLESS, async_=True)
                wait_until(lambda cursor=cursor: cursor.poll().operationState == 1)
            cursors.pop(cancelled).cancel()
            assert cursors[0].poll().operationState == 1
            cursors[0].cancel()


def test_a_kept_result_obeys_grants_filters_and_masks(start_daemon):
    settings = {"hive.security.authorization.enabled": "true", "hive.users.in.admin.role": "root"}
    port = start_daemon(*hiveconf(settings)).port
    with user(port, "root") as admin, user(port, "ann") as ann, user(port, "bob") as bob:
        admin("SET ROLE ADMIN")
        admin("CREATE TABLE t AS SELECT 'ann' AS name, 'x1' AS card UNION ALL SELECT 'bob', 'y2'")
        query, everything = "SELECT name, card FROM t ORDER BY name", [("ann", "x1"), ("bob", "y2")]
        assert ask(admin, query) == (everything, False)
        with pytest.raises(pyhive.OperationalError, match="Permission denied"):
            ann(query)
        admin("GRANT SELECT ON t TO USER ann, USER bob")
        assert ann(query) == everything
        admin("CREATE ROW FILTER own ON t TO PUBLIC USING (name = current_user())")
        assert [ann(query), bob(query)] == [everything[:1], everything[1:]]
        admin("CREATE COLUMN MASK hidden ON t (card) TO USER bob USING (mask(card))")
        assert [ask(ann, query), ask(bob, query)] == [(everything[:1], True), ([("bob", "xn")], False)]
        admin("REVOKE SELECT ON t FROM USER ann")
        with pytest.raises(pyhive.OperationalError, match="Permission denied"):
            ann(query)
