"""Messages to and from the daemon. crates/workers/src/wire.rs describes them."""

import socket
from typing import Any

import pyarrow as pa

WORD = 8
DONE, VALUE, FAILED = range(3)

SCALARS = {
    "void": pa.null(),
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "varchar": pa.string(),
    "char": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us"),
    "timestamp with local time zone": pa.timestamp("us", "UTC"),
    "interval_year_month": pa.month_day_nano_interval(),
    "interval_day_time": pa.duration("us"),
}


class Request:
    """The items of one message, which are read in turn. Arrays share its memory."""

    def __init__(self, data: pa.Buffer) -> None:
        self.data = data
        self.view = memoryview(data)
        self.position = 0

    def number(self) -> int:
        self.position += WORD
        return int.from_bytes(self.view[self.position - WORD : self.position], "little")

    def buffer(self) -> pa.Buffer:
        size = self.number()
        start = self.position
        self.position += size + -size % WORD
        return self.data.slice(start, size)

    def text(self) -> str:
        return str(self.buffer(), "utf-8")

    def type(self) -> pa.DataType:
        name, _, parameters = self.text().partition("(")
        children = [(self.text(), self.type()) for _ in range(self.number())]
        types = [child for _, child in children]
        match name:
            case "array":
                return pa.list_(types[0])
            case "map":
                return pa.map_(pa.bool_() if types[0] == pa.null() else types[0], types[1])
            case "struct":
                return pa.struct(children)
            case "uniontype":
                return pa.struct([("tag", pa.int8()), *((f"field{n}", it) for n, it in enumerate(types))])
            case "decimal":
                return pa.decimal128(*map(int, parameters.rstrip(")").split(",")))
        return SCALARS[name]

    def array(self, kind: pa.DataType) -> pa.Array:
        length, validity = self.number(), self.buffer()
        if kind == pa.null():
            return pa.nulls(length)
        buffers = [validity if validity.size else None, *(self.buffer() for _ in range(kind.num_buffers - 1))]
        children = [self.array(kind.field(index).type) for index in range(kind.num_fields)]
        return pa.Array.from_buffers(kind, length, buffers, children=children or None)


class Reply:
    def __init__(self, kind: int) -> None:
        self.parts: list[Any] = []
        self.number(kind)

    def number(self, number: int) -> "Reply":
        self.parts.append(number.to_bytes(WORD, "little"))
        return self

    def buffer(self, data: Any) -> "Reply":
        self.number(len(data))
        self.parts += [data, bytes(-len(data) % WORD)]
        return self

    def array(self, array: pa.Array) -> "Reply":
        if array.offset:
            array = pa.concat_arrays([array])
        kind = array.type
        self.number(len(array))
        for buffer in array.buffers()[: kind.num_buffers]:
            self.buffer(b"" if buffer is None else buffer)
        for index in range(kind.num_fields):
            self.array(array.field(index) if pa.types.is_struct(kind) else array.values)
        return self


class Connection:
    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)

    def receive(self) -> Request:
        return Request(self.read(int.from_bytes(self.read(WORD), "little")))

    def send(self, *replies: Reply) -> None:
        parts = []
        for reply in replies:
            parts += [sum(map(len, reply.parts)).to_bytes(WORD, "little"), *reply.parts]
        self.socket.sendall(b"".join(parts))

    def read(self, size: int) -> pa.Buffer:
        data = pa.allocate_buffer(size)
        rest = memoryview(data)
        while rest:
            count = self.socket.recv_into(rest)
            if not count:
                raise EOFError
            rest = rest[count:]
        return data
