"""The globs of `exclude`, on bytes. They mean what libwarmcell's and the guest's do: see sdk/vectors/globs.json."""

import re
from collections.abc import Iterable, Iterator

from ._batches import PATH_MAX
from .errors import InvalidError, LimitError

_MOST_PATTERNS = 4096
_CLASSES = {
    b"alnum": b"09AZaz",
    b"alpha": b"AZaz",
    b"blank": b"\t\t  ",
    b"cntrl": b"\x01\x1f\x7f\x7f",
    b"digit": b"09",
    b"graph": b"!~",
    b"lower": b"az",
    b"print": b" ~",
    b"punct": b"!/:@[`{~",
    b"space": b"\t\r  ",
    b"upper": b"AZ",
    b"xdigit": b"09AFaf",
}
"""Each pair of bytes is a range."""
_CLASS = re.compile(rb"\[:([A-Za-z]*):\]")
_MEMBER = rb"\[\..\.\]|\[=.=\]|\\.|."
_SET_ITEM = re.compile(rb"%b|(%b)(?:-(?!\])(%b))?" % (_CLASS.pattern, _MEMBER, _MEMBER), re.S)
_BRACE_TOKEN = re.compile(rb"\\.|[{},]", re.S)

_Name = re.Pattern[bytes] | None
"""The pattern for one name. None is **."""


def _first_choices(glob: bytes) -> list[int]:
    """Where the first braces that hold a comma open, have their commas, and close. Other braces are plain text."""
    opened: list[list[int]] = []
    closed = []
    for token in _BRACE_TOKEN.finditer(glob):
        if token[0] == b"{":
            opened.append([token.start()])
        elif token[0] == b"," and opened:
            opened[-1].append(token.start())
        elif token[0] == b"}" and opened:
            closed.append([*opened.pop(), token.start()])
    return min((marks for marks in closed if len(marks) > 2), default=[])


def _expand(globs: Iterable[bytes]) -> Iterator[bytes]:
    pending = list(globs)
    count = 0
    while pending:
        glob = pending.pop()
        if count == _MOST_PATTERNS or len(glob) >= PATH_MAX:
            raise LimitError(f"globs are limited to {PATH_MAX} bytes each, and {_MOST_PATTERNS} alternatives")
        if marks := _first_choices(glob):
            choices = (glob[start + 1 : end] for start, end in zip(marks, marks[1:], strict=False))
            pending += (glob[: marks[0]] + choice + glob[marks[-1] + 1 :] for choice in choices)
            continue
        for found in _CLASS.finditer(glob):
            if found[1] not in _CLASSES:
                raise InvalidError(f"a glob has no class {found[0].decode()}")
        count += 1
        yield glob.rstrip(b"/") or glob[:1]


def _byte_of(member: bytes) -> int:
    """Of x, \\x, [.x.] or [=x=]."""
    return member[len(member) // 2]


def _take_set(pattern: bytes, at: int) -> tuple[bytes, int] | None:
    """The regex for the set whose "[" is before `at`, and where it ends. None if it is not closed."""
    is_negated = pattern.startswith((b"!", b"^"), at)
    at += is_negated
    ranges = b""
    while not (ranges and pattern.startswith(b"]", at)):
        if not (item := _SET_ITEM.match(pattern, at)):
            return None
        name, low, high = item.groups()
        ranges += _CLASSES[name] if name else bytes([_byte_of(low), _byte_of(high or low)])
        at = item.end()
    pairs = zip(ranges[::2], ranges[1::2], strict=True)
    members = b"".join(b"\\x%02x-\\x%02x" % (low, high) for low, high in pairs if low <= high)
    return b"[%b\\x00%b]" % (b"^" * is_negated, members), at + 1  # no name has a NUL, and a set needs a member


def _take_one(pattern: bytes, at: int) -> tuple[bytes, int]:
    """The regex for what stands for one byte there, and where that ends."""
    if pattern.startswith(b"?", at):
        return b".", at + 1
    if pattern.startswith(b"[", at) and (found := _take_set(pattern, at + 1)):
        return found
    at += pattern.startswith(b"\\", at) and at + 1 < len(pattern)
    return re.escape(pattern[at : at + 1]), at + 1


def _name_regex(pattern: bytes) -> re.Pattern[bytes]:
    """What lies between two stars takes its first match for good, so the time is never exponential."""
    runs = [b""]
    at = 0
    while at < len(pattern):
        if pattern.startswith(b"*", at):
            runs.append(b"")
            at += 1
        else:
            regex, at = _take_one(pattern, at)
            runs[-1] += regex
    middle = b"".join(b"(?>.*?%b)" % run for run in runs[1:-1])
    return re.compile(runs[0] + (middle + b".*" + runs[-1] if len(runs) > 1 else b""), re.S)


def _path_patterns(pattern: bytes) -> list[_Name]:
    anchored = pattern[1:] if pattern.startswith(b"/") else pattern.removeprefix(b"./")
    return [None if name == b"**" else _name_regex(name) for name in re.split(rb"/+", anchored)]


def _matches_path(patterns: list[_Name], names: list[bytes]) -> bool:
    """Follows all ways to match at once. A final ** needs one name at least."""
    places = {0}
    for name in names:
        after = set()
        for place in places:
            while place < len(patterns):
                if pattern := patterns[place]:
                    after |= {place + 1} if pattern.fullmatch(name) else set()
                    break
                after |= {place, place + 1}
                place += 1
        places = after
    return len(patterns) in places


class Globs:
    def __init__(self, globs: Iterable[bytes]) -> None:
        plain = set(_expand(globs))
        self._names = [_name_regex(pattern) for pattern in plain if b"/" not in pattern]
        self._paths = [_path_patterns(pattern) for pattern in plain if b"/" in pattern]

    def match(self, path: bytes) -> bool:
        names = path.split(b"/")
        return any(pattern.fullmatch(names[-1]) for pattern in self._names) or any(
            _matches_path(patterns, names) for patterns in self._paths
        )
