"""The same methods for asyncio. Each runs its blocking twin on a thread, and cancelling it cancels the call."""

import asyncio
import contextlib
import functools
import inspect
import os
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Coroutine, Generator, Iterator, Mapping
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from . import commands
from ._arguments import Content, Duration, Path
from ._destination import undone_on_signals
from ._sending import Source
from ._threads import in_thread
from ._wire import Scope
from .commands import Command, OnOutput, Process
from .files import Files
from .results import Output, Result
from .sandbox import Sandbox

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Blocking = TypeVar("_Blocking")


class _Twin(Generic[_Blocking]):
    def __init__(self, blocking: _Blocking) -> None:
        self._blocking = blocking


def _awaitable(
    method: Callable[Concatenate[Any, _Arguments], _Result],
) -> Callable[Concatenate[Any, _Arguments], Coroutine[Any, Any, _Result]]:
    async def twin(self: _Twin[Any], /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return await in_thread(lambda: method(self._blocking, *args, **kwargs))

    return functools.update_wrapper(twin, method)


class AsyncFiles(_Twin[Files]):
    write = _awaitable(Files.write)
    read = _awaitable(Files.read)
    upload = _awaitable(Files.upload)
    mkdir = _awaitable(Files.mkdir)
    remove = _awaitable(Files.remove)
    symlink = _awaitable(Files.symlink)
    rename = _awaitable(Files.rename)
    stat = _awaitable(Files.stat)
    list = _awaitable(Files.list)
    find = _awaitable(Files.find)
    grep = _awaitable(Files.grep)

    async def download(self, remote: Path, local: Path, *, max_bytes: int | None = None) -> None:
        with undone_on_signals():  # which the call's own thread cannot arrange
            await in_thread(lambda: self._blocking.download(remote, local, max_bytes=max_bytes))

    download.__doc__ = Files.download.__doc__


class AsyncProcess(_Twin[Process]):
    wait = _awaitable(Process.wait)
    is_running = _awaitable(Process.is_running)
    send = _awaitable(Process.send)
    close_stdin = _awaitable(Process.close_stdin)
    kill = _awaitable(Process.kill)
    resize = _awaitable(Process.resize)

    @property
    def id(self) -> str:
        return self._blocking.id

    async def stream(self) -> AsyncIterator[Output]:
        outputs = self._blocking.stream()
        scope = Scope()
        try:
            while (output := await in_thread(lambda: next(outputs, None), scope=scope)) is not None:
                yield output
        finally:
            scope.cancel()


class _Opening(Coroutine[Any, Any, "AsyncSandbox"]):
    """A coroutine that `async with` takes too."""

    def __init__(self, coroutine: Coroutine[Any, Any, "AsyncSandbox"]) -> None:
        self._coroutine = coroutine

    def __await__(self) -> Generator[Any, None, "AsyncSandbox"]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *exception: Any) -> Any:
        return self._coroutine.throw(*exception)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> "AsyncSandbox":
        self._sandbox = await self._coroutine
        return self._sandbox

    async def __aexit__(self, *exception: Any) -> None:
        await self._sandbox.__aexit__(*exception)


def _opening(open_blocking: Callable[_Arguments, Sandbox]) -> Callable[_Arguments, _Opening]:
    async def open_async(opener: Callable[[], Sandbox]) -> "AsyncSandbox":
        return AsyncSandbox(await in_thread(opener, undo=lambda sandbox: sandbox.__exit__(None)))

    def twin(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Opening:
        return _Opening(open_async(lambda: open_blocking(*args, **kwargs)))

    return functools.update_wrapper(twin, open_blocking)


class _Bridge:
    """Lets a call's thread wait for the caller's code, which runs on the loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._waiting: set[Any] = set()
        self._closed = False

    def _wait_for(self, step: Callable[[], Any]) -> Any:
        async def on_loop() -> Any:
            if self._closed:
                raise asyncio.CancelledError
            self._waiting.add(asyncio.current_task())
            try:
                result = step()
                return await result if inspect.isawaitable(result) else result
            finally:
                self._waiting.discard(asyncio.current_task())

        return asyncio.run_coroutine_threadsafe(on_loop(), self._loop).result()

    def callback(self, callback: OnOutput | None) -> OnOutput | None:
        if callback is None:
            return None
        given = callback
        return lambda data: self._wait_for(lambda: given(data))

    def source(self, source: Source | AsyncIterable[Content] | None) -> Source | None:
        if not isinstance(source, AsyncIterable):
            return source
        parts = aiter(source)

        def pull() -> Iterator[Content]:
            while (part := self._wait_for(lambda: anext(parts, None))) is not None:
                yield part

        return pull()

    def close(self) -> None:
        self._closed = True
        for task in self._waiting:
            task.cancel()


class AsyncSandbox(_Twin[Sandbox]):
    """See Sandbox. `await AsyncSandbox.create()` and `async with AsyncSandbox.create()` both work.

    Commands get their logical order in the order in which their tasks reach run() or start().
    """

    create = staticmethod(_opening(Sandbox.create))
    connect = staticmethod(_opening(Sandbox.connect))
    allow = _awaitable(Sandbox.allow)
    denied = _awaitable(Sandbox.denied)
    renew = _awaitable(Sandbox.renew)

    def __init__(self, blocking: Sandbox) -> None:
        super().__init__(blocking)
        self.files = AsyncFiles(blocking.files)
        self._ordering = asyncio.Lock()

    @property
    def id(self) -> str:
        return self._blocking.id

    @property
    def isolation(self) -> str:
        return self._blocking.isolation

    def handle(self) -> str:
        return self._blocking.handle()

    async def run(
        self,
        command: Command,
        *,
        timeout: Duration | None = None,
        stdin: Source | AsyncIterable[Content] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        group: str | None = None,
        commit: bool = True,
        merge_stderr: bool = False,
        on_stdout: Callable[[bytes], object | Awaitable[object]] | None = None,
        on_stderr: Callable[[bytes], object | Awaitable[object]] | None = None,
    ) -> Result:
        """The callbacks run on the loop, and may be coroutines. Cancelling it kills the command."""
        described = commands.describe(
            command,
            timeout=timeout,
            env=env,
            cwd=cwd,
            group=group,
            merge_stderr=merge_stderr,
            has_stdin=stdin is not None,
            commit=commit,
        )
        loop = asyncio.get_running_loop()
        bridge = _Bridge()
        streams = bridge.source(stdin), bridge.callback(on_stdout), bridge.callback(on_stderr)
        guest = self._blocking._guest
        turn = contextlib.ExitStack()  # it ends when the guest has given the command its order
        await self._ordering.acquire()
        turn.callback(self._ordering.release)
        try:
            return await in_thread(
                lambda: commands.run(guest, described, *streams, lambda: loop.call_soon_threadsafe(turn.close))
            )
        finally:
            turn.close()
            bridge.close()

    async def start(
        self,
        command: Command,
        *,
        timeout: Duration | None = None,
        stdin: Source | None = None,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        group: str | None = None,
        merge_stderr: bool = False,
        terminal: tuple[int, int] | None = None,
    ) -> AsyncProcess:
        start = functools.partial(
            self._blocking.start,
            command,
            timeout=timeout,
            stdin=stdin,
            env=env,
            cwd=cwd,
            group=group,
            merge_stderr=merge_stderr,
            terminal=terminal,
        )
        async with self._ordering:
            return AsyncProcess(await in_thread(_uncancelled(start), undo=Process.kill))

    async def attach(self, id: str | int) -> AsyncProcess:
        return AsyncProcess(await in_thread(lambda: self._blocking.attach(id)))

    async def release(self) -> None:
        """It goes on when it is cancelled."""
        await in_thread(_uncancelled(self._blocking.release))

    async def detach(self) -> None:
        await in_thread(self._blocking.detach)

    async def __aenter__(self) -> "AsyncSandbox":
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if os.getpid() == self._blocking._pid:  # a forked child has none of our threads
            await in_thread(_uncancelled(lambda: self._blocking.__exit__(kind)))

    def __repr__(self) -> str:
        return f"<AsyncSandbox {self.id}>"


def _uncancelled(function: Callable[[], _Result]) -> Callable[[], _Result]:
    def in_own_scope() -> _Result:
        with Scope():
            return function()

    return in_own_scope
