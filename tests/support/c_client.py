"""libwarmcell behind the methods of the Python package, through tests/library_call.c."""

import json
import os
import struct
import subprocess
from types import SimpleNamespace

import warmcell as sdk
from warmcell.errors import path_error, raise_for_paths

ERRORS = {
    2: sdk.InvalidError,
    4: sdk.NotFoundError,
    8: sdk.LimitError,
    9: sdk.SandboxGoneError,
    10: sdk.StdinClosedError,
    12: sdk.UnreachableError,
}
TYPES = [None, "file", "directory", "symlink", "other"]
FILE_ERROR = 11
LENGTH = struct.Struct("Q")


def to_json(value, heap):
    if isinstance(value, list | tuple):
        return [to_json(item, heap) for item in value]
    if isinstance(value, int):
        return int(value)
    data, place = os.fsencode(value), len(heap)
    heap += LENGTH.pack(len(data)) + data
    return place


def bytes_at(heap, place):
    if place is None:
        return None
    start = place + LENGTH.size
    return heap[start : start + LENGTH.unpack_from(heap, place)[0]]


class Client:
    def __init__(self, cli, handle):
        self.cli = cli
        self._handle = handle
        self.files = Files(self)

    def handle(self):
        return self._handle

    def call(self, call, **fields):
        fields |= {"call": call, "handle": self._handle}
        heap = bytearray()
        fields = {key: to_json(value, heap) for key, value in fields.items() if value is not None}
        request = json.dumps(fields | {"heap_size": len(heap)}).encode() + heap
        program = self.cli.build / "tests/library_call"
        argv = [*self.cli.prefix, program]
        done = subprocess.run(argv, input=request, env=self.cli.env, capture_output=True, timeout=120)
        assert done.returncode == 0, done.stderr
        heap, _, line = done.stdout.rpartition(b"\n")
        response = json.loads(line, object_hook=lambda fields: SimpleNamespace(**fields))
        response.streams = [bytes_at(heap, getattr(response, name, None)) for name in ("stdout", "stderr")]
        for entry in response.entries:
            entry.path = os.fsdecode(bytes_at(heap, entry.path))
            entry.content = bytes_at(heap, entry.content)
        if response.code not in (0, FILE_ERROR):
            raise ERRORS.get(response.code, sdk.Error)(response.message)._because(response.reason)
        return response

    @staticmethod
    def _command(command, flags, timeout=None, env=None, merge_stderr=False, commit=True, terminal=None, **fields):
        return fields | {
            "script" if isinstance(command, str | bytes) else "argv": command,
            "flags": flags | 2 * merge_stderr | 4 * (not commit) | 8 * bool(terminal),
            "timeout": timeout and int(timeout * 1e6),
            "env": env and [f"{key}={value}" for key, value in env.items()],
            **dict(zip(("rows", "columns"), terminal or (), strict=False)),
        }

    def collect(self, call, **fields):
        ended = self.call(call, **fields)
        notes = ended.timed_out, ended.truncated, None, ended.commit_error, ended.out_of_memory
        return sdk.Result(ended.exit_code, *ended.streams, *notes)

    def run(self, command, stdin=None, **options):
        return self.collect("run", stdin=stdin, close=1, **self._command(command, stdin is not None, **options))

    def start(self, command, **options):
        return Process(self, self.call("start", **self._command(command, 1, **options)).id)

    def attach(self, id):
        self.call("send", id=int(id))
        return Process(self, int(id))


class Process:
    def __init__(self, client, id):
        self.client = client
        self.id = id

    def wait(self):
        return self.client.collect("wait", id=self.id)

    def send(self, data, close=False):
        self.client.call("send", id=self.id, stdin=data, close=close)

    def kill(self, signal=0):
        self.client.call("signal", id=self.id, signal=signal)

    def resize(self, rows, columns):
        self.client.call("resize", id=self.id, rows=rows, columns=columns)


def as_entry(entry):
    target = None if entry.content is None else os.fsdecode(entry.content)
    return sdk.Entry(entry.path, TYPES[entry.type], entry.size, entry.mode, entry.mtime / 1e6, target)


def as_match(entry):
    return sdk.Match(entry.path, entry.line, entry.content.decode(errors="replace"), entry.is_cut)


def failures(response):
    return {e.path: path_error(e.path, e.errno, e.message) for e in response.entries if e.message}


class Files:
    def __init__(self, client):
        self.client = client

    def _checked(self, call, **fields):
        response = self.client.call(call, **fields)
        raise_for_paths(failures(response), {e.path: e.content for e in response.entries if not e.message})
        if response.code:
            raise path_error(fields["path"], response.errno, response.message)
        return response

    def write(self, files, mode=None):
        self._checked("write", paths=list(files), contents=list(files.values()), flags=mode is not None, mode=mode)

    def read(self, paths, max_bytes=None):
        return {entry.path: entry.content for entry in self._checked("read", paths=paths, max_bytes=max_bytes).entries}

    def upload(self, local, remote, exclude=None):
        self._checked("upload", local=local, path=remote, exclude=exclude)

    def download(self, remote, local, max_bytes=None):
        self._checked("download", local=local, path=remote, max_bytes=max_bytes)

    def mkdir(self, paths):
        self._checked("mkdir", paths=paths)

    def remove(self, paths):
        self._checked("remove", paths=paths)

    def symlink(self, target, link):
        self._checked("write", paths=[link], contents=[target], type=3, flags=2)

    def rename(self, old, new):
        self._checked("rename", path=old, new=new)

    def stat(self, path, follow=False):
        return as_entry(self._checked("stat", path=path, flags=4 * follow).entries[0])

    def _search(self, call, convert, path, **fields):
        response = self.client.call(call, path=path, **fields)
        found = sdk.Found()
        found += [convert(entry) for entry in response.entries if not entry.message]
        found.truncated, found.errors = response.list_is_truncated, failures(response)
        if path in found.errors:
            raise found.errors[path]
        return found

    def list(self, path=".", limit=None):
        return self._search("list", as_entry, path, limit=limit)

    def find(self, glob, path=".", limit=None):
        return self._search("list", as_entry, path, glob=glob, flags=1, limit=limit)

    def grep(self, regex, path=".", ignore_case=False, literal=False, **fields):
        return self._search("grep", as_match, path, pattern=regex, flags=2 * ignore_case | 4 * literal, **fields)
