"""What a new user meets: the two ways to install, help, completions, the settings file and first mistakes."""

import os
import re
import shutil
import socket
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench.daemon import hiveconf
from support import BINARY, ROOT, Sql, llap, require, run, succeeded


def run_demo(binary, directory):
    """With no home, no environment and no checkout in sight."""
    environment = {"HOME": str(directory), "TMPDIR": str(directory)}
    arguments = ["demo", "--scale", "0.01", "--port", "0", "--web-port", "0"]
    query = "SELECT count(*) FROM date_dim;"
    # TPC-DS has these days at every scale.
    assert "73049" in succeeded(run(binary, *arguments, cwd=directory, env=environment, input=query))


@pytest.mark.long
def test_the_release_tarball_runs_the_demo(tmp_path):
    require("strip")
    release = run(ROOT / "tools/release", tmp_path, env={**os.environ, "LLAP_BINARY": str(BINARY)})
    tarball = Path(succeeded(release).strip())
    succeeded(run("sha256sum", "--check", f"{tarball}.sha256", cwd=tmp_path))
    succeeded(run("tar", "xzf", tarball, "--strip-components=1", cwd=tmp_path))
    assert (tmp_path / "share/doc/llap/docs/deploy.md").exists()
    run_demo(tmp_path / "bin/llap", tmp_path)
    shutil.rmtree(tmp_path)


@pytest.mark.long
def test_cargo_installs_from_a_git_url(tmp_path):
    """Cargo builds no crate again that CARGO_TARGET_DIR holds, ours included. An empty one proves more."""
    require("cargo", "git")
    target = Path(os.environ.get("CARGO_TARGET_DIR") or ROOT / "target").resolve()
    command = [
        "cargo",
        "install",
        "--locked",
        "--git",
        ROOT.as_uri(),
        "--root",
        tmp_path,
        "--target-dir",
        target,
    ]
    # Cargo puts what it installs in the place of the binary under test.
    built = target / "release/llap"
    kept = built.exists() and shutil.copy2(built, tmp_path / "kept")
    try:
        succeeded(run(*command, "llap", cwd=tmp_path, timeout=4 * 3600))
    finally:
        if kept:
            built.unlink(missing_ok=True)
            shutil.move(kept, built)
    run_demo(tmp_path / "bin/llap", tmp_path)


def test_the_build_needs_nothing_outside_the_crates():
    """The Dockerfile copies only those, and an installed binary has no checkout to read."""
    for source in (ROOT / "crates").glob("*/src/**/*.rs"):
        code = source.read_text().split("#[cfg(test)]\nmod tests {")[0]
        if not any("tests" in part for part in source.relative_to(ROOT).parts):
            assert "CARGO_MANIFEST_DIR" not in code, source
            for path in re.findall(r'include_(?:str|bytes)!\(\s*"(.*?)"', code):
                assert (source.parent / path).resolve().is_relative_to(ROOT / "crates"), source


def test_every_command_has_examples():
    overview = succeeded(llap("--help"))
    commands = re.findall(r"^  (\w+) ", overview.split("Commands:")[1].split("Options:")[0], re.MULTILINE)
    assert "Examples:" in overview and "package" in commands
    for command in set(commands) - {"help"}:
        assert f"Examples:\n  llap {command}" in succeeded(llap(command, "--help"))


def test_bash_completes_commands_and_flags():
    script = succeeded(llap("completions", "bash"))
    for words, expected in [("llap pack", "package"), ("llap serve --dae", "--daemons")]:
        *_, before, last = words.split()
        ask = f"COMP_WORDS=({words}) COMP_CWORD={words.count(' ')}; _llap llap {last} {before}"
        assert succeeded(run("bash", input=f"{script}\n{ask}\necho ${{COMPREPLY[*]}}")).split() == [expected]
    for shell in ("zsh", "fish"):
        assert "startImmediately" in succeeded(llap("completions", shell))


def test_the_settings_file_works_with_its_comments_removed(tmp_path, start_daemon):
    text = succeeded(llap("settings"))
    assert len(ElementTree.fromstring(text)) == 0
    root = ElementTree.fromstring(
        text.replace("  <!--\n  <property>", "<property>").replace("</property>\n  -->", "</property>")
    )
    defaults = {node.findtext("name"): node.findtext("value") for node in root}
    assert "--role daemon" in root.findtext("property[name='llap.cluster.tasks.only']/description")
    root.find("property[name='hive.exec.reducers.max']/value").text = "77"
    (tmp_path / "data").mkdir()
    ElementTree.ElementTree(root).write(tmp_path / "data/hive-site.xml")
    with Sql(start_daemon().port) as sql:
        listed = dict(line.split("=", 1) for (line,) in sql("SET -v"))
    assert listed == {**defaults, "hive.exec.reducers.max": "77"}


def test_a_bad_setting_says_where_it_is(tmp_path):
    site = tmp_path / "hive-site.xml"
    site.write_text('<configuration><property name="hive.llap.io.memory.size" value="much"/></configuration>')
    message = llap("serve", "--data-dir", tmp_path, "--hiveconf", "llap.read.onyl=true").stderr
    assert "expected a size such as" in message and str(site) in message and "llap.read.only" in message


@pytest.mark.parametrize(
    ("command", "chooser"),
    [
        ("serve --web-port 0", "--port"),
        ("serve --port 0", "--web-port"),
        ("serve --port 0 --web-port 0", "--flight-port"),
        (
            "serve --port 0 --web-port 0 --hiveconf hive.server2.transport.mode=all",
            "hive.server2.thrift.http.port",
        ),
        ("serve --role daemon --name a --hiveconf hive.llap.daemon.rpc.port=0", "--web-port"),
        ("serve --role daemon --name a --hiveconf hive.llap.daemon.rpc.port=0 --web-port 0", "--flight-port"),
        ("serve --role daemon --name a --web-port 0", "hive.llap.daemon.rpc.port"),
    ],
)
def test_a_taken_port_names_what_chooses_another(tmp_path, command, chooser):
    (tmp_path / "secret").write_text("0123456789abcdef")
    settings = hiveconf([f"llap.cluster.secret.file={tmp_path / 'secret'}"])
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        choice = [chooser, port] if chooser.startswith("--") else hiveconf([f"{chooser}={port}"])
        process = llap(*command.split(), "--data-dir", tmp_path / "data", *settings, *choice, timeout=60)
    assert process.returncode == 2
    assert f"port {port}" in process.stderr and f"choose another with {chooser}" in process.stderr
