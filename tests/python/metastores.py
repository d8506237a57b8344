"""Fixtures for llap attached to real metastores. `conftest.py` offers them to every test."""

import pytest

from bench.daemon import Daemon, hiveconf
from bench.proxy import Proxy
from support import BINARY, Sql, start_peer

EVENT_LOG = (
    "hive.metastore.transactional.event.listeners=org.apache.hive.hcatalog.listener.DbNotificationListener"
)


def attach(uris, *settings):
    """The arguments of `llap serve` or `llap check` for a metastore."""
    return hiveconf([f"hive.metastore.uris={uris}", *settings])


@pytest.fixture(scope="session")
def metastore_uri(hive_port):
    """That of the run's one real Hive. Mark the test `hive`."""
    with Sql(hive_port) as sql:
        return sql.value("SET hive.metastore.uris").partition("=")[2]


@pytest.fixture(scope="session")
def logging_metastore_uri(tmp_path_factory):
    """A Hive 3.1 metastore that keeps an event log. Maven Central lacks Hive 4's listener."""
    with start_peer("metastore3", tmp_path_factory.mktemp("metastore"), EVENT_LOG) as (_, port):
        yield f"thrift://localhost:{port}"


@pytest.fixture(scope="session")
def old_metastore_uri(tmp_path_factory):
    """A Hive 3.1 metastore."""
    with start_peer("metastore3", tmp_path_factory.mktemp("metastore3")) as (_, port):
        yield f"thrift://localhost:{port}"


@pytest.fixture(scope="session")
def attached_daemon(metastore_uri, tmp_path_factory):
    with Daemon(BINARY, tmp_path_factory.mktemp("attached") / "data", attach(metastore_uri)) as daemon:
        yield daemon


@pytest.fixture
def attached(attached_daemon, hive):
    """A session on llap, in the same database of the same warehouse as `hive`."""
    with Sql(attached_daemon.port, hive.database) as sql:
        yield sql


class MetastoreProxy(Proxy):
    def __init__(self, uri):
        super().__init__(int(uri.rpartition(":")[2]))

    @property
    def uri(self):
        return f"thrift://127.0.0.1:{self.port}"

    @property
    def methods(self):
        return [call.head[8 : 8 + int.from_bytes(call.head[4:8])].decode() for call in self.calls]
