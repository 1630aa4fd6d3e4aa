"""Rules in a config and in a claim, hosts that cannot carry a network, and `run --allow`."""

import os
import re
import signal
import subprocess

import pytest

from support.harness import processes_naming, wait_for
from support.world import GOOD, GOOD6, OTHER, allowing, assert_reach, conversation, python

OPEN, REFUSED, NO_NAME = "open", "refused", "no name"
ECHO = "exec 3<>/dev/tcp/{}/7000; echo hi >&3; head -1 <&3"


@pytest.fixture
def cli(world, warmcell):
    yield world.enter(warmcell)
    world.host.sh("nft flush ruleset; echo 1 >/proc/sys/net/ipv4/ip_forward")
    wait_for(lambda: world.remains() == [], "the host to be clean", 10)


def local_problems(cli):
    found = {policy["name"]: policy["problem"] for policy in cli.json("doctor")["policies"]}
    return [found["nftables"], found["ebpf"]]


def test_claim_gets_no_more_than_permit_and_allow_never_removes_always(world, cli):
    egress = 'always = [ "b.test:7000" ]; permit = [ "*.a.test:7000-7001" ];'
    with world.manager(cli, world.pool("nftables", egress=egress)) as manager:
        for rule in ("a.test:7000", "api.a.test:7002", "api.a.test", f"{GOOD}:7000", "*.test:7000"):
            refusal = cli("claim", "--allow", rule, status=1).err
            assert f'cannot allow "{rule}"' in refusal and "*.a.test:7000-7001" in refusal
        assert manager.pool()["claims"] == 0

        sandbox = manager.claim(*allowing("api.a.test:7001", "b.test:7000"))
        with conversation(sandbox, "b.test", 7000) as say:
            assert "cannot allow" in cli("allow", sandbox.id, "a.test:7000", status=1).err
            assert_reach(sandbox, {"api.a.test:7001": OPEN, "api.a.test:7000": REFUSED})
            assert cli.json("allow", sandbox.id, " API.a.test.:7000")["allow"] == ["api.a.test:7000"]
            assert cli.json("allow", sandbox.id)["allow"] == []
            assert_reach(sandbox, {"api.a.test:7000": NO_NAME, "b.test:7000": OPEN})
            assert say("still") == "still"
        sandbox.release()
        assert "has ended" in cli("denied", sandbox.id, status=1).err


def test_library_changes_rules_and_lists_denials(world, cli):
    with world.manager(cli, world.pool("nftables", size=1)):
        subprocess.run([cli.build / "tests/network_client"], env=cli.env, check=True, timeout=120)


@pytest.mark.plain_only
def test_python_replaces_rules(world, cli):
    program = f"""
with Sandbox.create(allow="a.test:7000") as sb:
    for rules in (None, ["b.test:7000"], []):
        if rules is not None:
            sb.allow(rules)
        print([sb.run({ECHO!r}.format(name)).stdout for name in ("a.test", "b.test")])
"""
    with world.manager(cli, world.pool("nftables", size=0)):
        assert python(cli, program).splitlines() == [str(said) for said in (["hi\n", ""], ["", "hi\n"], ["", ""])]


@pytest.mark.plain_only
def test_python_lists_denials(world, cli):
    program = f"""
with Sandbox.create() as sb:
    print(sb.denied())
    sb.run("getent ahostsv4 b.test.; : </dev/tcp/{OTHER}/7001")
    print(sorted((d.host, d.protocol, d.port, d.count, d.reason, d.rule) for d in sb.denied()))
"""
    expected = [(OTHER, "tcp", 7001, 1, "no-rule", f"{OTHER}:7001"), ("b.test", "dns", None, 1, "no-rule", "b.test")]
    with world.manager(cli, world.pool("nftables", size=0)):
        assert python(cli, program).splitlines() == ["[]", str(expected)]


@pytest.mark.plain_only
def test_python_starts_a_private_manager_for_its_rules(world, cli):
    program = f"""
with Sandbox.create(allow=["a.test:7000"]) as sb:
    print(sb.isolation, [sb.run({ECHO!r}.format(name)).stdout for name in ("a.test", "b.test", "{OTHER}")])
"""
    assert python(cli, program) == "user-kernel ['hi\\n', '', '']\n"
    assert world.remains() == []


def test_sandbox_without_ipv6_is_given_no_such_address(world, cli, policy):
    with world.manager(cli, world.pool(policy, options="ipv6 = false;", size=1)) as manager:
        sandbox = manager.claim(*allowing("a.test:7000", "[::/0]:7000"))
        assert_reach(sandbox, {"a.test:7000": OPEN, f"[{GOOD6}]:7000": "EHOSTUNREACH"})
        assert sandbox.sh("getent hosts a.test").split() == [GOOD, "a.test"]


def test_resolver_that_is_down_fails_the_look_up_and_not_the_gate(world, cli):
    with world.manager(cli, world.pool("nftables", options=f'resolver = "{OTHER}:5353";', size=1)) as manager:
        assert_reach(manager.claim(*allowing("a.test:7000")), {"a.test:7000": NO_NAME})
        assert manager.pool()["last_error"] is None


def test_most_rules_that_a_sandbox_may_have(world, cli, policy):
    rules = [f"10.{i // 250}.{i % 250}.0/24:{i + 1}-{i + 2}" for i in range(1022)] + ["*.test:7000-7001", OTHER]
    with world.manager(cli, world.pool(policy, size=1)) as manager:
        sandbox = manager.claim(*allowing(*rules))
        assert_reach(sandbox, {"a.test:7001": OPEN, f"{OTHER}:443": OPEN, f"{OTHER}:7002": REFUSED})
        assert "limit is 1024" in cli("allow", sandbox.id, *rules, "a.test", status=2).err


def test_policy_that_fails_to_change_the_rules_ends_the_lease(serve):
    policy = 'policy = { plugin = "witness"; fail_first = "apply"; spare = 1; }; egress = { permit = [ "a.test" ]; };'
    manager = serve(f'allocator = {{ plugin = "process"; }}; min = 0; max = 0; {policy}')
    sandbox = manager.claim()
    assert "could not be changed" in manager.warmcell("allow", sandbox.id, "a.test", status=1).err
    manager.wait_until(leased=0, destroyed=1)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('egress = { always = [ "a.test",\n"https://b.test/x" ]; };', r':4: .*bad rule "https://b.test/x".*"b.test"'),
        ('egress = { permit = [ "a.test:0" ]; };', 'egress.permit: bad rule "a.test:0"'),
        ('egress = { private = [ "a.test" ]; };', "not a range"),
        ('egress = { private = [ "10.0.0.0/8:80" ]; };', "not a range"),
        ("egress = { allways = []; };", 'did you mean "always"'),
        ('policy = { plugin = "ebpf"; resolver = "dns.test"; };', "resolver: .*not ADDRESS"),
        ('policy = { plugin = "ebpf"; subnet = "198.18.0.1/20"; };', "198.18.0.0/20"),
        ('policy = { plugin = "ebpf"; subnet = "fd00::/64"; };', "IPv4 range"),
        ('policy = { plugin = "ebpf"; ports = "9-1"; };', "FIRST-LAST"),
        ('policy = { plugin = "nftables"; subnet = "203.0.0.0/16"; };', "collides .* 203.0.113.0/24 on wan"),
        ('policy = { plugin = "ebpf"; subnet = "192.0.2.64/28"; };', "collides .* 192.0.2.0/24 on lan"),
    ],
)
def test_bad_setting_is_named(cli, setting, words):
    assert re.search(words, cli("check", "--config", cli.write_config(setting), status=2).err)


def test_subnet_of_another_pool_is_refused(world, cli):
    pools = [f'name = "{name}";' + world.pool("nftables", options='subnet = "198.18.0.0/24";') for name in "ab"]
    assert "another pool's subnet" in cli("serve", "--config", cli.write_config(*pools), status=1).err


def test_host_with_forwarding_off_is_refused_with_the_fix(world, cli, policy):
    world.host.sh("echo 0 >/proc/sys/net/ipv4/ip_forward")
    fix = "`sysctl -w net.ipv4.ip_forward=1`"
    assert fix in cli("serve", "--config", cli.write_config(world.pool(policy)), status=1).err


@pytest.mark.every_combination
def test_host_whose_firewall_drops_is_refused_with_a_fix_that_works(world, cli):
    chains = [
        f"add chain inet own {hook} {{ type filter hook {hook} priority 0; policy drop; }}"
        for hook in ("forward", "input")
    ]
    world.host.sh(f"nft 'add table inet own; {'; '.join(chains)}; add rule inet own input ct state established accept'")
    config = cli.write_config(world.pool("nftables"))
    fixes = re.findall("`(.*?)`", cli("serve", "--config", config, status=1).err)
    gate = [f"""nft insert rule inet own input iifname '"wcell*"' {kind} dport 453 accept""" for kind in ("udp", "tcp")]
    assert fixes[2:] == gate
    if cli.build.name == "build":
        assert all(fixes[0] in problem for problem in local_problems(cli))

    world.host.sh("; ".join(fixes))
    before = world.host.sh("nft list ruleset")
    for policy in ("nftables", "ebpf"):
        with world.manager(cli, world.pool(policy, size=1)) as manager:
            sandbox = manager.claim(*allowing("a.test:7000", "many.test"))
            assert_reach(sandbox, {"a.test:7000": OPEN, f"{OTHER}:7000": REFUSED})
            assert sandbox.sh("getent ahostsv4 many.test | grep -c STREAM") == "32\n", "that takes TCP"
        assert world.host.sh("nft list ruleset") == before


def test_firewall_that_iptables_made_gets_its_fix_in_those_words(world, cli):
    for hook in ("forward", "input"):
        chain = f"add chain filter {hook.upper()} {{ type filter hook {hook} priority 0; policy drop; }}"
        world.host.sh(f"nft 'add table filter; {chain}'")
    refusal = cli("run", "--allow", "a.test", "--", "true", status=125).err
    assert re.findall("`(.*?)`", refusal) == [
        "iptables -I FORWARD -i wcell+ -j ACCEPT",
        "iptables -I FORWARD -o wcell+ -j ACCEPT",
        "iptables -I INPUT -i wcell+ -p udp --dport 453 -j ACCEPT",
        "iptables -I INPUT -i wcell+ -p tcp --dport 453 -j ACCEPT",
    ]


@pytest.mark.plain_only
def test_doctor_finds_both_policies_working(cli):
    assert local_problems(cli) == [None, None]


def test_run_needs_no_config_and_says_what_was_denied_when_its_command_fails(world, cli):
    script = f"{ECHO.format('a.test')}; getent hosts b.test; : </dev/tcp/{OTHER}/7001; exit $0"
    failed = cli("run", "--allow", "a.test:7000", "--", "bash", "-c", script, "3", status=3)
    assert failed.out == "hi\n" and "denied b.test" in failed.err and f"allow {OTHER}:7001" in failed.err
    assert "denied" not in cli("run", "--allow", "a.test:7000", "--", "bash", "-c", script, "0").err
    assert world.remains() == []


@pytest.mark.plain_only
def test_run_without_root_says_what_it_needs_and_runs_nothing(ordinary):
    result = ordinary("run", "--allow", "a.test", "--", "echo", "ran", status=125)
    assert result.out == "" and "needs root" in result.err and "sudo" in result.err
    assert "cannot remove" not in result.err


@pytest.mark.plain_only
def test_check_needs_no_root_and_serve_does(ordinary, policy):
    config = ordinary.folder / "warmcell.conf"
    config.write_text(f'pools = ( {{ name = "a"; policy = {{ plugin = "{policy}"; subnet = "198.18.0.0/24"; }}; }} );')
    assert f"policy {policy}" in ordinary("check", "--config", config).out
    assert "needs root" in ordinary("serve", "--config", config, status=1).err


@pytest.mark.plain_only
def test_private_managers_do_not_collide_and_a_killed_one_is_swept_up(world, cli, policy):
    config = cli.write_config(world.pool(policy, options='subnet = "198.18.0.0/24";'))
    argv = ["run", "--config", config, "--allow", "a.test:7000", "-c"]
    with cli.start(*argv, ECHO.format("a.test") + "; sleep 300") as first:
        assert first.stdout.readline() == b"hi\n"
        assert cli(*argv, ECHO.format("a.test")).out == "hi\n"
        victims = processes_naming(str(config))
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in victims:
                os.kill(pid, number)
    assert world.remains() != []
    cli("run", "--", "true")
    assert world.remains() == [] and not list(cli.folder.glob("warmcell-private-*"))
