"""Measures the estimators and the simulator against their targets.

The public traces are requests to an LLM service, which stand in for claims. docs/estimators.md credits them.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
WARMCELL = ROOT / "build/warmcell"
ESTIMATORS = ("heuristic", "pid", "mpc")
LEAD_TIMES = {"code": "1s,10s", "conv": "1s,10s,90s"}  # the code trace has too few bursts to learn from at 90 s
MPC_SHORTFALLS = {"code": 3, "conv": 1}

Run = dict[str, Any]


@dataclass
class Row:
    what: str
    value: float
    at_most: float | None = None

    @property
    def verdict(self) -> str:
        return "" if self.at_most is None else "met" if self.value <= self.at_most else "MISSED"


def compare(trace: str | Path, lead_times: str, *args: str) -> list[Run]:
    command = [str(WARMCELL), "compare", "--trace", str(trace), "--lead-time", lead_times, "--hit-goal", "0.95,0.99"]
    runs: list[Run] = json.loads(subprocess.check_output([*command, *args, "--json"]))["runs"]
    return runs


def mean_cost(runs: Iterable[Run]) -> float:
    return statistics.geometric_mean(run["vs_fixed"] for run in runs)


def shortfall(runs: Iterable[Run]) -> float:
    return float(max(100 * (run["hit_goal"] - run["hit_rate"]) for run in runs))


def public_traces(options: argparse.Namespace) -> list[Row]:
    paths = {name: options.traces / f"AzureLLMInferenceTrace_{name}.csv" for name in LEAD_TIMES}
    if not all(path.exists() for path in paths.values()):
        print(f"skipped the public traces: they are not in {options.traces}; see --traces", file=sys.stderr)
        return []
    rows, rivals, costs = [], [], {}
    for estimator in ESTIMATORS:
        is_mpc = estimator == "mpc"
        runs = {
            name: compare(paths[name], lead_times, "--warmup", "300s", "--estimators", estimator, *options.jobs)
            for name, lead_times in LEAD_TIMES.items()
        }
        if options.runs:
            for name, run in ((key, run) for key, group in runs.items() for run in group):
                setting = f"{estimator}, {name} trace at {run['lead_time']}, goal {run['hit_goal']}"
                rows += [
                    Row(f"{setting}: vs_fixed", run["vs_fixed"]),
                    Row(f"{setting}: hits in %", 100 * run["hit_rate"]),
                ]
        costs[estimator] = mean_cost(runs["code"] + runs["conv"])
        rows.append(
            Row(f"{estimator}, public traces: vs_fixed, geometric mean", costs[estimator], 0.75 if is_mpc else 1)
        )
        for name in LEAD_TIMES:
            limit = MPC_SHORTFALLS[name] if is_mpc else 3 if name == "conv" else None
            rows.append(Row(f"{estimator}, {name} trace: most points under the goal", shortfall(runs[name]), limit))
        if not is_mpc and all(shortfall(runs[name]) <= limit for name, limit in MPC_SHORTFALLS.items()):
            rivals.append(estimator)
    if rivals:
        best = min(costs[rival] for rival in rivals)
        rows.append(Row("mpc over the best other that meets mpc's hit rates", costs["mpc"] / best, 1))
    return rows


def mpc_rows(label: str, runs: list[Run], most: float) -> list[Row]:
    return [
        Row(f"mpc, {label}: highest vs_fixed", max(run["vs_fixed"] for run in runs), most),
        Row(f"mpc, {label}: most points under the goal", shortfall(runs), 1),
        Row(f"mpc, {label}: most points over the goal", max(-shortfall([run]) for run in runs)),
    ]


def poisson(options: argparse.Namespace) -> list[Row]:
    rows = []
    for lead_time, most in (("1s", 1.1), ("10s", 1.1), ("90s", 1.25)):
        args = ["--warmup", "300s", "--seed", "1..5", "--estimators", "mpc", *options.jobs]
        rows += mpc_rows(f"Poisson at {lead_time}", compare("poisson:rate=5,duration=2h", lead_time, *args), most)
    return rows


def bursts(every: str) -> str:
    return f"poisson:rate=0.05,duration=48h,burst_rate=5,burst=60s,every={every}"


def periodic(options: argparse.Namespace) -> list[Row]:
    args = ["--warmup", "24h", "--estimators", "mpc", *options.jobs]
    return [
        row
        for every in ("1h", "47m")
        for row in mpc_rows(f"a burst every {every}", compare(bursts(every), "90s", *args), 0.25)
    ]


def decisions(_: argparse.Namespace) -> list[Row]:
    args = ["--estimators", "mpc", "--timing", "--jobs", "1"]
    runs = compare(bursts("1h"), "90s", *args) + compare("poisson:rate=50,duration=20m", "1s,90s", *args)
    return [
        Row(
            "one mpc decision: P99 in ms, of the slowest run",
            1000 * max(run["p99_decision_seconds"] for run in runs),
            5,
        ),
        Row("one mpc decision: the longest in ms", 1000 * max(run["max_decision_seconds"] for run in runs)),
    ]


def simulate_file(claims: int, folder: Path) -> tuple[float, float]:
    """The shortest of three times, in seconds, and the most memory of either process, in MB."""
    path = folder / "claims.csv"
    with path.open("w") as file:
        file.write("time\n")
        file.writelines(f"{index * 10 + index * 7919 % 10}e-3\n" for index in range(claims))
    command = [str(WARMCELL), "simulate", "--trace", str(path), "--lead-time", "10s", "--estimator", "fixed"]
    times, memory = [], 0.0
    for _ in range(3):
        began = time.perf_counter()
        process = subprocess.Popen([*command, "--set", "size=1000"], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        times.append(time.perf_counter() - began)
        memory = max(memory, usage.ru_maxrss * 1024 / 1e6)
        if status != 0:
            raise subprocess.CalledProcessError(status, command)
    return min(times), memory


def scale(_: argparse.Namespace) -> list[Row]:
    with tempfile.TemporaryDirectory(prefix="warmcell-bench-") as name:
        (small, _memory), (large, memory) = (simulate_file(claims, Path(name)) for claims in (10**6, 10**7))
    return [
        Row("simulate, a file of 10 million claims: seconds", large),
        Row("simulate: that time over the time for 1 million", large / small, 12),
        Row("simulate, 10 million claims: MB", memory, 500),
    ]


PARTS: dict[str, Callable[[argparse.Namespace], list[Row]]] = {
    part.__name__: part for part in (public_traces, poisson, periodic, decisions, scale)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="just this part; may be repeated")
    parser.add_argument(
        "--traces", type=Path, default=ROOT.parent / "shared/data/traces", help="the public traces' folder"
    )
    parser.add_argument("--jobs", type=lambda count: ["--jobs", count], default=[], help="simulations at once")
    parser.add_argument("--runs", action="store_true", help="also show each run on the public traces")
    parser.add_argument("--json", action="store_true", help="print JSON")
    options = parser.parse_args()
    if not WARMCELL.exists():
        sys.exit(f"{WARMCELL} is missing; run tools/setup")

    rows = [row for name in options.only or PARTS for row in PARTS[name](options)]
    if options.json:
        print(json.dumps({"rows": [asdict(row) | {"verdict": row.verdict} for row in rows]}, indent=2))
        return
    print(f"{'':<58}{'measured':>9}{'at most':>9}")
    for row in rows:
        print(f"{row.what:<58}{row.value:>9.3f}{row.at_most or '':>9}  {row.verdict}".rstrip())


if __name__ == "__main__":
    main()
