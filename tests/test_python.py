"""What only the Python package has: its objects, asyncio, and its private manager."""

import asyncio
import concurrent.futures
import gc
import io
import os
import pickle
import signal
import subprocess
import sys

import pytest

import warmcell as sdk
from support.harness import ROOT, processes_naming, wait_for, with_own_mounts

pytestmark = pytest.mark.plain_only


@pytest.fixture
def address(manager):
    return f"unix:{manager.socket}"


@pytest.fixture
def sb(address):
    with sdk.Sandbox.create(manager=address) as sandbox:
        yield sandbox


def count(sb, name):
    return int(sb.run(["pgrep", "-c", "-x", name]).stdout)


def python(warmcell, *argv, **options):
    """In a process of its own, with no manager to find."""
    env = warmcell.env | {"PYTHONPATH": str(ROOT / "sdk/python"), "PATH": f"{warmcell.build}:{warmcell.env['PATH']}"}
    env |= options.pop("env", {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    argv = [*with_own_mounts(), sys.executable, "-B", *argv]
    return subprocess.Popen(argv, env=env, cwd=warmcell.folder, text=True, **pipes)


def test_packages_copy_of_the_wire_contract_is_current(tmp_path):
    subprocess.run([ROOT / "tools/python-wire", tmp_path / "wire"], check=True)
    assert (tmp_path / "wire").read_bytes() == (ROOT / "sdk/python/warmcell/wire.binpb").read_bytes(), (
        "run tools/python-wire"
    )


def test_with_releases_what_it_created_and_detaches_what_it_connected(manager, address):
    with sdk.Sandbox.create("default", manager=address, env={"TOKEN": "s3cret\nvalue"}) as first:
        with sdk.Sandbox.connect(first.handle()) as second:
            assert second.run('printf %s "$TOKEN"').stdout == "s3cret\nvalue"
        with pytest.raises(sdk.InvalidError, match="detached"):
            second.run("true")
        assert list(manager.leases()) == [first.id] and "PRIVATE" not in repr(first)
    assert list(manager.leases()) == []
    first.release()
    with pytest.raises(sdk.SandboxGoneError, match="released"):
        first.files.read(["x"])

    with sdk.Sandbox.create(manager=address) as kept:
        kept.detach()
    (manager.warmcell.folder / "home/handles").mkdir(parents=True, exist_ok=True)
    (manager.warmcell.folder / f"home/handles/{kept.id}.json").write_text(kept.handle())
    assert manager.warmcell("exec", kept.id, "-c", "echo from the CLI").out == "from the CLI\n"
    kept.release()
    assert list(manager.leases()) == []


def test_key_has_one_sandbox_unless_it_is_replaced(address):
    with sdk.Sandbox.create(manager=address, key=("agent", "1")) as old:
        with pytest.raises(sdk.AlreadyExistsError):
            sdk.Sandbox.create(manager=address, key=("agent", "1"))
        with sdk.Sandbox.create(manager=address, key=("agent", "1"), replace=True) as new:
            assert new.run("true").exit_code == 0
            wait_for(lambda: not processes_naming(old.id), "the old one to go")
            with pytest.raises(sdk.SandboxGoneError, match="replaced"):
                old.run("true")


def test_open_object_renews_its_lease_and_a_forgotten_one_does_not(manager, address):
    sandbox = sdk.Sandbox.create(manager=address, ttl="1h")
    sandbox.renew(1.5)
    short = sdk.Sandbox.create(manager=address, ttl=1.5)
    assert sandbox.run("sleep 2.5").exit_code == short.run("true").exit_code == 0
    sandbox.release()
    del short
    gc.collect()
    wait_for(lambda: list(manager.leases()) == [], "the lease to expire")


def test_every_error_is_ours(sb, address, tmp_path):
    mistakes = {
        sdk.NotFoundError: [lambda: sdk.Sandbox.create("nope", manager=address)],
        sdk.NoManagerError: [lambda: sdk.Sandbox.create(manager=f"unix:{tmp_path}/none")],
        sdk.InvalidError: [
            lambda: sdk.Sandbox.create(manager=address, allow=["example.com"]),
            lambda: sdk.Sandbox.create(manager=address, key="ab"),
            lambda: sdk.Sandbox.create(manager=address, env={"A=": "b"}),
            lambda: sdk.Sandbox.connect("{}"),
            lambda: sdk.Sandbox.connect(sb.handle().replace('"endpoint"', '"other"')),
            lambda: sb.run([]),
            lambda: sb.run(None),
            lambda: sb.run("a\0b"),
            lambda: sb.run("true", timeout=-1),
            lambda: sb.run("true", env={"A": 1}),
            lambda: sb.run("true", stdin=1),
            lambda: sb.attach("x"),
            lambda: sb.files.write({"a": 1}),
            lambda: sb.files.write(["a"]),
            lambda: sb.files.list(limit=0),
        ],
    }
    for kind, calls in mistakes.items():
        for call in calls:
            with pytest.raises(kind):
                call()
    with pytest.raises(PermissionError) as caught:
        sb.files.write({"/usr/x": "", "ok": "é"})
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, sdk.Error) and copy.results == {"ok": None} and "'/usr/x': it is outside" in str(copy)
    assert sb.files.read("ok") == {"ok": "é".encode()}


def test_callbacks_get_all_output_and_their_exception_kills_the_command(sb):
    sizes = []
    errors = []
    result = sb.run(
        "dd if=/dev/zero bs=1M count=40 status=none; echo e >&2",
        on_stdout=lambda data: sizes.append(len(data)),
        on_stderr=errors.append,
    )
    assert (sum(sizes), errors, result.truncated) == (40 << 20, [b"e\n"], True)
    with pytest.raises(ZeroDivisionError):
        sb.run("echo x; sleep 300", on_stdout=lambda data: 1 / 0)
    wait_for(lambda: count(sb, "sleep") == 0, "it to die")


def test_stdin_may_be_a_file_or_an_iterable_and_its_failure_is_no_end_of_file(sb):
    def breaks():
        yield b"part"
        raise KeyError

    assert sb.run("cat", stdin=io.BytesIO(b"file")).stdout == "file"
    assert sb.run("cat", stdin=iter(["a", b"b"])).stdout == sb.start("cat", stdin="ab").wait().stdout == "ab"
    with pytest.raises(KeyError):
        sb.run("cat >/dev/null; touch whole", stdin=breaks())
    assert sb.run("ls").stdout == ""


def test_stream_goes_on_where_it_stopped_and_holds_the_command_up(sb):
    process = sb.start("echo first >&2; read -r go; for i in $(seq 30); do echo $i >n; head -c 1M /dev/zero; done")
    first = next(process.stream())
    assert (first, first.stream) == (b"first\n", "stderr")
    with pytest.raises(TimeoutError):
        process.wait(timeout=0)

    outputs = process.stream()
    with concurrent.futures.ThreadPoolExecutor() as threads:
        pending = threads.submit(next, outputs)
        sb.run("sleep 0.2")  # so that it is attached
        process.send("go\n")
        total = len(pending.result())
    wait_for(lambda: sb.run("cat n; sleep 0.3").stdout == sb.run("cat n").stdout, "it to stall")
    assert process.is_running()
    assert total + sum(map(len, outputs)) == 30 << 20
    assert process.wait(timeout=0).exit_code == 0


def test_threads_share_a_sandbox(sb):
    def turn(number):
        sb.files.write({f"f{number}": str(number)})
        return sb.run(f"cat f{number}", group="all").stdout

    with concurrent.futures.ThreadPoolExecutor(12) as threads:
        assert list(threads.map(turn, range(36))) == [str(number) for number in range(36)]


def test_slow_searches_leave_room_for_other_file_calls(sb):
    async def main():
        twin = await sdk.AsyncSandbox.connect(sb.handle())
        searches = [asyncio.create_task(twin.files.grep("a.*b.*a.*[xy]")) for _ in range(6)]
        for _ in range(5):
            assert (await twin.files.stat("f")).type == "file" and not any(search.done() for search in searches)
        for search in searches:
            search.cancel()
        assert await twin.files.grep("c") == []
        await twin.detach()

    sb.files.write({"f": ("ab " * 200 + "\n") * 8000})
    asyncio.run(main())


def test_async_has_every_method():
    for blocking, twin in (
        (sdk.Sandbox, sdk.AsyncSandbox),
        (sdk.Files, sdk.AsyncFiles),
        (sdk.Process, sdk.AsyncProcess),
    ):
        assert {name for name in dir(blocking) if name[0] != "_"} == {name for name in dir(twin) if name[0] != "_"}


def test_async_commands_run_together_in_the_order_of_their_calls(manager, address):
    async def lines():
        yield "from "
        yield b"async"

    async def main():
        async with sdk.AsyncSandbox.create(manager=address) as sb:
            script = "touch {0}; export N={0}; until [ -e go ]; do sleep 0.2; done"
            running = asyncio.gather(*(sb.run(script.format(number), group="g") for number in range(40)))
            while len(await sb.files.list()) < 40:  # more than asyncio's own pool of threads would hold
                await asyncio.sleep(0.05)
            await sb.files.write({"go": ""})
            await running
            assert (await sb.run("echo $N")).stdout == "39\n"

            heard = asyncio.Queue()
            await sb.run("cat", stdin=lines(), on_stdout=heard.put)
            assert b"".join(heard.get_nowait() for _ in range(heard.qsize())) == b"from async"
            other = await sdk.AsyncSandbox.connect(sb.handle())
            process = await other.attach((await sb.start(["rev"])).id)
            await process.send("abc\n", close=True)
            assert [output async for output in process.stream()] == [b"cba\n"]
            await other.detach()

    asyncio.run(main())
    assert list(manager.leases()) == []


def test_cancelling_a_task_kills_its_command_or_withdraws_its_claim(serve, runtime):
    manager = serve(runtime + "min = 0; capacity = 1;")
    address = f"unix:{manager.socket}"

    async def main():
        async with await sdk.AsyncSandbox.create(manager=address) as sb:
            started = asyncio.Event()
            task = asyncio.create_task(sb.run("setsid sleep 300 & echo; sleep 300", on_stdout=lambda _: started.set()))
            waiting = asyncio.create_task(sdk.AsyncSandbox.create(manager=address))
            await started.wait()
            await asyncio.to_thread(manager.wait_until, waiting=1)
            task.cancel()
            waiting.cancel()
            await asyncio.to_thread(manager.wait_until, waiting=0)
            await asyncio.to_thread(wait_for, lambda: count(sb._blocking, "sleep") == 0, "both to die")

    asyncio.run(main())


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_private_manager_ends_with_its_program(warmcell, ending):
    program = "import warmcell\nsb = warmcell.Sandbox.create()\n"
    program += "print(sb.id, sb.isolation, sb.run('echo hi').stdout, flush=True)\ninput()"
    with python(warmcell, "-c", program) as process:
        sandbox_id, *said = process.stdout.readline().split()
        assert said == ["user-kernel", "hi"]
        if ending == "kill":
            os.kill(process.pid, signal.SIGKILL)
        assert process.communicate("\n")[1] == ""
    wait_for(lambda: not processes_naming(sandbox_id) and not list(warmcell.folder.glob("warmcell-*")), "all to go")


def test_without_a_manager_or_the_program_it_says_what_to_do(warmcell):
    program = "import os, warmcell; os.environ['PATH'] = '/nowhere'; warmcell.Sandbox.create()"
    with python(warmcell, "-c", program) as process:
        assert "NoManagerError: no manager is running, and `warmcell` cannot be run" in process.communicate()[1]


def test_example_does_an_agents_turn(warmcell):
    with python(warmcell, ROOT / "examples/agent_turn.py", "result") as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert "before the edit, the tests fail" in output and "after it, they pass" in output
    assert "len(ordered) % 2" in (warmcell.folder / "result/stats.py").read_text()
    assert (warmcell.folder / "result/report.txt").read_text().endswith("OK\n")
