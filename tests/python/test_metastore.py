"""llap and real Hive on one metastore: each uses what the other made."""

import pytest
from pyhive.exc import OperationalError

pytestmark = pytest.mark.hive


def parameters(sql, table):
    return dict(sql(f"SHOW TBLPROPERTIES {table}"))


def described(sql, subject):
    """The words of `DESCRIBE FORMATTED`."""
    return " ".join(
        " ".join(cell or "" for row in sql(f"DESCRIBE FORMATTED {subject}") for cell in row).split()
    )


def load(sql, tmp_path, text, target):
    """Gives a text table rows without a Tez job."""
    (tmp_path / "rows.txt").write_text(text)
    sql(f"LOAD DATA LOCAL INPATH '{tmp_path}/rows.txt' INTO TABLE {target}")


def test_the_next_query_sees_each_change_of_hives(hive, attached, tmp_path):
    def agree():
        assert sorted(attached("SELECT * FROM t"), key=repr) == sorted(hive("SELECT * FROM t"), key=repr)

    hive(
        "CREATE TABLE t (a int, b string) PARTITIONED BY (p string) "
        "ROW FORMAT DELIMITED FIELDS TERMINATED BY ','"
    )
    assert attached("SELECT count(*) FROM t") == [(0,)]
    load(hive, tmp_path, "1,x,7|8\n", "t PARTITION (p = 'a/b')")
    assert attached("SELECT * FROM t") == [(1, "x", "a/b")]
    (tmp_path / "other").mkdir()
    (tmp_path / "other/rows").write_text("2,y,5|6\n")
    for change in [
        "ALTER TABLE t ADD PARTITION (p = 'c')",
        f"ALTER TABLE t PARTITION (p = 'c') SET LOCATION 'file:{tmp_path}/other'",
        "ALTER TABLE t PARTITION (p = 'c') SET SERDEPROPERTIES ('field.delim' = '|')",
        "ALTER TABLE t ADD COLUMNS (c string)",
        "ALTER TABLE t PARTITION (p = 'a/b') ADD COLUMNS (c string)",
        "ALTER TABLE t DROP PARTITION (p = 'a/b')",
    ]:
        hive(change)
        agree()
    hive("ALTER TABLE t RENAME TO u")
    with pytest.raises(OperationalError, match="Table not found"):
        attached("SELECT * FROM t")
    hive("CREATE TABLE t (z date)")
    assert attached("DESCRIBE t")[0][:2] == ("z", "date")
    assert attached("SHOW TABLES") == [("t",), ("u",)]


def test_hive_uses_our_tables_through_each_change(hive, attached):
    def agree(table):
        rows = sorted(attached(f"SELECT * FROM {table}"))
        assert rows == sorted(hive(f"SELECT * FROM {table}"))
        return rows

    attached("CREATE TABLE t PARTITIONED BY (p) STORED AS ORC AS SELECT 1 AS a, 'x:y' AS p")
    attached("INSERT INTO t VALUES (2, 'x:y'), (3, 'b'), (4, 'c')")
    attached("CREATE TABLE other LIKE t")
    attached("ALTER TABLE t PARTITION (p = 'b') RENAME TO PARTITION (p = 'd')")
    attached("ALTER TABLE other EXCHANGE PARTITION (p = 'c') WITH TABLE t")
    attached("ALTER TABLE t ADD COLUMNS (b string) CASCADE")
    attached("INSERT INTO t VALUES (5, 'new', 'd')")
    old_location = attached.location("t")
    attached("ALTER TABLE t RENAME TO u")
    assert agree("u") == [(1, None, "x:y"), (2, None, "x:y"), (3, None, "d"), (5, "new", "d")]
    assert agree("other") == [(4, "c")]
    assert hive.location("u") == old_location.with_name("u") and not old_location.exists()
    assert parameters(hive, "u")["TRANSLATED_TO_EXTERNAL"] == "TRUE"
    attached("ALTER TABLE u DROP PARTITION (p = 'x:y')")
    assert hive("SHOW PARTITIONS u") == [("p=d",)]
    attached("DROP TABLE u")
    assert hive("SHOW TABLES") == [("other",)] and not old_location.with_name("u").exists()


def test_a_database_goes_where_hive_puts_one(hive, attached):
    name = f"{hive.database}_2"
    attached(f"CREATE DATABASE {name} COMMENT 'ours' WITH DBPROPERTIES ('a' = 'b')")
    attached(f"ALTER DATABASE {name} SET DBPROPERTIES ('c' = 'd')")
    [(_, comment, location, *_, properties)] = hive(f"DESCRIBE DATABASE EXTENDED {name}")
    assert (comment, properties) == ("ours", "{a=b, c=d}")
    assert location.replace(name, hive.database) == hive(f"DESCRIBE DATABASE {hive.database}")[0][2]
    attached(f"CREATE TABLE {name}.t (a int)")
    with pytest.raises(OperationalError, match="not empty"):
        attached(f"DROP DATABASE {name}")
    attached(f"DROP DATABASE {name} CASCADE")
    assert (name,) not in hive("SHOW DATABASES")


def test_drop_keeps_an_external_tables_files(hive, attached, tmp_path):
    hive(f"CREATE EXTERNAL TABLE t (a int) LOCATION 'file:{tmp_path}/t'")
    attached("INSERT INTO t VALUES (1)")
    attached("DROP TABLE t")
    assert [path.read_text() for path in (tmp_path / "t").iterdir()] == ["1\n"]


def test_views_mean_the_same_from_any_database(hive, attached, tmp_path):
    hive("CREATE TABLE t (t int)")
    load(hive, tmp_path, "1\n2\n", "t")
    hive("CREATE VIEW theirs (x, y) AS SELECT t.*, t + 1 FROM t WHERE t > 1")
    hive("CREATE VIEW unnamed AS SELECT t * 2 FROM t WHERE t > 1")
    attached("CREATE VIEW starred AS SELECT * FROM t WHERE t = 1 -- a comment")
    attached("CREATE VIEW named (x, y) AS SELECT 5, t FROM `t` WHERE t.t = 2")
    attached(
        "CREATE VIEW shadowed (x) AS WITH theirs AS (SELECT t FROM t) SELECT t + 1 FROM theirs WHERE t = 2"
    )
    attached("CREATE VIEW nested AS SELECT y FROM theirs")
    hive("ALTER TABLE t ADD COLUMNS (later int)")
    expected = {
        "theirs": [(2, 3)],
        "unnamed": [(4,)],
        "starred": [(1,)],
        "named": [(5, 2)],
        "shadowed": [(3,)],
        "nested": [(3,)],
    }
    for sql in (hive, attached):
        sql("USE default")
        assert {view: sql(f"SELECT * FROM {hive.database}.{view}") for view in expected} == expected
        assert sql(f"SELECT y FROM {hive.database}.named") == [(2,)]


def test_constraints_go_both_ways(hive, attached):
    columns = """(a int NOT NULL, b string DEFAULT 'none', c int CHECK (c > 0), d int,
        CONSTRAINT {0}_key PRIMARY KEY (a, d) DISABLE RELY, CONSTRAINT {0}_once UNIQUE (b) DISABLE)"""
    hive(
        "CREATE TABLE theirs "
        + columns.format("theirs")
        + " STORED AS ORC TBLPROPERTIES ('transactional' = 'true')"
    )
    attached("INSERT INTO theirs (a, c, d) VALUES (1, 1, 1)")
    assert attached("SELECT b FROM theirs") == [("none",)]
    for row in ["NULL, 'x', 1, 1", "1, 'x', 0, 1"]:
        with pytest.raises(OperationalError, match="constraint violated"):
            attached(f"INSERT INTO theirs VALUES ({row})")
    attached("CREATE TABLE ours " + columns.format("ours"))
    attached("ALTER TABLE ours ADD CONSTRAINT link FOREIGN KEY (c, d) REFERENCES theirs (a, d) DISABLE")
    attached("ALTER TABLE ours DROP CONSTRAINT ours_once")
    words = described(hive, "ours")
    for part in [
        "ours_key",
        "link",
        "theirs.d Column Name:d Key Sequence:2",
        "Default Value:'none'",
        "c > 0",
        "Not Null",
    ]:
        assert part in words
    assert "ours_once" not in words


def test_our_alter_keeps_what_we_do_not_model(hive, attached):
    hive("CREATE TABLE t (a int, b int) CLUSTERED BY (a) SORTED BY (b) INTO 3 BUCKETS SKEWED BY (a) ON (1)")
    hive("ALTER TABLE t SET OWNER ROLE analysts")
    before = described(hive, "t")
    attached("ALTER TABLE t SET TBLPROPERTIES ('ours' = 'yes')")
    after = described(hive, "t")
    assert (
        "OwnerType: ROLE Owner: analysts" in after
        and "ours yes" in after
        and "COLUMN_STATS_ACCURATE" in after
    )
    assert before.partition("# Storage")[2] == after.partition("# Storage")[2]


@pytest.mark.long
def test_statistics_go_both_ways(hive, attached):
    hive("CREATE TABLE theirs (d decimal(7, 2)) PARTITIONED BY (p int)")
    hive("INSERT INTO theirs VALUES (-2, 1), (300, 2), (NULL, 2)")
    assert "numRows 3" in described(attached, "theirs")
    assert "min -2.00 max 300.00 num_nulls 1" in described(attached, "theirs d")
    attached(
        "CREATE TABLE ours AS SELECT a, CAST(-a AS decimal(7, 2)) d "
        "FROM (SELECT explode(array(3, 5, NULL)) a) x"
    )
    assert "min 3 max 5 num_nulls 1 distinct_count 2" in described(hive, "ours a")
    assert "min -5 max -3" in described(hive, "ours d").replace(".00", "")
    attached("INSERT INTO ours VALUES (9, 9)")
    assert parameters(hive, "ours")["numRows"] == "4"
    assert "COLUMN_STATS_ACCURATE" not in parameters(hive, "ours")


@pytest.mark.parametrize("partitioned", [False, pytest.param(True, marks=pytest.mark.long)])
def test_hive_does_not_count_from_statistics_that_we_outdated(hive, attached, partitioned):
    clause, spec = ("PARTITIONED BY (p int)", "PARTITION (p = 1)") if partitioned else ("", "")
    hive(f"CREATE TRANSACTIONAL TABLE t (a int) {clause} STORED AS ORC")
    hive(f"INSERT INTO t {spec} VALUES (1)")
    assert 'BASIC_STATS\\":\\"true' in described(hive, f"t {spec}")
    attached(f"INSERT INTO t {spec} VALUES (2), (3)")
    assert hive("SELECT count(*), max(a) FROM t") == [(3, 3)]


def test_hive_takes_our_transactional_table(hive, attached):
    attached("CREATE TRANSACTIONAL TABLE t STORED AS ORC AS SELECT 1 AS a")
    attached("ALTER TABLE t RENAME TO u")
    assert hive("SELECT * FROM u") == attached("SELECT * FROM u") == [(1,)]
    assert "MANAGED_TABLE" in described(hive, "u")


FOREIGN = {
    "iceberg": ("TBLPROPERTIES ('table_type' = 'ICEBERG')", "an Iceberg table"),
    "hudi": ("STORED AS PARQUET TBLPROPERTIES ('spark.sql.sources.provider' = 'hudi')", "a Hudi table"),
    "spark": (
        "STORED AS SEQUENCEFILE TBLPROPERTIES ('spark.sql.sources.provider' = 'csv')",
        "data source csv",
    ),
    "handled": (
        "STORED BY 'org.apache.hadoop.hive.ql.metadata.DefaultStorageHandler'",
        "DefaultStorageHandler",
    ),
    "guarded": ("TBLPROPERTIES ('OBJCAPABILITIES' = 'SPARKSQL')", "OBJCAPABILITIES"),
}


def test_tables_that_we_would_misread_are_refused_by_name(hive, attached):
    for name, (clause, reason) in FOREIGN.items():
        hive(f"CREATE EXTERNAL TABLE {name} (a int) {clause}")
        for statement in ["SELECT * FROM {}", "INSERT INTO {} VALUES (1)", "DROP TABLE {}"]:
            with pytest.raises(OperationalError, match=f"{hive.database}.{name}, .*{reason}"):
                attached(statement.format(name))
    hive(
        "CREATE EXTERNAL TABLE fine (a int) STORED AS PARQUET "
        "TBLPROPERTIES ('spark.sql.sources.provider' = 'parquet')"
    )
    assert attached("SELECT * FROM fine") == []
    with pytest.raises(OperationalError, match="not supported"):
        attached(f"DROP DATABASE {hive.database} CASCADE")
    assert attached("SHOW TABLES") == hive("SHOW TABLES") == [(name,) for name in sorted([*FOREIGN, "fine"])]
    assert len(attached("SHOW EXTENDED TABLES")) == len(FOREIGN) + 1


def test_a_change_that_the_metastore_refuses_halfway_is_taken_back(hive, attached):
    attached("CREATE TABLE t (a int CONSTRAINT present NOT NULL)")
    attached("SET hive.metastore.disallow.incompatible.col.type.changes=false")
    with pytest.raises(OperationalError, match=r"refused alter_table.*incompatible"):
        attached("ALTER TABLE t CHANGE a b date")
    assert "present Column Name: a" in described(hive, "t")
    attached("INSERT INTO t VALUES (1)")
