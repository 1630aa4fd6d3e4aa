"""Copies a local file or tree into a sandbox."""

import errno
import os
import stat
from collections.abc import Iterator

from ._arguments import check_path_count, decode
from ._batches import BATCH_BYTES
from ._glob import Globs
from ._guest import Guest
from ._writing import DIRECTORY, FILE, SYMLINK, Outcome, Write, send

_Found = tuple[bytes, bytes, int]  # the local path, the remote one, and the whole mode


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
            if excluded.match(decode(path)):
                continue
            try:
                mode = os.lstat(os.path.join(local, path)).st_mode
            except OSError as error:
                outcome.fail(decode(os.path.join(local, path)), error.errno)
                continue
            found.append((os.path.join(local, path), os.path.join(remote, path), mode))
            if stat.S_ISDIR(mode):
                folders.append(path)
        check_path_count(len(found))
    return found


def _write_for(local: bytes, remote: bytes, mode: int, follow: bool) -> Iterator[Write]:
    """A generator, so that a large file stays open while it is sent."""
    name = decode(remote)
    if stat.S_ISDIR(mode):
        yield Write(name, remote, DIRECTORY, mode=stat.S_IMODE(mode) | stat.S_IRWXU)
    elif stat.S_ISLNK(mode):
        yield Write(name, remote, SYMLINK, os.readlink(local))
    elif stat.S_ISREG(mode):
        with open(os.open(local, os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW)), "rb") as file:
            # By what it reads, not by its size: the file may be growing, or in /proc.
            size = os.fstat(file.fileno()).st_size
            content = file.read(size + 1) if size < BATCH_BYTES else None
            if content is None or len(content) > size:
                file.seek(0)
                yield Write(name, remote, FILE, file, stat.S_IMODE(mode))
            else:
                yield Write(name, remote, FILE, content, stat.S_IMODE(mode))
    else:
        raise OSError(errno.EINVAL, "it is not a regular file, a folder or a symlink")


def _needs_top(guest: Guest, remote: bytes, outcome: Outcome) -> bool:
    """A folder that is there already, such as /tmp, keeps its own mode."""
    info = guest.call("Stat", path=remote, follow=True).result().info
    if info.error.code not in (0, errno.ENOENT):
        outcome.fail(decode(remote), info.error.code, info.error.message)
    elif not info.error.code and info.type != DIRECTORY:
        outcome.fail(decode(remote), errno.ENOTDIR, "a folder cannot replace a file")
    outcome.check()
    return bool(info.error.code)


def upload(guest: Guest, local: bytes, remote: bytes, excluded: Globs) -> Outcome:
    outcome = Outcome()
    try:
        found = [(local, remote, os.stat(local).st_mode)]
    except OSError as error:
        outcome.fail(decode(local), error.errno)
        return outcome
    if stat.S_ISDIR(found[0][2]):
        found = found * _needs_top(guest, remote, outcome) + _walk(local, remote, excluded, outcome)

    def writes(entries: list[_Found]) -> Iterator[Write]:
        for source, target, mode in entries:
            try:
                yield from _write_for(source, target, mode, follow=source == local)
            except OSError as error:
                outcome.fail(decode(source), error.errno, error.strerror)

    # A folder that its owner cannot write is opened first, since an earlier copy may have locked it, and locked last.
    locked = [entry for entry in found if stat.S_ISDIR(entry[2]) and ~entry[2] & stat.S_IRWXU]
    send(guest, writes(locked), outcome, in_order=True)
    send(guest, writes(found), outcome)
    last = (Write(decode(path), path, DIRECTORY, mode=stat.S_IMODE(mode)) for _, path, mode in reversed(locked))
    send(guest, last, outcome, in_order=True)
    return outcome
