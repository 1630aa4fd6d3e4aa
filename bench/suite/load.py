"""The rows with many sandboxes."""

import os
import re
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from .latency import CLAIM_PERIOD
from .pool import Pool, served
from .stage import Stage

COMMAND_PERIOD = 0.05
FEW_LEASES = 10
REST_SECONDS = 1  # long enough for an idle sandbox to fall asleep


def churn(stage: Stage) -> None:
    """The whole pool is claimed and released at once. Commands go on until it is full again."""
    claimer, pool = stage.claimer, stage.pool
    with pool.sandbox() as sandbox, pool.sampler(sandbox) as client:
        claimer.begin("claim", stage.size.churned)
        times = client.ask("argv", 10, COMMAND_PERIOD)
        claimer.answer()
        while not pool.is_settled():
            times += client.ask("argv", 10, COMMAND_PERIOD)
        stage.samples["argv_churn"] += times
        stage.samples["argv_quiet"] += client.ask("argv", len(times), COMMAND_PERIOD)


def starts(stage: Stage) -> None:
    """Both sides keep every core busy, and are timed until the last sandbox has been removed."""
    workers = min(stage.size.starts, 2 * len(os.sched_getaffinity(0)))
    each = stage.size.starts // workers
    with ExitStack() as stack:
        claimers = [stack.enter_context(stage.pool.sampler()) for _ in range(workers)]
        stage.pool.settle()
        begun = time.perf_counter()
        for claimer in claimers:
            claimer.begin("claim", each)
        for claimer in claimers:
            claimer.answer()
        stage.pool.settle(0.1)  # asking takes CPU too
        stage.samples["starts"].append(workers * each / (time.perf_counter() - begun))

    runsc = stage.runsc
    with ThreadPoolExecutor(workers) as threads:
        begun = time.perf_counter()
        list(threads.map(lambda number: runsc.cold("echo", number), range(workers * each)))
        stage.samples["starts_runsc"].append(workers * each / (time.perf_counter() - begun))


def _field(path: Path, name: str) -> int:
    return next((int(line.split()[1]) for line in path.read_text().splitlines() if line.startswith(f"{name}:")), 0)


def _processes_by_sandbox(pool: Pool, count: int) -> list[list[Path]]:
    """All that are in its cgroup: the shim, runsc, its file server, gVisor's kernel and the guest's processes."""
    ids = {folder.name for folder in pool.folder.glob("state/run/*/*")}
    found = defaultdict(list)
    for process in Path("/proc").glob("[0-9]*"):
        try:
            names = re.findall("[0-9a-f]{16}", (process / "cgroup").read_text())
        except OSError:
            continue
        for name in ids.intersection(names):
            found[name].append(process)
    if len(found) != count:
        raise RuntimeError(f"found the processes of {len(found)} sandboxes, not of {count}")
    return list(found.values())


def _cpu_seconds(processes: list[Path]) -> float:
    tasks = (task for process in processes for task in (process / "task").iterdir())
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def _watch(stage: Stage, groups: list[tuple[str, list[Path]]], seconds: float) -> None:
    """Takes the CPU that each group of processes uses in that time, and its memory at the end."""
    before = [_cpu_seconds(processes) for _, processes in groups]
    time.sleep(seconds)
    for (name, processes), used in zip(groups, before, strict=True):
        stage.samples[f"{name}_cpu"].append((_cpu_seconds(processes) - used) / seconds * 100)
    for name, processes in groups:
        # gVisor's threads for one address space are processes of their own, and each reports all of it.
        spaces = {(process / "maps").read_text(): process / "smaps_rollup" for process in processes}
        kilobytes = sum(_field(space, "Rss" if name == "manager" else "Pss") for space in spaces.values())
        stage.samples[f"{name}_memory"].append(kilobytes * 1024 / 1e6)


def idle(stage: Stage) -> None:
    with served(stage.gvisor, stage.size.idle) as pool:
        time.sleep(min(1, stage.size.idle_seconds))
        groups = [("idle", processes) for processes in _processes_by_sandbox(pool, pool.warm)]
        _watch(stage, [*groups, ("manager", [Path(f"/proc/{pool.process.pid}")])], stage.size.idle_seconds)


def idle_leases(stage: Stage) -> None:
    """Each has run a script, and its client stays connected. All are silent together, and then woken in turn."""
    count = stage.size.idle
    with served(stage.gvisor, 0) as pool, pool.sampler() as client:
        client.ask("hold", count)
        client.ask("visit", count, COMMAND_PERIOD)
        time.sleep(REST_SECONDS)
        groups = [("leased", processes) for processes in _processes_by_sandbox(pool, count)]
        _watch(stage, groups, stage.size.silent_seconds)
        for _ in range(count):
            stage.samples["script_waking"] += client.ask("visit", 1, COMMAND_PERIOD)
            stage.samples["script_awake"] += client.ask("revisit", 3, COMMAND_PERIOD)


def crowd(stage: Stage) -> None:
    """Few, many, then few again. The same sandboxes are timed throughout, and after the same rest."""
    with served(stage.gvisor, 0) as pool, ExitStack() as stack:
        client, *holders = (stack.enter_context(pool.sampler()) for _ in range(3))
        shares = [(stage.size.crowd - FEW_LEASES + number) // 2 for number in range(2)]

        def sample(name: str, passes: int) -> None:
            pool.settle()
            client.ask("visit", FEW_LEASES, COMMAND_PERIOD)  # so that the first pass follows no longer a rest
            for _ in range(passes):
                time.sleep(REST_SECONDS)
                stage.samples[name] += client.ask("visit", FEW_LEASES, COMMAND_PERIOD)

        def all_others(what: str) -> None:
            for holder, share in zip(holders, shares, strict=True):
                holder.begin(what, share)
            for holder in holders:
                holder.answer()

        client.ask("hold", FEW_LEASES)
        sample("script_few_leases", stage.size.rounds)
        all_others("hold")
        all_others("visit")
        sample("script_many_leases", 2 * stage.size.rounds)
        time.sleep(REST_SECONDS)
        for holder, share in zip([client, *holders], [FEW_LEASES, *shares], strict=True):
            stage.samples["script_every_lease"] += holder.ask("visit", share, COMMAND_PERIOD)
        all_others("drop")
        sample("script_few_leases", stage.size.rounds)


def leases(stage: Stage) -> None:
    """Few, many, then few again. With `process`, since 1,000 gVisor sandboxes need a larger machine."""
    count = 2 * stage.size.claims
    with served('plugin = "process";', min(8, stage.size.churned)) as pool, ExitStack() as stack:
        claimer, *holders = (stack.enter_context(pool.sampler()) for _ in range(3))

        def sample(name: str, count: int) -> None:
            pool.settle()
            stage.samples[name] += claimer.ask("claim", count, CLAIM_PERIOD)

        def crowd(what: str) -> None:
            for number, holder in enumerate(holders):
                holder.begin(what, (stage.size.leases - FEW_LEASES + number) // 2)
            for holder in holders:
                holder.answer()

        claimer.ask("hold", FEW_LEASES)
        sample("claim_few_leases", count // 2)
        crowd("hold")
        sample("claim_many_leases", count)
        crowd("drop")
        sample("claim_few_leases", count // 2)
