"""Real Beeline and Hive's JDBC drivers."""

import re
from pathlib import Path

import pytest

from bench.peers import PEER
from support import ENDLESS, llap, require, run, succeeded

# What JdbcProbe.java prints against Hive 4.0.1. Hive lists tables in the order they were made.
FROM_HIVE = {
    "price": "[parent.price, 7, 2]",
    "rows": "1,1.50,a  ;2,null,null",
    "values": "true,1,2,3,1.1,2020-01-02,2020-01-02 03:04:05.5,[1,2],null",
    "product": "Apache Hive 4",
    "catalogs": "",
    "schemas": "default",
    "tables": "child,TABLE;parent,TABLE",
    "views": "cheap,VIEW",
    "columns": "id,4,INT,10,0,key,1,NO;price,3,DECIMAL,7,2,null,2,YES;code,1,CHAR,3,null,null,3,YES",
    "partition_columns": "day,DATE,2",
    "functions": "explode,2",
    "primary_keys": "parent,id,1,parent_key",
    "foreign_keys": "parent,id,child,parent_id,1,to_parent,parent_key",
    "browsed": "0 0 0",
    "scrolled": "1;2",
    "missing": "HiveSQLException 42S02 10001",
    "cancelled": "SQLException 01000 0",
    "timed_out": "SQLTimeoutException null 0",
    "valid": "true",
}


@pytest.fixture(autouse=True)
def _java():
    require("java", "mvn")


@pytest.mark.parametrize(
    ("version", "options"), [("2.3.9", ""), ("3.1.3", ""), ("4.0.1", ""), ("4.0.1", ";auth=noSasl")]
)
def test_jdbc_driver(url, version, options):
    output = succeeded(
        run(PEER, "jdbc", version, Path(__file__).with_name("JdbcProbe.java"), url + options, ENDLESS)
    )
    seen = dict(line.split("=", 1) for line in output.splitlines() if "=" in line)
    assert {name: seen.get(name) for name in FROM_HIVE} == FROM_HIVE
    assert seen["table_types"] == "TABLE;VIEW"
    assert re.match(r"CREATE VIEW .*`cheap` .*AS SELECT", seen["definition"])
    assert seen["types"].startswith("VOID,0;BOOLEAN,16;TINYINT,-6;SMALLINT,5;INT,4;BIGINT,-5;FLOAT,6")
    # The older drivers do not read the count.
    assert seen["modified"] == "2" or version < "4"


def test_beeline_runs_a_script_up_to_its_first_error(url, sql, tmp_path):
    (tmp_path / "settings.sql").write_text("set hive.tez.container.size=1024;\n")
    (tmp_path / "script.sql").write_text(
        "-- A comment; with a semicolon\n"
        "CREATE TABLE ${NAME} STORED AS ORC AS SELECT n FROM default.numbers WHERE n < 3;\n"
        "INSERT INTO ${hivevar:NAME} VALUES (10), (20);\n"
        "SELECT sum(n) AS total FROM ${NAME};\n"
        "SELECT * FROM missing;\n"
        "DROP TABLE ${NAME};\n"
    )
    arguments = [
        "-u",
        url,
        "-i",
        "settings.sql",
        "-f",
        "script.sql",
        "--hivevar",
        "NAME=t",
        "--outputformat=csv2",
    ]
    beeline = run(PEER, "beeline", *arguments, cwd=tmp_path)
    assert (beeline.returncode, beeline.stdout.split()) == (2, ["total", "33"]), beeline.stderr
    assert "2 rows affected" in beeline.stderr
    assert "Table not found 'missing' (state=42S02,code=10001)" in beeline.stderr
    assert sql("SHOW TABLES") == [("t",)]


def test_our_shell_prints_what_beeline_prints(url, tmp_path):
    queries = """SELECT n, 'x,y' AS a_long_name, NULL AS z, n * 1e20 AS e, n > 1 AS b FROM default.numbers
        WHERE n IN (1, 100) ORDER BY n;
        SELECT 1 AS a WHERE false;
        SELECT timestamp '2020-01-01 00:00:00' AS t, timestamp '2020-01-01 00:00:00.25' AS u, float(1.1) AS f,
            cast(0 AS decimal(20, 10)) AS z, -0.000000012 AS s, 0.0000012 AS p, 10.00000001 AS d,
            array('a') AS a, binary('ab') AS b, 'two\\nlines' AS l, interval '1' day AS i,
            date '2020-01-01' AS y;
        SELECT pos, repeat('x', if(pos = 3, 70, pos DIV 400)) AS a, '\\u00e9' AS b
            FROM (SELECT posexplode(split(space(2099), ' '))) t;\n"""
    formats = ["table", "vertical", "csv2", "tsv2", "dsv", "csv", "tsv"]
    script = tmp_path / "formats.sql"
    script.write_text("".join(f"!set outputformat {name}\n{queries}" for name in formats))
    options = ["outputformat table", "incremental false", "headerInterval 7", "showHeader false"]
    script.write_text(script.read_text() + "".join(f"!set {option}\n{queries}" for option in options))
    arguments = ["-u", url, "-f", script]
    assert succeeded(llap("sql", *arguments)) == succeeded(run(PEER, "beeline", *arguments))


def test_beeline_draws_progress_and_prints_the_summary(url):
    script = f"""SET hive.tez.exec.print.summary=true;
        SELECT max(n + 1) FROM default.numbers WHERE rand() < 2;
        SET hive.query.timeout.seconds=3; {ENDLESS};"""
    messages = run(PEER, "beeline", "-u", url, "-e", script).stderr
    for title in ("Query Execution Summary", "Task Execution Summary", "LLAP IO Summary", "DATA_HIT"):
        assert title in messages
    assert re.search(r"VERTICES +MODE +STATUS +TOTAL", messages), messages
    assert re.search(r"llap +RUNNING", messages)
    assert re.search(r"VERTICES: \d+/\d+ .*%.*ELAPSED TIME", messages)
