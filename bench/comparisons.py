"""Measurements other than warm queries. Each compares two sides, and has a target for their ratio."""

import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import pyarrow
import pyarrow.orc

from bench.acid import DELTAS, LlapOnAcid
from bench.delta import LlapOnDelta, time_after_commit
from bench.engines import DuckDb, DuckDbOnWarehouse, DuckDbPartitioned, Engine, Llap
from bench.measure import Measurement, check, measure
from bench.workload import ROOT, Workload

DECODED_ROWS = 2_000_000


@dataclass
class Setup:
    workload: Workload
    queries: dict[str, str]
    runs: int
    binary: Path
    settings: list[str]
    timeout: int
    decoder: Path | None

    def llap(self, file_format: str = "orc", *settings: str) -> Llap:
        return Llap(self.workload, self.binary, file_format, [*self.settings, *settings], self.timeout)


@dataclass
class Comparison:
    subject: str
    unit: str
    sides: dict[str, float]
    """Ours, then the one that it is compared with. Less is better."""
    target: float
    """The most that the ratio may be."""
    problems: list[str] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        ours, theirs = self.sides.values()
        return ours / theirs if theirs else float("nan")

    def lines(self) -> Iterator[str]:
        yield self.subject
        for name, value in self.sides.items():
            yield f"  {name:<30}{value:12.2f} {self.unit}"
        verdict = "met" if self.ratio <= self.target and not self.problems else "missed"
        yield f"  {'ratio':<30}{self.ratio:12.2f}     target: at most {self.target:.2f}, {verdict}"
        yield from (f"! {problem}" for problem in self.problems)


def parquet(setup: Setup) -> Iterator[Comparison]:
    """warm queries on Parquet tables against ORC tables"""
    times = _Times(setup, {"llap on Parquet": setup.llap("parquet"), "llap on ORC": setup.llap()}, setup.runs)
    yield times.compare("Warm queries", "llap on Parquet", "llap on ORC", 1.15)


def acid(setup: Setup) -> Iterator[Comparison]:
    """warm queries on transactional tables with 1% of their rows deleted, against plain ORC tables"""
    ours = LlapOnAcid(setup.workload, setup.binary, setup.settings, setup.timeout)
    times = _Times(setup, {"llap on ACID": ours, "llap on ORC": setup.llap()}, setup.runs)
    yield times.compare(f"Warm queries after {DELTAS} deletes", "llap on ACID", "llap on ORC", 1.15)


def delta(setup: Setup) -> Iterator[Comparison]:
    """warm queries on Delta tables, against ORC tables and against DuckDB on the same Parquet files"""
    ours = LlapOnDelta(setup.workload, setup.binary, setup.settings, setup.timeout)
    theirs = DuckDbOnWarehouse(ours)
    theirs.directory = setup.workload.directory / "duckdb-delta"
    engines = {"llap on Delta": ours, "llap on ORC": setup.llap(), "DuckDB on its files": theirs}
    times = _Times(setup, engines, setup.runs)
    yield times.compare("Warm queries", "llap on Delta", "llap on ORC", 1.15)
    yield times.compare("Warm queries", "llap on Delta", "DuckDB on its files", 1 / 3)


def delta_log(setup: Setup) -> Iterator[Comparison]:
    """a query that finds one new commit, in a Delta table with 10,000 commits against one with 10"""
    arguments = setup.llap().arguments
    sides = {
        f"{count:,} commits": time_after_commit(setup.binary, arguments, count) for count in (10_000, 10)
    }
    yield Comparison("A query after a commit", "ms", sides, 1.25)


def restart(setup: Setup, *, each: bool = False) -> Iterator[Comparison]:
    """the first pass of a new process against DuckDB's on llap's partitioned Parquet files"""
    ours = {"llap on ORC": setup.llap(), "llap on Parquet": setup.llap("parquet")}
    theirs = "DuckDB on partitioned Parquet"
    engines: dict[str, Engine] = {**ours, theirs: DuckDbOnWarehouse(setup.llap("parquet"))}
    for engine in engines.values():
        engine.queries_between_restarts = 1 if each else None
    times = _Times(setup, engines, warm_runs=0)
    subject = "Each query first after a restart" if each else "The first pass after a restart"
    yield from (times.compare(subject, name, theirs, 1) for name in ours)


def restart_each(setup: Setup) -> Iterator[Comparison]:
    """the same, with a new process for every query"""
    return restart(setup, each=True)


def small_cache(setup: Setup) -> Iterator[Comparison]:
    """a cache of a quarter of what the queries read against no cache"""
    with setup.llap().running() as llap:
        for sql in setup.queries.values():
            llap.run(sql)
        quarter = _purge(llap) // 4
    small = f"a cache of {quarter / 2**20:.0f} MiB"
    engines: dict[str, Engine] = {
        small: setup.llap("orc", f"hive.llap.io.memory.size={quarter}"),
        "the cache off": setup.llap("orc", "hive.llap.io.enabled=false"),
    }
    yield _Times(setup, engines, setup.runs).compare("Repeated queries", small, "the cache off", 1)


def cache_size(setup: Setup) -> Iterator[Comparison]:
    """every column in the cache against the ORC files; the largest table must fit the cache"""
    cached = stored = 0
    with setup.llap().running() as llap:
        for table in setup.workload.tables():
            # No statistic can answer this, so it reads every value.
            llap.run(f"SELECT max(hash({', '.join(table.stored_columns)})) FROM {table.name}")
            cached += _purge(llap)
            stored += _bytes_under(llap.warehouse / table.name)
    yield Comparison("All tables", "MiB", {"in the cache": cached / 2**20, "as ORC": stored / 2**20}, 1.5)


def planning(setup: Setup) -> Iterator[Comparison]:
    """the median EXPLAIN, through HiveServer2, against DuckDB's"""
    statements = {name: f"EXPLAIN {sql}" for name, sql in setup.queries.items()}
    engines: dict[str, Engine] = {"llap": setup.llap(), "DuckDB": DuckDb(setup.workload)}
    times = {name: measure(engine, statements, setup.runs) for name, engine in engines.items()}
    sides = {
        name: median(min(runs.seconds[1:]) for runs in each.queries.values() if not runs.problem) * 1e3
        for name, each in times.items()
    }
    yield Comparison(f"The median EXPLAIN of {len(statements)} queries", "ms", sides, 1 / 3, _problems(times))


def load(setup: Setup) -> Iterator[Comparison]:
    """text to partitioned ORC against DuckDB's text to partitioned Parquet, in files that are not kept"""
    sides = {}
    engines = {"llap to ORC": setup.llap(), "DuckDB to Parquet": DuckDbPartitioned(setup.workload)}
    for name, engine in engines.items():
        engine.directory = setup.workload.directory / "scratch"
        # Or only the second would find the text in the operating system's cache.
        for file in setup.workload.text_directory().glob("*/*"):
            with file.open("rb") as text:
                while text.read(1 << 24):
                    pass
        try:
            sides[name] = engine.load(again=True)
        finally:
            shutil.rmtree(engine.directory)
    yield Comparison("Loading all tables from text", "s", sides, 1)


def decode(setup: Setup) -> Iterator[Comparison]:
    """our ORC reader against Apache ORC's in C++, on one thread and on a file that Apache ORC wrote"""
    text, duckdb = setup.workload.text_directory(), DuckDb(setup.workload)
    table = max(setup.workload.tables(), key=lambda table: _bytes_under(text / table.name))
    duckdb.load()
    with duckdb.connect() as connection:
        rows = connection.sql(f"FROM {table.name} LIMIT {DECODED_ROWS}").to_arrow_table()
    file = setup.workload.directory / "decode.orc"
    for codec in ("zlib", "zstd"):
        # The other options are Hive's defaults.
        options = {"compression_block_size": 256 << 10, "dictionary_key_size_threshold": 0.8}
        pyarrow.orc.write_table(rows, file, compression=codec, **options)
        sides = {
            "llap": _decode_with_llap(setup, file, len(rows)) * 1e3,
            "pyarrow.orc": min(_decode_with_pyarrow(file) for _ in range(1 + setup.runs)) * 1e3,
        }
        file.unlink()
        yield Comparison(f"Decoding {len(rows):,} rows of {table.name}, with {codec}", "ms", sides, 0.5)


COMPARISONS: dict[str, Callable[[Setup], Iterator[Comparison]]] = {
    function.__name__.replace("_", "-"): function
    for function in (
        parquet,
        acid,
        delta,
        delta_log,
        restart,
        restart_each,
        small_cache,
        cache_size,
        planning,
        load,
        decode,
    )
}


class _Times:
    """The queries' times on several engines, with the answers checked."""

    def __init__(self, setup: Setup, engines: dict[str, Engine], warm_runs: int):
        self._times = {name: measure(engine, setup.queries, warm_runs) for name, engine in engines.items()}
        check(list(self._times.values()), setup.queries, DuckDb(setup.workload))

    def compare(self, subject: str, ours: str, theirs: str, target: float) -> Comparison:
        """Totals the queries that both answered rightly: warm, if they ran more than once."""
        pair = {name: self._times[name] for name in (ours, theirs)}
        wrong = {name for each in pair.values() for name, runs in each.queries.items() if runs.problem}
        counted = pair[ours].queries.keys() - wrong
        sides = {
            side: sum(min(each.queries[name].seconds[1:] or each.queries[name].seconds) for name in counted)
            for side, each in pair.items()
        }
        return Comparison(f"{subject}, the total of {len(counted)}", "s", sides, target, _problems(pair))


def _problems(times: dict[str, Measurement]) -> list[str]:
    return [
        f"{side}: {name} {runs.problem}"
        for side, each in times.items()
        for name, runs in each.queries.items()
        if runs.problem
    ]


def _purge(llap: Llap) -> int:
    """Returns the bytes that the cache held."""
    _, [(_host, purged)] = llap.run("llap cache -purge")
    return int(str(purged))


def _bytes_under(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def _decode_with_llap(setup: Setup, file: Path, rows: int) -> float:
    cargo = ["cargo", "run", "--release", "--locked", "--package", "llap-orc", "--example", "decode", "--"]
    command = [str(setup.decoder.resolve())] if setup.decoder else cargo
    output = subprocess.check_output([*command, str(file), str(1 + setup.runs)], cwd=ROOT, text=True)
    runs = [line.split() for line in output.splitlines()]
    if any(int(decoded) != rows for decoded, _ in runs):
        raise RuntimeError(f"Expected {rows} rows from each run, not: {output}")
    return min(float(seconds) for _, seconds in runs)


def _decode_with_pyarrow(file: Path) -> float:
    source = pyarrow.BufferReader(file.read_bytes())
    started = time.perf_counter()
    reader = pyarrow.orc.ORCFile(source)
    for stripe in range(reader.nstripes):
        reader.read_stripe(stripe)
    return time.perf_counter() - started
