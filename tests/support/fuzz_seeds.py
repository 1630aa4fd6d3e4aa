"""First inputs for each libFuzzer target in tests/fuzz/."""

import gzip
import json
import re
import struct

from support import lone_shim as shim
from support import wire
from support.harness import ROOT


def rules():
    return [b"*.a.test:1-9/udp", b"[2001:db8::/32]:53", b"192.0.2.0/24", b"https://user@a.test:8443/x", b"g@a:b"]


def name(text):
    return b"".join(bytes([len(label)]) + label for label in text.split(b".")) + b"\0"


def packet(flags, asked, kind, *answers):
    records = (name(owner) + struct.pack(">HHIH", of, 1, 60, len(data)) + data for owner, of, data in answers)
    whole = struct.pack(">6H", 0, flags, 1, len(answers), 0, 0) + name(asked) + struct.pack(">HH", kind, 1)
    whole += b"".join(records)
    return bytes([len(whole)]) + whole


def gate():
    return [
        packet(0x100, b"a.test", 1)
        + packet(0x8180, b"a.test", 1, (b"a.test", 5, name(b"b.test")))
        + packet(0x8180, b"b.test", 1, (b"b.test", 1, bytes([192, 0, 2, 1])), (b"b.test", 1, bytes([192, 0, 2, 2]))),
        packet(0x100, b"A.test", 28) + packet(0x8180, b"a.test", 28, (b"a.test", 28, bytes(16))),
        packet(0x100, b"a.test", 15) + packet(0x8180, b"a.test", 15, (b"a.test", 15, b"\0\1" + name(b"mail.test"))),
    ]


def config():
    pools = [
        'min = 1; max = 0x10; capacity = 200; max_starting = 8; hit_goal = 0.9; lease = "1h30m"; /* a */ // b\n',
        'sandbox = { image = "a:1"; memory = "1.5G"; cpus = 0.5; workdir = "/a/./b/";'
        'env = [ "HOME=/h", "A=\\x41", ]; };',
        'sandbox = { rootfs = "/usr"; writable = [ "/w" ]; mounts = ( "/usr:/m" ); disk = 5000000000L; };',
        'allocator = { plugin = "gvisor"; platform = "kvm"; directfs = false; };',
        'estimator : { plugin = "pid"; kp = 1e-1 }',
        'policy = { plugin = "nftables"; };'
        'egress = { always = [ "a.test" ]; permit = [ "*.test:443" ]; private = [ "10.0.0.0/8" ]; };',
    ]
    manager = 'listen = [ "unix:m.sock", "[::1]:7443" ]; tls = { dir = "d"; operators = [ "o" ]; };'
    manager += 'state_dir = "s"; plugin_path = [ "p" ]; record = "r";'
    texts = [f'pools = ( {{ name = "a"; {pool} }} );' for pool in pools]
    texts.append(f'\ufeffmanager = {{ {manager} }};\r\npools = ( {{ name = "a"; }}, {{ name = "b"; }} );')
    return [text.encode() for text in texts] + [path.read_bytes() for path in sorted(ROOT.glob("conf/*.conf"))]


def trace():
    table = "time,duration,pool,lead_time\n1709294400.5,2s,a,0.2\n# note\n1709294400,1e3,b,\n"
    files = [
        table.encode(),
        gzip.compress(table.encode(), mtime=0),
        table.replace(",", "\t").encode("utf-16"),
        b'Title\r\n\r\n"Timestamp";"duration (ms)"\r\n13.03.2024 12:00:01,5;1.234,5\r\n14.03.2024 12:00;7\r\n',
        b"date|time\n3/13/2024|1:00:00 PM\n2024-03-14|00:00:00.25+01:00\n",
        b"Fri, 01 Mar 2024 12:00:00 GMT\n",
        b"0\n1.5\n2\n",
        b'{"time": "2024-03-01T12:00:00Z", "duration": 1.5, "pool": "a"}\n{"time": "2024-03-01T12:00:01Z"}\n',
    ]
    return [b"\0" + file for file in files] + [b"\7at,pool\n5,a\n6,b\n", b'\15{"at": 1709294400000000000}\n']


def handle():
    key, pem = wire.identity()
    fields = {"version": 1, "id": "0" * 16, "manager": "unix:/m", "isolation": "vm", "lease_token": "t", "ttl_us": 1}
    fields |= {"sandbox_certificate": pem, "client_certificate": pem, "private_key": key}
    others = [
        {"endpoint": "unix:/a?b"},
        {"endpoint": f"unix:/{'./' * 60}s"},
        {"endpoint": "[::1]:1", "manager": "a.test:1", "tls_dir": "/"},
    ]
    return [json.dumps(fields | other).encode() for other in others]


def guest():
    routes = re.findall(r"&RPC_(\w+)", (ROOT / "programs/guest/routes.c").read_text())
    kinds = ["more", "end", "cancel", "output", "exit", *(route.title().replace("_", "") for route in routes)]

    def step(kind, data=b""):
        return struct.pack("<BH", kinds.index(kind), len(data)) + data

    def call(method, kind=None, **fields):
        return step(kind or method, wire.message(method + "Request", **fields).SerializeToString())

    def cancelled(first):
        return bytes([first[0] | 0x80]) + first[1:] + step("cancel")

    def report(strings):
        return step("exit", struct.pack("<BII", 0, 3, len(strings)) + strings)

    tree = call(
        "WriteFiles",
        files=[
            {"path": b"d/a.txt", "content": b"one\ntwo\n", "mode": 0o600},
            {"path": b"/dev/shm/t/e", "type": 2},
            {"path": b"in", "type": 3, "content": b"d/../d"},
            {"path": b"out", "type": 3, "content": b"../secret"},
        ],
    )
    paths = [b"in/a.txt", b"out", b"../secret", b"d"]
    script = {"script": b"x", "env": [b"A=1"], "cwd": b"d", "group": b"g", "has_stdin": True}
    return [
        tree + call("GetReadFilesPlan", paths=paths) + call("GetReadFilesPlan", tree=b"."),
        tree + call("ReadFiles", paths=paths) + call("ReadFile", path=paths[0]) + call("Stat", path=b"in", follow=True),
        tree + call("Rename", old_path=b"d", new_path=b"../t/e/d") + call("Remove", paths=[b"../t/e", b"out"]),
        tree + call("ListFiles", recursive=True, glob=b"**/*.{t[w-y]t,?}", limit=2),
        tree + call("Grep", pattern=b"t(w|x)+o$", glob=b"*.txt", ignore_case=True),
        call("WriteFile", file={"path": b"f"}, content=b"a") + call("WriteFile", "more", content=b"b", last=True),
        call("WriteFile", file={"path": b"f", "exclusive": True}) + step("cancel"),
        tree + cancelled(call("ReadFile", path=paths[0])) + cancelled(call("Grep", pattern=b"o", literal=True)),
        call("WriteFiles", files=[{"path": b"long", "content": "é".encode() * 500}]) + call("Grep", pattern=b"."),
        call("SetEnvironment", env=[b"B=2"])
        + call("Exec", start=script)
        + call("Exec", "more", stdin=b"in")
        + step("output", b"out")
        + report(b"/d\0A=1\0C=3\0")
        + call("Exec", start={"script": b"y", "timeout_us": 9_000_000})
        + step("cancel"),
        call("Start", command={"argv": [b"a", b"b"], "has_stdin": True})
        + call("SendInput", order=1, data=b"in", close=True)
        + step("output", b"x" * 99)
        + call("Attach", order=1, offset=2)
        + step("output", b"xx")
        + call("Signal", order=1, signal=15)
        + step("exit", b"\x3c"),
        call("Exec", start={"argv": [b"a"], "terminal": {"rows": 1, "columns": 2}})
        + call("Resize", order=1, terminal={"rows": 3, "columns": 4})
        + step("end"),
    ]


def channel():
    def step(kind, data=b""):
        return bytes([["guest", "zeros", "call", "send", "read", "leave", "time"].index(kind), len(data)]) + data

    def says(*fields, **more):
        return step("guest", shim.frame(*fields, **more))

    begun = step("guest", shim.GREETING) + step("call", b"\0") + step("send", b"\0request")
    much = says(shim.DATA, 1, length=32 << 10) + step("zeros", bytes(32)) + step("read")
    return [
        begun
        + says(shim.CREDIT, 1, shim.number(8))
        + says(shim.DATA, 1, b"out")
        + says(shim.STATUS, 1, b"\5not-here\0gone"),
        begun + much + much + step("leave") + says(shim.DATA, 1, b"late") + says(shim.IDLE, 0, shim.number(1, 250)),
        begun + step("time") + says(shim.PONG) + says(shim.MEMORY_FREED) + says(shim.OPEN, 2, b"/a"),
    ]


def http2():
    def frame(kind, flags, stream, payload):
        return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload

    def call(stream, method, *more):
        pairs = [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", f"/warmcell.v1.{method}")]
        block = "".join(f"\0{chr(len(name))}{name}{chr(len(value))}{value}" for name, value in [*pairs, *more])
        return frame(1, 4, stream, block.encode())

    def request(stream, name, last=False, **fields):
        body = wire.message(name, **fields).SerializeToString()
        return frame(0, last, stream, struct.pack(">BI", 0, len(body)) + body)

    timeouts = ("grpc-timeout", "9S"), ("warmcell-timeout-us", "5")
    return [
        call(1, "Bootstrap/Ping", *timeouts) + request(1, "PingRequest", True, sandbox_id=" é%") + call(3, "No/No"),
        call(1, "Guest/Exec") + request(1, "ExecRequest", stdin=b"a") + request(1, "ExecRequest", True, stdin=b"b"),
        call(1, "Guest/Exec") + request(1, "ExecRequest", stdin=b"a" * 99) + frame(3, 0, 1, struct.pack(">I", 8)),
    ]


SEEDS = {make.__name__: make for make in (rules, gate, config, trace, handle, guest, channel, http2)}
