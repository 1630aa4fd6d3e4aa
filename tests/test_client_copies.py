"""Copies are faithful and bounded, and "~" and deep trees work, through libwarmcell and the Python package."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

import warmcell as sdk

MB = 1 << 20
DETAILS = "find . -printf '%p %y %T@\\n' -type f -printf '%p has %n names\\n' | LC_ALL=C sort"
DEEPEN = (
    "import os, sys\nfor _ in range(int(sys.argv[1])): os.mkdir('d'); os.chdir('d')\nopen('f', 'w').write('needle')"
)


def details(folder: Path) -> bytes:
    return subprocess.check_output(["bash", "-c", DETAILS], cwd=folder)


def room(path: Path) -> int:
    return path.stat().st_blocks * 512


@pytest.fixture
def small(serve, runtime, connect):
    """A client of a sandbox with 16 MB of disk."""
    return connect(serve(runtime + 'min = 0; sandbox = { disk = "16M"; };').claim().handle_path.read_text())


def test_make_rebuilds_what_was_edited_before_a_copy_and_nothing_else(client, tmp_path: Path) -> None:
    (tmp_path / "Makefile").write_text("prog: main.o\n\tcp main.o prog\nmain.o: main.c\n\tcp main.c main.o\n")
    (tmp_path / "main.c").write_text("old")
    subprocess.run(["make", "-s"], cwd=tmp_path, check=True)
    for age, name in enumerate(["prog", "main.o", "main.c"]):
        os.utime(tmp_path / name, (1e9 - age, 1e9 - age))
    client.files.upload(tmp_path, "untouched")
    assert client.run("make -q", cwd="/workspace/untouched").exit_code == 0
    (tmp_path / "main.c").write_text("new")
    client.files.upload(tmp_path, "edited")
    assert client.run("make -s; cat prog", cwd="/workspace/edited").stdout == "new"


def test_times_and_hard_links_are_kept_on_the_way_in_across_and_out(client, tmp_path: Path) -> None:
    tree = tmp_path / "tree"
    for folder in ("a/deeper", "empty", "locked"):
        (tree / folder).mkdir(parents=True)
    for name, size in (("small", 5), ("a/large", 4 * MB), ("locked/empty", 0), ("twin", 5)):
        (tree / name).write_bytes(b"x" * size)
    for name, other in (("small", "a/deeper/same"), ("small", "locked/same"), ("a/large", "z")):
        os.link(tree / name, tree / other)
    (tree / "link").symlink_to("small")
    (tree / "locked").chmod(0o555)
    for number, path in enumerate([tree, *sorted(tree.rglob("*"))]):
        os.utime(path, ns=(0, 10**18 + number * 1_000_000_007), follow_symlinks=False)
    os.utime(tree / "empty", ns=(0, 0))
    os.utime(tree / "locked/empty", ns=(0, -(10**9)))

    client.files.upload(tree, "tree")
    assert client.run(DETAILS, cwd="/workspace/tree").stdout_bytes == details(tree)
    client.run("chmod u+w /workspace/tree/locked")
    client.files.rename("tree", "/tmp/tree")
    assert client.run(DETAILS, cwd="/tmp/tree").stdout_bytes == details(tree)
    client.files.download("/tmp/tree", tmp_path / "back")
    assert details(tmp_path / "back") == details(tree)
    assert client.run("ls -A /tmp").stdout == "tree\n"

    # A merge replaces every name, and leaves only the top's time alone.
    client.files.upload(tree, "/tmp/tree")
    client.files.download("/tmp/tree", tmp_path / "back")
    assert details(tmp_path / "back").splitlines()[1:] == details(tree).splitlines()[1:]
    client.files.upload(tree / "twin", "one")
    client.files.download("one", tmp_path / "one")
    assert (tmp_path / "one").stat().st_mtime_ns == (tree / "twin").stat().st_mtime_ns


def test_file_with_many_names_takes_its_room_once_in_each_direction(small, tmp_path: Path) -> None:
    small.run("mkdir t; head -c 4M /dev/urandom >t/0; for name in $(seq 40); do ln t/0 t/$name; done")
    small.files.download("t", tmp_path / "t")
    assert [(tmp_path / f"t/{name}").stat().st_nlink for name in range(41)] == [41] * 41
    small.files.upload(tmp_path / "t", "again")
    assert small.run("cmp t/0 again/40 && stat -c %h again/40").stdout == "41\n"


def test_name_of_a_file_that_was_not_copied_does_not_stand_for_an_older_one(small, tmp_path: Path) -> None:
    (tmp_path / "a").write_bytes(b"x" * 17 * MB)
    os.link(tmp_path / "a", tmp_path / "b")
    small.files.write({"t/a": b"older"})
    with pytest.raises(sdk.FileError) as caught:
        small.files.upload(tmp_path, "t")
    assert {path: error.errno for path, error in caught.value.errors.items()} == {"t/a": errno.ENOSPC, "t/b": errno.EIO}
    assert small.run("ls -A t").stdout == "a\n"


def test_holes_take_no_room_in_either_direction(small, tmp_path: Path) -> None:
    tree = tmp_path / "tree"
    tree.mkdir()
    layouts = {"huge": (300 * MB, [0, 5000, 150 * MB + 1]), "tail": (40 * MB, [40 * MB - 4]), "none": (40 * MB, [])}
    for name, (size, places) in (layouts | {f"small{number}": (3 * MB, [MB]) for number in range(8)}).items():
        with open(tree / name, "wb") as file:
            file.truncate(size)
            for place in places:
                os.pwrite(file.fileno(), b"data", place)
    small.files.upload(tree, "tree")
    small.files.download("tree", tmp_path / "back", max_bytes=500 * MB)
    assert subprocess.run(["diff", "-r", tree, tmp_path / "back"]).returncode == 0
    assert sum(map(room, (tmp_path / "back").iterdir())) < MB


def test_download_is_bounded_by_the_sandboxs_disk_or_by_max_bytes(small, tmp_path: Path) -> None:
    small.run("mkdir t; truncate -s 100G huge; truncate -s 9M t/a t/b; printf 12345 >five")
    for remote in ("huge", "t", "."):
        with pytest.raises(sdk.LimitError, match=f"{16 * MB} bytes.*max_bytes"):
            small.files.download(remote, tmp_path / "out")
    with pytest.raises(sdk.LimitError):
        small.files.download("five", tmp_path / "out", max_bytes=4)
    assert os.listdir(tmp_path) == []
    small.files.download("five", tmp_path / "five", max_bytes=5)
    small.files.download("t", tmp_path / "t", max_bytes=18 * MB)
    assert (tmp_path / "five").read_text() == "12345" and (tmp_path / "t/b").stat().st_size == 9 * MB


def test_tilde_is_the_home_in_every_call(client, tmp_path: Path) -> None:
    files = client.files
    files.write({"~/note.txt": b"x"})
    files.mkdir(["~/a/b"])
    files.symlink("note.txt", "~/link")
    files.rename("~/a", "~/c")
    files.download("~/note.txt", tmp_path / "note")
    files.upload(tmp_path / "note", "~/c/copy")
    files.remove(["~/c/b"])
    assert client.run("ls -A; cd; cat link c/copy; ls c").stdout == "xxcopy\n"
    assert files.read(["~/link"]) == {"~/link": b"x"} and files.stat("~").type == "directory"
    assert [entry.path for entry in files.list("~")] == ["~/c", "~/link", "~/note.txt"]
    assert [entry.path for entry in files.find("~/c/*", "~")] == ["~/c/copy"]
    assert [match.path for match in files.grep("x", "~/c")] == ["~/c/copy"]


def test_folder_that_is_named_tilde_is_never_taken_for_the_home(client) -> None:
    client.files.write({"./~/f": b"here", "~x": b"", "~/f": b"home"})
    assert [entry.path for entry in client.files.find("*")] == ["./~", "./~/f", "~x"]
    [entry] = client.files.list("./~")
    assert client.files.read([entry.path]) == {"./~/f": b"here"}


def test_tree_3000_folders_deep_is_searched_and_removed_and_a_copy_of_it_raises(client, tmp_path: Path) -> None:
    client.run(["python3", "-c", DEEPEN, "3000"])
    client.files.write({"d/" * 100 + "f": b"needle", "f": b"needle"})
    wanted = ["d/" * depth + "f" for depth in (3000, 100, 0)]
    for found in (client.files.find("f"), client.files.grep("needle")):
        assert [each.path for each in found] == wanted and not found.errors
    try:
        with pytest.raises(sdk.FileError) as caught:
            client.files.download("d", tmp_path / "deep/d")
        assert [error.errno for error in caught.value.errors.values()] == [errno.ENAMETOOLONG]
        subprocess.run([sys.executable, "-c", DEEPEN, "3000"], cwd=tmp_path, check=True)
        with pytest.raises(sdk.FileError) as caught:
            client.files.upload(tmp_path / "d", "up")
        assert caught.value.errno == errno.ENAMETOOLONG
    finally:
        subprocess.run(["rm", "-rf", tmp_path / "deep", tmp_path / "d"], check=True)  # too deep for pytest
    client.files.remove(["d", "up"])
    assert client.run("ls -A").stdout == "f\n"


def test_search_of_a_tree_that_is_too_deep_raises_and_the_tree_can_be_removed(client) -> None:
    client.run(["python3", "-c", DEEPEN, "9000"])
    for search in (client.files.find, client.files.grep):
        with pytest.raises(sdk.LimitError, match="16 KB"):
            search("f")
    client.files.remove(["d"])
    assert client.files.list() == []
