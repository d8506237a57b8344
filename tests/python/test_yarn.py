"""Packages on a real YARN of two nodes, which share this host."""

import contextlib
import json
import os
import shutil
import signal
import time
import urllib.request
from pathlib import Path

import pytest

from bench.daemon import hiveconf
from bench.peers import PEER, run_peer
from support import Sql, free_ports, llap, require, run, succeeded, wait_until

pytestmark = [pytest.mark.long, pytest.mark.hive]

# A replaced daemon must get its slot while ZooKeeper still lists the dead one.
SESSION = "hive.zookeeper.session.timeout=40s"
STAGED = [
    "hive.auto.convert.join.noconditionaltask.size=0",
    "hive.exec.mode.local.auto=false",
    "hive.query.results.cache.enabled=false",
]


class Yarn:
    def __init__(self, directory):
        self.directory, self.port = directory, free_ports(10)
        zookeeper_port, hdfs_port = self.port + 6, self.port + 7
        self.quorum = f"hive.zookeeper.quorum=localhost:{zookeeper_port}"
        self.environment = {
            **os.environ,
            "PATH": f"{PEER.parent / 'bin'}:{os.environ['PATH']}",
            "HADOOP_CONF_DIR": str(directory / "peer/conf"),
            "YARN_PORT": str(self.port),
            "HDFS_PORT": str(hdfs_port),
            "ZOOKEEPER_PORT": str(zookeeper_port),
        }
        self.environment.pop("HADOOP_HOME", None)

    def run(self, *command):
        return succeeded(run(*command, env=self.environment))

    def llap(self, command, name, *arguments):
        common = ["--name", name, "--data-dir", self.directory, "--hiveconf", self.quorum]
        return llap(command, *common, *arguments, env=self.environment)

    def launch(self, name, *arguments):
        settings = hiveconf([SESSION, "llap.cluster.bind.host=127.0.0.1"])
        own = ["--output", self.directory / name, "--size", "1g", "--startImmediately"]
        succeeded(self.llap("package", name, *own, *settings, *arguments))

    def status(self, name, *arguments):
        return json.loads(succeeded(self.llap("status", name, *arguments)))

    def watch(self, name):
        """The containers by slot, once all run."""
        status = self.status(name, "--watch")
        assert (status["state"], status["runningThresholdAchieved"]) == ("RUNNING_ALL", True), status
        return {daemon["slot"]: daemon["containerId"] for daemon in status["runningInstances"]}

    def applications(self):
        with urllib.request.urlopen(
            f"http://localhost:{self.port + 3}/ws/v1/cluster/apps?states=RUNNING"
        ) as reply:
            return {it["name"]: it for it in (json.load(reply)["apps"] or {}).get("app", [])}

    def processes(self):
        """The arguments and the id of each process in a container of this YARN, by the container."""
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                directory = (path / "cwd").readlink()
                if directory.is_relative_to(self.directory / "peer/data"):
                    yield directory.name, (path / "cmdline").read_text().split("\0"), int(path.name)

    def members(self, name, role):
        """The id of each one's process, by its container."""
        wanted = {f"--name={name}", f"--role={role}"}
        return {container: pid for container, words, pid in self.processes() if wanted <= set(words)}


@pytest.fixture(scope="module")
def yarn(tmp_path_factory):
    require("mvn", "micromamba")
    yarn = Yarn(tmp_path_factory.mktemp("yarn"))
    try:
        with run_peer("yarn", yarn.directory / "peer", environment=yarn.environment):
            yield yarn
    finally:
        for _, _, pid in yarn.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        shutil.rmtree(yarn.directory / "peer/data", ignore_errors=True)


def total(sql, mode="only"):
    sql(f"SET hive.llap.execution.mode={mode}")
    return sql.value("SELECT sum(n) FROM numbers")


def has_daemons(sql):
    with contextlib.suppress(Exception):
        return total(sql) == 6


def test_the_life_of_two_services(yarn, start_daemon):
    assert yarn.status("sales", "-f", "0")["state"] == "APP_NOT_FOUND"
    yarn.launch("sales", "--instances", "2", "--executors", "3", "--hybrid-instances", "1")
    yarn.launch("etl", "--instances", "1", "--executors", "2")
    slots = yarn.watch("sales")
    assert list(slots) == [0, 1] and len(yarn.watch("etl")) == 1
    wait_until(lambda: yarn.members("sales", "executor"), 120)
    # The application master has one.
    applications = yarn.applications()
    assert {name: it["allocatedVCores"] for name, it in applications.items()} == {"sales": 10, "etl": 3}
    status = yarn.status("sales")
    assert status["amInfo"] == {
        "appName": "sales",
        "appType": "yarn-service",
        "appId": applications["sales"]["id"],
    }
    assert (status["desiredInstances"], status["liveInstances"], status["launchingInstances"]) == (2, 2, 0)

    for daemon in status["runningInstances"]:
        with urllib.request.urlopen(daemon["statusUrl"]) as reply:
            assert json.load(reply)["status"] == "STARTED"

    listing = yarn.run("hdfs", "dfs", "-ls", ".yarn/package/LLAP").splitlines()[1:]
    assert [line.split()[0] for line in listing] == ["-rw-------"] * 4
    for pid in yarn.members("sales", "daemon").values():
        assert Path(f"/proc/{pid}/cwd/secret").stat().st_mode & 0o077 == 0

    settings = [
        yarn.quorum,
        "hive.llap.daemon.service.hosts=@sales",
        f"llap.cluster.secret.file={yarn.directory / 'sales/sales.secret'}",
        f"llap.cluster.other.services=etl={yarn.directory / 'etl/etl.secret'}",
        # A local executor would fail to start.
        "llap.cluster.short.lived.memory=1",
    ]
    coordinator = start_daemon(
        "--role", "coordinator", "--name", "sales", "--memory", "500m", *hiveconf(settings + STAGED)
    )
    with Sql(coordinator.port) as sql, Sql(coordinator.port) as other:
        sql("CREATE TABLE numbers AS SELECT explode(array(1, 2, 3)) AS n")
        other("SET hive.llap.daemon.service.hosts=@etl")
        wait_until(lambda: has_daemons(sql) and has_daemons(other))
        assert total(sql, "none") == 6
        with pytest.raises(Exception, match="short-lived executor"):
            total(other, "none")

        os.kill(yarn.members("sales", "daemon")[slots[0]], signal.SIGKILL)
        assert total(sql) == 6
        wait_until(lambda: set(yarn.members("sales", "daemon")) - set(slots.values()), 120)
        replaced = yarn.watch("sales")
        assert list(replaced) == [0, 1] and replaced[0] != slots[0] and replaced[1] == slots[1]

        yarn.run("yarn", "app", "-flex", "sales", "-component", "llap", "1", "-component", "executor", "0")
        assert len(yarn.watch("sales")) == 1
        yarn.run("yarn", "app", "-flex", "etl", "-component", "llap", "3")
        # The third finds no node of its own.
        status = yarn.status("etl", "--watch", "--runningNodesThreshold", "0.6")
        assert (status["state"], status["desiredInstances"], status["liveInstances"]) == (
            "RUNNING_PARTIAL",
            3,
            2,
        )
        assert total(sql) == total(other) == 6

        yarn.run("yarn", "app", "-stop", "sales")
        wait_until(lambda: not yarn.members("sales", "daemon"))
        status = yarn.status("sales", "--watch")
        assert status["state"] == "COMPLETE"
        assert 0 < status["appStartTime"] < status["appFinishTime"] <= time.time() * 1000
        assert total(other) == 6
        with pytest.raises(Exception, match="No daemon"):
            total(sql)

    succeeded(run(yarn.directory / "sales/run.sh", env=yarn.environment))
    assert len(yarn.watch("sales")) == 2
