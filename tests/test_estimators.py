"""What the estimators achieve, in the simulator. A simulation is exact, so none of this depends on the machine."""

import re
import statistics
import subprocess

import pytest

from support.harness import ROOT
from support.simulation import poisson, public_trace, series, simulate, write_pool, write_trace

FOLLOWERS = ["heuristic", "pid", "mpc"]
HOURLY = "poisson:rate=0.05,duration=9h,burst_rate=5,burst=60s,every={}"


@pytest.mark.plain_only
@pytest.mark.parametrize(
    ("estimator", "most", "under"), [("heuristic", 1, 0.03), ("pid", 1, 0.03), ("mpc", 0.75, 0.01)]
)
def test_public_traces_cost_less_than_with_a_fixed_pool(warmcell, estimator, most, under):
    code, conv = (
        warmcell.json(
            *("compare", "--trace", public_trace(name), "--lead-time", lead_times, "--estimators", estimator),
            *("--hit-goal", "0.95,0.99", "--warmup", "300s", "--jobs", "1"),
        )["runs"]
        for name, lead_times in (("code", "1,10"), ("conv", "1,10,90"))
    )
    assert statistics.geometric_mean(run["vs_fixed"] for run in code + conv) < most
    assert all(run["hit_rate"] >= run["hit_goal"] - under for run in conv)
    assert estimator != "mpc" or all(run["hit_rate"] >= run["hit_goal"] - 0.03 for run in code)


@pytest.mark.parametrize("estimator", FOLLOWERS)
@pytest.mark.parametrize(("lead_time", "goal"), [("2s", 0.9), ("5s..15s", 0.99)])
def test_goal_is_met_with_no_tuning(warmcell, estimator, lead_time, goal):
    options = ["--hit-goal", str(goal), "--warmup", "5m"]
    result = simulate(warmcell, "poisson:rate=3,duration=40m", lead_time, *options, estimator=estimator)
    assert result["hit_rate"] > goal - 0.01 and result["vs_fixed"] < 1.3 and not result["estimator_errors"]


@pytest.mark.parametrize("estimator", FOLLOWERS)
def test_goal_is_met_when_claims_come_in_batches(warmcell, estimator):
    times = [time for index, time in enumerate(poisson(0.3, 1800)) for _ in range(1 + index * 7 % 12)]
    result = simulate(
        warmcell, write_trace(warmcell, times), 1, "--hit-goal", "0.95", "--warmup", "5m", estimator=estimator
    )
    assert result["hit_rate"] > 0.93 and result["vs_fixed"] < 1.5


@pytest.mark.parametrize("estimator", FOLLOWERS)
def test_unused_pool_falls_to_its_minimum_and_is_then_left_alone(warmcell, estimator):
    def run(lull):
        return write_trace(warmcell, [*poisson(20, 60), lull]), 1, "--config", write_pool(warmcell, "min = 1;")

    rows = series(warmcell, *run(30 * 86400), "--series-step", "1d", estimator=estimator)
    assert rows[-2]["ready"] == 1
    assert len({simulate(warmcell, *run(days * 86400), estimator=estimator)["decisions"] for days in (30, 300)}) == 1


def test_pid_stays_steady_when_the_lead_time_is_far_longer_than_the_tick(warmcell):
    rows = series(warmcell, "poisson:rate=1,duration=48h", "15m", "--series-step", "1m", estimator="pid")
    targets = [row["target"] for row in rows[24 * 60 :]]
    assert min(targets) > 850 and max(targets) < 1250  # 900 claims in a lead time, give or take 30
    assert sum(row["hits"] for row in rows[24 * 60 :]) > 0.98 * sum(row["claims"] for row in rows[24 * 60 :])


def test_pid_does_not_wind_up_while_max_holds_it_down(warmcell):
    trace = write_trace(warmcell, poisson(20, 1800) + poisson(1, 600, start=1800))
    rows = series(warmcell, trace, 2, "--config", write_pool(warmcell, "min = 0; max = 20;"), estimator="pid")
    assert rows[1700]["target"] == 20 and rows[1700]["estimator_error"] > 5
    assert rows[1700]["estimator_integral"] < 0.1


@pytest.mark.parametrize(("every", "seconds"), [("1h", 3600), ("47m", 2820)])
def test_mpc_finds_the_period_and_warms_the_pool_just_before_each_burst(warmcell, every, seconds):
    result = simulate(warmcell, HOURLY.format(every), 90, "--warmup", "5h", estimator="mpc")
    assert result["hit_rate"] > 0.98 and result["vs_fixed"] < 0.25
    rows = series(warmcell, HOURLY.format(every), 90, estimator="mpc")
    assert rows[-1]["estimator_period_seconds"] == pytest.approx(seconds, abs=5)
    assert rows[8 * seconds - 600]["target"] < 50 and rows[8 * seconds - 20]["target"] > 280


@pytest.mark.plain_only
def test_mpc_without_seasons_must_keep_the_stock_all_the_time(warmcell):
    assert (
        simulate(warmcell, HOURLY.format("1h"), 90, "--warmup", "5h", estimator="mpc", seasonal="false")["vs_fixed"]
        > 0.8
    )


@pytest.mark.plain_only
def test_mpc_starts_early_enough_for_the_limit_on_starts(warmcell):
    options = ["--warmup", "5h", "--config", write_pool(warmcell, "min = 0; max = 1000; max_starting = 40;")]
    result = simulate(warmcell, HOURLY.format("1h"), 90, *options, estimator="mpc")
    assert result["hit_rate"] > 0.98 and result["vs_fixed"] < 0.5  # it takes 8 lead times to start them all


@pytest.mark.plain_only
def test_mpc_learns_a_working_day(warmcell):
    days = [
        poisson(0.01, 86400, day, day * 86400) + poisson(0.5, 8 * 3600, day + 9, day * 86400 + 9 * 3600)
        for day in range(5)
    ]
    trace = write_trace(warmcell, [0, *(time for day in days for time in day)])
    rows = series(warmcell, trace, 90, "--series-step", "10", estimator="mpc")
    morning = (4 * 24 + 9) * 360
    assert rows[morning - 360]["target"] < 15 and rows[morning - 1]["target"] > 35


@pytest.mark.parametrize("estimator", FOLLOWERS)
@pytest.mark.parametrize(
    ("trace", "lead_time"),
    [
        ("poisson:rate=20000,duration=3s", "1s"),
        ("poisson:rate=1,duration=2m", "0"),
        ("poisson:rate=0.001,duration=3d", "1d"),
    ],
)
def test_extremes_give_no_error(warmcell, estimator, trace, lead_time):
    result = simulate(warmcell, trace, lead_time, "--hit-goal", "0.999999", estimator=estimator)
    assert result["hits"] and not result["estimator_errors"]


@pytest.mark.parametrize("name", re.findall(r"^TEST\((\w+)\)", (ROOT / "tests/sim/test_mpc.c").read_text(), re.M))
def test_mpc_through_its_abi(warmcell, name):
    result = subprocess.run(
        [warmcell.build / "tests/sim/test_mpc", name], env=warmcell.env, capture_output=True, text=True
    )
    assert f"[       OK ] {name}" in result.stdout and result.returncode == 0, result.stderr
