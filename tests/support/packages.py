"""Builds the .deb and the wheel as a user does: from a clone, outside the checkout."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.harness import ROOT
from support.sweep import sweep
from support.world import PATH

MAIN_JOB = """run -- python3 -c 'print(6 * 7)'"""
PYTHON_JOB = """-c 'import warmcell
with warmcell.Sandbox.create() as sb:
    print(sb.run(["python3", "-c", "print(6 * 7)"]).stdout, sb.isolation, warmcell.__file__)'"""


def sh(script, folder, prefix=()):
    """With the flags and the cache of build/, so that ccache has most objects."""
    env = PATH | {"HOME": str(folder), "WARMCELL_MESON_ARGS": "-Dwerror=true", "DPKG_DEB_COMPRESSOR_LEVEL": "0"}
    env["CCACHE_CONFIGPATH"] = str(ROOT / "tools/ccache.conf")
    env["CCACHE_DIR"] = subprocess.check_output(["ccache", "--get-config", "cache_dir"], text=True).strip()
    result = subprocess.run([*prefix, "bash", "-ec", script], cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, f"{script}\n{result.stdout[-2000:]}{result.stderr[-4000:]}"
    return result.stdout


@contextlib.contextmanager
def outside():
    if not shutil.which("runsc"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("runsc is not installed")
    with tempfile.TemporaryDirectory(prefix="wc-", dir="/tmp") as name:
        os.chmod(name, 0o755)
        try:
            yield Path(name)
        finally:
            sweep(Path(name))


@contextlib.contextmanager
def repository():
    """The URL of one with the files as they are now, committed or not."""
    with outside() as folder:
        files = f"git -C {ROOT} -c safe.directory={ROOT} ls-files -z --cached --others --exclude-standard"
        sh(f"{files} | tar -cC {ROOT} --null --ignore-failed-read -T - | tar -x --no-same-owner", folder)
        sh("git init -q; git add -Af; git -c user.name=test -c user.email=test@a.test commit -qm test", folder)
        yield folder.as_uri()


@contextlib.contextmanager
def built_packages(url):
    with outside() as folder:
        deb, wheel = sh(f"git clone -q {url} source; source/tools/package out; rm -r source", folder).split()
        yield {"deb": deb, "wheel": wheel}
