"""Finds a user's function, and calls it in its parameter style."""

import decimal
import functools
import hashlib
import importlib
import inspect
import itertools
import linecache
import math
import pickle
import sys
import textwrap
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

SCALAR, AGGREGATE, TABLE = range(3)
# A table function's rows are sent on in pieces of this many.
PIECE_ROWS = 32768
# Hive's rounding, with room for any decimal.
ROUNDING = decimal.Context(prec=80, rounding=decimal.ROUND_HALF_UP)


class Function:
    def __init__(self, kind: int, target: Any, style: str, inputs: list[pa.DataType], result: pa.DataType):
        self.style, self.inputs, self.result = style, inputs, result
        is_class = inspect.isclass(target)
        self.is_incremental = is_class and kind == AGGREGATE
        self.has_partials = self.is_incremental and hasattr(target, "merge")
        # An object may keep what it needs from call to call.
        self.target = target() if is_class and kind != AGGREGATE else target
        if not callable(self.target):
            raise TypeError(f"the handler is a {type(self.target).__name__}, which cannot be called")
        if self.is_incremental and not (hasattr(target, "update") and hasattr(target, "result")):
            raise TypeError("the class of an aggregate needs the methods update and result")

    def call(self, arrays: list[pa.Array], rows: int) -> pa.Array:
        if self.style == "row":
            return from_values(list(itertools.starmap(self.target, self.rows(arrays, rows))), self.result)
        return from_column(self.target(*map(self.column, arrays)), self.result)

    def aggregate(self, groups: pa.ListArray, partials: pa.ListArray, is_final: bool) -> pa.Array:
        offsets = groups.offsets.to_pylist()
        columns = [self.column(array) for array in groups.values.flatten()]
        results = []
        for (start, end), earlier in zip(itertools.pairwise(offsets), partials.to_pylist(), strict=True):
            own = [self.part(column, start, end) for column in columns]
            if not self.is_incremental:
                results.append(self.target(*own))
                continue
            state = self.target()
            for partial in earlier:
                state.merge(pickle.loads(partial))
            if self.style == "row":
                for row in zip(*own, strict=True) if own else [()] * (end - start):
                    state.update(*row)
            elif end > start:
                state.update(*own)
            results.append(state.result() if is_final else pickle.dumps(state))
        if not is_final:
            return pa.array(results, pa.binary())
        results = [value.as_py() if isinstance(value, pa.Scalar) else value for value in results]
        return from_values(results, self.result, from_pandas=self.style == "pandas")

    def generate(self, arrays: list[pa.Array], rows: int) -> Iterator[tuple[pa.Array, pa.Array]]:
        """Pieces of rows, each with the input row that every row came from."""
        if self.style == "row":
            made = (self.target(*row) for row in self.rows(arrays, rows))
            yield from self.pieces((source, row) for source, own in enumerate(made) for row in own or ())
            return
        made = self.target(*map(self.column, arrays))
        if self.style == "pandas":
            frame: Any = made if hasattr(made, "columns") else pandas().DataFrame(made)
            sources, columns = frame.index.to_numpy(), [column for _, column in frame.items()]
        else:
            sources, table = made
            columns = getattr(table, "columns", table)
        sources = from_column(sources, pa.int32())
        order = importlib.import_module("pyarrow.compute").sort_indices(sources)
        yield sources.take(order), self.structs(columns, from_column).take(order)

    def finish(self) -> Iterator[tuple[pa.Array, pa.Array]]:
        if hasattr(self.target, "finish"):
            yield from self.pieces((0, row) for row in self.target.finish() or ())

    def pieces(self, made: Iterator[tuple[int, Any]]) -> Iterator[tuple[pa.Array, pa.Array]]:
        while piece := list(itertools.islice(made, PIECE_ROWS)):
            rows = [row if isinstance(row, tuple) else (row,) for _, row in piece]
            sources = pa.array([source for source, _ in piece], pa.int32())
            yield sources, self.structs(list(zip(*rows, strict=True)), from_values)

    def structs(self, columns: list[Any], convert: Any) -> pa.Array:
        fields = list(self.result)
        if len(columns) != len(fields):
            raise ValueError(f"it gave {len(columns)} columns, and is declared with {len(fields)}")
        arrays = [convert(column, field.type) for column, field in zip(columns, fields, strict=True)]
        return pa.StructArray.from_arrays(arrays, fields=fields)

    def rows(self, arrays: list[pa.Array], count: int) -> Iterable[tuple[Any, ...]]:
        return zip(*map(self.column, arrays), strict=True) if arrays else itertools.repeat((), count)

    def column(self, array: pa.Array) -> Any:
        if self.style == "arrow":
            return array
        if self.style == "pandas":
            return to_series(array)
        if pa.types.is_nested(array.type):
            return array.to_pylist(maps_as_pydicts="lossy")
        return array.to_pylist()

    def part(self, column: Any, start: int, end: int) -> Any:
        return column.iloc[start:end].reset_index(drop=True) if self.style == "pandas" else column[start:end]


def pandas() -> Any:
    return importlib.import_module("pandas")


def to_series(array: pa.Array) -> Any:
    # By itself pandas would hold such integers as doubles, and round the large ones.
    if array.null_count and (pa.types.is_integer(array.type) or pa.types.is_boolean(array.type)):
        name = "boolean" if pa.types.is_boolean(array.type) else f"Int{array.type.bit_width}"
        return array.to_pandas(types_mapper={array.type: pandas().api.types.pandas_dtype(name)}.get)
    if pa.types.is_nested(array.type):
        return array.to_pandas(maps_as_pydicts="lossy", integer_object_nulls=True)
    return array.to_pandas()


def from_values(values: Any, kind: pa.DataType, from_pandas: bool = False) -> pa.Array:
    are_integers = pa.types.is_integer(kind) and set(map(type, values)) <= {int, types.NoneType}
    if has_digits(kind) and not are_integers:
        values = list(map(fitter(kind), values))
    return whole(pa.array(values, kind, from_pandas=from_pandas))


def has_digits(kind: pa.DataType) -> bool:
    """Whether it holds integers or decimals."""
    inner = (has_digits(kind.field(index).type) for index in range(kind.num_fields))
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind) or any(inner))


def fitter(kind: pa.DataType) -> Callable[[Any], Any]:
    """What rounds decimals, which Arrow would refuse to, and refuses fractions, which it would cut off."""
    if not has_digits(kind):
        return lambda value: value
    if pa.types.is_map(kind):
        key, item = fitter(kind.key_type), fitter(kind.item_type)
        return unless_missing(lambda entries: [(key(k), item(v)) for k, v in dict(entries).items()])
    if pa.types.is_list(kind):
        item = fitter(kind.value_type)
        return unless_missing(lambda items: list(map(item, items)))
    if pa.types.is_struct(kind):
        members = {field.name: fitter(field.type) for field in kind}

        def fit_members(value: Any) -> dict[str, Any]:
            named = value if isinstance(value, dict) else dict(zip(members, value, strict=True))
            return {name: fit(named.get(name)) for name, fit in members.items()}

        return unless_missing(fit_members)
    if pa.types.is_decimal(kind):
        unit = decimal.Decimal(1).scaleb(-kind.scale)
        return unless_missing(lambda value: ROUNDING.quantize(decimal.Decimal(str(value)), unit))
    return unless_missing(integer)


def unless_missing(fit: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def fit_any(value: Any) -> Any:
        is_missing = math.isnan(value) if isinstance(value, float) else type(value).__name__ == "NAType"
        return None if value is None or is_missing else fit(value)

    return fit_any


def integer(value: Any) -> int:
    if isinstance(value, str | bytes) or value != int(value):
        raise ValueError(f"{value!r} is not an integer")
    return int(value)


def from_column(column: Any, kind: pa.DataType) -> pa.Array:
    """Of a Series, an Arrow or NumPy array or a list; or for a struct, of a DataFrame."""
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return whole(column).cast(kind)
    if pa.types.is_struct(kind) and hasattr(column, "columns"):
        arrays = [from_column(column[field.name], field.type) for field in kind]
        return pa.StructArray.from_arrays(arrays, fields=list(kind))
    if not hasattr(column, "__len__") or isinstance(column, str | bytes):
        raise TypeError(f"a vectorized function must return a column, not a {type(column).__name__}")
    # Arrow checks a column that has one type by itself.
    if str(getattr(column, "dtype", "object")) != "object" and not pa.types.is_decimal(kind):
        return whole(pa.array(column, kind, from_pandas=True))
    return from_values(column, kind, from_pandas=True)


def whole(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def find(name: str, source: str, handler: str) -> Any:
    if not source:
        module_name, _, handler = handler.rpartition(".")
        module = importlib.import_module(module_name)
    else:
        module = load(name, source)
    # SQL's names have no case.
    named = [it for key, it in vars(module).items() if key.lower() == handler]
    if not hasattr(module, handler) and len(named) != 1:
        raise NameError(f"its code does not define '{handler}'. Define it, or name another with HANDLER")
    return getattr(module, handler) if hasattr(module, handler) else named[0]


@functools.cache
def load(name: str, source: str) -> types.ModuleType:
    """Runs the code once. The module has the same name in every worker, as pickled states need."""
    source, file_name = textwrap.dedent(source.lstrip("\n")).lstrip(" "), f"<{name}>"
    module = types.ModuleType("function_" + hashlib.sha256(source.encode()).hexdigest()[:16])
    sys.modules[module.__name__] = module
    linecache.cache[file_name] = (len(source), None, source.splitlines(keepends=True), file_name)
    exec(compile(source, file_name, "exec"), vars(module))
    return module
