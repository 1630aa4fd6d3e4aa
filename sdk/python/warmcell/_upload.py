"""Copies a local file or tree into a sandbox."""

import dataclasses
import errno
import os
import stat
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from ._arguments import check_path_count, decode
from ._batches import BATCH_BYTES
from ._glob import Globs
from ._guest import Guest
from ._revision import check_paths, is_faithful
from ._sparse import has_holes
from ._writing import DIRECTORY, FILE, SYMLINK, Outcome, Write, send


class _Found(NamedTuple):
    local: bytes
    remote: bytes
    info: os.stat_result

    @property
    def mtime_ns(self) -> int:
        """A time before 1678 or after 2262 gives the nearest one that the wire has."""
        return max(-(2**63), min(self.info.st_mtime_ns, 2**63 - 1))

    @property
    def is_locked(self) -> bool:
        """Whether it is a folder that its owner cannot write."""
        return stat.S_ISDIR(self.info.st_mode) and bool(~self.info.st_mode & stat.S_IRWXU)

    def write(self, kind: int, content: bytes | IO[bytes] = b"", mode: int | None = None, **flags: bool) -> Write:
        return Write(decode(self.remote), self.remote, kind, content, mode, mtime_ns=self.mtime_ns, **flags)


def _walk(local: bytes, remote: bytes, excluded: Globs, outcome: Outcome) -> list[_Found]:
    """Each folder comes before what is in it."""
    found: list[_Found] = []
    folders = [b""]
    while folders:
        folder = folders.pop()
        try:
            names = sorted(os.listdir(os.path.join(local, folder)))
        except OSError as error:
            outcome.fail(decode(os.path.join(local, folder)), error.errno)
            continue
        for path in (os.path.join(folder, name) for name in names):
            if excluded.match(path):
                continue
            try:
                info = os.lstat(os.path.join(local, path))
            except OSError as error:
                outcome.fail(decode(os.path.join(local, path)), error.errno)
                continue
            found.append(_Found(os.path.join(local, path), os.path.join(remote, path), info))
            if stat.S_ISDIR(info.st_mode):
                folders.append(path)
        check_path_count(len(found))
    return found


def _write_for(entry: _Found, follow: bool) -> Iterator[Write]:
    """A generator, so that a large file stays open while it is sent."""
    mode = entry.info.st_mode
    if stat.S_ISDIR(mode):
        yield Write(decode(entry.remote), entry.remote, DIRECTORY, mode=stat.S_IMODE(mode) | stat.S_IRWXU)
    elif stat.S_ISLNK(mode):
        yield entry.write(SYMLINK, os.readlink(entry.local))
    elif stat.S_ISREG(mode):
        with open(os.open(entry.local, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW)), "rb") as file:
            # By what it reads, not by its size: the file may be growing, or in /proc.
            size = os.fstat(file.fileno()).st_size
            content = file.read(size + 1) if size < BATCH_BYTES else None
            if content is None or len(content) > size:
                file.seek(0)
                yield entry.write(FILE, file, stat.S_IMODE(mode), sparse=has_holes(entry.info))
            else:
                yield entry.write(FILE, content, stat.S_IMODE(mode), sparse=has_holes(entry.info))
    else:
        raise OSError(errno.EINVAL, "it is not a regular file, a folder or a symlink")


def _split_hard_links(found: list[_Found]) -> tuple[list[_Found], list[tuple[_Found, _Found]]]:
    """What is to be sent; and each further name of a file, with the name under which that is sent."""
    firsts: dict[tuple[int, int], _Found] = {}
    plain, links = [], []
    for entry in found:
        has_others = stat.S_ISREG(entry.info.st_mode) and entry.info.st_nlink > 1
        first = firsts.setdefault((entry.info.st_dev, entry.info.st_ino), entry) if has_others else entry
        if first is entry:
            plain.append(entry)
        else:
            links.append((entry, first))
    return plain, links


def _last_writes(found: list[_Found], links: list[tuple[_Found, _Found]], outcome: Outcome) -> Iterator[Write]:
    """A folder's time changes with each entry that is made in it, and its mode may lock its owner out."""
    for entry, first in links:
        if decode(first.remote) in outcome.results:
            yield entry.write(FILE, first.remote, hard_link=True)
        else:  # an older file may be there, which this one must not stand for
            outcome.fail(decode(entry.remote), errno.EIO, "it is a hard link to a file that was not copied")
    folders = [entry for entry in found if stat.S_ISDIR(entry.info.st_mode) and decode(entry.remote) in outcome.results]
    yield from (entry.write(DIRECTORY) for entry in folders if not entry.is_locked)
    for entry in (entry for entry in reversed(folders) if entry.is_locked):
        yield entry.write(DIRECTORY, mode=stat.S_IMODE(entry.info.st_mode))


def _needs_top(guest: Guest, remote: bytes, outcome: Outcome) -> bool:
    """A folder that is there already, such as /tmp, keeps its own mode and time."""
    info = guest.call("Stat", path=remote, follow=True).result().info
    if info.error.code not in (0, errno.ENOENT):
        outcome.fail(decode(remote), info.error.code, info.error.message)
    elif not info.error.code and info.type != DIRECTORY:
        outcome.fail(decode(remote), errno.ENOTDIR, "a folder cannot replace a file")
    outcome.check()
    return bool(info.error.code)


def upload(guest: Guest, local: bytes, remote: bytes, excluded: Globs) -> Outcome:
    faithful = is_faithful(guest)
    if not faithful:
        check_paths(guest, [remote])
    outcome = Outcome()
    try:
        found = [_Found(local, remote, os.stat(local))]
    except OSError as error:
        outcome.fail(decode(local), error.errno)
        return outcome
    if stat.S_ISDIR(found[0].info.st_mode):
        found = found * _needs_top(guest, remote, outcome) + _walk(local, remote, excluded, outcome)
    found, links = _split_hard_links(found) if faithful else (found, [])

    def writes(entries: Iterable[_Found]) -> Iterator[Write]:
        for entry in entries:
            try:
                yield from _write_for(entry, follow=entry.local == local)
            except OSError as error:
                outcome.fail(decode(entry.local), error.errno, error.strerror)

    def put(each: Iterator[Write], in_order: bool = False) -> None:
        """A lease adopted from 0.1.0 takes no times and no holes."""
        plain = (dataclasses.replace(write, mtime_ns=None, sparse=False) for write in each)
        send(guest, each if faithful else plain, outcome, in_order=in_order)

    # An earlier copy may have left a folder locked, so those are opened first.
    put(writes(entry for entry in found if entry.is_locked), in_order=True)
    put(writes(found))
    put(_last_writes(found, links, outcome), in_order=True)
    return outcome
