"""A relay between two unix sockets, whose connections a test can break."""

import contextlib
import socket
import threading


class Cutter:
    """Nothing reaches a client from the first piece with `swallow` in it on."""

    def __init__(self, path, target, swallow=None):
        self.address = f"unix:{path}"
        self.swallowed = threading.Event()
        self._target, self._swallow, self._ends = str(target).removeprefix("unix:"), swallow, []
        self._server = socket.create_server(str(path), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, server = self._server.accept()[0], socket.socket(socket.AF_UNIX)
                self._ends += [client, server]
                server.connect(self._target)
                for arguments in ((client, server, None), (server, client, self._swallow)):
                    threading.Thread(target=self._pump, args=arguments, daemon=True).start()

    def _pump(self, source, sink, swallow):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if swallow and swallow in data:
                    self.swallowed.set()
                    return
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        for end in self._ends[:]:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._server.shutdown(socket.SHUT_RDWR)
        self.cut()
        for end in (self._server, *self._ends):
            end.close()
