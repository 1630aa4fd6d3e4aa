"""Each error has a reason, which is the same in every client."""

import contextlib
import json
import re
import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

import warmcell as sdk
from support import wire
from support.cutter import Cutter
from support.harness import ORDINARY_UID, as_user, wait_for, with_own_mounts
from support.processes import status_of

ROOT = Path(__file__).parents[1]
POOL = "min = 1; max = 2;"


def reason_of(function, *args, **options):
    with pytest.raises(sdk.Error) as raised:
        function(*args, **options)
    return raised.value.reason


def refusal(manager, request):
    """The code and the reason with which a claim of these bytes fails."""
    with wire.plain(manager.socket) as channel, pytest.raises(grpc.RpcError) as raised:
        channel.unary_unary("/warmcell.v1.Manager/Claim")(request, timeout=60)
    details = wire.message("StatusDetails").FromString(
        dict(raised.value.trailing_metadata())["grpc-status-details-bin"]
    )
    [detail] = details.details
    assert (details.code, details.message) == (raised.value.code().value[0], raised.value.details())
    assert (detail.type_url, detail.value.domain) == ("type.googleapis.com/google.rpc.ErrorInfo", "warmcell")
    return raised.value.code().name, detail.value.reason


def test_refused_claims_have_reasons(serve, warmcell):
    manager = serve("min = 0; max = 1; capacity = 1;")

    def claim(**options):
        return sdk.Sandbox.create(manager=manager.socket, **options)

    with claim(key=("t", "s")):
        assert reason_of(claim, key=("t", "s")) == "key-in-use"
        assert reason_of(claim, pool="other") == "no-such-pool"
        assert reason_of(claim, wait=0.1) == "timed-out"
        assert reason_of(claim, allow=["example.com"]) == "not-permitted"
        warmcell("drain", "--timeout", "10ms", status=1)
        assert reason_of(claim) == "draining"
    assert reason_of(sdk.Sandbox.create, manager=warmcell.folder / "none") == "no-manager"


def test_failed_calls_have_the_same_reasons_in_both_clients(serve, connect):
    sandbox = serve(POOL).claim()
    client = connect(sandbox.handle_path.read_text())
    assert reason_of(client.attach, 999) == "not-found"
    assert reason_of(client.run, "true", cwd="/nowhere") == "bad-directory"
    process = client.start("cat")
    process.send(b"", close=True)
    assert reason_of(process.send, b"late") == "stdin-closed"
    sandbox.release()
    assert reason_of(client.run, "true") == "released"


def test_call_that_is_cut_is_unreachable_and_the_next_one_works(serve, warmcell, connect):
    sandbox = serve(POOL).claim()
    with contextlib.closing(Cutter(warmcell.folder / "relay", sandbox.handle["endpoint"])) as relay:
        client = connect(json.dumps(sandbox.handle | {"endpoint": relay.address}))
        with ThreadPoolExecutor() as threads:
            call = threads.submit(client.run, "echo kept >file; sleep 100")
            wait_for(lambda: sandbox.count("sleep"), "the command to run")
            relay.cut()
        assert (type(call.exception()), call.exception().reason) == (sdk.UnreachableError, "unreachable")
        assert client.run("cat file").stdout == "kept\n"


@pytest.mark.parametrize("unknown", [b"\xf8\x07\x01", b"\xfa\x07\x01x"])
def test_claim_with_an_unknown_field_is_refused(serve, unknown):
    manager = serve(POOL)
    request = wire.message("ClaimRequest", **wire.claim_fields()).SerializeToString()
    assert refusal(manager, request + unknown) == ("UNIMPLEMENTED", "unsupported")
    assert not manager.leases()


@pytest.mark.plain_only
def test_huge_request_is_refused_before_it_is_read(serve):
    manager = serve(POOL)
    manager.wait_until(ready=1)

    def peak_kib():
        return int(status_of(manager.process.pid)["VmHWM"].split()[0])

    before = peak_kib()
    assert refusal(manager, bytes(400_000_000)) == ("RESOURCE_EXHAUSTED", "limit")
    assert peak_kib() - before < 10_000


@pytest.mark.parametrize("client", ["c", "python"])
def test_user_who_may_not_use_the_system_manager_gets_no_private_one(ordinary, client):
    with socket.create_server(str(ordinary.folder / "manager.sock"), family=socket.AF_UNIX):
        (ordinary.folder / "manager.sock").chmod(0o660)
        place = f"mkdir /run/warmcell; ln -s {ordinary.folder}/manager.sock /run/warmcell"
        ordinary.prefix = with_own_mounts(place) + as_user(ORDINARY_UID)
        arguments = ["run", "--", "true"]
        if client == "python":
            shutil.copytree(Path(sdk.__file__).parent, ordinary.folder / "warmcell")
            ordinary.program, arguments = sys.executable, ["-Bc", "import warmcell; warmcell.Sandbox.create()"]
        failed = ordinary(*arguments, status=None)
    assert failed.returncode != 0 and 'join the group "warmcell"' in failed.err


def test_manual_lists_each_reason():
    sources = "".join(path.read_text() for part in ("lib", "programs", "sdk/c") for path in (ROOT / part).rglob("*.c"))
    patterns = (
        r'rpc_call_refuse\([^";]*?RPC_\w+,\s*"([a-z-]+)"',
        r'\[(?:REFUSAL|RPC|WARMCELL_ERROR)_\w+\] = \{?"([a-z-]+)"',
    )
    reasons = {reason for pattern in patterns for reason in re.findall(pattern, sources)}
    assert len(reasons) > 25
    assert reasons <= set(re.findall("`([a-z-]+)`", (ROOT / "docs/errors.md").read_text()))
