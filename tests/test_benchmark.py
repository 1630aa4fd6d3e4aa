"""That the benchmark runs. Nothing here depends on a speed."""

import json
import math
import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from support.harness import ROOT

OPTIONAL_PEERS = {"ssh": "script_ssh", "sandbox-runtime": "sandbox_runtime"}


def run_benchmark(folder, *options):
    argv = [sys.executable, "-B", ROOT / "bench/benchmark.py", "--smoke", "--json", "--chart", folder / "chart.svg"]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "sdk/python")}
    return json.loads(subprocess.check_output([*argv, *options], env=environment, timeout=280))


@pytest.mark.parametrize("allocator", ["gvisor"], indirect=True)
def test_benchmark_gives_every_figure_and_judges_every_target(allocator, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from suite.figures import SECTIONS
    from suite.targets import TARGETS

    results = run_benchmark(tmp_path)
    absent = {OPTIONAL_PEERS[peer] for peer in results["not_measured"]}
    figures = results["figures"]
    assert set(figures) == {name for rows in SECTIONS.values() for name, _, _ in rows} - absent
    for figure in figures.values():
        assert figure["count"] >= 1 and figure["p50"] <= figure["p99"]
        assert figure["p50"] > 0 or figure["unit"] in ("MB", "%")

    targets = {target["formula"]: target for target in results["targets"]}
    assert set(targets) == {formula for _, formula, _, _ in TARGETS if not absent & set(formula.split())}
    floor, churn = targets["argv / argv_floor"], targets["argv_churn.p99 / argv_quiet.p99"]
    assert math.isclose(floor["value"], figures["argv"]["p50"] / figures["argv_floor"]["p50"])
    assert math.isclose(churn["value"], figures["argv_churn"]["p99"] / figures["argv_quiet"]["p99"])
    assert floor["met"] == (floor["value"] <= 1.3)
    size = results["size"]
    assert figures["script_every_lease"]["count"] == size["crowd"]
    assert figures["script_waking"]["count"] == figures["leased_memory"]["count"] == size["idle"]
    assert figures["leased_memory"]["p50"] > 0

    labels = [text.text for text in ElementTree.parse(tmp_path / "chart.svg").iterfind("{*}text")]
    assert labels.count("warmcell") == 3 and "runsc exec" in labels


@pytest.mark.full
@pytest.mark.parametrize("allocator", ["gvisor"], indirect=True)
def test_benchmark_runs_only_the_rows_and_rounds_that_are_asked_for(allocator, tmp_path):
    figures = run_benchmark(tmp_path, "--only", "latency", "--rounds", "2")["figures"]
    assert [figures[name]["count"] for name in ("first_output", "argv", "script")] == [2, 2, 2]
    assert not {"claim_busy", "write", "starts", "leased_memory"} & set(figures)
