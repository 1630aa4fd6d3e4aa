"""How commands behave, through libwarmcell and through the Python package, on every allocator."""

import concurrent.futures
import hashlib
import signal

import pytest

import warmcell as sdk
from support.harness import wait_for


def count(client, name):
    return int(client.run(["pgrep", "-c", "-x", name]).stdout)


def test_background_child_does_not_delay_the_result_and_lives_on(client):
    assert client.run("sleep 600 & echo ok").stdout == "ok\n"
    wait_for(lambda: count(client, "sleep") == 1, "the child to show")


def test_output_is_the_exact_bytes(client):
    result = client.run(r"printf '\xff\xfe ok'; printf 'a\n\n\nb' >&2")
    assert (result.stdout_bytes, result.stdout, result.stderr) == (b"\xff\xfe ok", "\ufffd\ufffd ok", "a\n\n\nb")
    assert not result.truncated


def test_collected_output_keeps_its_head_and_its_tail(client):
    result = client.run("echo head; head -c 100000000 /dev/zero; echo tail; head -c 16M /dev/zero >&2")
    assert result.truncated and result.exit_code == 0
    assert result.stdout_bytes == b"head\n" + bytes((16 << 20) - 10) + b"tail\n"
    assert len(result.stderr_bytes) == 16 << 20


def test_timeout_kills_all_and_returns_the_output_so_far(client):
    result = client.run("echo so far; setsid sleep 300 & sleep 300", timeout=1)
    assert (result.timed_out, result.exit_code, result.stdout) == (True, 124, "so far\n")
    assert count(client, "sleep") == 0


def test_scripts_do_not_affect_each_other_and_stdin_is_only_what_is_given(client):
    assert [client.run(script).exit_code for script in ("set -e; false", "exit 7", "echo ok")] == [1, 7, 0]
    assert client.run("cat").stdout == client.run(["cat"], stdin=b"").stdout == ""
    data = bytes(range(256)) * 20_000
    assert client.run(["md5sum"], stdin=data).stdout.split()[0] == hashlib.md5(data).hexdigest()
    assert client.run("echo a; echo b >&2; echo c", merge_stderr=True).stdout == "a\nb\nc\n"


def test_running_command_delays_no_other_and_no_file_call(client):
    with concurrent.futures.ThreadPoolExecutor() as threads:
        slow = threads.submit(client.run, "echo x >started; until [ -e go ]; do sleep 0.02; done")
        wait_for(lambda: client.run("cat started").stdout == "x\n", "it to start")
        assert client.files.read(["started"]) == {"started": b"x\n"}
        assert not slow.done()
        client.files.write({"go": b""})
        assert slow.result().exit_code == 0


def test_background_command_outlives_its_client(client, connect):
    first = connect(client.handle())
    started = first.start("echo before; read -r line; echo $line; echo err >&2; exit 3").id
    getattr(first, "detach", lambda: None)()  # each call of the C client is a process that ends
    process = client.attach(started)
    process.send(b"after\n")
    for result in (process.wait(), client.attach(started).wait()):
        assert (result.stdout, result.stderr, result.exit_code) == ("before\nafter\n", "err\n", 3)
    with pytest.raises(sdk.StdinClosedError):
        process.send(b"late")
    process.kill()
    with pytest.raises(sdk.NotFoundError):
        client.attach(999)


def test_background_command_takes_much_input_and_its_end(client):
    process = client.start(["wc", "-c"])
    process.send(bytes(3_000_000), close=True)
    assert process.wait().stdout == "3000000\n"


def test_guest_keeps_the_last_mebibyte_of_a_background_command(client):
    process = client.start("seq 500000; echo end >&2; touch done")
    wait_for(lambda: client.run("test -e done").exit_code == 0, "it to end, though nobody reads")
    result = process.wait()
    whole = "".join(f"{number}\n" for number in range(1, 500001))
    assert result.truncated and (result.stdout, result.stderr) == (whole[-(1 << 20) + 4 :], "end\n")


def test_signal_reaches_the_group_and_kill_reaches_all(client):
    polite = client.start("trap 'echo bye; exit 9' TERM; touch a; while :; do tail -f /dev/null; done")
    stubborn = client.start("trap '' TERM; setsid sleep 300 & sleep 300")
    wait_for(lambda: (count(client, "sleep"), count(client, "tail")) == (2, 1), "all to start")
    polite.kill(signal.SIGTERM)
    assert (polite.wait().stdout, polite.wait().exit_code) == ("bye\n", 9)
    stubborn.kill()
    assert stubborn.wait().exit_code == 137
    assert count(client, "sleep") == 0
    assert client.start("sleep 300", timeout=0.1).wait().timed_out


def test_terminal_has_a_size_that_changes_and_takes_ctrl_c(client):
    script = (
        "trap 'exit 130' INT;"  # else bash goes on when the signal finds a `sleep` that has just ended
        "trap 'stty size; touch resized' WINCH; test -t 0 -a -t 2 && stty size; touch up; while :; do sleep 0.05; done"
    )
    process = client.start(script, terminal=(30, 100))
    wait_for(lambda: client.run("test -e up").exit_code == 0, "it to start")
    process.resize(40, 120)
    wait_for(lambda: client.run("test -e resized").exit_code == 0, "the signal")
    process.send(b"\x03")
    result = process.wait()
    assert result.stdout.startswith("30 100\r\n40 120\r\n") and result.exit_code == 130
    process = client.start(["wc", "-c"], terminal=(24, 80))
    process.send(b"hi\n", close=True)
    assert process.wait().stdout.endswith("3\r\n")


@pytest.mark.filterwarnings("ignore:the script's changes")
def test_environment_carries_over_by_the_options_of_a_call(client):
    show = 'echo "${A-none} $PWD"'
    client.run("export A=1; cd /tmp; exit 3")
    assert client.run(show, env={"A": "call"}, cwd="/var/tmp").stdout == "call /var/tmp\n"
    client.run("export A=2; cd /", commit=False)
    client.run("export A=3", group="g")
    assert client.run(show, group="g").stdout == "1 /tmp\n"
    refused = client.run("export A=4 BIG=$(head -c 200000 /dev/zero | tr '\\0' x)")
    assert refused.exit_code == 0 and "BIG" in refused.commit_error and "128 KiB" in refused.commit_error
    assert client.run(["sh", "-c", show]).stdout == "3 /tmp\n"


def test_limits_and_bad_requests_are_typed_and_the_sandbox_goes_on(client):
    with pytest.raises(sdk.LimitError, match="4 MB"):
        client.run("#" * (5 << 20))
    with pytest.raises(sdk.LimitError, match="1 MB"):
        client.run(":", env={f"A{number}": "x" * 100_000 for number in range(11)})
    with pytest.raises(sdk.InvalidError, match="/nowhere"):
        client.run("true", cwd="/nowhere")
    with pytest.raises(sdk.InvalidError, match="/nowhere"):
        client.start("true", cwd="/nowhere").wait()
    assert client.run("#" * 4_000_000 + "\necho ok").stdout == "ok\n"


def test_sandbox_that_dies_in_mid_call_gives_a_typed_error(manager, sandbox, client):
    background = client.start("sleep 300")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        calls = [threads.submit(client.run, "sleep 300"), threads.submit(background.wait)]
        wait_for(lambda: count(client, "sleep") == 2, "both to start")
        manager.kill_sandbox(sandbox.id)
        for call in calls:
            with pytest.raises(sdk.SandboxGoneError, match="died"):
                call.result(timeout=60)
    with pytest.raises(sdk.SandboxGoneError):
        client.files.write({"a": b"x", "b": bytes(5 << 20)})
