"""The local folder that a download writes into.

Every path is from the guest, so it goes one name at a time from the folder's descriptor, and follows no symlink: not
one that the guest has sent, nor one that was there. It remembers what it has added, so that a download that breaks
off can take that back.
"""

import atexit
import contextlib
import errno
import os
import secrets
import signal
import stat
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from ._arguments import MOST_PATHS
from ._sparse import Part, write_parts

_FOLDER = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW
_OWN_DESCRIPTORS = "/proc/self/fd"

_open_ones: set["Destination"] = set()
os.register_at_fork(after_in_child=_open_ones.clear)


def _times(mtime_ns: int) -> tuple[int, int]:
    return time.time_ns(), mtime_ns


class Destination:
    """Leaving its `with` by an exception removes what it has added. What it has replaced stays."""

    def __init__(self, folder: bytes, is_new: bool) -> None:
        self._lock = threading.RLock()  # against abandon(), which a signal's handler may call on this very thread
        self._new_top = folder if is_new else None
        self._top = os.open(folder, _FOLDER)
        self._entered: tuple[bytes, int] = b"", os.dup(self._top)
        self._has_unnamed_files = os.access(_OWN_DESCRIPTORS, os.X_OK)
        self._temporary: str | None = None  # a name in the folder that was entered last
        self._added: list[bytes] = []

    def __enter__(self) -> "Destination":
        _open_ones.add(self)
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        with self._lock:
            try:
                if failure:
                    self._take_back()
            finally:
                _open_ones.discard(self)
                os.close(self._top)
                os.close(self._entered[1])

    def abandon(self) -> None:
        """The lock is never released, so the download's thread makes nothing more."""
        self._lock.acquire()
        if self in _open_ones:
            self._take_back()

    def _take_back(self) -> None:
        """A folder in which someone else has put a file meanwhile stays."""
        self._drop_temporary()
        while self._added:
            folder, name = os.path.split(self._added[-1])
            with contextlib.suppress(OSError):
                fd = self._enter(folder, make=False)
                try:
                    os.unlink(name, dir_fd=fd)
                except IsADirectoryError:
                    os.rmdir(name, dir_fd=fd)
            self._added.pop()
        if self._new_top:
            with contextlib.suppress(OSError):
                os.rmdir(self._new_top)

    def _add(self, path: bytes, create: Callable[[], object]) -> None:
        """`create` makes a path that is missing. It is noted first, since an interrupt can come at any time."""
        self._added.append(path)
        try:
            create()
        except OSError:
            self._added.pop()
            raise

    def _open_folder(self, parent: int, path: bytes, make: bool) -> int:
        name = os.path.basename(path)
        try:
            return os.open(name, _FOLDER, dir_fd=parent)
        except FileNotFoundError:
            if not make:
                raise
        if len(self._added) >= MOST_PATHS:  # a plan's paths can imply far more folders than it has entries
            raise OSError(errno.EDQUOT, os.strerror(errno.EDQUOT))
        with contextlib.suppress(FileExistsError):
            self._add(path, lambda: os.mkdir(name, 0o700, dir_fd=parent))
        return os.open(name, _FOLDER, dir_fd=parent)

    def _enter(self, folder: bytes, make: bool = True) -> int:
        """The descriptor lasts until the next call. A folder below the last costs only the steps between."""
        if folder != self._entered[0] and not folder.startswith(self._entered[0] + b"/"):
            self._move_to(b"", os.dup(self._top))
        for name in filter(None, folder[len(self._entered[0]) :].split(b"/")):
            path = os.path.join(self._entered[0], name)
            self._move_to(path, self._open_folder(self._entered[1], path, make))
        return self._entered[1]

    def _move_to(self, path: bytes, fd: int) -> None:
        (_, last), self._entered = self._entered, (path, fd)
        os.close(last)

    def set_mode(self, folder: bytes, mode: int) -> None:
        with self._lock:
            os.chmod(".", mode & 0o777, dir_fd=self._enter(folder))

    def set_time(self, folder: bytes, mtime_ns: int) -> None:
        with self._lock:
            os.utime(".", ns=_times(mtime_ns), dir_fd=self._enter(folder))

    def _new_temporary(self) -> str:
        self._temporary = f".warmcell-{secrets.token_hex(8)}"
        return self._temporary

    def _drop_temporary(self) -> None:
        if self._temporary:
            with contextlib.suppress(OSError):
                os.unlink(self._temporary, dir_fd=self._entered[1])
            self._temporary = None

    def _type_of(self, path: bytes) -> int | None:
        try:
            return stat.S_IFMT(os.lstat(os.path.basename(path), dir_fd=self._entered[1]).st_mode)
        except FileNotFoundError:
            return None

    def _put_in_place(self, path: bytes) -> None:
        """What has the temporary name replaces the path, at once. A device is never replaced."""
        fd, temporary, old = self._entered[1], self._temporary, self._type_of(path)

        def rename() -> None:
            assert temporary
            os.rename(temporary, os.path.basename(path), src_dir_fd=fd, dst_dir_fd=fd)

        if old is None:
            self._add(path, rename)
        elif old in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
            rename()
        else:
            raise OSError(errno.EEXIST, "it is not a regular file")

    def _link_in_place(self, path: bytes, source: bytes | str, source_folder: int | None = None) -> None:
        """With no folder, the source is in /proc, and is followed."""

        def link(name: bytes | str) -> None:
            follow = source_folder is None
            os.link(source, name, src_dir_fd=source_folder, dst_dir_fd=self._entered[1], follow_symlinks=follow)

        if self._type_of(path) is None:
            self._add(path, lambda: link(os.path.basename(path)))
        else:
            link(self._new_temporary())
            self._put_in_place(path)

    def _open_draft(self, folder: int) -> int:
        """It has no name where the file system allows that, so that not even SIGKILL leaves a part."""
        if self._has_unnamed_files:
            with contextlib.suppress(OSError):
                return os.open(".", os.O_WRONLY | os.O_TMPFILE, 0o600, dir_fd=folder)
        return os.open(self._new_temporary(), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)

    def write(self, path: bytes, parts: Iterable[Part], mode: int, mtime_ns: int) -> None:
        try:
            with self._lock:
                draft = self._open_draft(self._enter(os.path.dirname(path)))
            try:
                write_parts(draft, parts)
                os.fchmod(draft, mode & 0o777)
                os.utime(draft, ns=_times(mtime_ns))
                with self._lock:
                    if self._temporary:
                        os.close(os.dup(draft))  # a network file system reports a full disk here
                        self._put_in_place(path)
                    else:
                        self._link_in_place(path, f"{_OWN_DESCRIPTORS}/{draft}")
            finally:
                os.close(draft)
        finally:
            with self._lock:
                self._drop_temporary()

    def hard_link(self, path: bytes, first: bytes) -> None:
        with self._lock:
            source = os.dup(self._enter(os.path.dirname(first), make=False))
            try:
                self._enter(os.path.dirname(path))
                self._link_in_place(path, os.path.basename(first), source)
            finally:
                self._drop_temporary()  # a rename onto another name of the same file leaves both
                os.close(source)

    def symlink(self, path: bytes, target: bytes, mtime_ns: int) -> None:
        if b"\0" in target:
            raise OSError(errno.EINVAL, "its target has a NUL byte")
        with self._lock:
            folder = self._enter(os.path.dirname(path))
            temporary = self._new_temporary()
            try:
                os.symlink(target, temporary, dir_fd=folder)
                os.utime(temporary, ns=_times(mtime_ns), dir_fd=folder, follow_symlinks=False)
                self._put_in_place(path)
            finally:
                self._drop_temporary()


@atexit.register
def _abandon_all() -> None:
    """At exit there may be downloads on daemon threads, such as those of AsyncSandbox."""
    for destination in list(_open_ones):
        destination.abandon()


def _abandon_and_end(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)
    _abandon_all()
    signal.raise_signal(number)


_guards: list[None] = []
"""One item for each undone_on_signals() that is in force. Those of coroutines end in any order."""


@contextlib.contextmanager
def undone_on_signals() -> Iterator[None]:
    """A signal that would end the program first takes its downloads back. Only the main thread can arrange that."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def swap(old: object, new: "signal._HANDLER") -> None:
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) is old:
                signal.signal(number, new)

    _guards.append(None)
    try:
        swap(signal.SIG_DFL, _abandon_and_end)
        yield
    finally:
        _guards.pop()
        if not _guards:
            swap(_abandon_and_end, signal.SIG_DFL)
