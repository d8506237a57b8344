"""What the tests of clusters share: a table of many splits, and daemons that run every query."""

import contextlib
import os
import random
import re

import pytest
from pyhive import hive

from bench.cluster import Cluster
from support import BINARY, Sql, wait_until

# Each day is a split of its own, since its file has over 4 MiB. All are links to one file.
DAYS, ITEMS, KINDS = 96, 2000, 7
ROWS = DAYS * ITEMS
TAGS = [random.Random(item).randbytes(24).hex() for item in range(ITEMS)]
SETTINGS = [
    "hive.exec.mode.local.auto=false",
    "hive.query.results.cache.enabled=false",
    "hive.llap.object.cache.enabled=false",
    "hive.llap.execution.mode=only",
    "hive.auto.convert.join.noconditionaltask.size=1000",
    "hive.exec.reducers.bytes.per.reducer=1000",
    "hive.stats.autogather=false",
    "llap.cluster.timeout=3s",
]
MEMORY = ["--memory", "600m"]
TOTAL = "SELECT count(*), sum(item), max(tag) FROM sales"
TOTAL_ROWS = [(ROWS, DAYS * sum(range(ITEMS)), max(TAGS))]


@pytest.fixture(scope="session")
def sales(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sales")
    first = directory / "_rows"
    first.write_text("".join(f"{item},{item % KINDS},{tag},{'x' * 2100}\n" for item, tag in enumerate(TAGS)))
    for day in range(DAYS):
        (directory / f"day={day}").mkdir()
        os.link(first, directory / f"day={day}/rows")
    return directory


def create_sales(sql, directory):
    sql(f"""CREATE EXTERNAL TABLE sales (item int, kind int, tag string) PARTITIONED BY (day int)
        ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' LOCATION 'file:{directory}'""")
    sql("MSCK REPAIR TABLE sales")


@contextlib.contextmanager
def running(directory, sales, *settings, daemons=3):
    """A cluster, and a session on its coordinator."""
    with Cluster(BINARY, directory, [*SETTINGS, *settings]) as cluster:
        for _ in range(daemons):
            cluster.add_daemon(MEMORY)
        cluster.port = cluster.coordinator(directory / "data", MEMORY).port
        with Sql(cluster.port) as sql:
            create_sales(sql, sales)
            wait_for_daemons(sql, daemons)
            yield cluster, sql


def explain(sql, query, analyze=""):
    return "\n".join(line for (line,) in sql(f"EXPLAIN {analyze} {query}"))


def wait_for_daemons(sql, count):
    def has_all():
        with contextlib.suppress(hive.OperationalError):
            return f"Stage 1: {count} task" in explain(sql, TOTAL)

    wait_until(has_all)


def hits_and_misses(sql, query=TOTAL):
    return tuple(
        map(int, re.search(r"Cache: (\d+) hits, (\d+) misses", explain(sql, query, "ANALYZE")).groups())
    )


def join(sql):
    query = """SELECT a.kind, count(*) FROM sales a JOIN sales b ON a.tag = b.tag AND a.day = b.day
        GROUP BY a.kind ORDER BY 1"""
    assert sql(query) == [(kind, DAYS * len(range(kind, ITEMS, KINDS))) for kind in range(KINDS)]
