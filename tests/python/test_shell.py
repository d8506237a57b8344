"""`llap sql`, `llap cache` and `llap demo`."""

import csv
import functools
import io
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from support import BINARY, Sql, llap, succeeded

BARE = ["--silent=true", "--showHeader=false", "--outputformat=tsv2"]


@pytest.fixture
def shell(tmp_path):
    """Runs `llap sql` on this test's data directory."""
    return lambda *arguments, **options: llap(
        "sql", "--data-dir", tmp_path / "data", *BARE, *arguments, **options
    )


def test_tables_outlive_the_process(shell):
    succeeded(shell("-e", "CREATE TABLE t (a int, b string)", "-e", "INSERT INTO t VALUES (1, NULL)"))
    process = shell("-e", "SELECT * FROM t; SELECT 'a;b'")
    assert (process.stdout, process.stderr) == ("1\tNULL\na;b\n", "")


def test_scripts_variables_and_settings(shell, tmp_path):
    (tmp_path / "init.sql").write_text("SET hivevar:first=1;")
    (tmp_path / "inner.sql").write_text("SELECT 'inner'")
    (tmp_path / "main.sql").write_text(
        "-- it's a comment;\nSELECT ${first}, -- not the end;\n ${second}, ${hiveconf:third}; -- the end\n"
        "source inner.sql;\n!quit\nSELECT 'never';"
    )
    arguments = ["-i", "init.sql", "-f", "main.sql", "--hivevar", "second=2", "--hiveconf", "third=3"]
    assert succeeded(shell(*arguments, cwd=tmp_path)) == "1\t2\t3\ninner\n"


@pytest.mark.parametrize(
    ("arguments", "status", "output", "message"),
    [
        (["-e", "SELECT 1; SELECT * FROM missing; SELECT 2"], 2, "1\n", "(state=42S02,code=10001)"),
        (["--force=true", "-e", "SELECT * FROM missing; SELECT 2"], 0, "2\n", "Table not found"),
        (["--force=true", "-e", "SELECT 2; SELEC"], 2, "2\n", "ParseException"),
        (["-f", "missing.sql"], 2, "", "Cannot read missing.sql"),
        (["--hivevar", "novalue"], 1, "", "expected KEY=VALUE"),
        (["--no-such-flag"], 1, "", "--no-such-flag"),
    ],
)
def test_exit_codes_are_beelines(shell, arguments, status, output, message):
    process = shell(*arguments)
    assert (process.returncode, process.stdout) == (status, output)
    assert message in process.stderr


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_script_as_editors_save_it(shell, tmp_path, line_end):
    script = tmp_path / "saved.sql"
    script.write_text("-- it's; first\nSELECT 1;\n\nSELECT 2; -- last\n", "utf-8-sig", newline=line_end)
    assert succeeded(shell("-f", script)) == "1\n2\n"


def test_a_statement_of_megabytes(shell):
    script = "SELECT length('" + "some text;\n" * 400_000 + "');"
    assert succeeded(shell(input=script, timeout=120)) == "4400000\n"


def test_a_script_that_runs_itself_fails_cleanly(shell, tmp_path):
    (tmp_path / "loop.sql").write_text("source loop.sql;")
    process = shell("-f", "loop.sql", cwd=tmp_path)
    assert (process.returncode, "more than 32 deep" in process.stderr) == (2, True)


def test_a_url_carries_database_settings_and_variables(url, sql):
    query = "SELECT current_database(), current_user(), ${hiveconf:a}, ${b}"
    output = succeeded(llap("sql", "-u", f"{url};auth=noSasl;user=ann?a=1#b=2", *BARE, "-e", query))
    assert output == f"{sql.database}\tann\t1\t2\n"
    assert "twoWay is not supported" in llap("sql", "-u", f"{url};twoWay=true", "-e", query).stderr


@pytest.mark.hive
def test_the_shell_is_also_a_client_of_hive(hive_port):
    query = "SELECT 1.50, NULL, 'a'"
    assert (
        succeeded(llap("sql", "-u", f"jdbc:hive2://localhost:{hive_port}", *BARE, input=query))
        == "1.5\tNULL\ta\n"
    )


def test_a_held_directory_is_reached_through_its_daemon(start_daemon, shell, tmp_path):
    daemon = start_daemon()
    succeeded(shell("-e", "CREATE TABLE t AS SELECT 7 AS a"))
    with Sql(daemon.port) as sql:
        assert sql.value("SELECT a FROM t") == 7
    second = llap("serve", "--data-dir", tmp_path / "data", "--port", "0")
    assert (second.returncode, str(tmp_path / "data") in second.stderr) == (2, True)
    daemon.kill()
    assert succeeded(shell("-e", "SELECT a FROM t")) == "7\n"


def test_a_shell_that_holds_the_directory_waits_for_one_that_joined(tmp_path):
    def start():
        command = [BINARY, "sql", "--data-dir", tmp_path / "data", *BARE]
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
        )
        process.stdin.write("SELECT 'ready';\n")
        assert process.stdout.readline() == "ready\n"
        return process

    with start() as holder, start() as guest:
        holder.stdin.close()
        assert guest.communicate("CREATE TABLE t AS SELECT 1 AS a; SELECT a FROM t;", timeout=60)[0] == "1\n"
        assert (guest.returncode, holder.wait(60)) == (0, 0)


def test_shells_started_together_all_succeed(shell):
    succeeded(shell("-e", "CREATE TABLE t (a int) STORED AS ORC"))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: succeeded(shell("-e", f"INSERT INTO t VALUES ({n})")), range(18)))
    assert succeeded(shell("-e", "SELECT a FROM t ORDER BY a")).split() == [str(n) for n in range(18)]


def test_a_stale_port_never_leads_to_another_daemon(daemon, tmp_path):
    (tmp_path / "daemon.address").write_text(f"{daemon.port} an-earlier-daemon\n")
    assert "No daemon is serving" in llap("cache", "-purge", "--data-dir", tmp_path).stderr


def test_purge_empties_the_cache(daemon, sql):
    def purge():
        return int(re.findall(r"\d+", succeeded(llap("cache", "-purge", "--data-dir", daemon.data_dir)))[-1])

    sql("SELECT sum(n % 7) FROM default.numbers")
    assert purge() > 0
    assert purge() == 0


AWKWARD = ["a,b", 'say "hi"', "two\nlines", "", None, "=1+1", "a|b <i>", "é😀"]


def awkward(url, output_format):
    values = r"""'a,b', 'say "hi"', 'two\nlines', '', string(NULL), '=1+1', 'a|b <i>', 'é😀'"""
    query = f"SELECT v, -1.5 AS d, array(1) AS a, double('NaN') AS x FROM (SELECT stack(8, {values}) v) t"
    arguments = ["sql", "-u", url, "--silent", f"--outputformat={output_format}", "-e", query]
    return succeeded(llap(*arguments))


def test_our_formats_keep_each_value_apart(url):
    printed = functools.partial(awkward, url)
    rows = [[value or "", "-1.5", "[1]", "NaN"] for value in AWKWARD]
    assert list(csv.reader(io.StringIO(printed("quotedcsv")))) == [["v", "d", "a", "x"], *rows]
    rows[5][0] = "'=1+1"
    assert list(csv.reader(io.StringIO(printed("spreadsheet").removeprefix("\ufeff"))))[1:] == rows
    objects = [{"v": value, "d": -1.5, "a": [1], "x": "NaN"} for value in AWKWARD]
    assert [json.loads(line) for line in printed("jsonl").splitlines()] == objects
    assert json.loads(printed("json")) == {"resultset": [row | {"a": "[1]"} for row in objects]}
    texts = ["NULL" if value is None else value for value in AWKWARD]
    assert [row.get("v") for row in ElementTree.fromstring(printed("xmlattr"))] == texts
    assert [row.findtext("v") for row in ElementTree.fromstring(printed("xmlelements"))] == texts
    page = ElementTree.fromstring(
        MarkdownIt().enable("table").render(printed("markdown")).replace("<br>", "\n")
    )
    assert [row[0].text or "" for row in page.iter("tr")] == ["v", *texts]


@pytest.mark.parametrize(
    ("statement", "marked", "hint"),
    [
        ("SELECT n\nFORM default.numbers", "default", "Did you mean FROM?"),
        ("SELECT 'é', 1\nFROM default.numbres", "numbres", "Did you mean numbers?"),
        ("SELECT uper('a')", "uper", "Did you mean upper?"),
        ("SELECT nme FROM (SELECT 1 AS name) t", "nme", "Did you mean name?"),
    ],
)
def test_an_error_points_at_its_place(url, statement, marked, hint):
    message, line, carets = llap("sql", "-u", url, "-e", statement).stderr.splitlines()
    assert hint in message
    assert line[carets.index("^") : len(carets)] == marked


def test_a_script_may_connect_itself_and_pass_beelines_flags(shell, url, sql):
    script = f"!connect {url} ann ''\n!set verbose true\nSELECT current_database(), current_user();"
    flags = ["--color=false", "--fastConnect=true", "--verbose", "-d", "org.apache.hive.jdbc.HiveDriver"]
    assert succeeded(shell(*flags, input=script)) == f"{sql.database}\tann\n"


def test_demo(tmp_path):
    arguments = ["demo", "--scale", "0.01", "--port", "0", "--web-port", "0"]
    script = "SHOW TABLES; SELECT count(*) FROM date_dim;"
    output = succeeded(llap(*arguments, input=script, env={**os.environ, "TMPDIR": str(tmp_path)}))
    runs = [tuple(map(int, run)) for run in re.findall(r"(\d+) of (\d+) chunks from the cache", output)]
    assert len(runs) == 3
    assert runs[0][0] < runs[0][1]
    assert runs[2][0] == runs[2][1] > 0
    assert all(
        text in output for text in ["jdbc:hive2://localhost:", "http://localhost:", "web_site", "73049"]
    )
    assert list(tmp_path.iterdir()) == []
