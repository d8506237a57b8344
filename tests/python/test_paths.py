"""Queries of ORC and Parquet files by their path."""

import datetime
import io
from decimal import Decimal

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet
import pytest
from pyhive import hive as pyhive

from store_fixtures import on_s3

WRITERS = {"orc": pyarrow.orc.write_table, "parquet": pyarrow.parquet.write_table}
formats = pytest.mark.parametrize("kind", WRITERS)


def write(path, kind, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    WRITERS[kind](pa.table(columns), path)


def described(sql, table):
    rows = sql(f"DESCRIBE {table}")
    return {name: data_type for name, data_type, _ in rows if name and name[0] != "#"}


@formats
def test_a_file_brings_its_own_columns(sql, tmp_path, kind):
    path = tmp_path / "Sales 2020.data"
    write(
        path,
        kind,
        Id=pa.array([7], pa.int32()),
        price=pa.array([Decimal("1.25")], pa.decimal128(5, 2)),
        day=[datetime.date(2020, 2, 29)],
        tags=[["a", None]],
        point=[{"x": 1.5}],
    )
    row = (7, Decimal("1.25"), "2020-02-29", '["a",null]', '{"x":1.5}')
    assert sql(f"SELECT * FROM '{path}'") == [row]
    assert sql(f"SELECT a.id + b.id FROM '{path}' a JOIN '{path}' b USING (day)") == [(14,)]
    types = ["int", "decimal(5,2)", "date", "array<string>", "struct<x:double>"]
    sql(f"CREATE TABLE copy AS SELECT * FROM '{path}'")
    sql(f"CREATE EXTERNAL TABLE mounted LIKE FILE {kind} '{path}' LOCATION '{tmp_path}'")
    for table in ("copy", "mounted"):
        assert described(sql, table) == dict(zip(["id", "price", "day", "tags", "point"], types, strict=True))
        assert sql(f"SELECT * FROM {table}") == [row]
    write(path, kind, other=["replaced"])
    assert sql(f"SELECT * FROM '{path}'") == [("replaced",)]


@formats
def test_a_directory_is_matched_by_name_and_has_partitions(sql, tmp_path, kind):
    write(tmp_path / "day=2020-01-01/code=007/part", kind, a=[1], b=[10])
    write(tmp_path / "day=2020-01-02/code=x%2Fy/part", kind, b=[20], a=[2])
    (tmp_path / "_SUCCESS").write_text("done")
    query = f"SELECT * FROM '{tmp_path}' ORDER BY a"
    rows = [(1, 10, "2020-01-01", "007"), (2, 20, "2020-01-02", "x/y")]
    assert sql(query) == rows
    write(tmp_path / "day=__HIVE_DEFAULT_PARTITION__/code=1/part", kind, a=[3])
    assert sql(query) == [*rows, (3, None, None, "1")]
    sql(f"CREATE TABLE t LIKE FILE '{tmp_path}'")
    assert described(sql, "t") == {"a": "bigint", "b": "bigint", "day": "date", "code": "string"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "no file with data"),
        (["a.csv"], "neither an ORC nor a Parquet file"),
        (["a.orc", "_delta_log/0.json"], "holds a Delta table"),
        (["t/p=1/a.orc", "t/_delta_log/0.json"], "holds a Delta table"),
        (["delta_0000001_0000001/a.orc"], "transactional table"),
        (["a.orc", "p=1/a.orc"], "not partitioned as the others are"),
        (["n=1/a.orc"], "two columns named n"),
    ],
)
def test_what_would_be_misread_is_refused(sql, tmp_path, files, message):
    for name in files:
        write(tmp_path / name, "orc", n=[1])
        if not name.endswith(".orc"):
            (tmp_path / name).write_text("1,2\n")
    with pytest.raises(pyhive.OperationalError, match=message):
        sql(f"SELECT * FROM '{tmp_path}'")


def test_a_partition_of_a_delta_table_is_refused(sql):
    sql("CREATE TABLE t (n int) PARTITIONED BY (p int, q int) STORED BY DELTA")
    sql("INSERT INTO t VALUES (1, 1, 1), (2, 1, 1)")
    sql("DELETE FROM t WHERE n = 1")
    for partition in ["p=1", "p=1/q=1"]:
        with pytest.raises(pyhive.OperationalError, match="a Delta table, or a part of one"):
            sql(f"SELECT * FROM '{sql.location('t') / partition}'")


@on_s3
def test_a_file_and_a_directory_on_an_object_store(remote):
    sql = remote.start()
    for n in (1, 2):
        data = io.BytesIO()
        pyarrow.parquet.write_table(pa.table({"n": [n]}), data)
        remote.store.write(f"{remote.root}/raw/{n}.parquet", data.getvalue())
    assert sql.value(f"SELECT sum(n) FROM '{remote.uri('raw/2.parquet')}'") == 2
    assert sql.value(f"SELECT sum(n) FROM '{remote.uri('raw')}'") == 3
