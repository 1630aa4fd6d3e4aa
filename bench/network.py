#!/usr/bin/python3 -B
"""Measures what allow rules cost: in a claim, with many sandboxes, and in throughput. It runs in network
namespaces of its own."""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from network_host import BUILD, SINK, enter_own_namespaces, other_host, run, wait_for
from suite.figures import percentile
from suite.pool import Pool, served_with
from warmcell import Sandbox

CLAIM_PERIOD = 0.2
MANY = 100
SENDER = f"""
import socket, time
with socket.create_connection({SINK}) as connection:
    data, sent, started = bytes(1 << 20), 0, time.monotonic()
    while (elapsed := time.monotonic() - started) < 0.5:
        connection.sendall(data)
        sent += 1
print(sent / elapsed)
"""


def served(policy: str, allocator: str, warm: int) -> AbstractContextManager[Pool]:
    settings = f"""sandbox = {{ cpus = {os.cpu_count()}; }}; allocator = {{ plugin = "{allocator}"; }};
        policy = {{ plugin = "{policy}"; resolver = "{SINK[0]}"; }};
        egress = {{ permit = [ "*.test", "0.0.0.0/0:1-65535" ]; }};"""
    return served_with(settings, warm)


@contextmanager
def timer(pool: Pool) -> Iterator[Callable[[str], float]]:
    """Milliseconds for a request; see network_measure.c."""
    argv = [str(BUILD / "bench/network_measure"), pool.address]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def time_of(request: str) -> float:
            assert process.stdin and process.stdout
            print(request, file=process.stdin, flush=True)
            return int(process.stdout.readline()) / 1000

        yield time_of


@contextmanager
def unfiltered(pool: Pool) -> Iterator[None]:
    """Leaves the same links and NAT with no rule and no program. The manager is stopped, or it would object."""

    def repairs() -> int:
        return (pool.folder / "log").read_text().count("its rules are back")

    before = repairs()
    pool.process.send_signal(signal.SIGSTOP)
    try:
        nat = "add table ip bare; add chain ip bare out { type nat hook postrouting priority 100; }"
        run("nft", f"flush ruleset; {nat}; add rule ip bare out oifname wan masquerade")
        for qdisc in json.loads(run("tc", "-json", "qdisc")):
            if qdisc["kind"] == "clsact":
                run("tc", "qdisc", "del", "dev", qdisc["dev"], "clsact")
        yield
        run("nft", "flush ruleset")
    finally:
        pool.process.send_signal(signal.SIGCONT)
    wait_for(lambda: repairs() > before)


def twenty_rules(salt: int) -> str:
    """Of every kind. A name costs the kernel nothing until it is looked up, so half are not names."""
    names = [f"host{i}.n{salt}.test" for i in range(5)] + [f"*.zone{i}.n{salt}.test" for i in range(5)]
    addresses = [f"10.{salt}.0.{i}" for i in range(5)] + [f"10.{salt}.{i}.0/24:8000-8099" for i in range(1, 6)]
    return " ".join(names + addresses)


def summary(samples: list[float]) -> dict[str, float]:
    return {"p50": statistics.median(samples), "p99": percentile(samples, 0.99), "count": len(samples)}


def measure_claims(policy: str, count: int) -> dict[str, object]:
    samples: dict[str, list[float]] = {"none": [], "twenty": []}
    with served(policy, "gvisor", 10) as pool, timer(pool) as time_of:
        time_of("claim")
        pool.settle()
        started = time.monotonic()
        for number in range(2 * count):
            time.sleep(max(0, started + (number + 1) * CLAIM_PERIOD - time.monotonic()))
            kind = "twenty" if number % 2 else "none"
            samples[kind].append(time_of(f"claim {twenty_rules(0) if number % 2 else ''}"))
        status = pool.status()
    none, twenty = summary(samples["none"]), summary(samples["twenty"])
    print(f"  a claim with no rule:   P50 {none['p50']:.2f} ms, P99 {none['p99']:.2f} ms", file=sys.stderr)
    print(f"  a claim with 20 rules:  P50 {twenty['p50']:.2f} ms, P99 {twenty['p99']:.2f} ms", file=sys.stderr)
    misses = status.claims - status.hits
    return {"none_ms": none, "twenty_ms": twenty, "extra_ms": twenty["p50"] - none["p50"], "misses": misses}


def sample_changes(time_of: Callable[[str], float], count: int, samples: dict[str, list[float]]) -> None:
    for _ in range(count):
        for kind, rules in (("grant", twenty_rules(0)), ("withdraw", "")):
            time.sleep(0.005)
            samples[kind].append(time_of(f"allow {rules}"))


def measure_scale(policy: str, count: int) -> dict[str, object]:
    """With `process`, because the policy does the same for it, and 100 idle gVisor sandboxes use whole cores."""
    one: dict[str, list[float]] = {"grant": [], "withdraw": []}
    many: dict[str, list[float]] = {"grant": [], "withdraw": []}
    with served(policy, "process", 0) as pool, timer(pool) as time_of:
        time_of("hold")
        sample_changes(time_of, count // 2, one)
        with timer(pool) as crowd:
            for number in range(1, MANY):
                crowd(f"hold {twenty_rules(number)}")
            sample_changes(time_of, count, many)
        pool.settle()
        sample_changes(time_of, count // 2, one)
    result: dict[str, object] = {}
    for kind in one:
        alone, crowded = statistics.median(one[kind]), statistics.median(many[kind])
        result[kind] = {"one_ms": alone, "many_ms": crowded, "ratio": crowded / alone}
        figures = f"{alone:.2f} ms with 1 sandbox, {crowded:.2f} ms with {MANY}: {crowded / alone:.2f} times"
        print(f"  {kind + ' 20 rules:':<23} {figures}", file=sys.stderr)
    return result


def send_both_ways(pool: Pool) -> tuple[float, float]:
    """MiB/s from one sandbox, with the filter and then without. The first try only warms it up."""
    with Sandbox.create(manager=pool.address, allow=[f"{SINK[0]}:{SINK[1]}"]) as sandbox:

        def send(program: str) -> float:
            return float(sandbox.run(["python3", "-Sc", program]).stdout)

        send(SENDER.replace("0.5", "0.1"))
        filtered = send(SENDER)
        with unfiltered(pool):
            bare = send(SENDER)
    wait_for(lambda: not pool.status().destroying)  # settle() would object to the error that the flush has caused
    return filtered, bare


def measure_throughput(policy: str, allocator: str, rounds: int) -> dict[str, float]:
    with served(policy, allocator, 0) as pool:
        pairs = [send_both_ways(pool) for _ in range(rounds)]
    filtered, bare = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratio = statistics.median(first / second for first, second in pairs)
    figures = f"{filtered:.0f} MiB/s, and {bare:.0f} with no filter: {ratio:.0%}"
    print(f"  {'TCP from ' + allocator + ':':<23} {figures}", file=sys.stderr)
    return {"filtered_mib_s": filtered, "bare_mib_s": bare, "ratio": ratio}


def measure(policy: str, quick: bool, only: str | None) -> dict[str, object]:
    print(f"{policy}:", file=sys.stderr)
    parts: dict[str, Callable[[], object]] = {
        "claim": lambda: measure_claims(policy, 15 if quick else 100),
        "apply": lambda: measure_scale(policy, 50 if quick else 200),
        "throughput": lambda: {on: measure_throughput(policy, on, 2 if quick else 15) for on in ("gvisor", "process")},
    }
    return {name: part() for name, part in parts.items() if only in (None, name)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", action="append", choices=["nftables", "ebpf"], help="by default both")
    parser.add_argument("--only", choices=["claim", "apply", "throughput"])
    parser.add_argument("--quick", action="store_true", help="few samples; too few for a P99")
    parser.add_argument("--json", action="store_true", help="print the figures as JSON too")
    options = parser.parse_args()
    enter_own_namespaces()
    with other_host():
        results = {
            policy: measure(policy, options.quick, options.only) for policy in options.policy or ["nftables", "ebpf"]
        }
    if options.json:
        print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
