"""Authorization through a real client, and on a real metastore. crates/session tests each rule."""

import contextlib
import time

import pytest
from pyhive import hive as pyhive
from TCLIService import ttypes

from bench.daemon import hiveconf
from metastores import attach

SETTINGS = ["hive.security.authorization.enabled=true", "hive.users.in.admin.role=root"]


@contextlib.contextmanager
def cursors(port, database="default"):
    """Those of the admin and of `ann`."""
    with (
        pyhive.connect("localhost", port, username="root", database=database) as admin,
        pyhive.connect("localhost", port, username="ann", database=database) as ann,
    ):
        admin.cursor().execute("SET ROLE ADMIN")
        yield admin.cursor(), ann.cursor()


def rows(cursor, query):
    cursor.execute(query)
    return cursor.fetchall()


def listed(cursor, call, column):
    connection = cursor._connection
    request = getattr(ttypes, f"T{call}Req")(sessionHandle=connection.sessionHandle)
    handle = getattr(connection.client, call)(request).operationHandle
    fetch = ttypes.TFetchResultsReq(handle, ttypes.TFetchOrientation.FETCH_NEXT, 100)
    return connection.client.FetchResults(fetch).results.columns[column].stringVal.values


def test_metadata_calls_show_what_the_user_may_see(start_daemon):
    daemon = start_daemon(*hiveconf(SETTINGS))
    with cursors(daemon.port) as (admin, ann):
        admin.execute("CREATE DATABASE private")
        admin.execute("CREATE TABLE private.secret (hidden int)")
        admin.execute("CREATE TABLE shared (shown int)")
        admin.execute("GRANT SELECT ON shared TO USER ann")
        assert listed(ann, "GetSchemas", 0) == ["default"]
        assert listed(ann, "GetTables", 2) == ["shared"]
        assert listed(ann, "GetColumns", 3) == ["shown"]
        assert listed(admin, "GetTables", 2) == ["shared", "secret"]
        with pytest.raises(pyhive.OperationalError, match="Permission denied"):
            ann.execute("SELECT * FROM private.secret")


@pytest.mark.hive
def test_a_table_that_hive_recreates_has_no_grants(start_daemon, metastore_uri, hive):
    hive("CREATE EXTERNAL TABLE t (a int)")
    with cursors(start_daemon(*attach(metastore_uri, *SETTINGS)).port, hive.database) as (admin, ann):
        admin.execute("INSERT INTO t VALUES (1), (2)")
        admin.execute("GRANT SELECT ON t TO USER ann")
        admin.execute("CREATE ROW FILTER f ON t TO PUBLIC USING (a = 2)")
        admin.execute("ALTER TABLE t RENAME TO u")
        assert rows(ann, "SELECT a FROM u") == [(2,)]
        # The metastore keeps the time of creation in seconds.
        time.sleep(1)
        hive("DROP TABLE u")
        hive("CREATE EXTERNAL TABLE u (a int)")
        with pytest.raises(pyhive.OperationalError, match="Permission denied"):
            ann.execute("SELECT a FROM u")
