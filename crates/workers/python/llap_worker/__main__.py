"""The Python worker. It answers the daemon's requests, which come over a socket on standard input."""

import faulthandler
import os
import signal
import sys
import traceback
from collections.abc import Iterator

try:
    import pyarrow as pa
except ImportError as missing:
    sys.exit(f"{missing} in {sys.executable}. Install it, or set llap.python.executable.")

from .functions import Function, find
from .wire import DONE, FAILED, VALUE, Connection, Reply, Request

OPEN, CALL, AGGREGATE, GENERATE, FINISH, CLOSE = range(2, 8)


def answer(request: Request, instances: dict[int, Function]) -> Iterator[Reply]:
    verb, instance = request.number(), request.number()
    if verb == OPEN:
        instances[instance] = function = define(request)
        yield Reply(VALUE).number(False).number(False).number(function.has_partials)
        return
    if verb == CLOSE:
        instances.pop(instance, None)
        return
    function = instances[instance]
    if verb == AGGREGATE:
        is_final = bool(request.number())
        row = pa.struct((f"_{index}", kind) for index, kind in enumerate(function.inputs))
        groups, partials = request.array(pa.list_(row)), request.array(pa.list_(pa.binary()))
        yield Reply(VALUE).array(function.aggregate(groups, partials, is_final))
        return
    if verb == FINISH:
        pieces = function.finish()
    else:
        rows, arrays = request.number(), [request.array(kind) for kind in function.inputs]
        if verb == CALL:
            yield Reply(VALUE).array(function.call(arrays, rows))
            return
        pieces = function.generate(arrays, rows)
    for sources, made in pieces:
        yield Reply(VALUE).array(sources).array(made)


def define(request: Request) -> Function:
    kind, name = request.number(), request.text()
    source, handler, style = request.text(), request.text(), request.text()
    inputs = []
    for _ in range(request.number()):
        inputs.append(request.type())
        request.number()  # No argument is sent as a constant.
    return Function(kind, find(name, source, handler), style, inputs, request.type())


def trace(error: BaseException) -> str:
    """Its first line says what happened, and the frames are the user's alone."""
    report = traceback.TracebackException.from_exception(error)
    own = os.path.dirname(__file__)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(own)]
    summary = list(report.format_exception_only())[-1]
    return summary + "".join(report.format())


def main() -> None:
    connection = Connection(os.dup(0))
    # Users' code that reads its input must not take a request.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    faulthandler.enable()
    faulthandler.register(signal.SIGQUIT)
    instances: dict[int, Function] = {}
    while True:
        try:
            request = connection.receive()
        except EOFError:
            return
        try:
            # The last value goes with the end, which spares the daemon a wait.
            held: list[Reply] = []
            for reply in answer(request, instances):
                if held:
                    connection.send(held.pop())
                held.append(reply)
            connection.send(*held, Reply(DONE))
        except BaseException as error:
            connection.send(Reply(FAILED).buffer(trace(error).encode(errors="replace")))


main()
