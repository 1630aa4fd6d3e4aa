"""`warmcell image`: its sources, and what it leaves in the store."""

import gzip
import json
import os
import shutil
import signal
import stat
import struct
import subprocess
import tarfile
from pathlib import Path

import pytest

from support import images
from support.harness import ORDINARY_UID, as_user, processes_naming, wait_for, with_own_mounts
from support.images import docker_archive, entry, folder, hard_link, layout, symlink, tar


@pytest.fixture(autouse=True)
def offline(warmcell):
    """A source that is misread must not reach a registry."""
    images.need(shutil.which("skopeo") and shutil.which("umoci"), "skopeo or umoci")
    warmcell.prefix = with_own_mounts()
    warmcell.env["https_proxy"] = ""


def says(text):
    return tar(entry("says", text.encode()))


def store_of(cli):
    return Path(cli.json("image", "ls")["store"])


def root_of(cli, name):
    store = store_of(cli)
    return store / "content" / os.readlink(store / "names" / name) / "rootfs"


def contents(cli):
    return sorted(path.name for path in store_of(cli).glob("content/*"))


def added(cli, *arguments, **options):
    cli("image", "add", "x", *arguments, **options)
    return (root_of(cli, "x") / "says").read_text()


def skopeo_copy(cli, *arguments):
    no_cache = ["unshare", "-m", "sh", "-ec", 'mount -t tmpfs none /var/lib; exec "$@"', "-"]
    subprocess.run(
        [*cli.prefix, *no_cache, "skopeo", "copy", "-q", *arguments], cwd=cli.folder, env=cli.env, check=True
    )


def fake_tool(cli, name, script):
    path = cli.folder / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return {"PATH": f"{path.parent}:{cli.env['PATH']}"}


def test_images_are_added_listed_replaced_and_removed(warmcell):
    assert warmcell.json("image", "ls") == {"store": f"{warmcell.folder}/home/images", "images": []}
    source = layout(warmcell.folder / "oci", says("one"), env=["A=1", "BARE", "A=2", "B=x= y"])
    first = warmcell.json("image", "add", "app:1.0", "oci")
    assert first["digest"] == json.loads((source / "index.json").read_text())["manifests"][0]["digest"]
    assert (first["source"], first["env"]) == (f"oci:{source}", ["A=2", "B=x= y"]) and first["size_bytes"] > 0
    assert added(warmcell, "oci") == "one"
    foreign = layout(warmcell.folder / "other", says("two"), architecture="s390x")
    assert "is for linux/s390x" in warmcell("image", "add", "x", foreign).err
    assert (root_of(warmcell, "x") / "says").read_text() == "two" and len(contents(warmcell)) == 2
    assert [line.split()[0] for line in warmcell("image", "ls").out.splitlines()] == ["NAME", "app:1.0", "x"]

    warmcell("image", "rm", "x")
    assert warmcell.json("image", "ls")["images"] == [first] and len(contents(warmcell)) == 1
    assert 'no image "x"' in warmcell("image", "rm", "x", status=1).err


@pytest.mark.plain_only
def test_every_way_to_name_a_file_finds_its_image(warmcell):
    here = warmcell.folder
    layout(here / "untagged", says("untagged"), tag=None)
    layout(here / "a:b c", says("colon"), tag="v1")
    for tag in ("v1", "latest"):
        layout(here / "two", says(tag), tag=tag)
    subprocess.run(["tar", "-cf", "two.tar", "-C", "two", "."], cwd=here, check=True)
    subprocess.run(["tar", "-czf", "one.tgz", "-C", "untagged", "."], cwd=here, check=True)
    saved = docker_archive(here / "app:1.tar", {"app:1": says("saved")})
    (here / "saved.tar.gz").write_bytes(gzip.compress(saved.read_bytes()))
    docker_archive(here / "both", {"a:1": says("a"), "b:2": says("b")})
    zstd = ["--dest-compress-format=zstd", "oci:untagged", "oci:zstd"]
    skopeo_copy(warmcell, *zstd)
    skopeo_copy(warmcell, "docker-archive:both:a:1", "dir:parts")
    expected = {
        "untagged/": "untagged",
        "a:b c": "colon",
        "./a:b c:v1": "colon",
        "two": "latest",
        f"oci:{here}/two:v1": "v1",
        "two.tar:v1": "v1",
        "oci-archive:two.tar:latest": "latest",
        "one.tgz": "untagged",
        "app:1.tar": "saved",
        "docker-archive:saved.tar.gz": "saved",
        "both:b:2": "b",
        "zstd": "untagged",
        "dir:parts": "a",
    }
    assert {source: added(warmcell, source) for source in expected} == expected
    for source in ("both", "two.tar"):
        assert "several images" in warmcell("image", "add", "x", source, status=2).err


def test_bad_input_is_refused_and_changes_nothing(warmcell):
    here = warmcell.folder
    assert added(warmcell, layout(here / "good", says("good"))) == "good"
    before = contents(warmcell)
    for name in ("", "..", "../y", "a/b", "/y", ".y", "a b", "y" * 129):
        assert "cannot be the name" in warmcell("image", "add", name, "good", status=2).err
    warmcell("image", "rm", "../format", status=2)
    for words in ([], ["add", "x"], ["rm"], ["ls", "x"], ["pull", "x"]):
        assert "Usage" in warmcell("image", *words, status=2).err

    (here / "plain").mkdir()
    (here / "export.tar").write_bytes(says("no image"))
    (here / "cut.tgz").write_bytes(gzip.compress(docker_archive(here / "whole", {"a:1": says("a")}).read_bytes())[:-20])
    os.mkfifo(here / "fifo")
    for tag in ("v1", "v2"):
        layout(here / "two", says(tag), tag=tag)
    layout(here / "empty")
    layout(here / "huge", says(""), env=["A=" + "x" * 200_000])
    layout(here / "cut", says("x" * 5000)[:2000])
    blob = max((layout(here / "changed", says("right")) / "blobs/sha256").iterdir(), key=lambda p: p.stat().st_size)
    blob.write_bytes(gzip.compress(says("wrong"), 0, mtime=0))
    for source, words in {
        "": "names no image",
        "./none": "No such file",
        "none.tar.gz": "No such file",
        "oci:none:v1": "No such file",
        "plain": "sandbox.rootfs",
        "export.tar": "docker export",
        "cut.tgz": "unexpected end of file",
        "fifo": "neither a file nor a folder",
        "two": "its tags are: v1, v2",
        "two:v3": 'no tag "v3"',
        "https://a.test/x": "is a URL",
        "empty": "no layers",
        "huge": "ENV is limited",
        "cut": "unexpected EOF",
        "changed": "Digest did not match",
    }.items():
        assert words in warmcell("image", "add", "x", source, status=2).err
    assert "apt-get install skopeo" in warmcell("image", "add", "x", "good", status=1, env=without(warmcell)).err
    assert contents(warmcell) == before and (root_of(warmcell, "x") / "says").read_text() == "good"


def without(cli):
    """A PATH that has only what the prefix runs."""
    (cli.folder / "few").mkdir()
    for name in ("unshare", "sh", "mount", "ip"):
        (cli.folder / "few" / name).symlink_to(shutil.which(name, path=cli.env["PATH"]))
    return {"PATH": str(cli.folder / "few")}


@pytest.mark.plain_only
def test_only_a_registry_on_loopback_goes_unverified(warmcell):
    env = fake_tool(warmcell, "skopeo", 'echo "$@" >&2; exit 1')
    (warmcell.folder / "debian").mkdir()
    remote = ("debian:12", "localhost:5000", "localhost.a.test/x", "127.0.0.1.a.test:5000/x", "a.test/localhost/x")
    for source in (*remote, "localhost/x", "127.0.0.2:5000/x:1"):
        argv = warmcell("image", "add", "x", source, status=1, env=env).err
        assert f" docker://{source} " in argv and ("tls-verify=false" in argv) == (source not in remote)


@pytest.mark.plain_only
def test_registry_is_verified_unless_the_user_says_otherwise(warmcell):
    here = warmcell.folder
    certificate = ["-subj", "/CN=r", "-addext", "subjectAltName=IP:192.0.2.1", "-keyout", "key", "-out", "ca.crt"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    subprocess.run(["openssl", "req", "-x509", *key, *certificate], cwd=here, check=True, capture_output=True)
    tls = {"certificate": str(here / "ca.crt"), "key": str(here / "key")}
    with images.registry(here / "http", ":5000", with_own_mounts("ip address add 192.0.2.1 dev lo")) as plain:
        warmcell.prefix = ["nsenter", f"--net=/proc/{plain.pid}/ns/net"]
        push = ["--dest-tls-verify=false", "--format=v2s2", f"oci:{layout(here / 'oci', says('pulled'))}"]
        skopeo_copy(warmcell, *push, "docker://127.0.0.1:5000/x:1")

        assert added(warmcell, "127.0.0.1:5000/x:1") == added(warmcell, "docker://localhost:5000/x:1") == "pulled"
        assert "manifest unknown" in warmcell("image", "add", "x", "127.0.0.1:5000/x:2", status=1).err
        assert "--insecure" in warmcell("image", "add", "x", "192.0.2.1:5000/x:1", status=1).err
        assert added(warmcell, "192.0.2.1:5000/x:1", "--insecure") == "pulled"
        conf = here / ".config/containers/registries.conf"
        conf.parent.mkdir(parents=True)
        conf.write_text('[[registry]]\nlocation = "192.0.2.1:5000"\ninsecure = true\n')
        assert added(warmcell, "192.0.2.1:5000/x:1", env={"HOME": str(here)}) == "pulled"

        with images.registry(here / "https", "192.0.2.1:5443", warmcell.prefix, tls):
            assert "unknown authority" in warmcell("image", "add", "x", "192.0.2.1:5443/x:1", status=1).err
            assert added(warmcell, "192.0.2.1:5443/x:1", env={"SSL_CERT_FILE": "ca.crt"}) == "pulled"


@pytest.fixture(params=["root", "ordinary"])
def user(request, warmcell):
    return warmcell if request.param == "root" else request.getfixturevalue("ordinary")


@pytest.mark.plain_only
def test_store_holds_nothing_privileged(user):
    capability = struct.pack("<5I", 0x02000001, 1 << 5, 0, 0, 0).decode()
    layer = tar(
        entry("setuid", b"x", mode=0o6755),
        entry("capable", b"x", pax_headers={"SCHILY.xattr.security.capability": capability}),
        entry("null", type=tarfile.CHRTYPE, devmajor=1, devminor=3, mode=0o666),
        entry("fifo", type=tarfile.FIFOTYPE),
        folder("shut", 0),
        entry("shut/in", b"x", mode=0, uid=1234),
    )
    user("image", "add", "x", layout(user.folder / "oci", layer))
    root, store = root_of(user, "x"), store_of(user)
    modes = {path.name: stat.filemode(path.lstat().st_mode) for path in root.rglob("*")}
    assert modes == {
        "setuid": "-rwxr-xr-x",
        "capable": "-rw-r--r--",
        "null": "-rw-rw-rw-",
        "shut": "drwx------",
        "in": "-r--------",
    }
    assert "security.capability" not in os.listxattr(root / "capable")
    assert {path.lstat().st_uid for path in root.rglob("*")} == {store.stat().st_uid}
    assert stat.filemode(store.stat().st_mode) == "drwx------"
    user("image", "rm", "x")
    assert not contents(user)


@pytest.mark.plain_only
def test_no_layer_archive_or_tool_writes_outside(user):
    outside = user.folder / "outside"
    outside.mkdir()
    outside.chmod(0o777)
    (outside / "kept").write_text("kept")
    assert added(user, layout(user.folder / "good", says("good"))) == "good"
    through_link = tar(symlink("link", outside), entry("link/new"), entry("link/.wh.kept"))
    layers = [
        through_link,
        tar(entry(f"{'../' * 20}{outside}/new")),
        tar(hard_link("h", outside / "kept")),
        tar(entry(".wh...")),
    ]
    for number, layer in enumerate(layers):
        user("image", "add", "y", layout(user.folder / f"oci{number}", says(""), layer), status=None)
    by_descriptor = [f"/proc/self/fd/{number}{'/..' * 20}" for number in range(3, 7)]
    inherited = os.open(outside, os.O_RDONLY)
    for root in ("", *by_descriptor, f"/proc/self/fd/{inherited}{'/..' * 20}", f"/proc/{os.getpid()}/root"):
        (user.folder / "a.tar").write_bytes(tar(symlink("link", f"{root}{outside}"), entry("link/new")))
        user("image", "add", "y", "oci-archive:a.tar", status=2, pass_fds=[inherited])
    os.close(inherited)
    env = fake_tool(user, "umoci", f"touch $TMPDIR/own && touch {outside}/new")
    assert "outside/new': Read-only" in user("image", "add", "y", "good", status=2, env=env).err
    assert os.listdir(outside) == ["kept"] and (outside / "kept").stat().st_nlink == 1
    assert (root_of(user, "x") / "says").read_text() == "good" and len(contents(user)) == 2


@pytest.mark.plain_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_add_leaves_the_old_image_and_spares_other_adds(ordinary, number):
    assert added(ordinary, layout(ordinary.folder / "old", says("old"))) == "old"
    store = store_of(ordinary)
    env = fake_tool(ordinary, "umoci", 'mkdir -p $TMPDIR/shut/in; chmod 0 $TMPDIR/shut; exec tail -f "$0"')
    with ordinary.start("image", "add", "x", layout(ordinary.folder / "new", says("new")), env=env) as process:
        try:
            wait_for(lambda: list(store.glob("content/*/work/shut/in")), "the unpacking")
            ordinary("image", "add", "y", "new")
            assert len(contents(ordinary)) == 3
        finally:
            process.send_signal(number)
        try:
            assert process.wait(timeout=60) == -number
        finally:
            process.kill()
    wait_for(lambda: not processes_naming(f"{ordinary.folder}/bin/umoci"), "the tool to end")
    assert len(contents(ordinary)) == (3 if number == signal.SIGKILL else 2)
    ordinary("image", "rm", "y")
    assert len(contents(ordinary)) == 1 and (root_of(ordinary, "x") / "says").read_text() == "old"


def test_adds_at_once_leave_one_whole_image(warmcell):
    sources = [layout(warmcell.folder / str(n), says(str(n)), env=[f"N={n}"]) for n in range(4)]
    processes = [warmcell.start("image", "add", "x", source) for source in sources]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [(b"", 0)] * 4
    [image] = warmcell.json("image", "ls")["images"]
    assert image["env"] == ["N=" + (root_of(warmcell, "x") / "says").read_text()] and len(contents(warmcell)) == 1


@pytest.mark.plain_only
@pytest.mark.parametrize("room", ["1m", "3m"], ids=["while copying", "while unpacking"])
def test_full_disk_leaves_the_old_image(warmcell, room):
    layout(warmcell.folder / "small", says("small"))
    layout(warmcell.folder / "large", tar(entry("data", os.urandom(2 << 20))))
    script = '"$0" image add x small >/dev/null; ! "$0" image add x large'
    script += "; cat home/images/content/*/rootfs/*; ls home/images/content/*"
    warmcell.prefix = [
        *with_own_mounts(f"mkdir home; mount -t tmpfs -o size={room},mode=700 none home"),
        "sh",
        "-ec",
        script,
    ]
    result = warmcell()
    assert "no space left" in result.err and result.out == "smallabout\nenv\nrootfs\n"


@pytest.mark.plain_only
def test_store_is_found_from_the_environment(warmcell, ordinary):
    home = ordinary.folder
    for cli, env, expected in [
        (warmcell, {"HOME": "/root"}, "/var/lib/warmcell/images"),
        (warmcell, {"WARMCELL_HOME": "h"}, f"{warmcell.folder}/h/images"),
        (ordinary, {"WARMCELL_HOME": "h", "WARMCELL_IMAGES": "i"}, f"{home}/i"),
        (ordinary, {"HOME": str(home)}, f"{home}/.local/share/warmcell/images"),
        (ordinary, {"HOME": str(home), "XDG_DATA_HOME": f"{home}/d"}, f"{home}/d/warmcell/images"),
        (ordinary, {"HOME": "/root"}, f"{home}/warmcell/images"),
    ]:
        cli.prefix = with_own_mounts("mount -t tmpfs -o mode=755 none /var/lib") + (
            as_user(ORDINARY_UID) if cli is ordinary else []
        )
        assert cli.json("image", "ls", env={"WARMCELL_HOME": ""} | env)["store"] == expected


def test_folder_that_is_no_store_of_this_version_is_left_alone(warmcell):
    source = layout(warmcell.folder / "oci", says("x"))
    assert "is not empty" in warmcell("image", "add", "x", source, status=1, env={"WARMCELL_IMAGES": "oci"}).err
    warmcell("image", "add", "x", source)
    store = store_of(warmcell)
    (store / "format").write_text("2\n")
    before = sorted(store.rglob("*"))
    for words in (["ls"], ["rm", "x"], ["add", "y", source]):
        assert "from a later warmcell" in warmcell("image", *words, status=1).err
    assert sorted(store.rglob("*")) == before
