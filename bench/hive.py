"""Other HiveServer2s as engines: one that is running, and real Hive LLAP.

Both read llap's own files as external tables, so they load nothing. A table without partitions gets
exact statistics, from its files' footers and from DuckDB's copy of it, which takes no Tez job.

Partitioned tables get none, so Hive estimates their rows from their files' sizes, and may plan worse
than it could. On the peer's Derby, the metastore rejects an ANALYZE of thousands of partitions.
"""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from thrift.transport.TTransport import TTransportException

from bench.answers import Row
from bench.dialects import hive_literal
from bench.engines import DuckDb, Engine, Llap, peak_memory
from bench.hiveserver2 import Connection, StatementError
from bench.peers import PEER
from bench.workload import Table

# Beside the ports of `peer hive`, so that both can run.
PEER_PORTS = {"HS2_PORT": 20100, "METASTORE_PORT": 29183}
GRACE_SECONDS = 30


class HiveServer2(Engine):
    """A server on this machine with Hive's default authentication. The tables get a database of their own."""

    def __init__(self, source: Llap, port: int, timeout: int, name: str = "hiveserver2"):
        workload = source.workload
        super().__init__(name, workload, f"{name}-{port}-{source.file_format}")
        self._source, self._port, self._timeout = source, port, timeout
        self._database = re.sub(r"\W", "_", f"bench_{workload.directory.name}_{source.file_format}")

    def prerequisites(self) -> list[Engine]:
        return [self._source, DuckDb(self.workload)]

    def _load(self, text: Path) -> None:
        with contextlib.closing(Connection(self._port, sasl=True)) as connection:
            connection.execute(f"DROP DATABASE IF EXISTS {self._database} CASCADE")
            connection.execute(f"CREATE DATABASE {self._database}")
            connection.execute(f"USE {self._database}")
            for table in self.workload.tables():
                for sql in self._declarations(table):
                    connection.execute(sql)

    def _declarations(self, table: Table) -> Iterator[str]:
        directory, key = self._source.warehouse / table.name, table.partition_column
        # Hive's MSCK fails on the partition for NULL if the key is a number, so it starts as a string.
        partitions = f"PARTITIONED BY ({key} string)" if key else ""
        yield f"""CREATE EXTERNAL TABLE {table.name} {table.declare(table.stored_columns)} {partitions}
            STORED AS {self._source.file_format} LOCATION {hive_literal(f"file://{directory}")}
            TBLPROPERTIES ('external.table.purge'='false', 'discover.partitions'='false')"""
        if key:
            yield f"MSCK REPAIR TABLE {table.name}"
            yield f"ALTER TABLE {table.name} PARTITION COLUMN {table.declare([key])}"
            return
        yield f"ANALYZE TABLE {table.name} COMPUTE STATISTICS NOSCAN"
        for column, statistics in self._column_statistics(table):
            yield f"ALTER TABLE {table.name} UPDATE STATISTICS FOR COLUMN {column} SET ({statistics})"

    def _column_statistics(self, table: Table) -> Iterator[tuple[str, str]]:
        with DuckDb(self.workload).connect() as connection:
            for column in table.stored_columns:
                measures = {"numDVs": "count(DISTINCT c)", "numNulls": "count(*) - count(c)"}
                if table.columns[column].lower().startswith(("string", "char", "varchar")):
                    # The metastore requires these even of a column that is all NULL.
                    measures["avgColLen"] = "coalesce(avg(strlen(c)), 0)"
                    measures["maxColLen"] = "coalesce(max(strlen(c)), 0)"
                else:
                    measures |= {"lowValue": "min(c)", "highValue": "max(c)"}
                sql = f"SELECT {', '.join(measures.values())} FROM (SELECT {column} AS c FROM {table.name})"
                values = zip(measures, connection.execute(sql).fetchall()[0], strict=True)
                yield column, ", ".join(f"'{name}'='{value}'" for name, value in values if value is not None)

    def start(self) -> None:
        # Hive cancels a query itself. The socket's limit is for a server that hangs.
        self._connection = Connection(self._port, self._timeout + GRACE_SECONDS, sasl=True)
        self._connection.execute(f"USE {self._database}")
        self._connection.execute(f"SET hive.query.timeout.seconds={self._timeout}")
        self._connection.execute("SET hive.query.results.cache.enabled=false")

    def run(self, sql: str) -> tuple[float, list[Row]]:
        started = time.perf_counter()
        try:
            result = self._connection.execute(sql)
        except TTransportException as error:
            self.stop()
            self.start()
            raise StatementError(f"no answer: {error}") from error
        except StatementError as error:
            if time.perf_counter() - started < self._timeout:
                raise
            raise StatementError(f"no answer in {self._timeout} s") from error
        return time.perf_counter() - started, result.rows()

    def stop(self) -> int:
        self._connection.close()
        return 0


class HiveLlap(HiveServer2):
    """Hive 4.0.1 with an LLAP daemon, started from tools/peers. It needs 20 GB of memory."""

    # Its HiveServer2 leaks.
    queries_between_restarts = 35

    def __init__(self, source: Llap, timeout: int):
        super().__init__(source, PEER_PORTS["HS2_PORT"], timeout, "hive-llap")

    def _load(self, text: Path) -> None:
        self._start_peer()
        try:
            super()._load(text)
        finally:
            self._stop_peer()

    def start(self) -> None:
        self._start_peer()
        try:
            super().start()
        except BaseException:
            self._stop_peer()
            raise

    def stop(self) -> int:
        super().stop()
        return self._stop_peer()

    def _start_peer(self) -> None:
        threads = len(os.sched_getaffinity(0))
        settings = [f"hive.llap.{key}={threads}" for key in ("daemon.num.executors", "io.threadpool.size")]
        self._peer = subprocess.Popen(
            [str(PEER), "llap", str(self.directory), *settings],
            env=os.environ | {name: str(port) for name, port in PEER_PORTS.items()},
            stdout=subprocess.PIPE,
            process_group=0,
        )
        assert self._peer.stdout
        try:
            if not self._peer.stdout.readline().startswith(b"ready:"):
                raise RuntimeError(f"Hive LLAP did not start; see {self.directory / 'log'}")
        except BaseException:
            self._stop_peer()
            raise

    def _stop_peer(self) -> int:
        """Returns the sum of its servers' peak memory."""
        pid = self._peer.pid
        if self._peer.returncode is not None:
            return 0
        servers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        peak = sum(peak_memory(int(server)) for server in servers)
        self._peer.terminate()
        try:
            self._peer.communicate(timeout=GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(pid, signal.SIGKILL)
            self._peer.communicate()
        return peak
