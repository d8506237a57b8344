"""Hosts in network namespaces of their own, on a switch that is in one more. No other network changes."""

import contextlib
import ctypes
import os
import uuid
from dataclasses import dataclass

import pytest

from support import require, run, succeeded

CLONE_NEWNET = 0x40000000


def ip(namespace, command):
    succeeded(run("ip", "-n", namespace, *command.split()))


@dataclass
class Host:
    namespace: str
    address: str
    switch: str
    port: str

    @property
    def wrapper(self):
        return ["ip", "netns", "exec", self.namespace]

    @contextlib.contextmanager
    def cut_off(self):
        """Its packets vanish, and nobody is told."""
        ip(self.switch, f"link set {self.port} nomaster")
        try:
            yield
        finally:
            ip(self.switch, f"link set {self.port} master switch")


class Network(contextlib.ExitStack):
    """The hosts have loopback addresses, since those tell a coordinator that they share its files."""

    def __init__(self, hosts):
        super().__init__()
        self.count, self.switch, self.hosts = hosts, f"llap-{uuid.uuid4().hex[:8]}", []

    def __enter__(self):
        require("ip")
        with contextlib.ExitStack() as made:
            self._add_namespace(self.switch, made)
            ip(self.switch, "link add switch type bridge")
            self._connect(self.switch, "switch", "127.1.0.1")
            for number in range(2, 2 + self.count):
                host = Host(f"{self.switch}-{number}", f"127.1.0.{number}", self.switch, f"port{number}")
                self._add_namespace(host.namespace, made)
                ip(self.switch, f"link add {host.port} type veth peer name wire netns {host.namespace}")
                ip(self.switch, f"link set {host.port} master switch up")
                self._connect(host.namespace, "wire", host.address)
                self.hosts.append(host)
            self.push(made.pop_all())
        return self

    @contextlib.contextmanager
    def entered(self):
        """The sockets and processes that this thread makes meanwhile stay on the switch."""
        with open("/proc/thread-self/ns/net") as own, open(f"/run/netns/{self.switch}") as other:
            self._join(other)
            try:
                yield
            finally:
                self._join(own)

    @staticmethod
    def _join(namespace):
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), "Cannot enter a network namespace")

    @staticmethod
    def _add_namespace(name, made):
        added = run("ip", "netns", "add", name)
        if added.returncode:
            give_up = pytest.fail if os.environ.get("LLAP_REQUIRE_TOOLS") else pytest.skip
            give_up(f"Network namespaces need root: {added.stderr}")
        made.callback(run, "ip", "netns", "delete", name)
        for command in [
            "link set lo up",
            "address delete 127.0.0.1/8 dev lo",
            "address add 127.0.0.1/16 dev lo",
        ]:
            ip(name, command)

    @staticmethod
    def _connect(namespace, device, address):
        allow = f"echo 1 > /proc/sys/net/ipv4/conf/{device}/route_localnet"
        succeeded(run("ip", "netns", "exec", namespace, "sh", "-c", allow))
        ip(namespace, f"address add {address}/24 dev {device} scope global")
        ip(namespace, f"link set {device} up")
