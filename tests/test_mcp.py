"""`warmcell mcp`, line by line."""

import json
import os
import signal
import subprocess

import pytest

from support.harness import wait_for


class Connection:
    def __init__(self, warmcell, *args):
        self.process = warmcell.start("mcp", *args, stdin=subprocess.PIPE, bufsize=0)
        self.last_id = 0

    def send(self, method, params=None, is_request=True):
        self.last_id += 1
        message = {"jsonrpc": "2.0", "method": method, "params": params} | ({"id": self.last_id} if is_request else {})
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        return self.last_id

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def begin(self, tool, **arguments):
        return self.send("tools/call", {"name": tool, "arguments": arguments})

    def call(self, tool, fails=False, **arguments):
        asked = self.begin(tool, **arguments)
        response = self.receive()
        assert (response["id"], response["result"]["isError"]) == (asked, fails), response
        return response["result"]["content"][0]["text"]


@pytest.fixture
def mcp(manager, tmp_path):
    (tmp_path / "given").write_text("copied\n")
    connection = Connection(manager.warmcell, "--env", "A=b", "--copy", tmp_path / "given")
    with connection.process:
        yield connection
    wait_for(lambda: not list(manager.leases()), "the release")


@pytest.mark.parametrize("ending", ["end of stdin", "SIGTERM"])
def test_it_claims_on_first_use_and_releases_on_exit(manager, mcp, ending):
    mcp.send("initialize", {"protocolVersion": "2025-03-26"})
    assert mcp.receive()["result"]["protocolVersion"] == "2025-03-26"
    mcp.send("notifications/initialized", is_request=False)
    mcp.send("tools/list")
    assert "allow" not in json.dumps([tool["inputSchema"] for tool in mcp.receive()["result"]["tools"]])
    assert 'no argument "allow"' in mcp.call("run_command", fails=True, command="true", allow=["example.com"])
    assert list(manager.leases()) == []
    assert mcp.call("run_command", command="cat given; echo $A >&2; cd /tmp; exit 3") == "copied\nb\n[exit code 3]"
    assert mcp.call("run_command", command="pwd").startswith("/tmp\n") and len(list(manager.leases())) == 1
    mcp.process.stdin.close() if ending == "end of stdin" else mcp.process.terminate()
    assert mcp.process.wait(timeout=60) in (0, 128 + signal.SIGTERM) and list(manager.leases()) == []


def test_long_results_keep_head_and_tail_and_say_what_was_cut(mcp):
    output = mcp.call("run_command", command=r"seq 200000 | tee n; printf '\xff\0'")
    assert len(output) < 31_000 and output.startswith("1\n2\n") and "1258897 bytes cut" in output
    assert output.endswith("200000\n\ufffd\0\n[exit code 0]")
    lines = mcp.call("read_file", path="n").splitlines()
    cut = next(index for index, line in enumerate(lines) if "cut" in line)
    assert f"lines {int(lines[cut - 1]) + 1} to {int(lines[cut + 1]) - 1};" in lines[cut] and lines[-1] == "200000"
    assert mcp.call("read_file", path="n", offset=7, limit=2) == "7\n8\n[the file goes on at line 9]"
    found = mcp.call("grep", pattern="1", path="n")
    assert len(found) < 31_000 and "bytes cut" in found and found.endswith("limit of 10000 results]")
    assert "timed out after 1 s" in mcp.call("run_command", command="sleep 300", timeout_seconds=1)


def test_files_are_written_edited_and_searched(mcp):
    mcp.call("write_file", path="src/a.py", content="aaa\nx = 1\nx = 1\n")
    edit = {"path": "src/a.py", "new_string": "x = 2"}
    assert "2 times" in mcp.call("edit_file", fails=True, old_string="x = 1", **edit)
    assert "2 times" in mcp.call("edit_file", fails=True, old_string="aa", **edit)
    assert "not in" in mcp.call("edit_file", fails=True, old_string="y", **edit)
    assert "2 places" in mcp.call("edit_file", old_string="x = 1", replace_all=True, **edit)
    assert mcp.call("read_file", path="src/a.py") == "aaa\nx = 2\nx = 2\n"
    assert mcp.call("list_files") == "given (7 bytes)\nsrc/\n"
    assert mcp.call("find_files", pattern="*.py") == "src/a.py (16 bytes)\n"
    assert mcp.call("grep", pattern="A+", ignore_case=True) == "src/a.py:1:aaa\n"
    assert "outside the file roots" in mcp.call("read_file", fails=True, path="/etc/passwd")
    mcp.call("write_file", path="half", content="\ud83d \U0001f600 \\ud83d")
    assert mcp.call("read_file", path="half") == "\ufffd \U0001f600 \\ud83d"
    mcp.call("write_file", path="binary", content="a\0b")
    assert "binary file of 3 bytes" in mcp.call("read_file", fails=True, path="binary")


def test_running_command_delays_no_call_and_can_be_cancelled(mcp):
    slow = mcp.begin("run_command", command="sleep 300")
    mcp.begin("write_file", path="f", content="sent before")
    read = mcp.begin("read_file", path="f")
    responses = {response["id"]: response for response in (mcp.receive(), mcp.receive())}
    assert responses[read]["result"]["content"][0]["text"] == "sent before"
    wait_for(lambda: mcp.call("run_command", command="pgrep -c -x sleep").startswith("1"), "it to start")
    mcp.send("notifications/cancelled", {"requestId": slow}, is_request=False)
    wait_for(lambda: mcp.call("run_command", command="pgrep -c -x sleep").startswith("0"), "it to die")


def test_bad_messages_get_errors_and_a_dead_sandbox_is_replaced(manager, mcp):
    for line, code in [(b"{", -32700), (b"\xff", -32700), (b"[]", -32600), (b'{"id": 1, "method": "x"}', -32601)]:
        mcp.process.stdin.write(line + b"\n")
        assert mcp.receive()["error"]["code"] == code
    mcp.begin("no_such_tool")
    assert mcp.receive()["error"]["code"] == -32602
    assert '"command" to be a string' in mcp.call("run_command", fails=True, command=1)

    mcp.call("run_command", command="touch mine")
    manager.kill_sandbox(list(manager.leases())[0])
    wait_for(lambda: not list(manager.leases()), "its end")
    assert "fresh sandbox" in mcp.call("list_files", fails=True)
    assert mcp.call("list_files") == "given (7 bytes)\n"


def test_what_cannot_be_copied_is_said_once_and_the_rest_is_there(manager, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    for name in ("kept", "left-out"):
        (tmp_path / name).touch()
    mcp = Connection(manager.warmcell, "--copy", f"{tmp_path}/.", "--exclude", "left*")
    with mcp.process:
        assert "fifo: it is not a regular file" in mcp.call("run_command", command="touch mine")
        assert mcp.call("list_files") == "kept (0 bytes)\nmine (0 bytes)\n"
