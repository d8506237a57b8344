"""Fixtures. LLAP_BINARY chooses the binary under test, and LLAP_HIVE_PORT a Hive that already runs."""

import contextlib
import os

import pytest

from bench.daemon import Daemon
from support import BINARY, Sql, create_numbers, own_database, start_peer

pytest_plugins = ["clusters", "metastores", "store_fixtures"]


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the long proofs and fuzzing")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


@pytest.fixture(scope="session")
def daemon(tmp_path_factory):
    """A daemon for all tests that do not stop it, with the numbers 0 to 999 in `default.numbers`."""
    with Daemon(BINARY, tmp_path_factory.mktemp("shared") / "data") as daemon:
        with Sql(daemon.port) as sql:
            create_numbers(sql)
        yield daemon
        assert daemon.stop() == 0


@pytest.fixture
def start_daemon(tmp_path):
    """Starts a daemon on this test's own data directory, `tmp_path / "data"`, as often as needed."""
    with contextlib.ExitStack() as daemons:
        yield lambda *arguments, wrapper=(): daemons.enter_context(
            Daemon(BINARY, tmp_path / "data", arguments, wrapper)
        )


@pytest.fixture
def sql(daemon):
    """A session on the shared daemon, in a database of its own."""
    with own_database(daemon.port) as sql:
        yield sql


@pytest.fixture
def url(daemon, sql):
    """The JDBC URL of the database of `sql`."""
    return f"jdbc:hive2://localhost:{daemon.port}/{sql.database}"


@pytest.fixture(scope="session")
def hive_port(tmp_path_factory):
    if running := os.environ.get("LLAP_HIVE_PORT"):
        yield int(running)
        return
    with start_peer("hive", tmp_path_factory.mktemp("hive")) as (port, _):
        yield port


@pytest.fixture
def hive(hive_port):
    """A session on real Hive, in a database of its own. Mark the test `hive`."""
    with own_database(hive_port) as sql:
        yield sql
