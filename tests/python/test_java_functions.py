"""Hive's UDF jars, unchanged: hive-contrib and datasketches-hive, against the answers of Hive itself."""

import os
import shutil

import pytest

import function_cases as cases
from bench.daemon import Daemon, hiveconf
from bench.workload import CACHE
from clusters import DAYS, ITEMS, explain, running
from metastores import attach
from support import BINARY, Sql, create_numbers, llap, own_database, require, succeeded
from test_python_functions import MANY, fails

SAMPLE = "sample.SampleFunctions$"
REGEX_TABLE = f"""CREATE EXTERNAL TABLE logs (level string, text string)
    ROW FORMAT SERDE '{cases.CONTRIB}.serde2.RegexSerDe'
    WITH SERDEPROPERTIES ('input.regex' = '([A-Z]+): (.*)')
    LOCATION 'file:{{}}' TBLPROPERTIES ('skip.header.line.count' = '1', 'skip.footer.line.count' = '1')"""


@pytest.fixture(scope="module")
def java():
    """Kept from run to run, because Maven is slow."""
    require("mvn", "javac")
    succeeded(llap("setup-java", "--directory", CACHE / "java"))
    return CACHE / "java"


@pytest.fixture(scope="module")
def libraries(java):
    return max(java.glob("jars-*"), key=lambda path: path.stat().st_mtime)


@pytest.fixture(scope="module")
def setting(java):
    return f"llap.java.directory={java}"


@pytest.fixture(scope="module")
def jars(libraries, tmp_path_factory):
    return [
        cases.fetch_jar("org.apache.hive:hive-contrib:3.1.3"),
        cases.fetch_jar("org.apache.datasketches:datasketches-hive:1.1.0-incubating"),
        cases.build_samples(tmp_path_factory.mktemp("jars") / "samples.jar", libraries),
        cases.fetch_jar("org.apache.datasketches:datasketches-java:1.3.0-incubating"),
        cases.fetch_jar("org.apache.datasketches:datasketches-memory:1.2.0-incubating"),
    ]


@pytest.fixture(scope="module")
def daemon(setting, tmp_path_factory):
    with Daemon(BINARY, tmp_path_factory.mktemp("daemon") / "data", hiveconf([setting])) as daemon:
        with Sql(daemon.port) as sql:
            create_numbers(sql)
        yield daemon


@pytest.fixture(scope="module")
def prepared(daemon, jars, tmp_path_factory):
    with own_database(daemon.port) as sql:
        cases.prepare(sql, jars, tmp_path_factory.mktemp("files"))
        yield sql


@pytest.mark.parametrize("query", cases.QUERIES, ids=range(len(cases.QUERIES)))
def test_jars_give_hives_answers(prepared, query):
    # The second run is on a worker that has served the first.
    assert cases.answer(prepared, query) == cases.answer(prepared, query) == cases.expected(query)


@pytest.mark.hive
@pytest.mark.long
def test_hive_gives_the_recorded_answers(hive, jars, tmp_path):
    cases.prepare(hive, jars, tmp_path)
    answers = {cases.key(query): cases.answer(hive, query) for query in cases.QUERIES + cases.SCRIPTS}
    if os.environ.get("UPDATE_ANSWERS"):
        cases.write_answers(answers)
    assert answers == {query: cases.expected(query) for query in answers}


def test_many_rows(prepared):
    query = f"SELECT n % 3, {{}}(CAST(n AS double)), sum({{}}) FROM {MANY} GROUP BY n % 3 ORDER BY 1"
    assert prepared(query.format("old_avg", "plus(n, 1)")) == prepared(query.format("avg", "n + 1"))
    assert prepared.value(f"SELECT hll_estimate(hll(n, 14)) FROM {MANY}") == pytest.approx(400_000, rel=0.03)
    assert prepared(f"SELECT count(DISTINCT s), max(s) FROM (SELECT row_sequence() s FROM {MANY}) t") == [
        (400_000, 400_000)
    ]
    assert prepared.value(f"SELECT count(*) FROM {MANY} LATERAL VIEW explode2(array(n, n)) e") == 800_000


def test_descriptions_and_mistakes(prepared, jars):
    assert prepared("LIST JARS") == [(str(jar),) for jar in jars]
    assert prepared("DESCRIBE FUNCTION plus") == [("plus(expr) - Example UDAF that returns the sum",)]
    assert (f"Function class:{SAMPLE}Same",) in prepared("DESCRIBE FUNCTION EXTENDED same")
    assert prepared("SHOW FUNCTIONS LIKE 'old%'") == [("old_avg",), ("old_max",)]
    fails(prepared, "CREATE TEMPORARY FUNCTION f AS 'no.Such'", "ClassNotFoundException: no.Such")
    fails(prepared, "CREATE TEMPORARY FUNCTION f AS 'java.lang.String'", "is not a UDF")
    fails(prepared, "SELECT plus(array(1))", "No matching method")
    fails(prepared, "SELECT copies(1, id) FROM pets", "the count must be a constant")
    fails(prepared, "SELECT 1, explode2(tags) FROM pets", "UDTF's are not supported")
    fails(prepared, "SELECT 1 FROM pets WHERE old_max(id) > 1", "old_max")


def test_a_replaced_jar_needs_no_restart(sql, libraries, tmp_path):
    jar = cases.build_samples(tmp_path / "editions.jar", libraries)
    sql(f"CREATE FUNCTION edition AS '{SAMPLE}Edition' USING JAR '{jar}'")
    query = "SELECT DISTINCT edition(n) FROM default.numbers"
    assert sql.value(query) == "first edition"
    cases.build_samples(jar, libraries, "second")
    assert sql.value(query) == "second edition"
    sql("RELOAD FUNCTIONS")
    sql("DROP FUNCTION edition")
    fails(sql, query, "Invalid function edition")


def test_a_worker_that_misbehaves_fails_only_its_query(start_daemon, setting, jars):
    limits = hiveconf([setting, "llap.worker.memory=256m"])
    with Sql(start_daemon("--auxjars", str(jars[2].parent), *limits).port) as sql:
        sql(f"CREATE TEMPORARY FUNCTION misbehave AS '{SAMPLE}Misbehave'")
        query = "SELECT misbehave(how) FROM (SELECT explode(array('{}')) AS how) t"
        frame = f"java.lang.IllegalStateException: no good\n\tat {SAMPLE}Misbehave.evaluate"
        fails(sql, query.format("throw"), f"The function misbehave failed: {frame}", "about to throw")
        fails(sql, query.format("die"), "exit status: 7")
        fails(sql, query.format("grow"), "OutOfMemoryError")
        assert sql.value(query.format("print")) == "print"


@pytest.mark.long
def test_a_worker_that_hangs_shows_where(start_daemon, setting, jars):
    with Sql(
        start_daemon("--auxjars", str(jars[2]), *hiveconf([setting, "llap.worker.timeout=30s"])).port
    ) as sql:
        sql(f"CREATE TEMPORARY FUNCTION misbehave AS '{SAMPLE}Misbehave'")
        query = "SELECT misbehave(how) FROM (SELECT explode(array('hang')) AS how) t"
        fails(sql, query, "llap.worker.timeout", f"{SAMPLE}Misbehave.evaluate")


def test_without_setup_the_step_is_named(start_daemon, tmp_path):
    with Sql(start_daemon(*hiveconf([f"llap.java.directory={tmp_path}"])).port) as sql:
        fails(sql, "CREATE TEMPORARY FUNCTION f AS 'F'", "llap setup-java")


@pytest.mark.long
def test_setup_from_existing_jars(start_daemon, libraries, tmp_path):
    succeeded(llap("setup-java", "--directory", tmp_path / "java", "--lib", libraries))
    with Sql(start_daemon(*hiveconf([f"llap.java.directory={tmp_path}/java"])).port) as sql:
        sql("CREATE TEMPORARY FUNCTION f AS 'org.apache.hadoop.hive.ql.udf.generic.GenericUDFUpper'")
        assert sql.value("SELECT f('a')") == "A"


def write_logs(directory, files):
    directory.mkdir()
    for number in range(files):
        lines = (f"{'WARN' if line % 4 else 'INFO'}: line {line}\n" for line in range(40_000))
        (directory / f"part{number}").write_text(f"header\n{''.join(lines)}unmatched\nfooter\n")
    return directory


def test_a_serde_from_a_jar_is_read_into_the_cache(sql, jars, tmp_path):
    create = REGEX_TABLE.format(write_logs(tmp_path / "logs", 2))
    fails(sql, create, "RegexSerDe is not supported", "ADD JAR")
    sql(f"ADD JAR {jars[0]}")
    fails(sql, create.replace("RegexSerDe", "Absent"), "ClassNotFoundException")
    sql(create)
    query = "SELECT level, count(*), max(text) FROM logs GROUP BY level ORDER BY level"
    assert sql(query) == [("INFO", 20_000, "line 9996"), ("WARN", 60_000, "line 9999"), (None, 2, None)]
    assert " 0 misses" in explain(sql, query, "ANALYZE")
    assert sql.value("SELECT count(*) FROM logs") == 80_002
    fails(sql, "INSERT INTO logs VALUES ('a', 'b')", "is not supported")


@pytest.mark.hive
def test_permanent_functions_are_shared_with_hive(start_daemon, setting, jars, hive, metastore_uri):
    using = f"USING JAR 'file://{jars[0]}'"
    hive(f"CREATE FUNCTION theirs AS '{cases.FUNCTIONS['plus']}' {using}")
    with Sql(start_daemon(*attach(metastore_uri, setting)).port, hive.database) as sql:
        assert sql.value("SELECT theirs(1, 2)") == 3
        sql(f"CREATE FUNCTION ours AS '{SAMPLE}Edition' USING JAR '{jars[2]}'")
        sql(f"CREATE OR REPLACE FUNCTION ours AS '{cases.FUNCTIONS['add10']}' {using}")
        assert sql("DESCRIBE FUNCTION EXTENDED ours")[-2:] == [
            ("Function type:PERSISTENT",),
            (f"Resource:file://{jars[0]}",),
        ]
        hive("RELOAD FUNCTION")
        assert hive.value("SELECT ours(1)") == sql.value("SELECT ours(1)") == 11
        hive("DROP FUNCTION theirs")
        assert sql(f"SHOW FUNCTIONS LIKE '{hive.database}.%'") == [(f"{hive.database}.ours",)]
        sql("DROP FUNCTION ours")
        hive("RELOAD FUNCTION")
        assert hive(f"SHOW FUNCTIONS LIKE '{hive.database}.%'") == []


def test_on_a_cluster(tmp_path, sales, setting, jars):
    with running(tmp_path, sales, setting, daemons=2) as (_, sql):
        # Daemons cannot have found it by its path.
        sql(f"ADD JAR {shutil.copy(jars[0], tmp_path / 'gone.jar')}")
        (tmp_path / "gone.jar").unlink()
        for name in ("add10", "old_max"):
            sql(f"CREATE TEMPORARY FUNCTION {name} AS '{cases.FUNCTIONS[name]}'")
        query = "SELECT sum(add10(item)) FROM sales"
        assert "add10" in explain(sql, query).partition("Stage 1: 2 tasks")[2]
        assert sql.value(query) == DAYS * sum(range(10, ITEMS + 10))
        assert sql("SELECT DISTINCT old_max(item) FROM sales GROUP BY day") == [(ITEMS - 1,)]
        sql(REGEX_TABLE.format(write_logs(tmp_path / "logs", 4)))
        query = "SELECT count(level) FROM logs"
        assert "Stage 1: 2 tasks" in explain(sql, query)
        assert sql.value(query) == 160_000
