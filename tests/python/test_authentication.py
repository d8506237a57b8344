"""Passwords, LDAP, TLS and proxy users, with real clients and a real directory."""

import os
import socket
import subprocess

import pytest
from pyhive import hive
from thrift.transport.TTransport import TTransportException

from bench.daemon import hiveconf
from bench.peers import PEER
from realm import Realm
from support import free_ports, llap, logins, require, run, succeeded, wait_until

WHO = "SELECT current_user()"
PASSWORDS = "--hiveconf=hive.server2.authentication=PASSWORD"


def connect(daemon, user, password, **options):
    return hive.connect("localhost", daemon.port, username=user, password=password, auth="LDAP", **options)


def ask(connection, query=WHO):
    cursor = connection.cursor()
    cursor.execute(query)
    return cursor.fetchall()


def status(url, *options):
    return run("curl", "-s", "--noproxy", "*", "-o", os.devnull, "-w", "%{http_code}", *options, url).stdout


@pytest.fixture
def passwd(tmp_path):
    def passwd(*words, **options):
        return succeeded(llap("passwd", "--data-dir", tmp_path / "data", *words, **options))

    for user in ["ann", "bob"]:
        passwd("set", user, input=f"{user}-secret\n")
    return passwd


def test_passwords_handles_and_proxies(passwd, start_daemon):
    rules = [f"--hiveconf=hadoop.proxyuser.bob.{rule}" for rule in ["hosts=127.0.0.0/8", "users=cy"]]
    daemon = start_daemon(PASSWORDS, *rules)
    ann, bob = connect(daemon, "ann", "ann-secret"), connect(daemon, "bob", "bob-secret")
    bob._sessionHandle = ann.sessionHandle
    with pytest.raises(hive.OperationalError, match="Invalid SessionHandle"):
        ask(bob)
    assert ask(ann) == [("ann",)]
    assert ask(connect(daemon, "bob", "bob-secret", configuration={"hive.server2.proxy.user": "cy"})) == [
        ("cy",)
    ]
    for real, user in [("bob", "ann"), ("ann", "cy")]:
        with pytest.raises(hive.OperationalError, match="proxy privilege"):
            connect(daemon, real, f"{real}-secret", configuration={"hive.server2.proxy.user": user})
    passwd("remove", "bob")
    assert passwd("list") == "ann\n"
    for user in ["ann", "bob"]:
        with pytest.raises(TTransportException, match="Error validating the login"):
            connect(daemon, user, "bob-secret")
    assert "needs a password" in llap("sql", "-u", f"{daemon.url};auth=noSasl", "-e", WHO).stderr
    # A refused proxy has logged in first.
    proxies = [("bob", "allowed"), ("bob", "denied"), ("ann", "allowed"), ("ann", "denied")]
    assert logins(daemon)[3:] == [*proxies, ("ann", "denied"), ("bob", "denied")]
    assert "secret" not in (daemon.data_dir / "audit.jsonl").read_text()


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    """A certificate for localhost, and its key."""
    require("openssl", "curl")
    directory = tmp_path_factory.mktemp("tls")
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    leaf = ["-addext", "basicConstraints=CA:FALSE"]
    succeeded(run("openssl", *request.split(), *leaf, "-keyout", key, "-out", certificate))
    return certificate, key


@pytest.fixture
def secure(passwd, start_daemon, identity):
    (certificate, key), port = identity, free_ports(1)
    settings = [
        "hive.server2.use.SSL=true",
        f"llap.tls.certificate.file={certificate}",
        f"llap.tls.key.file={key}",
        "hive.server2.transport.mode=all",
        f"hive.server2.thrift.http.port={port}",
        "hadoop.proxyuser.ann.hosts=localhost",
        "hadoop.proxyuser.ann.users=cyril",
    ]
    daemon = start_daemon(PASSWORDS, *hiveconf(settings))
    daemon.http_url = f"jdbc:hive2://localhost:{port}/default;transportMode=http;httpPath=cliservice"
    return daemon, certificate


def test_tls_on_every_port(secure):
    daemon, certificate = secure
    login = ["-n", "ann", "-p", "ann-secret", "-e", WHO]
    for url in [daemon.url, daemon.http_url]:
        assert "ann" in succeeded(llap("sql", "-u", f"{url};ssl=true;sslTrustStore={certificate}", *login))
        assert "certificate" in llap("sql", "-u", f"{url};ssl=true", *login).stderr
        assert llap("sql", "-u", url, *login).returncode == 2
    page = [f"https://localhost:{daemon.web_port}/status", "--cacert", certificate]
    attempts = [[], ["-u", "ann:wrong"], ["-u", "ann:ann-secret"]]
    assert [status(*page, *login) for login in attempts] == ["401", "401", "200"]
    assert "; Secure" in run("curl", "-si", "--noproxy", "*", *page, *attempts[-1]).stdout


@pytest.mark.parametrize("transport", ["url", "http_url"])
def test_beeline_acts_for_a_user_over_tls(secure, tmp_path, transport):
    require("java", "mvn", "keytool")
    (daemon, certificate), store = secure, tmp_path / "trust.jks"
    options = ["-storetype", "JKS", "-keystore", store, "-storepass", "public"]
    succeeded(run("keytool", "-importcert", "-noprompt", "-file", certificate, *options))
    url = f"{getattr(daemon, transport)};ssl=true;sslTrustStore={store};trustStorePassword=public"
    login = ["-u", f"{url};hive.server2.proxy.user=cyril", "-n", "ann", "-p", "ann-secret"]
    assert "cyril" in succeeded(run(PEER, "beeline", *login, "-e", WHO))


def test_every_port_listens_beyond_loopback_only_when_told(passwd, start_daemon):
    require("hostname", "curl")
    address = next((it for it in run("hostname", "-I").stdout.split() if "." in it), None)
    if not address:
        pytest.skip("this machine has only loopback")
    port = free_ports(1)
    both = hiveconf(["hive.server2.transport.mode=all", f"hive.server2.thrift.http.port={port}"])
    with start_daemon(PASSWORDS, *both) as daemon:
        for own_port in [daemon.port, daemon.web_port, port]:
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection((address, own_port), 10)
    daemon = start_daemon(PASSWORDS, *both, f"--hiveconf=hive.server2.thrift.bind.host={address}")
    for url in [
        f"jdbc:hive2://{address}:{daemon.port}/",
        f"jdbc:hive2://{address}:{port}/;transportMode=http",
    ]:
        assert "ann" in succeeded(llap("sql", "-u", url, "-n", "ann", "-p", "ann-secret", "-e", WHO))
        assert "Error validating the login" in llap("sql", "-u", url, "-n", "ann", "-e", WHO).stderr
    page = f"http://{address}:{daemon.web_port}/status"
    assert [status(page), status(page, "-u", "ann:ann-secret")] == ["401", "200"]
    assert f'"address":"{address}"' in (daemon.data_dir / "audit.jsonl").read_text()


def test_the_web_port_refuses_other_hosts_and_origins(start_daemon):
    require("curl")
    page = f"http://localhost:{start_daemon().web_port}/status"
    headers = ["Accept: */*", "Host: other.test", "Origin: http://other.test", "Sec-Fetch-Site: cross-site"]
    assert [status(page, "-H", header) for header in headers] == ["200", "403", "403", "403"]


@pytest.mark.parametrize(
    "setting", ["thrift.bind.host=0.0.0.0", "authentication=KERBEROS", "authentication=PAM", "use.SSL=true"]
)
def test_what_is_unsafe_or_missing_stops_the_start(setting, tmp_path):
    refused = llap(
        "serve", "--data-dir", tmp_path, "--port=0", f"--hiveconf=hive.server2.{setting}", timeout=60
    )
    assert refused.returncode == 2
    assert setting.split("=")[0] in refused.stderr


@pytest.fixture
def directory(tmp_path, identity):
    """Its URLs, without TLS and with it."""
    require("slapd", "slapadd")
    schema = os.environ.get("LLAP_LDAP_SCHEMA", "/etc/ldap/schema/core.schema")
    conf = tmp_path / "slapd.conf"
    conf.write_text(
        f"include {schema}\nallow bind_anon_dn\nTLSCertificateFile {identity[0]}\n"
        f"TLSCertificateKeyFile {identity[1]}\ndatabase ldif\nsuffix o=t\ndirectory {tmp_path}\n"
    )
    person = "dn: cn={0},o=t\nobjectClass: person\ncn: {0}\nsn: x\nuserPassword: {0}-secret\n\n".format
    group = "dn: cn=sales,o=t\nobjectClass: groupOfNames\ncn: sales\nmember: cn=ann,o=t\n"
    entries = "dn: o=t\nobjectClass: organization\no: t\n\n" + person("ann") + person("bob") + group
    succeeded(run("slapadd", "-f", conf, input=entries))
    port = free_ports(2)
    urls = f"ldap://127.0.0.1:{port}", f"ldaps://127.0.0.1:{port + 1}"

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port + 1)) == 0

    with subprocess.Popen(["slapd", "-d", "0", "-f", conf, "-h", " ".join(urls)]) as slapd:
        try:
            wait_until(listens)
            yield urls
        finally:
            slapd.terminate()


def ldap_settings(url, *others):
    settings = [
        f".ldap.{it}" for it in [f"url={url}", "baseDN=o=t", "guidKey=cn", "groupFilter=sales", *others]
    ]
    return [f"--hiveconf=hive.server2.authentication{it}" for it in ["=LDAP", *settings]]


def test_ldaps_checks_the_server_and_serves_beeline(directory, identity, start_daemon):
    require("java", "mvn")
    by_address, login = directory[1], ["-n", "ann", "-p", "ann-secret", "-e", WHO]
    by_name, trust = (
        by_address.replace("127.0.0.1", "localhost"),
        [f"--hiveconf=llap.ldap.ca.file={identity[0]}"],
    )
    for arguments in [ldap_settings(by_name), ldap_settings(by_address) + trust]:
        with start_daemon(*arguments) as daemon:
            assert "Error validating the login" in llap("sql", "-u", daemon.url, *login).stderr
    daemon = start_daemon(*ldap_settings(by_name), *trust)
    assert "ann" in succeeded(run(PEER, "beeline", "-u", daemon.url, *login))


def test_a_ticket_brings_the_users_ldap_groups(directory, start_daemon, tmp_path, monkeypatch):
    (tmp_path / "realm").mkdir()
    with Realm(tmp_path / "realm").running() as realm:
        for name, value in realm.environment.items():
            monkeypatch.setenv(name, value)
        own = [
            "hive.server2.authentication=KERBEROS,LDAP",
            "hive.users.in.admin.role=root",
            *realm.identity(),
        ]
        daemon = start_daemon(
            *ldap_settings(directory[0], "binddn=cn=bob,o=t", "bindpw=bob-secret"), *hiveconf(own)
        )

        def as_user(user, sql):
            return llap(
                "sql", "-u", f"{daemon.url};principal=hive/localhost", "-e", sql, env=realm.kinit(user)
            )

        succeeded(as_user("bob", "CREATE TABLE t AS SELECT 'row' AS c; GRANT SELECT ON t TO GROUP sales"))
        assert "row" in succeeded(as_user("ann", "SELECT c FROM t"))
        assert "Error validating the login" in as_user("cy", "SELECT 1").stderr


@pytest.mark.parametrize("searcher", [[], ["binddn=cn=bob,o=t", "bindpw=bob-secret"]])
def test_ldap(directory, start_daemon, searcher):
    daemon = start_daemon(*ldap_settings(directory[0], *searcher))
    ann = connect(daemon, "ANN", "ann-secret")
    assert ask(ann) == [("ann",)]
    assert "bob-secret" not in str(ask(ann, "SET -v"))
    for user, password in [("ann", ""), ("ann", "x"), ("a*", "ann-secret"), ("bob", "bob-secret")]:
        refused = llap("sql", "-u", daemon.url, "-n", user, "-p", password, "-e", WHO)
        assert "Error validating the login" in refused.stderr
