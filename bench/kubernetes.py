"""Measures a warm pool of pods on the cluster of tools/cluster, beside creating a pod and `kubectl exec`.

It starts that cluster, unless it is run under `tools/cluster exec`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from network_host import BUILD, run
from suite.figures import percentile
from suite.pool import Pool, served_with
from warmcell import Sandbox

CLUSTER = BUILD.parent / "tools/cluster"
IMAGE = "localhost/sandbox:1"
WARM = 6
BURST_PERIOD = 0.1
CLAIM_PERIOD = 0.5
PAUSE = 0.02  # before each command: an agent's do not come back to back
LABELS = {
    "claim": "a claim with no rules, from a full pool",
    "refilling": "the same, while the pool refills on these cores",
    "pod": "peer: a pod of one container, from `kubectl run` to ready",
    "command": "/bin/echo through warmcell",
    "kubectl_exec": "peer: /bin/echo through `kubectl exec`, in the same pod",
}
Samples = dict[str, list[float]]


def requests() -> list[str]:
    """What warmcell has asked of the API server, by its audit log."""
    log = Path(os.environ["WARMCELL_CLUSTER_ENTERED"], "log/audit").read_text()
    events = [json.loads(line) for line in log.split("\n")[:-1]]
    ours = (event for event in events if event.get("userAgent", "").startswith("warmcell/"))
    return [f"{event['verb']} {event['objectRef']['resource']}" for event in ours]


@contextmanager
def counting(into: Counter[str]) -> Iterator[None]:
    before = len(requests())
    yield
    into.update(requests()[before:])


def served(warm: int, bounds: str = "") -> AbstractContextManager[Pool]:
    """Under runc, since the cluster's way to gVisor would slow `kubectl exec` down."""
    settings = f"""
        sandbox = {{ image = "{IMAGE}"; }}; policy = {{ plugin = "networkpolicy"; }};
        allocator = {{ plugin = "kubernetes"; guest_image = "localhost/warmcell:dev"; runtime_class = "";
                       cpu_request = 0.01; memory_request = "32M"; }};"""
    return served_with(bounds + settings, warm)


def create_pods(count: int) -> list[float]:
    """A watch that is already open says when each is ready."""
    ready = 'jsonpath={.metadata.name} {.status.conditions[?(@.type=="Ready")].status}{"\\n"}'
    times = []
    argv = ["kubectl", "get", "pods", "--watch", "--selector=bench", "--output", ready]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as watch:
        try:
            for name in (f"bare-{os.getpid()}-{number}" for number in range(count)):
                begun = time.monotonic()
                run("kubectl", "run", name, f"--image={IMAGE}", "--labels=bench=yes", "--", "sleep", "inf")
                next(line for line in watch.stdout or [] if line == f"{name} True\n")
                times.append((time.monotonic() - begun) * 1000)
        finally:
            watch.kill()
            run("kubectl", "delete", "pods", "--selector=bench", "--grace-period=1")
    return times


def measure_claims(count: int, samples: Samples, asked: Counter[str]) -> None:
    """Its capacity keeps the pool from refilling, as if that happened on other nodes."""
    with served(count, f"capacity = {count}; max_starting = 4;") as pool, pool.sampler() as sampler, counting(asked):
        samples["claim"] = sampler.ask("bare_hold", count, BURST_PERIOD)
    samples["pod"] = create_pods(max(3, count // 20))


def measure_refilling(count: int, samples: Samples) -> None:
    samples["refilling"] = []
    with served(WARM) as pool, pool.sampler() as sampler:
        for _ in range(count):
            # The cores also run the cluster, and may replace pods more slowly than this takes them.
            while not pool.status().ready:
                time.sleep(0.1)
            samples["refilling"] += sampler.ask("bare_claim", 1, CLAIM_PERIOD)


def measure_commands(count: int, idle_seconds: int, samples: Samples, asked: Counter[str]) -> None:
    with served(2) as pool, Sandbox.create(manager=pool.address) as sandbox:
        pool.handle_of(sandbox).parent.mkdir(mode=0o700)
        pool.handle_of(sandbox).write_text(sandbox.handle())
        pool.settle()
        with counting(asked):
            time.sleep(idle_seconds)
        samples["command"], samples["kubectl_exec"] = [], []
        with pool.sampler(sandbox) as sampler:
            for _ in range(count):
                time.sleep(PAUSE)
                samples["command"] += sampler.ask("argv")
                time.sleep(PAUSE)
                begun = time.monotonic()
                run("kubectl", "exec", f"warmcell-{sandbox.id}-pod", "--container=sandbox", "--", "/bin/echo", "hi")
                samples["kubectl_exec"].append((time.monotonic() - begun) * 1000)


def measure(quick: bool, only: str | None) -> dict[str, dict[str, object]]:
    count, idle_seconds = (10, 2) if quick else (100, 30)
    samples: Samples = {}
    asked: Counter[str] = Counter()
    findings: dict[str, object] = {}

    def times_faster(fast: str, slow: str) -> float:
        return round(percentile(samples[slow], 0.5) / percentile(samples[fast], 0.5), 1)

    if only in (None, "claims"):
        measure_claims(count, samples, asked)
        findings["API requests during the claims from a full pool"] = dict(asked)
        findings["a claim, times faster than creating a pod (target: 20)"] = times_faster("claim", "pod")
        findings["a claim's P99 is under 21 ms"] = percentile(samples["claim"], 0.99) < 21
    if only in (None, "refilling"):
        measure_refilling(count, samples)
    if only in (None, "commands"):
        asked.clear()
        measure_commands(count, idle_seconds, samples, asked)
        findings[f"API requests in {idle_seconds} idle seconds (target: none but watches)"] = dict(asked)
        findings["a command, times faster than kubectl exec (target: 5)"] = times_faster("command", "kubectl_exec")
    figures = {name: [percentile(each, 0.5), percentile(each, 0.99), len(each)] for name, each in samples.items()}
    times = {name: dict(zip(("p50", "p99", "count"), each, strict=True)) for name, each in figures.items()}
    return {"milliseconds": dict(times), "findings": findings}


def in_new_cluster() -> int:
    with tempfile.TemporaryDirectory(prefix="warmcell-cluster-") as folder:
        os.environ["WARMCELL_CLUSTER"] = folder
        try:
            subprocess.run([CLUSTER, "start", "--owner", str(os.getpid())], check=True)
            return subprocess.run([CLUSTER, "exec", sys.executable, "-B", *sys.argv]).returncode
        finally:
            subprocess.run([CLUSTER, "stop"])


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run kubernetes", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="10 samples in place of 100; too few for a P99")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--only", choices=["claims", "refilling", "commands"])
    options = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("bench/run: the cluster needs root")
    if "WARMCELL_CLUSTER_ENTERED" not in os.environ:
        sys.exit(in_new_cluster())

    run(CLUSTER, "enforce", "on")
    report = measure(options.quick, options.only)
    if options.json:
        print(json.dumps(report, indent=2))
        return
    print(f"{'milliseconds':<60}{'P50':>9}{'P99':>9}{'samples':>9}")
    for name, figure in report["milliseconds"].items():
        assert isinstance(figure, dict)
        print(f"{LABELS[name]:<60}{figure['p50']:>9.2f}{figure['p99']:>9.2f}{figure['count']:>9}")
    print(*(f"\n{label}: {value}" for label, value in report["findings"].items()), sep="")


if __name__ == "__main__":
    main()
