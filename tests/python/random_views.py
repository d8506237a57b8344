"""Seeded views, queries that resemble them, and writes, over a small star of transactional tables."""

import random
from dataclasses import dataclass, field, replace

TABLES = [
    """CREATE TRANSACTIONAL TABLE sale (id int, shop int, item int, qty int, price decimal(7,2), note string)
        PARTITIONED BY (day int) STORED AS ORC""",
    "CREATE TRANSACTIONAL TABLE shop (id int, city string, size bigint) STORED AS ORC",
    "CREATE TRANSACTIONAL TABLE item (id int, kind string, weight double) STORED AS PARQUET",
]
JOINS = {
    "shop": [
        "JOIN shop h ON s.shop = h.id",
        "JOIN shop h ON h.id = s.shop",
        "LEFT JOIN shop h ON s.shop = h.id",
    ],
    "item": ["JOIN item i ON s.item = i.id", "LEFT JOIN item i ON s.item = i.id AND i.kind <> 'b'"],
    "twin": ["JOIN sale t ON t.id = s.item"],
}
KEYS = {
    "sale": ["s.shop", "s.item", "s.day", "s.note", "s.qty % 3", "s.qty"],
    "shop": ["h.city", "h.id", "coalesce(h.city, 'none')"],
    "item": ["i.kind", "i.weight"],
    "twin": ["t.shop"],
}
MEASURES = {
    "sale": ["s.qty", "s.price", "s.qty * s.price", "coalesce(s.price, 0)"],
    "shop": ["h.size"],
    "item": ["i.weight"],
    "twin": ["t.qty"],
}


@dataclass(frozen=True)
class Select:
    joins: dict[str, str]
    filters: list[str]
    keys: list[str]
    # Without calls it does not aggregate.
    calls: list[str] = field(default_factory=list)
    grouping: str = ""

    def __str__(self):
        items = ", ".join(f"{item} AS c{place}" for place, item in enumerate(self.keys + self.calls))
        where = f" WHERE {' AND '.join(self.filters)}" if self.filters else ""
        group = f" GROUP BY {', '.join(self.keys)}{self.grouping}" if self.calls and self.keys else ""
        return f"SELECT {items} FROM sale s {' '.join(self.joins.values())}{where}{group}"


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def some(self, items, least, most):
        return self.random.sample(items, min(len(items), self.random.randint(least, most)))

    def chance(self, share):
        return self.random.random() < share

    def condition(self, key):
        if any(text in key for text in ("note", "city", "kind")):
            values = ["'a'", "'b'", "'c'", "''"]
        else:
            values = list("012345")
        a, b = self.some(values, 2, 2)
        forms = [f"{key} {op} {a}" for op in ("=", "<>", "<", "<=", ">", ">=")]
        forms += [f"{key} IN ({a}, {b})", f"{key} IS NOT NULL", f"{key} IS NULL", f"{key} NOT IN ({a}, {b})"]
        return self.random.choice([*forms, f"({key} > {a} OR {key} IS NULL)", f"{key} BETWEEN {a} AND {b}"])

    def view(self):
        names = self.some(["shop", "item"], 0, 2) + (["twin"] if self.chance(0.1) else [])
        joins = {name: self.random.choice(JOINS[name]) for name in names}
        keys, measures = (among(columns, joins) for columns in (KEYS, MEASURES))
        filters = [self.condition(key) for key in self.some(keys, 1, 2) if self.chance(0.35)]
        if self.chance(0.3):
            return Select(joins, filters, sorted({*self.some(keys, 3, 6), *self.some(measures, 1, 3)}))
        calls = ["count(*)"]
        for measure in self.some(measures, 1, 2):
            calls += [
                f"{function}({measure})" for function in self.some(["sum", "count", "min", "max"], 2, 4)
            ]
            calls += [self.random.choice([f"avg({measure})", f"count(DISTINCT {measure})"])] * self.chance(
                0.2
            )
        return Select(joins, filters, self.some(keys, 0, 4), calls)

    def options(self, view):
        partitioned = f"PARTITIONED ON (c{self.random.randrange(len(view.keys))})" if view.keys else ""
        return " ".join(
            [
                partitioned * self.chance(0.3) * ("weight" not in str(view)),
                "STORED AS PARQUET" * self.chance(0.15)
                or "TBLPROPERTIES ('transactional' = 'true')" * self.chance(0.4),
            ]
        )

    def query(self, view):
        """Most can be answered from the view, and the others very nearly."""
        joins, filters, keys = dict(view.joins), list(view.filters), list(view.keys)
        for name in ("shop", "item"):
            if name not in joins and self.chance(0.5 if f"s.{name}" in keys else 0.05):
                joins[name] = self.random.choice(JOINS[name])
                keys += self.some(KEYS[name], 1, 2)
            elif name in joins and self.chance(0.08):
                joins[name] = self.random.choice(JOINS[name])
        keys += self.some(among(KEYS, joins), 1, 1) * self.chance(0.1)
        keys = list(dict.fromkeys(keys))
        if filters and self.chance(0.4):
            changed = filters.pop(self.random.randrange(len(filters)))
            filters.append(self.condition(next(key for key in among(KEYS, joins) if key in changed)))
        filters += [self.condition(key) for key in self.some(keys, 0, 2) if self.chance(0.6)]
        if not view.calls and self.chance(0.5):
            return self.nest(Select(joins, filters, self.some(keys, 1, 3)))

        calls = [*view.calls, "count(*)"]
        calls += [call.replace("sum", "avg") for call in view.calls if call.startswith("sum")]
        for key in self.some(keys, 1, 1):
            calls += [f"min({key})", f"count(DISTINCT {key})", f"count({key})"]
        if not view.calls or self.chance(0.1):
            calls += [f"sum({measure})" for measure in self.some(among(MEASURES, joins), 1, 2)]
        query = Select(
            joins, filters, keys if self.chance(0.3) else self.some(keys, 0, 2), self.some(calls, 1, 3)
        )
        return self.nest(replace(query, grouping=" WITH ROLLUP" * self.chance(0.15)))

    def nest(self, query):
        return self.random.choice(
            [
                *[str(query)] * 6,
                f"SELECT * FROM ({query}) q WHERE c0 IS NOT NULL",
                f"WITH q AS ({query}) SELECT * FROM q a JOIN (SELECT DISTINCT c0 k FROM q) b ON c0 = k",
                f"SELECT id, (SELECT count(c0) FROM ({query}) q) FROM shop",
                f"{query} UNION ALL {query}",
            ]
        )

    def insert(self, table, rows):
        def value(*choices):
            return "NULL" if self.chance(0.12) else str(self.random.choice(choices))

        def row():
            number, text = value(*range(6)), value("'a'", "'b'", "'c'", "''")
            if table == "shop":
                return f"({number}, {text}, {value(1, 10, 2**40)})"
            if table == "item":
                return f"({number}, {text}, {value(0.5, 1.25, 4.0)})"
            measures = f"{value(*range(6))}, {value('0.01', '2.50', '99999.99', '-7.00')}"
            item, day = value(*range(6)), value(*range(4))
            return f"({value(*range(200))}, {number}, {item}, {measures}, {text}, {day})"

        return f"INSERT INTO {table} VALUES {', '.join(row() for _ in range(rows))}"

    def write(self):
        number = self.random.randrange(4)
        if self.chance(0.7):
            return self.insert(
                self.random.choice(["sale", "sale", "shop", "item"]), self.random.randint(1, 4)
            )
        return self.random.choice(
            [
                f"DELETE FROM sale WHERE qty = {number} AND shop > 2",
                f"UPDATE sale SET price = price / 2, shop = {number} WHERE item = {number}",
                f"UPDATE shop SET city = 'c' WHERE id = {number}",
                f"ALTER TABLE sale DROP IF EXISTS PARTITION (day = {number})",
                f"INSERT OVERWRITE TABLE sale PARTITION (day = {number * 2}) VALUES (1, 1, 1, 1, 1, 'a')",
                "ALTER TABLE sale COMPACT 'major' AND WAIT",
                "ALTER TABLE sale COMPACT 'minor' AND WAIT",
                "ALTER TABLE item COMPACT 'minor' AND WAIT",
            ]
        )


def among(columns, joins):
    return [column for table in ["sale", *joins] for column in columns[table]]
