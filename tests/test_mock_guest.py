"""What both clients send, and what they do with a guest that lies."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import warmcell as sdk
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
