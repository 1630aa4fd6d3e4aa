"""One suite for each policy, on each allocator: what rules open, and what stays closed."""

import itertools
import re

import pytest

from conftest import own_folder
from support.harness import wait_for
from support.world import (
    BACK_OFFICE,
    GOOD,
    GOOD6,
    HOST,
    HOST6,
    HOST_LAN,
    INTRANET,
    OTHER,
    OTHER6,
    RESOLVER,
    ROTATION,
    address_of,
    allowing,
    assert_reach,
    conversation,
    reach,
)

OPEN, REFUSED, NO_NAME = "open", "refused", "no name"
EVERYTHING = ["0.0.0.0/0:1-65535", "0.0.0.0/0:1-65535/udp", "[::/0]:1-65535", "*.test:1-65535"]


@pytest.fixture(scope="module")
def pool(world, build, policy, allocator):
    with own_folder(build) as cli:
        config = world.pool(policy, allocator, f'resolver = "{RESOLVER}"; grace = "1s";')
        with world.manager(cli, config) as running:
            yield running
            assert running.pool()["last_error"] is None
    assert world.remains() == []


@pytest.fixture
def claim(pool):
    claimed = []

    def take(*rules):
        claimed.append(pool.claim(*allowing(*rules)))
        return claimed[-1]

    yield take
    for sandbox in claimed:
        sandbox.release()


def allow(sandbox, *rules):
    sandbox.warmcell("allow", sandbox.id, *rules)


def denied(sandbox):
    entries = sandbox.warmcell.json("denied", sandbox.id)["denials"]
    return {(entry["host"], entry["protocol"], entry["port"]): entry for entry in entries}


@pytest.mark.every_combination
def test_warm_sandbox_with_one_name_clones_and_installs_and_reaches_nothing_else(pool, claim):
    before = pool.wait_until(ready=2)
    sandbox = claim("a.test")
    assert pool.pool()["hits"] == before["hits"] + 1
    script = """
        set -e; export GIT_SSL_CAINFO=/trust/ca.pem CURL_CA_BUNDLE=/trust/ca.pem PIP_CERT=/trust/ca.pem
        curl -sS4 https://a.test/; curl -sS6 https://a.test/
        git clone -q https://a.test/repo.git; cat repo/README
        curl -sS https://b.test/ || echo $?; curl -sS --resolve b.test:443:203.0.113.11 https://b.test/ || echo $?
    """
    assert sandbox.exec("--timeout=20s", "-c", script).out.split() == ["welcome", "welcome", "hello", "6", "7"]


@pytest.mark.plain_only
@pytest.mark.parametrize("allocator", ["process"], indirect=True)
@pytest.mark.parametrize("policy", ["nftables"], indirect=True)
def test_pip_installs_a_wheel_into_a_venv(claim):
    script = """
        set -e; python3 -m venv venv
        venv/bin/pip -q install --disable-pip-version-check --cert /trust/ca.pem -i https://a.test/simple tiny
        venv/bin/python -c 'import tiny; print(tiny.ANSWER)'
    """
    assert claim("a.test").sh(script) == "42\n"


def test_name_allows_no_look_alike_and_the_resolver_never_sees_one(world, claim):
    sandbox = claim("A.test.:7000")
    seen = len(world.resolver_log)
    closed = dict.fromkeys(["evil-a.test:7000", "a.test.evil.test:7000", "api.a.test:7000"], NO_NAME)
    assert_reach(sandbox, {"a.test:7000": OPEN, "a.test:7001": REFUSED, "a.test:7000/udp": REFUSED} | closed)
    assert set(re.findall(r"query\[\w+\] (\S+)", world.resolver_log[seen:])) == {"a.test"}
    assert {"a.test:7001", "a.test:7000/udp"} <= {entry["rule"] for entry in denied(sandbox).values()}

    allow(sandbox, "*.a.test:7000-7001", "evil-a.test:7000", "*.evil.test:7000/udp", "*.evil.test:7000")
    assert_reach(sandbox, dict.fromkeys([*closed, "deep.er.a.test:7001", "a.test.evil.test:7000/udp"], OPEN))
    assert_reach(sandbox, {"a.test:7000": NO_NAME, "api.a.test:7002": REFUSED})


def test_rules_by_address_open_their_ports_and_protocol_on_both_versions_of_ip(claim):
    sandbox = claim()
    wanted = [f"{GOOD}:7000", f"[{GOOD6}]:7001", f"{OTHER}:7002/udp", f"[{OTHER6}]:7000/udp", f"{BACK_OFFICE}:7002"]
    beside = [f"{GOOD}:7001", f"[{GOOD6}]:7002", f"[{OTHER6}]:7001", f"{OTHER}:7002", f"{INTRANET}:7002"]
    assert_reach(sandbox, dict.fromkeys([*wanted, f"{RESOLVER}:53"], REFUSED))
    rules = [f"{GOOD}:7000", f"[{GOOD6}]:7000-7001", "203.0.113.8/29:7001-7002/udp", "[2001:db8::/64]:7000/udp"]
    allow(sandbox, *rules, "10.30.0.0/16:7002", f"{RESOLVER}:53")
    fragmented = [f"{OTHER}:7002/big", f"[{OTHER6}]:7000/big"]
    assert_reach(
        sandbox, dict.fromkeys([*wanted, *fragmented, f"{RESOLVER}:53"], OPEN) | dict.fromkeys(beside, REFUSED)
    )
    allow(sandbox)
    assert_reach(sandbox, dict.fromkeys([wanted[0], wanted[1], wanted[4]], REFUSED))


def test_address_that_one_sandbox_looked_up_stays_closed_to_another(claim):
    first, second = claim("lasting.test:7000"), claim("lasting.test:7000")
    assert_reach(first, {"lasting.test:7000": OPEN})
    assert_reach(first, {f"{OTHER}:7000": OPEN})
    assert_reach(second, {f"{OTHER}:7000": REFUSED})
    assert_reach(second, {"lasting.test:7000": OPEN})


def test_cname_opens_only_the_rules_ports_and_closes_when_it_expires(world, claim):
    world.point("brief.test", ROTATION[0])
    sandbox = claim("alias.test:7000")
    expected = {"alias.test:7000": OPEN, "alias.test:7001": REFUSED, "brief.test:7000": NO_NAME}
    assert_reach(sandbox, expected)
    with conversation(sandbox, "alias.test", 7000) as say:
        target = f"{ROTATION[0]}:7000"
        wait_for(lambda: reach(sandbox, target) == {target: REFUSED}, "the answer to expire", 20)
        allow(sandbox, "alias.test:7000", "b.test")
        allow(sandbox, "alias.test:7000")  # withdraws another rule, and so looks at every connection
        assert say("still") == "still"


def test_rotating_addresses_work_at_once_and_open_connections_go_on(world, claim):
    sandbox = claim("brief.test:7000")
    with conversation(sandbox, "brief.test", 7000) as say:
        for address in itertools.islice(itertools.cycle(reversed(ROTATION)), 5):
            world.point("brief.test", address)
            script = "getent ahostsv4 brief.test | head -1; echo ok >/dev/tcp/brief.test/7000"
            assert sandbox.sh(script).split()[0] == address
            assert say(address) == address


@pytest.mark.parametrize(("host", "rule"), [("b.test", "b.test:7000"), (GOOD6, "[2001:db8::/64]:7000-7001")])
def test_withdrawing_a_rule_cuts_its_connections_and_no_other(claim, host, rule):
    sandbox = claim(rule, "api.a.test:7002")
    with conversation(sandbox, host, 7000) as doomed, conversation(sandbox, "api.a.test", 7002) as kept:
        allow(sandbox, "*.a.test:7002")
        assert doomed(None) == "cut"
        assert kept("still") == "still"


def test_name_that_resolves_to_a_private_address_opens_nothing(claim):
    sandbox = claim("*.test:7000")
    guarded = dict.fromkeys(["office.test:7000", "loopback.test:7000"], NO_NAME)
    assert_reach(sandbox, guarded | {"intranet.test:7000": OPEN, "mixed.test:7000": OPEN})
    assert sandbox.sh("getent ahosts link-local.test || echo $?") == "2\n"
    assert_reach(sandbox, {f"{BACK_OFFICE}:7000": REFUSED})
    assert denied(sandbox)["office.test", "dns", None]["reason"] == "private"


@pytest.mark.every_combination
def test_no_rule_reaches_the_host_or_another_sandbox(world, claim):
    sandbox, other = claim(*EVERYTHING), claim(*EVERYTHING)
    gateway = sandbox.sh("cat /etc/resolv.conf").split()[1]
    peer, peer6 = address_of(other), address_of(other, 6)
    other.sh("python3 -m http.server --bind :: 7443 >/dev/null 2>&1 &")
    wait_for(lambda: other.exec("-c", ": </dev/tcp/127.0.0.1/7443", status=None).returncode == 0, "its server")

    host = [f"{HOST}:7000", f"[{HOST6}]:7000", f"{HOST_LAN}:7000", f"{gateway}:7000", "the-host.test:7000"]
    closed = dict.fromkeys([*host, f"{HOST}:7000/udp", f"{gateway}:453", f"{peer}:7443"], REFUSED)
    assert_reach(sandbox, closed | {f"[{peer6}]:7443": REFUSED, f"{OTHER}:7000": OPEN, f"[{OTHER6}]:7000": OPEN})
    other.sh(f": </dev/tcp/{peer}/7443 && : </dev/tcp/{peer6}/7443")
    assert world.internet.reach(*host[:3]) == dict.fromkeys(host[:3], OPEN)
    assert world.host.reach(f"{peer}:7443") != {f"{peer}:7443": OPEN}
    keys = [(HOST, "tcp", 7000), (peer, "tcp", 7443), (peer6, "tcp", 7443)]
    assert {denied(sandbox)[key]["reason"] for key in keys} == {"forbidden"}


def test_denied_lists_names_and_addresses_with_counts_and_the_rule_to_add(claim):
    sandbox = claim("a.test")
    for _ in range(2):
        reach(sandbox, "b.test:443", f"{OTHER}:7000", f"[{OTHER6}]:7001/udp")
    found = {key: (entry["count"], entry["rule"]) for key, entry in denied(sandbox).items()}
    assert found == {
        ("b.test", "dns", None): (4, "b.test"),  # each look-up asks for A and for AAAA
        (OTHER, "tcp", 7000): (2, f"{OTHER}:7000"),
        (OTHER6, "udp", 7001): (2, f"[{OTHER6}]:7001/udp"),
    }
    assert re.search(rf"{OTHER}:7000 +tcp +2 +allow", sandbox.warmcell("denied", sandbox.id).out)
    allow(sandbox, *(rule for _, rule in found.values()))
    assert_reach(sandbox, dict.fromkeys(["b.test:443", f"{OTHER}:7000", f"[{OTHER6}]:7001/udp"], OPEN))
