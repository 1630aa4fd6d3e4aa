"""What calls return."""

import dataclasses
import functools
import posixpath
from typing import Literal, TypeVar

from .errors import FileError

_Item = TypeVar("_Item")
Stream = Literal["stdout", "stderr"]
FileType = Literal["file", "directory", "symlink", "other"]


@dataclasses.dataclass(frozen=True, repr=False)
class Result:
    """How a command ended. One that fails is a result too."""

    exit_code: int
    """As a shell reports it: 128+N for signal N, and 124 after a timeout."""
    stdout_bytes: bytes
    stderr_bytes: bytes
    timed_out: bool
    truncated: bool
    """Some output is missing: the middle of a stream of more than 16 MiB, or the start of a background command's."""
    signal: int | None
    commit_error: str | None
    """Why the script's changes to its environment were refused."""
    out_of_memory: bool = False
    """It was ended, with all that it started, because the sandbox ran out of memory. `exit_code` is then 137."""

    @functools.cached_property
    def stdout(self) -> str:
        """As UTF-8, with U+FFFD for what is not."""
        return self.stdout_bytes.decode(errors="replace")

    @functools.cached_property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    def __repr__(self) -> str:
        out, err = (
            repr(data[:200].decode(errors="replace")) + "..." * (len(data) > 200)
            for data in (self.stdout_bytes, self.stderr_bytes)
        )
        notes = "".join(
            f", {name}={value!r}"
            for name in ("timed_out", "out_of_memory", "truncated", "commit_error")
            if (value := getattr(self, name))
        )
        return f"Result(exit_code={self.exit_code}, stdout={out}, stderr={err}{notes})"


class Output(bytes):
    """A piece of a background command's output."""

    stream: Stream
    skipped: int
    """How many bytes before this piece the sandbox no longer had."""

    @property
    def data(self) -> bytes:
        return bytes(self)


@dataclasses.dataclass(frozen=True, slots=True)
class Entry:
    path: str
    """The path that was asked for, then the names below it."""
    type: FileType
    size: int
    mode: int
    """The permission bits."""
    mtime: float
    """Seconds since the Unix epoch."""
    target: str | None
    """Of a symlink."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.path.rstrip("/"))


@dataclasses.dataclass(frozen=True, slots=True)
class Match:
    path: str
    line: int
    """From 1."""
    text: str
    text_is_cut: bool
    """Of a line of more than 2,000 bytes, `text` is that much around the match."""


class Found(list[_Item]):
    """The results of a search, sorted by path."""

    def __init__(self) -> None:
        super().__init__()
        self.truncated = False
        """There are more than the limit."""
        self.errors: dict[str, FileError] = {}
        """What could not be searched, below the path that was asked for."""


@dataclasses.dataclass(frozen=True, slots=True)
class Denial:
    """What the network policy refused a sandbox."""

    host: str
    protocol: str
    """ "dns" for the look-up of a name; else "tcp", "udp", "icmp" or a number."""
    port: int | None
    count: int
    reason: str
    rule: str | None
    """The rule that would allow it."""
