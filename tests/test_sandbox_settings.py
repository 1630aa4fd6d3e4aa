"""The `sandbox` group: limits, roots, images and mounts, on every allocator."""

import errno
import os
import re
from pathlib import Path

import pytest

from support.harness import ORDINARY_UID, Manager, remains_of, wait_for
from support.processes import sandbox_process, status_of

SMALL = 'sandbox = { memory = "128M"; disk = "32M"; pids = 48; };'


@pytest.fixture
def small(serve, runtime, request):
    """A sandbox to abuse. Its neighbour, and the manager, must not notice."""
    manager = serve(runtime + getattr(request, "param", SMALL))
    neighbour = manager.claim()
    yield manager.claim()
    assert neighbour.sh("head -c 20M /dev/zero >f; echo fine") == "fine\n"
    assert manager.claim().sh("echo fine") == "fine\n"


# With more memory, so that it meets the limit on processes first.
@pytest.mark.parametrize("small", [SMALL.replace("128M", "1G")], indirect=True, ids=["roomy"])
@pytest.mark.also_on("kata")
def test_fork_bomb_ends_in_its_sandbox(small):
    count = (
        "import os, signal\nn = 0\ntry:\n while os.fork(): n += 1\n signal.pause()\n"
        "except OSError: print(n); os.kill(0, 9)"
    )
    assert 40 <= int(small.exec("--", "python3", "-uc", count, status=137).out) <= 48
    wait_for(lambda: small.count("python3") == 0, "the children to go")
    bomb = "exec python3 -c 'import os\nwhile 1:\n try: os.fork() or os.setsid()\n except OSError: pass'"
    small.exec("--timeout", "2s", "-c", bomb, status=124)
    assert small.count("python3") == 0


def test_disk_filler_gets_enospc_across_all_roots(small, tmp_path):
    small.sh("echo old >kept; head -c 20M /dev/zero >/tmp/a")
    for place in ("/workspace", "/var/tmp", "$HOME", "/dev/shm"):
        assert "No space left" in small.exec("-c", f"head -c 20M /dev/zero >{place}/b", status=1).err
        small.sh(f"rm {place}/b")
    (tmp_path / "big").write_bytes(bytes(20 << 20))
    assert "No space left" in small.cp(tmp_path / "big", "kept", status=1).err
    assert small.sh("ls -A; cat kept") == "kept\nold\n"


def is_cpu_cgroup(path):
    return any(os.path.exists(f"{path}/{name}") for name in ("cpu.max", "cpu.cfs_quota_us"))


@pytest.mark.plain_only
@pytest.mark.also_on("kata")
def test_cpu_is_held_to_its_share(serve, runtime):
    sandbox = serve(runtime + "min = 0; sandbox = { cpus = 0.25; };").claim()
    cgroup = next(path for path in remains_of(sandbox.id, "/dev/null") if is_cpu_cgroup(path))

    def throttled():
        with open(f"{cgroup}/cpu.stat") as stat:
            return int(dict(line.split() for line in stat)["nr_throttled"])

    before = throttled()
    sandbox.exec("--timeout", "1s", "-c", "while :; do :; done", status=124)
    assert throttled() > before


def snapshot(root):
    return sorted((str(path), path.lstat().st_mtime_ns) for path in [root, *root.rglob("*")])


@pytest.mark.also_on("kata")
def test_image_is_shown_and_never_written(serve, runtime, image):
    before = snapshot(image)
    manager = serve(runtime + 'sandbox = { rootfs = "image"; workdir = "/testbed"; env = [ "K=V" ]; };')
    first = manager.claim()
    script = (
        "echo $0 $K; stat -c %Y src/a.txt; echo more >>src/a.txt; cat src/a.txt; ls /usr || touch /opt/x || echo ro"
    )
    assert first.sh(script) == "sh V\n1000000\nfrom the image\nmore\nro\n"
    assert manager.claim().sh("cat src/a.txt") == "from the image\n"
    assert snapshot(image) == before


def test_mounts_are_read_only_and_roots_may_nest(serve, runtime, warmcell):
    data = warmcell.folder / "data"
    data.mkdir()
    (data / "f").write_text("shared\n")
    for path in (data, data / "f"):
        path.chmod(0o777)
    settings = 'mounts = [ "data:/workspace/in/data", "data:/data" ]; writable = [ "/srv/out", "/tmp/deep/er" ];'
    sandbox = serve(f"{runtime} sandbox = {{ {settings} }};").claim()
    assert sandbox.sh("touch in/mine /srv/out/f /tmp/deep/er/f; cat in/data/f /data/f") == "shared\n" * 2
    assert "Read-only" in sandbox.exec("-c", "echo x >>/data/f", status=1).err
    sandbox.sh("unshare -Urm sh -c 'mount -o remount,bind,rw /data; echo x >>/data/f'", status=1)
    assert "Read-only" in sandbox.cp(data / "f", "in/data/g", status=1).err
    assert os.listdir(data) == ["f"] and (data / "f").read_text() == "shared\n"


def test_sandbox_that_cannot_be_built_says_why_at_once(warmcell, runtime):
    config = warmcell.write_config(runtime + 'sandbox = { writable = [ "/usr/no-such-folder" ]; };')
    assert "/usr/no-such-folder" in warmcell("run", "--config", config, "--", "true", status=125).err
    assert not list(warmcell.folder.glob("warmcell-*"))


def test_host_keeps_the_files_of_a_gvisor_sandbox_read_only_too(serve):
    manager = serve("min = 0; max = 0;")
    manager.claim()
    status = Path(f"/proc/{next(manager.state.rglob('sandbox.pid')).read_text()}/status").read_text()
    runsc = re.search(r"PPid:\s+(\d+)", status)[1]
    sources = re.findall(r"/source\d+ (\w+)", Path(f"/proc/{runsc}/mountinfo").read_text())
    assert len(sources) >= 2 and set(sources) == {"ro"}


def test_without_root_runsc_is_root_of_a_user_namespace_in_which_the_users_files_are_read_only(ordinary):
    data = ordinary.folder / "data"
    data.mkdir()
    (data / "mine").write_text("shown\n")
    os.chown(data / "mine", ORDINARY_UID, ORDINARY_UID)
    manager = Manager(ordinary, 'min = 0; max = 0; sandbox = { mounts = [ "data:/data" ]; };')
    try:
        sandbox = manager.claim()
        assert sandbox.sh("cat /data/mine; ! echo changed >/data/mine; ls -l /usr/bin 2>&1 >/dev/null") == "shown\n"
        runsc = Path("/proc", status_of(sandbox_process(manager, sandbox.id))["PPid"])
        assert b"--rootless" not in (runsc / "cmdline").read_bytes()
        assert (runsc / "uid_map").read_text().split() == ["0", str(ORDINARY_UID), "1"]
        assert set(re.findall(r"/source\d+ (\w+)", (runsc / "mountinfo").read_text())) == {"ro"}
        [as_runsc_sees_it] = runsc.glob("cwd/source*/mine")
        with pytest.raises(OSError) as refusal:
            as_runsc_sees_it.write_text("changed")
        assert refusal.value.errno == errno.EROFS
    finally:
        assert manager.stop() == 0, manager.log
    assert not remains_of(sandbox.id, manager.state)


def test_without_root_gvisor_works_without_directfs(ordinary):
    config = ordinary.write_config('allocator = { plugin = "gvisor"; directfs = false; };')
    assert "gVisor" in ordinary("run", "--config", config, "--", "dmesg").out


@pytest.mark.parametrize("option", ["directfs = false;", 'platform = "ptrace";'])
def test_gvisor_works_with_other_options(warmcell, option):
    config = warmcell.write_config(f'allocator = {{ plugin = "gvisor"; {option} }};')
    assert "gVisor" in warmcell("run", "--config", config, "--", "dmesg").out
