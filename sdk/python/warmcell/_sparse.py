"""Reading and writing local files with holes."""

import errno
import os
from collections.abc import Iterable, Iterator

Part = tuple[int, bytes]
"""A number of zeros, and the data that follows them."""

_BLOCK = 4096
_ZEROS = bytes(_BLOCK)
_LARGEST_FILE = 2**63 - 1


def has_holes(info: os.stat_result) -> bool:
    return info.st_blocks < info.st_size // 512


def _next_data(fd: int, offset: int) -> int:
    try:
        return os.lseek(fd, offset, os.SEEK_DATA)
    except OSError as error:  # a hole up to the end, or a file system that does not know its holes
        return max(os.fstat(fd).st_size, offset) if error.errno == errno.ENXIO else offset


def read_parts(fd: int, size: int) -> Iterator[Part]:
    """The whole file, with at most `size` bytes of data at a time."""
    offset = 0
    while True:
        start = _next_data(fd, offset)
        data = os.pread(fd, size, start)
        yield start - offset, data
        if not data:
            return
        offset = start + len(data)


def _write_at(fd: int, data: memoryview, offset: int) -> None:
    while data:
        written = os.pwrite(fd, data, offset)
        data, offset = data[written:], offset + written


def write_parts(fd: int, parts: Iterable[Part]) -> None:
    """Into an empty file. Whole blocks of zeros become holes too."""
    size = 0
    ends_in_hole = False
    for hole, data in parts:
        size += hole
        if size + len(data) > _LARGEST_FILE:
            raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))
        done = 0
        first = -size % _BLOCK
        if 0 in data[first::_BLOCK]:
            for at in range(first, len(data), _BLOCK):
                if data.startswith(_ZEROS, at):
                    _write_at(fd, memoryview(data)[done:at], size + done)
                    done = at + _BLOCK
        _write_at(fd, memoryview(data)[done:], size + done)
        size += len(data)
        if hole or data:
            ends_in_hole = done == len(data)
    if ends_in_hole:
        os.ftruncate(fd, size)
