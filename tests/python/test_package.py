"""The files of `llap package`, each read by a parser of its own format. test_yarn.py launches them."""

import base64
import json
import os
import shlex
import shutil
import subprocess
import tarfile
from xml.etree import ElementTree

import pytest
import yaml

from bench.daemon import hiveconf
from support import llap, run, succeeded

AWKWARD = "a'b\"c $(touch x) `y` \\ %d <&]]> #: {z}\r\n\té"
QUORUM = "hive.zookeeper.quorum=zk1,zk2"
HIVE_FLAGS = shlex.split(
    """-n sales -i 3 -s 10g -c 6g -w 3g -e 6 -t 2 -l FATAL -b 2048 -a ' -XX:+UseG1GC -Dx=y' --logger rfa
    -j a.jar -auxhive false -h false -k b.jar --javaHome /opt/java --health-percent 60
    --health-time-window-secs 7 --health-init-delay-secs 8 --service-default-keytab
    --service-principal hive/_HOST@EXAMPLE.COM --service-placement 4"""
)


def package(directory, *arguments, **options):
    return llap("package", "--data-dir", directory, "--output", directory / "out", *arguments, **options)


def properties(xml):
    return {node.findtext("name"): node.findtext("value") for node in ElementTree.fromstring(xml)}


@pytest.fixture(scope="module")
def packaged(tmp_path_factory):
    directory = tmp_path_factory.mktemp("package")
    (directory / "hive-site.xml").write_text(
        """<configuration>
          <property name="hive.metastore.uris" value="thrift://metastore:9083"/>
          <property name="hive.server2.enable.doAs" value="true"/>
          <property name="hive.llap.daemon.rpc.port" value="15001"/>
          <property name="llap.flight.port" value="32010"/>
          <property name="llap.ranger.policy.file" value="of-the-coordinator.json"/>
          <property name="hive.llap.daemon.num.executors" value="1"/>
          <property name="javax.jdo.option.ConnectionPassword" value="of the metastore"/>
          <property name="fs.s3a.access.key" value="of the site"/>
        </configuration>"""
    )
    (directory / "out").mkdir(0o755)
    awkward = ["--queue", AWKWARD, "--service-appconfig-global", f"a={AWKWARD}", "b=c"]
    settings = hiveconf([QUORUM, f"fs.s3a.secret.key={AWKWARD}"])
    hybrid = ["--hybrid-instances", "2", "--hybrid-size", "1g", "-d", directory / "scratch"]
    process = package(directory, *HIVE_FLAGS, *awkward, *settings, *hybrid, umask=0)
    succeeded(process)
    return directory / "out", process


def test_flags_for_a_jvm_get_a_notice(packaged):
    flags = {line.split()[1] for line in packaged[1].stderr.splitlines()}
    assert flags == {"--args", "--xmx", "--logger", "--auxjars", "--auxhive", "--auxhbase", "--hbasejars"}


def test_only_private_files_hold_secrets(packaged):
    output, process = packaged
    secret = (output / "sales.secret").read_text().strip()
    assert len(secret) == 64
    public = [path for path in output.iterdir() if path.stat().st_mode & 0o077]
    names = ["Yarnfile", "llap-sales-daemon.service", "llap-sales-executor.service", "run.sh"]
    assert sorted(path.name for path in public) == names
    for text in [process.stdout, *(path.read_text() for path in public)]:
        assert secret not in text and "fs.s3a" not in text


def test_the_yarnfile_follows_the_flags(packaged):
    service = json.loads((packaged[0] / "Yarnfile").read_text())
    daemons, executors = service["components"]
    assert (service["name"], service["queue"]) == ("sales", AWKWARD)
    assert service["kerberos_principal"] == {
        "principal_name": "hive/_HOST@EXAMPLE.COM",
        "keytab": ".yarn/keytabs/llap/llap.keytab",
    }
    assert {
        "yarn.service.container-health-threshold.percent": "60",
        "yarn.service.container-health-threshold.window-secs": "7",
        "yarn.service.container-health-threshold.init-delay-secs": "8",
        "yarn.service.am-resource.memory": "2048",
        "a": AWKWARD,
        "b": "c",
    }.items() <= service["configuration"]["properties"].items()
    assert [(it["name"], it["number_of_containers"], it["resource"]) for it in (daemons, executors)] == [
        ("llap", 3, {"cpus": 6, "memory": "10240"}),
        ("executor", 2, {"cpus": 6, "memory": "1024"}),
    ]
    assert daemons["placement_policy"]["constraints"][0]["type"] == "ANTI_AFFINITY"
    assert {"LLAP_LOG": "error", "JAVA_HOME": "/opt/java"}.items() <= daemons["configuration"]["env"].items()
    assert "--hiveconf=hive.llap.daemon.rpc.port=0" in daemons["launch_command"].split()
    succeeded(run("bash", "-n", packaged[0] / "run.sh"))


def test_the_manifests_hold_the_settings(packaged):
    secret, *rest = yaml.safe_load_all((packaged[0] / "kubernetes.yaml").read_text())
    data = {name: base64.b64decode(value) for name, value in secret["data"].items()}
    assert data["secret"] == (packaged[0] / "sales.secret").read_bytes()
    settings = properties(data["hive-site.xml"])
    assert {
        "fs.s3a.secret.key": AWKWARD,
        "fs.s3a.access.key": "of the site",
        "hive.llap.daemon.num.executors": "6",
        "hive.llap.io.threadpool.size": "2",
        "llap.flight.port": "0",
        "hive.llap.io.memory.size": str(6 << 30),
    }.items() <= settings.items()
    assert not any("metastore" in value for value in settings.values())
    assert [it["kind"] for it in rest] == ["Service", "StatefulSet"] * 2
    for service, members, count in zip(rest[::2], rest[1::2], [3, 2], strict=True):
        pod = members["spec"]["template"]
        assert (members["spec"]["serviceName"], members["spec"]["replicas"]) == (
            service["metadata"]["name"],
            count,
        )
        assert (
            service["spec"]["selector"]
            == members["spec"]["selector"]["matchLabels"]
            == pod["metadata"]["labels"]
        )
        assert pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "6"
        assert pod["spec"]["volumes"][0]["secret"] == {
            "secretName": secret["metadata"]["name"],
            "defaultMode": 0o440,
        }


def test_the_unit_starts_the_tarballs_daemon(packaged, tmp_path):
    [tarball] = packaged[0].glob("sales-*.tar.gz")
    with tarfile.open(tarball) as archive:
        archive.extractall(tmp_path, filter="data")
    assert (tmp_path / "conf/hive-site.xml").stat().st_mode & 0o777 == 0o600
    unit = tmp_path / "llap-sales-daemon.service"
    unit.write_text((packaged[0] / unit.name).read_text().replace("/opt/llap-sales", str(tmp_path)))
    if shutil.which("systemd-analyze"):
        verdict = run("systemd-analyze", "verify", unit)
        assert verdict.returncode == 0 and unit.name not in verdict.stderr, verdict.stderr

    shutil.copy(packaged[0] / "sales.secret", tmp_path / "conf/secret")
    command = unit.read_text().replace("\\\n", "").split("ExecStart=")[1].splitlines()[0]
    command = command.replace("${CREDENTIALS_DIRECTORY}", "conf").replace("${STATE_DIRECTORY}", "state")
    alone = hiveconf(["hive.llap.daemon.service.hosts=", "llap.cluster.bind.host=127.0.0.1"])
    alone.append("--web-port=0")
    environment = {**os.environ, "HIVE_CONF_DIR": "conf"}
    with subprocess.Popen(
        command.split() + alone, cwd=tmp_path, env=environment, stdout=subprocess.PIPE
    ) as daemon:
        line = daemon.stdout.readline()
        daemon.kill()
    assert line.startswith(b"Tasks:")
    shutil.rmtree(tmp_path)


def test_a_second_package_keeps_the_secret(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/llap0.secret").write_text("the secret of running coordinators")
    process = package(tmp_path, "-i", "2", "-w", "10g", "-c", "2g")
    assert "llap-llap0-daemon-1.llap-llap0-daemon:15001" in succeeded(process)
    assert (tmp_path / "out/llap0.secret").read_text() == "the secret of running coordinators"
    assert (tmp_path / "out/llap0.secret").stat().st_mode & 0o777 == 0o600
    daemons = json.loads((tmp_path / "out/Yarnfile").read_text())["components"][0]
    assert daemons["resource"] == {"cpus": 4, "memory": str(13 * 1024)}
    refused = run(tmp_path / "out/run.sh")
    assert refused.returncode == 1 and "hive.zookeeper.quorum" in refused.stderr
    shutil.rmtree(tmp_path / "out")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-n", "Sales_1"], "lower-case"),
        (["-n", "a;b"], "lower-case"),
        (["-n", "llap"], "component"),
        (["-s", "4096"], "128m"),
        (["-s", "1g", "-c", "2g"], "smaller than --size"),
        (["-e", "0"], "hive.llap.daemon.num.executors"),
        (["-l", "LOUD"], "INFO"),
        (["-z"], "hive.zookeeper.quorum"),
        (["--hybrid-instances", "1"], "hive.zookeeper.quorum"),
        (["--image", AWKWARD], "--image"),
        (["--javaHome", AWKWARD], "--javaHome"),
        (["--env", f"A={AWKWARD}"], "--env"),
        (["--env", "A B=c"], "--env"),
        (["--service-principal", "a@B"], "together"),
        (["--service-default-keytab", "--service-principal", AWKWARD], "--service-principal"),
        (["--service-default-keytab", "--service-keytab-dir", AWKWARD], "--service-keytab"),
        (["--hiveconf", f"hive.llap.hdfs.package.dir={AWKWARD}"], "hive.llap.hdfs.package.dir"),
        (["--hiveconf", "fs.a=\x01"], "control character"),
        (["--hiveconf", "hive.llap.daemon.rpc.port=70000"], "65535"),
        (["--hiveconf", "llap.cluster.secret.file=missing"], "missing"),
    ],
)
def test_bad_flags_write_nothing(tmp_path, arguments, message):
    process = package(tmp_path, "-i", "1", *arguments)
    assert process.returncode != 0 and message in process.stderr
    assert not (tmp_path / "out").exists()
