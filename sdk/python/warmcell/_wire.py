"""The messages and the calls of package warmcell.v1. It is the only module that uses grpcio and protobuf."""

import contextlib
import functools
import os
import pathlib
import re
import threading
import urllib.parse
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from . import errors

Message = Any
Headers = tuple[tuple[str, str], ...]

# Made from proto/ by tools/python-wire. A pool of our own cannot clash with stubs that the program has made.
_POOL = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(
    pathlib.Path(__file__).with_name("wire.binpb").read_bytes()
).file:
    _POOL.AddSerializedFile(_file.SerializeToString())

_LONGEST_SOCKET_PATH = 107
_OPTIONS = [
    # By default a channel obeys https_proxy, shares its connection, and keeps copies of requests to send again.
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A fixed window bounds what a slow reader holds. A guest must not be able to compress.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 2 << 20),
    ("grpc.compression_enabled_algorithms_bitset", 1),
    ("grpc.max_receive_message_length", 8 << 20),
]
# A sandbox that is killed closes no TCP connection, so a call must ask.
_PINGS = [
    ("grpc.keepalive_time_ms", 3000),
    ("grpc.keepalive_timeout_ms", 60000),
    ("grpc.http2.ping_timeout_ms", 60000),
    ("grpc.http2.max_pings_without_data", 0),
]
_ERRORS: dict[str, type[errors.Error]] = {
    "INVALID_ARGUMENT": errors.InvalidError,
    "FAILED_PRECONDITION": errors.InvalidError,
    "NOT_FOUND": errors.NotFoundError,
    "ALREADY_EXISTS": errors.AlreadyExistsError,
    "PERMISSION_DENIED": errors.DeniedError,
    "DEADLINE_EXCEEDED": errors.TimedOutError,
    "RESOURCE_EXHAUSTED": errors.LimitError,
}


@functools.cache
def message_type(name: str) -> Any:
    descriptor = _POOL.FindMessageTypeByName(f"warmcell.v1.{name}")
    if hasattr(message_factory, "GetMessageClass"):
        return message_factory.GetMessageClass(descriptor)
    return message_factory.MessageFactory(_POOL).GetPrototype(descriptor)


def message(name: str, /, **fields: Any) -> Message:
    return message_type(name)(**fields)


class Status(NamedTuple):
    """How a call has failed. `reason` is empty when the peer gave none, as when the connection failed."""

    code: str
    text: str
    reason: str = ""

    def error(self) -> errors.Error:
        return _ERRORS.get(self.code, errors.Error)(self.text)._because(self.reason)


def _status_of(error: Any) -> Status:
    packed = dict(error.trailing_metadata() or ()).get("grpc-status-details-bin", b"")
    try:
        reason = message_type("StatusDetails").FromString(packed).details[0].value.reason
    except (DecodeError, IndexError):
        reason = ""
    return Status(error.code().name, error.details() or "", reason if re.fullmatch("[a-z-]{1,31}", reason) else "")


class Scope:
    """The calls that a thread makes inside `with scope:`, so that another can cancel them."""

    _current = threading.local()

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._calls: weakref.WeakSet[Call] = weakref.WeakSet()
        self._cancelled = False

    def __enter__(self) -> None:
        self._current.scope = self

    def __exit__(self, *exception: object) -> None:
        self._current.scope = None

    @classmethod
    def adopt(cls, call: "Call") -> None:
        if scope := getattr(cls._current, "scope", None):
            with scope._lock:
                scope._calls.add(call)
                if scope._cancelled:
                    call.cancel()

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            for call in self._calls:
                call.cancel()


class Call:
    """Iterating gives its responses. Leaving its `with` cancels it, if it has not ended."""

    def __init__(self, responses: Any, explain: Callable[[Status], errors.Error]) -> None:
        self._responses = responses
        self._explain = explain
        Scope.adopt(self)

    def __enter__(self) -> "Call":
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()

    def __iter__(self) -> "Call":
        return self

    def __next__(self) -> Message:
        try:
            return next(self._responses)
        except grpc.RpcError as error:
            status = _status_of(error)
        raise self._explain(status)

    def next_one(self) -> Message:
        for response in self:
            return response
        raise errors.Error("the call ended with no result")

    def result(self) -> Message:
        with self:
            return self.next_one()

    def cancel(self) -> None:
        self._responses.cancel()


class Channel:
    """To one service. `tls` is the server's name, the root to trust, and our key and certificate."""

    def __init__(self, service: str, target: str, tls: tuple[str, bytes, bytes, bytes] | None) -> None:
        self._service = service
        self._stubs: dict[tuple[str, bool], Any] = {}
        if target.startswith("unix:"):
            target = "unix:" + urllib.parse.quote(os.fsencode(self.short_name(socket_path(target))))
        if tls:
            names = [("grpc.ssl_target_name_override", tls[0]), ("grpc.default_authority", tls[0])]
            pings = _PINGS if service == "Guest" and not target.startswith("unix:") else []
            self._grpc = grpc.secure_channel(target, grpc.ssl_channel_credentials(*tls[1:]), _OPTIONS + names + pings)
        else:
            self._grpc = grpc.insecure_channel(target, [*_OPTIONS, ("grpc.default_authority", "localhost")])

    def short_name(self, path: str) -> str:
        if len(os.fsencode(path)) > _LONGEST_SOCKET_PATH:
            with contextlib.suppress(OSError):  # then connecting fails
                folder = os.open(os.path.dirname(path), os.O_PATH | os.O_DIRECTORY)
                weakref.finalize(self, os.close, folder)
                return f"/proc/self/fd/{folder}/{os.path.basename(path)}"
        return path

    def call(
        self,
        method: str,
        request: Message | Iterator[Message],
        explain: Callable[[Status], errors.Error],
        timeout: float | None = None,
        headers: Headers = (),
    ) -> Call:
        """The wire does not tell one message from a stream of one, so every call is made as a stream."""
        many = isinstance(request, Iterator)
        if not (stub := self._stubs.get((method, many))):
            stub = self._stubs[method, many] = (self._grpc.stream_stream if many else self._grpc.unary_stream)(
                f"/warmcell.v1.{self._service}/{method}",
                message_type(f"{method}Request").SerializeToString,
                message_type(f"{method}Response").FromString,
            )
        try:
            return Call(stub(request, timeout=timeout, metadata=headers or None), explain)
        except ValueError as error:  # the channel is closed
            raise explain(Status("CANCELLED", str(error))) from None

    def close(self) -> None:
        self._grpc.close()


def socket_path(target: str) -> str:
    path = target.removeprefix("unix:")
    return path[2:] if path.startswith("///") else path
