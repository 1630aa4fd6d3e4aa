"""The conformance check, and plugins that are built with only what is installed."""

import os
import re
import shutil
import subprocess

import pytest

from support.harness import ROOT, wait_for
from support.simulation import series, write_trace


def check(warmcell, plugin, *settings, status=0):
    result = warmcell.json("plugins", "--check", plugin, *(f"--set={setting}" for setting in settings), status=status)
    assert result["ok"] == (status == 0) and not list(warmcell.folder.glob("warmcell-check-*"))
    return result


def breaches(result):
    return {finding["rule"]: finding["detail"] for finding in result["findings"] if finding["verdict"] == "breached"}


@pytest.mark.parametrize("name", ["fixed", "heuristic", "pid", "mpc"])
def test_our_estimators_keep_the_contract(warmcell, name):
    assert check(warmcell, warmcell.build / f"plugins/{name}.so")["complete"]


@pytest.mark.plain_only
def test_external_is_checked_once_it_has_its_command(warmcell):
    assert not check(warmcell, "external")["complete"]
    assert check(warmcell, "external", f"command={ROOT}/examples/external-estimator/quantile.py")["complete"]


def test_our_allocators_keep_the_contract(warmcell, allocator):
    result = check(warmcell, allocator)
    assert result["complete"] and "destroy() can overtake create()" in [f["rule"] for f in result["findings"]]


@pytest.mark.parametrize(
    ("fault", "rule", "words"),
    [
        ("nan", "its target is a number", "target is NaN"),
        ("negative", "its target is a number", "negative"),
        ("billion", "its target is a number", "1e+09"),
        ("fail", "decide() succeeds", "Input/output error"),
        ("delay", "next_call is a time", "observation->now + delay"),
        ("name", "its numbers", '"Bad Name"'),
        ("scribble", "decide() writes only", "changed the observation"),
        ("clock", "the same observations", "take the time from the observation"),
        ("global", "two pools", "static or global"),
        ("leak", "close() leaves", "descriptor"),
        ("crash", "it neither crashes", "crashed (Trace/breakpoint trap) in decide(), call 2"),
    ],
)
def test_each_breach_of_an_estimator_gets_its_reason(warmcell, fault, rule, words):
    ((found, detail),) = breaches(
        check(warmcell, warmcell.test_plugin("sim/rogue"), f"fault={fault}", status=1)
    ).items()
    assert found.startswith(rule) and words in detail


@pytest.mark.plain_only
def test_estimator_that_hangs_is_given_up_on(warmcell):
    result = warmcell("plugins", "--check", warmcell.test_plugin("sim/rogue"), "--set", "fault=hang", status=1)
    assert re.search(r"BREACH +it neither crashes nor hangs\n +it hung for 10s in decide\(\)", result.out)


@pytest.mark.parametrize(
    ("mode", "words"), [("twice", "answered twice"), ("no-result", "no struct"), ("hang", "not answered")]
)
def test_each_breach_of_an_allocator_gets_its_reason(warmcell, mode, words):
    assert words in str(breaches(check(warmcell, warmcell.test_plugin("faulty"), f"create={mode}", status=1)))


def test_our_policies_keep_the_contract(warmcell, policy):
    assert check(warmcell, policy, "resolver=192.0.2.53")["complete"]


def test_policy_is_led_through_its_calls(warmcell):
    assert check(warmcell, warmcell.test_plugin("witness"))["complete"]
    found = breaches(check(warmcell, warmcell.test_plugin("witness"), "fail_first=detach", status=1))
    assert "repeat it for ever" in found["detach() accepts an id that never was"]


def test_what_does_not_load_is_a_breach_and_what_is_missing_is_bad_usage(warmcell):
    assert "ABI 2.0" in str(breaches(check(warmcell, warmcell.test_plugin("next-major"), status=1)))
    assert "cannot open" in warmcell("plugins", "--check", "./none.so", status=2).err
    assert 'did you mean "kp"' in warmcell("plugins", "--check", "pid", "--set", "kpp=1", status=2).err


@pytest.fixture
def installed(warmcell):
    """Makes `warmcell` an installed copy, moved to another prefix, and returns a shell that has its kit."""
    root = warmcell.folder / "root"
    subprocess.run(["meson", "install", "--quiet", "--no-rebuild", "-C", warmcell.build, "--destdir", root], check=True)
    warmcell.program = next(root.rglob("bin/warmcell"))
    env = warmcell.env | {
        "PKG_CONFIG_PATH": str(next(root.rglob("warmcell-plugin.pc")).parent),
        "PATH": f"{warmcell.program.parent}:{os.defpath}",
    }
    return lambda script: subprocess.run(["sh", "-ec", script], cwd=warmcell.folder, env=env, check=True)


@pytest.mark.plain_only
def test_example_builds_with_the_installed_kit_and_runs_in_simulate_and_serve(installed, serve, warmcell):
    shutil.copytree(ROOT / "examples/estimator", warmcell.folder / "example")
    installed("cd example; meson setup out; ninja -C out; make")
    plugin = warmcell.folder / "example/two-window.so"
    assert check(warmcell, plugin)["complete"]

    steady = [second / 2 for second in range(600)]
    rows = series(warmcell, write_trace(warmcell, steady + [100 + i / 20 for i in range(120)]), 7, estimator=plugin)
    assert [rows[second]["target"] for second in (99, 106, 160, 290)] == [20, 220, 220, 20]  # rate * 7 s / 0.7

    manager = serve(f'min = 0; allocator = {{ plugin = "process"; }}; estimator = {{ plugin = "{plugin}"; }};')
    manager.claim()
    wait_for(lambda: manager.pool()["ready"], "the claim to warm the pool")


@pytest.mark.plain_only
def test_guide_gets_a_first_estimator_running(installed, warmcell):
    guide = (ROOT / "docs/plugins.md").read_text().split("## A first estimator")[1].split("\n## ")[0]
    (warmcell.folder / "mine.c").write_text(re.search(r"```c\n(.*?)```", guide, re.S)[1])
    installed("\n".join(re.findall(r"```sh\n(.*?)```", guide, re.S)))
    assert "mine spare=" in (warmcell.folder / "report.html").read_text()
