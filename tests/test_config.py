"""`warmcell check`: what libconfig would misread, and settings that are wrong."""

import json
import os

import pytest

from support.harness import ROOT, with_own_mounts

POOL = b'pools = ( { name = "a"; allocator = { plugin = "process"; };\n%s\n} );\n'
GOOD = POOL % b"min = 3;"


def check(warmcell, content, **options):
    (warmcell.folder / "c.conf").write_bytes(content)
    return warmcell("check", "--config", "c.conf", "--json", **options)


def test_defaults_are_the_documented_ones(warmcell):
    [pool] = json.loads(check(warmcell, b'pools = ( { name = "a"; } );').out)["pools"]
    roots = ["/workspace", "/tmp", "/var/tmp", "/home/user"]
    assert pool.pop("max_starting") >= 8
    assert pool.pop("egress") == {"always": [], "permit": [], "private": []}
    assert pool == {
        **{"name": "a", "allocator": "gvisor", "estimator": "heuristic", "policy": None, "isolation": "user-kernel"},
        **{"min": 2, "max": 32, "capacity": None, "hit_goal": 0.99, "lease_seconds": 600},
        "sandbox": {
            "rootfs": "host",
            "memory_bytes": 512 << 20,
            "cpus": 1,
            "pids": 512,
            "disk_bytes": 1 << 30,
            "file_roots": roots,
        },
    }


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + GOOD,
        GOOD + b"# the end",
        GOOD + b"// the end",
        GOOD.replace(b"\n", b"\r\n"),
        GOOD.replace(b"} );", b"}, /* , */ );"),
        POOL % b'min = 3; sandbox = { env = [ "A=/* #", "B=\\"", ]; }; # "',
        POOL % b"min : 3.0",
    ],
)
def test_harmless_forms_read_the_same(warmcell, content):
    assert json.loads(check(warmcell, content).out)["pools"][0]["min"] == 3


def test_numbers_reach_a_plugin_as_they_were_written(serve):
    options = 'kp = 1; big = 5000000000; tags = [ "a", "b", ]; target = 0;'
    manager = serve(f'min = 0; allocator = {{ plugin = "process"; }}; estimator = {{ plugin = "puppet"; {options} }};')
    manager.wait_until(estimator_numbers={"kp": 1.0, "big": 5e9, "tags": 2})


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (GOOD + b"/* never closed\nx = 1;", 4, "comment is never closed"),
        (GOOD + b'"\nx = 1;', 4, "quote"),
        (GOOD + b"\0x = 1;", 4, "NUL"),
        (GOOD.decode().encode("utf-16"), 1, "UTF-16"),
        (GOOD.decode().encode("utf-16-be"), 1, "UTF-16"),
        (POOL % b"max = 4294967298;", 2, "4294967298 is out of range"),
        (POOL % b"max = 0x100000002;", 2, "out of range"),
        (POOL % b"max = 99999999999999999999;", 2, "too large"),
        (POOL % b'sandbox = { env = [ "A=1" "B=2" ]; };', 2, "comma is missing"),
        (POOL % b"max = 0755;", 2, "leading zero"),
        (b'@include "/"\n' + GOOD, 1, "@include"),
        (POOL % b"lease = 10m;", 2, 'quotes: "10m"'),
        (POOL % "lease = \u201c10m\u201d;".encode(), 2, "curly quote"),
        (POOL % b"min = 1; min = 2;", 2, "duplicate"),
        (POOL % b"sandbox = {", 1, "never closed"),
        (b"", 1, '"pools" must list'),
        (b"\npool = ();", 2, 'did you mean "pools"'),
        (b"pools = ( { min = 1; } );", 1, '"name" is required'),
        (b'pools = ( { name = "../x"; } );', 1, "a name is"),
        (GOOD.replace(b"} );", b'}, { name = "a"; } );'), 3, "earlier pool"),
        (POOL % b"max_startng = 1;", 2, 'pool "a": there is no setting "max_startng"; did you mean "max_starting"?'),
        (POOL % b'min = "2";', 2, "whole number"),
        (POOL % b"min = 1.5;", 2, "whole number"),
        (POOL % b"min = 5; max = 4;", 2, "min (5) is above max (4)"),
        (POOL % b"hit_goal = 99;", 2, "out of range"),
        (POOL % b'lease = "soon";', 2, "not a duration"),
        (POOL % b'sandbox = { memroy = "1G"; };', 2, 'did you mean "memory"'),
        (POOL % b"sandbox = { memory = 512; };", 2, "from 16M"),
        (POOL % b'sandbox = { rootfs = "/"; };', 2, 'use "host"'),
        (POOL % b'sandbox = { rootfs = "nowhere"; };', 2, "not a folder"),
        (POOL % b'sandbox = { rootfs = "host"; image = "x"; };', 2, "either an image or a rootfs"),
        (POOL % b'sandbox = { image = ""; };', 2, "must not be empty"),
        (POOL % b'sandbox = { workdir = "/a/../proc"; };', 2, "absolute path"),
        (POOL % b'sandbox = { mounts = [ "/usr:/a:ro" ]; };', 2, "always read-only"),
        (POOL % b'estimator = "fixed";', 2, "plugin = "),
        (POOL % b'estimator = { plugin = "huristic"; };', 2, 'did you mean "heuristic"'),
        (
            POOL % b'estimator = { plugin = "fixed"; sise = 1; };',
            2,
            'estimator "fixed" has no option "sise"; did you mean "size"?',
        ),
        (POOL % b'egress = { always = [ "example.com" ]; };', 2, "needs a policy"),
        (b'manager = { listen = "0.0.0.0:80"; };\n' + GOOD, 1, "tls"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_config_is_refused_with_its_line_and_cause(warmcell, content, line, words):
    error = check(warmcell, content, status=2).err
    assert error.startswith(f"warmcell: c.conf:{line}: ") and words in error, error


def test_what_is_no_config_file_is_refused_at_once(warmcell):
    os.mkfifo(warmcell.folder / "fifo")
    for path, words in [("fifo", "pools"), (".", "Is a directory"), ("none", "No such file"), ("/dev/zero", "1 MiB")]:
        assert words in warmcell("check", "--config", path, status=2).err
        assert words in warmcell("serve", "--config", path, status=2).err


def test_check_starts_and_makes_nothing(warmcell):
    warmcell("check", "--config", warmcell.write_config(""))
    assert not (warmcell.folder / "state").exists()


# Those that need containerd are in test_kata.py, and those that need a cluster in test_kubernetes.py.
SHIPPED = sorted(
    path for path in (ROOT / "conf").glob("*.conf") if not path.name.startswith(("kata", "kube", "cilium"))
)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_shipped_configs_run_a_command(warmcell, path):
    warmcell.prefix = with_own_mounts("echo 1 >/proc/sys/net/ipv4/ip_forward")
    warmcell("check", "--config", path)
    assert warmcell("run", "--config", path, "--", "echo", "hi").out == "hi\n"
