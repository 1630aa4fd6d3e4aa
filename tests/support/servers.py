"""On every address of a namespace: HTTPS for a folder on port 443, and TCP and UDP echo on 7000 to 7002."""

import contextlib
import functools
import http.server
import socket
import socketserver
import ssl
import sys
import threading

FOLDER = sys.argv[1]


class Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)


class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6
    request_queue_size = 128
    server_bind = socketserver.TCPServer.server_bind

    def handle_error(self, *_):
        pass


def echo_datagrams(port):
    """Each answer leaves from the address that was asked."""
    server = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    server.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
    server.bind(("::", port))

    def serve():
        while True:
            data, destination, _, sender = server.recvmsg(65536, 256)
            with open(f"{FOLDER}/udp.log", "a") as log:
                print(data[:40].decode(errors="replace"), file=log)
            with contextlib.suppress(OSError):
                server.sendmsg([data[:40]], destination, 0, sender)

    return serve


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(f"{FOLDER}/trust/ca.pem", f"{FOLDER}/key.pem")
web = Server(("::", 443), functools.partial(Files, directory=f"{FOLDER}/www"))
web.socket = context.wrap_socket(web.socket, server_side=True, do_handshake_on_connect=False)
loops = [web.serve_forever]
for number in range(7000, 7003):
    loops += [Server(("::", number), Echo).serve_forever, echo_datagrams(number)]
for loop in loops:
    threading.Thread(target=loop).start()
print("ready", flush=True)
