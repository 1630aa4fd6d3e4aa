"""What was released keeps working. Each guard is also shown to fail on a break, and to pass on an addition."""

import json
import re
import shutil
import subprocess

import pytest

import warmcell as sdk
from guards import abi, baselines
from guards import wire as contract
from guards.baselines import FOLDER
from support import wire
from support.harness import ROOT, wait_for
from support.simulation import assert_has, simulate


def edited(source, folder, old, new):
    """A copy of a folder of headers or .proto files, with one change in the file that is named."""
    text = source.read_text()
    assert re.search(old, text, re.S), f"{source} has changed; this case needs another place"
    copy = folder / source.parent.name
    shutil.copytree(source.parent, copy)
    (copy / source.name).write_text(re.sub(old, new, text, count=1, flags=re.S))
    return copy


def at_the_end_of(name, text):
    return rf"({name} \{{.*?\n)\}}", rf"\1{text}\n}}"


def assert_reported(report, words):
    assert words in report if words else report == "", report


@pytest.mark.plain_only
@pytest.mark.parametrize("name", baselines.BASELINES)
def test_interface_has_only_grown(build, name):
    assert_reported(baselines.breaks(name), None)


@pytest.mark.parametrize(
    ("header", "change", "words"),
    [
        ("host.h", at_the_end_of("struct warmcell_host", "void (*more)(struct warmcell_spawn *);"), None),
        ("allocator.h", at_the_end_of("struct warmcell_allocator", "int32_t (*more)(void *self);"), None),
        ("plugin.h", ("uint32_t reserved;", "uint32_t flags;"), None),
        ("host.h", ("WARMCELL_LOG_DEBUG = 3", r"\g<0>, WARMCELL_LOG_ALL = 4"), None),
        ("plugin.h", (r"ABI_MINOR \d+", "ABI_MINOR 99"), None),
        ("plugin.h", (r"ABI_MAJOR 1", "ABI_MAJOR 2"), "WARMCELL_ABI_MAJOR"),
        ("host.h", ("WARMCELL_LOG_DEBUG = 3", "WARMCELL_LOG_DEBUG = 4"), "WARMCELL_LOG_DEBUG"),
        ("host.h", (r"const char \*owner;", r"int64_t more; \g<0>"), "warmcell_host"),
        ("host.h", (r"\*owner;", "*renamed;"), "renamed"),
        ("host.h", ("int64_t delay", "int32_t delay"), "int32_t"),
        ("host.h", (r"int64_t (delay.*?\n)\};", r"double \1int64_t more; };"), "double"),
        ("plugin.h", at_the_end_of("struct warmcell_calls", "void (*more)(void);"), "warmcell_policy"),
        ("plugin.h", at_the_end_of("struct warmcell_message", "int32_t more;"), "warmcell_message"),
        ("policy.h", (r"uint64_t dropped;", ""), "dropped"),
        ("warmcell.h", at_the_end_of("struct warmcell_command", "uint64_t more;"), None),
        ("warmcell.h", at_the_end_of("struct warmcell_event", "uint64_t more;"), None),
        ("warmcell.h", at_the_end_of("struct warmcell_error", "uint64_t more;"), "warmcell_error"),
        ("warmcell.h", (r"WARMCELL_NO_WAIT \(-1\)", "WARMCELL_NO_WAIT (-2)"), "WARMCELL_NO_WAIT"),
    ],
)
def test_guard_of_headers_tells_a_break_from_an_addition(tmp_path, header, change, words):
    if header == "warmcell.h":
        name, headers = "library-header.abi", [edited(ROOT / "sdk/c" / header, tmp_path, *change) / header]
    else:
        name, headers = "plugin-headers.abi", sorted(edited(baselines.HEADERS / header, tmp_path, *change).glob("*.h"))
    assert_reported(baselines.breaks(name, abi.describe_headers(headers)), words)


@pytest.mark.plain_only
@pytest.mark.parametrize(
    ("code", "soname", "words"),
    [
        ("int warmcell_allow(warmcell_sandbox *s, const char *const *r, struct warmcell_error *e) {}", 1, None),
        ("int warmcell_allow(warmcell_sandbox *s, const char *const *r, struct warmcell_error *e) {}", 2, "SONAME"),
        ("int warmcell_allow(warmcell_sandbox *s, int r, struct warmcell_error *e) {}", 1, "parameter 2"),
        ("", 1, "Removed function"),
    ],
)
def test_guard_of_the_library_tells_a_break_from_an_addition(build, tmp_path, code, soname, words):
    """It links the library again, with one function replaced and one added."""
    original, library, source = tmp_path / "network.o", tmp_path / "libwarmcell.so", tmp_path / "more.c"
    objects = {path.name: path for path in (build / "sdk/c/libclient.a.p").glob("*.o")}
    subprocess.run(["objcopy", "--localize-symbol=warmcell_allow", objects.pop("network.c.o"), original], check=True)
    types = "typedef struct warmcell_sandbox warmcell_sandbox; struct warmcell_error;"
    source.write_text(f"{types} {code} void warmcell_more(void) {{}}")
    used = ("rpc_client", "rpc", "tls", "base")
    others = [original, *objects.values(), *(build / f"lib/{name}/lib{name}.a" for name in used)]
    argv = ["cc", "-g", "-shared", "-fPIC", f"-Wl,-soname,libwarmcell.so.{soname}", source, *others, "-o", library]
    subprocess.run(argv, check=True)
    assert_reported(baselines.breaks("library.abi", abi.describe_library(library, ROOT / "sdk/c/warmcell.h")), words)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (at_the_end_of("message ClaimRequest", "string more = 999;"), None),
        (at_the_end_of("service Manager", "rpc More(ClaimRequest) returns (ClaimRequest);"), None),
        ((r"(request_id = )\d+", r"\g<1>999"), "request_id"),
        ((r"bytes request_id =", "string request_id ="), "request_id"),
        ((r"bytes request_id =", "repeated bytes request_id ="), "request_id"),
        ((r"bytes request_id =", "bytes renamed ="), "request_id"),
        ((r"bytes request_id = \d+;", ""), "request_id"),
        ((r"bytes request_id = \d+;", r"oneof either { \g<0> }"), "request_id"),
        ((r"returns \(ClaimResponse", "returns (stream ClaimResponse"), "Manager/Claim"),
    ],
)
def test_guard_of_the_wire_tells_a_break_from_an_addition(tmp_path, change, words):
    edited(ROOT / "proto/warmcell/v1/manager.proto", tmp_path / "warmcell", *change)
    assert_reported(baselines.breaks("wire.txt", contract.describe(tmp_path)), words)


def test_freeze_stores_an_addition_and_refuses_a_break(tmp_path, monkeypatch):
    stored = shutil.copytree(FOLDER, tmp_path / "stored")
    monkeypatch.setattr(baselines, "FOLDER", stored)
    grown = edited(baselines.HEADERS / "host.h", tmp_path, *at_the_end_of("struct warmcell_host", "void *more;"))
    monkeypatch.setattr(baselines, "HEADERS", grown)
    plugin = (grown / "plugin.h").read_text()

    (grown / "plugin.h").write_text(re.sub(r"ABI_MINOR \d+", "ABI_MINOR 0", plugin))
    with pytest.raises(SystemExit, match="raise WARMCELL_ABI_MINOR"):
        baselines.freeze()
    (grown / "plugin.h").write_text(re.sub(r"ABI_MINOR \d+", "ABI_MINOR 99", plugin))
    baselines.freeze()
    assert "more" in (stored / "abi-1.99/warmcell/host.h").read_text()
    assert baselines.declarations(stored / "abi-1.0/warmcell") == baselines.declarations(FOLDER / "abi-1.0/warmcell")

    monkeypatch.setattr(baselines, "HEADERS", ROOT / "abi/warmcell")
    with pytest.raises(SystemExit, match="more"):
        baselines.freeze()


def test_plugins_of_abi_1_0_load_and_serve(warmcell, serve):
    old = {kind: warmcell.test_plugin(f"compat/old-{kind}") for kind in ("allocator", "estimator", "policy")}
    assert {warmcell.json("plugins", path)["plugins"][0]["abi"] for path in old.values()} == {"1.0"}
    manager = serve(
        f'min = 0; allocator = {{ plugin = "{old["allocator"]}"; }}; policy = {{ plugin = "{old["policy"]}"; }};'
        f'estimator = {{ plugin = "{old["estimator"]}"; spare = 1; }}; egress = {{ permit = [ "a.test:22" ]; }};'
    )
    manager.wait_until(ready=1)
    sandbox = manager.claim("--allow", "a.test:22")
    assert sandbox.sh("echo $((6 * 7)) $UID") == "42 1000\n"
    assert re.search(r"a\.test.*22", warmcell("denied", sandbox.id).out)
    manager.wait_until(target=2, ready=2, estimator_numbers={"claims": 1})
    sandbox.release()
    wait_for(lambda: manager.pool()["destroyed"] == 1, "the allocator and the policy to let it go")


@pytest.mark.plain_only
@pytest.mark.parametrize(
    ("change", "works"),
    [
        (at_the_end_of("struct warmcell_decision", "double more;"), True),
        (("double target;", r"double a; \g<0>"), False),
    ],
)
def test_old_plugin_fails_when_its_headers_and_the_core_disagree(warmcell, change, works):
    edited(FOLDER / "abi-1.0/warmcell/estimator.h", warmcell.folder, *change)
    plugin = warmcell.folder / "old.so"
    source = FOLDER / "plugins/estimator.c"
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{warmcell.folder}", source, "-o", plugin], check=True, umask=0o022)
    result = simulate(warmcell, "poisson:rate=1,duration=30s", "1ms", estimator=plugin, spare=3)
    assert (result["hit_rate"] == 1) == works


@pytest.fixture
def stored_handle(serve):
    """Its sandbox is long gone. A new one is claimed for its key, and takes the old one's place in the text."""
    text = (FOLDER / "handle-1.json").read_text()
    stored = json.loads(text)
    manager = serve('min = 0; max = 0; allocator = { plugin = "process"; };')
    with wire.plain(manager.socket) as channel:
        new = wire.call(channel, "Manager/Claim", **wire.claim_fields(client_certificate=stored["client_certificate"]))
    values = {"endpoint": new.endpoint, "manager": f"unix:{manager.socket}", "id": new.lease.id}
    for key, value in (
        values | {"sandbox_certificate": new.sandbox_certificate, "lease_token": new.lease_token}
    ).items():
        text = text.replace(json.dumps(stored[key]), json.dumps(value))
    yield text
    manager.warmcell("release", new.lease.id)


def test_handle_of_format_1_opens(stored_handle, connect):
    assert connect(stored_handle).run("echo $((6 * 7))").stdout == "42\n"
    assert connect(stored_handle.replace("{", '{"added":1,', 1)).run("true").exit_code == 0
    with pytest.raises(sdk.InvalidError, match="private_key"):
        connect(stored_handle.replace("private_key", "renamed")).run("true")


def test_recording_of_format_1_plays(warmcell):
    def play(text):
        (warmcell.folder / "claims.csv").write_text(text)
        return simulate(warmcell, "claims.csv", "recorded", "--pool", "default", size=1)

    text = (FOLDER / "recording-1.csv").read_text()
    # The third claim comes 30.650 ms after the second, whose refill takes a recorded lead time of over 65 ms.
    expected = {"claims": 4, "hits": 3, "scored_seconds": 4.016895}
    assert_has(play(text), expected)
    assert_has(play(text.replace("\n", ",added\n")), expected)
    with pytest.raises(AssertionError, match="lead"):
        play(text.replace("lead_time", "renamed"))
