"""A containerd of our own, at its usual socket in a /run of its own, on a host that has no network."""

import shutil
import tempfile
from pathlib import Path

from support.harness import wait_for
from support.runtimes import Runtime, require
from support.world import PATH, Namespace

RUNC = "io.containerd.runc.v2"
KATA = "io.containerd.kata.v2"
KATA_SHIM = shutil.which("containerd-shim-kata-v2")


class Containerd:
    """It shares our PID namespace, as it must the manager's."""

    def __init__(self, stack, host=None):
        require("containerd")
        self.host = host or Namespace(stack)
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="containerd-", dir="/tmp")))
        (self.folder / "config.toml").write_text(
            f'version = 2\nroot = "{self.folder}/root"\n'
            'disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]\n'
        )
        self.host.sh("echo 1 >/proc/sys/net/ipv4/ip_forward")
        self.start()
        stack.callback(self._clear)

    def start(self):
        path = PATH["PATH"] + (f":{Path(KATA_SHIM).parent}" if KATA_SHIM else "") + f":{self.folder}"
        with (self.folder / "log").open("a") as log:
            argv = ["env", f"PATH={path}", shutil.which("containerd"), "--config", self.folder / "config.toml"]
            self.process = self.host.start(*argv, stdout=log, stderr=log)
        wait_for(lambda: self.host.sh("ss -Hxl src /run/containerd/containerd.sock"), "containerd to listen")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def ctr(self, arguments):
        return self.host.sh(f"{shutil.which('ctr')} --namespace warmcell {arguments}")

    def containers(self):
        return sorted(self.ctr("containers list --quiet").split())

    def pid(self, sandbox_id):
        return next(int(line.split()[1]) for line in self.ctr("tasks list").splitlines() if sandbox_id in line)

    def _clear(self):
        """Shims outlive containerd, so what a failed test has left must go first."""
        if self.process.poll() is not None:
            self.start()
        for task in self.ctr("tasks list --quiet").split():
            self.ctr(f"tasks delete --force {task}")
        self.stop()


class Kata(Runtime):
    plugin = "kata"

    def __init__(self, shim, isolation):
        self.isolation = isolation
        self.allocator = f'allocator = {{ plugin = "kata"; runtime = "{shim}"; }};'
        self.config = self.allocator + 'policy = { plugin = "nftables"; };'

    def start(self, stack):
        self.containerd = Containerd(stack)

    def enter(self, warmcell):
        warmcell.prefix = self.containerd.host.prefix(warmcell.folder)

    def kill(self, manager, sandbox_id):
        self.containerd.ctr(f"tasks kill --signal KILL warmcell-{sandbox_id}")


# Real Kata joins in where it is installed.
KATA_RUNTIMES = {"kata-runc": Kata(RUNC, "shared-kernel")} | ({"kata": Kata(KATA, "vm")} if KATA_SHIM else {})
