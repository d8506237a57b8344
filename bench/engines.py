"""The engines under test. Each runs in a process of its own, so that it starts cold and its peak
memory is its own."""

import math
import multiprocessing
import os
import re
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Self

import duckdb
from thrift.transport.TTransport import TTransportException

from bench import dialects
from bench.answers import Cell, Row, normalize
from bench.daemon import Daemon, hiveconf
from bench.dialects import duckdb_literal, hive_literal
from bench.hiveserver2 import Connection, StatementError
from bench.workload import Table, Workload, fresh_directory

# A repeated query must do all its work again, or the benchmark would time a memory of the last run.
NO_REUSE = ["hive.llap.object.cache.enabled=false", "hive.query.results.cache.enabled=false"]


class Engine(ABC):
    queries_between_restarts: int | None = None

    def __init__(self, name: str, workload: Workload, directory_name: str):
        self.name = name
        self.workload = workload
        self.directory = workload.directory / directory_name

    def load(self, *, again: bool = False) -> float:
        """Loads the tables unless they are there. Returns the seconds that their loading took."""
        for engine in self.prerequisites():
            engine.load()
        record = self.directory / "load-seconds"
        if again or not record.exists():
            text = self.workload.text_directory()
            fresh_directory(self.directory)
            started = time.perf_counter()
            self._load(text)
            record.write_text(str(time.perf_counter() - started))
            # Or the next queries would run while these files are still being written back.
            os.sync()
        return float(record.read_text())

    def prerequisites(self) -> list["Engine"]:
        """The engines whose files this one reads."""
        return []

    @contextmanager
    def running(self) -> Iterator[Self]:
        self.load()
        self.start()
        try:
            yield self
        finally:
            self.stop()

    @abstractmethod
    def _load(self, text: Path) -> None: ...

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def run(self, sql: str) -> tuple[float, list[Row]]:
        """Runs HiveQL. The seconds end when the client holds all columns, before they become rows.

        Raises StatementError.
        """

    @abstractmethod
    def stop(self) -> int:
        """Returns the peak resident memory in bytes."""


class Llap(Engine):
    def __init__(self, workload: Workload, binary: Path, file_format: str, settings: list[str], timeout: int):
        super().__init__("llap", workload, f"llap-{file_format}")
        self._binary, self.file_format, self._timeout = binary, file_format, timeout
        self.arguments = hiveconf([*NO_REUSE, *settings])

    @property
    def warehouse(self) -> Path:
        return self.directory / "data/warehouse"

    def _load(self, text: Path) -> None:
        with Daemon(self._binary, self.directory / "data", self.arguments) as daemon:
            connection = Connection(daemon.port)
            connection.execute("CREATE DATABASE text")
            for limit in ("hive.exec.max.dynamic.partitions", "hive.exec.max.dynamic.partitions.pernode"):
                connection.execute(f"SET {limit}=100000")
            for table in self.workload.tables():
                for sql in self._load_statements(table, text / table.name):
                    connection.execute(sql)
            connection.close()

    def _load_statements(self, table: Table, text: Path) -> list[str]:
        source = f"""CREATE EXTERNAL TABLE text.{table.name} {table.declare(table.columns)}
            ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' NULL DEFINED AS '' LOCATION {hive_literal(text)}"""
        key = table.partition_column
        if not key:
            # The one fact table without partitions is generated in the order of its dates.
            rows = f"SELECT * FROM text.{table.name}"
            return [source, f"CREATE TABLE {table.name} STORED AS {self.file_format} AS {rows}"]
        return [
            source,
            f"CREATE TABLE {table.name} {table.hive_columns()} STORED AS {self.file_format}",
            f"""INSERT OVERWRITE TABLE {table.name} PARTITION ({key})
                SELECT {", ".join(table.stored_columns)}, {key} FROM text.{table.name}""",
        ]

    def start(self) -> None:
        self._daemon = Daemon(self._binary, self.directory / "data", self.arguments)
        self._connection = Connection(self._daemon.port, self._timeout)

    def run(self, sql: str) -> tuple[float, list[Row]]:
        started = time.perf_counter()
        try:
            result = self._connection.execute(sql)
        except TTransportException as error:
            if error.type == TTransportException.TIMED_OUT:
                # Closing the connection cancels the query, and keeps the cache for the others.
                self._connection.close()
                self._connection = Connection(self._daemon.port, self._timeout)
                raise StatementError(f"no answer in {self._timeout} s") from error
            self.stop()
            status = self._daemon.process.returncode
            self.start()
            raise StatementError(f"the daemon ended with status {status}") from error
        return time.perf_counter() - started, result.rows()

    def stop(self) -> int:
        peak = peak_memory(self._daemon.process.pid)
        self._connection.close()
        self._daemon.stop()
        return peak


class DuckDb(Engine):
    """DuckDB on its own storage, or on one Parquet file a table. Facts are sorted by date in both."""

    def __init__(self, workload: Workload, *, on_parquet: bool = False, name: str | None = None):
        name = name or ("duckdb-parquet" if on_parquet else "duckdb")
        super().__init__(name, workload, name)
        self._on_parquet = on_parquet

    @property
    def _database(self) -> Path:
        return self.directory / "tables.duckdb"

    def connect(self) -> duckdb.DuckDBPyConnection:
        """In this process, for work that is not timed."""
        return _connect(self._database, read_only=True)

    def _load(self, text: Path) -> None:
        with _connect(self._database, read_only=False) as connection:
            for table in self.workload.tables():
                # Each line ends with a separator, which makes one more, empty column.
                columns = {**table.columns, "line_end": "varchar"}
                files = duckdb_literal(text / table.name / "*")
                rows = f"""SELECT * EXCLUDE (line_end) FROM read_csv({files},
                    delim='|', quote='', header=false, auto_detect=false, columns={columns})"""
                connection.execute(self._load_script(table, rows))

    def _load_script(self, table: Table, rows: str) -> str:
        rows += f" ORDER BY {table.date_column}" if table.date_column else ""
        if not self._on_parquet:
            return f"CREATE TABLE {table.name} AS {rows}"
        file = duckdb_literal(self.directory / f"{table.name}.parquet")
        return f"COPY ({rows}) TO {file}; CREATE VIEW {table.name} AS FROM read_parquet({file})"

    def start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._process = ProcessPoolExecutor(1, context, _open_in_child, (self._database,))

    def run(self, sql: str) -> tuple[float, list[Row]]:
        return self._process.submit(_run_in_child, dialects.hive_to_duckdb(sql)).result()

    def stop(self) -> int:
        peak = peak_memory(self._process.submit(os.getpid).result())
        self._process.shutdown()
        return peak


class DuckDbOnWarehouse(DuckDb):
    """DuckDB on the partitioned Parquet files that llap wrote."""

    def __init__(self, source: Llap):
        super().__init__(source.workload, name="duckdb-warehouse")
        self._source = source

    def prerequisites(self) -> list[Engine]:
        return [self._source]

    def _load_script(self, table: Table, rows: str) -> str:
        key = table.partition_column
        files = duckdb_literal(self._source.warehouse / table.name / ("*=*/[0-9]*" if key else "[0-9]*"))
        options = f", hive_partitioning=true, hive_types={ {key: table.columns[key]} }" if key else ""
        columns = ", ".join(table.columns)
        return f"CREATE VIEW {table.name} AS SELECT {columns} FROM read_parquet({files}{options})"


class DuckDbPartitioned(DuckDb):
    """DuckDB writing Parquet files, partitioned as llap's tables are. It is only for timing the load."""

    def __init__(self, workload: Workload):
        super().__init__(workload, name="duckdb-partitioned")

    def _load_script(self, table: Table, rows: str) -> str:
        partitions = f", PARTITION_BY ({table.partition_column})" if table.partition_column else ""
        return f"""SET preserve_insertion_order=false;
            COPY ({rows}) TO {duckdb_literal(self.directory / table.name)} (FORMAT parquet{partitions})"""


_child_connection: duckdb.DuckDBPyConnection


def _open_in_child(database: Path) -> None:
    global _child_connection
    _child_connection = _connect(database, read_only=True)
    # The relational API that this warning suggests binds each query twice, and is slower here.
    warnings.filterwarnings("ignore", "Arrow output on a DB-API result")
    # Imports Arrow, which no query should pay for.
    _run_in_child("SELECT 1")


def _run_in_child(sql: str) -> tuple[float, list[Row]]:
    started = time.perf_counter()
    try:
        table = _child_connection.execute(sql).to_arrow_table()
    except duckdb.Error as error:
        raise StatementError(str(error)) from None
    seconds = time.perf_counter() - started
    assert table is not None
    return seconds, list(zip(*(map(_cell, column.to_pylist()) for column in table.columns), strict=True))


def _cell(value: object) -> Cell:
    """Division by zero is NULL in Hive, and a timestamp's fraction has no trailing zeros."""
    if isinstance(value, datetime) and value.microsecond:
        return str(value).rstrip("0")
    return None if isinstance(value, float) and not math.isfinite(value) else normalize(value)


def _connect(database: Path, *, read_only: bool) -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(database, read_only=read_only)
    connection.execute(f"SET threads={len(os.sched_getaffinity(0))}")
    connection.execute("SET enable_progress_bar=false")
    connection.execute("SET default_null_order='nulls_last_on_asc_first_on_desc'")
    return connection


def peak_memory(pid: int) -> int:
    """Zero for a process that has ended."""
    match = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) * 1024 if match else 0
