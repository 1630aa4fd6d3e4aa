"""The globs of `exclude`, which mean what those of the guest's `find` do."""

import fnmatch
import re
from collections.abc import Iterable, Iterator

_CHOICES = re.compile(r"\{([^{}]*,[^{}]*)\}")


def _expand(glob: str) -> Iterator[str]:
    if found := _CHOICES.search(glob):
        for choice in found[1].split(","):
            yield from _expand(glob[: found.start()] + choice + glob[found.end() :])
    else:
        yield re.sub(r"\\([*?[])|\\(.)", lambda escape: escape[2] or f"[{escape[1]}]", glob).replace("[^", "[!")


def _matches(patterns: list[str], names: list[str]) -> bool:
    if not patterns or not names:
        return not patterns and not names
    if patterns[0] == "**":
        return len(patterns) == 1 or any(_matches(patterns[1:], names[start:]) for start in range(len(names)))
    return fnmatch.fnmatchcase(names[0], patterns[0]) and _matches(patterns[1:], names[1:])


class Globs:
    def __init__(self, globs: Iterable[str]) -> None:
        plain = {pattern.rstrip("/") for glob in globs for pattern in _expand(glob)}
        self._names = [pattern for pattern in plain if "/" not in pattern]
        self._paths = [pattern.removeprefix("./").lstrip("/").split("/") for pattern in plain if "/" in pattern]

    def match(self, path: str) -> bool:
        names = path.split("/")
        return any(fnmatch.fnmatchcase(names[-1], pattern) for pattern in self._names) or any(
            _matches(patterns, names) for patterns in self._paths
        )
