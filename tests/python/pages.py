"""Asks the web port, and sets up the users that its tests share."""

import base64
import json
import urllib.error
import urllib.request

from prometheus_client.openmetrics.parser import text_string_to_metric_families
from pyhive import hive

from support import Sql, llap, succeeded

NO_RESULTS_CACHE = "--hiveconf=hive.query.results.cache.enabled=false"


class Pages:
    def __init__(self, port, user=None):
        self.address = f"http://localhost:{port}"
        login = base64.b64encode(f"{user}:{user}-secret".encode()).decode()
        self.headers = {"Authorization": f"Basic {login}"} if user else {}

    def ask(self, path, body=None, **headers):
        """Returns the status, the headers and the text. With a body it is a POST."""
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", **self.headers, **headers}
        request = urllib.request.Request(self.address + path, data, headers)
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.headers, response.read().decode()

    def text(self, path, body=None):
        status, _, text = self.ask(path, body)
        assert status == 200, text
        return text

    def json(self, path, body=None):
        return json.loads(self.text(path, body))

    def metrics(self):
        """Each sample's value, by its name and the values of its labels."""
        samples = (
            it for family in text_string_to_metric_families(self.text("/metrics")) for it in family.samples
        )
        return {(it.name, *it.labels.values()): it.value for it in samples}


class Login(Sql):
    def __init__(self, port, user):
        self.connection = hive.connect(
            "localhost", port, username=user, password=f"{user}-secret", auth="LDAP"
        )


def with_passwords(data_dir):
    """The arguments of a daemon that knows the admin `ann`, and `bob`."""
    for user in ["ann", "bob"]:
        succeeded(llap("passwd", "--data-dir", data_dir, "set", user, input=f"{user}-secret\n"))
    return ["--hiveconf=hive.server2.authentication=PASSWORD", "--hiveconf=hive.users.in.admin.role=ann"]
