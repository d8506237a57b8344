"""Times users' functions over ten million rows: Python's against PySpark, and Java's against Hive.

    python -m bench.functions --spark --hive-port 20000

All engines read the same ORC files, which llap writes, use every core, and must give the same totals.
"""

import argparse
import contextlib
import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.daemon import Daemon, hiveconf
from bench.engines import NO_REUSE
from bench.hiveserver2 import Connection
from bench.merge import numbers
from bench.peers import PEER
from bench.workload import CACHE, ROOT

CONTRIB = "org.apache.hadoop.hive.contrib"
JAVA_FUNCTIONS = {
    "plus": f"{CONTRIB}.udf.example.UDFExampleAdd",
    "add10": f"{CONTRIB}.genericudf.example.GenericUDFAdd10",
    "labelled": f"{CONTRIB}.udf.example.UDFExampleFormat",
    "mean": f"{CONTRIB}.udaf.example.UDAFExampleAvg",
}
# No column repeats its values, so each function is called for each row.
JAVA_QUERIES = {
    "UDF": "SELECT sum(plus(id, 1)) FROM readings",
    "GenericUDF": "SELECT sum(add10(id)) FROM readings",
    "UDF of strings": "SELECT sum(length(labelled('<%s>', name))) FROM readings",
    "UDAF": "SELECT round(mean(amount)) FROM readings",
}
# The result type, the parameters and the body of each.
PYTHON_FUNCTIONS = {
    "scaled": ("double", "id int, amount double", "amount * 0.5 + id"),
    "shouted": ("string", "name string", "name.str.upper()"),
}
PYTHON_QUERIES = {
    "pandas, numbers": "SELECT round(sum(scaled(id, amount))) FROM readings",
    "pandas, strings": "SELECT max(shouted(name)) FROM readings",
}
COLUMNS = "id int, amount double, name string"

Timings = dict[str, tuple[float, Any]]
"""For each query, the median of its warm runs, and its one value."""


def time_queries(run: Callable[[str], Any], queries: dict[str, str], runs: int) -> Timings:
    timings = {}
    for name, query in queries.items():
        value, seconds = run(query), []
        for _ in range(runs):
            started = time.perf_counter()
            run(query)
            seconds.append(time.perf_counter() - started)
        timings[name] = statistics.median(seconds), value
    return timings


def python_source(name: str) -> str:
    _, parameters, body = PYTHON_FUNCTIONS[name]
    return f"def {name}({', '.join(it.split()[0] for it in parameters.split(','))}): return {body}"


def define_java(connection: Connection, files: Path, kind: str) -> None:
    path = subprocess.check_output([PEER, "jars", "org.apache.hive:hive-contrib:3.1.3"], text=True)
    connection.execute(f"ADD JAR {next(Path(path.removesuffix('/*:')).glob('*.jar'))}")
    connection.execute(f"CREATE {kind} TABLE readings ({COLUMNS}) STORED AS ORC LOCATION 'file://{files}'")
    for name, class_name in JAVA_FUNCTIONS.items():
        connection.execute(f"CREATE TEMPORARY FUNCTION {name} AS '{class_name}'")


def measure_llap(options: argparse.Namespace, directory: Path) -> Timings:
    subprocess.run([options.binary, "setup-java", "--directory", CACHE / "java"], check=True)
    settings = [
        *NO_REUSE,
        f"llap.python.executable={sys.executable}",
        f"llap.java.directory={CACHE}/java",
    ]
    with (
        Daemon(options.binary, directory / "data", hiveconf(settings)) as daemon,
        contextlib.closing(Connection(daemon.port)) as connection,
    ):
        define_java(connection, directory / "readings", "EXTERNAL")
        connection.execute(
            f"INSERT INTO readings SELECT n, n / 4, concat('n', n) FROM {numbers(options.rows)}"
        )
        for name, (result, parameters, _) in PYTHON_FUNCTIONS.items():
            connection.execute(f"""CREATE TEMPORARY FUNCTION {name}({parameters}) RETURNS {result}
                LANGUAGE PYTHON PARAMETER STYLE PANDAS AS $${python_source(name)}$$""")
        queries = PYTHON_QUERIES | JAVA_QUERIES
        return time_queries(lambda query: connection.execute(query).rows()[0][0], queries, options.runs)


def measure_spark(files: Path, runs: int) -> Timings:
    spark_sql = importlib.import_module("pyspark.sql")
    pandas_udf = importlib.import_module("pyspark.sql.functions").pandas_udf
    os.environ["PYSPARK_PYTHON"] = sys.executable
    cores = len(os.sched_getaffinity(0))
    settings = {"driver.memory": "4g", "ui.enabled": "false", "ui.showConsoleProgress": "false"}
    settings |= {"driver.host": "127.0.0.1", "driver.bindAddress": "127.0.0.1"}
    builder = spark_sql.SparkSession.builder.master(f"local[{cores}]")
    spark = builder.config(map={f"spark.{key}": value for key, value in settings.items()}).getOrCreate()
    try:
        spark.read.schema(COLUMNS).orc(str(files)).repartition(cores).cache().createTempView("readings")
        for name, (result, _, _) in PYTHON_FUNCTIONS.items():
            defined: dict[str, Any] = {}
            exec(python_source(name), defined)
            spark.udf.register(name, pandas_udf(defined[name], result))
        return time_queries(lambda query: spark.sql(query).collect()[0][0], PYTHON_QUERIES, runs)
    finally:
        spark.stop()


def measure_hive(port: int, files: Path, runs: int) -> Timings:
    with contextlib.closing(Connection(port, sasl=True)) as connection:
        connection.execute("SET hive.query.results.cache.enabled=false")
        define_java(connection, files, "TEMPORARY EXTERNAL")
        return time_queries(lambda query: connection.execute(query).rows()[0][0], JAVA_QUERIES, runs)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/llap")
    parser.add_argument("--spark", action="store_true", help="needs the dependency group `spark`")
    parser.add_argument("--hive-port", type=int, help="of `tools/peers/peer hive` or `peer llap`")
    parser.add_argument("--rows", type=int, default=10_000_000, help="a multiple of 100")
    parser.add_argument("--runs", type=int, default=3, help="after one that warms each engine")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        directory, peers = Path(name), {}
        ours = measure_llap(options, directory)
        if options.spark:
            peers["PySpark"] = measure_spark(directory / "readings", options.runs)
        if options.hive_port:
            peers["Hive"] = measure_hive(options.hive_port, directory / "readings", options.runs)

    for query, (seconds, value) in ours.items():
        line = f"{query:16} llap {seconds:7.3f} s"
        for peer, timings in peers.items():
            if query in timings:
                their_seconds, their_value = timings[query]
                if their_value != value:
                    raise SystemExit(f"{query}: llap gave {value}, and {peer} {their_value}")
                line += f"   {peer} {their_seconds:7.3f} s   {their_seconds / seconds:.1f}x"
        print(line)


if __name__ == "__main__":
    main()
