"""A place to install packages for real, with its own systemd, which leaves the machine as it was."""

import contextlib
import os
import signal
import stat
import subprocess
from pathlib import Path

from support.harness import wait_for
from support.world import PATH, Namespace

# The machine's own manager, all that its systemd would start, and a container image's ban on starting services.
HIDDEN = [
    "etc/warmcell",
    "var/lib/warmcell",
    "etc/systemd",
    "usr/lib/systemd/system",
    "usr/lib/systemd/system-generators",
    "usr/lib/systemd/system-environment-generators",
    "usr/sbin/policy-rc.d",
]


def removed(cgroup):
    for folder, _, _ in os.walk(cgroup, topdown=False):
        with contextlib.suppress(OSError):
            os.rmdir(folder)
    return not cgroup.exists()


def make_cgroups(stack, name):
    """One in each hierarchy, since systemd takes all that it finds for its own."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    tops = {path for _, path, kind, *_ in mounts if kind in ("cgroup", "cgroup2") and path.startswith("/sys/fs/cgroup")}
    cgroups = [Path(top, name) for top in tops]
    for cgroup in cgroups:
        cgroup.mkdir()
        stack.callback(wait_for, lambda cgroup=cgroup: removed(cgroup), f"{cgroup} to empty")
        for setting in ("cpuset.cpus", "cpuset.mems"):
            if (cgroup / "tasks").exists() and (cgroup / setting).exists():
                (cgroup / setting).write_text((cgroup.parent / setting).read_text())
    return cgroups


class Machine(Namespace):
    """It sees /etc, /usr and /var through overlays, whose changes go into `folder`. All in it ends with its systemd."""

    def __init__(self, stack, folder):
        self.stack, self.log = stack, folder / "log"
        for path in HIDDEN:
            (folder / "changes" / path).parent.mkdir(parents=True, exist_ok=True)
            os.mknod(folder / "changes" / path, stat.S_IFCHR)
        self.cgroups = make_cgroups(stack, f"machine-{folder.name}")
        enter = "".join(f"echo $$ >{cgroup}/cgroup.procs; " for cgroup in self.cgroups) + 'exec "$@"'
        unshare = "setpriv --pdeathsig=KILL unshare --net --mount --uts --ipc --cgroup --pid --kill-child --mount-proc"
        argv = ["sh", "-ec", enter, "-", *unshare.split(), Path(__file__).with_name("boot"), folder]
        holder = stack.enter_context(subprocess.Popen(argv, env=PATH, stdin=subprocess.DEVNULL))
        stack.callback(holder.send_signal, signal.SIGKILL)
        children = Path(f"/proc/{holder.pid}/task/{holder.pid}/children")

        def has_booted():
            assert holder.poll() is None, "the machine did not boot"
            self.pid = children.read_text().strip()
            return self.pid and Path(f"/proc/{self.pid}/comm").read_text() == "systemd\n"

        wait_for(has_booted, "systemd to start")
        wait_for(lambda: self.run("systemctl", "is-system-running").returncode == 0, "systemd to answer")

    def prefix(self, folder="/"):
        return [*super().prefix(folder), "--pid", "--uts", "--ipc"]

    def run(self, *argv):
        return subprocess.run(
            [*self.prefix(), *argv], env=PATH, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def sandboxes(self):
        """For each id, the cgroups that hold processes of it, and those."""
        found = {}
        for path in (path for top in self.cgroups for path in top.glob(f"**/warmcell-{'?' * 16}/cgroup.procs")):
            with contextlib.suppress(OSError):
                found.setdefault(path.parent.name.removeprefix("warmcell-"), {})[path] = set(path.read_text().split())
        return found
