"""What a guest's file calls know."""

from collections.abc import Iterable

from ._guest import Guest
from .errors import Error

FAITHFUL = 1
"""The FileRevision that knows "~", times, holes and hard links."""


def is_faithful(guest: Guest) -> bool:
    return bool(guest.call("Stat").result().revision >= FAITHFUL)


def check_paths(guest: Guest, paths: Iterable[bytes]) -> None:
    """An older guest would take "~" for a folder's name."""
    if any(path == b"~" or path.startswith(b"~/") for path in paths) and not is_faithful(guest):
        raise Error("this sandbox's guest is too old for a path that starts with ~")._because("unsupported")
