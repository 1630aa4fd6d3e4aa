"""A small internet in network namespaces of its own, with no way out of it.

internet 203.0.113.0/24 ---- host ---- 192.0.2.0/24 laptop
(dnsmasq, HTTPS, echo)    (manager)          (a remote client)
"""

import contextlib
import json
import signal
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

from support.harness import ROOT, Manager, wait_for

PATH = {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}
HOST, HOST6, HOST_LAN = "203.0.113.1", "2001:db8::1", "192.0.2.1"
GOOD, GOOD6, OTHER, OTHER6 = "203.0.113.10", "2001:db8::10", "203.0.113.11", "2001:db8::11"
ROTATION = [f"203.0.113.{last}" for last in range(20, 24)]
RESOLVER, INTRANET, BACK_OFFICE = "203.0.113.53", "10.20.0.5", "10.30.0.5"
NAMES = {
    "api.a.test": [GOOD],
    "deep.er.a.test": [GOOD],
    "b.test": [OTHER, OTHER6],
    "evil-a.test": [OTHER],
    "a.test.evil.test": [OTHER],
    "intranet.test": [INTRANET],
    "office.test": [BACK_OFFICE],
    "mixed.test": [BACK_OFFICE, GOOD],
    "loopback.test": ["127.0.0.1", "::1"],
    "link-local.test": ["169.254.1.1", "fe80::1"],
    "the-host.test": [HOST],
    "many.test": [GOOD, *(f"203.0.113.{last}" for last in range(100, 131))],
    "brief.test": [ROTATION[0]],
}
PROBE = Path(__file__).with_name("probe.py").read_text()


class Namespace:
    """It lasts as long as its process, which ends with ours. It has a /run of its own, so it sees no manager."""

    def __init__(self, stack):
        script = "mount -t tmpfs -o mode=755 none /run; ip link set lo up; echo; exec cat"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = stack.enter_context(subprocess.Popen(["unshare", "-mn", "sh", "-ec", script], env=PATH, **pipes))
        assert holder.stdout.readline() == b"\n"
        self.stack = stack
        self.pid = holder.pid

    def prefix(self, folder="/"):
        return ["nsenter", f"--target={self.pid}", "--mount", "--net", f"--wdns={folder}"]

    def sh(self, script):
        result = subprocess.run([*self.prefix(), "sh", "-ec", script], env=PATH, capture_output=True, text=True)
        assert result.returncode == 0, f"{script}: {result.stderr}"
        return result.stdout

    def start(self, *argv, **options):
        process = self.stack.enter_context(
            subprocess.Popen([*self.prefix(), "setpriv", "--pdeathsig=KILL", *argv], env=PATH, **options)
        )
        self.stack.callback(process.kill)
        return process

    def reach(self, *targets):
        argv = [*self.prefix(), sys.executable, "-Sc", PROBE, *targets]
        return json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)

    def join(self, other, name, own, theirs):
        self.sh(f"ip link add {name} type veth peer name uplink netns {other.pid}")
        for namespace, link, addresses in ((self, name, own), (other, "uplink", theirs)):
            added = "".join(f"ip address add {a} dev {link} {'nodad' * (':' in a)}; " for a in addresses)
            namespace.sh(f"echo 0 >/proc/sys/net/ipv6/conf/{link}/accept_dad; {added} ip link set {link} up")


class World:
    def __init__(self, stack, folder):
        self.folder = folder
        self.host, self.internet, self.laptop = (Namespace(stack) for _ in range(3))
        public = [f"{address}/24" for address in (GOOD, OTHER, RESOLVER, *ROTATION)]
        public += [f"{GOOD6}/64", f"{OTHER6}/64", f"{INTRANET}/32", f"{BACK_OFFICE}/32"]
        self.host.join(self.internet, "wan", [f"{HOST}/24", f"{HOST6}/64"], public)
        self.host.join(self.laptop, "lan", [f"{HOST_LAN}/24"], ["192.0.2.2/24"])
        (folder / "resolv.conf").write_text(f"nameserver {RESOLVER}\n")
        self.host.sh(
            f"ip route add default via {GOOD}; mount --bind {folder}/resolv.conf /etc/resolv.conf;"
            "echo 1 >/proc/sys/net/ipv4/ip_forward; echo 1 >/proc/sys/net/ipv6/conf/all/forwarding"
        )
        self.internet.sh(f"ip route add default via {HOST}; ip route add default via {HOST6}")
        self._publish()
        for namespace in (self.internet, self.host):
            program = Path(__file__).with_name("servers.py")
            assert namespace.start(sys.executable, program, folder, stdout=subprocess.PIPE).stdout.readline()
        self._start_resolver()

    def _publish(self):
        self.host.sh(f"""
            cd {self.folder}; mkdir trust www work; export HOME=$PWD
            openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -days 2 \
                -addext subjectAltName=DNS:a.test,DNS:b.test -keyout key.pem -out trust/ca.pem
            git -C work init -q; echo hello >work/README; git -C work add README
            git -C work -c user.name=test -c user.email=test@a.test commit -qm first
            git clone -q --bare work www/repo.git; git -C www/repo.git update-server-info
            mkdir -p www/simple/tiny; echo welcome >www/index.html; chmod -R a+rX .
        """)
        with zipfile.ZipFile(self.folder / "www/simple/tiny/tiny-1.0-py3-none-any.whl", "w") as wheel:
            wheel.writestr("tiny.py", "ANSWER = 42\n")
            wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
            wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr("tiny-1.0.dist-info/RECORD", "")

    def _start_resolver(self):
        self._write_names(NAMES)
        options = ["conf-file=/dev/null", "no-resolv", "no-hosts", "pid-file=", "local=/test/", "local-ttl=1"]
        options += [f"addn-hosts={self.folder}/hosts", f"log-facility={self.folder}/dns.log", "log-queries"]
        options += [f"listen-address={RESOLVER}", "bind-interfaces", "cname=alias.test,hop.test,brief.test"]
        options += [f"host-record=a.test,{GOOD},{GOOD6},600", f"host-record=lasting.test,{OTHER},600"]
        options += ["txt-record=a.test,greetings"]
        self.resolver = self.internet.start(
            "dnsmasq", "--no-daemon", *(f"--{option}" for option in options), stderr=subprocess.DEVNULL
        )
        wait_for(lambda: "/hosts" in self.resolver_log, "dnsmasq to start")

    def _write_names(self, names):
        lines = (f"{address} {name}\n" for name, addresses in names.items() for address in addresses)
        (self.folder / "hosts").write_text("".join(lines))

    @property
    def resolver_log(self):
        path = self.folder / "dns.log"
        return path.read_text() if path.exists() else ""

    def point(self, name, address):
        reads = self.resolver_log.count("read ")
        self._write_names(NAMES | {name: [address]})
        self.resolver.send_signal(signal.SIGHUP)
        wait_for(lambda: self.resolver_log.count("read ") > reads, "dnsmasq to read its names")

    def datagrams(self):
        """All that the UDP servers have received."""
        path = self.folder / "udp.log"
        return path.read_text().split() if path.exists() else []

    def enter(self, warmcell):
        warmcell.prefix = self.host.prefix(warmcell.folder)
        return warmcell

    def pool(self, policy, allocator="gvisor", options="", egress=None, size=2):
        everything = '"*.test:1-65535", "*.test:1-65535/udp", "0.0.0.0/0:1-65535", "0.0.0.0/0:1-65535/udp"'
        egress = egress or f'permit = [ {everything}, "[::/0]:1-65535", "[::/0]:1-65535/udp" ];'
        return f"""
            min = {size}; max = {size}; allocator = {{ plugin = "{allocator}"; }};
            sandbox = {{ mounts = [ "{self.folder}/trust:/trust" ]; }};
            policy = {{ plugin = "{policy}"; {options} }};
            egress = {{ {egress} private = [ "10.20.0.0/16" ]; }};
        """

    def remains(self):
        """What warmcell has on the host."""
        listing = self.host.sh("nft list tables; ip -o link; ip route show table all; grep ' bpf ' /proc/mounts || :")
        return [line for line in listing.splitlines() if any(w in line for w in ("warmcell", "wc", "proto 119"))]

    @contextlib.contextmanager
    def manager(self, warmcell, *pools, **options):
        running = Manager(self.enter(warmcell), *pools, **options)
        try:
            yield running
        finally:
            status = running.stop()
        assert status == 0 and "Sanitizer" not in running.log and "runtime error" not in running.log, running.log


def allowing(*rules):
    return [word for rule in rules for word in ("--allow", rule)]


def reach(sandbox, *targets):
    """See probe.py."""
    return json.loads(sandbox.exec("--", "python3", "-Sc", PROBE, *targets).out)


def assert_reach(sandbox, expected):
    assert reach(sandbox, *expected) == expected


def address_of(sandbox, version=4):
    family, peer = ("AF_INET", GOOD) if version == 4 else ("AF_INET6", GOOD6)
    program = (
        f"from socket import *; s = socket({family}, SOCK_DGRAM); s.connect(({peer!r}, 9)); print(*s.getsockname())"
    )
    return sandbox.exec("--", "python3", "-Sc", program).out.split()[0]


def python(cli, program, input=""):
    """Runs a program that uses the Python package, where `cli` runs. Returns what it prints."""
    env = cli.env | {"PYTHONPATH": str(ROOT / "sdk/python"), "PATH": f"{cli.build}:{cli.env['PATH']}"}
    argv = [*cli.prefix, sys.executable, "-Bc", f"from warmcell import Sandbox\n{program}"]
    result = subprocess.run(argv, env=env, input=input, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@contextlib.contextmanager
def conversation(sandbox, host, port):
    """An open connection to an echo server. The command ends, and prints "cut", when that does."""
    script = f"exec 3<>/dev/tcp/{host}/{port}; cat <&0 >&3 & cat <&3; echo cut"
    with sandbox.start(script, stdin=subprocess.PIPE, bufsize=0) as process:

        def say(word):
            if word:
                process.stdin.write(word.encode() + b"\n")
            return process.stdout.readline().decode().strip()

        timer = threading.Timer(90, process.kill)
        timer.start()
        try:
            assert say("first") == "first"
            yield say
        finally:
            timer.cancel()
            process.kill()
