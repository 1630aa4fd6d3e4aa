"""What callers pass, checked and turned into what the wire takes."""

import datetime
import math
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from .errors import InvalidError, LimitError

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Paths = Path | Iterable[Path]
Content = str | bytes | bytearray | memoryview
Duration = float | str | datetime.timedelta
"""Seconds, or text such as "1h30m"."""

MOST_PATHS = 1_000_000
_UNITS = {"us": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d+(?:\.\d+)?)(us|ms|s|m|h|d)"


def encode(value: Any, what: str) -> bytes:
    """Text is UTF-8, and the bytes that decode() could not read come back as they were."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if not isinstance(value, str):
        raise InvalidError(f"{what} must be str or bytes, not {type(value).__name__}")
    try:
        return value.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise InvalidError(f"{what} has a lone surrogate, so it cannot be UTF-8") from None


def decode(path: bytes) -> str:
    return path.decode(errors="surrogateescape")


def text(value: Any, what: str) -> str:
    if not isinstance(value, str) or not value.isprintable() and not value.strip().isprintable():
        raise InvalidError(f"{what} must be printable text, not {value!r}")
    return value


def one_or_many(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes | os.PathLike):
        return [values]
    if not isinstance(values, Iterable):
        raise InvalidError(f"{what} must be a list, not {type(values).__name__}")
    return list(values)


def check_path_count(count: int) -> None:
    if count > MOST_PATHS:
        raise LimitError(f"one call is limited to {MOST_PATHS:,} paths")


def paths_by_bytes(paths: Paths) -> dict[bytes, list[Any]]:
    """Each path as the wire has it, with the ways in which the caller wrote it."""
    given = one_or_many(paths, "paths")
    check_path_count(len(given))
    found: dict[bytes, list[Any]] = {}
    for path in given:
        found.setdefault(encode(path, "a path"), []).append(path)
    return found


def whole_number(value: Any, what: str, least: int, most: int) -> int:
    if not isinstance(value, int) or not least <= value <= most:
        raise InvalidError(f"{what} must be a whole number from {least} to {most}, not {value!r}")
    return value


def microseconds(duration: Duration, what: str) -> int:
    seconds: Any = duration
    if isinstance(duration, datetime.timedelta):
        seconds = duration.total_seconds()
    elif isinstance(duration, str) and re.fullmatch(f"({_PART})+", duration):
        seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, duration))
    if not isinstance(seconds, int | float) or not 0 <= seconds < 1e12:
        raise InvalidError(f'{what} must be a number of seconds, a timedelta or text such as "10m", not {duration!r}')
    return math.ceil(seconds * 1e6)


def optional_microseconds(duration: Duration | None, what: str) -> int:
    """For a field in which 0 stands for None."""
    return 0 if duration is None else max(microseconds(duration, what), 1)


def pairs(env: Mapping[str, str] | None) -> list[bytes]:
    if env is not None and not isinstance(env, Mapping):
        raise InvalidError(f"env must be a dict, not {type(env).__name__}")
    result = []
    for key, value in (env or {}).items():
        name = encode(key, "the name of a variable")
        if not name or b"=" in name:
            raise InvalidError(f"{key!r} cannot be the name of a variable")
        result.append(name + b"=" + encode(value, f"the value of {key}"))
    return result
