"""Copies a file or a tree out of a sandbox. Nothing that the guest sends is trusted."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator

from . import _reading
from ._arguments import decode
from ._destination import Destination
from ._guest import Guest
from ._reading import Info, Step
from ._sparse import Part
from ._writing import DIRECTORY, FILE, SYMLINK, Outcome
from .errors import Error, FileError, LimitError

_UNKNOWN_DISK = 1 << 30
"""The default of 0.1.0, whose manager does not tell it."""


def _is(info: Info, kind: int) -> bool:
    return bool(info.type == kind and not info.HasField("error"))


def _check_plan(entries: list[Info]) -> Info:
    """Returns the top. A plan with a bad path is refused whole, before anything is written."""
    for info in entries:
        if info.path and (b"\0" in info.path or {b"", b".", b".."} & set(info.path.split(b"/"))):
            raise Error(f"the guest sent the path {decode(info.path[:300])!r}, which leads out of the destination")
    tops = [info for info in entries if not info.path]
    top = tops[0] if len(tops) == 1 else None
    if top is None or not (top.HasField("error") or _is(top, DIRECTORY) or (_is(top, FILE) and len(entries) == 1)):
        raise Error("the guest's plan is not that of one file or one tree")
    return top


class _Limit:
    """Holes count too, since not every file system has them."""

    def __init__(self, guest: Guest, max_bytes: int | None) -> None:
        # The manager's word, since the guest's would bound nothing.
        self._most = max_bytes or guest.lease.grant.disk_bytes or _UNKNOWN_DISK
        self._origin = "" if max_bytes else ", the sandbox's disk"
        self._received = 0

    def check(self, size: int) -> None:
        if size > self._most:
            raise LimitError(
                f"the download is larger than its limit of {self._most} bytes{self._origin}; raise max_bytes"
            )

    def counted(self, parts: Iterable[Part]) -> Iterator[Part]:
        for hole, data in parts:
            self._received += hole + len(data)
            self.check(self._received)
            yield hole, data


def _first_names(files: list[Info]) -> dict[bytes, bytes]:
    """For each further name of a file, the name under which it is read."""
    seen: dict[tuple[int, int], bytes] = {}
    firsts = {}
    for info in (info for info in files if info.HasField("inode")):
        if (first := seen.setdefault((info.inode.device, info.inode.number), info.path)) != info.path:
            firsts[info.path] = first
    return firsts


def _below(top: bytes, info: Info) -> bytes:
    return os.path.join(top, info.path) if info.path else top


@contextlib.contextmanager
def _noting(outcome: Outcome, name: bytes) -> Iterator[None]:
    """One path's failure is noted. That of the sandbox ends the download."""
    try:
        yield
    except OSError as error:
        if isinstance(error, Error) and not isinstance(error, FileError):
            raise
        outcome.fail(decode(name), error.errno, error.strerror)
    else:
        if decode(name) not in outcome.errors:
            outcome.results[decode(name)] = None


class _Download:
    def __init__(self, guest: Guest, remote: bytes, steps: list[Step], limit: _Limit) -> None:
        self._guest, self._remote, self._steps, self._limit = guest, remote, steps, limit
        self.outcome = Outcome()
        self._entries = [info for step in steps for info in step.files]
        self.top = _check_plan(self._entries)
        self._firsts = _first_names(self._all(FILE))
        limit.check(sum(info.size for info in self._all(FILE) if info.path not in self._firsts))
        for info in self._entries:
            if info.HasField("error") or info.type not in (FILE, DIRECTORY, SYMLINK):
                self.outcome.fail(decode(_below(remote, info)), info.error.code, info.error.message)

    def _all(self, kind: int) -> list[Info]:
        return [info for info in self._entries if _is(info, kind)]

    def _noting(self, info: Info) -> contextlib.AbstractContextManager[None]:
        return _noting(self.outcome, _below(self._remote, info))

    def _path_to_read(self, info: Info) -> bytes | None:
        return _below(self._remote, info) if _is(info, FILE) and info.path not in self._firsts else None

    def _copy_files(self, destination: Destination, top_name: bytes) -> None:
        written = set()
        for info, parts in _reading.run(self._guest, self._steps, self._path_to_read, skip_holes=True):
            with self._noting(info):
                destination.write(info.path or top_name, self._limit.counted(parts), info.mode, info.mtime_ns)
                written.add(info.path)
        for info in (info for info in self._all(FILE) if info.path in self._firsts):
            with self._noting(info):
                if self._firsts[info.path] not in written:
                    raise OSError(errno.EIO, "it is a hard link to a file that was not copied")
                destination.hard_link(info.path, self._firsts[info.path])

    def copy_to(self, destination: Destination, top_name: bytes, is_new: bool) -> None:
        folders = sorted(self._all(DIRECTORY), key=lambda info: bytes(info.path))
        folders = folders if is_new else folders[1:]  # a top that is there keeps its mode and time
        for info in folders:
            with self._noting(info):
                destination.set_mode(info.path, info.mode | stat.S_IRWXU)
        self._copy_files(destination, top_name)
        for info in self._all(SYMLINK):
            with self._noting(info):
                destination.symlink(info.path, info.target, info.mtime_ns)
        for info in folders:
            with self._noting(info):
                destination.set_time(info.path, info.mtime_ns)
        # A folder that its owner cannot write gets that mode only after its content.
        for info in (info for info in reversed(folders) if ~info.mode & stat.S_IRWXU):
            with self._noting(info):
                destination.set_mode(info.path, info.mode)


def download(guest: Guest, remote: bytes, local: bytes, max_bytes: int | None) -> Outcome:
    job = _Download(guest, remote, _reading.plan(guest, tree=remote), _Limit(guest, max_bytes))
    outcome = job.outcome
    if job.top.HasField("error"):
        return outcome

    if os.path.islink(local):  # an earlier download may have left one at the caller's own path too
        outcome.fail(decode(local), errno.ELOOP, "it is a symlink, which a download does not follow")
        return outcome
    real = os.path.realpath(local)
    is_tree = _is(job.top, DIRECTORY)
    folder = real if is_tree else os.path.dirname(real)
    is_new = is_tree and not os.path.lexists(real)
    try:
        os.makedirs(folder, exist_ok=True)
        destination = Destination(folder, is_new)
    except OSError as error:
        outcome.fail(decode(local), error.errno, error.strerror)
        return outcome
    with destination:
        job.copy_to(destination, os.path.basename(real), is_new)
    return outcome
