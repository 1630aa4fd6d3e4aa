"""A real manager with a warm gVisor pool, and the program that takes samples from it."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

BUILD = Path(__file__).resolve().parent.parent / "build"
WARM = 20


class Manager:
    def __init__(self, address: str, pid: int) -> None:
        self.address = address
        self.proc = Path(f"/proc/{pid}")

    def status(self) -> dict[str, Any]:
        result = subprocess.run(
            [BUILD / "warmcell", "status", "--json", "--manager", self.address], capture_output=True
        )
        return dict(json.loads(result.stdout)["pools"][0]) if result.returncode == 0 else {}

    def wait_until_full(self) -> None:
        deadline = time.monotonic() + 120
        while (status := self.status()).get("ready") != WARM or status["destroying"]:
            if status.get("last_error") or time.monotonic() > deadline:
                raise RuntimeError(f"the pool did not fill: {status}")
            time.sleep(0.1)

    def resident_megabytes(self) -> float:
        return _field(self.proc / "status", "VmRSS") * 1024 / 1e6

    def wakeups(self) -> tuple[int, int]:
        """How often its own threads have gone to sleep, and all threads. libgrpc names the ones that it starts."""
        tasks = list((self.proc / "task").iterdir())
        counts = [_field(task / "status", "voluntary_ctxt_switches") for task in tasks]
        own = [count for task, count in zip(tasks, counts, strict=True) if (task / "comm").read_text() == "warmcell\n"]
        return sum(own), sum(counts)


def _field(path: Path, name: str) -> int:
    return next(int(line.split()[1]) for line in path.read_text().splitlines() if line.startswith(f"{name}:"))


@contextmanager
def serve(folder: Path, platform: str) -> Iterator[Manager]:
    address = f"unix:{folder}/manager.sock"
    config = folder / "bench.conf"
    config.write_text(
        f'manager = {{ listen = "{address}"; state_dir = "state"; }};\n'
        f'pools = ( {{ name = "default"; min = {WARM}; max = {WARM};\n'
        f'            allocator = {{ plugin = "gvisor"; platform = "{platform}"; }}; }} );\n'
    )
    with (
        (folder / "manager.log").open("w") as log,
        subprocess.Popen([BUILD / "warmcell", "serve", "--config", config], stderr=log) as process,
    ):
        try:
            manager = Manager(address, process.pid)
            manager.wait_until_full()
            yield manager
        finally:
            process.terminate()


class Sampler:
    """See measure.c for the requests."""

    def __init__(self, process: "subprocess.Popen[str]") -> None:
        self.process = process

    def ask(self, request: str) -> list[float]:
        """Times in milliseconds."""
        assert self.process.stdin and self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        times = [int(word) / 1000 for word in self.process.stdout.readline().split()]
        if not times:
            raise RuntimeError(f"no answer to {request!r}")
        return times


@contextmanager
def sampler(manager: Manager) -> Iterator[Sampler]:
    argv = [str(BUILD / "bench/measure"), manager.address, str(BUILD / "bench/floor")]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield Sampler(process)
