"""What the tests of Flight SQL share: connections through ADBC, and through Flight's own calls."""

import re

import pyarrow
import pyarrow.flight as flight
from adbc_driver_flightsql import dbapi

from support import ROOT

HEADER = "adbc.flight.sql.rpc.call_header."
# Any result of a table is large, and every table is worth dividing.
DIVIDING = {"llap.flight.endpoint.size": "1", "hive.auto.convert.join.noconditionaltask.size": "1000"}


class Adbc:
    """A session. Calling it runs a statement and returns its rows."""

    def __init__(self, url, user=None, headers=(), **options):
        options |= {HEADER + name: value for name, value in dict(headers).items()}
        options |= {"username": user, "password": f"{user}-secret"} if user else {}
        self.connection = dbapi.connect(url, db_kwargs=options, autocommit=True)

    def __call__(self, statement, *parameters):
        return [tuple(row.values()) for row in self.table(statement, *parameters).to_pylist()]

    def table(self, statement, *parameters):
        with self.connection.cursor() as cursor:
            cursor.execute(statement, parameters or None)
            return cursor.fetch_arrow_table()

    def ingest(self, name, data, mode="create", options=(), **keywords):
        with self.connection.cursor() as cursor:
            cursor.adbc_statement.set_options(**dict(options))
            return cursor.adbc_ingest(name, data, mode=mode, **keywords)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.connection.close()


class Calls:
    """A session that makes each of Flight's calls by itself."""

    def __init__(self, url, user=None, headers=(), **options):
        self.client, self._options = flight.connect(url, **options), options
        headers = [(name.encode(), value.encode()) for name, value in dict(headers).items()]
        login = (user or "hive", f"{user}-secret", flight.FlightCallOptions(headers=headers))
        self.token = flight.FlightCallOptions(headers=[self.client.authenticate_basic_token(*login)])

    def info(self, name, *fields):
        return self.client.get_flight_info(
            flight.FlightDescriptor.for_command(command(name, *fields)), self.token
        )

    def query(self, statement):
        return self.info("CommandStatementQuery", (1, statement))

    def open(self, endpoint, is_direct=True):
        """At the endpoint's first location, or else where the statement was sent."""
        elsewhere = is_direct and endpoint.locations
        client = flight.connect(endpoint.locations[0], **self._options) if elsewhere else self.client
        return client.do_get(endpoint.ticket, self.token)

    def read(self, info):
        return pyarrow.concat_tables(self.open(endpoint).read_all() for endpoint in info.endpoints)

    def act(self, name, body=b""):
        return [result.body.to_pybytes() for result in self.client.do_action((name, body), self.token)]

    def cancel(self, info):
        """Returns the `CancelStatus`."""
        return self.act("CancelFlightInfo", message((1, info.serialize())))[0][-1]


def message(*fields):
    """Protocol Buffers, from pairs of a field's number and its text, bytes or small number."""

    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def field(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        value = value.encode() if isinstance(value, str) else value
        return varint(number << 3 | 2) + varint(len(value)) + value

    return b"".join(field(*pair) for pair in fields)


def command(name, *fields):
    return message((1, f"type.googleapis.com/arrow.flight.protocol.sql.{name}"), (2, message(*fields)))


def example(heading, language):
    """The first block of code under a heading of docs/flight.md."""
    text = (ROOT / "docs/flight.md").read_text()
    return re.search(rf"# {heading}\n.*?```{language}\n(.*?)```", text, re.DOTALL)[1]


def others_running(session):
    return [row for row in session("SHOW PROCESSLIST") if "PROCESSLIST" not in str(row)]
