"""The rows that move and search files. Each sample has a fresh sandbox."""

import filecmp
import os
import subprocess
import sys
from pathlib import Path

from network_host import BUILD
from warmcell import Sandbox

from .latency import timed
from .pool import floor
from .sampler import milliseconds
from .stage import Stage

# Runs in the sandbox until its stdin ends. The guest's server is process 2.
WATCH_GUEST = """
import select, sys
def resident(): return int(open("/proc/2/statm").read().split()[1]) * 4096
first = most = resident()
print(flush=True)
while not select.select([sys.stdin], [], [], 0.02)[0]: most = max(most, resident())
print(max(most, resident()) - first)
"""
COPY_IN_PYTHON = """
import sys, warmcell
with warmcell.Sandbox.connect(open(sys.argv[1]).read()) as sb: getattr(sb.files, sys.argv[2])(*sys.argv[3:])
"""


def _in_c(stage: Stage, sandbox: Sandbox, what: str, count: int) -> list[float]:
    """See measure_files.c."""
    argv = [BUILD / "bench/measure_files", stage.pool.handle_of(sandbox), what, str(count)]
    return milliseconds(subprocess.check_output([str(word) for word in argv]))


def _floor(sandbox: Sandbox, *argv: str) -> list[float]:
    """The program has run before, so that loading it is not charged to it."""
    sandbox.run([argv[0], "--version"])
    with floor(sandbox, *argv) as sample:
        return sample()


def _in_python(stage: Stage, count: int, suffix: str) -> None:
    files = {f"tree/d{number // 10}/f{number}": bytes([number % 256]) * 10240 for number in range(count)}
    with stage.pool.sandbox() as sandbox:
        stage.samples[f"write_python{suffix}"] += timed(lambda: sandbox.files.write(files))
        stage.samples[f"read_python{suffix}"] += timed(lambda: sandbox.files.read(files))


def files(stage: Stage) -> None:
    samples, count = stage.samples, stage.size.files
    for _ in range(min(3, stage.size.rounds)):
        with stage.pool.sandbox() as sandbox:
            for what in ("write", "read", "grep"):
                samples[what] += _in_c(stage, sandbox, what, count)
            samples["grep_floor"] += _floor(sandbox, "/bin/grep", "-rn", "need[l]e", "tree")
            samples["tar_c"] += _floor(sandbox, "/bin/tar", "-cf", "/tmp/tree.tar", "tree")
            sandbox.files.mkdir(["copy"])
            samples["tar_x"] += _floor(sandbox, "/bin/tar", "-xf", "/tmp/tree.tar", "-C", "copy")
            for what in ("write_each", "read_each"):
                times = _in_c(stage, sandbox, what, 10)
                samples[what] += [each * count for each in times]
    _in_python(stage, count, "")


def _peak_bytes(stage: Stage, argv: list[str | Path]) -> int:
    """Through time(1), since a child of ours would start with our own peak."""
    peak = stage.folder / "peak"
    environment = os.environ | {"WARMCELL_HOME": str(stage.pool.folder)}
    subprocess.run(["/usr/bin/time", "-f", "%M", "-o", peak, *argv], env=environment, check=True)
    return int(peak.read_text()) * 1024


def _copy_large(stage: Stage, sandbox: Sandbox, client: str, way: str) -> None:
    """A client's growth is its peak, less its peak for a file of one byte."""

    def copy(name: str) -> None:
        remote = name if client == "python" else f"{sandbox.id}:{name}"
        ends: list[str | Path] = [stage.folder / name, remote] if way == "upload" else [remote, stage.folder / "back"]
        python: list[str | Path] = [sys.executable, "-c", COPY_IN_PYTHON, stage.pool.handle_of(sandbox), way]
        peaks.append(_peak_bytes(stage, (python if client == "python" else [BUILD / "warmcell", "cp"]) + ends))

    peaks: list[int] = []
    copy("small")
    watcher = sandbox.start(["python3", "-c", WATCH_GUEST])
    next(watcher.stream())
    stage.samples[f"{way}_{client}"] += timed(lambda: copy("large"))
    watcher.close_stdin()
    stage.samples["large_client_growth"].append((peaks[1] - peaks[0]) / 1e6)
    stage.samples["large_guest_growth"].append(int(watcher.wait().stdout) / 1e6)


def more_files(stage: Stage) -> None:
    with stage.pool.sandbox() as sandbox:
        for what in ("write", "read"):
            stage.samples[f"{what}_many"] += _in_c(stage, sandbox, what, 10 * stage.size.files)

    (stage.folder / "small").write_bytes(b"x")
    with (stage.folder / "large").open("wb") as large:
        large.writelines(os.urandom(10**6) for _ in range(stage.size.large_megabytes))
    for client in ("cli", "python"):
        with stage.pool.sandbox() as sandbox:
            for way in ("upload", "download"):
                _copy_large(stage, sandbox, client, way)
        if not filecmp.cmp(stage.folder / "large", stage.folder / "back", shallow=False):
            raise RuntimeError("the large file came back changed")
