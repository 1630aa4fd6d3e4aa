"""Every error that warmcell raises."""

import errno
import itertools
import os
from collections.abc import Mapping
from typing import Any, TypeVar

_Error = TypeVar("_Error", bound="Error")


class Error(Exception):
    """The base of them all."""

    reason: str = "other"
    """Why, for programs, such as "key-in-use". docs/errors.md lists the reasons."""

    def _because(self: _Error, reason: str) -> _Error:
        """Gives it a more particular reason, unless that is empty."""
        self.reason = reason or self.reason
        return self


class InvalidError(Error, ValueError, TypeError):
    """The request is wrong, or cannot be granted."""

    reason = "invalid"


class NoManagerError(Error, ConnectionError):
    """No manager can be reached, or started."""

    reason = "no-manager"


class NotFoundError(Error, LookupError):
    """There is no such pool, lease or background command."""

    reason = "not-found"


class AlreadyExistsError(Error):
    """The key has a live sandbox."""

    reason = "exists"


class DeniedError(Error):
    """The caller may not do that to this lease."""

    reason = "denied"


class TimedOutError(Error, TimeoutError):
    """A wait has ended. A command that times out is a result, not this."""

    reason = "timed-out"


class LimitError(Error):
    """The request passes a limit, which the message names."""

    reason = "limit"


class SandboxGoneError(Error):
    """The sandbox has ended or cannot be reached. The message says why, if that is known."""

    reason = "sandbox-gone"


class UnreachableError(Error, ConnectionError):
    """A call was cut, but the lease is in force: try again."""

    reason = "unreachable"


class StdinClosedError(Error, BrokenPipeError):
    """The command has ended, or its stdin is closed."""

    reason = "stdin-closed"


class FileError(Error, OSError):
    """Paths have failed. It is also the subclass of OSError, such as FileNotFoundError, that fits the first one."""

    reason = "file"
    results: dict[Any, Any]
    """What succeeded, by path as it was given: the content for a read, and otherwise None."""
    errors: dict[Any, "FileError"]
    """What failed, by path."""

    def __str__(self) -> str:
        listed = [f"{error.filename!r}: {error.strerror}" for error in itertools.islice(self.errors.values(), 100)]
        if len(self.errors) == 1:
            return listed[0]
        return f"{len(self.errors)} paths failed: {'; '.join(listed)}{'; ...' * (len(self.errors) > len(listed))}"

    def __reduce__(self) -> tuple[Any, ...]:
        return path_error, (self.filename, self.errno, self.strerror), self.__dict__


_CLASSES: dict[type[OSError], type[FileError]] = {
    kind: FileError if kind is OSError else type(kind.__name__, (FileError, kind), {"__module__": __name__})
    for kind in {type(OSError(code, "")) for code in errno.errorcode}
}


def path_error(path: Any, code: int | None, reason: str | None = None) -> FileError:
    code = code or errno.EPROTO  # a guest may send an error with no code
    error = _CLASSES[type(OSError(code, ""))](code, reason or os.strerror(code), path)
    error.results = {}
    error.errors = {path: error}
    return error


def raise_for_paths(errors: Mapping[Any, FileError], results: dict[Any, Any]) -> None:
    for first in errors.values():
        error = path_error(first.filename, first.errno, first.strerror)
        error.results = results
        error.errors = dict(errors)
        raise error
