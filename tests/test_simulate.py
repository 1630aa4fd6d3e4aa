"""The simulator against its model: closed forms, the order of events, and what is scored."""

import json
import math

import pytest

from support.simulation import assert_has, fixed_pool, poisson, public_trace, series, simulate, write_pool, write_trace

FOLLOWERS = ["heuristic", "pid", "mpc"]


def scripted(warmcell, *steps):
    return {"estimator": warmcell.test_plugin("sim/scripted")}, [word for s in steps for word in ("--set", f"step={s}")]


@pytest.mark.parametrize(
    ("name", "size", "lead_time", "hits", "mean_wait", "idle"),
    [
        ("code", 40, 1, 8447, 0.008797, 128698.831408),
        ("code", 200, 10, 8383, 0.200710, 601208.551513),
        ("code", 700, 90, 8344, 1.192947, 1641702.207380),
        ("conv", 12, 1, 18667, 0.004772, 22748.423195),
        ("conv", 85, 10, 18487, 0.027880, 104573.018486),
        ("conv", 700, 90, 17721, 0.259797, 724605.077382),
    ],
)
def test_public_traces_give_the_reference_values(warmcell, name, size, lead_time, hits, mean_wait, idle):
    result = simulate(warmcell, public_trace(name), lead_time, size=size)
    assert (result["hits"], round(result["mean_wait_seconds"], 6), result["idle_seconds"]) == (hits, mean_wait, idle)
    assert (result["cost_seconds"], result["vs_fixed"]) == (idle, 1)


@pytest.mark.parametrize(("rate", "lead_time", "size"), [(5, 1, 10), (2, 10, 29)])
def test_poisson_claims_give_the_formulas(warmcell, rate, lead_time, size):
    mean = rate * lead_time
    chances = [math.exp(n * math.log(mean) - mean - math.lgamma(n + 1)) for n in range(200)]
    result = simulate(warmcell, f"poisson:rate={rate},duration=40h", lead_time, size=size)
    assert result["hit_rate"] == pytest.approx(sum(chances[:size]), abs=0.003)
    assert result["mean_ready"] == pytest.approx(sum(p * max(0, size - n) for n, p in enumerate(chances)), rel=0.01)
    waiting = sum(p * max(0, n - size) for n, p in enumerate(chances))
    assert result["mean_wait_seconds"] == pytest.approx(waiting / rate, rel=0.12)


@pytest.mark.parametrize(("size", "warmup", "max_starting"), [(0, 0, None), (9, 0, None), (9, 50, None), (14, 20, 7)])
def test_fixed_pool_has_its_closed_form(warmcell, size, warmup, max_starting):
    times = [round(time, 1) for time in poisson(3, 300)]  # many coincide, with each other and with starts
    limit = f"max_starting = {max_starting};" if max_starting else ""
    options = ["--warmup", str(warmup), "--config", write_pool(warmcell, f"min = 0; max = 99; {limit}")]
    result = simulate(warmcell, write_trace(warmcell, times), 2, *options, size=size)
    assert_has(result, fixed_pool(times, size, 2, warmup, max_starting))
    assert result["vs_fixed"] == (1 if size else None)


@pytest.mark.parametrize("max_starting", [None, 7])
def test_vs_fixed_interpolates_between_two_sizes_that_have_no_bounds(warmcell, max_starting):
    times = poisson(3, 600)
    limit = f"max_starting = {max_starting};" if max_starting else ""
    options = ["--warmup", "60", "--config", write_pool(warmcell, f"min = 11; max = 14; {limit}")]
    result = simulate(warmcell, write_trace(warmcell, times), 2, *options, estimator="heuristic")
    pools = [fixed_pool(times, size, 2, 60, max_starting) for size in range(30)]
    size = next(size for size, pool in enumerate(pools) if pool["hits"] >= result["hits"])
    below, above = pools[size - 1 : size + 1]
    share = (result["hits"] - below["hits"]) / (above["hits"] - below["hits"])
    fixed_cost = below["idle_seconds"] + share * (above["idle_seconds"] - below["idle_seconds"])
    assert result["vs_fixed"] == pytest.approx(result["cost_seconds"] / fixed_cost)


@pytest.mark.parametrize("bounds", ["", "max_starting = 9;", "capacity = 24;"])
def test_fixed_pool_with_random_lead_times_is_its_own_yardstick(warmcell, bounds):
    options = ["--config", write_pool(warmcell, bounds), "--lease", "3s", "--seed", "7"]
    result = simulate(warmcell, "poisson:rate=3,duration=10m", "1s..4s", *options, size=10)
    assert 0.3 < result["hit_rate"] < 0.99 and result["vs_fixed"] == 1


def test_discard_costs_its_start_and_only_within_the_scored_span(warmcell):
    trace = write_trace(warmcell, [0, 100])
    options, steps = scripted(warmcell, "0:5:5", "20:2:3", "50:1:0")
    whole = simulate(warmcell, trace, 10, *steps, **options)
    assert_has(whole, {"idle_seconds": 4 * 10 + 5 * 10 + 3 * 30 + 50, "discarded": 4, "cost_seconds": 230 + 4 * 10})
    later = simulate(warmcell, trace, 10, *steps, "--warmup", "30", **options)
    assert_has(later, {"claims": 1, "idle_seconds": 3 * 20 + 50, "discarded": 2, "cost_seconds": 110 + 2 * 10})


def test_at_one_instant_sandboxes_come_before_claims_and_claims_before_the_decision(warmcell):
    options, steps = scripted(warmcell, "0:1:1", "5:1:1")
    rows = series(warmcell, write_trace(warmcell, [0, 5]), 5, *steps, **options)
    assert (rows[0]["estimator_claims"], rows[0]["estimator_lead_times"], rows[0]["hits"]) == (0, 0, 1)
    assert_has(rows[5], {"hits": 1, "estimator_claims": 2, "estimator_ready": 0, "estimator_clock": 5})
    assert rows[5]["estimator_lead_times"] == 1  # the first stock took no time that could be measured


def test_leases_hold_capacity_for_their_duration(warmcell):
    trace = warmcell.folder / "t.csv"
    trace.write_text("time,duration\n0,30\n10,1\n")
    result = simulate(warmcell, trace, 2, "--config", write_pool(warmcell, "capacity = 1;"), size=1)
    assert_has(result, {"hits": 1, "max_wait_seconds": 22})


def test_more_claims_can_wait_than_a_manager_allows_and_it_says_so(warmcell):
    trace = write_trace(warmcell, [0] * 12000)
    result = warmcell("simulate", "--trace", trace, "--lead-time", "1", "--estimator", "fixed", "--json")
    assert_has(json.loads(result.out), {"claims": 12000, "mean_wait_seconds": 1})
    assert "refuses those beyond 10000" in result.err


def test_config_gives_the_estimator_its_options_and_the_goal(warmcell):
    config = write_pool(warmcell, 'hit_goal = 0.9; max = 6; estimator = { plugin = "fixed"; size = 8; };')
    command = ["simulate", "--trace", write_trace(warmcell, [0, 10]), "--lead-time", "1", "--config", config]
    assert_has(warmcell.json(*command), {"hit_goal": 0.9, "idle_seconds": 59})
    assert_has(warmcell.json(*command, "--set", "size=3", "--hit-goal", "0.5"), {"hit_goal": 0.5, "idle_seconds": 29})


@pytest.mark.parametrize("estimator", [*FOLLOWERS, "sim/scripted"])
def test_same_seed_gives_the_same_bytes_and_another_does_not(warmcell, estimator):
    def run(seed):
        plugin = warmcell.test_plugin(estimator) if "/" in estimator else estimator
        scenario = ["--trace", "poisson:rate=2,duration=5m", "--lead-time", "2s..5s", "--seed", seed]
        out = warmcell("simulate", *scenario, "--estimator", plugin, "--series", "s.csv", "--json").stdout
        return out, (warmcell.folder / "s.csv").read_bytes()

    first, other = run("1"), run("2")
    assert first == run("1") and first[1].splitlines()[1:9] != other[1].splitlines()[1:9]


@pytest.mark.parametrize("estimator", FOLLOWERS)
def test_estimator_cannot_see_the_future(warmcell, estimator):
    past = [0, *poisson(2, 200)]
    quiet, busy = (
        series(warmcell, write_trace(warmcell, past + future), "2s..4s", "--series-step", "0.25", estimator=estimator)
        for future in ([230, 900], poisson(40, 30, start=200.01))
    )
    assert quiet[:801] == busy[:801] and len({row["target"] for row in quiet[:801]}) > 3
    assert busy[880]["target"] > quiet[880]["target"]


def test_series_adds_up_to_the_result(warmcell):
    rows = series(warmcell, "poisson:rate=3,duration=2m", 2, estimator="heuristic")
    result = simulate(warmcell, "poisson:rate=3,duration=2m", 2, estimator="heuristic")
    idle = sum(row["mean_ready"] * (row["time"] - before["time"]) for before, row in zip(rows, rows[1:], strict=False))
    assert [sum(row[key] for row in rows) for key in ("claims", "hits")] == [result["claims"], result["hits"]]
    assert idle == pytest.approx(result["idle_seconds"])


def rogue(warmcell, fault, *args, status=0):
    scenario = ["--trace", "poisson:rate=3,duration=1m", "--lead-time", "1", "--series", "s.csv", "--json"]
    plugin = ["--estimator", warmcell.test_plugin("sim/rogue"), "--set", f"fault={fault}"]
    return warmcell("simulate", *scenario, *plugin, *args, status=status)


@pytest.mark.parametrize(("fault", "target"), [("nan", 3), ("fail", 3), ("negative", 2), ("billion", 5)])
def test_absurd_answer_is_held_to_the_bounds_counted_and_told(warmcell, fault, target):
    result = rogue(warmcell, fault, "--config", write_pool(warmcell, "min = 2; max = 5;"))
    assert json.loads(result.out)["estimator_errors"] > 10 and "failed or gave an absurd answer" in result.err
    assert {line.split(",")[4] for line in (warmcell.folder / "s.csv").read_text().splitlines()[2:]} == {str(target)}


def test_estimator_that_crashes_or_hangs_gets_a_message_and_one_that_prints_spoils_nothing(warmcell):
    assert "it crashed" in rogue(warmcell, "crash", status=1).err
    assert "did not answer within 500ms" in rogue(warmcell, "hang", "--patience", "0.5", status=1).err
    result = rogue(warmcell, "print")
    assert json.loads(result.out)["claims"] and "a word from the plugin" in result.err


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--lead-time", "soon"], "not a duration"),
        (["--lead-time", "9s..2s"], "ends before it starts"),
        (["--lead-time", "1,2"], "`warmcell compare` takes several"),
        (["--lead-time", "recorded"], "needs a manager's recording"),
        (["--hit-goal", "99"], "out of range"),
        (["--seed", "-1"], "out of range"),
        (["--warmup", "1h"], "leaves none to score"),
        (["--estimator", "mcp"], 'did you mean "mpc"'),
        (["--estimator", "gvisor"], "wrong kind"),
        (["--estimator", "external"], "needs --set command="),
        (["--estimator", "pid", "--set", "kpp=1"], 'has no option "kpp"; did you mean "kp"'),
        (["--estimator", "fixed", "--set", "size=-1"], "out of range"),
        (["--trace", "poisson:rate=5"], "needs a rate and a duration"),
        (["--trace", "poisson:rat=5,duration=1h"], 'did you mean "rate"'),
        (["--trace", "poisson:rate=1e6,duration=1h"], "limited to 50000000 claims"),
        (["--trace", "missing.csv"], "missing.csv: cannot open it"),
        (["--time-unit", "h"], "not one of s, ms, us and ns"),
        (["--pool", "a"], "picks nothing"),
        (["--series", "trace.txt"], "would be overwritten"),
        (["--series", "no/such/folder.csv"], "cannot write"),
    ],
)
def test_bad_usage_is_refused_with_its_cause(warmcell, args, words):
    trace = write_trace(warmcell, [0, 1, 2])
    result = warmcell("simulate", "--trace", trace, "--lead-time", "1", *args, status=2)
    assert words in result.err and not result.out


def test_formula_keeps_the_terms_after_a_spare_comma(warmcell):
    formula = "poisson:rate=1,duration=5m,burst_rate=9,burst=10s,every=1m"
    assert simulate(warmcell, formula.replace("5m,", "5m,,"), 1) == simulate(warmcell, formula, 1)


def test_yardstick_holds_where_an_empty_pool_would_wait_for_centuries(warmcell):
    config = write_pool(warmcell, "max = 100000; max_starting = 1;")
    result = simulate(warmcell, write_trace(warmcell, range(240000)), "24h", "--config", config, size=100000)
    assert_has(result, {"hits": 100001, "vs_fixed": 1})
