"""Writing files into a sandbox, on every allocator."""

import hashlib
import os

import pytest

from support import wire
from support.harness import SWAPPER, wait_for


def write(sandbox, *paths):
    files = [wire.message("FileWrite", path=path, content=b"x") for path in paths]
    with wire.channel_to(sandbox) as channel:
        return [result.error.code for result in wire.call(channel, "Guest/WriteFiles", files=files).results]


@pytest.mark.every_runtime
def test_tree_keeps_its_content_modes_symlinks_and_names(sandbox, tmp_path):
    tree = tmp_path / "tree"
    (tree / "empty").mkdir(parents=True)
    (tree / "locked").mkdir()
    (tree / "locked/inside").write_text("in")
    (tree / "locked").chmod(0o555)
    (tree / "run.sh").write_text("#!/bin/sh\necho ran\n")
    (tree / "run.sh").chmod(0o750)
    (tree / "link").symlink_to("../nowhere")
    (tree / os.fsdecode(b"odd \xff\n:name")).write_bytes(b"")
    for number in range(500):  # two batches
        (tree / f"d{number % 7}").mkdir(exist_ok=True)
        (tree / f"d{number % 7}/{number}").write_bytes(os.urandom(10_000))
    sandbox.cp(tree, "")

    listing = "{ find . -printf '%p %y %m %l\\0'; find . -type f -exec md5sum -z {} +; } | LC_ALL=C sort -z | md5sum"
    with os.popen(f"cd {tree} && {listing}") as ours:
        assert sandbox.sh(f"cd tree && {listing}") == ours.read()
    assert sandbox.sh("./run.sh; find . ! -user user") == "ran\n"


@pytest.mark.parametrize("size", [3_499_999, 4 << 20, 20_000_001])
def test_large_file_arrives_whole(sandbox, tmp_path, size):
    data = os.urandom(size)
    (tmp_path / "big").write_bytes(data)
    sandbox.cp(tmp_path / "big", "/tmp")
    assert sandbox.sh("md5sum </tmp/big; ls -A /tmp").split() == [hashlib.md5(data).hexdigest(), "-", "big"]


def test_destination_is_chosen_as_cp_would(sandbox, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/f").write_text("x")
    sandbox.cp(tmp_path / "src", "new")
    sandbox.cp(tmp_path / "src", "new")
    sandbox.cp(f"{tmp_path}/src/.", "/tmp")
    sandbox.cp(tmp_path / "src/f", "a/b/renamed")
    sandbox.cp(tmp_path / "src/f", "folder/")
    found = sandbox.sh("touch a/b/mine; find . /tmp -type f | sort; stat -c %a /tmp")
    assert found.split() == ["./a/b/mine", "./a/b/renamed", "./folder/f", "./new/f", "./new/src/f", "/tmp/f", "1777"]
    assert "cannot replace a file" in sandbox.cp(tmp_path / "src", "folder/f", status=1).err


def test_write_keeps_the_mode_and_goes_through_a_symlink(sandbox):
    sandbox.sh("echo old >/tmp/real; chmod 700 /tmp/real; ln -s ../tmp/real link")
    assert write(sandbox, b"link") == [0]
    assert sandbox.sh("stat -c %a /tmp/real; readlink link; cat /tmp/real") == "700\n../tmp/real\nx"


@pytest.mark.every_runtime
def test_paths_cannot_lead_out_of_the_file_roots(sandbox):
    sandbox.sh("ln -s /dev/shm out; ln -s /dev/shm/f last; ln -s loop loop; touch /dev/shm/commands-can")
    outside = [b"/dev/shm/f", b"../dev/shm/f", b"out/f", b"last", b"/tmp/../dev/shm/f", b"/home/f", b"/workspacex/f"]
    assert write(sandbox, *outside, b"loop", b"a\0b", b"../tmp/./inside") == [13] * len(outside) + [40, 22, 0]
    assert sandbox.sh("ls /dev/shm /tmp").split() == ["/dev/shm:", "commands-can", "/tmp:", "inside"]


def test_folder_swapped_for_a_symlink_leads_nowhere(sandbox):
    sandbox.exec("--env", f"SWAPPER={SWAPPER}", "-c", 'python3 -c "$SWAPPER" &')
    seen = set()
    wait_for(lambda: seen.update(write(sandbox, *[b"d/f", b"/tmp/g"] * 200)[::2]) or {0, 13} <= seen, "both cases")
    assert sandbox.sh("ls /dev/shm") == ""


def test_file_calls_have_the_command_users_rights(sandbox):
    sandbox.sh("mkdir closed; chmod 500 closed; mkfifo fifo")
    assert write(sandbox, b"closed/f", b"fifo", b"closed") == [13, 22, 21]


def test_special_file_is_reported_and_the_rest_is_copied(sandbox, tmp_path):
    os.mkfifo(tmp_path / "a-fifo")
    (tmp_path / "b").write_text("x")
    assert "a-fifo: it is not a regular file" in sandbox.cp(tmp_path, "t", status=1).err
    assert sandbox.sh("ls t") == "b\n"


def test_stream_that_breaks_off_changes_nothing(sandbox):
    sandbox.sh("echo old >f")
    first = wire.message("WriteFileRequest", file=wire.message("FileWrite", path=b"f"), content=b"part")
    with wire.channel_to(sandbox) as channel:
        assert wire.stub(channel, "Guest/WriteFile", "stream_unary")(iter([first])).result.error.code != 0
    assert sandbox.sh("ls -A; cat f") == "f\nold\n"
