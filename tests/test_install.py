"""Each way to install, done for real outside the checkout, and the main job from each."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
import tomllib
from pathlib import Path

import pytest

from support.harness import ORDINARY_UID, ROOT, wait_for, with_own_mounts
from support.machine import Machine
from support.sweep import sweep
from support.world import PATH

MAIN_JOB = """run -- python3 -c 'print(6 * 7)'"""
PYTHON_JOB = """-c 'import warmcell
with warmcell.Sandbox.create() as sb:
    print(sb.run(["python3", "-c", "print(6 * 7)"]).stdout, sb.isolation, warmcell.__file__)'"""
VERSION = re.search(r"version: '(.*)'", (ROOT / "meson.build").read_text())[1]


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


@pytest.fixture
def folder():
    with outside() as path:
        yield path


@pytest.fixture(scope="module")
def url():
    """Of a repository with the files as they are now, committed or not."""
    with outside() as folder:
        files = f"git -C {ROOT} -c safe.directory={ROOT} ls-files -z --cached --others --exclude-standard"
        sh(f"{files} | tar -cC {ROOT} --null --ignore-failed-read -T - | tar -x --no-same-owner", folder)
        sh("git init -q; git add -Af; git -c user.name=test -c user.email=test@a.test commit -qm test", folder)
        yield folder.as_uri()


@pytest.fixture(scope="module")
def packages(url):
    with outside() as folder:
        deb, wheel = sh(f"git clone -q {url} source; source/tools/package out; rm -r source", folder).split()
        yield {"deb": deb, "wheel": wheel}


@pytest.fixture
def machine(folder, packages):
    with contextlib.ExitStack() as stack:
        machine = Machine(stack, folder)
        machine.sh(f"dpkg --force-confmiss -i {packages['deb']}")
        yield machine


def unit_of(machine):
    return dict(re.findall(r"^(\w+)=(.*)", machine.sh("cat /lib/systemd/system/warmcell.service"), re.M))


def serve(machine, log):
    """As the unit does."""
    with log.open("w") as file:
        manager = machine.start(*unit_of(machine)["ExecStart"].split(), stdout=file, stderr=file)
    wait_for(lambda: "listening on" in log.read_text() or manager.poll() is not None, "the manager to listen")
    assert manager.poll() is None, log.read_text()
    return manager


def test_clone_runs_the_main_job_and_installs_to_any_prefix(url, folder):
    prefix = folder / "opt/any"
    sh(f"git clone -q {url} source", folder)
    options = f'WARMCELL_MESON_ARGS="$WARMCELL_MESON_ARGS --prefix={prefix} --libdir=lib"'
    assert sh(f"{options} source/tools/run {MAIN_JOB.removeprefix('run')}", folder, with_own_mounts()) == "42\n"
    sh("meson install --quiet -C source/build; cp source/examples/hello.c .; rm -r source", folder)

    assert sh(f"{prefix}/bin/warmcell {MAIN_JOB}", folder, with_own_mounts()) == "42\n"
    plugins = {path.name for path in (prefix / "lib/warmcell/plugins").glob("*.so")}
    assert plugins == {path.name for path in (ROOT / "build/plugins").glob("*.so")}
    for path in ("man/man1/warmcell-run.1", "bash-completion/completions/warmcell", "doc/warmcell/docs/install.md"):
        assert (prefix / "share" / path).is_file()
    sh(f"{prefix}/bin/warmcell check --config {prefix}/share/doc/warmcell/examples/gvisor.conf", folder)

    sh(f"cc hello.c -o hello $(PKG_CONFIG_PATH={prefix}/lib/pkgconfig pkg-config --cflags --libs warmcell)", folder)
    assert "[libwarmcell.so.1]" in sh("readelf -d hello", folder)
    private = f"coproc {prefix}/bin/warmcell serve --private; read -r address <&${{COPROC[0]}}"
    hello = f"LD_LIBRARY_PATH={prefix}/lib WARMCELL_MANAGER=$address ./hello"
    assert "answer 42" in sh(f"{private}; {hello}; echo >&${{COPROC[1]}}; wait", folder, with_own_mounts())


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip_installs_the_package_into_a_venv(url, packages, folder, source):
    """Its dependencies, and pip, are Debian's, since the test has no network."""
    what = packages["wheel"] if source == "wheel" else f"git+{url}#subdirectory=sdk/python"
    pip = f"venv/bin/python -m pip install --no-index --no-build-isolation '{what}'"
    sh(f"python3 -m venv --system-site-packages --without-pip venv; {pip}", folder, with_own_mounts())
    output = sh(f"PATH={ROOT}/build:$PATH venv/bin/python {PYTHON_JOB}", folder, with_own_mounts())
    answer, isolation, path = output.split()
    assert (answer, isolation) == ("42", "user-kernel") and Path(path).is_relative_to(folder / "venv")
    assert Path(path).with_name("py.typed").exists()


def test_deb_runs_the_main_job_and_serves_its_group(machine, folder):
    assert machine.sh(f"warmcell {MAIN_JOB}") == "42\n"
    installed = "/usr/lib/python3/dist-packages/warmcell/__init__.py"
    assert machine.sh(f"python3 {PYTHON_JOB}").split() == ["42", "user-kernel", installed]
    assert "/etc/warmcell/warmcell.conf" in machine.sh("dpkg-query -Wf '${Conffiles}' warmcell")
    verified = machine.run("systemd-analyze", "verify", "--man=no", "/lib/systemd/system/warmcell.service")
    assert (verified.returncode, verified.stdout) == (0, "")

    manager = serve(machine, folder / "log")
    user = f"WARMCELL_MANAGER=unix:/run/warmcell/manager.sock setpriv --reuid={ORDINARY_UID} --regid={ORDINARY_UID}"
    assert machine.sh(f"{user} --groups=warmcell warmcell {MAIN_JOB}") == "42\n"
    assert machine.run("sh", "-c", f"{user} --clear-groups warmcell {MAIN_JOB}").returncode == 125
    manager.terminate()
    assert manager.wait(timeout=60) == 0


def test_unit_leaves_leased_sandboxes_alone():
    """Any other setting needs thought: most of those that harden a service give it a mount namespace."""
    text = (ROOT / "debian/warmcell.service").read_text().split("[Service]")[1].split("[Install]")[0]
    settings = dict(re.findall(r"^(\w+)=(.*)", text, re.M))
    needed = {"KillMode": "process", "Delegate": "yes", "OOMPolicy": "continue", "RuntimeDirectoryPreserve": "yes"}
    assert needed.items() <= settings.items()
    harmless = r"Type|ExecStart|ExecReload|Restart\w*|Timeout\w+|LimitNOFILE|TasksMax|RuntimeDirectory"
    assert [name for name in settings if name not in needed and not re.fullmatch(harmless, name)] == []


def test_packages_have_the_version_and_the_libraries_of_the_build():
    assert tomllib.loads((ROOT / "sdk/python/pyproject.toml").read_text())["project"]["version"] == VERSION
    assert (ROOT / "debian/changelog").read_text().startswith(f"warmcell ({VERSION}) ")
    for_the_build = re.search(r"^packages=\((.*?)\)", (ROOT / "tools/setup").read_text(), re.M | re.S)[1]
    declared = re.findall(r"[\w.+-]+-dev\b", (ROOT / "debian/control").read_text())
    assert set(re.findall(r"\S+-dev\b", for_the_build)) - {"libc6-dev"} == set(declared)
