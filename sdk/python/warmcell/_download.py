"""Copies a file or a tree out of a sandbox.

Every path is from the guest, so it goes one name at a time from the destination's descriptor, and follows no
symlink: not one that the guest has sent, nor one that was there.
"""

import contextlib
import errno
import os
import secrets
import stat
from collections.abc import Iterator

from . import _reading
from ._arguments import decode
from ._guest import Guest
from ._reading import Info
from ._writing import DIRECTORY, FILE, SYMLINK, Outcome
from .errors import Error, FileError

_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW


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


class _Destination:
    def __init__(self, folder: bytes) -> None:
        self._top = os.open(folder, _FOLDER)
        self._open: tuple[bytes, int] = b"", os.dup(self._top)

    def close(self) -> None:
        os.close(self._top)
        os.close(self._open[1])

    def enter(self, folder: bytes) -> int:
        """Makes it, if it is missing. The descriptor lasts until the next call."""
        if folder != self._open[0]:
            fd = os.dup(self._top)
            for name in filter(None, folder.split(b"/")):
                above = fd
                try:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(name, 0o700, dir_fd=above)
                    fd = os.open(name, _FOLDER, dir_fd=above)
                finally:
                    os.close(above)
            os.close(self._open[1])
            self._open = folder, fd
        return self._open[1]

    def set_mode(self, folder: bytes, mode: int) -> None:
        os.chmod(".", mode & 0o777, dir_fd=self.enter(folder))

    @contextlib.contextmanager
    def _draft(self, path: bytes) -> Iterator[tuple[int, str]]:
        """What is made under the draft's name then replaces the path, at once. A device is never replaced."""
        folder, name = os.path.split(path)
        fd = self.enter(folder)
        with contextlib.suppress(FileNotFoundError):
            if stat.S_IFMT(os.lstat(name, dir_fd=fd).st_mode) not in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
                raise OSError(errno.EEXIST, "it is not a regular file")
        draft = f".warmcell-{secrets.token_hex(8)}"
        try:
            yield fd, draft
            os.rename(draft, name, src_dir_fd=fd, dst_dir_fd=fd)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(draft, dir_fd=fd)
            raise

    def write(self, path: bytes, parts: Iterator[bytes], mode: int) -> None:
        with (
            self._draft(path) as (fd, draft),
            open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=fd), "wb") as file,
        ):
            for part in parts:
                file.write(part)
            os.fchmod(file.fileno(), mode & 0o777)

    def link(self, path: bytes, target: bytes) -> None:
        if b"\0" in target:
            raise OSError(errno.EINVAL, "its target has a NUL byte")
        with self._draft(path) as (fd, draft):
            os.symlink(target, draft, dir_fd=fd)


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


def download(guest: Guest, remote: bytes, local: bytes) -> Outcome:
    outcome = Outcome()
    steps = _reading.plan(guest, tree=remote)
    entries = [info for step in steps for info in step.files]
    top = _check_plan(entries)
    for info in entries:
        if info.HasField("error") or info.type not in (FILE, DIRECTORY, SYMLINK):
            outcome.fail(decode(_below(remote, info)), info.error.code, info.error.message)
    if top.HasField("error"):
        return outcome

    if os.path.islink(local):  # an earlier download may have left one at the caller's own path too
        outcome.fail(decode(local), errno.ELOOP, "it is a symlink, which a download does not follow")
        return outcome
    real = os.path.realpath(local)
    folder = real if _is(top, DIRECTORY) else os.path.dirname(real)
    is_new = not os.path.lexists(real)
    try:
        os.makedirs(folder, exist_ok=True)
        destination = _Destination(folder)
    except OSError as error:
        outcome.fail(decode(local), error.errno, error.strerror)
        return outcome

    with contextlib.closing(destination):
        folders = sorted((info for info in entries if _is(info, DIRECTORY)), key=lambda info: bytes(info.path))
        folders = folders if is_new else folders[1:]  # a top that is there keeps its mode
        for info in folders:
            with _noting(outcome, _below(remote, info)):
                destination.set_mode(info.path, info.mode | stat.S_IRWXU)
        for info, parts in _reading.run(guest, steps, lambda info: _below(remote, info) if _is(info, FILE) else None):
            with _noting(outcome, _below(remote, info)):
                destination.write(info.path or os.path.basename(real), parts, info.mode)
        for info in (info for info in entries if _is(info, SYMLINK)):
            with _noting(outcome, _below(remote, info)):
                destination.link(info.path, info.target)
        # A folder that its owner cannot write gets that mode only after its content.
        for info in (info for info in reversed(folders) if ~info.mode & stat.S_IRWXU):
            with _noting(outcome, _below(remote, info)):
                destination.set_mode(info.path, info.mode)
    return outcome
