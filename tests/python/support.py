"""What the tests share besides fixtures: the binary, the peers and a few statements."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from pyhive import hive

from bench.peers import run_peer

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("LLAP_BINARY") or ROOT / "target/release/llap").resolve()

# A trillion rows whose condition no optimizer can split. It needs the `numbers` fixture.
ENDLESS = """SELECT count(*) FROM default.numbers a, default.numbers b, default.numbers c, default.numbers d
    WHERE (a.n * b.n + c.n * d.n) % 1009 = a.n - c.n"""


class Sql:
    """A PyHive session. Calling it runs a statement and returns its rows."""

    def __init__(self, port, database="default", **options):
        self.connection = hive.connect("localhost", port, username="hive", database=database, **options)
        self.database = database

    def __call__(self, statement):
        with self.connection.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchall() if cursor.description else None

    def value(self, query):
        [(value,)] = self(query)
        return value

    def location(self, table):
        rows = self(f"DESCRIBE FORMATTED {table}")
        return Path(
            next(row[1] for row in rows if row[0].strip() == "Location:").strip().removeprefix("file:")
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()


@contextlib.contextmanager
def own_database(port):
    name = f"test_{uuid.uuid4().hex[:12]}"
    with Sql(port) as owner:
        owner(f"CREATE DATABASE {name}")
        with Sql(port, name) as sql:
            yield sql
        owner(f"DROP DATABASE {name} CASCADE")


def create_numbers(sql):
    sql("CREATE TABLE default.numbers (n int) STORED AS ORC")
    sql("INSERT INTO default.numbers VALUES " + ", ".join(f"({n})" for n in range(1000)))


def run(*command, timeout=600, **options):
    options.setdefault("input", "")
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=timeout, **options)


def llap(*arguments, **options):
    return run(BINARY, *arguments, **options)


def succeeded(process):
    """Its standard output."""
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def logins(daemon):
    """The user and the outcome of each login in the audit log."""
    events = map(json.loads, (daemon.data_dir / "audit.jsonl").read_text().splitlines())
    return [(event["user"], event["outcome"]) for event in events if event["statement"] == "LOGIN"]


def require(*tools):
    """Skips the test where a tool is missing, except in CI."""
    for tool in tools:
        if not shutil.which(tool):
            (pytest.fail if os.environ.get("LLAP_REQUIRE_TOOLS") else pytest.skip)(f"{tool} is not installed")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


@contextlib.contextmanager
def start_peer(name, directory, *settings):
    """Runs `hive` or a metastore. Yields the ports for HiveServer2 and for the metastore."""
    require("mvn", "micromamba")
    port, metastore_port = free_ports(1), free_ports(2)
    environment = {**os.environ, "HS2_PORT": str(port), "METASTORE_PORT": str(metastore_port)}
    with run_peer(name, directory, *settings, environment=environment):
        yield port, metastore_port


# Runs at the same time start far apart, because a peer takes a while to bind the port that was found free.
_CANDIDATE_PORTS = iter(range(12000 + os.getpid() % 80 * 100, 22000, 2))


def free_ports(count):
    """The first of `count` adjacent ports, below those that the kernel hands to clients."""
    for first in _CANDIDATE_PORTS:
        with contextlib.suppress(OSError):
            for port in range(first, first + count):
                socket.create_server(("localhost", port)).close()
            return first
    raise RuntimeError("no port is free")
