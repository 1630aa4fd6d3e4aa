"""A real manager: what it records, that the simulator predicts it, and that no estimator can harm it."""

import csv
import datetime
import time

import pytest

from support.harness import PROCESS, Manager, wait_for
from support.simulation import simulate


class RecordingManager(Manager):
    def start(self):
        text = self.config.read_text()
        if "record" not in text:
            self.config.write_text(text.replace("manager = {", 'manager = { record = "log/claims.csv";'))
        self.path = self.warmcell.folder / "log/claims.csv"
        super().start()

    def rows(self, count):
        def read():
            rows = list(csv.DictReader(self.path.read_text().splitlines())) if self.path.exists() else []
            return rows if len(rows) >= count else None

        return wait_for(read, f"{count} rows")


@pytest.fixture
def record(warmcell):
    managers = []

    def start(*pools):
        managers.append(RecordingManager(warmcell, *pools))
        return managers[-1]

    yield start
    for manager in managers:
        assert manager.stop() == 0, manager.log


def test_row_has_the_pool_the_wait_the_duration_and_the_lead_time(record, warmcell):
    manager = record(
        f'name = "warm"; min = 1; max = 1; {PROCESS}', f'name = "cold"; min = 0; max = 0; capacity = 1; {PROCESS}'
    )
    manager.wait_until(ready=1)
    before = datetime.datetime.now(datetime.UTC)
    manager.claim("--pool", "warm", "--ttl", "300ms")
    manager.rows(1)
    manager.claim("--pool", "cold", "--key", "a/b")
    warmcell("claim", "--pool", "cold", "--key", "a/b", status=1)  # refused, so no demand
    warmcell("claim", "--pool", "cold", "--wait", "200ms", status=1)
    assert manager.stop() == 0

    hit, gave_up, missed = manager.rows(3)
    assert before <= datetime.datetime.fromisoformat(hit["time"]) <= datetime.datetime.now(datetime.UTC)
    assert (hit["pool"], hit["outcome"], float(hit["wait"])) == ("warm", "expired", 0)
    assert float(hit["duration"]) >= 0.3 and float(hit["lead_time"]) > 0
    assert (gave_up["outcome"], gave_up["lead_time"]) == ("timed-out", "") and float(gave_up["wait"]) >= 0.2
    assert missed["outcome"] == "released" and float(missed["duration"]) >= 0.2
    assert missed["pool"] == "cold" and float(missed["wait"]) == pytest.approx(float(missed["lead_time"]))
    assert simulate(warmcell, manager.path, "recorded", "--pool", "cold")["claims"] == 2


def test_recording_goes_on_after_a_restart_half_a_row_and_a_rotation(record):
    manager = record(f"min = 1; max = 1; {PROCESS}")
    manager.claim().release()
    assert manager.stop() == 0
    with manager.path.open("a") as file:
        file.write("2026-01-01T00:0")
    manager.start()
    manager.claim().release()
    assert [row["outcome"] for row in manager.rows(2)] == ["released"] * 2 and "half a row" in manager.log
    manager.path.rename(manager.path.with_suffix(".1"))
    manager.claim().release()
    assert len(manager.rows(1)) == 1


@pytest.mark.parametrize(("cut", "added"), [(1, b""), (0, b"\0" * 9000)], ids=["no last line feed", "zeros"])
def test_recording_with_a_damaged_end_keeps_every_whole_row(record, warmcell, cut, added):
    manager = record(f"min = 1; max = 1; {PROCESS}")
    manager.claim().release()
    assert manager.stop() == 0
    whole = manager.path.read_bytes()
    manager.path.write_bytes(whole[: len(whole) - cut] + added)
    manager.start()
    assert manager.path.read_bytes() == whole
    manager.claim().release()
    manager.rows(2)
    assert simulate(warmcell, manager.path, "recorded")["claims"] == 2


def test_recording_that_cannot_be_written_fails_no_claim_and_its_gap_is_told(record):
    manager = record(f"min = 1; max = 1; {PROCESS}")
    manager.path.unlink()
    manager.path.mkdir()
    manager.claim().release()
    wait_for(lambda: "claims are not recorded" in manager.log, "the error")
    manager.path.rmdir()
    manager.claim().release()
    wait_for(lambda: "lacks 1 claims" in manager.log, "the count")


def test_file_that_is_no_recording_is_refused_and_left_alone(warmcell):
    config = warmcell.write_config(PROCESS)
    config.write_text(config.read_text().replace("manager = {", 'manager = { record = "notes.txt";'))
    (warmcell.folder / "notes.txt").write_text("mine\n")
    assert "is not a recording" in warmcell("serve", "--config", config, status=1).err
    assert (warmcell.folder / "notes.txt").read_text() == "mine\n"


@pytest.mark.plain_only
def test_simulation_of_a_recording_predicts_the_hit_rate(record, warmcell):
    manager = record(f'{PROCESS} max_starting = 2; estimator = {{ plugin = "fixed"; size = 3; }};')
    for burst in [1, 9, 2, 12, 3, 8, 1, 10, 2, 6]:
        manager.wait_until(ready=3, provisioning=0, leased=0, destroying=0)
        time.sleep(0.3)  # the trace's own gap, which outlasts even a slow start
        for client in [warmcell.start("claim", "--ttl", "100ms") for _ in range(burst)]:
            client.communicate()
    pool = manager.pool()
    rows = manager.rows(pool["claims"])
    assert sum(float(row["wait"]) == 0 for row in rows) == pool["hits"] < pool["claims"] == 54

    command = ["compare", "--trace", manager.path, "--lead-time", "recorded", "--config", manager.config]
    runs = warmcell.json(*command, "--estimators", "fixed", "--seed", "1..20")["runs"]
    predicted = sum(run["hit_rate"] for run in runs) / len(runs)
    print(f"real {pool['hits'] / pool['claims']:.3f}, simulated {predicted:.3f}")
    assert predicted == pytest.approx(pool["hits"] / pool["claims"], abs=0.15)


@pytest.mark.parametrize(("fault", "target"), [("hang", 3), ("nan", 3), ("negative", 1), ("billion", 4)])
def test_estimator_that_misbehaves_delays_no_claim_and_leaves_the_pool_in_bounds(serve, warmcell, fault, target):
    plugin = warmcell.test_plugin("sim/rogue")
    manager = serve(f'min = 1; max = 4; {PROCESS} estimator = {{ plugin = "{plugin}"; fault = "{fault}"; }};')
    manager.wait_until(ready=3)
    manager.claim()
    time.sleep(0.6)  # it asks to be called every 0.5 s, and a hang cannot be seen from outside
    for _ in range(3):
        wait_for(lambda: manager.pool()["ready"], "a warm sandbox")
        manager.claim("--wait", "0")
    assert manager.wait_until(target=target, ready=target, provisioning=0)["hits"] == 4
    assert manager.stop() == (fault == "hang")


@pytest.mark.parametrize("estimator", ["pid", "mpc"])
def test_estimator_sizes_a_real_pool(serve, estimator):
    manager = serve(f'min = 0; max = 4; {PROCESS} estimator = {{ plugin = "{estimator}"; }};')
    for _ in range(3):
        manager.claim()
    pool = wait_for(lambda: (pool := manager.pool())["ready"] and pool, "a warm sandbox")
    assert pool["estimator_numbers"]["claims_per_second"] > 0 and not pool["estimator_errors"]
