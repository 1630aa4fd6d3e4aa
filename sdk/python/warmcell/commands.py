"""Commands: those that a call waits for, and those in the background."""

import contextlib
import itertools
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence

from . import _wire
from ._arguments import (
    Duration,
    Path,
    encode,
    microseconds,
    one_or_many,
    optional_microseconds,
    pairs,
    whole_number,
)
from ._guest import Guest
from ._sending import Source, chunks, streamed
from .errors import Error, InvalidError, LimitError, StdinClosedError, TimedOutError
from .results import Output, Result

Command = str | bytes | Sequence[Path]
"""A script for bash, or an argv."""
OnOutput = Callable[[bytes], object]

_OUTPUT_KEPT = 16 << 20
_LARGEST_SCRIPT = 4 << 20
_STDIN_CHUNK = 256 << 10


def describe(
    command: Command,
    *,
    timeout: Duration | None,
    env: Mapping[str, str] | None,
    cwd: Path | None,
    group: str | None,
    merge_stderr: bool,
    has_stdin: bool,
    commit: bool = False,
    terminal: tuple[int, int] | None = None,
) -> _wire.Message:
    is_script = isinstance(command, str | bytes)
    script = encode(command, "a script") if is_script else b""
    argv = [] if is_script else [encode(word, "an argument") for word in one_or_many(command, "a command")]
    if not is_script and not argv:
        raise InvalidError("the argv is empty")
    if len(script) > _LARGEST_SCRIPT:
        raise LimitError("a script is limited to 4 MB")
    return _wire.message(
        "Command",
        script=script,
        argv=argv,
        env=pairs(env),
        cwd=b"" if cwd is None else encode(cwd, "cwd"),
        timeout_us=optional_microseconds(timeout, "timeout"),
        has_stdin=has_stdin,
        merge_stderr=bool(merge_stderr),
        group=b"" if group is None else encode(str(group), "group"),
        no_commit=not commit,
        terminal=_terminal(*terminal) if terminal else None,
    )


def _terminal(rows: int, columns: int) -> _wire.Message:
    return _wire.message(
        "Terminal", rows=whole_number(rows, "rows", 1, 65535), columns=whole_number(columns, "columns", 1, 65535)
    )


class _Capture:
    """The head and the tail of a stream."""

    def __init__(self, callback: OnOutput | None) -> None:
        self._callback = callback
        self._kept = bytearray()
        self.truncated = False

    def add(self, data: bytes) -> None:
        if self._callback:
            self._callback(data)
        self._kept += data
        if len(self._kept) > _OUTPUT_KEPT * 3 // 2:  # so that each byte is moved about once
            self._cut()

    def _cut(self) -> None:
        if len(self._kept) > _OUTPUT_KEPT:
            del self._kept[_OUTPUT_KEPT // 2 : -_OUTPUT_KEPT // 2]
            self.truncated = True

    def finish(self) -> bytes:
        self._cut()
        return bytes(self._kept)


def _collect(call: _wire.Call, on_stdout: OnOutput | None, on_stderr: OnOutput | None) -> Result:
    captures = {"stdout": _Capture(on_stdout), "stderr": _Capture(on_stderr)}
    skipped = False
    for response in call:
        kind = response.WhichOneof("event")
        if kind in captures:
            captures[kind].add(getattr(response, kind))
        elif kind == "skipped":
            skipped = bool(response.skipped)
        elif kind == "exit":
            return Result(
                exit_code=response.exit.code,
                stdout_bytes=captures["stdout"].finish(),
                stderr_bytes=captures["stderr"].finish(),
                timed_out=response.exit.timed_out,
                truncated=skipped or any(capture.truncated for capture in captures.values()),
                signal=response.exit.signal or None,
                commit_error=response.exit.commit_error or None,
                out_of_memory=response.exit.out_of_memory,
            )
    raise Error("the guest ended the command with no exit status")


def run(
    guest: Guest,
    command: _wire.Message,
    stdin: Source | None,
    on_stdout: OnOutput | None,
    on_stderr: OnOutput | None,
    on_started: Callable[[], object] | None = None,
) -> Result:
    # With it, the call fails soon after the timeout if the guest hangs.
    headers = (("warmcell-timeout-us", str(command.timeout_us)),) if command.timeout_us else ()
    with contextlib.ExitStack() as stack:
        with guest.ordering:
            if stdin is None:
                call = stack.enter_context(guest.call("Exec", None, headers, start=command))
            else:
                rest = (_wire.message("ExecRequest", stdin=chunk) for chunk in chunks(stdin, _STDIN_CHUNK, "stdin"))
                first, last = (
                    _wire.message("ExecRequest", start=command),
                    _wire.message("ExecRequest", close_stdin=True),
                )
                requests = itertools.chain([first], rest, [last])
                call = stack.enter_context(streamed(guest, "Exec", requests, headers))
            call.next_one()
        if on_started:
            on_started()
        result = _collect(call, on_stdout, on_stderr)
    if result.commit_error:
        warnings.warn(f"the script's changes to its environment were refused: {result.commit_error}", stacklevel=3)
    return result


class Process:
    """A background command. It outlives this object, and this program."""

    def __init__(self, guest: Guest, order: int) -> None:
        self._guest = guest
        self._order = order
        self._offset = 0
        self._sending = threading.Lock()

    @classmethod
    def _start(cls, guest: Guest, command: _wire.Message, stdin: Source | None) -> "Process":
        parts = None if stdin is None else chunks(stdin, _STDIN_CHUNK, "stdin")
        with guest.ordering:
            process = cls(guest, guest.call("Start", command=command).result().started.order)
        if parts is not None:
            threading.Thread(target=process._feed, args=(parts,), name="warmcell-stdin", daemon=True).start()
        return process

    def _feed(self, parts: Iterator[bytes]) -> None:
        """Input that breaks off must not pass for all of it."""
        try:
            self.send(parts, close=True)
        except StdinClosedError:
            pass
        except Exception:
            if not self._guest.closed:
                with contextlib.suppress(Error):
                    self.kill()
                raise

    @classmethod
    def _attach(cls, guest: Guest, id: str | int) -> "Process":
        if not str(id).isascii() or not str(id).isdigit() or int(id) >> 64:
            raise InvalidError(f"{id!r} is not the id of a background command")
        guest.call("Attach", order=int(id), no_output=True).result()
        return cls(guest, int(id))

    @property
    def id(self) -> str:
        """For Sandbox.attach(), in any process."""
        return str(self._order)

    def __repr__(self) -> str:
        return f"<Process {self.id}>"

    def stream(self) -> Iterator[Output]:
        """Its output until it ends: from the oldest that the sandbox has kept, or from where the last stream stopped.

        While a stream is open and is not read, the command is held up.
        """
        skipped = 0
        with self._guest.call("Attach", order=self._order, offset=self._offset) as call:
            for response in call:
                kind = response.WhichOneof("event")
                if kind == "skipped":
                    skipped = response.skipped
                elif kind in ("stdout", "stderr"):
                    output = Output(getattr(response, kind))
                    output.stream, output.skipped = kind, skipped
                    self._offset += skipped + len(output)
                    skipped = 0
                    yield output

    def wait(self, timeout: Duration | None = None) -> Result:
        """The result, with the output from the oldest that the sandbox has kept. A timeout leaves it running."""
        seconds = None if timeout is None else min(microseconds(timeout, "timeout") / 1e6, 1e8)
        try:
            with self._guest.call("Attach", seconds, order=self._order) as call:
                return _collect(call, None, None)
        except TimedOutError:
            pass
        # A wait too short for the call itself must still see a command that has ended.
        if self.is_running():
            raise TimedOutError(f"command {self.id} is still running")
        return self.wait()

    def is_running(self) -> bool:
        with self._guest.call("Attach", order=self._order, no_output=True, no_wait=True) as call:
            return not any(response.HasField("exit") for response in call)

    def send(self, data: Source, *, close: bool = False) -> None:
        """Writes to its stdin, and waits while it does not read. `close` then ends its stdin."""
        with self._sending:
            for chunk in chunks(data, _STDIN_CHUNK, "data"):
                self._send(chunk, False)
            if close:
                self._send(b"", True)

    def _send(self, data: bytes, close: bool) -> None:
        try:
            self._guest.call("SendInput", order=self._order, data=data, close=close).result()
        except InvalidError as error:
            raise error if self._guest.closed else StdinClosedError(str(error)) from None

    def close_stdin(self) -> None:
        self.send(b"", close=True)

    def kill(self, signal: int | None = None) -> None:
        """Kills all that it started, or else sends a signal to its process group. Nothing, once it has ended."""
        number = 0 if signal is None else whole_number(signal, "signal", 1, 64)
        self._guest.call("Signal", order=self._order, signal=int(number)).result()

    def resize(self, rows: int, columns: int) -> None:
        """For one that was started with a terminal."""
        self._guest.call("Resize", order=self._order, terminal=_terminal(rows, columns)).result()
