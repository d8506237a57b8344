"""Queries that call Hive's UDF jars and scripts. function_answers.json holds Hive 4.0.1's answers.

`pytest --long -k hive_gives` checks that file against Hive, and with UPDATE_ANSWERS=1 writes it.
"""

import base64
import json
from pathlib import Path

from bench.peers import PEER
from support import run, succeeded

ANSWERS = Path(__file__).with_name("function_answers.json")
CONTRIB = "org.apache.hadoop.hive.contrib"
SKETCHES = "org.apache.datasketches.hive"
FUNCTIONS = {
    "plus": f"{CONTRIB}.udf.example.UDFExampleAdd",
    "array_total": f"{CONTRIB}.udf.example.UDFExampleArraySum",
    "map_text": f"{CONTRIB}.udf.example.UDFExampleMapConcat",
    "struct_text": f"{CONTRIB}.udf.example.UDFExampleStructPrint",
    "formatted_as": f"{CONTRIB}.udf.example.UDFExampleFormat",
    "row_sequence": f"{CONTRIB}.udf.UDFRowSequence",
    "add10": f"{CONTRIB}.genericudf.example.GenericUDFAdd10",
    "old_avg": f"{CONTRIB}.udaf.example.UDAFExampleAvg",
    "old_max": f"{CONTRIB}.udaf.example.UDAFExampleMax",
    "max_n": f"{CONTRIB}.udaf.example.UDAFExampleMaxN",
    "explode2": f"{CONTRIB}.udtf.example.GenericUDTFExplode2",
    "count2": f"{CONTRIB}.udtf.example.GenericUDTFCount2",
    "hll": f"{SKETCHES}.hll.DataToSketchUDAF",
    "hll_union": f"{SKETCHES}.hll.UnionSketchUDAF",
    "hll_estimate": f"{SKETCHES}.hll.SketchToEstimateUDF",
    "theta": f"{SKETCHES}.theta.DataToSketchUDAF",
    "theta_estimate": f"{SKETCHES}.theta.EstimateSketchUDF",
    "kll": f"{SKETCHES}.kll.DataToSketchUDAF",
    "kll_quantiles": f"{SKETCHES}.kll.GetQuantilesUDF",
    "frequent": f"{SKETCHES}.frequencies.DataToStringsSketchUDAF",
    "frequent_items": f"{SKETCHES}.frequencies.GetFrequentItemsFromStringsSketchUDTF",
    "same": "sample.SampleFunctions$Same",
    "copies": "sample.SampleFunctions$Copies",
}

TABLES = [
    """CREATE TABLE pets STORED AS ORC AS
        SELECT id, kind, CAST(weight AS double) weight, IF(id = 4, NULL, split(tags, ',')) tags,
            map('kind', kind, 'size', CAST(id AS string)) traits, named_struct('id', id, 'kind', kind) pair
        FROM (SELECT stack(5, 1, 'cat', '4.5', 'a,b', 2, 'dog', '20', 'c', 3, 'cat', '3.25', 'd,e,f',
            4, 'émeu', CAST(NULL AS string), '', 5, CAST(NULL AS string), '1', 'g')
            AS (id, kind, weight, tags)) s""",
    """CREATE TABLE kinds STORED AS ORC AS
        SELECT id, IF(is_set, true, NULL) b, IF(is_set, -7Y, NULL) y, IF(is_set, 300S, NULL) s,
            IF(is_set, 9007199254740993L, NULL) l, CAST(IF(is_set, 1.5, NULL) AS float) f,
            CAST(IF(is_set, -12.5, NULL) AS decimal(6,2)) d,
            CAST(IF(is_set, '-1234567890123456789012345.678', NULL) AS decimal(38,5)) wide,
            CAST(IF(is_set, 'ab', NULL) AS char(4)) c, CAST(IF(is_set, 'né', NULL) AS varchar(3)) v,
            CAST(IF(is_set, 'bytes', NULL) AS binary) bin, CAST(IF(is_set, '1969-12-31', NULL) AS date) dt,
            CAST(IF(is_set, '1969-12-30 23:59:58.123456789', NULL) AS timestamp) early,
            CAST(IF(is_set, '9000-01-02 03:04:05.5', NULL) AS timestamp) late,
            IF(is_set, array(map('k', named_struct('n', array(id, NULL)))), NULL) deep
        FROM (SELECT stack(2, 1, true, 2, false) AS (id, is_set)) s""",
]
ENCODED = f"""CREATE EXTERNAL TABLE encoded (id int, word string)
    ROW FORMAT DELIMITED FIELDS TERMINATED BY ','
    STORED AS INPUTFORMAT '{CONTRIB}.fileformat.base64.Base64TextInputFormat'
    OUTPUTFORMAT '{CONTRIB}.fileformat.base64.Base64TextOutputFormat' LOCATION 'file:{{}}/encoded'"""

QUERIES = [
    "SELECT id, plus(id, 2, 3), plus(weight, 0.5D), add10(id), add10(weight) FROM pets WHERE id != 4",
    "SELECT id, array_total(array(weight, 1D, NULL)), map_text(traits), struct_text(pair) FROM pets",
    "SELECT formatted_as('%03d:%s', id, kind), copies(kind, 1 + 1) FROM pets WHERE plus(id, 1) > 3",
    "SELECT same(b), same(y), same(s), same(l), same(f), same(d), same(wide), same(c), same(v) FROM kinds",
    "SELECT string(same(bin)), same(dt), same(early), same(late), same(deep) FROM kinds",
    """SELECT string(same(late - TIMESTAMP '2000-01-01 00:00:00.25')),
        string(same(INTERVAL '1-2' YEAR TO MONTH)) FROM kinds""",
    "SELECT same(create_union(id - 1, id, 'two')), same(array(1.5, 2.25)) FROM kinds",
    "SELECT row_sequence() FROM pets",
    "SELECT kind, old_avg(weight), old_max(id), max_n(weight, 2) FROM pets WHERE id != 4 GROUP BY kind",
    "SELECT old_avg(weight), old_max(kind) FROM pets WHERE id > 9",
    "SELECT old_avg(DISTINCT CAST(id % 2 AS double)), count(*) FROM pets",
    "SELECT id, old_avg(weight) OVER (ORDER BY id ROWS 1 PRECEDING) FROM pets",
    "SELECT id, one, two FROM pets LATERAL VIEW explode2(tags) e AS one, two WHERE id != 4",
    "SELECT count2(id) AS n FROM pets",
    "SELECT round(hll_estimate(hll(kind, 12))), theta_estimate(theta(id, 4096)) FROM pets",
    "SELECT round(hll_estimate(hll_union(s))) FROM (SELECT hll(id) s FROM pets GROUP BY kind) parts",
    "SELECT kll_quantiles(kll(CAST(weight AS float)), 0D, 0.5D, 1D) FROM pets",
    """SELECT item, estimate FROM (SELECT frequent(kind, 64) s FROM pets) t
        LATERAL VIEW frequent_items(s) f AS item, estimate, low, high""",
    "SELECT * FROM encoded",
]

SCRIPTS = [
    "SELECT TRANSFORM(id, kind, weight) USING 'cat' FROM pets",
    "SELECT TRANSFORM(*) USING '/bin/cat' AS (id, kind, weight, tags, traits, pair) FROM pets",
    "SELECT TRANSFORM(id, kind, weight) USING 'cat' AS a, b FROM pets",
    "SELECT TRANSFORM(kind, weight) USING 'cat' AS a int, b double, c date FROM pets",
    "SELECT TRANSFORM(b, f, d, wide, c, bin, dt, early, deep) USING 'tr \\t |' AS line FROM kinds",
    """SELECT TRANSFORM(id, kind, tags) ROW FORMAT DELIMITED FIELDS TERMINATED BY ','
        COLLECTION ITEMS TERMINATED BY '+' USING 'cat' AS (line) FROM pets""",
    """SELECT TRANSFORM(id, kind) USING 'tr \\t a' AS (head array<string>, rest string)
        ROW FORMAT DELIMITED FIELDS TERMINATED BY 't' COLLECTION ITEMS TERMINATED BY 'a' FROM pets""",
    """SELECT TRANSFORM(id, kind) ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' NULL DEFINED AS 'none'
        USING 'cat' AS line FROM pets""",
    """SELECT TRANSFORM(id, kind) ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe'
        WITH SERDEPROPERTIES ('field.delim' = ':') USING "sed 's/:/ is a /'" AS line FROM pets""",
    "SELECT TRANSFORM(kind, count(*)) USING 'cat' AS (kind string, n int) FROM pets GROUP BY kind",
    "SELECT count(*) FROM (SELECT TRANSFORM(id) USING 'wc -l' AS n FROM pets WHERE id > 9) t",
    """FROM (FROM pets MAP kind, id USING 'cat' AS kind, id CLUSTER BY kind) m
        REDUCE m.kind, m.id USING 'python3 runs.py' AS kind, total""",
]

RUNS = """import itertools, sys
for key, lines in itertools.groupby((line.split("\\t") for line in sys.stdin), lambda fields: fields[0]):
    print(key, sum(int(fields[1]) for fields in lines), sep="\\t")
"""


def fetch_jar(coordinates):
    [jar] = Path(succeeded(run(PEER, "jars", coordinates)).removesuffix("/*:")).glob("*.jar")
    return jar


def build_samples(jar, libraries, edition="first"):
    source = Path(__file__).with_name("SampleFunctions.java").read_text()
    work = jar.parent / f"{edition}-classes"
    work.mkdir(exist_ok=True)
    (work / "SampleFunctions.java").write_text(source.replace("first edition", f"{edition} edition"))
    options = ["-source", "8", "-target", "8", "-proc:none", "-cp", f"{libraries}/*", "-d", work]
    succeeded(run("javac", *options, work / "SampleFunctions.java"))
    succeeded(run("jar", "cf", jar, "-C", work, "sample"))
    return jar


def prepare_tables(sql, files):
    """Defines all that `SCRIPTS` need, with its files in the directory `files`."""
    (files / "runs.py").write_text(RUNS)
    sql(f"ADD FILE {files}/runs.py")
    for table in TABLES:
        sql(table)


def prepare(sql, jars, files):
    """Also all that `QUERIES` need."""
    prepare_tables(sql, files)
    sql(f"ADD JARS {' '.join(map(str, jars))}")
    for name, class_name in FUNCTIONS.items():
        sql(f"CREATE TEMPORARY FUNCTION {name} AS '{class_name}'")
    (files / "encoded").mkdir(exist_ok=True)
    lines = [base64.b64encode(line.encode()) + b"\n" for line in ["1,one", "2,\\N", "x,é"]]
    (files / "encoded/part").write_bytes(b"".join(lines))
    sql(ENCODED.format(files))


def expected(query):
    return json.loads(ANSWERS.read_text())[key(query)]


def answer(sql, query):
    """The types of its columns, and its rows in one order, as they are after a trip through JSON."""
    with sql.connection.cursor() as cursor:
        cursor.execute(query)
        rows = sorted(json.loads(json.dumps(cursor.fetchall(), default=str)), key=repr)
        return {"types": " ".join(it[1].removesuffix("_TYPE") for it in cursor.description), "rows": rows}


def write_answers(answers):
    lines = [f"{json.dumps(query)}:\n  {json.dumps(it, ensure_ascii=False)}" for query, it in answers.items()]
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def key(query):
    return " ".join(query.split())
