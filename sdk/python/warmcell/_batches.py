"""Packing paths into batches, pruning folders, and keeping a few calls in flight."""

import collections
from collections.abc import Iterable, Iterator
from typing import TypeVar

from . import _wire

_Item = TypeVar("_Item")

BATCH_BYTES = 3_500_000
"""With paths and framing; under gRPC's usual limit of 4 MB."""
BATCH_PATHS = 10_000
FRAMING = 32
"""More than an entry's tags, lengths, mode and time."""
PATH_MAX = 4096
_NOT_WORTH_KEEPING_OPEN = 16 << 10
_IN_FLIGHT = 3


def pack(items: Iterable[tuple[_Item, int]], open_batches: int = 3) -> Iterator[list[_Item]]:
    """Each item, with its size, goes into the first open batch that has room. With one open, they keep their order."""
    batches: list[list[_Item]] = []
    sizes: list[int] = []
    for item, size in items:
        index = next((index for index, used in enumerate(sizes) if used + size <= BATCH_BYTES), -1)
        if index < 0:
            if len(batches) == open_batches:
                fullest = sizes.index(max(sizes))
                del sizes[fullest]
                yield batches.pop(fullest)
            batches.append([])
            sizes.append(0)
        batches[index].append(item)
        sizes[index] += size
        if len(batches[index]) == BATCH_PATHS or BATCH_BYTES - sizes[index] < _NOT_WORTH_KEEPING_OPEN:
            del sizes[index]
            yield batches.pop(index)
    yield from batches


def pack_paths(paths: Iterable[bytes]) -> Iterator[list[bytes]]:
    return pack(((path, len(path) + FRAMING) for path in paths), open_batches=1)


def prune(folders: Iterable[bytes]) -> list[bytes]:
    """Without those that another leads through, since making that one makes them."""
    names = sorted((folder.rstrip(b"/").split(b"/"), folder) for folder in set(folders))
    following = [parts for parts, _ in names[1:]] + [[]]
    return [
        folder
        for (parts, folder), after in zip(names, following, strict=False)
        if not folder.strip(b"/") or after[: len(parts)] != parts
    ]


def pipeline(calls: Iterable[tuple[_Item, _wire.Call]]) -> Iterator[tuple[_Item, _wire.Message]]:
    """The responses, in order. It takes a call from `calls`, and so starts it, only when few are in flight."""
    flying: collections.deque[tuple[_Item, _wire.Call]] = collections.deque()
    try:
        for flight in calls:
            flying.append(flight)
            if len(flying) == _IN_FLIGHT:
                item, call = flying.popleft()
                yield item, call.result()
        while flying:
            item, call = flying.popleft()
            yield item, call.result()
    finally:
        for _, call in flying:
            call.cancel()
