#!/usr/bin/python3 -S
"""The test cluster's RuntimeClass `gvisor`. Debian has no containerd shim for runsc, so runc's shim calls this.

It gives each container of a pod a gVisor kernel of its own, which uses the pod's network on the host's kernel. That
shows how a pod behaves under gVisor, but is not the isolation of the real shim.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

RUNSC = ["runsc", "--root=/run/runsc", "--network=host", "--overlay2=none"]


def make_standalone(bundle: str) -> bool:
    """False for the container that only holds the pod's namespaces."""
    path = Path(bundle, "config.json")
    spec = json.loads(path.read_text())
    annotations = spec.pop("annotations")
    if annotations["io.kubernetes.cri.container-type"] != "container":
        return False
    path.write_text(json.dumps(spec | {"hostname": annotations["io.kubernetes.cri.sandbox-name"]}))
    return True


def main(arguments: list[str]) -> None:
    command = arguments[arguments.index("--log-format") + 2 :]
    mark = Path("/run/under-runsc-" + next(word for word in command if len(word) == 64 and "/" not in word))
    if command[0] == "create" and make_standalone(command[command.index("--bundle") + 1]):
        mark.touch()
    if not mark.exists():
        os.execvp("runc", ["runc", *arguments])
    if command[0] in ("start", "kill"):  # the first must not keep the shim's pipe; the shim knows only these words
        done = subprocess.run(RUNSC + command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        sys.exit("container not running" if done.returncode else 0)
    os.execvp("runsc", RUNSC + command)


if __name__ == "__main__":
    main(sys.argv[1:])
