"""Lets a client in the tests' own process reach a guest whose address exists only in a runtime's network.

Without it, such a client would send to that address on the machine's real network.
"""

import subprocess
import sys

import grpc

PROGRAM = """
import contextlib, socket, sys, threading

def pump(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 18):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)

def serve(client):
    host, _, port = sys.argv[2].rpartition(":")
    with contextlib.suppress(OSError), client, socket.create_connection((host.strip("[]"), port)) as guest:
        guest.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=pump, args=(client, guest), daemon=True).start()
        pump(guest, client)

def accept():
    while True:
        threading.Thread(target=serve, args=(server.accept()[0],), daemon=True).start()

server = socket.create_server(sys.argv[1], family=socket.AF_UNIX)
threading.Thread(target=accept, daemon=True).start()
print(flush=True)
sys.stdin.read()
"""


def relay_channels(warmcell, monkeypatch, stack):
    """Every gRPC channel to HOST:PORT then goes by way of a process that runs where `warmcell` does."""
    relays = {}

    def relayed(target):
        if not target.startswith("unix:") and target not in relays:
            path = warmcell.folder / f"relay{len(relays)}.sock"
            argv = [*warmcell.prefix, sys.executable, "-Sc", PROGRAM, path, target.removeprefix("dns:///")]
            process = stack.enter_context(subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            assert process.stdout.readline()
            relays[target] = f"unix:{path}"
        return relays.get(target, target)

    def wrap(opener):
        return lambda target, *args, **options: opener(relayed(target), *args, **options)

    for name in ("secure_channel", "insecure_channel"):
        monkeypatch.setattr(grpc, name, wrap(getattr(grpc, name)))
