"""Sends writes to a guest: small ones in batches, which travel side by side, and large ones as streams."""

import dataclasses
import errno
from collections.abc import Iterable, Iterator
from typing import IO, Any

from . import _wire
from ._batches import BATCH_BYTES, FRAMING, PATH_MAX, pack, pipeline
from ._guest import Guest
from ._sending import chunks, streamed
from ._sparse import read_parts
from .errors import Error, FileError, path_error, raise_for_paths

FILE, DIRECTORY, SYMLINK = 1, 2, 3
_STREAM_CHUNK = 1 << 20


@dataclasses.dataclass(slots=True)
class Write:
    name: Any
    """For results and errors."""
    path: bytes
    type: int
    content: bytes | IO[bytes] = b""
    mode: int | None = None
    exclusive: bool = False
    mtime_ns: int | None = None
    sparse: bool = False
    hard_link: bool = False
    """The content is the path of a file that has been written."""

    def describe(self, content: bytes) -> _wire.Message:
        return _wire.message(
            "FileWrite",
            path=self.path,
            type=self.type,
            content=content,
            mode=self.mode,
            exclusive=self.exclusive,
            mtime_ns=self.mtime_ns,
            sparse=self.sparse,
            hard_link=self.hard_link,
        )


class Outcome:
    """Each path's own result."""

    def __init__(self) -> None:
        self.results: dict[Any, Any] = {}
        self.errors: dict[Any, FileError] = {}

    def fail(self, name: Any, code: int | None, reason: str | None = None) -> None:
        self.results.pop(name, None)
        self.errors[name] = path_error(name, code, reason)

    def note(self, name: Any, result: _wire.Message) -> None:
        if result.HasField("error"):
            self.fail(name, result.error.code, result.error.message)
        elif name not in self.errors:
            self.results[name] = None

    def check(self) -> None:
        raise_for_paths(self.errors, self.results)


def results_of(response: _wire.Message, count: int) -> Any:
    if len(response.results) != count:
        raise Error("the guest did not give a result for each path")
    return response.results


def _stream(guest: Guest, write: Write, outcome: Outcome) -> None:
    def requests() -> Iterator[_wire.Message]:
        yield _wire.message("WriteFileRequest", file=write.describe(b""))
        if write.sparse and not isinstance(write.content, bytes):
            parts = read_parts(write.content.fileno(), _STREAM_CHUNK)
        else:
            parts = ((0, chunk) for chunk in chunks(write.content, _STREAM_CHUNK, "content"))
        for hole, chunk in parts:
            yield _wire.message("WriteFileRequest", hole=hole, content=chunk)
        yield _wire.message("WriteFileRequest", last=True)

    try:
        with streamed(guest, "WriteFile", requests()) as call:
            outcome.note(write.name, call.next_one().result)
    except Error:
        raise
    except OSError as error:
        outcome.fail(write.name, error.errno, error.strerror)


def send(guest: Guest, writes: Iterable[Write], outcome: Outcome, in_order: bool = False) -> None:
    def small_ones() -> Iterator[tuple[tuple[Any, _wire.Message], int]]:
        for write in writes:
            content = write.content if isinstance(write.content, bytes) else None
            size = len(write.path) + len(content or b"") + FRAMING
            if len(write.path) >= PATH_MAX or (write.type == SYMLINK and len(content or b"") >= PATH_MAX):
                outcome.fail(write.name, errno.ENAMETOOLONG)
            elif content is None or size > BATCH_BYTES:
                _stream(guest, write, outcome)
            else:
                yield (write.name, write.describe(content)), size

    calls = (
        ([name for name, _ in batch], guest.call("WriteFiles", files=[file for _, file in batch]))
        for batch in pack(small_ones(), open_batches=1 if in_order else 3)
    )
    for names, response in ((names, call.result()) for names, call in calls) if in_order else pipeline(calls):
        for name, result in zip(names, results_of(response, len(names)), strict=True):
            outcome.note(name, result)
