"""Debian 13 under QEMU: a real kernel with cgroup v2, booted by systemd. It has no network device."""

import base64
import json
import os
import platform
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from support.harness import ROOT

USER = "tester"
BOOT_TIMEOUT = 600
CHUNK = 1 << 20


def image_for(deb):
    """Made once, with all that the package depends on."""
    missing = [name for name in ("qemu-system-x86_64", "mmdebstrap") if not shutil.which(name)]
    if missing or platform.machine() != "x86_64":
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"it needs {' and '.join(missing) or 'x86-64'}")
    depends = subprocess.check_output(["dpkg-deb", "--field", deb, "Depends"], text=True).strip()
    return Path(subprocess.check_output([ROOT / "tools/vm-image", depends], text=True).strip())


class VirtualMachine:
    """Its disk is a copy of the image's in `folder`, and lasts through reboot(). It runs one command at a time."""

    def __init__(self, stack, image, folder):
        self.image, self.disk, self.console = image, folder / "disk", folder / "console"
        subprocess.run(["cp", "--sparse=always", "--reflink=auto", image / "disk", self.disk], check=True)
        self.qemu = None
        stack.callback(self.cut_power)
        self.boot()

    def boot(self):
        self.socket, theirs = socket.socketpair()
        kernel = "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet panic=-1 mitigations=off"
        # fmt: off
        argv = [
            "nice", "setpriv", "--pdeathsig=KILL", "qemu-system-x86_64", "-nodefaults", "-no-reboot",
            "-accel", "tcg,thread=multi", "-machine", "q35", "-cpu", "Nehalem", "-smp", "2", "-m", "5G",
            "-display", "none", "-serial", f"file:{self.console}", "-nic", "none",
            "-kernel", self.image / "kernel", "-append", kernel,
            "-drive", f"file={self.disk},format=raw,cache=unsafe,if=none,id=disk",
            "-device", "nvme,drive=disk,serial=1", "-device", "virtio-rng", "-device", "virtio-serial",
            "-chardev", f"socket,id=agent,fd={theirs.fileno()}", "-device", "virtserialport,chardev=agent,name=agent",
            "-fw_cfg", f"name=opt/agent,file={Path(__file__).with_name('vm_agent.py')}",
        ]
        # fmt: on
        with theirs:
            self.qemu = subprocess.Popen(argv, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        self.replies = self.socket.makefile("rb")
        self.receive(BOOT_TIMEOUT)

    def cut_power(self):
        if self.qemu:
            self.qemu.kill()
            self.qemu.wait()
            self.replies.close()
            self.socket.close()
        self.qemu = None

    def reboot(self):
        """In good order. For a crash, use cut_power() and boot()."""
        self.sh("systemd-run --quiet --on-active=1 --timer-property=AccuracySec=1ms systemctl reboot")
        assert self.qemu.wait(BOOT_TIMEOUT) == 0
        self.cut_power()
        self.boot()

    def receive(self, timeout):
        self.socket.settimeout(timeout)
        try:
            return json.loads(self.replies.readline())
        except (OSError, ValueError):
            pytest.fail(f"the machine does not answer; its console ends with:\n{self.console.read_text()[-4000:]}")

    def ask(self, **request):
        self.socket.sendall(json.dumps(request).encode() + b"\n")
        return self.receive(request.get("timeout", 0) + 120)

    def put(self, path, data):
        data = data.encode() if isinstance(data, str) else data
        for start in range(0, len(data) or 1, CHUNK):
            self.ask(call="put", path=path, data=base64.b64encode(data[start : start + CHUNK]).decode(), append=start)

    def run(self, script, user="root", timeout=180):
        """Root's script is in a service. Another user's is in a new login session, through PAM and logind."""
        shell = ["bash", "-ec", script] if user == "root" else ["su", "--login", user, "-c", f"set -e; {script}"]
        reply = self.ask(call="run", argv=shell, timeout=timeout)
        return subprocess.CompletedProcess(script, reply["status"], reply["stdout"], reply["stderr"])

    def sh(self, script, **options):
        result = self.run(script, **options)
        assert result.returncode == 0, f"{script}: {result.returncode}: {result.stdout[-1000:]}{result.stderr[-3000:]}"
        return result.stdout
