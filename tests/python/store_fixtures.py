"""Fixtures for real S3 and HDFS. LLAP_S3_PORT and LLAP_HDFS_PORT name servers that already run."""

import contextlib
import os
import uuid
from dataclasses import dataclass

import pytest

from bench.daemon import hiveconf
from bench.proxy import Proxy
from bench.remote import S3, Hdfs, run_hdfs, run_s3
from support import Sql, require


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    if running := os.environ.get("LLAP_S3_PORT"):
        yield S3(int(running))
        return
    require("micromamba")
    with run_s3(tmp_path_factory.mktemp("s3")) as store:
        yield store


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    if running := os.environ.get("LLAP_HDFS_PORT"):
        yield Hdfs(int(running))
        return
    require("mvn", "micromamba")
    with run_hdfs(tmp_path_factory.mktemp("hdfs")) as store:
        yield store


@dataclass
class Remote:
    """A directory of one test's own on a store, which the daemon reaches through `proxy`."""

    store: S3 | Hdfs
    proxy: Proxy
    root: str
    _start_daemon: object
    _sessions: contextlib.ExitStack
    daemon: object = None

    def start(self, settings=None):
        """Starts a daemon whose warehouse is the directory, killing any before it, and gives a session."""
        if self.daemon and self.daemon.process.returncode is None:
            self.daemon.kill()
        own = {"hive.metastore.warehouse.dir": self.uri(), **self.store.settings(self.proxy.port)}
        self.daemon = self._start_daemon(*hiveconf(own | (settings or {})))
        sql = Sql(self.daemon.port)
        self._sessions.callback(sql.connection._transport.close)
        return sql

    def uri(self, path=""):
        return self.store.uri(f"{self.root}/{path}".rstrip("/"), self.proxy.port)

    def write(self, path, text):
        self.store.write(f"{self.root}/{path}", text.encode())

    def files(self, path=""):
        return self.store.files(f"{self.root}/{path}".rstrip("/"))


@pytest.fixture(params=["s3", pytest.param("hdfs", marks=pytest.mark.hive)])
def remote(request, start_daemon):
    store = request.getfixturevalue(request.param)
    with Proxy(store.port) as proxy, contextlib.ExitStack() as sessions:
        yield Remote(store, proxy, f"/test-{uuid.uuid4().hex[:12]}", start_daemon, sessions)


on_s3 = pytest.mark.parametrize("remote", ["s3"], indirect=True)
on_hdfs = pytest.mark.parametrize("remote", [pytest.param("hdfs", marks=pytest.mark.hive)], indirect=True)
