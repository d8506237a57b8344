"""Functions in Python, scripts, and what keeps their processes apart from the daemon."""

import datetime
import os
import pwd
import signal
import sys
import threading
from decimal import Decimal
from pathlib import Path

import pytest
from pyhive import hive

import function_cases
from bench.daemon import Daemon, hiveconf
from clusters import DAYS, ITEMS, KINDS, ROWS, explain, running
from support import BINARY, Sql, create_numbers, llap, own_database, succeeded, wait_until

PYTHON = f"llap.python.executable={sys.executable}"
MANY = "(SELECT a.n * 1000 + b.n AS n FROM default.numbers a, default.numbers b WHERE a.n < 400) many"
MISBEHAVE = """CREATE TEMPORARY FUNCTION misbehave(how string) RETURNS string LANGUAGE PYTHON AS $$
    import os, sys, time
    def misbehave(how):
        print("about to", how)
        os.write(1, b"raw bytes\\n")
        if how == "throw":
            raise ValueError("no good")
        if how == "hang":
            time.sleep(600)
        if how == "die":
            os._exit(7)
        if how == "grow":
            return str(len(b"x" * (8 << 30)))
        if how == "flood":
            print("x" * (20 << 20))
        return str(os.getpid()) + sys.stdin.read()
$$"""


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    with Daemon(BINARY, tmp_path_factory.mktemp("python") / "data", hiveconf([PYTHON])) as daemon:
        with Sql(daemon.port) as sql:
            create_numbers(sql)
        yield daemon


def define(sql, head, source, options=""):
    kind = "AGGREGATE " if head.startswith("aggregate ") else ""
    head = head.removeprefix("aggregate ")
    sql(f"CREATE TEMPORARY {kind}FUNCTION {head} LANGUAGE PYTHON {options} AS $$\n{source}\n$$")


def fails(sql, query, *parts):
    with pytest.raises(hive.OperationalError) as raised:
        sql(query)
    message = raised.value.args[0].status.errorMessage
    assert all(part in message for part in parts), message
    return message


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize("style", ["ROW", "PANDAS", "ARROW"])
def test_every_type_comes_back_as_it_went(sql, style):
    values = {
        "boolean": "true",
        "tinyint": "-7",
        "bigint": "9007199254740993",
        "float": "1.5",
        "double": "-0.1",
        "decimal(6,2)": "-12.5",
        "decimal(38,5)": "'-1234567890123456789012345.678'",
        "string": "'né'",
        "varchar(4)": "'ab'",
        "binary": "'bytes'",
        "date": "'0001-01-01'",
        "timestamp": "'9000-01-02 03:04:05.123456'",
    }
    values = {kind: f"CAST({value} AS {kind})" for kind, value in values.items()} | {
        "interval_day_time": "INTERVAL '1 2:3:4.5' DAY TO SECOND",
        "array<array<int>>": "array(array(1, NULL), NULL)",
        "map<string,array<double>>": "map('k', array(0.5D))",
        "struct<a:int,b:string>": "named_struct('a', 1, 'b', 'x')",
    }
    for kind, value in values.items():
        define(sql, f"same(x {kind}) RETURNS {kind}", "def same(x): return x", f"PARAMETER STYLE {style}")
        sql(f"CREATE OR REPLACE VIEW v AS SELECT IF(n = 1, NULL, {value}) x FROM default.numbers WHERE n < 3")
        rows = sql("SELECT x, same(x) FROM v")
        assert [ours for _, ours in rows] == [given for given, _ in rows], kind


def test_rows_are_pythons_own_values(sql):
    signature = "shown(a date, b decimal(4,1), c map<string,int>, d struct<x:int>, e string) RETURNS string"
    define(sql, signature, "def shown(*values): return repr(values)")
    shown = sql.value("SELECT shown('2020-02-03', 1.5, map('k', 1), named_struct('x', 2), NULL)")
    assert shown == repr((datetime.date(2020, 2, 3), Decimal("1.5"), {"k": 1}, {"x": 2}, None))
    define(sql, "third(x int) RETURNS decimal(5,2)", "def third(x): return x / 3")
    assert sql.value("SELECT third(2)") == Decimal("0.67")


@pytest.mark.parametrize(
    ("style", "source"),
    [
        ("ROW", "def blend(a, b): return a * 2 + b"),
        ("PANDAS", "def blend(a, b): return a * 2 + b"),
        ("PANDAS", "def blend(a, b): return a.to_numpy() * 2 + b.to_numpy()"),
        ("ARROW", "import pyarrow.compute as c\ndef blend(a, b): return c.add(c.multiply(a, 2), b)"),
    ],
)
def test_scalars(sql, style, source):
    define(sql, "blend(a bigint, b int) RETURNS bigint", source, f"PARAMETER STYLE {style}")
    assert sql.value(f"SELECT sum(blend(n, 1)) FROM {MANY}") == sum(2 * n + 1 for n in range(400_000))


MEAN = """
class Mean:
    total = count = 0
    def update(self, x):
        self.total, self.count = self.total + {total}, self.count + {count}
    def {merge}(self, other):
        self.total, self.count = self.total + other.total, self.count + other.count
    def result(self):
        return self.total / self.count if self.count else None
"""


@pytest.mark.parametrize(
    ("style", "source"),
    [
        ("ROW", MEAN.format(total="x", count="1", merge="merge")),
        ("ROW", MEAN.format(total="x", count="1", merge="unused")),
        ("ROW", "def mean(xs): return sum(xs) / len(xs) if xs else None"),
        ("PANDAS", MEAN.format(total="x.sum()", count="len(x)", merge="merge")),
        ("PANDAS", "def mean(xs): return xs.mean()"),
        ("ARROW", "import pyarrow.compute as c\ndef mean(xs): return c.mean(xs)"),
    ],
)
def test_aggregates_agree_with_the_built_in_one(sql, style, source):
    define(sql, "aggregate mean(x bigint) RETURNS double", source, f"PARAMETER STYLE {style}")
    for query in [
        f"SELECT n % 3, {{}}(n) FROM {MANY} GROUP BY n % 3 ORDER BY 1",
        "SELECT n % 2, n % 3, {}(n) FROM default.numbers GROUP BY n % 2, n % 3 WITH ROLLUP ORDER BY 1, 2",
        "SELECT {}(n) FROM default.numbers WHERE n < 0",
        "SELECT {}(DISTINCT n % 7), count(*) FROM default.numbers",
        "SELECT {}(n) OVER (PARTITION BY n % 2 ORDER BY n ROWS 2 PRECEDING) FROM default.numbers ORDER BY n",
        """SELECT (SELECT {}(b.n) FROM default.numbers b WHERE b.n % 3 = a.n)
            FROM default.numbers a ORDER BY n""",
    ]:
        assert sql(query.format("mean")) == sql(query.format("avg")), query


@pytest.mark.parametrize(
    ("style", "source"),
    [
        ("ROW", "def upto(n):\n    for i in range(n): yield i, str(i)"),
        (
            "PANDAS",
            """def upto(n):
                i = n.map(range).explode().dropna().astype(int)
                return {"i": i, "text": i.astype(str)}""",
        ),
        (
            "ARROW",
            """def upto(n):
                pairs = [(row, i) for row, count in enumerate(n.to_pylist()) for i in range(count)][::-1]
                return [row for row, _ in pairs], [[i for _, i in pairs], [str(i) for _, i in pairs]]""",
        ),
    ],
)
def test_table_functions(sql, style, source):
    define(sql, "upto(n int) RETURNS TABLE (i int, text string)", source, f"PARAMETER STYLE {style}")
    query = "SELECT n, i, text FROM default.numbers LATERAL VIEW {} upto(n % 3) u WHERE n < 4 ORDER BY 1, 2"
    made = [(1, 0, "0"), (2, 0, "0"), (2, 1, "1")]
    assert sql(query.format("")) == made
    assert sql(query.format("OUTER")) == [(0, None, None), *made, (3, None, None)]
    assert sql("SELECT count(*), max(i) FROM (SELECT upto(100000)) t") == [(100_000, 99_999)]


def test_a_deterministic_function_sees_each_used_entry_once(sql):
    sql(f"CREATE TABLE words STORED AS ORC AS SELECT n, concat('w', n % 5) word FROM {MANY} WHERE n < 50000")
    source = """import itertools
calls = itertools.count()
def numbered(word):
    assert word != "w0"
    return next(calls)"""
    query = "SELECT count(DISTINCT numbered(word)) FROM words WHERE n % 5 > 0"
    define(sql, "numbered(word string) RETURNS int", source, "DETERMINISTIC")
    assert sql.value(query) <= 4
    define(sql, "numbered(word string) RETURNS int", source)
    assert sql.value(query) >= 10_000


def test_results_are_reused_only_for_the_same_deterministic_code(sql):
    query = "SELECT max(f(n)), g(n) FROM default.numbers"
    for number in (1, 2):
        define(sql, "f(n int) RETURNS int", f"def f(n): return {number}", "DETERMINISTIC")
        define(sql, "aggregate g(n int) RETURNS double", "import random\ndef g(n): return random.random()")
        [first], [second] = sql(query), sql(query)
        assert (first[0], second[0]) == (number, number)
        assert first[1] != second[1]


def test_permanent_functions_follow_their_files_and_outlast_the_daemon(start_daemon, tmp_path):
    module = tmp_path / "greetings.py"
    module.write_text("def greet(name): return 'hello ' + name")
    with start_daemon(*hiveconf([PYTHON])) as daemon, Sql(daemon.port) as sql:
        sql("CREATE DATABASE d")
        create = (
            "CREATE FUNCTION {} d.greet(name string) RETURNS string LANGUAGE PYTHON COMMENT 'Says hello' {}"
        )
        sql(create.format("", f"USING FILE '{module}'"))
        fails(sql, create.format("", "AS 'greet = len'"), "already exists")
        sql(create.format("IF NOT EXISTS", "AS 'greet = len'"))
        sql("CREATE VIEW v AS SELECT d.greet('you') AS text")
        assert sql.value("SELECT * FROM v") == "hello you"
    with start_daemon(*hiveconf([PYTHON])) as daemon, Sql(daemon.port, "d") as sql:
        assert sql.value("SELECT greet('me')") == "hello me"
        module.write_text("def greet(name): return 'good day, ' + name")
        assert sql.value("SELECT * FROM default.v") == "good day, you"
        assert sql("SHOW FUNCTIONS LIKE 'd.%'") == [("d.greet",)]
        assert sql("DESCRIBE FUNCTION d.greet") == [("d.greet(name string) RETURNS string - Says hello",)]
        fails(sql, "DROP DATABASE d", "functions exist")
        sql("DROP DATABASE d CASCADE")
        fails(sql, "SELECT d.greet('me')", "Invalid function")


def test_temporary_functions_stay_in_their_session_and_out_of_views(daemon, sql):
    sql("CREATE VIEW loud AS SELECT upper('a') AS text")
    define(sql, "upper(x string) RETURNS string", "def upper(x): return 'mine'")
    assert sql("SELECT upper('a'), text FROM loud") == [("mine", "A")]
    with Sql(daemon.port) as other:
        assert other.value("SELECT upper('a')") == "A"
    sql("DROP TEMPORARY FUNCTION upper")
    assert sql.value("SELECT upper('a')") == "A"
    fails(sql, "DROP TEMPORARY FUNCTION upper", "native function")


def test_an_overwrite_copies_no_row_that_is_appended_while_it_is_bound(sql, tmp_path):
    sql("CREATE TABLE t (n int) STORED BY DELTA")
    for n in range(8):
        sql(f"INSERT INTO t VALUES ({n})")
    log = sql.location("t") / "_delta_log"
    for entry in sorted(log.glob("*.json"))[2:]:
        entry.rename(tmp_path / entry.name)
    # Typing calls it, after the target is looked up and before the source is. Each call commits an append.
    source = f"""import os
def append(n):
    name = min(os.listdir("{tmp_path}"))
    os.rename("{tmp_path}/" + name, "{log}/" + name)
    return n"""
    define(sql, "append(n int) RETURNS int", source, "DETERMINISTIC")
    sql("INSERT OVERWRITE TABLE t SELECT n FROM (SELECT round(1.5BD, append(1))) first, t")
    count = 8 - len(os.listdir(tmp_path))
    assert count > 1 and sql("SELECT n FROM t ORDER BY n") == [(n,) for n in range(count)]


def test_a_script_of_statements_keeps_python_whole(tmp_path):
    script = """CREATE TEMPORARY FUNCTION f(x int) RETURNS string LANGUAGE PYTHON AS $$
    def f(x):
        y = x--1; return f"{y}'s\\\\"  # /* no comment
    $$; SELECT f(1);"""
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    output = llap("sql", "--data-dir", tmp_path, "--outputformat=tsv2", "-e", script, env=environment)
    assert succeeded(output).splitlines()[-1] == "2's\\"


def test_mistakes_are_named(sql):
    create = "CREATE TEMPORARY FUNCTION f(x int) RETURNS int LANGUAGE PYTHON {}"
    fails(sql, create.format("AS 'def f(x) return'"), "SyntaxError")
    fails(sql, create.format("AS 'def g(x): return x'"), "does not define 'f'")
    fails(sql, create.format("AS 'import absent'"), "No module named 'absent'")
    fails(sql, create.format(""), "has no code")
    fails(sql, create.format("USING FILE '/absent.py'"), "does not exist")
    for style, result, message in [
        ("ROW", "'text'", "text"),
        ("ROW", "1 << 40", "The function f failed"),
        ("ROW", "1.5", "1.5"),
        ("PANDAS", "x[:1]", "gave 1 values for 1000 rows"),
        ("PANDAS", "7", "must return a column"),
    ]:
        sql(create.format(f"PARAMETER STYLE {style} AS $$def f(x): return {result}$$"))
        fails(sql, "SELECT f(n) FROM default.numbers", message)
    fails(sql, "SELECT f(1, 2)", "takes 1 arguments")


def test_a_worker_that_misbehaves_fails_only_its_query(start_daemon):
    with Sql(
        start_daemon(*hiveconf([PYTHON, "llap.worker.timeout=8s", "llap.worker.memory=1g"])).port
    ) as sql:
        sql(MISBEHAVE)
        worker = sql.value("SELECT misbehave('print')")
        assert sql.value("SELECT misbehave('flood')") == worker
        frame = 'File "<misbehave>", line 6, in misbehave\n    raise ValueError("no good")'
        assert "llap_worker" not in fails(sql, "SELECT misbehave('throw')", frame, "about to throw")
        fails(sql, "SELECT misbehave('die')", "exit status: 7", "about to die")
        fails(sql, "SELECT misbehave('grow')", "MemoryError")
        fails(sql, "SELECT misbehave('hang')", "llap.worker.timeout", "line 8 in misbehave")
        worker = sql.value("SELECT misbehave('print')")
        os.kill(int(worker), signal.SIGKILL)
        wait_until(lambda: not is_running(worker))
        assert sql.value("SELECT misbehave('print')") != worker


def test_cancelling_kills_the_worker(sql, tmp_path):
    source = f"""import os, time
def nap(n):
    os.mkdir(f"{tmp_path}/{{os.getpid()}}")
    time.sleep(600)"""
    define(sql, "nap(n int) RETURNS int", source)
    with sql.connection.cursor() as cursor:
        cursor.execute("SELECT nap(n) FROM default.numbers", async_=True)
        wait_until(lambda: any(tmp_path.iterdir()))
        cursor.cancel()
    wait_until(lambda: not any(is_running(worker.name) for worker in tmp_path.iterdir()))


def test_nothing_outlives_a_killed_daemon(start_daemon, tmp_path):
    daemon, report = start_daemon(*hiveconf([PYTHON])), tmp_path / "report"
    with Sql(daemon.port) as sql:
        sql(MISBEHAVE)
        worker = sql.value("SELECT misbehave('print')")
    script = f"sh -c 'sleep 600 & echo $! $PWD > {report}.new; mv {report}.new {report}; wait'"
    sql = Sql(daemon.port)
    sql.connection.cursor().execute(f'SELECT TRANSFORM(1) USING "{script}"', async_=True)
    wait_until(report.exists)
    grandchild, directory = report.read_text().split()
    daemon.kill()
    wait_until(lambda: not (is_running(worker) or is_running(grandchild) or Path(directory).exists()))


def test_code_inherits_nothing(start_daemon, tmp_path):
    # The daemon gets a variable, and a descriptor that is not closed by exec.
    wrapper = ["sh", "-c", f'exec 9>{tmp_path}/secret; LLAP_SECRET=hush exec "$@"', "sh"]
    with Sql(start_daemon(*hiveconf([PYTHON]), wrapper=wrapper).port) as sql:
        source = """import os
def seen(): return str([os.environ, os.getcwd(), os.popen('ls -l /proc/$PPID/fd').read()])"""
        define(sql, "seen() RETURNS string", source)
        script = sql("""SELECT TRANSFORM(1) USING "sh -c 'cat; env; pwd; ls -l /proc/$$/fd'" AS line""")
        for seen in (sql.value("SELECT seen()"), str(script)):
            assert "llap-worker-" in seen
            assert not any(secret in seen for secret in ("hush", str(tmp_path), os.getcwd()))


@pytest.mark.skipif(os.getuid() != 0, reason="only root can change users")
def test_code_can_run_as_another_user(start_daemon, tmp_path):
    script = tmp_path / "who.sh"
    script.write_text(
        "#!/bin/sh\ncat >/dev/null; touch own && id -u; cat /proc/$PPID/environ 2>/dev/null; true"
    )
    with Sql(start_daemon(*hiveconf(["llap.worker.user=nobody"])).port) as sql:
        sql(f"ADD FILE {script}")
        assert sql("SELECT TRANSFORM(1) USING 'who.sh' AS id int") == [(pwd.getpwnam("nobody").pw_uid,)]


def test_calling_needs_the_privilege_and_users_share_no_worker(start_daemon):
    settings = ["hive.security.authorization.enabled=true", "hive.users.in.admin.role=hive"]
    daemon = start_daemon(*hiveconf([PYTHON, "llap.functions.public=default.open", *settings]))
    with Sql(daemon.port) as admin, Sql(daemon.port) as ann:
        ann.connection = hive.connect("localhost", daemon.port, username="ann")
        admin("SET ROLE ADMIN")
        for name in ("open", "closed"):
            admin(f"CREATE FUNCTION {name}() RETURNS int LANGUAGE PYTHON HANDLER 'os.getpid'")
        admin("CREATE VIEW v AS SELECT closed() AS pid")
        admin("GRANT SELECT ON v TO USER ann")
        for statement in [
            "SELECT closed()",
            "SELECT TRANSFORM(1) USING 'cat'",
            f"ADD FILE {__file__}",
            "CREATE TEMPORARY FUNCTION f AS 'F'",
            "DROP FUNCTION open",
        ]:
            fails(ann, statement, "Permission denied")
        ann("CREATE VIEW own AS SELECT open() AS pid")
        fails(ann, "CREATE VIEW other AS SELECT closed() AS pid", "Permission denied")
        assert ann.value("SELECT open()") == ann.value("SELECT * FROM v") != admin.value("SELECT open()")


def test_a_function_sees_no_row_that_a_filter_hides(start_daemon):
    settings = ["hive.security.authorization.enabled=true", "hive.users.in.admin.role=hive"]
    daemon = start_daemon(*hiveconf([PYTHON, "llap.functions.public=*", *settings]))
    with Sql(daemon.port) as admin, Sql(daemon.port) as ann:
        ann.connection = hive.connect("localhost", daemon.port, username="ann")
        admin("SET ROLE ADMIN")
        create_numbers(admin)
        admin("CREATE TABLE t STORED AS ORC AS SELECT n % 4 AS k FROM numbers")
        admin("CREATE VIEW v AS SELECT k FROM t WHERE k > 0")
        admin("GRANT SELECT ON v TO USER ann")
        admin(
            "CREATE FUNCTION f(k int) RETURNS int LANGUAGE PYTHON DETERMINISTIC AS 'def f(k): return 6 // k'"
        )
        assert ann.value("SELECT count(*) FROM v WHERE f(k) = 3") == 250
        assert ann.value("SELECT count(*) FROM v a JOIN (SELECT DISTINCT k FROM v) b ON f(a.k) = b.k") == 500


def test_code_in_writes_and_plans(sql):
    define(sql, "twice(n int) RETURNS int", "def twice(n): return 2 * n", "DETERMINISTIC")
    sql("CREATE TRANSACTIONAL TABLE t (n int) PARTITIONED BY (p int) STORED AS ORC")
    sql("FROM default.numbers INSERT INTO t MAP n, n % 4 USING 'cat' AS n int, p int WHERE n < 8")
    sql("UPDATE t SET n = twice(n) WHERE twice(p) = 4")
    query = "SELECT twice(n) FROM t WHERE p = twice(1) GROUP BY twice(n) ORDER BY 1"
    assert sql(query) == [(8,), (24,)]
    assert "partitions=1/4" in explain(sql, query, "ANALYZE")
    assert "Generate: transform 'cat'(n)" in explain(sql, "SELECT TRANSFORM(n) USING 'cat' FROM t")


@pytest.mark.parametrize("query", function_cases.SCRIPTS, ids=range(len(function_cases.SCRIPTS)))
def test_scripts_give_hives_answers(daemon, tmp_path, query):
    with own_database(daemon.port) as sql:
        function_cases.prepare_tables(sql, tmp_path)
        assert function_cases.answer(sql, query) == function_cases.expected(query)


def test_a_reducer_sees_its_rows_together_and_in_order(sql, tmp_path):
    (tmp_path / "runs.py").write_text(function_cases.RUNS)
    sql(f"ADD FILE {tmp_path}/runs.py")
    assert sql("LIST FILES") == [(f"{tmp_path}/runs.py",)]
    query = f"""SELECT count(*), sum(total) FROM (
        SELECT TRANSFORM(k, n) USING 'python3 runs.py' AS (k int, total bigint)
        FROM (SELECT n % 1009 AS k, n FROM {MANY} DISTRIBUTE BY k SORT BY k, n DESC) sorted) totals"""
    assert sql(query) == [(1009, sum(range(400_000)))]
    sql("DELETE FILES")
    fails(sql, query, "runs.py", "exit status: 2")


def test_scripts_that_misbehave(sql):
    query = f'SELECT TRANSFORM(n) USING "{{}}" AS n FROM {MANY}'
    fails(sql, query.format("absent"), "Cannot start the script 'absent'")
    fails(sql, query.format("sh -c 'cat; echo oops >&2; exit 3'"), "exit status: 3", "oops")
    fails(sql, query.format("head -n 1"), "hive.exec.script.allow.partial.consumption")
    fails(sql, query.format("cat /dev/zero"), "a line of over 64 MiB")
    assert sql(query.format("yes") + " LIMIT 2") == [("y",), ("y",)]
    sql("SET hive.exec.script.allow.partial.consumption=true")
    assert len(sql(query.format("head -n 1"))) == 1


def test_sessions_call_at_once(daemon):
    totals = []

    def call(factor):
        with Sql(daemon.port) as sql:
            define(sql, "times(n int) RETURNS int", f"def times(n): return n * {factor}")
            totals.extend(sql.value("SELECT sum(times(n)) FROM default.numbers") / factor for _ in range(10))

    threads = [threading.Thread(target=call, args=[factor]) for factor in range(1, 5)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert totals == [sum(range(1000))] * 40


def test_on_a_cluster(tmp_path, sales):
    with running(tmp_path, sales, PYTHON, daemons=2) as (cluster, sql):
        daemons = {daemon.process.pid for daemon in cluster.daemons}
        (tmp_path / "helper.py").write_text("import os\ndef parent(item): return os.getppid()")
        sql(f"ADD FILE {tmp_path}/helper.py")
        (tmp_path / "helper.py").unlink()
        sql("CREATE TEMPORARY FUNCTION parent(item int) RETURNS int LANGUAGE PYTHON HANDLER 'helper.parent'")
        query = "SELECT DISTINCT p FROM (SELECT parent(item) p FROM sales) t"
        assert {pid for (pid,) in sql(query)} == daemons, explain(sql, query)
        mapper = """SELECT TRANSFORM(item) USING "sh -c 'cat >/dev/null; echo $PPID'" AS pid int FROM sales"""
        assert {pid for (pid,) in sql(mapper)} == daemons

        reducer = """SELECT TRANSFORM(kind) USING "sh -c 'sort -u | wc -l'" AS kinds int
            FROM (SELECT kind FROM sales DISTRIBUTE BY kind) t"""
        assert sql(reducer) == [(KINDS,)]
        define(sql, "aggregate size_of(x int) RETURNS int", "size_of = len")
        assert sql("SELECT DISTINCT size_of(item) FROM sales GROUP BY day") == [(ITEMS,)]
        define(sql, "twice(x int) RETURNS TABLE (x int)", "def twice(x): return [x, x]")
        query = "SELECT count(*), count(DISTINCT day) FROM sales LATERAL VIEW twice(item) t"
        assert sql(query) == [(2 * ROWS, DAYS)]
