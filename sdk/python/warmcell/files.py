"""A sandbox's files."""

import errno
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from . import _download, _reading, _upload, _wire
from ._arguments import (
    Content,
    Path,
    Paths,
    check_path_count,
    decode,
    encode,
    one_or_many,
    paths_by_bytes,
    whole_number,
)
from ._batches import pack_paths, prune
from ._destination import undone_on_signals
from ._glob import Globs
from ._guest import Guest
from ._revision import check_paths
from ._writing import DIRECTORY, FILE, SYMLINK, Outcome, Write, results_of, send
from .errors import InvalidError, path_error
from .results import Entry, FileType, Found, Match

_Item = TypeVar("_Item")
_Key = TypeVar("_Key", bound=Path)
_TYPES: dict[int, FileType] = {FILE: "file", DIRECTORY: "directory", SYMLINK: "symlink"}
DEFAULT_MAX_BYTES = 1 << 30


def _by_given_path(paths: dict[bytes, list[Any]], by_bytes: Outcome) -> dict[Any, Any]:
    """Raises when any has failed."""
    outcome = Outcome()
    for path, names in paths.items():
        error = by_bytes.errors.get(path)
        for name in names:
            if error:
                outcome.fail(name, error.errno, error.strerror)
            elif path in by_bytes.results:
                outcome.results[name] = by_bytes.results[path]
            else:
                outcome.fail(name, errno.EPROTO, "the guest gave no result")
    outcome.check()
    return outcome.results


def _named(path: Path, what: str) -> bytes:
    encoded = encode(path, what)
    if not encoded or b"\0" in encoded:
        raise InvalidError(f"{what} is empty, or has a NUL byte")
    return encoded


def _limit(limit: int | None) -> int:
    return 0 if limit is None else whole_number(limit, "limit", 1, 2**32 - 1)


def _entry(info: _wire.Message) -> Entry:
    target = decode(info.target) if info.type == SYMLINK else None
    return Entry(decode(info.path), _TYPES.get(info.type, "other"), info.size, info.mode, info.mtime_ns / 1e9, target)


def _match(match: _wire.Message) -> Match:
    return Match(decode(match.path), match.line, match.text.decode(errors="replace"), match.text_is_cut)


class Files:
    """Calls reach only the sandbox's file roots. A relative path starts at its workdir, and "~/" at the home.

    When some paths of a call fail, it goes on with the rest, and then raises a FileError.
    """

    def __init__(self, guest: Guest) -> None:
        self._guest = guest

    def _path(self, path: Path, what: str) -> bytes:
        encoded = encode(path, what)
        check_paths(self._guest, [encoded])
        return encoded

    def _paths(self, paths: Paths) -> dict[bytes, list[Any]]:
        by_bytes = paths_by_bytes(paths)
        check_paths(self._guest, by_bytes)
        return by_bytes

    def write(self, files: Mapping[_Key, Content], *, mode: int | None = None) -> None:
        """Each file has its old content or its new, never a part. Missing parents are made. Text is UTF-8.

        Without `mode`, a file keeps the one that it has, and a new one gets 0o644.
        """
        if not isinstance(files, Mapping):
            raise InvalidError(f"write takes a dict from paths to contents, not {type(files).__name__}")
        if mode is not None:
            whole_number(mode, "mode", 0, 0o7777)
        paths = self._paths(files)
        contents = [encode(files[names[-1]], f"the content of {names[-1]!r}") for names in paths.values()]
        outcome = Outcome()
        writes = (Write(path, path, FILE, content, mode) for path, content in zip(paths, contents, strict=True))
        send(self._guest, writes, outcome)
        _by_given_path(paths, outcome)

    def read(self, paths: Iterable[_Key] | _Key, *, max_bytes: int | None = DEFAULT_MAX_BYTES) -> dict[_Key, bytes]:
        """Whole files, by path. One of more than `max_bytes` is an error; it is never cut."""
        limit = 2**63 if max_bytes is None else whole_number(max_bytes, "max_bytes", 0, 2**63)
        wanted = self._paths(paths)
        return _by_given_path(wanted, _reading.read(self._guest, wanted, limit))

    def upload(self, local: Path, remote: Path, exclude: str | Iterable[str] | None = None) -> None:
        """Copies a file to exactly `remote`, or merges a tree into it. `exclude` has globs, as for find().

        It keeps modes, modification times, holes, symlinks and hard links.
        """
        globs = Globs(encode(glob, "a glob") for glob in one_or_many(exclude or (), "exclude"))
        _upload.upload(self._guest, _named(local, "local"), _named(remote, "remote"), globs).check()

    def download(self, remote: Path, local: Path, *, max_bytes: int | None = None) -> None:
        """The reverse. It writes nothing outside `local`, whatever the sandbox sends, and drops set-id bits.

        It raises LimitError if the sizes of the files add up to more than `max_bytes`, by default the sandbox's disk.
        If it is interrupted, or raises anything but a FileError, it removes what it has added.
        """
        if max_bytes is not None:
            whole_number(max_bytes, "max_bytes", 1, 2**64 - 1)
        source, target = self._path(_named(remote, "remote"), "remote"), _named(local, "local")
        with undone_on_signals():
            _download.download(self._guest, source, target, max_bytes).check()

    def mkdir(self, paths: Paths) -> None:
        """As `mkdir -p`."""
        wanted = self._paths(paths)
        outcome = Outcome()
        send(self._guest, (Write(path, path, DIRECTORY) for path in prune(wanted)), outcome)
        implied = [path for path in wanted if path not in outcome.results and path not in outcome.errors]
        if outcome.errors:  # then nothing is known of those on the way
            send(self._guest, (Write(path, path, DIRECTORY) for path in implied), outcome)
            _by_given_path(wanted, outcome)

    def remove(self, paths: Paths) -> None:
        """As `rm -r`. A symlink is removed, not followed."""
        wanted = self._paths(paths)
        outcome = Outcome()
        for batch in pack_paths(wanted):
            response = self._guest.call("Remove", paths=batch).result()
            for path, result in zip(batch, results_of(response, len(batch)), strict=True):
                outcome.note(path, result)
        _by_given_path(wanted, outcome)

    def symlink(self, target: Path, link: Path) -> None:
        """It replaces nothing. Missing parents are made."""
        outcome = Outcome()
        write = Write(link, self._path(link, "link"), SYMLINK, encode(target, "target"), exclusive=True)
        send(self._guest, [write], outcome)
        outcome.check()

    def rename(self, old: Path, new: Path) -> None:
        """As os.replace(), and also from one file root to another. Missing parents are made."""
        outcome = Outcome()
        call = self._guest.call("Rename", old_path=self._path(old, "old"), new_path=self._path(new, "new"))
        outcome.note(old, call.result().result)
        outcome.check()

    def stat(self, path: Path, *, follow: bool = False) -> Entry:
        """Of a symlink itself, unless `follow` is set."""
        info = self._guest.call("Stat", path=self._path(path, "path"), follow=bool(follow)).result().info
        if info.HasField("error"):
            raise path_error(path, info.error.code, info.error.message)
        info.path = encode(path, "path")
        return _entry(info)

    def list(self, path: Path = ".", *, limit: int | None = None) -> Found[Entry]:
        """What is in one folder. The limit is by default 100,000."""
        return self._search("ListFiles", "entries", _entry, path, limit=_limit(limit))

    def find(self, glob: str, path: Path = ".", *, limit: int | None = None) -> Found[Entry]:
        """A glob with no slash is for names at any depth, and any other for the path below `path`.

        It knows *, ?, [a-z], {a,b}, and ** for any number of folders.
        """
        fields = {"recursive": True, "glob": self._path(glob, "glob"), "limit": _limit(limit)}
        return self._search("ListFiles", "entries", _entry, path, **fields)

    def grep(
        self,
        regex: str,
        path: Path = ".",
        *,
        glob: str | None = None,
        ignore_case: bool = False,
        literal: bool = False,
        limit: int | None = None,
    ) -> Found[Match]:
        """The lines of text files that match a PCRE2 expression. The limit is by default 10,000."""
        return self._search(
            "Grep",
            "matches",
            _match,
            path,
            pattern=encode(regex, "regex"),
            glob=self._path(glob or "", "glob"),
            ignore_case=bool(ignore_case),
            literal=bool(literal),
            limit=_limit(limit),
        )

    def _search(
        self, method: str, field: str, convert: Callable[[_wire.Message], _Item], path: Path, **fields: Any
    ) -> Found[_Item]:
        top = self._path(path, "path")
        found: Found[_Item] = Found()
        with self._guest.call(method, path=top, **fields) as call:
            for page in call:
                found.truncated = page.truncated
                for item in getattr(page, field):
                    if not item.HasField("error"):
                        found.append(convert(item))
                    elif item.path == top:
                        raise path_error(path, item.error.code, item.error.message)
                    else:
                        name = decode(item.path)
                        found.errors[name] = path_error(name, item.error.code, item.error.message)
                check_path_count(len(found) + len(found.errors))
        return found
