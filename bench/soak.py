"""Measures whether the manager lasts: thousands of claims, a restart under many leases, and reloads under load.

It runs in a network namespace of its own. docs/performance.md describes the method."""

import argparse
import itertools
import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from network_host import BUILD, enter_own_namespaces, other_host
from suite.pool import TIMEOUT, Pool, release_all, served
from warmcell import Error, Sandbox

CLIENTS = 20
WARM = 8
PROCESS = 'plugin = "process";'
GVISOR = 'plugin = "gvisor";'

Results = dict[str, float]


def claim(pool: Pool) -> Sandbox:
    return Sandbox.create(manager=pool.address, allow=["api.test"], wait=TIMEOUT, ttl="1h")


def answers(sandbox: Sandbox) -> bool:
    return sandbox.run(["/bin/echo", "hi"]).stdout == "hi\n"


def cycle(pool: Pool) -> bool:
    """Whether a claim, a command and the release all worked."""
    try:
        with claim(pool) as sandbox:
            return answers(sandbox)
    except Error as error:
        print(f"a cycle failed: {error}", file=sys.stderr)
        return False


def footprint(pool: Pool) -> tuple[float, int]:
    """The manager's resident megabytes and its descriptors, with the pool at rest."""
    pool.settle()
    folder = Path(f"/proc/{pool.process.pid}")
    kilobytes = re.findall(r"VmRSS:\s*(\d+)", (folder / "status").read_text())[0]
    return int(kilobytes) / 1024, len(list((folder / "fd").iterdir()))


def cycles(allocator: str, count: int) -> Results:
    with served(allocator, WARM) as pool, ThreadPoolExecutor(CLIENTS) as clients:
        begun, worked, footprints = time.monotonic(), 0, []
        for _ in range(10):
            worked += sum(clients.map(cycle, [pool] * (count // 10)))
            footprints.append(footprint(pool))
        results: Results = {"cycles": count, "failures": count - worked, "seconds": time.monotonic() - begun}
    for when, (megabytes, descriptors) in {"tenth": footprints[0], "half": footprints[4], "end": footprints[9]}.items():
        results |= {f"megabytes_at_{when}": megabytes, f"descriptors_at_{when}": descriptors}
    return results


@contextmanager
def successor(pool: Pool) -> Iterator[None]:
    with (pool.folder / "log").open("a") as log, subprocess.Popen(pool.process.args, stderr=log) as pool.process:
        try:
            yield
        finally:
            release_all(pool)
            pool.process.terminate()


def restart(allocator: str, count: int) -> Results:
    """The time runs from the new manager's start until its audit log has the last adoption."""
    with served(allocator, 0) as pool, ThreadPoolExecutor(4) as clients:
        sandboxes = list(clients.map(claim, [pool] * count))
        pool.process.kill()
        pool.process.wait()
        audit, config = pool.folder / "audit", pool.folder / "conf"
        config.write_text(config.read_text().replace("manager = {", 'manager = { audit = "audit";'))
        begun, adopted = time.monotonic(), 0
        with successor(pool):
            while adopted < count and time.monotonic() - begun < TIMEOUT:
                time.sleep(0.005)
                adopted = audit.read_text().count('"event":"adopt"') if audit.exists() else 0
            seconds = time.monotonic() - begun
            answered = sum(clients.map(answers, sandboxes))
            list(clients.map(Sandbox.release, sandboxes))
    return {"leases": count, "adopted": adopted, "seconds": seconds, "answered": answered}


@contextmanager
def under_load(pool: Pool) -> Iterator[list[bool]]:
    outcomes: list[bool] = []
    stop = threading.Event()

    def work() -> None:
        while not stop.is_set():
            outcomes.append(cycle(pool))

    with ThreadPoolExecutor(CLIENTS) as clients:
        running = [clients.submit(work) for _ in range(CLIENTS)]
        try:
            yield outcomes
        finally:
            stop.set()
        for client in running:
            client.result()


def reloads(count: int) -> Results:
    """Each swaps the allocator, and each second one the policy too. A client's worth of cycles ends between two."""
    with served(PROCESS, WARM) as pool, under_load(pool) as outcomes:
        config = pool.folder / "conf"
        first = config.read_text()
        variants = itertools.cycle(itertools.product(("nftables", "ebpf"), (GVISOR, PROCESS)))
        for policy, allocator in itertools.islice(variants, count):
            config.write_text(first.replace(PROCESS, allocator).replace("nftables", policy))
            subprocess.run([BUILD / "warmcell", "reload", "--manager", pool.address], check=True, capture_output=True)
            enough = len(outcomes) + CLIENTS
            while len(outcomes) < enough:
                time.sleep(0.05)
    return {"reloads": count, "cycles": len(outcomes), "failures": outcomes.count(False)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run soak", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tenth of the work")
    parser.add_argument("--json", action="store_true", help="print JSON")
    rows: dict[str, Callable[[], Results]] = {
        "process": lambda: cycles(PROCESS, 5000 // share),
        "gvisor": lambda: cycles(GVISOR, 500 // share),
        "restart": lambda: restart(GVISOR, 100 // share),
        "reloads": lambda: reloads(20 // share),
    }
    parser.add_argument("--only", action="append", choices=rows, help="one row")
    options = parser.parse_args()
    share = 10 if options.quick else 1

    enter_own_namespaces()
    results = {}
    with other_host():
        for name in options.only or rows:
            results[name] = rows[name]()
            line = ", ".join(f"{key.replace('_', ' ')} {round(value, 2):g}" for key, value in results[name].items())
            print(f"{name}: {line}", file=sys.stderr if options.json else sys.stdout, flush=True)
    if options.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
