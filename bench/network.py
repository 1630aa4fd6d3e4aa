#!/usr/bin/python3 -B
"""Measures what allow rules cost: in a claim, with many sandboxes, and in throughput. It runs in network
namespaces of its own."""

import argparse
import json
import math
import statistics
import sys
import time
from collections.abc import Callable

from network_host import SINK, Pool, enter_own_namespaces, other_host, served, wait_for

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


def twenty_rules(salt: int) -> str:
    """Of every kind. A name costs the kernel nothing until it is looked up, so half are not names."""
    names = [f"host{i}.n{salt}.test" for i in range(5)] + [f"*.zone{i}.n{salt}.test" for i in range(5)]
    addresses = [f"10.{salt}.0.{i}" for i in range(5)] + [f"10.{salt}.{i}.0/24:8000-8099" for i in range(1, 6)]
    return " ".join(names + addresses)


def summary(samples: list[float]) -> dict[str, float]:
    p99 = sorted(samples)[math.ceil(0.99 * len(samples)) - 1]
    return {"p50": statistics.median(samples), "p99": p99, "count": len(samples)}


def measure_claims(policy: str, count: int) -> dict[str, object]:
    samples: dict[str, list[float]] = {"none": [], "twenty": []}
    with served(policy, "gvisor", 10) as pool, pool.timer() as time_of:
        time_of("claim")
        wait_for(pool.is_settled)
        started = time.monotonic()
        for number in range(2 * count):
            time.sleep(max(0, started + (number + 1) * CLAIM_PERIOD - time.monotonic()))
            kind = "twenty" if number % 2 else "none"
            samples[kind].append(time_of(f"claim {twenty_rules(0) if number % 2 else ''}"))
        status = pool.status()
    none, twenty = summary(samples["none"]), summary(samples["twenty"])
    print(f"  a claim with no rule:   P50 {none['p50']:.2f} ms, P99 {none['p99']:.2f} ms", file=sys.stderr)
    print(f"  a claim with 20 rules:  P50 {twenty['p50']:.2f} ms, P99 {twenty['p99']:.2f} ms", file=sys.stderr)
    misses = status["claims"] - status["hits"]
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
    with served(policy, "process", 0) as pool, pool.timer() as time_of:
        time_of("hold")
        sample_changes(time_of, count // 2, one)
        with pool.timer() as crowd:
            for number in range(1, MANY):
                crowd(f"hold {twenty_rules(number)}")
            sample_changes(time_of, count, many)
        wait_for(pool.is_settled)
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
    sandbox = pool.cli("claim", "--allow", f"{SINK[0]}:{SINK[1]}").strip()
    send = ["exec", sandbox, "--", "python3", "-Sc"]
    pool.cli(*send, SENDER.replace("0.5", "0.1"))
    filtered = float(pool.cli(*send, SENDER))
    with pool.unfiltered():
        bare = float(pool.cli(*send, SENDER))
    pool.cli("release", sandbox)
    wait_for(pool.is_settled)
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
