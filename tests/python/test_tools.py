"""dbt, SQLAlchemy with pandas, and the statements that Superset sends."""

import datetime
import json
import os
import shutil
from pathlib import Path

import pandas
import pytest
import sqlalchemy
from pyhive import hive as pyhive

from support import ROOT, run, succeeded


@pytest.fixture
def dbt(daemon, sql, tmp_path):
    shutil.copytree(Path(__file__).with_name("dbt_project"), tmp_path, dirs_exist_ok=True)
    environment = {**os.environ, "PORT": str(daemon.port), "SCHEMA": sql.database, "DO_NOT_TRACK": "1"}

    def call(*arguments, **variables):
        command = [ROOT / "tools/dbt", *arguments, "--vars", json.dumps(variables)]
        return run(*command, cwd=tmp_path, env=environment)

    return call


def test_a_dbt_project(dbt, sql, tmp_path):
    assert "ERROR=0" in succeeded(dbt("build", batch=1))
    assert sorted(sql("SELECT * FROM by_customer")) == [("Acme", 10.5, 1), ("Smith, Jones & Co", 4.25, 0)]

    failed = dbt("build", batch=2, largest=11)
    assert failed.returncode == 1 and "FAIL 1 no_large_order" in failed.stdout, failed.stdout
    assert sorted(sql("SELECT id, amount FROM current_orders")) == [(1, 12), (2, 4.25), (3, None), (4, 7)]
    assert sql("SELECT count(*), count(customer) FROM order_log") == [(5, 2)]
    assert sorted(sql("SELECT day, orders FROM by_day")) == [(f"2024-01-0{day}", 1) for day in (1, 2, 3)]

    succeeded(dbt("docs", "generate", batch=2))
    nodes = json.loads((tmp_path / "target/catalog.json").read_text())["nodes"]
    columns = nodes["model.shop.by_customer"]["columns"]
    assert {name: it["type"] for name, it in columns.items()} == {
        "customer": "string",
        "total": "double",
        "days": "int",
    }
    assert nodes["model.shop.batch"]["metadata"]["type"] == "view"
    assert ("customer", "string", "The name on the order") in sql("DESCRIBE by_customer")


@pytest.fixture
def events(sql):
    sql("""CREATE TABLE events (id bigint, price decimal(7,2), at timestamp)
        PARTITIONED BY (day string, hour int)""")
    sql("""INSERT INTO events VALUES (1, 1.5, '2026-01-05 10:20:30', '2026-01-05', 10),
        (2, NULL, '2026-05-20 23:59:59', '2026-05-20', 23)""")
    sql("CREATE VIEW priced AS SELECT id FROM events WHERE price IS NOT NULL")


def test_sqlalchemy_reflects_and_pandas_reads_and_writes(daemon, sql, events):
    engine = sqlalchemy.create_engine(f"hive://hive@localhost:{daemon.port}/{sql.database}")
    inspector = sqlalchemy.inspect(engine)
    assert sql.database in inspector.get_schema_names()
    assert inspector.get_table_names() == ["events", "priced"]
    assert inspector.has_table("events") and not inspector.has_table("missing", sql.database)
    assert inspector.get_indexes("events")[0]["column_names"] == ["day", "hour"]
    table = sqlalchemy.Table("events", sqlalchemy.MetaData(), autoload_with=engine)
    assert list(table.columns.keys()) == ["id", "price", "at", "day", "hour"]
    with engine.connect() as connection:
        frame = pandas.read_sql(sqlalchemy.select(table).where(table.c.hour < 12), connection)
        assert frame.values.tolist() == [
            [1, 1.5, datetime.datetime(2026, 1, 5, 10, 20, 30), "2026-01-05", 10]
        ]
        written = pandas.DataFrame({"n": [1, 2], "note": ["it's \\ 50%", "b"], "x": [0.5, None]})
        written.to_sql("notes", connection, index=False, method="multi")
        pandas.testing.assert_frame_equal(
            pandas.read_sql("SELECT * FROM notes ORDER BY n", connection), written
        )
    engine.dispose()


def test_superset_browses_a_schema(sql, events):
    schema = sql.database
    assert sql(f"SHOW VIEWS IN `{schema}`") == [("priced",)]
    assert ("from_unixtime",) in sql("SHOW FUNCTIONS")
    assert max(sql(f"SHOW PARTITIONS {schema}.events")) == ("day=2026-05-20/hour=23",)
    preview = f"SELECT `id` FROM `{schema}`.`events` WHERE `day` = '2026-05-20' AND `hour` = '23' LIMIT 100"
    assert sql(preview) == [(2,)]
    assert sql(f"SHOW TABLES IN {schema} LIKE 'upload'") == []
    # As in Hive 4, which has no such statement. Superset takes the error for "no definition".
    with pytest.raises(pyhive.OperationalError):
        sql(f"SHOW CREATE VIEW {schema}.events")


@pytest.mark.parametrize(
    ("grain", "start"),
    [
        ("from_unixtime(unix_timestamp(at), 'yyyy-MM-dd HH:mm:00')", "2026-05-20 23:59:00"),
        ("from_unixtime(unix_timestamp(at), 'yyyy-MM-dd HH:00:00')", "2026-05-20 23:00:00"),
        ("from_unixtime(unix_timestamp(at), 'yyyy-01-01 00:00:00')", "2026-01-01 00:00:00"),
        (
            "date_format(add_months(trunc(at, 'MM'), -(month(at)-1)%3), 'yyyy-MM-dd 00:00:00')",
            "2026-04-01 00:00:00",
        ),
    ],
)
def test_superset_groups_by_time(sql, events, grain, start):
    since = "at >= CAST('2026-01-06 10:00:00.000000' AS TIMESTAMP) AND at < CAST('2027-01-05' AS DATE)"
    query = f"SELECT {grain} AS `__timestamp`, count(*) AS `count` FROM events WHERE {since} GROUP BY {grain}"
    assert sql(f"{query} ORDER BY `count` DESC LIMIT 10000") == [(start, 1)]
