"""Kerberos against a real KDC: clients of both transports, and the metastore, HDFS and ZooKeeper."""

import contextlib
import os
import time

import pytest
from pyhive import hive

from bench.cluster import Cluster
from bench.daemon import hiveconf
from bench.peers import PEER, run_peer
from bench.proxy import Fault, Proxy
from realm import NAME, Realm
from support import BINARY, Sql, free_ports, llap, logins, require, run, start_peer, succeeded, wait_until
from test_deploy import MEMORY, STAGED, ZooKeeper, sum_on_daemons

WHO = "SELECT current_user()"
PRINCIPAL = f";principal=hive/_HOST@{NAME}"
KERBEROS = "hive.server2.authentication=KERBEROS"
HADOOP = "hadoop.security.authentication=kerberos"
BARE = ["--outputformat=tsv2", "--showHeader=false", "--silent=true"]
CLIENTS = {"llap": [BINARY, "sql"], "beeline": [PEER, "beeline"]}
LIFETIME_SECONDS = 4
SHORT_LIVED = ["-maxlife", f"{LIFETIME_SECONDS}s"]


@pytest.fixture(scope="module")
def realm(tmp_path_factory):
    with Realm(tmp_path_factory.mktemp("realm")).running() as realm, pytest.MonkeyPatch.context() as patch:
        for name, value in realm.environment.items():
            patch.setenv(name, value)
        yield realm


@pytest.fixture
def serve(realm, start_daemon):
    """Starts a daemon that takes Kerberos on both transports."""

    def serve(*settings):
        port = free_ports(1)
        own = [KERBEROS, "hive.server2.transport.mode=all", f"hive.server2.thrift.http.port={port}"]
        daemon = start_daemon(*hiveconf([*realm.identity(), *own, *settings]))
        daemon.http_port = port
        daemon.http_url = f"jdbc:hive2://localhost:{port}/default;transportMode=http;httpPath=cliservice"
        return daemon

    return serve


def ask(url, tickets, *arguments, client="llap", query=WHO):
    if client == "beeline":
        require("java", "mvn")
    return run(*CLIENTS[client], "-u", url, *BARE, *arguments, "-e", query, env=tickets)


def answer(*arguments, **options):
    return succeeded(ask(*arguments, **options)).strip()


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("quality", ["auth", "auth-int", "auth-conf"])
def test_each_protection_carries_large_messages(realm, serve, quality, client):
    daemon = serve(f"hive.server2.thrift.sasl.qop={quality}")
    # Both the statement and its result are larger than the frames that Java takes.
    query = f"SELECT concat(current_user(), repeat('{'secret' * 12_000}', 3))"
    with Proxy(daemon.port) as proxy:
        url = f"jdbc:hive2://localhost:{proxy.port}/default{PRINCIPAL};saslQop={quality}"
        assert answer(url, realm.kinit("ann"), client=client, query=query) == "ann" + "secret" * 36_000
        assert any(b"FetchResults" in call.head for call in proxy.calls) == (quality != "auth-conf")


@pytest.mark.parametrize("client", CLIENTS)
def test_negotiate_over_http_and_a_proxy_user(realm, serve, client):
    daemon = serve("hadoop.proxyuser.hue.hosts=localhost", "hadoop.proxyuser.hue.users=cy")
    url = f"{daemon.http_url}{PRINCIPAL};hive.server2.proxy.user=cy"
    assert answer(url, realm.kinit("hue/gateway"), client=client) == "cy"
    assert logins(daemon) == [("hue", "allowed")]


def test_whoever_has_no_fitting_ticket_is_refused(realm, serve):
    rules = "RULE:[2:$1;$2](.*;admin)s/;admin/_admin//L RULE:[1:$1](ann)"
    daemon, ann = serve(f"hadoop.security.auth_to_local={rules}"), realm.kinit("ann")
    realm.keytab("other/localhost")
    for url in [daemon.url, daemon.http_url]:
        assert answer(url + PRINCIPAL, realm.kinit("Bob/admin")) == "bob_admin"
        assert "No Kerberos credentials" in ask(url + PRINCIPAL, os.environ).stderr
        assert "needs a Kerberos ticket" in ask(url, ann).stderr
        assert "Error validating the login" in ask(url + PRINCIPAL, realm.kinit("bob")).stderr
        assert "Error validating the login" in ask(f"{url};principal=other/localhost", ann).stderr
    assert logins(daemon) == [("bob_admin", "allowed"), (f"bob@{NAME}", "denied"), ("", "denied")] * 2
    assert "needs a Kerberos ticket" in ask(f"{daemon.url};auth=noSasl", ann).stderr
    assert "offers only the protection auth" in ask(f"{daemon.url}{PRINCIPAL};saslQop=auth-int", ann).stderr
    assert "saslQop needs" in ask(f"{daemon.http_url}{PRINCIPAL};saslQop=auth-conf", ann).stderr
    assert "proxy privilege" in ask(f"{daemon.url}{PRINCIPAL};hive.server2.proxy.user=cy", ann).stderr
    assert answer(f"{daemon.http_url}{PRINCIPAL};cookieAuth=false", ann) == "ann"


def test_passwords_beside_tickets_and_a_new_key(realm, serve, tmp_path):
    succeeded(llap("passwd", "--data-dir", tmp_path / "data", "set", "bob", input="secret\n"))
    daemon = serve(f"{KERBEROS},PASSWORD")
    realm.roll_key("hive/localhost")
    for url in [daemon.url, daemon.http_url]:
        assert answer(url + PRINCIPAL, realm.kinit("ann")) == "ann"
        assert answer(url, os.environ, "-n", "bob", "-p", "secret") == "bob"


def test_curl_negotiates_with_the_web_port(realm, serve):
    require("curl")
    spnego = [f"principal=HTTP/_HOST@{NAME}", f"keytab={realm.keytab('HTTP/localhost')}"]
    daemon = serve(*(f"hive.server2.authentication.spnego.{setting}" for setting in spnego))
    curl = ["curl", "-s", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", "--negotiate", "-u", ":"]
    page = f"http://localhost:{daemon.web_port}/status"
    assert [run(*curl, page, env=env).stdout for env in [os.environ, realm.kinit("ann")]] == ["401", "200"]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("hive.server2.authentication.kerberos.principal=nobody/_HOST", "nobody/localhost"),
        ("hive.server2.authentication.kerberos.keytab=/missing", "/missing"),
        ("hive.server2.authentication.kerberos.keytab=", "must be set together"),
        ("hadoop.security.auth_to_local=RULE:[1:$1]s/(?!a)//", "auth_to_local has a rule"),
        ("hadoop.security.auth_to_local.mechanism=MIT", "mechanism is not supported"),
    ],
)
def test_what_cannot_be_honoured_stops_the_start(realm, tmp_path, setting, cause):
    settings = hiveconf([KERBEROS, *realm.identity(), setting])
    refused = llap("serve", "--data-dir", tmp_path, "--port=0", "--web-port=0", *settings, timeout=60)
    assert refused.returncode == 2
    assert cause in refused.stderr


def test_the_binary_does_not_link_gssapi():
    require("ldd")
    assert "krb5" not in succeeded(run("ldd", BINARY))


@pytest.fixture
def zookeeper(realm, tmp_path, monkeypatch):
    require("java")
    jaas = tmp_path / "jaas.conf"
    jaas.write_text(
        "Server { com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true "
        f'keyTab="{realm.keytab("zookeeper/localhost")}" principal="zookeeper/localhost@{NAME}"; }};'
    )
    properties = [
        f"java.security.auth.login.config={jaas}",
        "zookeeper.authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
        "zookeeper.kerberos.removeHostFromPrincipal=true",
        "zookeeper.kerberos.removeRealmFromPrincipal=true",
    ]
    server = ZooKeeper(tmp_path)
    server.settings.append(f"hive.zookeeper.quorum=localhost:{server.port}")

    def start(start=server.start, **options):
        with monkeypatch.context() as patch:
            patch.setenv("JAVA_TOOL_OPTIONS", " -D".join([os.environ["JAVA_TOOL_OPTIONS"], *properties]))
            start(**options)

    server.start, server.properties = start, properties
    server.start()
    yield server
    server.stop()


def outlast_tickets():
    time.sleep(LIFETIME_SECONDS + 1)


@pytest.mark.parametrize(("mode", "client"), [("binary", "beeline"), ("http", "beeline"), ("http", "llap")])
def test_clients_learn_the_principal_from_zookeeper(realm, zookeeper, serve, mode, client):
    own = [f"hive.server2.transport.mode={mode}", "hive.server2.thrift.sasl.qop=auth-conf"]
    serve(HADOOP, *zookeeper.settings, "hive.server2.support.dynamic.service.discovery=true", *own)
    assert answer(zookeeper.url("hiveserver2"), realm.kinit("ann"), client=client) == "ann"


def test_only_we_change_our_nodes_in_zookeeper(realm, zookeeper, start_daemon, tmp_path):
    listed = [*zookeeper.settings, "hive.server2.support.dynamic.service.discovery=true"]
    # It leaves a directory that is open to all.
    start_daemon(*hiveconf(listed)).stop()
    start_daemon(*hiveconf([*listed, HADOOP, *realm.identity()]))
    others = [
        ([], "not authorized"),
        ([HADOOP, *realm.identity("other")], "not authorized"),
        ([HADOOP, *realm.identity(), "llap.zookeeper.server.principal=zookeeper/x"], f"zookeeper/x@{NAME}"),
    ]
    for settings, cause in others:
        arguments = [
            "--data-dir",
            tmp_path / "other",
            "--port=0",
            "--web-port=0",
            *hiveconf(listed + settings),
        ]
        assert cause in llap("serve", *arguments, timeout=60).stderr


def test_a_cluster_returns_to_zookeeper_with_new_tickets(realm, zookeeper, start_daemon, tmp_path):
    zookeeper.settings.append(HADOOP)
    own = ["hive.llap.daemon.service.principal=worker/localhost", "hive.llap.daemon.service.hosts=@local"]
    own.append(f"hive.llap.daemon.keytab.file={realm.keytab('worker/localhost', *SHORT_LIVED)}")
    settings = [*zookeeper.settings, *realm.identity(), *own]
    with Cluster(BINARY, tmp_path, settings) as cluster:
        daemon = cluster.add_daemon(MEMORY)
        assert zookeeper.slots() == {0: daemon.port}
        before = realm.logins("worker/localhost")
        outlast_tickets()
        zookeeper.stop()
        # From here on, `llap status` must log in too.
        zookeeper.properties.append("zookeeper.sessionRequireClientSASLAuth=true")
        zookeeper.settings += realm.identity()
        zookeeper.start(is_emptied=True)
        wait_until(lambda: zookeeper.slots() == {0: daemon.port})
        assert realm.logins("worker/localhost") > before > 0
        own = hiveconf([*settings, f"llap.cluster.secret.file={tmp_path / 'secret'}", *STAGED])
        with Sql(start_daemon("--role", "coordinator", "--name", "local", *own, *MEMORY).port) as sql:
            assert sum_on_daemons(sql) == 6


@contextlib.contextmanager
def secure_hdfs(realm, directory, shared):
    require("mvn", "micromamba")
    keytab, port = realm.keytab("hdfs/localhost"), free_ports(4)
    settings = [
        *(f"dfs.{node}.keytab.file={keytab}" for node in ["namenode", "datanode"]),
        f"dfs.datanode.kerberos.principal=hdfs/localhost@{NAME}",
        f"dfs.web.authentication.kerberos.principal=HTTP/localhost@{NAME}",
        f"dfs.web.authentication.kerberos.keytab={realm.keytab('HTTP/localhost')}",
        "dfs.block.access.token.enable=true",
        "ignore.secure.ports.for.testing=true",
        "hadoop.user.group.static.mapping.overrides=hive=supergroup;brief=supergroup",
    ]
    environment = realm.kinit("hdfs/localhost") | {"HDFS_PORT": str(port)}
    with run_peer("hdfs", directory, *shared, *settings, environment=environment):
        yield port


@pytest.mark.long
@pytest.mark.parametrize("protection", ["authentication", "privacy"])
def test_hdfs_outlasts_tickets_and_serves_daemons(realm, start_daemon, tmp_path, protection):
    shared = [HADOOP, f"hadoop.rpc.protection={protection}", f"dfs.data.transfer.protection={protection}"]
    shared.append(f"dfs.namenode.kerberos.principal=hdfs/localhost@{NAME}")
    with secure_hdfs(realm, tmp_path / "hdfs", shared) as port, Proxy(port) as proxy:
        warehouse = [f"hive.metastore.warehouse.dir=hdfs://localhost:{proxy.port}/warehouse"]
        uncached = ["hive.query.results.cache.enabled=false", "hive.compute.query.using.stats=false"]
        settings = [*shared, *realm.identity("brief", *SHORT_LIVED), *warehouse, *uncached]
        before = realm.logins("brief/localhost")
        with Cluster(BINARY, tmp_path / "cluster", settings) as cluster:
            cluster.add_daemon(MEMORY)
            with Sql(cluster.coordinator(tmp_path / "coordinator", MEMORY).port) as sql:
                sql("CREATE TABLE numbers (n int) STORED AS ORC")
                for round in range(1, 4):
                    sql(f"INSERT INTO numbers VALUES ({round})")
                    assert realm.logins("brief/localhost") > before
                    before = realm.logins("brief/localhost")
                    outlast_tickets()
                    # So the next call needs a new connection, and that a ticket.
                    proxy.fail(1, Fault.REFUSE)
                for setting in STAGED:
                    sql(f"SET {setting}")
                assert sum_on_daemons(sql) == 6
                assert proxy.has_failed
        with (
            Sql(start_daemon(*hiveconf(shared)).port) as sql,
            pytest.raises(hive.OperationalError, match="GSS"),
        ):
            sql(f"CREATE TABLE numbers (n int) LOCATION 'hdfs://localhost:{port}/numbers'")


@pytest.mark.long
@pytest.mark.parametrize("protection", ["authentication", "privacy"])
def test_the_metastore_outlasts_tickets(realm, start_daemon, tmp_path, protection):
    shared = [HADOOP, "hive.metastore.sasl.enabled=true", f"hadoop.rpc.protection={protection}"]
    own = [f"principal=hive/localhost@{NAME}", f"keytab.file={realm.keytab('hive/localhost')}"]
    own = [f"hive.metastore.kerberos.{setting}" for setting in own]
    with start_peer("metastore", tmp_path / "metastore", *shared, *own) as (_, port), Proxy(port) as proxy:
        shared += [f"hive.metastore.uris=thrift://localhost:{proxy.port}"]
        shared += [f"hive.metastore.kerberos.principal=hive/_HOST@{NAME}"]
        settings = [*shared, *realm.identity("brief", *SHORT_LIVED)]
        with Sql(start_daemon(*hiveconf(settings)).port) as sql:
            # Its definition is larger than a frame.
            columns = ", ".join(f"c{number} int COMMENT '{'x' * 200}'" for number in range(400))
            sql(f"CREATE EXTERNAL TABLE wide ({columns})")
            sql("CREATE TABLE numbers (n int) STORED AS ORC TBLPROPERTIES ('transactional'='true')")
            outlast_tickets()
            sql("INSERT INTO numbers VALUES (1), (2)")
            before = realm.logins("brief/localhost")
            proxy.fail(1, Fault.REFUSE)
            assert len(sql("DESCRIBE wide")) == 400
            assert realm.logins("brief/localhost") > before
            assert sql.value("SELECT sum(n) FROM numbers") == 3

        def shell(*settings, tickets=None):
            arguments = ["--data-dir", tmp_path / "shell", *hiveconf([*shared, *settings])]
            return llap("sql", *arguments, "-e", "SHOW TABLES", env=tickets)

        assert "No Kerberos credentials" in shell().stderr
        assert "wide" in succeeded(shell(tickets=realm.kinit("ann")))
        assert "offers only" in shell("hadoop.rpc.protection=integrity", tickets=realm.kinit("ann")).stderr


@pytest.mark.long
def test_the_shell_logs_in_to_real_hive(realm, tmp_path):
    port = free_ports(1)
    own = [KERBEROS, HADOOP, "hive.server2.transport.mode=all", f"hive.server2.thrift.http.port={port}"]
    own += ["hive.server2.thrift.sasl.qop=auth-conf", *realm.identity()]
    with start_peer("hive", tmp_path / "hive", *own) as (binary_port, _):
        query = "SELECT concat(logged_in_user(), repeat('x', 200000))"
        for address in [f"{binary_port}/default", f"{port}/default;transportMode=http"]:
            url = f"jdbc:hive2://localhost:{address}{PRINCIPAL}"
            wait_until(lambda url=url: "refused" not in ask(url, os.environ).stderr)
            assert answer(url, realm.kinit("ann"), query=query) == "ann" + "x" * 200_000
