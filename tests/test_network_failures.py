"""Each policy stays closed, and recovers, when its parts are killed, flushed or misused."""

import ctypes
import json
import os
import resource
import signal
import sys
import time
from pathlib import Path

import pytest

from support import wire
from support.harness import processes_naming, wait_for
from support.world import (
    GOOD,
    GOOD6,
    HOST,
    OTHER,
    RESOLVER,
    ROTATION,
    address_of,
    allowing,
    assert_reach,
    conversation,
    reach,
)

OPEN, REFUSED, NO_NAME = "open", "refused", "no name"

DNS_CLIENT = r"""
import socket, struct, sys, time
gate = (open("/etc/resolv.conf").read().split()[1], 53)
def question(name, kind=1):
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    return struct.pack(">6H", 1, 0x100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, kind, 1)
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.settimeout(10)
udp.connect(gate)
def over_udp(packet):
    udp.send(packet)
    return udp.recv(4096)
"""


@pytest.fixture
def serve(world, warmcell, policy):
    yield lambda **options: world.manager(warmcell, world.pool(policy, **options))
    assert world.remains() == []


def gate_of(manager):
    def is_its_child(pid):
        return f"\nPPid:\t{manager.process.pid}\n" in Path(f"/proc/{pid}/status").read_text()

    return wait_for(lambda: list(filter(is_its_child, processes_naming("warmcell-gate"))), "the gate")[0]


def link_of(world, sandbox):
    return json.loads(world.host.sh(f"ip -j route get {address_of(sandbox)}"))[0]["dev"]


def as_its_kernel(manager, sandbox, program):
    """For `process`. gVisor takes the link's addresses from the host's kernel, which then cannot send."""
    """Runs Python as root in the sandbox's network namespace, with the powers that its commands lack."""
    pid = next(manager.state.glob(f"run/*/{sandbox.id}/sandbox.pid")).read_text().strip()
    return ["nsenter", f"--net=/proc/{pid}/ns/net", sys.executable, "-Sc", program]


def test_gate_serves_tcp_and_other_types_and_shrugs_off_garbage(serve):
    program = """
name_that_loops = struct.pack(">7H", 0, 0, 1, 0, 0, 0, 0xC00C)
for garbage in (b"", b"x", bytes(12), b"\\xff" * 600, question("a.test")[:-3], name_that_loops):
    socket.socket(type=socket.SOCK_DGRAM).sendto(garbage, gate)
assert b"greetings" in over_udp(question("a.test", 16))
assert over_udp(question("b.test", 16))[3] & 15 == 3
assert over_udp(question("a.test", 255))[3] & 15 == 4
assert over_udp(question("many.test"))[2] & 2, "truncated"
with socket.create_connection(gate) as tcp, tcp.makefile("rb") as stream:
    tcp.sendall(b"".join(struct.pack(">H", len(q)) + q for q in map(question, ["many.test", "b.test", "a.test"])))
    print([stream.read(struct.unpack(">H", stream.read(2))[0])[7] for _ in range(3)])
"""
    with serve() as manager:
        sandbox = manager.claim(*allowing("a.test", "many.test"))
        assert sandbox.exec("--", "python3", "-Sc", DNS_CLIENT + program).out == "[32, 0, 1]\n"
        assert manager.pool()["last_error"] is None


def test_each_sandbox_has_its_own_rate_of_look_ups(world, serve):
    flood = """
udp.settimeout(0.5)
started, answered = time.monotonic(), 0
for _ in range(200):
    udp.send(question("api.a.test"))
while time.monotonic() < started + 1:
    answered += bool(udp.recv(512))
print(answered, time.monotonic() - started)
"""
    with serve(options="lookups_per_second = 10;") as manager:
        noisy, quiet = manager.claim(*allowing("*.a.test")), manager.claim(*allowing("b.test"))
        answered, seconds = noisy.exec("--", "python3", "-Sc", DNS_CLIENT + flood).out.split()
        assert int(answered) <= 11 + 10 * float(seconds)
        assert_reach(quiet, {"b.test:443": OPEN})


@pytest.mark.parametrize("policy", ["nftables"])
def test_dear_look_ups_get_a_small_share_of_the_managers_loop(serve):
    flood = """
with socket.create_connection(gate) as tcp, tcp.makefile("rb") as stream:
    asked, end = question("many.test"), time.monotonic() + 1
    while time.monotonic() < end:
        tcp.sendall(struct.pack(">H", len(asked)) + asked)
        assert stream.read(struct.unpack(">H", stream.read(2))[0])[3] & 15 == 2, "too many openings"
"""
    with serve(size=0) as manager:
        sandbox = manager.claim(*allowing(*(f"many.test:{port}" for port in range(1, 1025))))

        def loop_seconds():
            fields = Path(f"/proc/{manager.process.pid}/task/{manager.process.pid}/stat").read_text().split()
            return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

        used, started = loop_seconds(), time.monotonic()
        sandbox.exec("--", "python3", "-Sc", DNS_CLIENT + flood)
        assert loop_seconds() - used < 0.2 + 0.1 * (time.monotonic() - started)


@pytest.mark.parametrize("policy", ["nftables"])
@pytest.mark.plain_only
def test_journal_is_written_once_for_an_answer(serve):
    opened_or_written, event_size = 0x20 | 0x08, 16
    libc = ctypes.CDLL(None)
    with serve(size=0) as manager, open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        sandbox = manager.claim(*allowing("many.test"))
        journal = manager.state / "net/default" / sandbox.id
        assert libc.inotify_add_watch(events.fileno(), bytes(journal), opened_or_written) > 0
        sandbox.exec("--", "python3", "-Sc", DNS_CLIENT + 'over_udp(question("many.test"))')
        assert len(events.read(4096)) == 2 * event_size
        assert journal.read_text().count("lookup many.test ") == 32


def test_new_rules_open_the_newest_look_ups_up_to_the_limit_and_cut_none(world, serve, policy):
    with serve(size=0, options='grace = "5m";') as manager:
        sandbox = manager.claim(*allowing("*.test:7000", "a.test"))
        with conversation(sandbox, "brief.test", 7000) as say:
            sandbox.sh("getent ahostsv4 lasting.test many.test lasting.test")
            manager.warmcell("allow", sandbox.id, *(f"*.test:{port}" for port in range(6001, 7025)))
            assert_reach(sandbox, {f"{OTHER}:7001": OPEN, f"{ROTATION[0]}:7001": REFUSED})
            assert say("still") == "still"
        if policy == "nftables":
            assert world.host.sh("nft list ruleset").count(" . tcp . ") == 8192


def test_gate_has_no_privileges_and_is_restarted_with_nothing_opened(serve):
    with serve() as manager:
        sandbox = manager.claim(*allowing("a.test:7000"))
        gate = gate_of(manager)
        status = dict(line.split(":\t") for line in Path(f"/proc/{gate}/status").read_text().splitlines())
        assert (status["Uid"].split()[0], int(status["CapEff"], 16), status["Seccomp"]) == ("65534", 0, "2")

        manager.process.send_signal(signal.SIGSTOP)
        os.kill(gate, signal.SIGKILL)
        assert_reach(sandbox, {f"{GOOD}:7000": REFUSED, f"{RESOLVER}:53": REFUSED})
        manager.process.send_signal(signal.SIGCONT)
        assert_reach(sandbox, {"a.test:7000": OPEN, "b.test:7000": NO_NAME})
        assert gate_of(manager) != gate and "gate died" in manager.pool()["last_error"]


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_rules_hold_with_no_manager_and_its_successor_takes_them_back(world, serve, ending):
    with serve() as manager:
        sandbox = manager.claim(*allowing("a.test:7000", "b.test:7002", f"{OTHER}:7001"))
        gate = gate_of(manager)
        with conversation(sandbox, "a.test", 7000) as say:
            getattr(manager, ending)()
            wait_for(lambda: gate not in processes_naming("warmcell-gate"), "the gate to end")
            closed = dict.fromkeys([f"{OTHER}:7000", f"{GOOD}:7001", f"{HOST}:7000", f"{RESOLVER}:53"], REFUSED)
            assert_reach(sandbox, closed | {f"{OTHER}:7001": OPEN})
            assert say("still") == "still"

            manager.start()
            manager.wait_until(ready=2, destroying=0, leased=1)
            assert say("again") == "again"
            assert_reach(sandbox, closed | {"b.test:7002": OPEN, "api.a.test:7000": NO_NAME})
            manager.warmcell("allow", sandbox.id, "b.test:7000")
            assert say("") == "cut"
        assert len([line for line in world.remains() if "link/ether" in line]) == 3
        assert_reach(manager.claim(*allowing("b.test:7000")), {"b.test:7000": OPEN, f"{OTHER}:7001": REFUSED})


@pytest.mark.parametrize("command", ["flush ruleset", "flush chain inet $table egress"])
def test_flushed_rules_come_back_while_the_links_are_down(world, serve, command):
    with serve() as manager:
        sandbox = manager.claim(*allowing("lasting.test:7000-7001", "203.0.113.8/30:7002"))
        link = link_of(world, sandbox)
        changes = f"ip -j -s -s link show {link}"
        with conversation(sandbox, "lasting.test", 7000) as say:
            before = json.loads(world.host.sh(changes))[0]["stats64"]["tx"]["carrier_changes"]
            world.host.sh(f"table=$(nft list tables | cut -d' ' -f3); nft {command}")
            wait_for(lambda: "its rules are back" in manager.log, "the table")
            assert json.loads(world.host.sh(changes))[0]["stats64"]["tx"]["carrier_changes"] == before + 2
            expected = {f"{OTHER}:7001": OPEN, f"{GOOD}:7002": OPEN, f"{GOOD}:7000": REFUSED, f"{HOST}:7000": REFUSED}
            assert_reach(sandbox, expected)
            assert say("still") == "still"
        assert "another program changed" in manager.pool()["last_error"]


def test_links_stay_down_for_as_long_as_the_table_cannot_be_put_back(world, serve):
    with serve() as manager:
        sandbox = manager.claim(*allowing(f"{GOOD}:7000"))
        link = link_of(world, sandbox)
        table = world.host.sh("nft list tables").split()[2]
        squatter = world.host.start("nft", "--interactive", stdin=-1, stdout=-3)
        squatter.stdin.write(f"flush ruleset; add table inet {table} {{ flags owner; }}\n".encode())
        squatter.stdin.flush()
        wait_for(lambda: "links stay down" in (manager.pool()["last_error"] or ""), "the policy to notice")
        assert "UP" not in json.loads(world.host.sh(f"ip -j link show {link}"))[0]["flags"]
        squatter.stdin.close()
        wait_for(lambda: "its rules are back" in manager.log, "the table")
        assert_reach(sandbox, {f"{GOOD}:7000": OPEN, f"{OTHER}:7000": REFUSED})


@pytest.mark.parametrize("policy", ["ebpf"])
def test_programs_are_pinned_and_removing_them_opens_nothing(world, serve):
    with serve() as manager:
        sandbox = manager.claim(*allowing(f"{GOOD}:7000"))
        pins = world.host.sh(f"ls {manager.state}/net/default/bpf 2>/dev/null || ls /sys/fs/bpf/warmcell_*")
        assert {"from_sandbox", "openings", "flows"} <= set(pins.split())
        world.host.sh(f"tc qdisc del dev {link_of(world, sandbox)} clsact")
        assert_reach(sandbox, {f"{OTHER}:7000": REFUSED})


@pytest.mark.parametrize("policy", ["ebpf"])
def test_pins_go_to_the_hosts_bpf_file_system_if_it_has_one(world, serve):
    world.host.sh("mount -t bpf bpf /sys/fs/bpf")
    try:
        with serve(size=0):
            assert "flows" in world.host.sh("ls /sys/fs/bpf/warmcell_*").split()
        assert "warmcell" not in world.host.sh("ls /sys/fs/bpf")
    finally:
        world.host.sh("umount /sys/fs/bpf")


def test_forged_source_and_icmp_do_not_leave(world, serve):
    with serve(allocator="process") as manager:
        sandbox, other = (manager.claim(*allowing("0.0.0.0/0:1-65535/udp")) for _ in range(2))
        program = f"""
import socket
for source, word in (("{address_of(other)}", b"forged"), ("{address_of(sandbox)}", b"honest")):
    udp = socket.socket(type=socket.SOCK_DGRAM)
    udp.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
    udp.bind((source, 0))
    udp.sendto(word + b"-{sandbox.id}", ("{GOOD}", 7000))
icmp = socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_ICMP)
icmp.settimeout(10)
icmp.sendto(bytes([8, 0, 0xF7, 0xFF, 0, 0, 0, 0]), ("{GOOD}", 0))
print(icmp.recv(99)[20])
"""
        process = world.host.start(*as_its_kernel(manager, sandbox, program), stdout=-1)
        assert process.stdout.read() == b"3\n", "unreachable, not an echo"
        wait_for(lambda: f"honest-{sandbox.id}" in world.datagrams(), "the honest datagram")
        assert f"forged-{sandbox.id}" not in world.datagrams()
        (denial,) = sandbox.warmcell.json("denied", sandbox.id)["denials"]
        assert (denial["host"], denial["protocol"], denial["reason"]) == (GOOD, "icmp", "forbidden")


@pytest.mark.plain_only
def test_ipv6_routing_header_and_icmpv6_do_not_leave(world, serve):
    with serve(allocator="process", size=0) as manager:
        sandbox = manager.claim(*allowing("[::/0]:1-65535/udp"))
        program = f"""
import socket, struct
def datagram(word):
    body = word + b"-{sandbox.id}"
    head = struct.pack(">3H", 5000, 7000, 8 + len(body))
    ends = b"".join(socket.inet_pton(socket.AF_INET6, end) for end in ("{address_of(sandbox, 6)}", "{GOOD6}"))
    summed = ends + struct.pack(">2H", 8 + len(body), socket.IPPROTO_UDP) + head + body + bytes(len(body) % 2)
    return head + struct.pack(">H", 0xFFFF - int.from_bytes(summed) % 0xFFFF) + body
def send(protocol, packet):
    raw = socket.socket(socket.AF_INET6, socket.SOCK_RAW, protocol)
    raw.settimeout(10)
    raw.sendto(packet, ("{GOOD6}", 0))
    return raw
spent_route = bytes([socket.IPPROTO_UDP, 0, 253, 0, 0, 0, 0, 0])
print(send(socket.IPPROTO_ICMPV6, bytes([128]) + bytes(7)).recv(999)[0])
send(socket.IPPROTO_ROUTING, spent_route + datagram(b"first"))
send(socket.IPPROTO_UDP, datagram(b"plain")).recv(999)
send(socket.IPPROTO_ROUTING, spent_route + datagram(b"later"))
send(socket.IPPROTO_UDP, datagram(b"last")).recv(999)
"""
        process = world.host.start(*as_its_kernel(manager, sandbox, program), stdout=-1)
        assert (process.stdout.read(), process.wait()) == (b"1\n", 0), "unreachable, not an echo"
        assert [word.split("-")[0] for word in world.datagrams() if sandbox.id in word] == ["plain", "last"]
        denial = sandbox.warmcell.json("denied", sandbox.id)["denials"][0]
        assert (denial["host"], denial["protocol"], denial["reason"]) == (GOOD6, "icmp", "forbidden")


@pytest.mark.parametrize("policy", ["nftables"])
@pytest.mark.plain_only
def test_sandbox_with_no_rule_leaves_no_connection_to_the_gate(world, serve):
    with serve(size=0) as manager:
        sandbox = manager.claim()
        entry = f"src={address_of(sandbox)} "
        assert_reach(sandbox, {"a.test:7000": NO_NAME})
        assert entry in world.host.sh("cat /proc/net/nf_conntrack")
        sandbox.release()
        manager.wait_until(destroyed=1)
        assert entry not in world.host.sh("cat /proc/net/nf_conntrack")


def test_reused_address_inherits_no_rule_and_no_connection(world, serve):
    script = f"""python3 -Sc 'import socket; udp = socket.socket(type=2); udp.bind(("", 5000)); udp.settimeout(9)
udp.connect(("{GOOD}", 7000)); udp.send(b"x"); udp.recv(1)' 2>&1 | tail -1"""
    with serve(options='subnet = "198.18.9.0/30";', size=0) as manager:
        first = manager.claim(*allowing(f"{GOOD}:7000/udp", "lasting.test:7000-7001", "203.0.113.0/24:7002"))
        address = address_of(first)
        assert first.sh(script) == ""
        assert_reach(first, {"lasting.test:7000": OPEN, f"{GOOD}:7002": OPEN})
        assert "make the policy's subnet larger" in manager.warmcell("claim", "--wait", "100ms", status=1).err
        first.release()

        second = manager.claim()
        assert address_of(second) == address and "ConnectionRefusedError" in second.sh(script)
        assert_reach(second, {f"{OTHER}:7000": REFUSED, f"{GOOD}:7002": REFUSED})


def test_pools_have_their_own_subnets_and_cannot_reach_each_other(world, warmcell, policy):
    pools = ['name = "one";' + world.pool(policy, size=1), 'name = "two";' + world.pool("nftables", size=1)]
    with world.manager(warmcell, *pools) as manager:
        one, two = (manager.claim("--pool", name, *allowing("0.0.0.0/0:7443")) for name in ("one", "two"))
        two.sh("python3 -m http.server 7443 >/dev/null 2>&1 &")
        wait_for(lambda: two.exec("-c", ": </dev/tcp/127.0.0.1/7443", status=None).returncode == 0, "its server")
        target = f"{address_of(two)}:7443"
        assert address_of(one) != address_of(two) and reach(one, target) == {target: REFUSED}
    assert world.remains() == []


def test_journal_that_cannot_be_written_costs_no_lease_and_brings_back_no_withdrawn_rule(world, serve):
    old, new = f"{GOOD}:7000", f"{OTHER}:7001"
    with serve() as manager:
        torn, caught_up, behind = (manager.claim(*allowing(old)) for _ in range(3))
        manager.wait_until(ready=2)
        folder, pid = manager.state / "net/default", manager.process.pid
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)

        def allow_without_descriptors(sandbox):
            with wire.plain(manager.socket) as channel:
                wire.call(channel, "Manager/Status")
                resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
                wire.call(channel, "Manager/Allow", id=sandbox.id, allow=[new])
            assert "rules" not in (folder / sandbox.id).read_text()

        allow_without_descriptors(caught_up)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        wait_for(lambda: new in (folder / caught_up.id).read_text(), "the journal to catch up")
        allow_without_descriptors(behind)
        manager.kill()
        with (folder / torn.id).open("a") as journal:
            journal.write(f"rules {new}")

        manager.start()
        manager.wait_until(ready=2, leased=3)
        for sandbox, reached in ((torn, old), (caught_up, new), (behind, None)):
            assert_reach(sandbox, {target: OPEN if target == reached else REFUSED for target in (old, new)})


def test_gate_that_outlasts_its_manager_costs_no_lease(serve):
    with serve() as manager:
        sandbox = manager.claim(*allowing("a.test:7000"))
        gate = gate_of(manager)
        os.kill(gate, signal.SIGSTOP)  # as on a busy host, it still has its sockets
        try:
            manager.kill()
            manager.start()
            assert manager.wait_until(ready=2)["leased"] == 1
        finally:
            os.kill(gate, signal.SIGKILL)
        wait_for(lambda: gate not in processes_naming("warmcell-gate"), "the gate to end")
        assert_reach(sandbox, {"a.test:7000": OPEN})
