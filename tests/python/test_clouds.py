"""Azure and Google Cloud Storage, against a server that has one text file and refuses every change."""

import base64
import http.server
import json
import threading
from urllib.parse import parse_qs, urlsplit

import pytest
from pyhive.exc import OperationalError

from bench.daemon import hiveconf
from support import Sql

HOST = "me.dfs.core.windows.net"
DATE = "Fri, 01 Jan 2021 00:00:00 GMT"
AZURE_BLOB = f"""<Blob><Name>t/a</Name><Properties><Last-Modified>{DATE}</Last-Modified><Etag>0x1</Etag>
    <Content-Length>2</Content-Length><Content-Type>text/plain</Content-Type></Properties></Blob>"""
AZURE_LIST = f"<EnumerationResults><Prefix>t/</Prefix><Blobs>{AZURE_BLOB}</Blobs></EnumerationResults>"
GOOGLE_LIST = """<ListBucketResult><Contents><Key>t/a</Key><Size>2</Size><ETag>"0x1"</ETag>
    <LastModified>2021-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>"""


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("Authorization", "")))
        query = parse_qs(urlsplit(self.path).query)
        if "prefix" in query:
            self.reply(200, AZURE_LIST if "restype" in query else GOOGLE_LIST)
        else:
            self.reply(206, "7\n", {"Content-Range": "bytes 0-1/2", "ETag": '"0x1"', "Last-Modified": DATE})

    def do_HEAD(self):
        self.reply(404, "")

    def do_PUT(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.reply(403, "No writing here")

    do_POST = do_DELETE = do_PUT

    def reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def cloud():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def read_and_fail_to_write(start_daemon, settings, location):
    """The message of the write."""
    with Sql(start_daemon(*hiveconf(settings)).port) as sql:
        sql(f"CREATE EXTERNAL TABLE t (n int) LOCATION '{location}'")
        assert sql("SELECT * FROM t") == [(7,)]
        with pytest.raises(OperationalError, match=f"Cannot write {location}.*403") as error:
            sql("INSERT INTO t VALUES (8)")
        return str(error.value)


def test_azure_with_an_account_key(cloud, start_daemon):
    key = base64.b64encode(b"an account key").decode()
    settings = {f"fs.azure.blob.endpoint.{HOST}": cloud.url, f"fs.azure.account.key.{HOST}": key}
    read_and_fail_to_write(start_daemon, settings, f"abfss://box@{HOST}/t")
    assert all(path.startswith("/box") and sign.startswith("SharedKey me:") for path, sign in cloud.requests)


def test_azure_with_a_signature_that_no_message_shows(cloud, start_daemon):
    settings = {f"fs.azure.blob.endpoint.{HOST}": cloud.url, f"fs.azure.sas.box.{HOST}": "sv=1&sig=hushhush"}
    assert "hushhush" not in read_and_fail_to_write(start_daemon, settings, f"wasbs://box@{HOST}/t")
    assert all("sig=hushhush" in path for path, _ in cloud.requests)


def test_google_with_a_key_file(cloud, start_daemon, tmp_path):
    account = {"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": True}
    (tmp_path / "key.json").write_text(json.dumps(account))
    settings = {
        "fs.gs.storage.root.url": cloud.url,
        "fs.gs.auth.service.account.json.keyfile": tmp_path / "key.json",
    }
    read_and_fail_to_write(start_daemon, settings, "gs://box/t")
    assert all(path.startswith("/box") for path, _ in cloud.requests)
