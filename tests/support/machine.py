"""A place to install packages for real, which leaves the machine as it was."""

import os
import stat
import subprocess

from support.world import PATH, Namespace

# A manager of the test must not take the machine's own config or state for its own.
HIDDEN = ["etc/warmcell", "var/lib/warmcell"]


class Machine(Namespace):
    """It sees /etc, /usr and /var through overlays, whose changes go into `folder`."""

    def __init__(self, stack, folder):
        super().__init__(stack)
        self.changes = folder / "changes"
        for path in HIDDEN:
            (self.changes / path).parent.mkdir(parents=True)
            os.mknod(self.changes / path, stat.S_IFCHR)
        for top in ("etc", "usr", "var"):
            upper, work = self.changes / top, folder / "work" / top
            upper.mkdir(exist_ok=True)
            work.mkdir(parents=True)
            self.sh(f"mount -t overlay -o lowerdir=/{top},upperdir={upper},workdir={work} overlay /{top}")
        self.sh("rm -f /var/lib/man-db/auto-update")  # else each call of dpkg indexes all of the machine's pages

    def run(self, *argv):
        return subprocess.run(
            [*self.prefix(), *argv], env=PATH, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
