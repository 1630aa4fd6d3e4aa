"""A client that shares no code with warmcell: grpcio, and stubs made from the .proto files."""

import datetime
import os
import queue
import socket
import ssl
import subprocess
import tempfile
from pathlib import Path

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from support.harness import ROOT

SERVER_NAME = "sandbox.warmcell"
OPTIONS = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]


def _load():
    pool = descriptor_pool.DescriptorPool()
    with tempfile.NamedTemporaryFile() as output:
        files = sorted((ROOT / "proto").rglob("*.proto"))
        subprocess.run(["protoc", f"-I{ROOT / 'proto'}", f"-o{output.name}", *files], check=True)
        for file in descriptor_pb2.FileDescriptorSet.FromString(Path(output.name).read_bytes()).file:
            pool.Add(file)
    return pool, message_factory.MessageFactory(pool)


_POOL, _FACTORY = _load()


def message(type_name, **fields):
    return _FACTORY.GetPrototype(_POOL.FindMessageTypeByName(f"warmcell.v1.{type_name}"))(**fields)


def stub(channel, path, kind="unary_unary"):
    response = type(message(path.split("/")[1] + "Response"))
    return getattr(channel, kind)(
        f"/warmcell.v1.{path}", lambda request: request.SerializeToString(), response.FromString
    )


def call(channel, path, **fields):
    return stub(channel, path)(message(path.split("/")[1] + "Request", **fields), timeout=60)


def code_of(function, *args, **fields):
    try:
        function(*args, **fields)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


def identity(issuer=None, curve=ec.SECP256R1, name="client"):
    """A key and a certificate, both PEM. It may sign others, so that a test can try a chain."""
    key = ec.generate_private_key(curve())
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
    now = datetime.datetime.utcnow()
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(x509.load_pem_x509_certificate(issuer[1].encode()).subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - datetime.timedelta(days=1))
        .not_valid_after(now + datetime.timedelta(days=1))
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
        .sign(serialization.load_pem_private_key(issuer[0].encode(), None) if issuer else key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private.decode(), certificate.public_bytes(pem).decode()


def plain(path):
    return grpc.insecure_channel(f"unix:{path}", OPTIONS)


def pinned(endpoint, sandbox_certificate, client=None):
    pair = [part.encode() for part in client or ()]
    credentials = grpc.ssl_channel_credentials(sandbox_certificate.encode(), *pair)
    return grpc.secure_channel(endpoint, credentials, [*OPTIONS, ("grpc.ssl_target_name_override", SERVER_NAME)])


def identity_of(sandbox):
    return sandbox.handle["private_key"], sandbox.handle["client_certificate"]


def channel_to(sandbox):
    return pinned(sandbox.handle["endpoint"], sandbox.handle["sandbox_certificate"], identity_of(sandbox))


def claim_fields(**fields):
    return {"client_certificate": identity()[1], "request_id": os.urandom(16), "wait_us": 60_000_000} | fields


def start(channel, **command):
    request = message("ExecRequest", start=message("Command", **command))
    return stub(channel, "Guest/Exec", "stream_stream")(iter([request]), timeout=120)


def run(channel, script):
    """The output and the exit code."""
    events = list(start(channel, script=script))
    return b"".join(event.stdout for event in events), events[-1].exit.code


class Interactive:
    """A command that has its order, and whose stdin stays open until finish()."""

    def __init__(self, channel, **command):
        self.requests = queue.SimpleQueue()
        self.requests.put(message("ExecRequest", start=message("Command", has_stdin=True, **command)))
        self.events = stub(channel, "Guest/Exec", "stream_stream")(iter(self.requests.get, None), timeout=120)
        self.order = next(self.events).started.order

    def finish(self):
        self.requests.put(message("ExecRequest", close_stdin=True))
        self.requests.put(None)
        return b"".join(event.stdout for event in self.events)


def speaks_http2(endpoint, client):
    """Whether the guest says anything to a client that does not check the guest's own certificate."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    with tempfile.NamedTemporaryFile("w") as pem, socket.socket(socket.AF_UNIX) as raw:
        print(*client, sep="", file=pem, flush=True)
        context.load_cert_chain(pem.name)
        raw.settimeout(30)
        raw.connect(endpoint.removeprefix("unix:"))
        try:
            with context.wrap_socket(raw) as secure:
                return bool(secure.recv(1))
        except (ssl.SSLError, ConnectionError):
            return False
