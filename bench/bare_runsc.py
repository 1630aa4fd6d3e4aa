"""The peer: runsc with no warmcell, with the same files and the same fast flags."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, STDOUT  # only pipes: runsc changes the owner of its stdio

ECHO = ["/bin/echo", "hi"]


class BareRunsc:
    def __init__(self, folder: Path, platform: str) -> None:
        self.folder = folder
        self.runsc = [
            "runsc",
            f"--root={folder / 'runsc'}",
            f"--platform={platform}",
            "--network=none",
            "--ignore-cgroups",
            "--overlay2=none",
            "--file-access-mounts=exclusive",
        ]
        self.cold_bundle = self._bundle("cold", ECHO)

    def _bundle(self, name: str, argv: list[str]) -> Path:
        bundle = self.folder / name
        (bundle / "rootfs").mkdir(parents=True)
        for link in ("bin", "lib", "lib64"):
            (bundle / "rootfs" / link).symlink_to(f"usr/{link}")
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs", "readonly": True},
            "process": {"args": argv, "cwd": "/", "env": ["LC_CTYPE=C.UTF-8"], "user": {"uid": 0, "gid": 0}},
            "mounts": [{"destination": "/usr", "source": "/usr", "type": "bind", "options": ["rbind", "ro"]}],
            "linux": {"namespaces": [{"type": kind} for kind in ("pid", "mount", "ipc", "uts", "network")]},
        }
        (bundle / "config.json").write_text(json.dumps(config))
        return bundle

    def _time(self, arguments: list[str]) -> tuple[float, float]:
        """Milliseconds to the command's output, and to its end."""
        start = time.perf_counter()
        with subprocess.Popen(self.runsc + arguments, stdin=PIPE, stdout=PIPE, stderr=STDOUT) as process:
            assert process.stdout
            output = os.read(process.stdout.fileno(), 64)
            first_output = time.perf_counter()
        end = time.perf_counter()
        if output != b"hi\n" or process.returncode != 0:
            raise RuntimeError(f"runsc {arguments[0]} failed")
        return (first_output - start) * 1000, (end - start) * 1000

    def cold_start(self) -> float:
        """Until the first output only: tearing the sandbox down is not charged to it."""
        return self._time(["run", "--bundle", str(self.cold_bundle), "cold"])[0]

    def exec(self) -> float:
        return self._time(["exec", "warm", *ECHO])[1]

    @contextmanager
    def warm_container(self) -> Iterator[None]:
        argv = [*self.runsc, "run", "--bundle", str(self._bundle("warm", ["/bin/cat"])), "warm"]
        with subprocess.Popen(argv, stdin=PIPE, stdout=PIPE, stderr=STDOUT, bufsize=0) as process:
            assert process.stdin and process.stdout
            process.stdin.write(b"x")
            if process.stdout.read(1) != b"x":
                raise RuntimeError("the warm runsc container did not start")
            yield
