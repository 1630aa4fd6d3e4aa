"""Measures claims and commands under gVisor, beside a cold `runsc` start and `runsc exec`."""

import argparse
import json
import math
import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from bare_runsc import BareRunsc
from served_pool import WARM, Manager, Sampler, sampler, serve

CLAIMS_PER_ROUND = 25
CLAIM_PERIOD_US = 200_000
SLOW_CLAIMS_PER_ROUND = 5
SLOW_CLAIM_PERIOD_US = 500_000  # for machines whose cores five starts a second would fill
COLD_STARTS_PER_ROUND = 5
COMMANDS_PER_ROUND = 50
SCRIPTS_PER_ROUND = 25
SCRIPT_PAUSE = 0.05
PAUSE = 0.02  # before each command: an agent's do not come back to back, and caches and cores cool down

Samples = dict[str, list[float]]
LABELS = {
    "claim": "a claim, at 5 a second",
    "claim_to_output": "from the claim to the output of /bin/echo",
    "slow_claim": "a claim, at 2 a second",
    "slow_claim_to_output": "from that claim to the output",
    "cold_runsc": "a cold runsc start, to that output",
    "command": "/bin/echo through warmcell",
    "floor": "/bin/echo started inside the sandbox",
    "runsc_exec": "/bin/echo through runsc exec",
    "overhead": "a command, less the floor beside it",
    "script": "the script `echo hi` through warmcell",
    "script_floor": "bash -c 'echo hi' started inside",
}


def percentile(values: list[float], share: float) -> float:
    """By nearest rank, so that it is a time that was seen."""
    return sorted(values)[math.ceil(share * len(values)) - 1]


def measure_idle(manager: Manager, seconds: float) -> dict[str, float]:
    time.sleep(2)
    own, total = manager.wakeups()
    time.sleep(seconds)
    own_after, total_after = manager.wakeups()
    return {
        "seconds": seconds,
        "own_wakeups": own_after - own,
        "all_wakeups": total_after - total,
        "resident_mb": manager.resident_megabytes(),
    }


def measure_round(manager: Manager, warmcell: Sampler, runsc: BareRunsc, samples: Samples) -> None:
    for name, count, period in (
        ("claim", CLAIMS_PER_ROUND, CLAIM_PERIOD_US),
        ("slow_claim", SLOW_CLAIMS_PER_ROUND, SLOW_CLAIM_PERIOD_US),
    ):
        manager.wait_until_full()
        times = warmcell.ask(f"claims {count} {period}")
        samples[name] += times[0::2]
        samples[f"{name}_to_output"] += times[1::2]

    manager.wait_until_full()  # the peers get a quiet machine
    samples["cold_runsc"] += [runsc.cold_start() for _ in range(COLD_STARTS_PER_ROUND)]
    for _ in range(COMMANDS_PER_ROUND):
        for name in ("command", "floor"):
            time.sleep(PAUSE)
            samples[name] += warmcell.ask(name)
        time.sleep(PAUSE)
        samples["runsc_exec"].append(runsc.exec())
        samples["overhead"].append(samples["command"][-1] - samples["floor"][-1])
    for _ in range(SCRIPTS_PER_ROUND):
        for name in ("script", "script_floor"):
            time.sleep(SCRIPT_PAUSE)
            samples[name] += warmcell.ask(name)


def print_report(
    times: dict[str, dict[str, float]], ratios: dict[str, float], idle: dict[str, float], misses: int
) -> None:
    print(f"{'milliseconds':<44}{'P50':>8}{'P99':>8}{'samples':>9}")
    for name, label in LABELS.items():
        print(f"{label:<44}{times[name]['p50']:>8.2f}{times[name]['p99']:>8.2f}{times[name]['count']:>9}")
    print(f"\nclaim to output:   {ratios['cold_runsc_over_claim_to_output']:.1f} times faster than a cold start")
    print(f"  at 2 a second:   {ratios['cold_runsc_over_slow_claim_to_output']:.1f} times faster")
    print(f"a command:         {ratios['runsc_exec_over_command']:.1f} times faster than runsc exec,", end=" ")
    print(f"and {ratios['command_over_floor']:.2f} times the floor")
    print(f"a script:          {ratios['script_floor_over_script']:.1f} times faster than starting bash inside")
    print(f"claims that waited for a start: {misses}")
    print(f"the idle manager:  {idle['resident_mb']:.1f} MB resident with {WARM} warm sandboxes,", end=" ")
    print(f"and {idle['own_wakeups']} wake-ups in {idle['seconds']} s ({idle['all_wakeups']} with libgrpc's threads)")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="2 rounds in place of 20; too few for a P99")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--platform", default="systrap", help="gVisor's platform, for warmcell and the peers alike")
    options = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("bench/run: run it as root, so that the limits are enforced and `runsc exec` works")

    platform = options.platform
    rounds = 2 if options.quick else 20
    samples: Samples = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="warmcell-bench-") as name, serve(Path(name), platform) as manager:
        idle = measure_idle(manager, 2 if options.quick else 20)
        runsc = BareRunsc(Path(name), platform)
        with runsc.warm_container(), sampler(manager) as warmcell:
            for number in range(rounds):
                print(f"round {number + 1} of {rounds}", file=sys.stderr)
                measure_round(manager, warmcell, runsc, samples)
        status = manager.status()

    misses = status["claims"] - status["hits"]
    times = {
        key: {"p50": percentile(values, 0.5), "p99": percentile(values, 0.99), "count": len(values)}
        for key, values in samples.items()
    }
    pairs = [("cold_runsc", "claim_to_output"), ("runsc_exec", "command"), ("command", "floor")]
    pairs += [("script_floor", "script"), ("cold_runsc", "slow_claim_to_output")]
    ratios = {f"{slow}_over_{fast}": times[slow]["p50"] / times[fast]["p50"] for slow, fast in pairs}
    if options.json:
        print(
            json.dumps(
                {"platform": platform, "milliseconds": times, "ratios": ratios, "idle_manager": idle, "misses": misses},
                indent=2,
            )
        )
    else:
        print(f"gVisor platform: {platform}")
        print_report(times, ratios, idle, misses)


if __name__ == "__main__":
    main()
