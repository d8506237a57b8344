"""HiveServer2's HTTP transport, with Beeline, PyHive, impyla and the shell."""

import base64
import http.client
import signal
import subprocess
import time

import pytest
from impala import dbapi
from TCLIService import TCLIService, ttypes
from thrift.protocol.TBinaryProtocol import TBinaryProtocol
from thrift.transport.TTransport import TMemoryBuffer

from bench.daemon import hiveconf
from bench.peers import PEER
from support import BINARY, Sql, llap, logins, require, succeeded, wait_until

WHO = "SELECT current_user()"
HTTP = ["hive.server2.transport.mode=http", "hive.server2.thrift.http.port=0"]
PASSWORDS = "hive.server2.authentication=PASSWORD"
COOKIE = "hive.server2.thrift.http.cookie"
OPEN = ttypes.TOpenSessionReq(client_protocol=ttypes.TProtocolVersion.HIVE_CLI_SERVICE_PROTOCOL_V6)


def basic(user, password=None):
    pair = f"{user}:{password or f'{user}-secret'}"
    return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


def post(daemon, body, headers, path="/cliservice", method="POST"):
    connection = http.client.HTTPConnection("localhost", daemon.port)
    connection.request(method, path, body, headers)
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def encode(method, request):
    buffer = TMemoryBuffer()
    getattr(TCLIService.Client(TBinaryProtocol(buffer)), f"send_{method}")(request)
    return buffer.getvalue()


def call(daemon, method, request, headers, path="/cliservice"):
    """Each on a connection of its own."""
    response = post(daemon, encode(method, request), headers, path)
    assert response.status == 200, response.body
    return getattr(TCLIService.Client(TBinaryProtocol(TMemoryBuffer(response.body))), f"recv_{method}")()


def url(daemon):
    return f"{daemon.url};transportMode=http;httpPath=cliservice"


@pytest.fixture
def guarded(start_daemon, tmp_path):
    for user in ["ann", "bob"]:
        succeeded(llap("passwd", "--data-dir", tmp_path / "data", "set", user, input=f"{user}-secret\n"))
    return lambda *settings: start_daemon(*hiveconf([*HTTP, PASSWORDS, *settings]))


def test_clients_without_authentication(start_daemon):
    daemon = start_daemon(*hiveconf(HTTP))
    many = "SELECT explode(split(repeat('x,', 30000), ','))"
    with Sql(daemon.port, scheme="http", auth="NONE") as sql:
        assert sql.value(WHO) == "hive"
        assert len(sql(many)) == 30001
    options = {"use_http_transport": True, "http_path": "cliservice", "user": "cy", "password": "x"}
    with dbapi.connect("localhost", daemon.port, auth_mechanism="PLAIN", **options) as connection:
        cursor = connection.cursor()
        cursor.execute(WHO)
        assert cursor.fetchall() == [("cy",)]
        cursor.close()
    assert "dee" in succeeded(llap("sql", "-u", url(daemon), "-n", "dee", "-e", WHO))
    assert "dee" in succeeded(llap("sql", "--data-dir", daemon.data_dir, "-n", "dee", "-e", WHO))
    assert llap("sql", "-u", daemon.url, "-e", WHO, timeout=60).returncode == 2


def test_bad_requests_and_web_pages_are_refused(start_daemon):
    daemon = start_daemon(*hiveconf([*HTTP, "hive.server2.thrift.http.path=/a/b/"]))
    body = encode("OpenSession", OPEN)
    paths = ["/a/b", "/a/b/", "/a/bc", "/cliservice", "/a/b?doAs=x&doas=y"]
    assert [post(daemon, body, {}, path).status for path in paths] == [200, 200, 404, 404, 400]
    assert post(daemon, body, {"Origin": "http://other.test"}, "/a/b").status == 403
    assert post(daemon, None, {}, "/a/b", "GET").status == 405
    assert {post(daemon, body[:end], {}, "/a/b").status for end in range(len(body))} == {400}


def test_sessions_are_limited_and_expire(start_daemon):
    limits = ["thrift.max.worker.threads=8", "idle.session.timeout=2s", "session.check.interval=100ms"]
    daemon = start_daemon(*hiveconf([*HTTP, *(f"hive.server2.{limit}" for limit in limits)]))

    def is_refused():
        return b"Too many sessions" in post(daemon, encode("OpenSession", OPEN), {}).body

    assert not any(is_refused() for _ in range(8))
    assert any(is_refused() for _ in range(1000))
    wait_until(lambda: not is_refused())


def test_a_handle_is_useless_to_another_user(guarded):
    daemon = guarded("hadoop.proxyuser.bob.hosts=*", "hadoop.proxyuser.bob.users=cy,dee")
    owners = [(basic("ann"), "/cliservice", "ann"), (basic("bob"), "/cliservice?doAs=cy", "cy")]
    stranger = (basic("bob"), "/cliservice?doAs=dee")
    for *owner, user in owners:
        execute = ttypes.TExecuteStatementReq(call(daemon, "OpenSession", OPEN, *owner).sessionHandle, WHO)
        assert (
            call(daemon, "ExecuteStatement", execute, *stranger).status.errorMessage
            == "Invalid SessionHandle"
        )
        operation = call(daemon, "ExecuteStatement", execute, *owner).operationHandle
        fetch = ttypes.TFetchResultsReq(operation, 0, 10)
        for other in [stranger, (basic("bob" if user == "ann" else "ann"),)]:
            assert (
                call(daemon, "FetchResults", fetch, *other).status.errorMessage == "Invalid OperationHandle"
            )
        assert call(daemon, "FetchResults", fetch, *owner).results.columns[0].stringVal.values == [user]
    refused = call(daemon, "OpenSession", OPEN, basic("ann"), "/cliservice?doAs=cy")
    assert "proxy privilege" in refused.status.errorMessage
    another = ttypes.TOpenSessionReq(OPEN.client_protocol, configuration={"hive.server2.proxy.user": "cy"})
    assert "different users" in call(daemon, "OpenSession", another, *stranger).status.errorMessage


def test_a_cookie_stands_for_a_password_until_that_changes(guarded):
    daemon, body = guarded(f"{COOKIE}.max.age=1h", f"{COOKIE}.domain=localhost"), encode("OpenSession", OPEN)
    assert post(daemon, body, {}).getheader("WWW-Authenticate").startswith("Basic")
    assert post(daemon, body + bytes(5 << 20), basic("ann", "wrong")).status == 401
    cookie, *attributes = post(daemon, body, basic("ann")).getheader("Set-Cookie").split("; ")
    assert cookie.startswith("hive.server2.auth=")
    assert attributes == ["Max-Age=3600", "SameSite=Strict", "domain=localhost", "path=/", "HttpOnly"]

    def user(headers):
        execute = ttypes.TExecuteStatementReq(call(daemon, "OpenSession", OPEN, headers).sessionHandle, WHO)
        fetch = ttypes.TFetchResultsReq(
            call(daemon, "ExecuteStatement", execute, headers).operationHandle, 0, 1
        )
        return call(daemon, "FetchResults", fetch, headers).results.columns[0].stringVal.values[0]

    assert user({"Cookie": cookie}) == "ann"
    assert logins(daemon) == [("ann", "denied"), ("ann", "allowed")]
    assert user({"Cookie": cookie, **basic("bob")}) == "bob"
    assert post(daemon, body, {"Cookie": cookie.replace(".YW5u.", ".Ym9i.")}).status == 401
    for changed, status in [("bob", 200), ("ann", 401)]:
        succeeded(llap("passwd", "--data-dir", daemon.data_dir, "set", changed, input="new\n"))
        assert post(daemon, body, {"Cookie": cookie}).status == status


def test_cookies_can_be_turned_off(guarded):
    response = post(guarded(f"{COOKIE}.auth.enabled=false"), encode("OpenSession", OPEN), basic("ann"))
    assert (response.status, response.getheader("Set-Cookie")) == (200, None)


@pytest.mark.parametrize("client", ["llap", "beeline"])
def test_a_client_logs_in_again_when_its_cookie_is_void(guarded, client):
    require("java", "mvn")
    daemon = guarded(f"{COOKIE}.max.age=1s")
    arguments = ["-u", url(daemon), "-n", "ann", "-p", "ann-secret"]
    command = [BINARY, "sql"] if client == "llap" else [PEER, "beeline"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, *arguments], **pipes) as shell:
        wait_until(lambda: logins(daemon), seconds=300)
        time.sleep(2)
        assert "ann" in shell.communicate(f"{WHO};\n")[0]
    assert len(logins(daemon)) > 1


def test_a_result_can_be_fetched_while_the_daemon_drains(start_daemon):
    daemon = start_daemon(*hiveconf(HTTP))
    execute = ttypes.TExecuteStatementReq(call(daemon, "OpenSession", OPEN, {}).sessionHandle, "SELECT 'x'")
    fetch = ttypes.TFetchResultsReq(call(daemon, "ExecuteStatement", execute, {}).operationHandle, 0, 1)
    daemon.process.send_signal(signal.SIGTERM)
    assert call(daemon, "FetchResults", fetch, {}).results.columns[0].stringVal.values == ["x"]
    assert daemon.process.wait(60) == 0
