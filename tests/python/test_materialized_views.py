"""Materialized views: rewriting, rebuilds, restarts, clusters and Hive. `access.rs` has the grants."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyhive import hive as pyhive
from thrift.transport.TTransport import TTransportException

from bench.daemon import Daemon
from clusters import explain, running
from metastores import MetastoreProxy, attach
from random_views import TABLES, Generator
from support import BINARY, Sql, own_database

BY_SHOP = "SELECT shop, sum(amount) AS total, count(amount) AS paid, count(*) AS n FROM sale GROUP BY shop"
TOTAL = "SELECT sum(amount), count(*) FROM sale"
TRANSACTIONAL = "TBLPROPERTIES ('transactional' = 'true')"
both_kinds = pytest.mark.parametrize("options", ["", TRANSACTIONAL], ids=["plain", "transactional"])


def create_sale(sql):
    sql("SET hive.query.results.cache.enabled=false")
    sql(f"CREATE TABLE sale (id int, shop int, amount int) STORED AS ORC {TRANSACTIONAL}")
    sql("INSERT INTO sale VALUES " + ", ".join(f"({n}, {n % 3}, {n})" for n in range(100)))


def verdict(sql, query, view):
    prefix = f"Materialized view {sql.database}.{view} "
    lines = explain(sql, query).splitlines()
    return next((line.removeprefix(prefix) for line in lines if line.startswith(prefix)), None)


def rebuild(sql, view):
    """Says of which kind it was."""
    statement = f"ALTER MATERIALIZED VIEW {view} REBUILD"
    plan = explain(sql, statement)
    sql(statement)
    return next(kind for kind in ("Incremental", "Full", "up to date") if kind in plan.splitlines()[-1])


def rows(sql, query):
    """In no order, and with doubles to ten digits."""
    return Counter(
        tuple(f"{it + 0:.10g}" if isinstance(it, float) else it for it in row) for row in sql(query)
    )


def compare_at_random(sql, plain, seed, rounds):
    generator, counts = Generator(seed), Counter()
    plain("SET hive.materializedview.rewriting=false")
    for statement in [*TABLES, *map(generator.insert, ["sale", "shop", "item"], [300, 8, 8])]:
        sql(statement)
    views = {f"v{number}": generator.view() for number in range(8)}
    for name, view in views.items():
        sql(f"CREATE MATERIALIZED VIEW {name} {generator.options(view)} AS {view}")

    def ask(count):
        for query in (generator.query(generator.random.choice([*views.values()])) for _ in range(count)):
            assert rows(sql, query) == rows(plain, query), f"{query}\n{explain(sql, query)}"
            counts["queries"] += 1
            counts["rewritten"] += " is used" in explain(sql, query)

    for _ in range(rounds):
        ask(20)
        for _ in range(generator.random.randint(1, 3)):
            sql(generator.write())
        ask(3)
        for name, view in views.items():
            if generator.chance(0.9):
                counts[rebuild(sql, name)] += 1
                # A partition's name cannot hold every string.
                lossy = "coalesce(nullif(nullif(CAST(c{} AS string), ''), '__HIVE_DEFAULT_PARTITION__'), '?')"
                columns = ", ".join(map(lossy.format, range(len(view.keys + view.calls))))
                expected = rows(plain, f"SELECT {columns} FROM ({view}) q")
                assert rows(plain, f"SELECT {columns} FROM {name}") == expected, f"{name}: {view}"
    return counts


@pytest.mark.parametrize(
    "seeds", [range(3), pytest.param(range(3, 40), marks=pytest.mark.long)], ids=["few", "many"]
)
def test_random_queries_have_the_same_answers_with_and_without_views(daemon, sql, seeds):
    counts = Counter()
    for seed in seeds:
        database = f"{sql.database}_{seed}"
        sql(f"CREATE DATABASE {database}")
        with Sql(daemon.port, database) as rewriting, Sql(daemon.port, database) as plain:
            counts += compare_at_random(rewriting, plain, seed, rounds=6)
        sql(f"DROP DATABASE {database} CASCADE")
    print(counts)
    assert counts["rewritten"] > counts["queries"] / 3
    assert min(counts["Incremental"], counts["Full"]) > 5 * len(seeds)


def test_explain_says_which_view_is_used_and_why_not_the_others(sql):
    create_sale(sql)
    sql(f"CREATE TABLE shop (id int, city string) STORED AS ORC {TRANSACTIONAL}")
    for name, rest, expected in [
        ("fits", f"AS {BY_SHOP}", "is used"),
        ("larger", "AS SELECT shop, amount FROM sale", "another plan costs less"),
        ("off", f"DISABLE REWRITE AS {BY_SHOP}", "its rewriting is disabled"),
        ("some", "AS SELECT shop, amount FROM sale WHERE shop > 0", "it lacks rows"),
        ("narrow", "AS SELECT shop FROM sale", "it lacks a column"),
        ("least", "AS SELECT shop, min(amount) m FROM sale GROUP BY shop", "its aggregates do not"),
        ("joined", "AS SELECT amount FROM sale JOIN shop ON shop = shop.id", "does not join the same"),
        ("dated", "AS SELECT shop, amount, current_date d FROM sale", "other rows each time"),
        ("own", "AS SELECT shop, amount FROM sale WHERE current_user() = 'hive'", "other rows each time"),
        ("sampled", "AS SELECT shop, amount FROM sale WHERE rand() < 2", "other rows each time"),
        ("top", "AS SELECT shop, amount FROM sale LIMIT 500", "has a LIMIT"),
        ("text", f"STORED AS TEXTFILE AS {BY_SHOP}", "do not keep every value"),
    ]:
        sql(f"CREATE MATERIALIZED VIEW {name} {rest}")
        assert expected in verdict(sql, TOTAL, name), name
    assert f"Scan: {sql.database}.fits" in explain(sql, TOTAL)
    assert sql(TOTAL) == [(4950, 100)]

    for setting, expected in [
        ("hive.local.time.zone=Asia/Tokyo", "other definitions or settings"),
        ("hive.materializedview.rewriting=false", "is false"),
    ]:
        sql(f"SET {setting}")
        assert expected in verdict(sql, TOTAL, "fits")
        sql("RESET")
    sql("INSERT INTO sale VALUES (0, 0, 50)")
    assert verdict(sql, TOTAL, "fits") == "is not used: it is stale"


@pytest.mark.parametrize(
    ("view", "query"),
    [
        (BY_SHOP, "SELECT avg(amount) FROM sale WHERE shop IN (1, 2)"),
        (BY_SHOP, "SELECT sum(amount), count(*), count(DISTINCT shop) FROM sale WHERE shop > 7"),
        (BY_SHOP, "SELECT shop, grouping(shop), count(*) FROM sale GROUP BY ROLLUP (shop)"),
        (BY_SHOP, "SELECT a.id, sum(b.amount) FROM sale a JOIN sale b ON a.id = b.shop GROUP BY a.id"),
        (BY_SHOP, "SELECT id FROM sale WHERE amount > (SELECT avg(amount) + 47 FROM sale)"),
        ("SELECT id, amount FROM sale WHERE id > 80", "SELECT amount FROM sale WHERE id BETWEEN 90 AND 92"),
        ("SELECT * FROM sale WHERE shop = 1 OR id < 5", "SELECT id FROM sale WHERE id = 3"),
        ("SELECT shop, sum(id) s FROM sale GROUP BY shop HAVING sum(id) > 1620",) * 2,
        ("SELECT id, rank() OVER (PARTITION BY shop ORDER BY amount) r FROM sale",) * 2,
        ("SELECT shop, sum(coalesce(CAST(id AS decimal(6,2)), 0)) s FROM sale GROUP BY shop",) * 2,
    ],
)
def test_kinds_of_query_that_a_view_answers(sql, view, query):
    create_sale(sql)
    expected = rows(sql, query)
    sql(f"CREATE MATERIALIZED VIEW v AS {view}")
    assert verdict(sql, query, "v") == "is used"
    assert rows(sql, query) == expected


@both_kinds
def test_a_rebuild_is_incremental_exactly_after_inserts(sql, options):
    sql(f"CREATE TABLE a (k int, x int) PARTITIONED BY (p int) STORED AS ORC {TRANSACTIONAL}")
    sql("CREATE TRANSACTIONAL TABLE b (k int, y int) STORED AS TEXTFILE")
    views = {
        "pairs": "SELECT x, y, p FROM a JOIN b ON a.k = b.k",
        "totals": "SELECT sum(x) s, count(x) n, avg(x) v, max(y) m, p FROM a JOIN b USING (k) GROUP BY p",
    }
    for name, view in views.items():
        sql(f"CREATE MATERIALIZED VIEW {name} PARTITIONED ON (p) {options} AS {view}")
    sql("SET hive.materializedview.rewriting=false")
    add = "INSERT INTO a VALUES (1, 10, 1), (2, 20, 2)"
    for statements, kind in [
        ([], "up to date"),
        ([add, "INSERT INTO b VALUES (1, 5)"], "Incremental"),
        ([add, "INSERT INTO b VALUES (1, 6), (2, 7)"], "Incremental"),
        (["ALTER TABLE a COMPACT 'major' AND WAIT", "ALTER TABLE a ADD PARTITION (p = 9)"], "up to date"),
        ([add], "Incremental"),
        (["INSERT OVERWRITE TABLE a PARTITION (p = 3) VALUES (1, 30)"], "Incremental"),
        (["INSERT INTO b SELECT * FROM b WHERE k > 9"], "Incremental"),
        (["INSERT OVERWRITE TABLE a PARTITION (p = 3) VALUES (1, 31)"], "Full"),
        ([add, "ALTER TABLE a COMPACT 'major' AND WAIT"], "Full"),
        ([add, "DELETE FROM a WHERE p = 2"], "Full"),
        (["UPDATE a SET x = x + 1"], "Full"),
        (["ALTER TABLE a PARTITION (p = 3) RENAME TO PARTITION (p = 4)"], "Full"),
        (["ALTER TABLE a DROP PARTITION (p = 1)", add], "Full"),
        (["TRUNCATE TABLE b"], "Full"),
    ]:
        for statement in statements:
            sql(statement)
        for name, view in views.items():
            assert rebuild(sql, name) == kind, statements
            assert rows(sql, f"SELECT * FROM {name}") == rows(sql, view), statements


def test_a_view_follows_the_definitions_that_it_reads(sql):
    create_sale(sql)
    sql("CREATE VIEW chosen AS SELECT * FROM sale WHERE shop = 1")
    sql("SET hive.groupby.position.alias=true")
    sql("CREATE MATERIALIZED VIEW v AS SELECT shop, count(*) n FROM chosen GROUP BY 1")
    sql("RESET hive.groupby.position.alias")
    query = "SELECT count(*) FROM chosen"
    assert (verdict(sql, query, "v"), sql.value(query)) == ("is used", 33)
    sql("ALTER VIEW chosen AS SELECT * FROM sale WHERE shop = 0")
    assert sql.value(query) == 34
    assert rebuild(sql, "v") == "Full"
    assert (verdict(sql, query, "v"), sql.value(query)) == ("is used", 34)
    sql("CREATE TEMPORARY TABLE sale (id int, shop int, amount int)")
    assert sql.value("SELECT count(*) FROM sale WHERE shop = 0") == 0
    sql("DROP TABLE sale")


def test_a_view_built_for_one_user_does_not_pass_for_anothers(daemon, sql):
    sql(f"CREATE TABLE t (k bigint) STORED AS ORC {TRANSACTIONAL}")
    sql("INSERT INTO t SELECT n FROM default.numbers")
    with pyhive.connect("localhost", daemon.port, username="bob", database=sql.database) as bob:
        query = "SELECT count(*) n FROM t WHERE k < if(current_user() = 'bob', 10, 20)"
        bob.cursor().execute(f"CREATE MATERIALIZED VIEW v AS {query}")
    assert sql.value("SELECT count(*) FROM t WHERE k < 20") == 20
    assert (rebuild(sql, "v"), sql.value("SELECT n FROM v")) == ("Full", 20)


def test_only_its_owners_window_lets_a_stale_view_answer(sql):
    create_sale(sql)
    sql(f"CREATE MATERIALIZED VIEW v AS {BY_SHOP}")
    sql("INSERT INTO sale VALUES (0, 0, 50)")
    sql("SET hive.materializedview.rewriting.time.window=10min")
    assert sql(TOTAL) == [(5000, 101)]
    for window, expected in [("10min", 100), ("1ms", 101), ("-1", 100), ("0", 101)]:
        sql(f"ALTER TABLE v SET TBLPROPERTIES ('rewriting.time.window' = '{window}')")
        assert sql(TOTAL)[0][1] == expected
    with pytest.raises(pyhive.OperationalError, match="expected a time"):
        sql("ALTER TABLE v SET TBLPROPERTIES ('rewriting.time.window' = 'soon')")
    sql(f"CREATE MATERIALIZED VIEW w AS {BY_SHOP}")
    assert sql("SHOW MATERIALIZED VIEWS 'w'")[0][2] == "Manual refresh (Valid for 10min)"


def test_a_view_of_a_delta_table_follows_its_versions(sql):
    sql("CREATE TABLE sale (id int, shop int, amount int) STORED BY DELTA")
    sql("INSERT INTO sale VALUES " + ", ".join(f"({n}, {n % 3}, {n})" for n in range(100)))
    sql(f"CREATE MATERIALIZED VIEW v AS {BY_SHOP}")
    past = TOTAL + " FOR SYSTEM_VERSION AS OF 1"
    for statement, kind, total in [
        ("INSERT INTO sale VALUES (0, 7, 50)", "Incremental", (5000, 101)),
        ("DELETE FROM sale WHERE id = 10", "Full", (4990, 100)),
        ("INSERT INTO sale VALUES (0, 1, 10)", "Incremental", (5000, 101)),
    ]:
        sql(statement)
        assert (verdict(sql, TOTAL, "v"), sql(TOTAL)) == ("is not used: it is stale", [total])
        assert rebuild(sql, "v") == kind
        assert (verdict(sql, TOTAL, "v"), sql(TOTAL)) == ("is used", [total])
        assert sql(past) == [(4950, 100)]
    with pytest.raises(pyhive.OperationalError, match="not the present state"):
        sql(f"CREATE MATERIALIZED VIEW w AS {past}")


def rebuild_during_inserts(ports, database, seconds):
    """Each insert adds one row of each shop, so a reader who finds them uneven has seen half of something."""
    end = time.monotonic() + seconds

    def repeat(port, statement):
        with Sql(port, database) as sql:
            while time.monotonic() < end:
                result = sql(statement)
                assert not result or (len(result), len(set(result))) == (3, 1), statement

    statements = [
        "INSERT INTO sale VALUES (0, 0, 1), (0, 1, 1), (0, 2, 1)",
        *[f"ALTER MATERIALIZED VIEW {name} REBUILD" for name in ("totals", "totals", "copy", "copy")],
        "SELECT n FROM totals",
        "SELECT count(*) FROM copy GROUP BY shop",
        "SELECT count(*) FROM sale GROUP BY shop",
    ]
    with ThreadPoolExecutor(len(statements)) as pool:
        list(pool.map(repeat, ports * len(statements), statements))


def create_even_views(sql, options):
    create_sale(sql)
    sql("DELETE FROM sale WHERE id = 99")
    sql(f"CREATE MATERIALIZED VIEW totals PARTITIONED ON (shop) {options} AS {BY_SHOP}")
    sql(f"CREATE MATERIALIZED VIEW copy PARTITIONED ON (shop) {options} AS SELECT id, shop FROM sale")


def assert_nothing_counts_twice(sql):
    counts = "SELECT shop, count(*) FROM sale GROUP BY shop"
    rewritten = rows(sql, counts)
    sql("SET hive.materializedview.rewriting=false")
    for name in ("totals", "copy"):
        sql(f"ALTER MATERIALIZED VIEW {name} REBUILD")
    assert rows(sql, "SELECT shop, n FROM totals") == rows(sql, counts) == rewritten
    assert rows(sql, "SELECT shop, count(*) FROM copy GROUP BY shop") == rewritten


@both_kinds
def test_concurrent_rebuilds_add_each_row_once_and_readers_see_whole_builds(daemon, sql, options):
    create_even_views(sql, options)
    rebuild_during_inserts([daemon.port], sql.database, 2)
    assert_nothing_counts_twice(sql)


@both_kinds
@pytest.mark.parametrize("crashes", [3, pytest.param(40, marks=pytest.mark.long)])
def test_a_crash_during_a_rebuild_adds_no_row_twice(start_daemon, options, crashes):
    with start_daemon() as daemon, Sql(daemon.port) as sql:
        create_even_views(sql, options)
    for crash in range(crashes):
        daemon = start_daemon()
        sql = Sql(daemon.port)
        assert verdict(sql, TOTAL, "totals") == "is used"
        threading.Timer(random.Random(crash).uniform(0.05, 0.4), daemon.kill).start()
        with pytest.raises((TTransportException, OSError)):
            while True:
                sql("INSERT INTO sale VALUES (0, 0, 1), (0, 1, 1), (0, 2, 1)")
                sql("ALTER MATERIALIZED VIEW totals REBUILD")
                sql("ALTER MATERIALIZED VIEW copy REBUILD")
        daemon.process.wait()
        with start_daemon() as daemon, Sql(daemon.port) as sql:
            assert_nothing_counts_twice(sql)
            # An aborted write that is newer than the build makes it stale once it has been cleaned up.
            sql("INSERT INTO sale VALUES (0, 0, 1), (0, 1, 1), (0, 2, 1)")
            sql("ALTER MATERIALIZED VIEW totals REBUILD")


def test_a_cluster_builds_reads_and_rebuilds_views(tmp_path, sales):
    with running(tmp_path, sales, daemons=2) as (cluster, sql), Sql(cluster.port) as plain:
        counts = compare_at_random(sql, plain, seed=1, rounds=2)
        assert counts["rewritten"] and counts["Incremental"]
        sql(f"CREATE MATERIALIZED VIEW v AS {(query := 'SELECT id, qty FROM sale WHERE id < 150')}")
        assert "Stage 1" in explain(sql, query) and "default.v is used" in explain(sql, query)
        sql("INSERT INTO sale VALUES (1, 1, 1, 1, 1, 'a', 1)")
        assert "Stage 1" in explain(sql, "ALTER MATERIALIZED VIEW v REBUILD")


@pytest.mark.hive
def test_hive_and_llap_use_and_rebuild_each_others_views(hive, attached):
    def hive_uses(view):
        return f"{hive.database}@{view}" in hive.value(f"EXPLAIN DEPENDENCY {TOTAL}")

    # HiveServer2's own list would take minutes to show another server's rebuild.
    hive("SET hive.server2.materializedviews.registry.impl=DUMMY")
    create_sale(attached)
    hive(f"CREATE MATERIALIZED VIEW theirs {TRANSACTIONAL} AS {BY_SHOP}")
    assert rows(attached, "SELECT * FROM theirs") == rows(attached, BY_SHOP)
    assert verdict(attached, TOTAL, "theirs") == "is used"
    attached("INSERT INTO sale VALUES (0, 0, 50)")
    assert verdict(attached, TOTAL, "theirs") == "is not used: it is stale"
    assert rebuild(attached, "theirs") == "Full"
    attached("INSERT INTO sale VALUES (0, 7, 1000)")
    assert rebuild(attached, "theirs") == "Incremental"
    assert hive_uses("theirs")
    assert hive(TOTAL) == [(6000, 102)]

    attached("INSERT INTO sale VALUES (0, 7, 1000)")
    assert not hive_uses("theirs")
    hive("ALTER MATERIALIZED VIEW theirs REBUILD")
    assert attached("SELECT sum(total), sum(n) FROM theirs") == [(7000, 103)]
    assert verdict(attached, TOTAL, "theirs") == "is used"
    attached("DROP MATERIALIZED VIEW theirs")

    attached(f"CREATE MATERIALIZED VIEW ours PARTITIONED ON (shop) AS {BY_SHOP}")
    assert rows(hive, "SELECT * FROM ours") == rows(attached, "SELECT * FROM ours")
    assert hive("SHOW MATERIALIZED VIEWS")[0][:2] == ("ours", "Yes")
    described = {row[0].strip(): row[1] for row in hive("DESCRIBE FORMATTED ours")}
    assert described["Outdated for Rewriting:"].strip() == "No"
    with pytest.raises(pyhive.OperationalError, match="used in the following materialized views"):
        attached("DROP TABLE sale")
    hive("ALTER MATERIALIZED VIEW ours DISABLE REWRITE")
    assert "disabled" in verdict(attached, TOTAL, "ours")


@pytest.mark.hive
@both_kinds
def test_two_daemons_rebuild_one_view_in_a_metastore(metastore_uri, tmp_path, options):
    with MetastoreProxy(metastore_uri) as proxy:
        # On Derby, calls about transactions that overlap deadlock each other.
        proxy.is_serial = True
        with (
            Daemon(BINARY, tmp_path / "one", attach(proxy.uri)) as one,
            Daemon(BINARY, tmp_path / "other", attach(proxy.uri)) as other,
            own_database(one.port) as sql,
        ):
            create_even_views(sql, options)
            rebuild_during_inserts([one.port, other.port], sql.database, 5)
            assert_nothing_counts_twice(sql)
