"""Real S3 and HDFS servers on loopback, and clients for them that share no code with llap."""

import contextlib
import getpass
import json
import os
import random
import socket
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from bench.peers import run_peer

ACCESS_KEY, SECRET_KEY, BUCKET = "llap-access", "llap-secret", "warehouse"

_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class S3:
    """Paths are absolute within one bucket. `port` arguments name a proxy to go through instead."""

    port: int

    def uri(self, path: str, port: int | None = None) -> str:
        return f"s3a://{BUCKET}{path}"

    def settings(self, port: int | None = None) -> dict[str, str]:
        """With an endpoint and keys, no client looks for a cloud's metadata service."""
        return {
            "fs.s3a.endpoint": f"http://127.0.0.1:{port or self.port}",
            "fs.s3a.access.key": ACCESS_KEY,
            "fs.s3a.secret.key": SECRET_KEY,
            "fs.s3a.path.style.access": "true",
        }

    def write(self, path: str, data: bytes) -> None:
        _request("PUT", self._url(path), data)

    def read(self, path: str) -> bytes:
        return _request("GET", self._url(path))

    def remove(self, path: str) -> None:
        _request("DELETE", self._url(path))

    def files(self, directory: str) -> list[str]:
        """The relative paths of all files below, hidden ones too."""
        prefix, keys = directory.lstrip("/") + "/", list[str]()
        query = {"list-type": "2", "prefix": prefix}
        while True:
            page = ElementTree.fromstring(_request("GET", f"{self._url('')}?{urllib.parse.urlencode(query)}"))
            keys += [key.text or "" for key in page.iterfind("{*}Contents/{*}Key")]
            if not (token := page.findtext("{*}NextContinuationToken")):
                return sorted(key.removeprefix(prefix) for key in keys if not key.endswith("/"))
            query["continuation-token"] = token

    def _url(self, path: str) -> str:
        return f"http://127.0.0.1:{self.port}/{BUCKET}{urllib.parse.quote(path)}"


@dataclass
class Hdfs:
    """The same through WebHDFS, as the superuser."""

    port: int

    def uri(self, path: str, port: int | None = None) -> str:
        return f"hdfs://127.0.0.1:{port or self.port}{path}"

    def settings(self, port: int | None = None) -> dict[str, str]:
        return {}

    def write(self, path: str, data: bytes) -> None:
        _request(
            "PUT", self.call("PUT", path, "CREATE", overwrite="true", noredirect="true")["Location"], data
        )

    def read(self, path: str) -> bytes:
        return _request("GET", self.call("GET", path, "OPEN", noredirect="true")["Location"])

    def remove(self, path: str) -> None:
        self.call("DELETE", path, "DELETE", recursive="true")

    def files(self, directory: str) -> list[str]:
        try:
            entries = self.call("GET", directory, "LISTSTATUS")["FileStatuses"]["FileStatus"]
        except urllib.error.HTTPError as error:
            if error.code == 404:
                return []
            raise
        files = []
        for entry in entries:
            name = entry["pathSuffix"]
            is_file = entry["type"] == "FILE"
            files += [name] if is_file else [f"{name}/{below}" for below in self.files(f"{directory}/{name}")]
        return sorted(files)

    def call(self, method: str, path: str, operation: str, **parameters: str) -> Any:
        query = urllib.parse.urlencode({"op": operation, "user.name": getpass.getuser(), **parameters})
        url = f"http://127.0.0.1:{self.port + 1}/webhdfs/v1{urllib.parse.quote(path)}?{query}"
        return json.loads(_request(method, url) or "null")


@contextlib.contextmanager
def run_s3(directory: Path) -> Iterator[S3]:
    port = _free_ports(8)
    variables = {"S3_PORT": str(port), "S3_ACCESS_KEY": ACCESS_KEY, "S3_SECRET_KEY": SECRET_KEY}
    with run_peer("s3", directory, environment=os.environ | variables):
        store = S3(port)
        store.write("", b"")
        # It listens a while before its volume server has joined, and the second write can stall too.
        for path in ("/ready", "/still/ready"):
            store.write(path, b"yes")
        yield store


@contextlib.contextmanager
def run_hdfs(directory: Path) -> Iterator[Hdfs]:
    port = _free_ports(3)
    with run_peer("hdfs", directory, environment=os.environ | {"HDFS_PORT": str(port)}):
        yield Hdfs(port)


def _free_ports(count: int) -> int:
    """The first of `count` adjacent ports, below those that the kernel hands to clients."""
    while True:
        first = random.SystemRandom().randrange(23000, 25000)
        with contextlib.suppress(OSError):
            for port in range(first, first + count):
                socket.create_server(("127.0.0.1", port)).close()
            return first


def _request(method: str, url: str, data: bytes | None = None) -> bytes:
    request = urllib.request.Request(url, data, {"Content-Type": "application/octet-stream"}, method=method)
    deadline = time.monotonic() + 60
    while True:
        try:
            with _OPENER.open(request, timeout=60) as reply:
                return bytes(reply.read())
        except urllib.error.HTTPError as error:
            # S3 asks its clients to try again after a 500, and a young SeaweedFS gives some.
            if error.code != 500 or time.monotonic() > deadline:
                raise
            time.sleep(0.2)
