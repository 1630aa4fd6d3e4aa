"""Removes the sandboxes that a test has left, as one does that fails after killing its manager."""

import contextlib
import os
import re
import signal
from pathlib import Path

from support.harness import cgroups_of, processes_naming, wait_for


def end(sandbox_id):
    """Returns whether nothing of it was left."""
    cgroups, pids = cgroups_of(sandbox_id), processes_naming(sandbox_id)
    for cgroup in cgroups:
        with contextlib.suppress(OSError):
            pids += map(int, Path(cgroup, "cgroup.procs").read_text().split())
            os.rmdir(cgroup)
    for pid in filter(None, pids):  # 0 is one of another pid namespace
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return not cgroups and not pids


def sweep(folder):
    """Each sandbox has a folder with its id in the state of its manager, which is somewhere in `folder`."""
    names = {name.partition(".")[0] for _, folders, _ in os.walk(folder) for name in folders}
    ids = [name for name in names if re.fullmatch("[0-9a-f]{16}", name)]
    wait_for(lambda: all(list(map(end, ids))), "the sandboxes that were left to end")
