"""A scripted API server, for what the real one cannot be made to do on demand. It stores nothing."""

import http.server
import json
import queue
import ssl
import subprocess
import threading
import time
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, status, body, **headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content_Length": len(data)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(data)

    def stream(self, *events):
        """A text is sent as it is, and None ends the watch."""
        if not self.is_streaming:
            self.is_streaming = True
            self.send_response(200)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
        for event in events:
            text = "" if event is None else event if isinstance(event, str) else json.dumps(event) + "\n"
            self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())
        if None in events:
            self.finished.set()

    def serve(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        self.is_streaming, self.finished = False, threading.Event()
        query = dict(parse_qsl(url.query))
        if url.path == "/api/v1/namespaces/default":
            return self.answer(*self.server.namespace)
        if "/networkpolicies" not in url.path:

            def reply(*args, **headers):
                self.answer(*args, **headers)
                self.finished.set()

            request = SimpleNamespace(method=self.command, path=url.path, query=query, body=body, at=time.monotonic())
            request.token, request.reply, request.stream = self.headers["Authorization"], reply, self.stream
            self.server.requests.put(request)
        elif self.command == "PATCH":
            self.server.policies = [body]
            return self.answer(200, body)
        elif "watch" not in query:
            return self.answer(200, {"metadata": {"resourceVersion": "1"}, "items": self.server.policies})
        self.finished.wait()

    do_GET = do_POST = do_PATCH = do_DELETE = serve

    def log_message(self, *args):
        pass


class ApiServer(http.server.ThreadingHTTPServer):
    """It serves policies and the namespace. The test answers all other requests, which next() gives in order."""

    def __init__(self, folder, name="IP:127.0.0.1"):
        super().__init__(("127.0.0.1", 0), Handler)
        self.requests, self.policies = queue.Queue(), []
        self.namespace = 200, {"metadata": {"name": "default", "uid": "uid-default"}}
        self.certificate, self.key = folder / "api.crt", folder / "api.key"
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=api"
        argv = [*make.split(), "-out", self.certificate, "-keyout", self.key, "-addext", f"subjectAltName={name}"]
        subprocess.run(argv, check=True, capture_output=True)
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.certificate, self.key)
        self.url = f"https://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, server_side=True), address

    def handle_error(self, *args):
        """A manager that ends cuts its connections."""

    def next(self, method="GET", path="/api/v1/namespaces/default/pods"):
        request = self.requests.get(timeout=30)
        assert (request.method, request.path) == (method, path)
        return request
