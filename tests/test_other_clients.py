"""Clients and libraries that are not ours. `tools/test --full` fetches them into build/."""

import base64
import json
import os
import subprocess

import pytest

from support import wire
from support.harness import ROOT, wait_for, with_own_mounts

pytestmark = [pytest.mark.full, pytest.mark.plain_only]


def fetched(path, source):
    if not (ROOT / "build" / path).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"build/{path} is missing; it takes {source}")
    return ROOT / "build" / path


@pytest.mark.local_only
def test_grpcurl_claims_and_works_from_the_proto_files(manager, tmp_path):
    program = fetched("peers/bin/grpcurl", "micromamba")

    def grpcurl(target, method, request, *options):
        proto = ["-import-path", ROOT / "proto", "-proto", f"warmcell/v1/{method.split('/')[0].lower()}.proto"]
        request = json.dumps(request, default=lambda data: base64.b64encode(data).decode())
        argv = [program, *options, *proto, "-d", request, target.replace("unix:", "unix://"), f"warmcell.v1.{method}"]
        output = subprocess.run(argv, env={}, stdout=subprocess.PIPE, check=True, timeout=60).stdout
        return json.loads(b"[" + output.replace(b"}\n{", b"},{") + b"]")

    key, certificate = wire.identity()
    control = f"unix:{manager.socket}"
    [claimed] = grpcurl(control, "Manager/Claim", wire.claim_fields(client_certificate=certificate), "-plaintext")
    tls = ["-servername", wire.SERVER_NAME]
    for flag, pem in (("key", key), ("cert", certificate), ("cacert", claimed["sandboxCertificate"])):
        (tmp_path / flag).write_text(pem)
        tls += [f"-{flag}", tmp_path / flag]

    def guest(method, **request):
        return grpcurl(claimed["endpoint"], f"Guest/{method}", request, *tls)

    assert guest("WriteFiles", files=[{"path": b"a", "content": b"6 * 7"}]) == [{"results": [{}]}]
    started, output, ending = guest("Exec", start={"script": b"echo $(($(cat a))) | tee b; exit 3"})
    assert (started, base64.b64decode(output["stdout"]), ending) == (
        {"started": {"order": "1"}},
        b"42\n",
        {"exit": {"code": 3}},
    )
    assert [step["step"] for step in guest("GetReadFilesPlan", paths=[b"b"])] == ["STEP_BATCH"]
    assert guest("ReadFiles", paths=[b"b"]) == [{"results": [{"content": output["stdout"]}]}]
    grpcurl(
        control, "Manager/Release", {"id": claimed["lease"]["id"], "leaseToken": claimed["leaseToken"]}, "-plaintext"
    )
    assert manager.warmcell.json("list")["leases"] == []


def test_official_mcp_sdk_uses_every_tool(warmcell):
    folder = fetched("npm/node_modules/@modelcontextprotocol/sdk", "npm").parents[2]
    argv = [*with_own_mounts(), (folder / "node").resolve(), ROOT / "tests/mcp_client.mjs", folder, warmcell.program]
    got = json.loads(subprocess.run(argv, env=warmcell.env, stdout=subprocess.PIPE, check=True, timeout=120).stdout)
    assert len(got["tools"]) == 7
    assert [result["isError"] for result in got["results"]] == [False] * 7 + [True]
    assert [result["content"][0]["text"] for result in got["results"][2:7]] == [
        *("42\n[exit code 0]", "print(6 * 7)\n", "a.py (13 bytes)\n", "a.py (13 bytes)\n", "a.py:1:print(6 * 7)\n")
    ]
    wait_for(lambda: not list(warmcell.folder.glob("warmcell-*")), "its private manager to go")


@pytest.mark.timeout(660)
def test_python_package_passes_on_the_current_grpcio_and_protobuf(build):
    files = ["tests/test_client_commands.py", "tests/test_client_files.py", "tests/test_python.py"]
    argv = [fetched("peers/bin/python", "micromamba"), "-B", "-m", "pytest", "-q", "-x", *files]
    chosen = "plain and python and not gvisor and not example"
    result = subprocess.run([*argv, "-k", chosen], cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0 and result.stdout.endswith(" passed, 0 failed, 0 skipped\n"), result.stdout[-5000:]
