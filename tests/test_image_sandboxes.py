"""Sandboxes that run from `sandbox.image`."""

import os
import shutil
from pathlib import Path

import pytest

from support import images
from support.harness import PROCESS, give_subordinate_id, wait_for, with_own_mounts
from support.images import busybox, entry, folder, layout, symlink, tar


@pytest.fixture(autouse=True)
def tools():
    images.need(shutil.which("skopeo") and shutil.which("umoci"), "skopeo or umoci")


def add_version(cli, version):
    source = layout(cli.folder / version, busybox(), tar(entry("version", version.encode())), env=[f"V={version}"])
    cli("image", "add", "app", source)


def versions_kept(cli):
    return sorted(path.read_text() for path in cli.folder.glob("home/images/content/*/rootfs/version"))


@pytest.mark.plain_only
def test_debian_runs_with_its_env_below_the_pools(warmcell):
    tool = tar(entry("opt/app/bin/tool", b"#!/bin/bash\necho tool $A $B $HOME\n", mode=0o755))
    env = ["PATH=/opt/app/bin:/usr/bin", "A=image", "B=image", "HOME=/root"]
    warmcell(
        "image",
        "add",
        "debian:12",
        layout(warmcell.folder / "oci", images.fetched("debian.tar").read_bytes(), tool, env=env),
    )
    script = "tool; readlink /bin; perl -e 'print 6 * 7, qq(\\n)'; head -c 6 /etc/issue; touch ~/f; ! test -u /bin/su"
    for allocator in ("gvisor", "process"):
        pool = f'allocator = {{ plugin = "{allocator}"; }}; sandbox = {{ image = "debian:12"; env = [ "B=pool" ]; }};'
        config = warmcell.write_config(pool)
        assert (
            warmcell("run", "--config", config, "-c", script).out == "tool image pool /home/user\nusr/bin\n42\nDebian"
        )
        assert (
            warmcell("run", "--config", config, "--env", "A=claim", "--", "tool").out == "tool claim pool /home/user\n"
        )


@pytest.mark.plain_only
@pytest.mark.parametrize("who", ["root", "ordinary"])
@pytest.mark.local_only
def test_layers_and_modes_show_as_in_a_container(warmcell, ordinary, runtime, who):
    cli = warmcell if who == "root" else ordinary
    give_subordinate_id(ordinary, warmcell.folder / "etc")

    lower = tar(
        folder(".", 0o700),
        *(entry(name) for name in ("d/gone", "d/kept", "opaque/old")),
        entry("shadow", b"root's\n", mode=0o640, gid=42),
        folder("app", 0o700, uid=999),
        entry("app/own", b"app's\n", mode=0o600, uid=999),
        folder("workspace", 0o700),
        entry("workspace/seed", b"seeded\n", mode=0o600),
        symlink("var/tmp", "/tmp"),
    )
    upper = tar(entry("d/.wh.gone"), entry("opaque/.wh..wh..opq"), entry("opaque/new"))
    cli("image", "add", "box", layout(cli.folder / "oci", busybox(), lower, upper))
    script = "echo $0; ls /d/* /opaque/*; cat /shadow || echo denied; cat /app/own seed; stat -c %h /bin/sh"
    script += "; touch /tmp/f /var/tmp/f"
    out = cli("run", "--config", cli.write_config(runtime + 'sandbox = { image = "box"; };'), "-c", script).out
    assert out.split() == ["sh", "/d/kept", "/opaque/new", "denied", "app's", "seeded", "7"]
    assert not list(cli.folder.glob("home/images/pins/*"))


@pytest.mark.local_only
def test_sandbox_keeps_its_content_when_the_image_is_replaced_or_removed(warmcell, serve, runtime):
    pool = runtime + 'min = 0; max = 0; sandbox = { image = "app"; };'
    assert "warmcell image add app SOURCE" in warmcell("check", "--config", warmcell.write_config(pool), status=2).err
    add_version(warmcell, "one")
    manager = serve(pool)
    first = manager.claim()
    add_version(warmcell, "two")
    second = manager.claim()
    warmcell("image", "rm", "app")
    assert [sandbox.sh("cat /version; echo $V") for sandbox in (first, second)] == ["oneone\n", "twotwo\n"]
    assert 'no image "app"' in warmcell("claim", "--wait", "0.5", status=1).err
    first.release()
    assert versions_kept(warmcell) == ["two"]
    second.release()
    assert versions_kept(warmcell) == []


@pytest.mark.plain_only
@pytest.mark.local_only
def test_sandbox_that_outlives_its_manager_keeps_its_content(warmcell, serve, runtime):
    add_version(warmcell, "one")
    manager = serve(runtime + 'min = 0; max = 0; sandbox = { image = "app"; };')
    sandbox = manager.claim()
    manager.process.kill()
    manager.process.wait()
    try:
        warmcell.prefix = with_own_mounts("mount -t tmpfs none state")  # the sandbox's folder is out of sight
        add_version(warmcell, "two")
        warmcell.prefix = []
        warmcell("image", "rm", "app")
        assert sandbox.sh("cat /version") == "one" and versions_kept(warmcell) == ["one"]
    finally:
        manager.start()
        warmcell("release", sandbox.id, status=None)
    wait_for(lambda: not list(warmcell.folder.glob("home/images/content/*")), "the content to go")


@pytest.mark.plain_only
@pytest.mark.parametrize("cause", ["reboot", "folder is gone"])
def test_pin_that_nobody_removed_lapses(warmcell, cause):
    add_version(warmcell, "one")
    store = warmcell.folder / "home/images"
    boot = "earlier" if cause == "reboot" else Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    sandbox_folder = warmcell.folder if cause == "reboot" else warmcell.folder / "gone"
    pin = f"{os.readlink(store / 'names/app')} {boot} {os.readlink('/proc/self/ns/mnt')} {sandbox_folder}"
    (store / "pins" / ("0" * 16)).symlink_to(pin)
    warmcell("image", "rm", "app")
    assert not list(store.glob("*/*"))


def test_manager_with_leases_starts_though_another_pools_image_is_gone(warmcell, serve):
    add_version(warmcell, "one")
    manager = serve(PROCESS, f'name = "app"; {PROCESS} min = 1; max = 1; sandbox = {{ image = "app"; }};')
    sandbox = manager.claim()
    manager.terminate()
    warmcell("image", "rm", "app")
    manager.start()
    warmcell("renew", sandbox.id, "--ttl", "1h")
    assert 'no image "app"' in warmcell("claim", "--pool", "app", "--wait", "0.1", status=1).err
    assert manager.pool(1)["ready"] == 0 and 'no image "app"' in warmcell("reload", status=2).err
    add_version(warmcell, "two")
    assert manager.claim("--pool", "app").sh("cat /version") == "two"
