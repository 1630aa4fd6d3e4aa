"""What an operator sees: metrics, health routes, logs, the audit log and `status --watch`."""

import http.client
import json
import re
import signal
import socket
import subprocess

import pytest

from support import wire
from support.harness import PROCESS, ROOT, free_port, wait_for
from support.images import fetched
from support.world import GOOD, allowing, assert_reach

FORGERY = 'x"} 1 \\ {"event":"end'


def get(port, path, method="GET"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request(method, path)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


def samples(text):
    pairs = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name.removeprefix("warmcell_"): float(value) for name, value in pairs}


def events_of(warmcell, name="audit.log"):
    return [json.loads(line) for line in (warmcell.folder / name).read_text().splitlines()]


def test_metrics_count_what_happened_and_satisfy_promtool(serve, warmcell):
    port = free_port()
    pools = (
        f'{PROCESS} estimator = {{ plugin = "pid"; }};',
        'name = "broken"; allocator = { plugin = "faulty"; create = "refuse"; };',
    )
    manager = serve(*pools, settings=f'metrics = "127.0.0.1:{port}";')
    manager.wait_until(ready=2)
    kept, released = manager.claim("--key", f"agent/{FORGERY}"), manager.claim()
    released.release()
    warmcell("claim", "--key", f"agent/{FORGERY}", status=1)
    warmcell("claim", "--pool", "broken", "--wait", "50ms", status=1)
    warmcell("reload")

    status, text = get(port, "/metrics")
    checked = subprocess.run([fetched("promtool"), "check", "metrics"], input=text, text=True, capture_output=True)
    assert (status, checked.returncode, checked.stderr) == (200, 0, "")
    assert "agent" not in text and kept.id not in text
    found = samples(text)
    expected = {
        'pool_info{pool="default",allocator="process",estimator="pid",policy="",isolation="shared-kernel"}': 1,
        'sandboxes{pool="default",state="leased"}': 1,
        'claims_total{pool="default"}': 2,
        'claim_hits_total{pool="default"}': 2,
        'claim_duration_seconds_count{pool="default"}': 2,
        'claim_duration_seconds_bucket{pool="default",le="0"}': 0,
        'claim_wait_seconds_bucket{pool="default",le="0"}': 2,
        'claims_refused_total{pool="default",reason="key-in-use"}': 1,
        'claims_refused_total{pool="broken",reason="timed-out"}': 1,
        'leases_ended_total{pool="default",reason="released"}': 1,
        'start_failures_total{pool="default"}': 0,
        "reloads_total": 1,
    }
    assert {name: found[name] for name in expected} == expected
    assert found['start_failures_total{pool="broken"}'] > 0
    numbers = manager.pool()["estimator_numbers"]
    assert numbers and all(f'estimator_number{{pool="default",name="{name}"}}' in found for name in numbers)
    documented = (ROOT / "docs/operations.md").read_text()
    assert not [name for name in re.findall(r"^# TYPE (?:warmcell_)?(\w+)", text, re.M) if name not in documented]


def test_denials_are_counted(world, warmcell, policy):
    with world.manager(warmcell, world.pool(policy, size=1), settings='metrics = "127.0.0.1:9464";') as manager:

        def denials():
            text = world.host.sh("curl -s --noproxy '*' 127.0.0.1:9464/metrics")
            return samples(text)['network_denials_total{pool="default"}']

        sandbox = manager.claim(*allowing("a.test:7000"))
        assert_reach(sandbox, {"a.test:7000": "open"})
        assert denials() == 0
        assert_reach(sandbox, {f"{GOOD}:7001": "refused", "b.test:7000": "no name"})
        wait_for(lambda: denials() >= 2, "the denials")


def test_readiness_follows_shut_pools_and_drains_and_health_does_not(serve, warmcell):
    port, later = free_port(), free_port()
    shut = f'{PROCESS} policy = {{ plugin = "witness"; fail_first = "reconcile"; how = "hung"; }};'
    manager = serve(shut, settings=f'metrics = "127.0.0.1:{port}";')
    assert get(port, "/healthz") == (200, "ok\n")
    assert get(port, "/readyz") == (503, 'pool "default" is shut; `warmcell status` says why\n')
    manager.reload(PROCESS)
    wait_for(lambda: get(port, "/readyz") == (200, "ok\n"), "the pool to open")
    warmcell("drain")
    assert (get(port, "/readyz"), get(port, "/healthz")) == ((503, "draining\n"), (200, "ok\n"))
    assert [get(port, "/")[0], get(port, "/metrics", "POST")[0], get(port, "/healthz", "HEAD")[0]] == [404, 405, 200]

    manager.configure(PROCESS, settings=f'metrics = "127.0.0.1:{later}";')
    with socket.create_server(("127.0.0.1", later)):
        assert "cannot listen on" in warmcell("reload", status=2).err and get(port, "/healthz")[0] == 200
    warmcell("reload")
    assert get(later, "/healthz")[0] == 200
    with pytest.raises(ConnectionRefusedError):
        get(port, "/healthz")


def test_audit_log_says_who_claimed_what_and_why_each_sandbox_ended(serve, warmcell):
    egress = 'egress = { always = [ "mirror.test" ]; permit = [ "*.test" ]; };'
    manager = serve(f'{PROCESS} policy = {{ plugin = "witness"; }}; {egress}', settings='audit = "audit.log";')
    released = manager.claim("--key", "agent/1", "--allow", "A.test")
    warmcell("allow", released.id, "b.test:443")
    released.release()
    replaced, died = manager.claim("--key", "agent/2"), manager.claim()
    expired = manager.claim("--key", "agent/2", "--replace", "--ttl", "1s")
    manager.kill_sandbox(died.id)
    warmcell("claim", "--allow", "example.org", status=1)
    manager.wait_until(leased=0)

    events = events_of(warmcell)
    claim, allow, end = (event for event in events if event.get("id") == released.id)
    same = {"pool": "default", "owner": "uid:0", "key": {"agent": "agent", "id": "1"}}
    assert all(same.items() <= event.items() and event["time"].endswith("Z") for event in (claim, allow, end))
    assert (claim["event"], claim["allow"], claim["always"]) == ("claim", ["a.test"], ["mirror.test"])
    assert (allow["event"], allow["allow"], allow["by"], end["by"]) == ("allow", ["b.test:443"], "uid:0", "uid:0")
    reasons = {event["id"]: event["reason"] for event in events if event["event"] == "end"}
    assert reasons == {released.id: "released", replaced.id: "replaced", died.id: "died", expired.id: "expired"}
    [refusal] = (event for event in events if event["event"] == "refuse")
    assert (refusal["reason"], refusal["allow"]) == ("not-permitted", ["example.org"])
    assert released.handle["lease_token"] not in json.dumps(events)

    (warmcell.folder / "audit.log").rename(warmcell.folder / "rotated.log")
    after = manager.claim()
    assert [event["id"] for event in events_of(warmcell)] == [after.id]
    assert events_of(warmcell, "rotated.log") == events


@pytest.mark.parametrize("form", ["text", "json"])
def test_text_of_a_client_forges_no_line(serve, warmcell, form):
    manager = serve(PROCESS, settings=f'audit = "audit.log"; log_format = "{form}";')
    evil = '\nforged {"event":"end"}\r\x1b[2J\u2028\u0085'
    key = wire.message("SandboxKey", agent="agent", id=FORGERY)
    with wire.plain(manager.socket) as channel:
        for fields in ({"pool": evil}, {"allow": [evil]}, {"key": wire.message("SandboxKey", agent=evil, id="1")}):
            assert wire.code_of(wire.call, channel, "Manager/Claim", **wire.claim_fields(**fields)) != "OK"
        assert wire.code_of(wire.call, channel, "Manager/Release", id=evil) == "NOT_FOUND"
        wire.call(channel, "Manager/Claim", **wire.claim_fields(key=key, ttl_us=1_000_000))
    wait_for(lambda: "its lease expired" in manager.log, "the lease to end")

    events = events_of(warmcell)
    assert [event["event"] for event in events] == ["refuse", "claim", "end"]
    assert "forged" in events[0]["message"] and events[0]["message"].isprintable()
    assert events[1]["key"]["id"] == FORGERY
    for line in manager.log.splitlines():
        if form == "json":
            assert list(json.loads(line)) == ["time", "level", "message"]
        else:
            assert re.fullmatch(r"\d{4}-\S+Z (info|warning): .*", line) and line.isprintable()


def test_audit_log_that_cannot_be_written_is_counted_and_stops_no_claim(serve):
    port = free_port()
    manager = serve(PROCESS, settings=f'audit = "/dev/full"; metrics = "127.0.0.1:{port}";')
    manager.claim().release()
    assert samples(get(port, "/metrics")[1])["audit_failures_total"] == 2
    assert manager.log.count("events are lost") == 1


def test_status_watch_goes_on_through_a_restart_until_nobody_reads(serve, warmcell):
    manager = serve(PROCESS)
    with warmcell.start("status", "--watch", "--json") as watch:
        frames = (json.loads(line)["pools"][0] for line in watch.stdout)
        assert next(frames)["leased"] == 0
        manager.terminate()
        assert b"cannot reach" in watch.stderr.readline()
        manager.start()
        manager.claim()
        assert any(frame["leased"] == 1 for frame in frames)
        watch.stdout.close()
        assert watch.wait(timeout=30) in (0, -signal.SIGPIPE)


def test_service_manager_hears_of_the_start_a_reload_and_the_stop(serve, warmcell):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as service:
        service.bind(warmcell.env.setdefault("NOTIFY_SOCKET", str(warmcell.folder / "notify")))
        service.settimeout(30)
        manager = serve(PROCESS)
        warmcell("reload")
        manager.terminate()
        heard = [service.recv(99).split()[0] for _ in range(4)]
    assert heard == [b"READY=1", b"RELOADING=1", b"READY=1", b"STOPPING=1"]
