"""Reading takes two steps: ask the guest for a plan, then run it."""

import errno
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from . import _wire
from ._arguments import check_path_count
from ._batches import PATH_MAX, pack_paths, pipeline
from ._guest import Guest
from ._sparse import Part
from ._writing import Outcome, results_of
from .errors import FileError, path_error

_BATCH = 1
Step = _wire.Message
Info = _wire.Message


def plan(guest: Guest, **fields: Any) -> list[Step]:
    steps = []
    count = 0
    with guest.call("GetReadFilesPlan", **fields) as call:
        for step in call:
            count += len(step.files) or 1
            check_path_count(count - 1)  # a tree's own entry comes on top
            steps.append(step)
    return steps


def _parts(guest: Guest, path: bytes, result: _wire.Message | None, skip_holes: bool) -> Iterator[Part]:
    if result is not None and not result.too_large:
        yield 0, _content(path, result)
        return
    with guest.call("ReadFile", path=path, skip_holes=skip_holes) as call:
        for response in call:
            yield response.hole if skip_holes else 0, _content(path, response)


def _content(path: bytes, response: _wire.Message) -> bytes:
    if response.HasField("error"):
        raise path_error(path, response.error.code, response.error.message)
    content: bytes = response.content
    return content


def run(
    guest: Guest, steps: list[Step], remote_path: Callable[[Info], bytes | None], skip_holes: bool = False
) -> Iterator[tuple[Info, Iterator[Part]]]:
    """Each file that has a remote path, with its content. That raises a FileError when it cannot be read whole."""
    batches = []
    streams = []
    for step in steps:
        wanted = [(info, path) for info in step.files if (path := remote_path(info)) is not None]
        if step.step == _BATCH and wanted:
            batches.append(wanted)
        else:
            streams += wanted
    calls = ((batch, guest.call("ReadFiles", paths=[path for _, path in batch])) for batch in batches)
    for batch, response in pipeline(calls):
        for (info, path), result in zip(batch, results_of(response, len(batch)), strict=True):
            yield info, _parts(guest, path, result, skip_holes)
    for info, path in streams:
        yield info, _parts(guest, path, None, skip_holes)


def read(guest: Guest, paths: Iterable[bytes], max_bytes: int) -> Outcome:
    outcome = Outcome()
    too_large = f"it is larger than max_bytes, which is {max_bytes}"

    def remote_path(info: Info) -> bytes | None:
        if info.HasField("error"):
            outcome.fail(info.path, info.error.code, info.error.message)
        elif info.size > max_bytes:
            outcome.fail(info.path, errno.EFBIG, too_large)
        elif info.path in unread:
            unread.remove(info.path)
            return bytes(info.path)
        return None

    asked = []
    for path in paths:
        if len(path) < PATH_MAX:
            asked.append(path)
        else:
            outcome.fail(path, errno.ENAMETOOLONG)
    unread = set(asked)
    steps = [step for batch in pack_paths(asked) for step in plan(guest, paths=batch)]
    for info, parts in run(guest, steps, remote_path):
        content = []
        size = 0
        try:
            for _, part in parts:
                content.append(part)
                if (size := size + len(part)) > max_bytes:
                    raise path_error(info.path, errno.EFBIG, too_large)
            outcome.results[info.path] = b"".join(content)
        except FileError as error:
            outcome.fail(info.path, error.errno, error.strerror)
    return outcome
