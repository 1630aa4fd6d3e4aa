"""How files behave, through libwarmcell and through the Python package, on every allocator."""

import errno
import os
import random
import subprocess
import time

import pytest

import warmcell as sdk
from support.harness import SWAPPER, wait_for

ODD = os.fsdecode(b"odd \xff\n:name")
LISTING = "{ find . -printf '%p %y %m %l\\0'; find . -type f -exec md5sum -z {} +; } | LC_ALL=C sort -z"


def codes(function, *args, **options):
    with pytest.raises(sdk.FileError) as caught:
        function(*args, **options)
    return {path: error.errno for path, error in caught.value.errors.items()}


def paths(found):
    return [item.path for item in found]


def listing(folder):
    return subprocess.check_output(["bash", "-c", LISTING], cwd=folder)


def test_parents_that_a_write_makes_belong_to_the_command_user(client):
    client.files.write({"a/b/c.txt": b"x"})
    assert client.run("touch a/b/d && echo more >>a/b/c.txt && find a ! -user user").stdout_bytes == b""
    assert client.files.read(["a/b/c.txt", "/workspace/a/b/d"]) == {"a/b/c.txt": b"xmore\n", "/workspace/a/b/d": b""}


def test_files_of_any_size_and_name_come_back_whole(client):
    generator = random.Random(1)
    sizes = [0, 1, 3_499_900, 3_500_000, 4 << 20, *(generator.randrange(20_000) for _ in range(400))]
    files = {f"d{number % 9}/{ODD}{number}": generator.randbytes(size) for number, size in enumerate(sizes)}
    client.files.write(files)
    assert client.files.read(list(files)) == files


def test_what_exists_is_respected_after_many_new_files(client):
    client.run("mkdir -p t/d; cd t; touch tool target shut; chmod 750 tool; chmod 400 shut; ln -s target link; cd ..")
    files = {}
    for name in ("tool", "link", "shut", "d"):
        files |= {f"t/{name}{number // 5}/{number}": b"new" for number in range(20)} | {f"t/{name}": name.encode()}
    assert codes(client.files.write, files) == {"t/shut": errno.EACCES, "t/d": errno.EISDIR}
    shown = client.run("cd t; stat -c '%a %s %F' tool link target shut; find . -type f | wc -l").stdout_bytes
    assert shown == b"750 4 regular file\n777 6 symbolic link\n644 4 regular file\n400 0 regular empty file\n83\n"


def test_each_path_has_its_own_result(client):
    client.run(
        "echo fine >good; echo 12345678 >large; mkdir d; mkfifo fifo; touch secret; chmod 0 secret; ln -s good l"
    )
    asked = ["missing", "good", "d", "fifo", "secret", "/etc/passwd", "good/x", "l", "large", "x" * 5000]
    with pytest.raises(FileNotFoundError) as caught:
        client.files.read(asked, max_bytes=8)
    assert caught.value.results == {"good": b"fine\n", "l": b"fine\n"}
    assert [errno.errorcode[error.errno] for error in caught.value.errors.values()] == [
        *("ENOENT", "EISDIR", "EINVAL", "EACCES", "EACCES", "ENOTDIR", "EFBIG", "ENAMETOOLONG")
    ]
    assert codes(client.files.write, {"/usr/x": b"", "new": b"n", "d": b"", "secret": b""}) == {
        "/usr/x": 13,
        "d": 21,
        "secret": 13,
    }
    assert client.run("cat new").stdout == "n"


def test_write_sets_a_mode_only_when_asked(client):
    client.files.write({"run": b"#!/bin/sh\necho 1"}, mode=0o750)
    client.files.write({"run": b"#!/bin/sh\necho 2"})
    assert client.run(["./run"]).stdout == "2\n"
    entry = client.files.stat("run")
    assert (entry.type, entry.size, entry.mode) == ("file", 16, 0o750) and abs(entry.mtime - time.time()) < 600


def test_folders_symlinks_renames_and_removals(client):
    files = client.files
    files.mkdir(["a/b/c", "a/b/d", "a/b", "a/b", "a.x/"])
    files.write({"a/b/c/f": b"x"})
    assert codes(files.mkdir, ["a/b/c/f/g", "a/b/c/f", "new/" + "x" * 300, "new"]).keys() == {
        *("a/b/c/f/g", "a/b/c/f", "new/" + "x" * 300)
    }
    files.symlink("../a/b", "new/link")
    assert codes(files.symlink, "x", "a/b/c/f") == {"a/b/c/f": errno.EEXIST}
    assert (files.stat("new/link").target, files.stat("new/link", follow=True).type) == ("../a/b", "directory")
    files.remove(["new/link/", "a/b/c/f", "a/b/c"])
    files.rename("a/b", "moved/here")
    assert list(codes(files.rename, "missing", "never/made").values()) == [errno.ENOENT]
    assert codes(files.remove, [".", "/tmp", "gone", "a.x", "/usr"]) == {".": 16, "/tmp": 16, "gone": 2, "/usr": 13}
    assert paths(files.find("*")) == ["a", "moved", "moved/here", "moved/here/d", "new"]


@pytest.fixture
def tree(tmp_path):
    top = tmp_path / "tree"
    for folder in ("empty", "locked/deeper", "src/.git", "src/pkg"):
        (top / folder).mkdir(parents=True)
    for name in ("locked/deeper/in", "src/.git/HEAD", "src/pkg/a.py", "src/pkg/a.pyc", "run.sh", ODD):
        (top / name).write_text(ascii(name))
    (top / "large").write_bytes(os.urandom(5 << 20))
    (top / "link").symlink_to("../nowhere")
    (top / "src/up").symlink_to(tmp_path)
    for name, mode in (("run.sh", 0o750), ("locked/deeper", 0o500), ("locked", 0o555), ("empty", 0o770)):
        (top / name).chmod(mode)
    return top


@pytest.mark.every_combination
def test_tree_keeps_all_on_its_way_in_across_and_out(client, tree, tmp_path):
    for _ in range(2):  # the second time, it merges into what is locked
        client.files.upload(tree, "in/tree")
        assert client.run(LISTING, cwd="in/tree").stdout_bytes == listing(tree)
        client.files.download("in/tree", tmp_path / "out/back")
        assert listing(tmp_path / "out/back") == listing(tree)
    client.run("chmod -R u+w in")
    before = client.run(LISTING, cwd="in/tree").stdout_bytes
    client.files.rename("in/tree", "/tmp/tree")
    assert client.run(f"ls -A /workspace/in; {LISTING}", cwd="/tmp/tree").stdout_bytes == before


def test_copies_merge_into_exactly_that_path(client, tree, tmp_path):
    client.files.write({"t/kept": b"k"})
    client.files.upload(tree, "t", exclude=[".git", "*.{pyc,sh}", "/l*", "odd*", "src/**/up"])
    assert paths(client.files.find("*", "t")) == ["t/empty", "t/kept", "t/src", "t/src/pkg", "t/src/pkg/a.py"]
    client.files.upload(tree / "run.sh", "t/renamed")
    client.files.download("t/renamed", tmp_path / "one")
    assert (tmp_path / "one").read_text() == "'run.sh'" and (tmp_path / "one").stat().st_mode & 0o777 == 0o750
    client.run("mkfifo t/fifo; chmod u+s t/renamed")
    assert codes(client.files.download, "t", tree) == {"t/fifo": errno.EINVAL}
    assert (tree / "kept").exists() and (tree / "large").exists() and not (tree / "renamed").stat().st_mode & 0o7000
    assert codes(client.files.download, "missing", tmp_path / "never") == {"missing": errno.ENOENT}
    assert codes(client.files.upload, tmp_path / "never", "x") == {str(tmp_path / "never"): errno.ENOENT}
    for remote, name in (("t/kept", "link"), ("t/src", "src/up")):  # as an earlier download could have left them
        assert list(codes(client.files.download, remote, tree / name).values()) == [errno.ELOOP]
    os.mkfifo(tmp_path / "device")
    assert list(codes(client.files.download, "t/kept", tmp_path / "device").values()) == [errno.EEXIST]


def test_listings_are_sorted_and_say_when_they_hit_a_limit(client):
    names = ["a.txt", "a/b.py", "a/c/.d.py", "a/c/e.c", "b.py"]
    client.files.write(dict.fromkeys(names, b"x"))
    client.run("ln -s a link; mkdir -m 0 z")
    assert [(e.path, e.type) for e in client.files.list("a")] == [("a/b.py", "file"), ("a/c", "directory")]
    assert paths(client.files.list("/workspace/link/c/")) == ["/workspace/link/c/.d.py", "/workspace/link/c/e.c"]
    found = client.files.find("*.*")
    assert paths(found) == names and not found.truncated and list(found.errors) == ["z"]
    assert paths(client.files.find("**/*.py")) == paths(client.files.find("*.py")) == ["a/b.py", "a/c/.d.py", "b.py"]
    assert paths(client.files.find("*/*.{c,txt}", "a")) == ["a/c/e.c"]
    assert (
        paths(client.files.find("/workspace/a/*.py")) == paths(client.files.find("/workspace/a/b*", "a")) == ["a/b.py"]
    )
    with pytest.raises(sdk.InvalidError, match="not below /workspace/"):
        client.files.find("/tmp/*")
    cut = client.files.find("*.*", limit=3)
    assert paths(cut) == names[:3] and cut.truncated and not client.files.list("a", limit=2).truncated
    assert codes(client.files.list, "missing") == {"missing": errno.ENOENT}


def test_grep_finds_lines_and_bounds_its_work(client):
    long_line = b"x" * 400_000 + b"needle" + b"y" * 5000
    client.files.write(
        {
            "b.py": "one\nNeedle é\r\n\nlast needle",
            "a/long": b"\xff needle\n" + long_line + b"\nneedle\n",
            "binary": b"needle\0",
            "slow": b"a" * 100 + b"!",
        }
    )
    client.run("mkfifo fifo; ln -s b.py link; ln -s /etc out")
    found = client.files.grep("needle")
    assert [(m.path, m.line) for m in found] == [("a/long", 1), ("a/long", 2), ("a/long", 3), ("b.py", 4)]
    assert found[0].text == "\ufffd needle" and found[3].text == "last needle"
    assert found[1].text_is_cut and "xneedley" in found[1].text and len(found[1].text) <= 2003
    assert [m.line for m in client.files.grep(r"^needle \w", glob="*.py", ignore_case=True)] == [2]
    assert client.files.grep("needl.", literal=True) == [] and client.files.grep("needle", limit=2).truncated
    assert paths(client.files.grep("^$", "link")) == ["link"]
    with pytest.raises(sdk.InvalidError, match="malformed at byte"):
        client.files.grep("(")
    with pytest.raises(sdk.LimitError, match="backtracking"):
        client.files.grep("^(a|aa)+$", "slow")
    found = client.files.grep("^(a|aa)+$|^one")
    assert paths(found) == ["b.py"] and "backtracking" in found.errors["slow"].strerror
    assert codes(client.files.grep, "x", "fifo") == {"fifo": errno.EINVAL}


def test_no_call_leaves_the_roots_while_a_folder_is_swapped_for_a_symlink(client, tmp_path):
    client.run("echo outside | tee /dev/shm/f >/dev/shm/g")
    client.start(["python3", "-c", SWAPPER])
    seen = set()

    def attempt():
        with pytest.raises(sdk.FileError) as caught:
            client.files.read([f"d/{'./' * number}f" for number in range(100)] + ["missing"])
        seen.update(caught.value.results.values(), (error.errno for error in caught.value.errors.values()))
        assert not client.files.grep("outside") and not client.files.find("g")
        codes(client.files.remove, ["d/g", "missing"] + [f"d/{'./' * number}g" for number in range(100)])
        return {b"inside", errno.EACCES} <= seen

    wait_for(attempt, "both cases")
    assert b"outside\n" not in seen and client.run("cat /dev/shm/g").stdout == "outside\n"


@pytest.mark.plain_only
def test_walk_does_not_follow_a_folder_that_became_a_symlink_after_it_was_listed(client):
    """The search of the large file holds the walk up, between reading the names and entering the folder."""
    client.run("echo outside >/dev/shm/f; yes aaaaaaaaaaaaaaaaaaaaaaaaa! | head -n 200 >a; mkdir d")
    client.start("while :; do rmdir d; ln -s /dev/shm d; sleep 0.02; rm d; mkdir d; sleep 0.02; done")

    def was_swapped():
        found = client.files.grep("^(a|aa)+$|outside")
        assert not found
        return "d" in found.errors and found.errors["d"].errno == errno.ENOTDIR

    wait_for(was_swapped, "a swap in mid-walk")


def test_file_that_changes_after_the_plan_is_whole_or_reported(client):
    flip = "while :; do for size in 10 2000000 4000000; do yes $size | head -c $size >new; mv new f; done; rm f; done"
    client.start(flip)
    seen = set()

    def attempt():
        try:
            content = client.files.read(["f"])["f"]
        except FileNotFoundError:
            return False
        assert len(content) == int(content.split()[0])
        seen.add(len(content))
        return len(seen) > 1

    wait_for(attempt, "two sizes")


def test_full_disk_leaves_the_old_file_whole(serve, runtime, connect):
    client = connect(serve(runtime + 'min = 0; sandbox = { disk = "6M"; };').claim().handle_path.read_text())
    client.files.write({"f": b"old", "/tmp/filler": bytes(4 << 20)})
    for size in (3 << 20, 8 << 20):
        assert codes(client.files.write, {"f": bytes(size)}) == {"f": errno.ENOSPC}
    assert list(codes(client.files.rename, "/tmp/filler", "f").values()) == [errno.ENOSPC]
    assert client.run("ls -A; cat f; wc -c </tmp/filler").stdout == "f\nold4194304\n"
