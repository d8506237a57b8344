"""Scans many small files on real S3 and HDFS, cold and warm, and counts what reaches the store.

    python -m bench.stores

It fails unless a warm query reads no data, and a cold scan of S3 overlaps at least 32 requests.
"""

import argparse
import io
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path

import pyarrow
import pyarrow.orc

from bench.daemon import Daemon, hiveconf
from bench.hiveserver2 import Connection
from bench.proxy import Proxy
from bench.remote import S3, Hdfs, run_hdfs, run_s3
from bench.workload import ROOT

ROWS_PER_FILE = 1000
LEAST_OVERLAP = 32
SERVERS: dict[str, Callable[[Path], AbstractContextManager[S3 | Hdfs]]] = {"s3": run_s3, "hdfs": run_hdfs}


def fill(store: S3 | Hdfs, files: int) -> None:
    """One file a partition, as a daily table has."""

    def write(number: int) -> None:
        file, first = io.BytesIO(), number * ROWS_PER_FILE
        pyarrow.orc.write_table(pyarrow.table({"n": range(first, first + ROWS_PER_FILE)}), file)
        store.write(f"/t/p={number}/data", file.getvalue())

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(files)))


def measure(name: str, store: S3 | Hdfs, options: argparse.Namespace, data_dir: Path) -> bool:
    """Prints a row for each run, and returns whether the targets hold."""
    holds = True
    with (
        Proxy(store.port) as proxy,
        Daemon(options.binary, data_dir, hiveconf(store.settings(proxy.port))) as daemon,
    ):
        run, location = Connection(daemon.port).execute, store.uri("/t", proxy.port)
        run(f"CREATE EXTERNAL TABLE t (n bigint) PARTITIONED BY (p int) STORED AS ORC LOCATION '{location}'")
        run("MSCK REPAIR TABLE t")
        # HDFS sends many calls down one connection, which the proxy can neither count nor delay apart.
        proxy.delay_seconds = options.delay_ms / 1000 if name == "s3" else 0
        for label, files in [("cold", options.files), ("warm", options.files), ("warm, one partition", 1)]:
            proxy.reset()
            started = time.perf_counter()
            [(total,)] = run(f"SELECT sum(n) FROM t WHERE p < {files}").rows()
            seconds = time.perf_counter() - started
            reads = sum(call.reads_data for call in proxy.calls)
            counts = f"{len(proxy.calls)} | {reads} | {proxy.most_in_flight}"
            print(f"| {name} | {label} | {seconds:.3f} | {counts if name == 's3' else f'| {reads > 0} |'} |")
            holds &= total == sum(range(files * ROWS_PER_FILE))
            if label != "cold":
                holds &= reads == 0
            elif name == "s3":
                holds &= proxy.most_in_flight >= LEAST_OVERLAP
    return holds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/llap")
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--delay-ms", type=float, default=30, help="added to each S3 request")
    parser.add_argument("--stores", nargs="+", choices=SERVERS, default=list(SERVERS))
    options = parser.parse_args()

    print("| Store | Run | Seconds | Requests | Reads of data | Most at once |\n|---|---|---|---|---|---|")
    holds = True
    for name in options.stores:
        with tempfile.TemporaryDirectory() as directory, SERVERS[name](Path(directory, name)) as store:
            fill(store, options.files)
            holds &= measure(name, store, options, Path(directory, "data"))
    sys.exit(0 if holds else "A target was missed, or a total was wrong")


if __name__ == "__main__":
    main()
