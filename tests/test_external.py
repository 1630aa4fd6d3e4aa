"""The `external` estimator, with real children."""

import json
import signal
import sys

import pytest

from support.harness import ROOT, processes_naming, wait_for
from support.simulation import series, simulate, write_trace

# Its first life has a target of 3 and ends in a fault after two answers. Later lives have a target of 5.
POLICY = """#!{python}
import json, os, subprocess, sys, time
first = not os.path.exists("lived")
open("lived", "w")
for number, line in enumerate(sys.stdin):
    open("seen", "a").write(line)
    if first and number == 2:
        {fault}
    print(json.dumps({{"target": 3 if first else 5, "numbers": {{"answers": number}}}}), flush=True)
"""
HANG = 'subprocess.run([sys.executable, "-c", "import time; time.sleep(600)", os.path.abspath("policy.py")])'


def write_policy(warmcell, fault):
    path = warmcell.folder / "policy.py"
    path.write_text(POLICY.format(python=sys.executable, fault=fault))
    path.chmod(0o755)
    return path


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("sys.exit(3)", "exited with status 3"),
        ("os.kill(os.getpid(), 9)", "killed by signal 9"),
        (HANG, "did not answer within 2s"),
        ('print("hello", flush=True); continue', "not a JSON object"),
        ("print('{\"target\": NaN}', flush=True); continue", "not a JSON object"),
        ("print('{\"targt\": 1}', flush=True); continue", 'did you mean "target"'),
        ('print(\'{"target": "1"}\', flush=True); continue', "must be a number"),
        ('os.write(1, b"{}\\n{}\\n"); continue', "must read a line, then write one"),
        ('print("x" * 100000, flush=True)', "longer than 65536 bytes"),
    ],
    ids=["exits", "dies", "hangs", "chats", "nan", "typo", "text", "twice", "floods"],
)
def test_child_that_fails_leaves_the_last_target_and_is_restarted(warmcell, fault, words):
    policy = write_policy(warmcell, fault)
    result = warmcell(
        *("simulate", "--trace", write_trace(warmcell, [0, 9]), "--lead-time", "1", "--series", "s.csv", "--json"),
        *("--estimator", "external", "--set", "command=./policy.py"),
    )
    targets = [int(line.split(",")[4]) for line in (warmcell.folder / "s.csv").read_text().splitlines()[1:]]
    assert targets == [3] * 3 + [5] * 7
    assert json.loads(result.out)["estimator_errors"] == 1 and words in result.err
    wait_for(lambda: not processes_naming(str(policy)), "the child and its own children to be gone")


def test_child_sees_the_observation_in_seconds_and_its_numbers_are_shown(warmcell):
    policy = write_policy(warmcell, "pass")
    rows = series(warmcell, write_trace(warmcell, [0, 1.5, 3]), 0.75, estimator="external", command=policy)
    seen = json.loads((warmcell.folder / "seen").read_text().splitlines()[2])
    expected = {"protocol": 1, "now": 2, "claim_times": [1.5], "start_ages": [0.5], "ready": 2, "total_hits": 2}
    assert expected.items() <= seen.items() and seen["max"] is None and rows[2]["estimator_answers"] == 2


def test_child_that_never_works_is_started_ever_more_seldom(warmcell):
    policy = warmcell.folder / "broken"
    policy.write_text("#!/bin/sh\necho >>starts\nexit 1\n")
    policy.chmod(0o755)
    assert simulate(warmcell, write_trace(warmcell, [0, 600]), 1, estimator="external", command=policy)["hits"] == 0
    assert 10 < len((warmcell.folder / "starts").read_text()) < 20


def test_command_that_cannot_be_run_is_refused_with_the_config(warmcell):
    config = warmcell.write_config(
        'allocator = { plugin = "process"; }; estimator = { plugin = "external"; command = "python3 x.py"; };'
    )
    assert "its arguments go in the option `args`" in warmcell("check", "--config", config, status=2).err


def test_example_comes_near_its_goal(warmcell):
    example = ROOT / "examples/external-estimator/quantile.py"
    options = {"estimator": "external", "command": example, "args": "--memory=600"}
    result = simulate(warmcell, "poisson:rate=2,duration=20m", 3, "--warmup", "5m", "--hit-goal", "0.9", **options)
    assert 0.88 < result["hit_rate"] < 0.97 and not result["estimator_errors"]


def test_manager_serves_claims_while_its_child_hangs_and_stops_it_at_the_end(serve, warmcell):
    policy = write_policy(warmcell, HANG)
    manager = serve(
        'allocator = { plugin = "process"; }; estimator = { plugin = "external"; command = "./policy.py"; };'
    )
    wait_for(lambda: len(processes_naming(str(policy))) == 2 or manager.pool()["estimator_errors"], "the hang")
    manager.claim().release()
    assert manager.wait_until(target=5)["estimator_errors"] >= 1
    assert manager.stop() == 0
    wait_for(lambda: not processes_naming(str(policy)), "the child to be gone")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stopped", "killed"])
def test_hung_child_and_its_children_end_with_the_manager(serve, warmcell, ending):
    policy = write_policy(warmcell, HANG)
    manager = serve(
        'min = 0; max = 0; allocator = { plugin = "process"; };'
        f'estimator = {{ plugin = "external"; command = "{policy}"; timeout = "10m"; }};'
    )
    wait_for(lambda: len(processes_naming(str(policy))) == 2, "the hang")
    manager.process.send_signal(ending)
    manager.process.wait(timeout=60)
    wait_for(lambda: not processes_naming(str(policy)), "the child and its own children to be gone")


def test_hung_child_ends_with_a_simulation_that_times_out(warmcell):
    policy = write_policy(warmcell, HANG)
    result = warmcell(
        *("simulate", "--trace", write_trace(warmcell, [0, 9]), "--lead-time", "1", "--patience", "2s"),
        *("--estimator", "external", "--set", f"command={policy}", "--set", "timeout=10m"),
        status=1,
    )
    assert "raise --patience" in result.err
    wait_for(lambda: not processes_naming(str(policy)), "the child and its own children to be gone")
