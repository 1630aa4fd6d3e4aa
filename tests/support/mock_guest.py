"""A guest on grpcio that says what a test tells it to, and notes what it is sent."""

import concurrent.futures
import json
import threading

import grpc

from support import wire

DIRECTORY, FILE, SYMLINK = 2, 1, 3


class MockGuest:
    def __init__(self, folder):
        self.batches = []  # WriteFilesRequests
        self.streams = []  # paths and sizes
        self.plan = []  # FileInfos
        self.revision = 1  # of its file calls
        self.parts = []  # the ReadFileResponses for a path that ends with "stream"
        self.stalls = False  # after those, until the caller leaves
        ours, theirs = wire.identity(name=wire.SERVER_NAME), wire.identity()
        self.server = grpc.server(concurrent.futures.ThreadPoolExecutor(4))
        kinds = {
            "WriteFiles": (grpc.unary_unary_rpc_method_handler, self.write_files),
            "WriteFile": (grpc.stream_unary_rpc_method_handler, self.write_file),
            "GetReadFilesPlan": (grpc.unary_stream_rpc_method_handler, self.get_plan),
            "ReadFiles": (grpc.unary_unary_rpc_method_handler, self.read_files),
            "ReadFile": (grpc.unary_stream_rpc_method_handler, self.read_file),
            "Stat": (grpc.unary_unary_rpc_method_handler, self.stat),
        }
        handlers = {
            name: kind(serve, type(wire.message(f"{name}Request")).FromString, lambda reply: reply.SerializeToString())
            for name, (kind, serve) in kinds.items()
        }
        self.server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("warmcell.v1.Guest", handlers)])
        endpoint = f"unix:{folder}/mock.sock"
        self.server.add_secure_port(endpoint, grpc.ssl_server_credentials([[pem.encode() for pem in ours]]))
        self.server.start()
        self.handle = json.dumps(
            {
                "version": 1,
                "id": "0123456789abcdef",
                "manager": f"unix:{folder}/none.sock",
                "endpoint": endpoint,
                "isolation": "vm",
                "sandbox_certificate": ours[1],
                "client_certificate": theirs[1],
                "private_key": theirs[0],
                "lease_token": "none",
                "ttl_us": 10**9,
            }
        )

    def write_files(self, request, context):
        self.batches.append(request)
        return wire.message("WriteFilesResponse", results=[{}] * len(request.files))

    def write_file(self, requests, context):
        received = list(requests)
        self.streams.append((received[0].file.path, sum(len(request.content) for request in received)))
        return wire.message("WriteFileResponse", result={})

    def get_plan(self, request, context):
        """One step for each entry, so that a client meets them in this order."""
        for info in self.plan:
            yield wire.message("GetReadFilesPlanResponse", step=int(info["type"] == FILE), files=[info])

    def read_files(self, request, context):
        results = [
            {"too_large": True} if path.endswith(b"stream") else {"content": b"planted"} for path in request.paths
        ]
        return wire.message("ReadFilesResponse", results=results)

    def read_file(self, request, context):
        ended = threading.Event()
        context.add_callback(ended.set)
        for part in self.parts:
            yield wire.message("ReadFileResponse", **part)
        if self.stalls:
            ended.wait()

    def stat(self, request, context):
        return wire.message("StatResponse", info={"error": {"code": 2}}, revision=self.revision)
