"""A sandbox, for code that may block."""

import contextlib
import os
import time
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from . import _lease, _wire, commands
from ._arguments import Duration, Path, microseconds, one_or_many, optional_microseconds, pairs, text
from ._guest import Guest
from ._manager import Manager
from ._sending import Source
from .commands import Command, OnOutput, Process
from .errors import Error, InvalidError, NoManagerError, NotFoundError, SandboxGoneError
from .files import Files
from .results import Denial, Result

Rules = str | Iterable[str]


def _rules(rules: Rules | None) -> list[str]:
    return [text(rule, "an allow rule") for rule in one_or_many(rules or (), "allow")]


def _key(key: tuple[str, str] | None) -> _wire.Message | None:
    if key is None:
        return None
    if not isinstance(key, tuple | list) or len(key) != 2:
        raise InvalidError(f"a key is a pair, (agent, id), not {key!r}")
    return _wire.message("SandboxKey", agent=text(key[0], "a key"), id=text(key[1], "a key"))


class Sandbox:
    """One leased sandbox. It renews its lease while it is open, and is safe to share between threads.

    Leaving a `with` releases one from create(), and detaches one from connect().
    """

    def __init__(self, guest: Guest, owned: bool) -> None:
        self._guest = guest
        self._owned = owned
        self._pid = os.getpid()
        self.files = Files(guest)

    @classmethod
    def create(
        cls,
        pool: str | None = None,
        *,
        key: tuple[str, str] | None = None,
        allow: Rules | None = None,
        env: Mapping[str, str] | None = None,
        ttl: Duration | None = None,
        wait: Duration | None = None,
        replace: bool = False,
        manager: Path | None = None,
        tls: Path | None = None,
    ) -> "Sandbox":
        """Claims a fresh sandbox.

        pool: by default "default", or the only one.
        key: (agent, id). One key has at most one live sandbox; `replace` ends the one that it has.
        allow: the hosts that it may reach, as HOST[:PORT[-PORT]][/udp].
        env: variables for all its commands. They go straight to the sandbox.
        ttl: how long the lease outlasts this object; by default the pool's.
        wait: for a sandbox, when none is ready; by default a minute.
        manager: "unix:PATH" or "HOST:PORT"; else WARMCELL_MANAGER, the default socket, or a private manager.
        tls: for HOST:PORT, a folder from `warmcell certs`; else WARMCELL_TLS_DIR.
        """
        variables = pairs(env)
        rules = _rules(allow)
        wait_us = microseconds(60 if wait is None else wait, "wait")
        request = {
            "pool": text(pool or "", "pool"),
            "key": _key(key),
            "allow": rules,
            "replace": bool(replace),
            "ttl_us": optional_microseconds(ttl, "ttl"),
            "wait_us": wait_us,
        }
        located = Manager.locate(manager, tls, rules)
        deadline = time.monotonic() + wait_us / 1e6
        lease = _lease.Lease(_lease.claim(located, deadline, **request), located, just_claimed=True)
        sandbox = cls(Guest(lease), owned=True)
        try:
            if variables:
                sandbox._guest.call("SetEnvironment", env=variables).result()
            if key is not None:
                lease.confirm(deadline)
        except BaseException:
            with _wire.Scope(), contextlib.suppress(Error):  # a scope of its own, since ours may be cancelled
                sandbox.release()
            raise
        return sandbox

    @classmethod
    def connect(cls, handle: str) -> "Sandbox":
        """Opens a sandbox from its handle(), or from the content of a file that `warmcell claim` saved."""
        grant = _lease.Grant.from_handle(handle)
        return cls(Guest(_lease.Lease(grant, Manager(grant.manager, grant.tls_dir), just_claimed=False)), owned=False)

    @property
    def id(self) -> str:
        return self._guest.lease.grant.id

    @property
    def isolation(self) -> str:
        """One of "shared-kernel", "user-kernel" and "vm"."""
        return self._guest.lease.grant.isolation

    def handle(self) -> str:
        """A secret, with which any process can use and release the sandbox."""
        return self._guest.lease.grant.to_handle()

    def run(
        self,
        command: Command,
        *,
        timeout: Duration | None = None,
        stdin: Source | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        group: str | None = None,
        commit: bool = True,
        merge_stderr: bool = False,
        on_stdout: OnOutput | None = None,
        on_stderr: OnOutput | None = None,
    ) -> Result:
        """Runs a script (a str) or an argv (a list), and waits for it. An exception meanwhile kills it.

        timeout: when it passes, all that the command started is killed.
        stdin: text, bytes, a file or an iterable; else it is at end of file.
        env, cwd: for this command only. A relative `cwd` starts at the workdir.
        group: for commands that run in parallel; they do not see each other's exports and `cd`.
        commit: whether the script's exports and `cd` carry over to later commands.
        on_stdout, on_stderr: get all output as it comes, as bytes. While they run, the command is held up.
        """
        described = commands.describe(
            command,
            timeout=timeout,
            env=env,
            cwd=cwd,
            group=group,
            merge_stderr=merge_stderr,
            has_stdin=stdin is not None,
            commit=commit,
        )
        return commands.run(self._guest, described, stdin, on_stdout, on_stderr)

    def start(
        self,
        command: Command,
        *,
        timeout: Duration | None = None,
        stdin: Source | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        group: str | None = None,
        merge_stderr: bool = False,
        terminal: tuple[int, int] | None = None,
    ) -> Process:
        """Starts a command in the background. Without `stdin`, that stays open for Process.send().

        terminal: (rows, columns), for a command that needs one.
        """
        described = commands.describe(
            command,
            timeout=timeout,
            env=env,
            cwd=cwd,
            group=group,
            merge_stderr=merge_stderr,
            has_stdin=True,
            terminal=terminal,
        )
        return Process._start(self._guest, described, stdin)

    def attach(self, id: str | int) -> Process:
        """A background command that any client of this sandbox has started."""
        return Process._attach(self._guest, id)

    def allow(self, rules: Rules) -> None:
        """Replaces its allow rules, and cuts the connections that they no longer allow."""
        self._call("Allow", allow=_rules(rules))

    def denied(self) -> list[Denial]:
        """What the network policy has refused it."""
        return [
            Denial(denial.host, denial.protocol, denial.port or None, denial.count, denial.reason, denial.rule or None)
            for denial in self._call("Denied").denials
        ]

    def renew(self, ttl: Duration | None = None) -> None:
        """Makes the lease end `ttl` from now, unless this object renews it again before that."""
        ttl_us = optional_microseconds(ttl, "ttl")
        self._call("Renew", ttl_us=ttl_us)
        self._guest.lease.expect_end(ttl_us)

    def release(self) -> None:
        """Ends the lease, which destroys the sandbox. It is no error if that has ended already."""
        was_released, self._guest.released = self._guest.released, True
        try:
            if not was_released:
                self._guest.lease.release()
        except NotFoundError:
            pass
        except BaseException:
            self._guest.released = False
            raise
        finally:
            self._guest.close()

    def detach(self) -> None:
        """Closes this object and leaves the lease, which then lasts until its expiry."""
        if self._owned and not self._guest.closed and self._guest.lease.manager.is_private:
            warnings.warn(
                f"sandbox {self.id} has a private manager, and ends with this process. To keep a sandbox, start a "
                "manager with `warmcell serve` before you create it",
                stacklevel=2,
            )
        self._guest.close()

    def _call(self, method: str, **fields: Any) -> _wire.Message:
        try:
            return self._guest.lease.call(method, **fields)
        except NotFoundError as error:
            raise SandboxGoneError(str(error))._because(error.reason) from None

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if os.getpid() != self._pid:  # a forked child, whose parent goes on using the sandbox
            return
        if not self._owned or self._guest.closed:
            self.detach()
            return
        with contextlib.suppress(*[Error] * (kind is not None)):  # it must not hide the first exception
            try:
                self.release()
            except NoManagerError as error:  # nor fail work that is done
                warnings.warn(f"sandbox {self.id} stays until its lease expires: {error}", stacklevel=2)

    def __repr__(self) -> str:
        return f"<Sandbox {self.id}>"
