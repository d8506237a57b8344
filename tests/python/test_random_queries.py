"""Random queries give the same answer however llap runs them, and the same as DuckDB and Hive.

`python -m tools.differential --help` tells how to try other seeds, or one again.
"""

from itertools import islice

import pytest

from bench.daemon import hiveconf
from tools.differential import hive, search
from tools.differential.search import LARGE_SIZES, SMALL_SIZES
from tools.differential.syntax import listed, optional, shrink, sql


def assert_none(reports):
    assert not "\n\n".join(islice(reports, 5))


@pytest.mark.parametrize(
    ("seed", "sizes", "count"),
    [
        (0, SMALL_SIZES, 200),
        (1, LARGE_SIZES, 60),
        *(pytest.param(seed, SMALL_SIZES, 1000, marks=pytest.mark.long) for seed in range(2, 7)),
        *(pytest.param(seed, LARGE_SIZES, 500, marks=pytest.mark.long) for seed in range(7, 12)),
    ],
)
def test_every_execution_agrees_with_duckdb(start_daemon, tmp_path, seed, sizes, count):
    daemon = start_daemon("--hiveconf", "hive.llap.daemon.num.executors=4")
    seeds = range(seed * 10_000, seed * 10_000 + count)
    assert_none(search.failures(daemon.port, seed, sizes, seeds, tmp_path / "text"))


@pytest.mark.hive
@pytest.mark.long
def test_names_types_and_values_agree_with_hive(start_daemon, tmp_path):
    outcomes = list(hive.outcomes(start_daemon().port, 0, range(100_000, 100_060), tmp_path / "hive"))
    assert_none(outcome.report for outcome in outcomes if outcome.verdict == hive.Verdict.FAILED)
    assert sum(outcome.verdict == hive.Verdict.AGREED for outcome in outcomes) >= 45


def test_shrinking_keeps_only_what_the_failure_needs():
    def call(name, argument):
        return sql(name + "({})", argument, role="value")

    column = sql("x", role="value")
    items = listed([call("f", column), call("g", call("bad", call("h", column))), column])
    query = sql("SELECT {} FROM t{}", items, optional(sql(" WHERE y")))
    assert shrink(query, lambda tree: "bad" in tree.text()).text() == "SELECT bad(x) FROM t"


@pytest.mark.parametrize("count", [60, pytest.param(1000, marks=pytest.mark.long)])
@pytest.mark.parametrize("by_size", ["true", "false"])
def test_stages_agree_with_duckdb(start_daemon, tmp_path, count, by_size):
    settings = ["llap.cluster.simulated.daemons=3", "hive.exec.mode.local.auto=false"]
    settings += [
        "hive.auto.convert.join.noconditionaltask.size=900",
        f"hive.tez.auto.reducer.parallelism={by_size}",
    ]
    daemon = start_daemon(*hiveconf(settings))
    first = 200_000 + 10_000 * (by_size == "true")
    assert_none(search.failures(daemon.port, 0, SMALL_SIZES, range(first, first + count), tmp_path / "text"))
