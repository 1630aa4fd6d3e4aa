"""A lease: claiming one, its handle, and renewing it in the background."""

import dataclasses
import itertools
import json
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from . import _backoff, _identity, _wire
from ._manager import CONTROL_TIMEOUT, Manager
from .errors import AlreadyExistsError, DeniedError, Error, InvalidError, NoManagerError, NotFoundError

_HANDLE_VERSION = 1
_ATTEMPTS = 3
_RESTART_TIMEOUT = 3


@dataclasses.dataclass(frozen=True, repr=False)
class Grant:
    """What a handle holds, under these names."""

    id: str
    manager: str
    endpoint: str
    isolation: str
    sandbox_certificate: str
    client_certificate: str
    private_key: str
    lease_token: str
    ttl_us: int
    tls_dir: str | None = None
    disk_bytes: int | None = None

    def to_handle(self) -> str:
        fields = {name: value for name, value in dataclasses.asdict(self).items() if value is not None}
        return json.dumps({"version": _HANDLE_VERSION, **fields}, separators=(",", ":"))

    @classmethod
    def from_handle(cls, handle: str) -> "Grant":
        """No error quotes it, since it is a secret."""
        try:
            fields = dict(json.loads(handle))
        except (TypeError, ValueError):
            fields = {}
        version = fields.get("version")
        if isinstance(version, int) and version > _HANDLE_VERSION:
            raise InvalidError(f"the handle has format {version}, from a later warmcell")
        if version != _HANDLE_VERSION:
            raise InvalidError("this is not a warmcell handle, or it is damaged")
        values: dict[str, Any] = {field.name: fields.get(field.name) for field in dataclasses.fields(cls)}
        for field in dataclasses.fields(cls):
            if not isinstance(values[field.name], field.type) or not (values[field.name] or field.default is None):
                raise InvalidError(f"the handle is damaged: it has no {field.name}")
        return cls(**values)


def _persist(manager: Manager, deadline: float, call: Callable[[int], _wire.Message]) -> _wire.Message:
    """Makes the call, with the number of its attempt, and waits for a manager that is restarting."""
    for attempt in itertools.count(1):
        try:
            return call(attempt)
        except NoManagerError as error:
            left = deadline - time.monotonic() if manager.may_restart else 0
            if error.reason not in ("no-manager", "stopping") or (left <= 0 and attempt >= _ATTEMPTS):
                raise
            time.sleep(max(0, min(_backoff.pause(attempt, 1), left)))


def claim(manager: Manager, deadline: float, **fields: Any) -> Grant:
    key, certificate = _identity.generate()
    fields |= {"client_certificate": certificate, "request_id": os.urandom(16), "manager_host": manager.host}
    timeout = min(fields["wait_us"] / 1e6, 1e8) + CONTROL_TIMEOUT

    def ask(attempt: int) -> _wire.Message:
        """A connection that broke may have lost a reply. A higher attempt destroys the sandbox that it granted."""
        if attempt > 1:
            fields["wait_us"] = max(0, int((deadline - time.monotonic()) * 1e6))
        return manager.call("Claim", timeout, attempt=attempt, will_confirm=fields["key"] is not None, **fields)

    reply = _persist(manager, deadline, ask)
    return Grant(
        id=reply.lease.id,
        manager=manager.address,
        endpoint=reply.endpoint,
        isolation=reply.lease.isolation,
        sandbox_certificate=reply.sandbox_certificate,
        client_certificate=certificate,
        private_key=key,
        lease_token=reply.lease_token,
        ttl_us=reply.ttl_us,
        tls_dir=manager.tls_dir,
        disk_bytes=reply.disk_bytes or None,
    )


class Lease:
    """Renews itself at each third of its ttl until it is closed, and never shortens itself."""

    def __init__(self, grant: Grant, manager: Manager, just_claimed: bool) -> None:
        self.grant = grant
        self.manager = manager
        self._changed = threading.Condition()
        self._renewals = _wire.Scope()
        self._closed = False
        self._due = self._after(grant.ttl_us if just_claimed else 0)  # a handle does not say how much is left
        threading.Thread(target=self._keep, name="warmcell-renewal", daemon=True).start()

    def call(self, method: str, timeout: float = CONTROL_TIMEOUT, **fields: Any) -> _wire.Message:
        return self.manager.call(method, timeout, id=self.grant.id, lease_token=self.grant.lease_token, **fields)

    def confirm(self, deadline: float) -> None:
        """Until this, a claim with the same key takes the lease's place."""
        try:
            _persist(self.manager, deadline, lambda _: self.call("Renew", ttl_us=self.grant.ttl_us))
        except NotFoundError as error:
            if error.reason != "replaced":
                raise
            words = "the key already has a sandbox, from a claim that came at the same time"
            raise AlreadyExistsError(words)._because("key-in-use") from None

    def release(self) -> None:
        """It waits a little for a manager that is restarting."""
        give_up = time.monotonic() + _RESTART_TIMEOUT
        for failures in itertools.count(1):
            try:
                self.call("Release")
                return
            except NoManagerError:
                if time.monotonic() > give_up:
                    raise
                time.sleep(_backoff.pause(failures, 0.5))

    def expect_end(self, ttl_us: int) -> None:
        """It was set to end that long from now, perhaps before the next renewal. 0 stands for a time not known."""
        self._renew_by(self._after(ttl_us))

    def stop_renewing(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()

    def close(self) -> None:
        self.stop_renewing()
        self._renewals.cancel()

    @staticmethod
    def _after(ttl_us: int) -> float:
        return time.monotonic() + min(max(ttl_us / 3e6, 0.01), 86400)

    def _renew_by(self, due: float) -> None:
        with self._changed:
            self._due = min(self._due, due)
            self._changed.notify()

    def _await_due(self) -> bool:
        with self._changed:
            while not self._closed and (left := self._due - time.monotonic()) > 0:
                self._changed.wait(left)
            self._due = self._after(self.grant.ttl_us)
            return not self._closed

    def _keep(self) -> None:
        failures = 0
        with self._renewals:
            while self._await_due():
                try:
                    self.call("Renew", ttl_us=self.grant.ttl_us, never_shorten=True)
                    failures = 0
                except (NotFoundError, DeniedError):
                    return
                except Error:
                    failures += 1
                    self._renew_by(time.monotonic() + _backoff.pause(failures, 5))
