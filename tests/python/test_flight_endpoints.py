"""Large results over Flight SQL, on one daemon and on a cluster, with passwords, TLS and access rules."""

import contextlib
import json
import random
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.flight as flight
import pytest
from adbc_driver_manager import Error

from bench.cluster import Cluster
from bench.daemon import Daemon, hiveconf
from clusters import DAYS, ITEMS, MEMORY, ROWS, SETTINGS, create_sales, hits_and_misses, wait_for_daemons
from flights import DIVIDING, Adbc, Calls, others_running
from support import BINARY, Sql, llap, run, succeeded, wait_until

ALL = "SELECT day, item FROM sales"
ALL_ROWS = [(day, item) for day in range(DAYS) for item in range(ITEMS)]
FLIGHT = ["--flight-port", "0"]


def pairs(table):
    return sorted(zip(*table.to_pydict().values(), strict=True))


@contextlib.contextmanager
def serving(directory, daemons, *settings):
    """One process if there are no `daemons`."""
    settings = [*SETTINGS, *(f"{key}={value}" for key, value in DIVIDING.items()), *settings]
    with Cluster(BINARY, directory, settings) as cluster, contextlib.ExitStack() as stack:
        for _ in range(daemons):
            cluster.add_daemon([*MEMORY, *FLIGHT])
        if daemons:
            server = cluster.coordinator(directory / "data", [*MEMORY, *FLIGHT])
        else:
            server = stack.enter_context(
                Daemon(BINARY, directory / "data", [*MEMORY, *FLIGHT, *hiveconf(settings)])
            )
        server.flight, server.daemons = server.read_flight_url(), cluster.daemons
        yield server


@pytest.fixture(scope="module", params=[0, 3], ids=["alone", "cluster"])
def server(request, tmp_path_factory, sales):
    with serving(tmp_path_factory.mktemp("endpoints"), request.param) as server, Sql(server.port) as sql:
        create_sales(sql, sales)
        if server.daemons:
            wait_for_daemons(sql, len(server.daemons))
        server.sql = sql
        yield server


def test_a_large_result_is_read_in_parts_from_the_caches(server):
    calls = Calls(server.flight)
    info = calls.query(ALL)
    assert len(info.endpoints) == (len(server.daemons) or 8)
    assert len({endpoint.locations[0].uri for endpoint in info.endpoints if endpoint.locations}) == len(
        server.daemons
    )
    parts = [calls.open(endpoint).read_all() for endpoint in reversed(info.endpoints)]
    assert all(parts) and pairs(pa.concat_tables(parts)) == ALL_ROWS
    assert hits_and_misses(server.sql, "SELECT sum(item) FROM sales")[1] == 0
    wait_until(lambda: not others_running(server.sql))
    with pytest.raises(pa.ArrowInvalid, match="has been read"):
        calls.open(info.endpoints[0], is_direct=False).read_all()


@pytest.mark.parametrize(
    "query",
    [
        "SELECT item, tag, day, item FROM sales WHERE item < 300 AND day % 2 = 0",
        "SELECT a.day, b.n FROM sales a JOIN (SELECT 5 AS n UNION ALL SELECT 6) b ON a.item = b.n",
        "SELECT a.day, b.n FROM sales a RIGHT JOIN (SELECT 5 AS n UNION ALL SELECT -1) b ON a.item = b.n",
        "SELECT day FROM sales WHERE item = 1 UNION ALL SELECT item FROM sales WHERE day = 1",
        "SELECT day FROM sales WHERE item = 1 UNION ALL SELECT 7",
        "SELECT item, count(*) FROM sales GROUP BY item",
        "SELECT day, rank() OVER (PARTITION BY item ORDER BY day) FROM sales WHERE item < 9",
        "SELECT 1 FROM sales LIMIT 5000",
        "SELECT item FROM sales WHERE day < 0",
    ],
)
def test_all_endpoints_together_give_what_hiveserver2_does(server, query):
    with Adbc(server.flight) as db:
        columns = [column.to_pylist() for column in db.table(query).columns]
    assert sorted(zip(*columns, strict=True), key=repr) == sorted(server.sql(query), key=repr)


def test_an_ordered_result_has_one_endpoint_and_a_grouped_one_several(server):
    calls = Calls(server.flight)
    ordered = calls.query(f"{ALL} WHERE item < 9 ORDER BY day DESC, item")
    assert len(ordered.endpoints) == 1
    assert calls.read(ordered)["day"].to_pylist() == [day for day in reversed(range(DAYS)) for _ in range(9)]
    grouped = calls.query(f"{ALL} GROUP BY day, item")
    assert len(grouped.endpoints) > 1 and pairs(calls.read(grouped)) == ALL_ROWS


@pytest.mark.parametrize("properties", ["", "TBLPROPERTIES ('transactional'='true')"])
def test_every_endpoint_reads_one_snapshot(server, properties):
    sql, calls = server.sql, Calls(server.flight)
    sql(f"CREATE TABLE changing (n int, noise binary) STORED AS ORC {properties}")
    noise = [random.Random(n).randbytes(50_000) for n in range(100)]
    with Adbc(server.flight) as db:
        for first in [0, 100, 200]:
            db.ingest("changing", pa.table({"n": range(first, first + 100), "noise": noise}), "append")
    sql("DELETE FROM changing WHERE n % 10 = 0" if properties else "SELECT 1")
    info = calls.query("SELECT n FROM changing")
    assert len(info.endpoints) == 3
    first = calls.open(info.endpoints[0]).read_all()
    sql("UPDATE changing SET n = -n" if properties else "INSERT OVERWRITE TABLE changing VALUES (-1, NULL)")
    rest = [calls.open(endpoint).read_all() for endpoint in info.endpoints[1:]]
    assert pairs(pa.concat_tables([first, *rest])) == [(n,) for n in range(300) if n % 10 or not properties]
    sql("DROP TABLE changing")


def test_tickets_expire_and_can_be_kept_for_reuse(server):
    calls = Calls(server.flight, headers={"llap.flight.ticket.lifetime": "200ms"})
    info = calls.query(ALL)
    wait_until(lambda: not others_running(server.sql))
    with pytest.raises(flight.FlightUnauthorizedError, match="expired"):
        calls.open(info.endpoints[0], is_direct=False).read_all()
    calls = Calls(server.flight, headers={"llap.flight.ticket.reuse": "true"})
    info = calls.query(ALL)
    assert pairs(calls.read(info)) == pairs(calls.read(info)) == ALL_ROWS
    calls.act("CloseSession")
    wait_until(lambda: not others_running(server.sql))


def test_a_reader_that_stalls_holds_little_memory_and_no_place_in_its_pool(server):
    def resident_bytes():
        statuses = [Path(f"/proc/{it.process.pid}/status").read_text() for it in [server, *server.daemons]]
        return sum(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) << 10 for status in statuses)

    sql, calls = server.sql, Calls(server.flight)
    sql("CREATE RESOURCE PLAN narrow")
    sql("ALTER POOL narrow.default SET QUERY_PARALLELISM=1")
    sql("ALTER RESOURCE PLAN narrow ENABLE ACTIVATE")
    before = resident_bytes()
    # About 2 GB.
    info = calls.query(
        "SELECT concat(space(1000), item), n FROM sales LATERAL VIEW explode(split(space(9), ' ')) e AS n"
    )
    readers = [calls.open(endpoint) for endpoint in info.endpoints[:3]]
    wait_until(lambda: all("client" in str(row).lower() for row in others_running(sql)))
    assert len(others_running(sql)) == 4 and "default" in str(others_running(sql))
    assert sql("SELECT count(*) FROM sales") == [(ROWS,)]
    assert resident_bytes() - before < 400 << 20
    assert calls.cancel(info) == 1
    for reader in readers:
        with pytest.raises(flight.FlightCancelledError):
            sum(1 for _ in reader)
    wait_until(lambda: not others_running(sql))
    sql("DISABLE WORKLOAD MANAGEMENT")


def test_a_read_that_broke_off_can_be_repeated_and_else_ends_its_statement(server):
    calls = Calls(server.flight)
    query = "SELECT day, item, concat(space(500), item) FROM sales"
    info = calls.query(query)
    calls.open(info.endpoints[0]).cancel()
    assert pairs(calls.read(info).select([0, 1])) == ALL_ROWS
    calls.open(calls.query(query).endpoints[0]).cancel()
    wait_until(lambda: not others_running(server.sql))


def test_the_coordinator_stands_in_for_a_lost_daemon(tmp_path, sales):
    with serving(tmp_path, 2) as server, Sql(server.port) as sql, Adbc(server.flight) as db:
        create_sales(sql, sales)
        wait_for_daemons(sql, 2)
        with db.connection.cursor() as cursor:
            endpoints, _ = cursor.adbc_execute_partitions(ALL)
            server.daemons[0].kill()
            parts = []
            for endpoint in endpoints:
                cursor.adbc_read_partition(endpoint)
                parts.append(cursor.fetch_arrow_table())
        assert len(parts) == 2 and pairs(pa.concat_tables(parts)) == ALL_ROWS


def test_local_daemons_get_ports_of_their_own(start_daemon, sales):
    server = start_daemon("--daemons", "2", *FLIGHT, *hiveconf(SETTINGS))
    with Sql(server.port) as sql:
        create_sales(sql, sales)
        wait_for_daemons(sql, 2)
    calls = Calls(server.read_flight_url(), headers=DIVIDING)
    info = calls.query(ALL)
    assert [len(endpoint.locations) for endpoint in info.endpoints] == [2, 2]
    assert pairs(calls.read(info)) == ALL_ROWS
    calls.query(ALL)
    assert server.stop() == 0


@pytest.mark.parametrize("daemons", [0, 2])
def test_passwords_tls_and_access_rules(tmp_path, sales, daemons):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    succeeded(run("openssl", *request.split(), "-keyout", key, "-out", certificate))

    def passwd(*words, **options):
        succeeded(llap("passwd", "--data-dir", tmp_path / "data", *words, **options))

    for user in ["root", "ann", "bob"]:
        passwd("set", user, input=f"{user}-secret\n")
    settings = [
        "hive.server2.authentication=PASSWORD",
        "hive.users.in.admin.role=root",
        "hive.server2.use.SSL=true",
        f"llap.tls.certificate.file={certificate}",
        f"llap.tls.key.file={key}",
        "hadoop.proxyuser.bob.hosts=localhost",
        "hadoop.proxyuser.bob.users=ann",
    ]
    with serving(tmp_path, daemons, *settings) as server, contextlib.ExitStack() as stack:
        trust = {"adbc.flight.sql.client_option.tls_root_certs": certificate.read_text()}

        def connect(user, **options):
            return stack.enter_context(Adbc(server.flight, user, **trust, **options))

        root, ann, bob = map(connect, ["root", "ann", "bob"])
        root("SET ROLE ADMIN")
        create_sales(root, sales)
        if daemons:
            wait_for_daemons(root, daemons)
        root("GRANT SELECT ON sales TO USER ann")
        root("CREATE ROW FILTER few ON sales TO USER ann USING (item < 500)")
        root("CREATE COLUMN MASK hidden ON sales (tag) TO USER ann USING ('x')")
        query, seen = "SELECT item, tag FROM sales", [(item, "x") for item in range(500) for _ in range(DAYS)]
        assert pairs(ann.table(query)) == seen
        assert connect("bob", headers={"hive.server2.proxy.user": "ann"})("SELECT current_user()") == [
            ("ann",)
        ]
        for attempt, complaint in [
            (lambda: bob(query), "does not have SELECT"),
            (lambda: bob.connection.adbc_get_table_schema("sales"), "NOT_FOUND"),
            (lambda: ann.ingest("sales", pa.table({"item": [1]}), "append"), "does not have INSERT"),
            (lambda: ann.ingest("sales", pa.table({"item": [1]}), "replace"), "does not have DROP"),
            (lambda: connect("cy"), "Error validating the login"),
            (lambda: connect(None)("SELECT 1"), "UNAUTHENTICATED"),
            (
                lambda: connect("ann", headers={"hive.server2.proxy.user": "root"})("SELECT 1"),
                "proxy privilege",
            ),
        ]:
            with pytest.raises(Error, match=complaint):
                attempt()
        assert ann.connection.adbc_get_table_schema("sales").names == ["item", "kind", "tag", "day"]
        root("GRANT CREATE ON DATABASE default TO USER bob")
        for table in [pa.table({"n": [1]}), pa.table({"n": [2]}), pa.table({"s": ["a"]})]:
            assert bob.ingest("bobs", table, "replace") == 1

        owner, again, other = (
            Calls(server.flight, user, tls_root_certs=certificate.read_bytes())
            for user in ["ann", "ann", "bob"]
        )
        info = owner.query(query)
        assert len(info.endpoints) > 1 and all(bool(it.locations) == bool(daemons) for it in info.endpoints)
        for is_direct in [True, False]:
            with pytest.raises(flight.FlightUnauthorizedError, match="did not give the ticket to this user"):
                other.open(info.endpoints[0], is_direct).read_all()
        with pytest.raises(flight.FlightUnauthorizedError):
            other.cancel(info)
        other.token = None
        with pytest.raises((flight.FlightUnauthorizedError, flight.FlightUnauthenticatedError)):
            other.read(info)
        assert pairs(again.read(info)) == seen
        passwd("remove", "ann")
        with pytest.raises(flight.FlightUnauthenticatedError):
            owner.query("SELECT 1")

    events = [json.loads(line) for line in (tmp_path / "data/audit.jsonl").read_text().splitlines()]
    assert [(it["user"], it["outcome"]) for it in events if it["statement"] == query] == [
        ("ann", "allowed"),
        ("bob", "denied"),
        ("ann", "allowed"),
    ]
