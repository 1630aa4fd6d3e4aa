"""Measures warmcell under gVisor, with all its features on, beside its peers and floors.

It runs in a network namespace of its own. docs/performance.md describes the method."""

import argparse
import itertools
import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from network_host import BUILD, enter_own_namespaces, other_host, run
from suite import chart, files, latency, load
from suite.figures import Figure, summarize
from suite.stage import SIZES, Size, Stage
from suite.targets import Verdict, judge

Row = Callable[[Stage], None]
EACH_ROUND: list[Row] = [
    latency.claims,
    latency.busy_claims,
    latency.argv,
    latency.script,
    files.files,
    load.churn,
    load.starts,
]
ONCE: list[Row] = [files.more_files, load.idle, load.idle_leases, load.crowd, load.leases]
GROUPS = {"latency": ["claims", "argv", "script"]}


def measure(size: Size, platform: str, only: list[str]) -> Stage:
    with ExitStack() as stack:
        stack.enter_context(other_host())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="warmcell-bench-")))
        stage = Stage(stack, folder, size, platform)
        rows = [row for row in EACH_ROUND * size.rounds + ONCE if not only or row.__name__ in only]
        begun = time.monotonic()
        for number, row in enumerate(rows, 1):
            print(f"{time.monotonic() - begun:4.0f} s  {number}/{len(rows)}  {row.__name__}", file=sys.stderr)
            row(stage)
    return stage


def describe_machine(platform: str) -> dict[str, str | int]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cores": len(os.sched_getaffinity(0)),
        "cpu": model[1] if model else os.uname().machine,
        "kernel": os.uname().release,
        "runsc": run("runsc", "--version").split()[2],
        "platform": platform,
    }


def print_report(figures: dict[str, Figure], verdicts: list[Verdict], missing: dict[str, str]) -> None:
    for section, rows in itertools.groupby(figures.values(), lambda figure: figure.section):
        print(f"\n{section:<66}{'P50':>10}{'P99':>10}{'samples':>9}")
        for row in rows:
            print(f"  {row.label:<61}{row.unit:>3}{row.p50:>10.2f}{row.p99:>10.2f}{row.count:>9}")
    print(f"\n{'targets':<66}{'measured':>10}{'target':>10}")
    for verdict in verdicts:
        target = f"{verdict.relation} {verdict.bound:g}"
        print(f"  {verdict.what:<64}{verdict.value:>10.2f}{target:>10}{'met' if verdict.met else 'MISSED':>9}")
    for peer, reason in missing.items():
        print(f"\n{peer} was not measured: {reason}")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.set_defaults(size="full")
    for name, text in (
        ("quick", "about two minutes; too few samples for a P99"),
        ("smoke", "only to see that it runs"),
    ):
        parser.add_argument(f"--{name}", dest="size", action="store_const", const=name, help=text)
    names = [row.__name__ for row in EACH_ROUND + ONCE]
    groups = "".join(f"; {name} stands for {', '.join(rows)}" for name, rows in GROUPS.items())
    rows = f"may be repeated; of {', '.join(names)}{groups}"
    parser.add_argument("--only", action="append", default=[], choices=[*names, *GROUPS], metavar="ROW", help=rows)
    parser.add_argument("--rounds", type=int, choices=range(1, 100), metavar="N", help="default: 5, or 1 with --quick")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--chart", type=Path, default=BUILD / "performance.svg", help="default: build/performance.svg")
    parser.add_argument("--platform", default="systrap", help="gVisor's platform, for warmcell and the peers alike")
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    enter_own_namespaces()
    size = SIZES[options.size]
    only = [row for name in options.only for row in GROUPS.get(name, [name])]
    stage = measure(replace(size, rounds=options.rounds or size.rounds), options.platform, only)
    figures = summarize(stage.samples, stage.size)
    verdicts = judge(figures)
    machine = describe_machine(options.platform)
    caption = "{cores} cores of {cpu}, runsc {runsc} on {platform}".format(**machine)
    options.chart.write_text(chart.draw(figures, f"Medians; shorter is better. {caption}."))
    if options.json:
        results = {
            "machine": machine,
            "size": asdict(stage.size),
            "figures": {name: asdict(figure) for name, figure in figures.items()},
            "targets": [asdict(verdict) for verdict in verdicts],
            "not_measured": stage.missing,
        }
        print(json.dumps(results, indent=2))
    else:
        print(caption)
        print_report(figures, verdicts, stage.missing)


if __name__ == "__main__":
    main()
