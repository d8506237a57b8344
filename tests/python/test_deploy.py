"""Clusters and clients that meet in a real ZooKeeper, `llap status`, and the local cluster."""

import contextlib
import json
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from pyhive import hive

from bench.cluster import Cluster, Member
from bench.daemon import hiveconf
from bench.peers import PEER
from support import BINARY, Sql, free_ports, llap, require, run, succeeded, wait_until

JARS = ["zookeeper", "zookeeper-jute", "slf4j-api", "metrics-core", "snappy-java", "commons-io"]
MEMORY = ["--memory", "300m"]
STAGED = ["hive.exec.mode.local.auto=false", "hive.llap.execution.mode=only"]


class ZooKeeper:
    """Debian's server, on a loopback port."""

    def __init__(self, directory):
        self.directory, self.port, self.starts = directory, free_ports(1), 0
        self.settings = [
            f"hive.zookeeper.quorum=127.0.0.1:{self.port}",
            "hive.zookeeper.session.timeout=4000",
        ]

    def start(self, is_emptied=False):
        self.starts += is_emptied
        configuration = self.directory / "zoo.cfg"
        configuration.write_text(
            f"dataDir={self.directory}/{self.starts}\nclientPort={self.port}\nclientPortAddress=127.0.0.1\n"
            "tickTime=500\nadmin.enableServer=false\nforceSync=no\n"
        )
        path = ":".join(f"/usr/share/java/{name}.jar" for name in JARS)
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        self.process = subprocess.Popen(["java", "-XX:TieredStopAtLevel=1", "-cp", path, main, configuration])
        wait_until(self.serves)

    def serves(self):
        assert self.process.poll() is None
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self.port), 1) as connection,
        ):
            connection.sendall(b"srvr")
            return b"version" in connection.recv(100)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def url(self, namespace):
        return f"jdbc:hive2://127.0.0.1:{self.port}/;serviceDiscoveryMode=zooKeeper;zooKeeperNamespace={namespace}"

    def status(self, *arguments):
        return llap("status", "--data-dir", self.directory, *hiveconf(self.settings), *arguments)

    def slots(self):
        status = json.loads(self.status("-n", "local", "-f", "0").stdout or "{}")
        return {daemon["slot"]: daemon["rpcPort"] for daemon in status.get("runningInstances", [])}


@pytest.fixture(scope="module")
def zookeeper(tmp_path_factory):
    require("java")
    if not Path("/usr/share/java/zookeeper.jar").exists():
        require("libzookeeper-java")
    server = ZooKeeper(tmp_path_factory.mktemp("zookeeper"))
    server.start()
    yield server
    server.stop()


def sum_on_daemons(sql):
    """It fails unless a daemon runs it."""
    sql("CREATE TABLE IF NOT EXISTS numbers AS SELECT explode(array(1, 2, 3)) AS n")
    sql("SET hive.auto.convert.join.noconditionaltask.size=0")
    sql("SET hive.query.results.cache.enabled=false")
    return sql.value("SELECT sum(n) FROM numbers")


def test_daemons_keep_their_slots(zookeeper, tmp_path, start_daemon):
    settings = [*zookeeper.settings, "hive.llap.daemon.service.hosts=@local"]
    with Cluster(BINARY, tmp_path, settings) as cluster:
        first, second = cluster.add_daemon(MEMORY), cluster.add_daemon(MEMORY)
        assert zookeeper.slots() == {0: first.port, 1: second.port}
        own = [f"llap.cluster.secret.file={tmp_path / 'secret'}", STAGED[0]]
        coordinator = start_daemon(
            "--role", "coordinator", "--name", "local", *hiveconf(settings + own), *MEMORY
        )

        second.kill()
        second.port = 0
        second.start()
        slots = {0: first.port, 1: second.port}
        assert zookeeper.slots() == slots

        first.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: zookeeper.slots() == {1: second.port})
        status = json.loads(succeeded(zookeeper.status("-n", "local", "-w", "--instances", "2", "-r", "0.5")))
        assert (status["state"], status["runningThresholdAchieved"]) == ("RUNNING_PARTIAL", True)
        first.process.send_signal(signal.SIGCONT)
        wait_until(lambda: zookeeper.slots() == slots)

        with Sql(coordinator.port) as sql:
            sql(f"SET {STAGED[1]}")
            with pytest.raises(hive.OperationalError, match="when the daemon starts"):
                sql("SET hive.llap.daemon.service.hosts=@other")
            for is_emptied in (False, True):
                zookeeper.stop()
                assert sum_on_daemons(sql) == 6
                zookeeper.start(is_emptied)
                wait_until(lambda: zookeeper.slots() == slots)
            assert sum_on_daemons(sql) == 6
        wait_until(lambda: llap("sql", "-u", zookeeper.url("hiveserver2"), "-e", "SELECT 1").returncode == 0)


def test_a_session_picks_only_among_the_listed_services(zookeeper, tmp_path, start_daemon):
    def member(role, name, *own):
        (tmp_path / name).write_text(f"the secret of {name} alone")
        own = [f"hive.llap.daemon.service.hosts=@{name}", f"llap.cluster.secret.file={tmp_path / name}", *own]
        return ["--role", role, "--name", name, *MEMORY, *hiveconf(zookeeper.settings + own)]

    def start(role, name, directory):
        command = [BINARY, "serve", "--data-dir", tmp_path / directory, "--web-port", "0"]
        process = Member([*command, *member(role, name, f"llap.cluster.instance={role}-0")])
        members.callback(process.kill)
        return process

    def listed(name):
        status = json.loads(succeeded(zookeeper.status("-n", name)))
        return [(daemon["slot"], daemon["rpcPort"]) for daemon in status["runningInstances"]]

    with contextlib.ExitStack() as members:
        start("daemon", "etl", "first").kill()
        daemon, executor = start("daemon", "etl", "second"), start("executor", "etl", "third")
        assert listed("etl") == [(0, daemon.port)]
        # With so little memory, no local executor can start.
        own = [f"llap.cluster.other.services=etl={tmp_path / 'etl'}", "llap.cluster.short.lived.memory=1"]
        with Sql(start_daemon(*member("coordinator", "idle", *own, STAGED[0])).port) as sql:
            sql("SET llap.cluster.other.services=mine")
            for hosts in ("@mine", f"localhost:{daemon.port}", "@etl,localhost", "@ETL", ""):
                with pytest.raises(hive.OperationalError, match="expected @idle or @etl"):
                    sql(f"SET hive.llap.daemon.service.hosts={hosts}")
            sql(f"SET {STAGED[1]}")
            for back in ("SET hive.llap.daemon.service.hosts=@idle", "RESET hive.llap.daemon.service.hosts"):
                sql("SET hive.llap.daemon.service.hosts=@etl")
                assert sum_on_daemons(sql) == 6
                sql(back)
                with pytest.raises(hive.OperationalError, match="No daemon"):
                    sum_on_daemons(sql)

            sql("SET hive.llap.execution.mode=none")
            with pytest.raises(hive.OperationalError, match="short-lived executor"):
                sum_on_daemons(sql)
            sql("SET hive.llap.daemon.service.hosts=@etl")
            daemon.kill()
            assert sum_on_daemons(sql) == 6
            assert executor.process.poll() is None


@pytest.mark.parametrize("client", [[BINARY, "sql"], [PEER, "beeline"]], ids=["llap", "beeline"])
def test_clients_find_a_server(zookeeper, start_daemon, tmp_path, client):
    require("mvn")
    own = [
        "hive.server2.support.dynamic.service.discovery=true",
        f"hive.server2.zookeeper.namespace={tmp_path.name}",
    ]
    query = ["-u", zookeeper.url(tmp_path.name), "-e", "SELECT 4000 + 321"]
    start_daemon(*hiveconf(zookeeper.settings + own)).kill()
    server = start_daemon(*hiveconf(zookeeper.settings + own))
    assert "4321" in succeeded(run(*client, *query))
    assert server.stop() == 0
    assert "ZooKeeper" in llap("sql", *query).stderr


def test_status_has_the_exit_codes_of_llapstatus(zookeeper, tmp_path):
    assert json.loads(succeeded(zookeeper.status("-n", "none", "-f", "0")))["state"] == "APP_NOT_FOUND"
    for usage in ([], ["--bad"], ["-n", "a/b"], ["-n", "a", "-r", "2"], ["-n", "a", "-w"]):
        assert zookeeper.status(*usage).returncode == 10
    assert zookeeper.status("-n", "a", "-f", "0", "-o", tmp_path).returncode == 50
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        quorum = f"hive.zookeeper.quorum=127.0.0.1:{closed.getsockname()[1]}"
        assert zookeeper.status("-n", "a", "--hiveconf", quorum).returncode == 40


@pytest.mark.parametrize(
    ("answer", "code"),
    [("echo Connection refused", 20), ("echo '{ broken'", 31), (None, 30), ("echo Service a not found", 0)],
)
def test_status_tells_how_yarns_client_failed(zookeeper, tmp_path, monkeypatch, answer, code):
    for name in ("yarn", "hdfs"):
        (tmp_path / "bin").mkdir(exist_ok=True)
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{answer}\n")
        (tmp_path / "bin" / name).chmod(0o755 if answer else 0o644)
    monkeypatch.setenv("HADOOP_HOME", str(tmp_path))
    assert zookeeper.status("-n", "a", "-f", "0").returncode == code


def test_one_command_starts_three_daemons(start_daemon):
    coordinator = start_daemon("--daemons", "3", "--memory", "1200m", *hiveconf(STAGED))
    pid = coordinator.process.pid
    daemons = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    assert len(daemons) == 3
    assert (coordinator.data_dir / "cluster/secret").stat().st_mode & 0o777 == 0o600
    with Sql(coordinator.port) as sql:
        assert sum_on_daemons(sql) == 6
    assert coordinator.stop() == 0
    assert not any(Path(f"/proc/{daemon}").exists() for daemon in daemons)
