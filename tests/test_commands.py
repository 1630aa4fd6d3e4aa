"""How commands behave, on every allocator."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import wire
from support.harness import wait_for


@pytest.mark.every_runtime
def test_each_script_is_a_process_of_its_own(sandbox):
    sandbox.sh("set -e; false; echo not reached", status=1)
    sandbox.sh("exit 7", status=7)
    sandbox.sh("if then", status=2)
    assert sandbox.sh("echo ok") == "ok\n"


def test_stdin_is_at_end_of_file_unless_given(sandbox):
    assert sandbox.exec("--", "cat").stdout == b""
    assert sandbox.exec("--", "cat", input=b"").stdout == b""
    with wire.channel_to(sandbox) as channel:
        assert wire.run(channel, b"cat") == (b"", 0)


@pytest.mark.every_runtime
def test_bytes_pass_unaltered_in_both_directions(sandbox):
    data = b"\xff\xfe ok\n\n\n\0" + os.urandom(6 << 20)
    result = sandbox.exec("-c", "tee /dev/stderr", input=data)
    assert result.stdout == data
    assert result.stderr == data


def test_command_that_ignores_a_large_stdin_still_ends(sandbox):
    with open("/dev/zero", "rb") as endless:
        assert sandbox.exec("--", "head", "-c", "3", stdin=endless).stdout == b"\0\0\0"


def test_running_command_delays_no_other_and_no_file_call(sandbox):
    with sandbox.start("echo started; read -r line; echo $line", stdin=subprocess.PIPE) as slow:
        assert slow.stdout.readline() == b"started\n"
        assert sandbox.sh("echo hi") == "hi\n"
        sandbox.cp("/etc/passwd", "copy")
        assert sandbox.sh("cat copy") == Path("/etc/passwd").read_text()
        assert slow.communicate(b"late\n")[0] == b"late\n"


def test_argv_is_read_by_no_shell(sandbox):
    assert sandbox.exec("--", "printf", "%s|", "$HOME", "a b", "", "*", b"\xff").stdout == b"$HOME|a b||*|\xff|"


def test_exit_statuses_are_a_shells(sandbox):
    sandbox.sh("kill -TERM $$", status=143)
    assert "no-such-program: command not found" in sandbox.exec("--", "no-such-program", status=127).err
    assert "Permission denied" in sandbox.exec("--", "/etc/passwd", status=126).err
    assert "/nowhere" in sandbox.exec("--cwd", "/nowhere", "--", "true", status=125).err


def test_background_child_lives_on_and_may_keep_writing(sandbox):
    assert sandbox.sh("(until [ -e go ]; do sleep 0.02; done; seq 100000 && touch wrote) & echo ok") == "ok\n"
    sandbox.sh("touch go")
    sandbox.exec("--timeout", "30s", "-c", "until [ -e wrote ]; do sleep 0.02; done")


@pytest.mark.every_runtime
def test_timeout_kills_all_that_the_command_started_and_nothing_else(sandbox):
    sandbox.sh("tail -f /dev/null &")
    script = "echo so far; (setsid sleep 300 &); trap '' TERM; setsid sleep 300 & sleep 300"
    assert sandbox.exec("--timeout", "1s", "-c", script, status=124).out == "so far\n"
    assert (sandbox.count("sleep"), sandbox.count("tail")) == (0, 1)


@pytest.mark.every_runtime
def test_client_that_dies_takes_its_command_along(sandbox):
    with sandbox.start("setsid sleep 300 & sleep 300") as client:
        wait_for(lambda: sandbox.count("sleep") == 2, "both to start")
        client.send_signal(signal.SIGKILL)
    wait_for(lambda: sandbox.count("sleep") == 0, "both to die")


def test_input_that_breaks_off_is_no_end_of_file_but_a_closed_stream_is(sandbox):
    with wire.channel_to(sandbox) as channel:
        assert [event.exit.code for event in wire.start(channel, script=b"cat; exit 3", has_stdin=True)][-1] == 3
        for _ in range(5):
            command = wire.Interactive(channel, script=b"echo; read -r line; : >whole")
            next(command.events)
            command.events.cancel()
    assert sandbox.sh("sleep 0.3; ls") == ""


def test_slow_reader_holds_the_command_up(sandbox):
    def progress():
        return sandbox.sh("cat n; sleep 0.3")

    with sandbox.start("for i in $(seq 40); do echo $i >n; head -c 1000000 /dev/zero; done") as client:
        assert client.stdout.read(1) == b"\0"
        wait_for(lambda: progress() == progress(), "the command to stall")
        assert int(progress()) < 20
        assert len(client.stdout.read()) == 40_000_000 - 1


def test_reader_that_leaves_ends_the_command(sandbox):
    with sandbox.start("yes") as client:
        client.stdout.readline()
        client.stdout.close()
    assert client.returncode == 128 + signal.SIGPIPE
    wait_for(lambda: sandbox.count("yes") == 0, "yes to die")


def test_outputs_keep_their_order_when_they_go_to_one_place(sandbox):
    result = sandbox.exec("-c", "for i in $(seq 200); do echo $i >&$((i % 2 + 1)); done", stderr=subprocess.STDOUT)
    assert result.out.split() == [str(number) for number in range(1, 201)]


def test_env_and_cwd_of_a_call_hold_for_that_call_only(manager):
    sandbox = manager.claim("--env", "TOKEN", "--env", "A=claim", env={"TOKEN": "s3cret\nvalue"})
    script = 'echo "$TOKEN,$A,$PWD"'
    assert sandbox.exec("--env", "A=call", "--cwd", "/tmp", "-c", script).out == "s3cret\nvalue,call,/tmp\n"
    assert sandbox.sh(script) == "s3cret\nvalue,claim,/workspace\n"
    assert "s3cret" not in manager.log + sandbox.handle_path.read_text()
    sandbox.release()


@pytest.mark.parametrize("padding", [0, 3_900_000])
def test_script_of_any_size_sees_the_same_shell(sandbox, padding):
    script = b"#" + b"x" * padding + b"\necho $0 $# $LINENO; cat; ls /proc/self/fd; cat <<E\n\n"
    with wire.channel_to(sandbox) as channel:
        assert wire.run(channel, script) == (b"bash 0 2\n0\n1\n2\n3\n\n", 0)


def test_limits_are_refused_by_name_and_the_sandbox_goes_on(sandbox):
    def refusal(**command):
        with pytest.raises(wire.grpc.RpcError) as caught:
            list(wire.start(channel, **command))
        assert caught.value.code().name == "RESOURCE_EXHAUSTED"
        return caught.value.details()

    with wire.channel_to(sandbox) as channel:
        assert "4 MB" in refusal(script=b"#" * (5 << 20))
        assert "128 KiB" in refusal(script=b":", env=[b"A=" + b"x" * (128 << 10)])
        assert "1 MB" in refusal(script=b":", env=[b"A%d=%s" % (i, b"x" * 100_000) for i in range(11)])
        assert wire.run(channel, b"echo ok") == (b"ok\n", 0)


@pytest.mark.plain_only
def test_at_most_256_commands_run_at_once(sandbox):
    with wire.channel_to(sandbox) as channel:
        running = [wire.start(channel, argv=[b"sleep", b"300"]) for _ in range(256)]
        assert sorted(next(stream).started.order for stream in running) == list(range(1, 257))
        assert "256 commands" in sandbox.exec("--", "true", status=125).err
        running[0].cancel()
        wait_for(lambda: sandbox.exec("--", "true", status=None).returncode == 0, "room for one more")


def test_field_from_a_later_version_is_refused_not_ignored(sandbox):
    request = wire.message("ExecRequest", start=wire.message("Command", script=b"touch ran"))
    request.start.MergeFromString(b"\xf8\x06\x01")  # field 111 = 1
    with wire.channel_to(sandbox) as channel:
        responses = wire.stub(channel, "Guest/Exec", "stream_stream")(iter([request]))
        assert wire.code_of(list, responses) == "UNIMPLEMENTED"
        assert wire.code_of(channel.unary_unary("/warmcell.v1.Guest/Later"), b"") == "UNIMPLEMENTED"
        assert wire.code_of(channel.unary_unary("/warmcell.v1.Guest/Stat"), b"\xff") == "INVALID_ARGUMENT"
    assert sandbox.sh("ls") == ""


@pytest.mark.plain_only
def test_ordinary_tools_work(sandbox):
    script = """set -e
        ls -la / /usr/bin >/dev/null
        echo 6 7 | awk '{ print $1 * $2 }'
        git init -q -b main repo && cd repo && echo 'int main(void) { return 9; }' >a.c && git add a.c
        git -c user.name=a -c user.email=a@example.com commit -qm first && git log --format=%s
        cc a.c && ./a.out || echo $?
        python3 -m venv v && v/bin/pip --version | cut -d' ' -f1
        python3 -c 'import multiprocessing as m, pty, ssl; m.Lock(); pty.openpty(); print(len("\u00e9"))'
        whoami; printf '\u00e9' | wc -m
    """
    result = sandbox.exec("-c", script)
    assert (result.out.split(), result.err) == (["42", "first", "9", "pip", "1", "user", "1"], "")
