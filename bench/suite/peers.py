"""What one would use instead of warmcell, each set up as its users would for speed."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, STDOUT  # only pipes: runsc changes the owner of its stdio

from network_host import BUILD, run, wait_for

from .sampler import Sampler, sampling

ECHO = ["/bin/echo", "hi"]
SCRIPT = ["/bin/bash", "-c", "echo hi"]
FETCHED = BUILD / "bench-peers"
LINKS = ("bin", "lib", "lib64")


class Missing(Exception):
    """A peer that this machine lacks."""


def time_echo(argv: Sequence[str | Path]) -> tuple[float, float]:
    """Milliseconds to the output, and to the end."""
    begun = time.perf_counter()
    with subprocess.Popen(argv, stdin=PIPE, stdout=PIPE, stderr=STDOUT) as process:
        assert process.stdout
        output = os.read(process.stdout.fileno(), 4096)
        first_output = time.perf_counter()
    ended = time.perf_counter()
    if output != b"hi\n" or process.returncode != 0:
        raise RuntimeError(f"{argv[0]} failed: {output.decode(errors='replace')}")
    return (first_output - begun) * 1000, (ended - begun) * 1000


class Runsc:
    """With the same /usr and the same fast flags as warmcell gives it, and with no network and no cgroup to set up."""

    def __init__(self, folder: Path, platform: str) -> None:
        self._folder = folder
        self._runsc = ["runsc", f"--root={folder}/runsc", f"--platform={platform}", "--network=none"]
        self._runsc += ["--ignore-cgroups", "--overlay2=none", "--file-access-mounts=exclusive"]
        programs = {"script": SCRIPT, "echo": ECHO, "warm": ["/bin/cat"]}
        self._bundles = {name: self._bundle(name, argv) for name, argv in programs.items()}

    def _bundle(self, name: str, argv: list[str]) -> str:
        bundle = self._folder / name
        (bundle / "rootfs").mkdir(parents=True)
        for link in LINKS:
            (bundle / "rootfs" / link).symlink_to(f"usr/{link}")
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs", "readonly": True},
            "process": {"args": argv, "cwd": "/", "env": ["LC_CTYPE=C.UTF-8"], "user": {"uid": 0, "gid": 0}},
            "mounts": [{"destination": "/usr", "source": "/usr", "type": "bind", "options": ["rbind", "ro"]}],
            "linux": {"namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "uts", "network")]},
        }
        (bundle / "config.json").write_text(json.dumps(config))
        return str(bundle)

    def cold(self, bundle: str, number: int = 0) -> float:
        """To the first output: tearing the sandbox down is not charged to it."""
        return time_echo([*self._runsc, "run", "--bundle", self._bundles[bundle], f"cold{number:06}"])[0]

    def exec(self, argv: list[str]) -> float:
        return time_echo([*self._runsc, "exec", "warm", *argv])[1]

    @contextmanager
    def warm_container(self) -> Iterator[None]:
        argv = [*self._runsc, "run", "--bundle", self._bundles["warm"], "warm"]
        with subprocess.Popen(argv, stdin=PIPE, stdout=PIPE, stderr=STDOUT, bufsize=0) as process:
            assert process.stdin and process.stdout
            process.stdin.write(b"x")
            if process.stdout.read(1) != b"x":
                raise RuntimeError("the warm runsc container did not start")
            yield


def bubblewrap() -> float:
    """To the first output of a script in a new sandbox."""
    links = [word for link in LINKS for word in ("--symlink", f"usr/{link}", f"/{link}")]
    mounts = ["--ro-bind", "/usr", "/usr", *links, "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    return time_echo(["bwrap", "--unshare-all", "--new-session", "--clearenv", *mounts, *SCRIPT])[0]


@contextmanager
def sandbox_runtime(folder: Path) -> Iterator[Sampler]:
    library = FETCHED / "node_modules/@anthropic-ai/sandbox-runtime/dist/index.js"
    if not library.exists() or not all(map(shutil.which, ("node", "rg", "socat"))):
        raise Missing("it needs npm, Node.js 20.11 or later, ripgrep and socat")
    (folder / "srt").mkdir()
    with sampling(["node", Path(__file__).with_name("sandbox_runtime.mjs"), library], folder / "srt") as sampler:
        yield sampler


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def ssh(folder: Path) -> Iterator[list[str]]:
    """Gives the start of an argv that runs a command over a shared connection. The server is on this namespace's
    loopback, and has no PAM and no start-up files to slow it down."""
    sshd = shutil.which("sshd", path=f"/usr/sbin:{FETCHED}/sshd/usr/sbin")
    if not sshd or not shutil.which("ssh"):
        raise Missing("it needs OpenSSH's client and server")
    home = folder / "ssh"
    home.mkdir()
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / "key")
    (home / "passwd").write_text(f"bench:*:0:0::{home}:/bin/bash\nsshd:*:65534:65534::/run/sshd:/bin/false\n")
    (home / "known").write_text(f"127.0.0.1 {(home / 'key.pub').read_text()}")
    (home / "config").write_text(
        f"ListenAddress 127.0.0.1\nHostKey {home}/key\nAuthorizedKeysFile {home}/key.pub\nStrictModes no\n"
        "PidFile none\nLogLevel QUIET\nAuthenticationMethods publickey\n"
    )
    own_files = 'mount --bind "$1/passwd" /etc/passwd && mount -t tmpfs -o mode=755 none /run && mkdir /run/sshd'
    server = ["unshare", "--mount", "sh", "-c", f'{own_files} && exec "$0" -D -f "$1/config"', sshd, str(home)]
    client = ["ssh", "-F", "none", "-S", f"{home}/shared", "-i", f"{home}/key", "-o", "BatchMode=yes"]
    client += ["-o", f"UserKnownHostsFile={home}/known", "bench@127.0.0.1"]
    with _running(server) as daemon:
        wait_for(lambda: _listens(22) or daemon.poll() is not None)
        with _running([*client, "-M", "-N"]) as master:
            wait_for(lambda: (home / "shared").exists() or master.poll() is not None)
            yield client


@contextmanager
def _running(argv: list[str]) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.terminate()
