"""Refuses what an older guest would do wrongly."""

from collections.abc import Iterable

from ._guest import Guest
from .errors import Error

FAITHFUL = 1
"""The FileRevision that knows "~", times, holes and hard links."""


def need_faithful_guest(guest: Guest, what: str) -> None:
    if guest.call("Stat").result().revision < FAITHFUL:
        raise Error(f"this sandbox's guest is too old for {what}")


def check_paths(guest: Guest, paths: Iterable[bytes]) -> None:
    """An older guest would take "~" for a folder's name."""
    if any(path == b"~" or path.startswith(b"~/") for path in paths):
        need_faithful_guest(guest, "a path that starts with ~")
