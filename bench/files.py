"""Measures file calls under gVisor, through libwarmcell and through Python, beside one shell command per file."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from served_pool import BUILD, Manager, serve
from warmcell import Sandbox, _wire

FILE_SIZE = 10240
FEW, MANY = 3000, 30000
Sample = tuple[float, int]  # seconds, and calls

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


@contextmanager
def fresh(manager: Manager, folder: Path) -> Iterator[tuple[Sandbox, Path]]:
    """With its handle where the CLI looks, and with the pool refilled, so that the machine is quiet."""
    with Sandbox.create(manager=manager.address) as sb:
        handle = folder / "handles" / f"{sb.id}.json"
        handle.parent.mkdir(mode=0o700, exist_ok=True)
        handle.write_text(sb.handle())
        manager.wait_until_full()
        yield sb, handle


def in_c(handle: Path, what: str, count: int) -> Sample:
    microseconds, calls = subprocess.check_output([BUILD / "bench/measure_files", handle, what, str(count)]).split()
    return int(microseconds) / 1e6, int(calls)


def in_python(action: Callable[[], object]) -> Sample:
    with mock.patch.object(_wire.Scope, "adopt") as each_call:
        begun = time.perf_counter()
        action()
        return time.perf_counter() - begun, each_call.call_count


def measure_batches(manager: Manager, folder: Path, count: int, samples: dict[str, list[Sample]]) -> None:
    with fresh(manager, folder) as (_, handle):
        for what in ("write", "read"):
            samples[f"c_{what}_{count}"].append(in_c(handle, what, count))
    files = {f"d{number // 10}/f{number}": bytes([number % 256]) * FILE_SIZE for number in range(count)}
    with fresh(manager, folder) as (sb, _):
        sb.files.stat(".")  # the handshake
        samples[f"python_write_{count}"].append(in_python(lambda: sb.files.write(files)))
        samples[f"python_read_{count}"].append(in_python(lambda: sb.files.read(files)))


def peak_bytes(argv: list[Any], folder: Path) -> int:
    """Through time(1), since a child of ours would start with our own peak."""
    timed = ["/usr/bin/time", "-f", "%M", "-o", folder / "peak", *argv]
    subprocess.run(timed, env=os.environ | {"WARMCELL_HOME": str(folder)}, check=True)
    return int((folder / "peak").read_text()) * 1024


def measure_large(manager: Manager, folder: Path, client: str) -> dict[str, dict[str, float]]:
    """A client's growth is its peak, less its peak for a file of one byte."""
    results = {}
    with fresh(manager, folder) as (sb, handle):

        def copy(way: str, name: str) -> int:
            local, remote = (folder / name, name) if way == "upload" else (folder / "back", name)
            if client == "python":
                ends = [local, remote] if way == "upload" else [remote, local]
                return peak_bytes([sys.executable, "-c", COPY_IN_PYTHON, handle, way, *ends], folder)
            ends = [local, f"{sb.id}:{remote}"] if way == "upload" else [f"{sb.id}:{remote}", local]
            return peak_bytes([BUILD / "warmcell", "cp", *ends], folder)

        for way in ("upload", "download"):
            baseline = copy(way, "small")
            watcher = sb.start(["python3", "-c", WATCH_GUEST])
            next(watcher.stream())
            begun = time.perf_counter()
            peak = copy(way, "large")
            seconds = time.perf_counter() - begun
            watcher.close_stdin()
            guest = int(watcher.wait().stdout)
            results[f"{client}_{way}"] = {
                "seconds": seconds,
                "client_mb": (peak - baseline) / 1e6,
                "guest_mb": guest / 1e6,
            }
    subprocess.run(["cmp", folder / "large", folder / "back"], check=True)
    return results


def measure(manager: Manager, folder: Path, quick: bool) -> dict[str, Any]:
    samples: dict[str, list[Sample]] = defaultdict(list)
    for number in range(1 if quick else 5):
        print(f"round {number + 1}", file=sys.stderr)
        for count in (FEW, MANY):
            measure_batches(manager, folder, count, samples)
    by_command = FEW // 20 if quick else FEW
    with fresh(manager, folder) as (_, handle):
        seconds, calls = in_c(handle, "commands", by_command)
    samples[f"commands_{FEW}"].append((seconds * FEW / by_command, calls * FEW // by_command))

    (folder / "small").write_bytes(b"x")
    with (folder / "large").open("wb") as large:
        large.writelines(os.urandom(10**6) for _ in range(500))
    batches = {
        name: {
            "seconds": statistics.median(s for s, _ in taken),
            "calls": max(c for _, c in taken),
            "count": len(taken),
        }
        for name, taken in samples.items()
    }
    return {"batches": batches, "large": measure_large(manager, folder, "c") | measure_large(manager, folder, "python")}


def print_report(results: dict[str, Any]) -> None:
    seconds = {name: row["seconds"] for name, row in results["batches"].items()}
    print(f"{'files of 10 KB':<22}{'seconds':>9}{'calls':>7}{'samples':>9}")
    for name, row in sorted(results["batches"].items()):
        print(f"{name:<22}{row['seconds']:>9.3f}{row['calls']:>7}{row['count']:>9}")
    for client in ("c", "python"):
        write, read = (seconds[f"{client}_{what}_{FEW}"] for what in ("write", "read"))
        many_writes, many_reads = (seconds[f"{client}_{what}_{MANY}"] for what in ("write", "read"))
        print(f"\n{client}: a write is {seconds[f'commands_{FEW}'] / write:.0f} times faster than a command per file;")
        print(f"a read takes {read / write:.2f} times a write;", end=" ")
        print(f"ten times the files take {many_writes / write:.1f} and {many_reads / read:.1f} times as long")
    print(f"\n{'a file of 500 MB':<22}{'seconds':>9}{'client grows, MB':>18}{'guest grows, MB':>17}")
    for name, row in results["large"].items():
        print(f"{name:<22}{row['seconds']:>9.2f}{row['client_mb']:>18.1f}{row['guest_mb']:>17.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run files", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="1 round in place of 5, and 150 commands scaled to 3,000")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="warmcell-bench-") as name, serve(Path(name), "systrap") as manager:
        results = measure(manager, Path(name), options.quick)
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        print_report(results)


if __name__ == "__main__":
    main()
