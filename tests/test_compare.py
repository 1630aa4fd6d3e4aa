"""`compare`, and its report in a real browser."""

import csv
import os
import shutil
import tempfile
from xml.etree import ElementTree

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from support.simulation import fixed_pool, poisson, simulate, write_trace

DRAWN = "poisson:rate=2,duration=5m"
BURSTS = "poisson:rate=0.2,duration=20m,burst_rate=8,burst=30s,every=4m"
HOSTILE = "<img src=x onerror=\"document.title='owned'\">&amp;'<!--<script>.csv"


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium and chromedriver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    flags = "headless disable-gpu disable-background-networking disable-component-update disable-dev-shm-usage"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with (
        tempfile.TemporaryDirectory(prefix="browser-", ignore_cleanup_errors=True) as scratch,  # it leaves files
        webdriver.Chrome(service=Service(driver, env=os.environ | {"TMPDIR": scratch}), options=options) as running,
    ):
        running.set_window_size(1000, 800)
        yield running


def open_report(warmcell, browser, *args):
    result = warmcell.json("compare", *args, "--report", "report.html")
    browser.get((warmcell.folder / "report.html").as_uri())
    assert browser.get_log("browser") == []  # a bad path or number would be there
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []
    return result


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def test_every_combination_is_played_as_simulate_plays_it(warmcell):
    trace = write_trace(warmcell, poisson(2, 200))
    runs = warmcell.json(
        *("compare", "--trace", trace, "--trace", DRAWN, "--lead-time", "1s,2s..3s", "--seed", "1..2"),
        *("--estimators", "fixed,pid", "--set", "size=4,8", "--set", "pid.kp=0.2", "--hit-goal", "0.9"),
    )["runs"]
    assert len(runs) == 24 and {run["label"] for run in runs} == {"fixed size=4", "fixed size=8", "pid kp=0.2"}
    for run in runs[::5]:
        options = ["--seed", str(run["seed"]), "--hit-goal", "0.9"]
        alone = simulate(
            warmcell, run["trace"], run["lead_time"], *options, estimator=run["estimator"], **run["options"]
        )
        assert alone.items() <= run.items()


def test_output_is_the_same_on_any_number_of_cores(warmcell):
    def run(jobs):
        files = ["--report", "r.html", "--series", "s.csv"]
        out = warmcell("compare", "--trace", DRAWN, "--lead-time", "5,9", *files, "--jobs", jobs).out
        return out, (warmcell.folder / "r.html").read_bytes(), (warmcell.folder / "s.csv").read_text()

    table, _, series = first = run("1")
    assert first == run("5") and "geometric mean" in table
    rows = list(csv.DictReader(series.splitlines()))
    assert {row["estimator"] for row in rows if row["estimator_forecast"]} == {"mpc"}


def test_fixed_with_no_size_gets_the_smallest_that_meets_the_goal(warmcell):
    times = poisson(2, 300)
    command = ["compare", "--trace", write_trace(warmcell, times), "--lead-time", "3", "--estimators", "fixed"]
    size = next(size for size in range(99) if fixed_pool(times, size, 3)["hits"] >= 0.95 * len(times))
    assert f"fixed size={size} (hindsight)" in warmcell(*command, "--hit-goal", "0.95").out


def test_long_run_shows_progress_on_stderr(warmcell):
    plugin = ["--estimators", warmcell.test_plugin("sim/rogue"), "--set", "fault=hang", "--patience", "2.6s"]
    result = warmcell("compare", "--trace", DRAWN, "--lead-time", "1", *plugin, status=1)
    assert "% played, 0 of 1 runs done" in result.err and not result.out


@pytest.mark.full
def test_report_shows_the_results_and_puts_each_mark_where_it_belongs(warmcell, browser):
    runs = open_report(warmcell, browser, "--trace", BURSTS, "--lead-time", "2s", "--warmup", "2m")["runs"]
    assert texts(browser, "#runs td:last-child") == [f"{run['vs_fixed']:.3f}" for run in runs]
    assert [svg.get_attribute("class") for svg in browser.find_elements(By.CSS_SELECTOR, "figure > svg")] == [
        "frontier",
        "timeline",
        "waits",
    ]
    # For each mark: where it is, and by how much the line of the fixed pools passes above it.
    marks = browser.execute_script("""
        const line = document.querySelector('.fixed-pools path');
        const points = Array.from({length: 2000}, (_, i) =>
            line.getPointAtLength(line.getTotalLength() * i / 1999).matrixTransform(line.getScreenCTM()));
        return [...document.querySelectorAll('.frontier .run')].map(mark => {
            const {e: x, f: y} = mark.getScreenCTM();
            return [x, y, y - points.reduce((a, b) => Math.abs(a.x - x) <= Math.abs(b.x - x) ? a : b).y];
        });""")
    order = range(len(runs))
    assert sorted(order, key=lambda i: marks[i][0]) == sorted(order, key=lambda i: runs[i]["hit_rate"])
    assert sorted(order, key=lambda i: -marks[i][1]) == sorted(order, key=lambda i: runs[i]["cost_seconds"])
    assert abs(marks[0][2]) < 3 and runs[3]["vs_fixed"] < 0.8 and marks[3][2] > 10


@pytest.mark.full
def test_each_figure_can_be_saved_alone_and_no_text_is_cut_off(warmcell, browser):
    open_report(warmcell, browser, "--trace", DRAWN, "--lead-time", "2,5", "--hit-goal", "0.9,0.999", "--seed", "1,2")
    files = browser.execute_async_script("""
        const links = [...document.querySelectorAll('figcaption a')];
        Promise.all(links.map(link => fetch(link.href).then(file => file.text()))).then(arguments[0]);""")
    assert [ElementTree.fromstring(file).tag for file in files] == ["{http://www.w3.org/2000/svg}svg"] * 10
    outside = browser.execute_script("""
        return [...document.querySelectorAll('figure text')].filter(text => {
            const [a, b] = [text, text.closest('figure > svg')].map(e => e.getBoundingClientRect());
            return a.left < b.left - 1 || a.right > b.right + 1 || a.top < b.top - 1 || a.bottom > b.bottom + 1;
        }).map(text => text.textContent);""")
    assert outside == []


@pytest.mark.full
def test_names_stay_text(warmcell, browser):
    trace = write_trace(warmcell, poisson(2, 60), HOSTILE)
    plugin = ["--estimators", warmcell.test_plugin("sim/rogue"), "--set", f"fault=</svg>{HOSTILE}"]
    open_report(warmcell, browser, "--trace", trace, "--trace", DRAWN, "--lead-time", "1", *plugin)
    assert browser.title != "owned" and texts(browser, "img, i") == [] and len(texts(browser, "script")) == 1
    assert f"{trace}, lead time 1s" in texts(browser, "h2")
    assert f"<i>rogue</i> fault=</svg>{HOSTILE}" in texts(browser, ".frontier text")


@pytest.mark.full
@pytest.mark.parametrize("times", [[0], [0, 0, 0], [0, 1e6]], ids=["one claim", "one instant", "far apart"])
def test_report_of_a_trace_with_next_to_nothing_still_draws(warmcell, browser, times):
    open_report(warmcell, browser, "--trace", write_trace(warmcell, times), "--lead-time", "1")
    page = (warmcell.folder / "report.html").read_text().lower()
    assert len(texts(browser, ".frontier .run")) == 4 and "nan" not in page and "inf" not in page
