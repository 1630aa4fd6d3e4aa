"""The connection to a sandbox's guest. Nothing that comes over it is trusted."""

import threading
import weakref
from collections.abc import Iterator
from typing import Any

from . import _wire
from ._lease import Lease
from .errors import Error, InvalidError, NotFoundError, SandboxGoneError, TimedOutError, UnreachableError

# The client often sees its connection break a little before the manager has learnt why.
_REASON_TIMEOUT = 2


class Guest:
    def __init__(self, lease: Lease) -> None:
        grant = lease.grant
        self.lease = lease
        self.ordering = threading.Lock()
        """Held from the start of a command until the guest has given it its order."""
        self.released = False
        self.closed = False
        weakref.finalize(self, lease.stop_renewing)
        # The sandbox's certificate is the only root, and can sign no other. With none, gRPC would trust the system's.
        if "BEGIN CERTIFICATE" not in grant.sandbox_certificate:
            raise InvalidError("the sandbox's certificate is not PEM")
        root, key, certificate = (
            pem.encode() for pem in (grant.sandbox_certificate, grant.private_key, grant.client_certificate)
        )
        self._channel = _wire.Channel("Guest", grant.endpoint, ("sandbox.warmcell", root, key, certificate))

    def call(
        self, method: str, timeout: float | None = None, headers: _wire.Headers = (), /, **fields: Any
    ) -> _wire.Call:
        return self._channel.call(method, _wire.message(f"{method}Request", **fields), self._explain, timeout, headers)

    def stream(self, method: str, requests: Iterator[_wire.Message], headers: _wire.Headers = ()) -> _wire.Call:
        return self._channel.call(method, requests, self._explain, None, headers)

    def close(self) -> None:
        self.closed = True
        self.lease.close()
        self._channel.close()

    def _explain(self, status: _wire.Status) -> Error:
        name = f"sandbox {self.lease.grant.id}"
        if self.released:
            return SandboxGoneError(f"{name} has ended: it was released")._because("released")
        if self.closed:
            return InvalidError(f"this object is detached from {name}; Sandbox.connect() makes a new one")
        if status.code != "UNAVAILABLE":
            return status.error()
        try:
            lease = self._ask_for_lease()
        except Error as error:
            reason = "" if isinstance(error, NotFoundError) else "unreachable"
            return SandboxGoneError(f"cannot reach {name}, which may have ended: {status.text}")._because(reason)
        if lease.end_reason:
            return SandboxGoneError(f"{name} has ended: {lease.end_message}")._because(lease.end_reason)
        return UnreachableError(f"the connection to {name} broke, but its lease is in force; try again: {status.text}")

    def _ask_for_lease(self) -> _wire.Message:
        try:
            return self.lease.call("GetLease", _REASON_TIMEOUT, wait_until_ended=True).lease
        except TimedOutError:
            return self.lease.call("GetLease", _REASON_TIMEOUT).lease
