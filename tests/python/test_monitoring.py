"""The history, the system tables, Hive's pages, metrics, probes and the log."""

import json
import os
import re
import signal
import xml.etree.ElementTree as ElementTree

import pytest
from pyhive import exc

from pages import NO_RESULTS_CACHE, Login, Pages, with_passwords
from support import ENDLESS, Sql, create_numbers, llap, wait_until

JOIN = "SELECT a.n % 10, count(*) FROM numbers a JOIN numbers b ON a.n = b.n + 100 GROUP BY a.n % 10"


def last(sql, columns, text):
    """Of the latest ended statement that begins with `text`."""
    return sql(
        f"SELECT {columns} FROM sys.queries WHERE instr(query, '{text}') = 1 ORDER BY start_time DESC"
    )[0]


def start(sql, statement=ENDLESS):
    cursor = sql.connection.cursor()
    cursor.execute(statement, async_=True)
    return cursor


def test_the_history_tells_what_each_statement_did_and_outlives_a_restart(start_daemon):
    daemon = start_daemon(NO_RESULTS_CACHE)
    with Sql(daemon.port) as sql:
        create_numbers(sql)
        sql("CREATE VIEW small AS SELECT n FROM numbers WHERE n < 7")
        sql("CREATE TABLE copy STORED AS ORC AS SELECT * FROM small")
        sql(JOIN)
        with pytest.raises(exc.OperationalError):
            sql("SELECT nothing FROM numbers")
    assert daemon.stop() == 0

    with Sql(start_daemon().port) as sql:
        facts = last(sql, "state, user_name, modified_rows, tables_read, tables_written", "CREATE TABLE copy")
        assert facts == ("FINISHED", "hive", 7, '["default.numbers","default.small"]', '["default.copy"]')
        state, error = last(sql, "state, error", "SELECT nothing")
        assert (state, "nothing" in error) == ("FAILED", True)
        query_id, rows, chunks, elapsed = last(
            sql, "query_id, result_rows, cache_hits + cache_misses, elapsed_ms", "SELECT a.n"
        )
        assert (rows, chunks) == (10, 2)
        of_query = f"WHERE query_id = '{query_id}'"
        operators = dict(sql(f"SELECT kind, output_rows FROM sys.query_operators {of_query}"))
        assert (operators["Join"], operators["Aggregate"]) == (900, 10)
        stages = sql(f"SELECT name, start_ms, end_ms FROM sys.query_stages {of_query} ORDER BY stage_id")
        assert [name for name, *_ in stages] == ["Scan default.numbers"] * 2 + ["Aggregate"]
        times = [time for _, *times in stages for time in times]
        assert [0, *times, elapsed] == sorted([0, *times, elapsed])


def test_the_history_is_bounded_and_is_written_without_a_clean_stop(start_daemon):
    daemon = start_daemon("--hiveconf=llap.history.size=5")
    with Sql(daemon.port) as sql:
        for number in range(30):
            sql(f"SELECT {number}")
    journal = daemon.data_dir / "history.jsonl"
    wait_until(lambda: journal.exists() and "SELECT 29" in journal.read_text())
    daemon.kill()
    assert sum(len(path.read_text().splitlines()) for path in daemon.data_dir.glob("history*")) <= 10
    ended = Pages(start_daemon("--hiveconf=llap.history.size=5").web_port).json("/api/queries")["ended"]
    assert [query["text"] for query in ended] == [f"SELECT {number}" for number in range(29, 24, -1)]


def test_spills_and_kills_are_recorded_with_their_plans(start_daemon):
    daemon = start_daemon("--hiveconf=llap.spill.threshold=1k")
    pages = Pages(daemon.web_port)
    with Sql(daemon.port) as sql:
        create_numbers(sql)
        sql("SELECT count(*) FROM (SELECT DISTINCT a.n, b.n m FROM numbers a, numbers b WHERE b.n < 50) t")
        assert last(sql, "bytes_spilled", "SELECT count")[0] > 0
        cursor = start(sql)
        wait_until(lambda: pages.json("/api/queries")["running"])
        [running] = pages.json("/api/queries")["running"]
        wait_until(lambda: pages.json(f"/api/query?id={running['id']}")["operators"])
        assert pages.json("/api/kill", {"id": running["id"]}) == {"killed": 1}
        wait_until(lambda: not pages.json("/api/queries")["running"])
        record = pages.json(f"/api/query?id={running['id']}")
        assert (record["state"], "KILL QUERY" in record["error"]) == ("CANCELLED", True)
        assert [operator["kind"] for operator in record["operators"]].count("Scan") == 4
        cursor.close()


def test_no_secret_is_shown_or_kept(start_daemon):
    daemon = start_daemon("--hiveconf=fs.s3a.secret.key=hunter2", "--hiveconf=my.api.token=hunter2")
    pages = Pages(daemon.web_port)
    with Sql(daemon.port) as sql:
        sql("SET hivevar:password=hunter2")
        sql("CREATE TABLE t (s string) TBLPROPERTIES ('a.password'='hunter2')")
        sql("SELECT * FROM t WHERE s = '${password}'")
        for statement in ["SELECT ${password} FROM t", "SET hive.cbo.enable=hunter2"]:
            with pytest.raises(exc.OperationalError):
                sql(statement)
        shown = [
            str(sql(f"SELECT * FROM sys.{table}")) for table in ["queries", "query_operators", "settings"]
        ]
    shown += [pages.text(path) for path in ["/conf", "/api/settings", "/api/queries"]]
    daemon.stop()
    shown.append((daemon.data_dir / "history.jsonl").read_text())
    assert "s = '***'" in shown[1]
    assert not [text for text in shown if "hunter2" in text]


def test_information_schema_has_the_values_of_hives_views(sql):
    sql("CREATE TABLE t (i int, d decimal(7,2), v varchar(9), f float, s timestamp) PARTITIONED BY (p date)")
    sql("CREATE VIEW v AS SELECT i FROM t")
    here = f"WHERE table_schema = '{sql.database}'"
    columns = "table_catalog, table_name, table_type, is_insertable_into"
    tables = sql(f"SELECT {columns} FROM information_schema.tables {here}")
    assert sorted(tables) == [("default", "t", "BASE_TABLE", "YES"), ("default", "v", "VIEW", "NO")]
    assert sql(
        f"""SELECT column_name, ordinal_position, data_type, character_maximum_length, numeric_precision,
            numeric_precision_radix, numeric_scale, datetime_precision
        FROM INFORMATION_SCHEMA.COLUMNS {here} AND table_name IN ('t', 'T', 'missing') ORDER BY 2"""
    ) == [
        ("i", 0, "int", None, 10, 10, None, None),
        ("d", 1, "decimal(7,2)", None, 7, 10, 2, None),
        ("v", 2, "varchar(9)", 9, None, None, None, None),
        ("f", 3, "float", None, 23, 2, None, None),
        ("s", 4, "timestamp", None, None, None, None, 9),
    ]
    assert len(sql("DESCRIBE information_schema.columns")) == 47
    assert sql(f"SELECT table_name, column_name FROM sys.partition_columns {here}") == [("t", "p")]
    assert "FROM" in sql.value(f"SELECT view_definition FROM information_schema.views {here}")
    assert sql(
        f"SELECT schema_owner FROM information_schema.schemata WHERE schema_name = '{sql.database}'"
    ) == [("hive",)]


def test_system_tables_take_any_query_and_no_change(sql):
    sql("CREATE TABLE names STORED AS ORC AS SELECT 'a' name")
    own = f"JOIN information_schema.tables t ON t.table_name = name AND table_schema = '{sql.database}'"
    sql(f"CREATE VIEW found AS SELECT count(*) n FROM names {own}")
    # The results cache must not answer the second time.
    assert sql("SELECT * FROM found") == [(0,)]
    sql("CREATE TABLE a (x int)")
    assert sql("SELECT * FROM found") == [(1,)]
    sql("CREATE TABLE kept STORED AS ORC AS SELECT * FROM sys.queries")
    assert sql("SELECT 1 FROM kept LATERAL VIEW explode(tables_written) w AS name WHERE name LIKE '%.kept'")
    for (table,) in sql("SHOW TABLES IN sys"):
        assert sql(f"SELECT * FROM sys.{table} LIMIT 1") is not None
    for statement in [
        "INSERT INTO sys.pools SELECT * FROM sys.pools",
        "DELETE FROM sys.queries",
        "ALTER TABLE sys.queries RENAME TO mine",
        "TRUNCATE TABLE sys.queries",
        "SELECT INPUT__FILE__NAME FROM sys.queries",
        "CREATE MATERIALIZED VIEW m AS SELECT user_name FROM sys.queries",
    ]:
        with pytest.raises(exc.OperationalError) as failure:
            sql(statement)
        assert "Internal" not in str(failure.value)


def test_a_real_sys_database_keeps_its_tables(start_daemon):
    with Sql(start_daemon().port) as sql:
        assert sql("SHOW DATABASES") == [("default",)]
        sql("CREATE DATABASE sys")
        sql("CREATE TABLE sys.dbs AS SELECT 1 one")
        sql("CREATE TABLE sys.cache AS SELECT 2 two")
        sql("USE sys")
        assert sql("SELECT one, two, role FROM dbs, cache, daemons") == [(1, 2, "standalone")]
        names = [name for (name,) in sql("SHOW TABLES")]
        assert [names.count(name) for name in ["dbs", "cache", "queries"]] == [1, 1, 1]


def test_settings_name_their_origin(start_daemon, tmp_path):
    (tmp_path / "data").mkdir()
    site = tmp_path / "data/hive-site.xml"
    properties = "".join(f"<property name='{name}' value='7'/>" for name in ["llap.history.size", "a.b"])
    site.write_text(f"<configuration>{properties}</configuration>")
    daemon = start_daemon("--hiveconf=a.b=<8>")
    with Sql(daemon.port) as sql:
        sql("SET hive.cbo.enable=false")
        settings = {name: rest for name, *rest in sql("SELECT name, value, origin FROM sys.settings")}
    assert settings["llap.history.size"] == ["7", str(site)]
    assert settings["a.b"] == ["<8>", "command line"]
    assert settings["hive.cbo.enable"] == ["false", "session"]
    assert settings["llap.read.only"] == ["false", "default"]
    conf = ElementTree.fromstring(Pages(daemon.web_port).text("/conf"))
    assert {it.findtext("name"): it.findtext("value") for it in conf}["a.b"] == "<8>"


def test_every_view_of_the_cache_agrees(start_daemon):
    daemon = start_daemon(NO_RESULTS_CACHE)
    pages = Pages(daemon.web_port)
    with Sql(daemon.port) as sql:
        create_numbers(sql)

        def is_warm():
            sql(JOIN)
            return last(sql, "cache_misses", "SELECT a.n") == (0,)

        wait_until(is_warm)
        used = {name: value for _, name, value in sql("SHOW CACHE")}["used_bytes"]
        assert sql("SELECT table_name, column_name FROM sys.cache WHERE kind = 'data'") == [("numbers", "n")]
        assert sql.value("SELECT sum(bytes) FROM sys.cache") == used
        assert sql.value("SELECT cache_used_bytes FROM sys.daemons") == used
    [bean] = pages.json("/jmx?qry=Hadoop:service=LlapDaemon,name=LlapDaemonCacheMetrics-*")["beans"]
    assert bean["CacheCapacityUsed"] == pages.metrics()["llap_cache_used_bytes", "local"] == used
    assert 0 < bean["CacheHitRatio"] == bean["CacheHitBytes"] / bean["CacheRequestedBytes"] < 1
    assert f"default.numbers: {used} bytes" in pages.text("/iomem")


def test_hives_pages_have_the_names_that_dashboards_read(daemon):
    pages, host = Pages(daemon.web_port), os.uname().nodename
    assert pages.json("/").keys() == pages.json("/status").keys() == {"status", "uptime", "build"}
    [peer] = pages.json("/peers")["peers"]
    assert peer.keys() == {"identity", "host", "management-port", "rpc-port", "shuffle-port", "resource"}
    beans = {
        bean["name"].removeprefix("Hadoop:service=LlapDaemon,name="): bean
        for bean in pages.json("/jmx")["beans"]
    }
    cache = """CapacityTotal CapacityUsed CapacityRemaining CapacityRemainingPercentage RequestedBytes
        HitBytes HitRatio ReadRequests AllocatedArena NumLockedBuffers"""
    executor = """NumExecutorsPerInstance NumExecutorsAvailable MaxFreeSlots AvailableFreeSlots
        AvailableFreeSlotsPercent WaitQueueSize NumQueuedRequests NumPreemptableRequests TotalRequestsHandled
        TotalSuccess TotalFailed TotalKilled TotalRejectedRequests TotalEvictedFromWaitQueue
        TotalPreemptionTimeLost TotalPreemptionTimeToKill MemoryPerInstance CacheMemoryPerInstance
        JvmMaxMemory"""
    for name, prefix, attributes in [
        (f"LlapDaemonCacheMetrics-{host}", "Cache", cache),
        (f"LlapDaemonExecutorMetrics-{host}", "Executor", executor),
        ("LlapDaemonInfo", "", "NumExecutors NumActive"),
        ("JvmMetrics", "", "MemHeapUsedM MemHeapMaxM GcTimeMillis tag.Hostname"),
    ]:
        assert {prefix + attribute for attribute in attributes.split()} <= beans[name].keys()
    [one] = pages.json("/jmx?get=Hadoop:service=LlapDaemon,name=JvmMetrics::tag.Hostname")["beans"]
    assert (one["tag.Hostname"], "GcCount" in one) == (host, False)
    assert [pages.ask(path)[0] for path in ["/jmx?qry=nonsense", "/nothing", "/console/x.js"]] == [
        400,
        404,
        404,
    ]


def test_every_metric_of_the_dashboard_is_served(daemon, sql):
    pages = Pages(daemon.web_port)
    before = pages.metrics()
    sql("SELECT * FROM default.numbers")
    after = pages.metrics()
    for key, rise in [
        (("llap_statements_total", "succeeded"), 1),
        (("llap_result_rows_total",), 1000),
        (("llap_statement_duration_seconds_bucket", "+Inf"), 1),
    ]:
        assert after[key] - before[key] == rise
    dashboard = pages.json("/console/grafana.json")
    used = set(re.findall(r"llap_\w+", json.dumps(dashboard)))
    assert len(used) > 20
    assert used <= {name for name, *_ in after}


def test_probes_need_no_login_and_readiness_ends_with_sigterm(start_daemon, tmp_path):
    daemon = start_daemon(*with_passwords(tmp_path / "data"))
    pages = Pages(daemon.web_port)
    assert [pages.ask(path, Host="other.test")[::2] for path in ["/healthz", "/readyz"]] == [
        (200, "ok\n")
    ] * 2
    for path in ["/", "/metrics", "/jmx", "/conf", "/api/queries", "/console/main.js", "/nothing"]:
        assert pages.ask(path)[0] == 401
    sql = Login(daemon.port, "ann")
    create_numbers(sql)
    _cursor = start(sql)
    wait_until(lambda: Pages(daemon.web_port, "ann").json("/api/queries")["running"])
    daemon.process.send_signal(signal.SIGTERM)
    wait_until(lambda: pages.ask("/readyz")[0] == 503)
    assert pages.ask("/healthz")[0] == 200


def test_a_user_sees_only_their_own(start_daemon, tmp_path):
    daemon = start_daemon(*with_passwords(tmp_path / "data"))
    of_ann, of_bob = Pages(daemon.web_port, "ann"), Pages(daemon.web_port, "bob")
    with Login(daemon.port, "ann") as ann, Login(daemon.port, "bob") as bob:
        ann("SET ROLE ADMIN")
        create_numbers(ann)
        ann("CREATE DATABASE vault")
        ann("CREATE TABLE vault.salaries STORED AS ORC AS SELECT n pay FROM numbers")
        ann("CREATE VIEW low AS SELECT pay FROM vault.salaries WHERE pay < 777")
        ann("GRANT SELECT ON low TO USER bob")
        ann("CACHE TABLE vault.salaries")
        assert bob("SELECT count(*) FROM low") == [(777,)]
        assert bob("SELECT grantee, table_name, privilege_type FROM information_schema.table_privileges") == [
            ("bob", "low", "SELECT")
        ]
        assert last(bob, "tables_read", "SELECT count") == ('["default.low"]',)
        assert ann("SELECT DISTINCT table_name FROM sys.cache WHERE database_name = 'vault'") == [
            ("salaries",)
        ]
        with pytest.raises(exc.OperationalError, match="admin role"):
            bob("CREATE DATABASE sys")

        cursor = start(ann)
        wait_until(lambda: of_ann.json("/api/queries")["running"])
        [running] = of_ann.json("/api/queries")["running"]
        assert of_bob.ask(f"/api/query?id={running['id']}")[0] == 404
        assert of_bob.json("/api/kill", {"id": running["id"]}) == {"killed": 0}
        # The text of a view is shown to whoever may read it.
        tables = [
            f"{database}.{name}"
            for database in ["sys", "information_schema"]
            for (name,) in bob(f"SHOW TABLES IN {database}")
        ]
        shown = [
            str(bob(f"SELECT * FROM {table}")) for table in tables if table != "information_schema.views"
        ]
        paths = [
            "queries",
            "cache",
            "daemons",
            "databases",
            "tables?database=vault",
            "tables?database=default",
        ]
        shown += [of_bob.text(path) for path in ["/iomem", "/metrics", *(f"/api/{path}" for path in paths)]]
        assert not [text for text in shown if re.search("vault|salaries|default.numbers", text)]
        assert "Permission denied" in of_bob.text("/api/sql", {"sql": "SELECT * FROM vault.salaries"})
        assert {query["user"] for query in of_ann.json("/api/queries")["ended"]} == {"ann", "bob"}
        assert of_ann.json("/api/kill", {"id": running["id"]}) == {"killed": 1}
        cursor.close()


def test_only_the_consoles_own_origin_can_run_sql(daemon):
    pages, script = Pages(daemon.web_port), {"sql": "SELECT 1"}
    for headers, status in [
        ({"Origin": pages.address}, 200),
        ({"Origin": "http://localhost:1"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "other.test"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ]:
        assert pages.ask("/api/sql", script, **headers)[0] == status
    assert pages.ask("/api/sql?sql=SELECT+1")[0] == 405
    assert "frame-ancestors 'none'" in pages.ask("/", Accept="text/html")[1]["Content-Security-Policy"]


def test_a_coordinator_shows_its_daemons_and_each_has_pages(start_daemon):
    staged = [
        "--hiveconf=hive.exec.mode.local.auto=false",
        "--hiveconf=hive.auto.convert.join.noconditionaltask.size=1",
    ]
    daemon = start_daemon("--daemons=2", "--memory=1500m", NO_RESULTS_CACHE, *staged)
    pages = Pages(daemon.web_port)
    with Sql(daemon.port) as sql:
        wait_until(lambda: sql.value("SELECT count(*) FROM sys.daemons WHERE state = 'running'") == 3)
        create_numbers(sql)
        wait_until(
            lambda: (
                sql(JOIN)
                and sql("SELECT daemon FROM sys.cache WHERE daemon != 'local' AND column_name = 'n'")
            )
        )
        record = pages.json(f"/api/query?id={last(sql, 'query_id', 'SELECT a.n')[0]}")
        daemons = sql("SELECT daemon, web_port, finished_tasks FROM sys.daemons WHERE role = 'daemon'")
    remote = [stage for stage in record["stages"] if stage["is_on_daemons"]]
    assert remote
    assert all(it["finished_tasks"] == it["tasks"] and it["start_us"] <= it["end_us"] for it in remote)
    assert [operator["rows"] for operator in record["operators"] if operator["kind"] == "Join"] == [900]
    assert sorted(peer["identity"] for peer in pages.json("/peers")["peers"]) == sorted(
        it[0] for it in daemons
    )
    for name, web_port, tasks in daemons:
        own = Pages(web_port)
        assert pages.metrics()["llap_tasks_total", name, "succeeded"] == tasks > 0
        assert own.json("/jmx?qry=Hadoop:name=*Executor*,*")["beans"][0]["ExecutorTotalSuccess"] == tasks
        assert (own.json("/status")["status"], own.json("/peers")["identity"]) == ("STARTED", name)
        assert [own.ask(path)[0] for path in ["/conf", "/iomem", "/metrics", "/readyz"]] == [200] * 4
        assert own.ask("/api/sql", {"sql": "SELECT 1"})[0] == 404


def test_the_log_names_each_statement(tmp_path):
    own_id = "SELECT query_id FROM sys.queries WHERE state = 'RUNNING'"
    arguments = [
        "sql",
        "--data-dir",
        tmp_path,
        "--silent=true",
        "--outputformat=tsv2",
        "--showHeader=false",
        "-e",
        own_id,
    ]
    ran = llap(*arguments, env={**os.environ, "LLAP_LOG": "info", "LLAP_LOG_FORMAT": "json"})
    [entry] = [it for it in map(json.loads, ran.stderr.splitlines()) if it["query_id"] == ran.stdout.strip()]
    assert (entry["level"], "FINISHED" in entry["message"]) == ("INFO", True)
    ran = llap(*arguments, env={**os.environ, "LLAP_LOG": "info"})
    assert f"INFO [{ran.stdout.strip()}] " in ran.stderr
