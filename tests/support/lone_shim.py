"""The real shim, with a test as its guest and a process that only sleeps as its sandbox."""

import fcntl
import os
import socket
import struct
import subprocess

from support import wire

DATA, CREDIT, OPEN, END, CANCEL, PING, LOW_MEMORY, HELLO, STATUS, PONG, IDLE, MEMORY_FREED = range(12)
FIRST_CREDIT = 32 << 10
HEADER = struct.Struct("=QII")


def frame(kind, stream=0, payload=b"", length=None):
    return HEADER.pack(stream, kind, len(payload) if length is None else length) + payload


def number(*values):
    return struct.pack(f"={len(values)}Q", *values)


GREETING = frame(HELLO, 0, number(1))


class LoneShim:
    def __init__(self, stack, warmcell, sleeps=False):
        self.id = os.urandom(8).hex()
        self.sandbox = stack.enter_context(subprocess.Popen(["sleep", "600"]))
        stack.callback(self.sandbox.kill)
        self.channel, theirs = socket.socketpair()
        self.channel.settimeout(60)
        self.paths = [warmcell.folder / f"{self.id}.{name}" for name in ("bootstrap", "data")]
        listeners = [socket.create_server(str(path), family=socket.AF_UNIX) for path in self.paths]
        given = [theirs.detach(), os.pidfd_open(self.sandbox.pid), *(each.detach() for each in listeners)]

        def arrange():
            for target, parked in enumerate([fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 20) for fd in given], 3):
                os.dup2(parked, target)

        argv = [
            warmcell.build / "guest/warmcell-shim",
            "--beside",
            self.id,
            *["--sleep", str(self.sandbox.pid)] * sleeps,
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = stack.enter_context(subprocess.Popen(argv, preexec_fn=arrange, close_fds=False, **pipes))
        stack.enter_context(self.channel)
        self.stack = stack
        for fd in given:
            os.close(fd)

    def connect(self):
        """Greets it, blows its fuse, and returns a client's connection."""
        self.channel.sendall(GREETING)
        assert self.process.stdout.readline() == b"ready\n"
        client = wire.identity()
        with wire.plain(self.paths[0]) as bootstrap:
            fuse = wire.call(bootstrap, "Bootstrap/InitializeTLS", sandbox_id=self.id, client_certificate=client[1])
        return self.stack.enter_context(wire.pinned(f"unix:{self.paths[1]}", fuse.sandbox_certificate, client))

    def receive(self):
        """The kind, the stream and the payload of its next frame."""
        stream, kind, length = HEADER.unpack(self._read(HEADER.size))
        return kind, stream, self._read(length)

    def _read(self, size):
        data = b""
        while len(data) < size:
            assert (more := self.channel.recv(size - len(data))), "the shim has ended"
            data += more
        return data

    def await_frame(self, kind):
        while (found := self.receive())[0] != kind:
            pass
        return found[1:]

    def last_words(self):
        """Once it has ended, and has killed its sandbox."""
        assert self.sandbox.wait(timeout=60) == -9
        return self.process.communicate(timeout=60)[1].decode()
