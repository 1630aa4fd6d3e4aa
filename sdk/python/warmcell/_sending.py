"""Content from the caller, as a stream of requests."""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from typing import IO, Any

from . import _wire
from ._arguments import Content, encode
from ._guest import Guest
from .errors import InvalidError

Source = Content | IO[bytes] | IO[str] | Iterable[Content]


def chunks(source: Source, size: int, what: str) -> Iterator[bytes]:
    """It checks the source's type at once, and reads it only as it is iterated."""
    parts: Iterable[Any]
    if isinstance(source, str | bytes | bytearray | memoryview):
        parts = [encode(source, what)]
    elif hasattr(source, "read"):
        read: Any = getattr(source, "read1", source.read)  # what has come so far, of a pipe
        parts = iter(lambda: read(size) or None, None)
    elif isinstance(source, Iterable):
        parts = source
    else:
        raise InvalidError(f"{what} must be str, bytes, a file or an iterable, not {type(source).__name__}")
    encoded = (encode(part, what) for part in parts)
    return (part[start : start + size] for part in encoded for start in range(0, len(part), size))


@contextlib.contextmanager
def streamed(
    guest: Guest, method: str, requests: Iterator[_wire.Message], headers: _wire.Headers = ()
) -> Iterator[_wire.Call]:
    """grpcio reads requests on a thread of its own. An exception there cancels the call, and is raised here."""
    failures: list[Exception] = []
    begun = threading.Event()

    def guarded() -> Iterator[_wire.Message]:
        try:
            yield from requests
        except Exception as error:
            failures.append(error)
            begun.wait()
            call.cancel()

    call = guest.stream(method, guarded(), headers)
    begun.set()
    try:
        with call:
            yield call
    except Exception:
        if failures:
            raise failures[0] from None
        raise
