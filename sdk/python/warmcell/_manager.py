"""Finding a manager, and calling it."""

import contextlib
import os
import pathlib
import socket
import stat
from typing import Any

from . import _private, _wire
from ._arguments import Path, decode, encode, text
from .errors import Error, InvalidError, NoManagerError, TimedOutError

CONTROL_TIMEOUT = 15
_SYSTEM_FOLDER = "/run/warmcell"
_seen: set[str] = set()  # the addresses at which this process has met a manager


def _own_folder() -> str | None:
    """Not one that another user could have made in /tmp, to pose as our manager."""
    uid = os.geteuid()
    xdg = os.environ.get("XDG_RUNTIME_DIR", "")
    try:
        has_xdg = os.path.isabs(xdg) and os.path.exists(xdg) and os.stat(xdg).st_uid == uid
        folder = f"{xdg}/warmcell" if has_xdg else f"/tmp/warmcell-{uid}"
        info = os.lstat(folder)
    except OSError:
        return None
    return folder if uid and stat.S_ISDIR(info.st_mode) and info.st_uid == uid and not info.st_mode & 0o022 else None


def _probe(path: str) -> OSError | None:
    """None when a manager listens there."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(path)
        except OSError as error:
            return None if isinstance(error, BlockingIOError) else error  # a full backlog is a manager too
    return None


def _find_running() -> str | None:
    own, system = _own_folder(), f"{_SYSTEM_FOLDER}/manager.sock"
    if own and not _probe(f"{own}/manager.sock"):
        return f"{own}/manager.sock"
    failure = _probe(system)
    if isinstance(failure, PermissionError):  # a private manager would stand outside its limits and its audit log
        advice = 'join the group "warmcell" to use that manager'
        raise NoManagerError(f"cannot connect to {system}: {failure.strerror}; {advice}")._because("denied")
    return None if failure else system


class Manager:
    def __init__(self, address: str, tls_dir: str | None) -> None:
        self.address = address
        self.tls_dir = tls_dir

    @classmethod
    def locate(cls, address: Path | None, tls: Path | None, allow: list[str]) -> "Manager":
        named = os.environ.get("WARMCELL_MANAGER") if address is None else decode(encode(address, "manager"))
        if address is None and not named:
            named = _find_running() or _private.address(allow)
        if not named or named.startswith(("/", "unix:")):
            path = os.path.abspath(_wire.socket_path(named or ""))
            if not _probe(path):
                _seen.add(f"unix:{path}")
            return cls(f"unix:{path}", None)

        folder = os.environ.get("WARMCELL_TLS_DIR") if tls is None else decode(encode(tls, "tls"))
        if not named.rpartition(":")[2].isdigit():
            raise InvalidError(f"{named!r} is not a manager's address: write unix:PATH or HOST:PORT")
        if not folder:
            raise InvalidError(f"the manager at {named} needs tls= or WARMCELL_TLS_DIR; `warmcell certs` makes that")
        return cls(text(named, "manager"), os.path.abspath(folder))

    @property
    def host(self) -> str:
        return self.address.rpartition(":")[0] if self.tls_dir else ""

    @property
    def is_private(self) -> bool:
        return _private.is_ours(self.address)

    @property
    def may_restart(self) -> bool:
        return self.address in _seen and not self.is_private

    def _connect(self) -> _wire.Channel:
        if not self.tls_dir:
            return _wire.Channel("Manager", self.address, None)
        try:
            root, key, chain = (pathlib.Path(self.tls_dir, n).read_bytes() for n in ("ca.crt", "tls.key", "tls.crt"))
        except OSError as error:
            raise NoManagerError(f"cannot read {error.filename}: {error.strerror}") from None
        if b"BEGIN CERTIFICATE" not in root:  # with none, gRPC would trust the system's
            raise NoManagerError(f"{self.tls_dir}/ca.crt has no certificate")
        return _wire.Channel("Manager", self.address, ("manager.warmcell", root, key, chain))

    def _explain(self, status: _wire.Status) -> Error:
        if status.reason:
            _seen.add(self.address)
            return (
                NoManagerError(status.text)._because(status.reason) if status.code == "UNAVAILABLE" else status.error()
            )
        if status.code == "UNAVAILABLE":
            return NoManagerError(f"cannot reach the manager at {self.address}: {status.text}")
        if status.code == "DEADLINE_EXCEEDED":
            return TimedOutError(f"the manager at {self.address} did not answer in time: {status.text}")
        return status.error()

    def call(self, method: str, timeout: float = CONTROL_TIMEOUT, **fields: Any) -> _wire.Message:
        """On a connection of its own: one that has failed backs off, and goes on failing after a manager is back."""
        request = _wire.message(f"{method}Request", **fields)
        with contextlib.closing(self._connect()) as channel:
            response = channel.call(method, request, self._explain, timeout).result()
        _seen.add(self.address)
        return response
