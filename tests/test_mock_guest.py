"""What both clients send, and what they do with a guest that lies."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import warmcell as sdk
from support.harness import ROOT, wait_for
from support.mock_guest import DIRECTORY, FILE, SYMLINK, MockGuest

LIMIT = 3_500_000
PROPERTY = settings(
    max_examples=20, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
TOP = {"path": b"", "type": DIRECTORY, "mode": 0o755}


@pytest.fixture
def mock(warmcell):
    guest = MockGuest(warmcell.folder)
    yield guest
    guest.server.stop(None).wait()


@pytest.fixture
def client(connect, mock):
    return connect(mock.handle)


@PROPERTY
@given(st.lists(st.integers(0, 2000) | st.integers(0, 2_000_000) | st.integers(LIMIT - 200, LIMIT + 10), max_size=8))
def test_every_file_is_sent_once_and_no_batch_passes_the_limit(client, mock, sizes):
    mock.batches.clear()
    mock.streams.clear()
    files = {f"{'long/' * number}{number}": bytes(size) for number, size in enumerate(sizes)}
    client.files.write(files)
    batched = [(file.path, len(file.content)) for batch in mock.batches for file in batch.files]
    assert sorted(batched + mock.streams) == sorted((path.encode(), len(data)) for path, data in files.items())
    assert all(batch.ByteSize() <= LIMIT for batch in mock.batches)
    assert all(size > LIMIT - 100 for _, size in mock.streams)
    assert len(mock.batches) <= 2 * sum(size for _, size in batched) // LIMIT + 1


@pytest.mark.plain_only
def test_small_files_fill_their_batches(client, mock):
    client.files.write({f"folder{number % 300}/file{number}": bytes(10_240) for number in range(3000)})
    assert len(mock.batches) == 9
    client.files.write({str(number): b"" for number in range(25_000)})
    assert sorted(len(batch.files) for batch in mock.batches[9:]) == [5000, 10_000, 10_000]


def tree_made_by(paths):
    with tempfile.TemporaryDirectory() as folder:
        for path in paths:
            os.makedirs(os.path.join(folder, path), exist_ok=True)
        return {path.relative_to(folder) for path in Path(folder).rglob("*")}


NAMES = st.sampled_from(["a", "b", "ab", "a.b", "a b"])


@PROPERTY
@given(
    st.lists(st.tuples(st.lists(NAMES, min_size=1, max_size=3).map("/".join), st.sampled_from(["", "/"])).map("".join))
)
def test_pruned_folders_make_the_same_tree_and_none_is_spare(client, mock, paths):
    mock.batches.clear()
    client.files.mkdir(paths)
    sent = [file.path.decode() for batch in mock.batches for file in batch.files]
    assert tree_made_by(sent) == tree_made_by(paths)
    assert all(tree_made_by(sent[:index] + sent[index + 1 :]) != tree_made_by(sent) for index in range(len(sent)))


def test_more_than_a_million_paths_are_refused_before_any_is_sent(client, mock):
    with pytest.raises(sdk.LimitError, match="1,000,000"):
        client.files.mkdir(["a"] * 1_000_001)
    assert not mock.batches


def file(path):
    return {"path": os.fsencode(path), "type": FILE, "mode": 0o6777, "size": 7}


def link(path, target):
    return {"path": os.fsencode(path), "type": SYMLINK, "target": os.fsencode(target)}


def folder(path):
    return {"path": os.fsencode(path), "type": DIRECTORY, "mode": 0o777}


def state_of(top):
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in [top, *top.rglob("*")]}


def test_guest_cannot_make_a_download_write_outside_its_destination(client, mock, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir(mode=0o700)
    (outside / "f").write_text("ours")
    before = state_of(outside)
    refused = [
        [TOP, file("../outside/x")],
        [TOP, file("a/../../outside/f")],
        [TOP, file(outside / "x")],
        [TOP, file("a\0/x")],
        [TOP, folder("..")],
        [TOP, link("l", outside), file("l/x")],
        [TOP, link("l", outside), folder("l"), file("l/f")],
        [TOP, link("l", outside), link("l/f", "anything")],
        [TOP, file("planted/x")],
        [TOP, folder("planted")],
        [link("", outside), file("x")],
        [TOP, link("", outside), file("x")],
        [file(""), file("x")],
        [file("x")],
    ]
    for number, mock.plan in enumerate(refused):
        destination = tmp_path / str(number)
        destination.mkdir()
        (destination / "planted").symlink_to(outside)
        with pytest.raises(sdk.Error):
            client.files.download("any", destination)
        assert state_of(outside) == before, mock.plan

    mock.plan = [TOP, link("l", outside / "f"), file("l"), file("planted"), file("deep/er")]
    client.files.download("any", destination)
    assert state_of(outside) == before
    assert (destination / "deep/er").read_bytes() == (destination / "planted").read_bytes() == b"planted"
    assert (destination / "planted").lstat().st_mode & 0o7000 == 0
    assert {path.name for path in tmp_path.iterdir()} == {"outside", *map(str, range(len(refused)))}


def test_hard_links_of_a_guest_reach_nothing_but_what_the_download_wrote(client, mock, tmp_path):
    secret = tmp_path / "outside/secret"
    secret.parent.mkdir()
    secret.write_text("ours")
    inode = {"inode": {"number": 1}}
    for number, first in enumerate(["planted/secret", "stream"]):
        destination = tmp_path / str(number)
        destination.mkdir()
        (destination / "planted").symlink_to(secret.parent)
        (destination / "stream").write_text("older")
        mock.plan, mock.parts = [TOP, file(first) | inode, file("name") | inode], [{"error": {"code": 5}}]
        with pytest.raises(sdk.FileError, match="hard link"):
            client.files.download("any", destination)
        assert sorted(os.listdir(destination)) == ["planted", "stream"]

    mock.plan = [TOP, *[file("a") | inode, file("b") | inode] * 2, link("a", secret)]
    client.files.download("any", tmp_path / "twice")
    assert sorted(os.listdir(tmp_path / "twice")) == ["a", "b"] and (tmp_path / "twice/b").read_text() == "planted"
    assert secret.stat().st_nlink == 1


@pytest.mark.parametrize(
    "part",
    [{"content": b"x" * 1000}, {"hole": 1000}, {"hole": 2**64 - 1, "content": b"x"}],
    ids=["data", "hole", "huge"],
)
def test_guest_that_sends_more_than_it_announced_is_stopped_and_nothing_stays(client, mock, tmp_path, part):
    (tmp_path / "ours").write_text("kept")
    mock.plan = [TOP, folder("a"), file("a/whole"), file("implied/stream")]
    for destination in (tmp_path, tmp_path / "new"):
        mock.parts = itertools.repeat(part)
        with pytest.raises(sdk.LimitError, match="max_bytes"):
            client.files.download("any", destination, max_bytes=100_000)
        assert os.listdir(tmp_path) == ["ours"]


def test_download_is_bounded_though_the_handle_does_not_say_the_disk(client, mock, tmp_path):
    mock.plan = [TOP, file("a") | {"size": 2**63}, file("b") | {"size": 2**63}]
    with pytest.raises(sdk.LimitError, match=str(1 << 30)):
        client.files.download("any", tmp_path)


def test_older_guest_gives_the_right_result_or_a_refusal(client, mock, tmp_path):
    mock.revision = 0
    files = client.files
    calls = [
        (files.upload, tmp_path, "~/t"),
        (files.download, "~", tmp_path / "never"),
        (files.write, {"a": b"", "~/a": b""}),
        *((call, ["a", "~/a"]) for call in (files.read, files.mkdir, files.remove)),
        *((call, "a", "~/a") for call in (files.symlink, files.rename, files.find, files.grep)),
        *((call, "~/a") for call in (files.stat, files.list, files.find)),
    ]
    for call, *arguments in calls:
        with pytest.raises(sdk.Error, match="too old"):
            call(*arguments)
    assert not mock.batches and os.listdir(tmp_path) == []

    mock.plan, mock.parts = [TOP, file("a"), file("stream") | {"mtime_ns": 10**18}], [{"content": bytes(1 << 20)}] * 3
    files.download("any", tmp_path)
    info = (tmp_path / "stream").stat()
    assert (info.st_size, info.st_blocks, info.st_mtime_ns) == (3 << 20, 0, 10**18)


DOWNLOADERS = {
    "python": "warmcell.Sandbox.connect(handle).files.download('any', local)",
    "asyncio": "async def main(): await (await warmcell.AsyncSandbox.connect(handle)).files.download('any', local)\n"
    "asyncio.run(main())",
}


def is_writing_below(pid: int, top: Path) -> bool:
    with contextlib.suppress(FileNotFoundError):
        opened = list(Path(f"/proc/{pid}/fd").iterdir())
        return any(os.readlink(fd).startswith(str(top)) and fd.stat().st_size == 1 << 20 for fd in opened)
    return False


@pytest.mark.plain_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
@pytest.mark.parametrize("program", ["cli", *DOWNLOADERS])
def test_interrupted_download_leaves_nothing(warmcell, mock, tmp_path, program, number):
    (tmp_path / "stream").write_text("older")
    mock.plan = [TOP, folder("a"), file("a/whole"), file("stream")]
    mock.parts, mock.stalls = [{"content": b"x" * (1 << 20)}], True
    if program == "cli":
        saved = Path(warmcell.env["WARMCELL_HOME"], "handles/0123456789abcdef.json")
        saved.parent.mkdir(0o700, parents=True, exist_ok=True)
        saved.touch(0o600)
        saved.write_text(mock.handle)
        process = warmcell.start("cp", f"{saved.stem}:any/.", tmp_path)
    else:
        script = f"import asyncio, sys, warmcell; handle, local = sys.argv[1:]\n{DOWNLOADERS[program]}"
        env = warmcell.env | {"PYTHONPATH": str(ROOT / "sdk/python")}
        process = subprocess.Popen([sys.executable, "-B", "-c", script, mock.handle, tmp_path], env=env)
    with process:
        try:
            wait_for(lambda: is_writing_below(process.pid, tmp_path) and (tmp_path / "a/whole").exists(), "a part")
            process.send_signal(number)
            assert process.wait(60) == -number
        finally:
            process.kill()
    whole_ones = ["a", "a/whole"] if number == signal.SIGKILL else []
    assert sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")) == [*whole_ones, "stream"]
    assert (tmp_path / "stream").read_text() == "older"
