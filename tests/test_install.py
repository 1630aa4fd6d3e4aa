"""Each way to install, done for real outside the checkout, and the main job from each."""

import contextlib
import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from support.harness import ORDINARY_UID, ROOT, wait_for, with_own_mounts
from support.machine import Machine
from support.packages import MAIN_JOB, PYTHON_JOB, built_packages, outside, repository, sh

pytestmark = [pytest.mark.full, pytest.mark.timeout(1200)]
VERSION = re.search(r"version: '(.*)'", (ROOT / "meson.build").read_text())[1]


@pytest.fixture
def folder():
    with outside() as path:
        yield path


@pytest.fixture(scope="module")
def url():
    with repository() as url:
        yield url


@pytest.fixture(scope="module")
def packages(url):
    with built_packages(url) as packages:
        yield packages


@pytest.fixture
def machine(folder, packages):
    """Its service has been started by the package."""
    with contextlib.ExitStack() as stack:
        machine = Machine(stack, folder)
        stack.callback(lambda: print(machine.log.read_text()))
        machine.sh(f"dpkg --force-confmiss -i {packages['deb']}")
        assert service(machine, "ActiveState") == "active"
        yield machine


def service(machine, name):
    return machine.sh(f"systemctl show --value --property={name} warmcell").strip()


def claim(machine):
    return json.loads(machine.sh("warmcell claim --json"))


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
    assert sh(f"mv {prefix} moved; moved/bin/warmcell {MAIN_JOB}", folder, with_own_mounts()) == "42\n"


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


def test_deb_runs_the_main_job_and_serves_its_group(machine):
    assert "/etc/warmcell/warmcell.conf" in machine.sh("dpkg-query -Wf '${Conffiles}' warmcell")
    assert service(machine, "UnitFileState") == "enabled"
    verified = machine.run("systemd-analyze", "verify", "--man=no", "warmcell.service")
    assert (verified.returncode, verified.stdout) == (0, "")

    machine.sh("systemctl reload warmcell")  # for which systemd sets up the socket's folder again
    user = f"setpriv --reuid={ORDINARY_UID} --regid={ORDINARY_UID}"
    assert machine.sh(f"{user} --groups=warmcell warmcell {MAIN_JOB}") == "42\n"
    stranger = f"{user} --clear-groups warmcell --manager unix:/run/warmcell/manager.sock {MAIN_JOB}"
    assert machine.run("sh", "-c", stranger).returncode == 125
    installed = "/usr/lib/python3/dist-packages/warmcell/__init__.py"
    assert machine.sh(f"python3 {PYTHON_JOB}").split() == ["42", "user-kernel", installed]
    assert json.loads(machine.sh("warmcell status --json"))["pools"][0]["claims"] == 2

    leased = claim(machine)["id"]
    machine.sh("systemctl stop warmcell")
    assert service(machine, "Result") == "success" and list(machine.sandboxes()) == [leased]
    assert service(machine, "ControlGroup") == ""  # so nothing of the sandbox is in it
    assert machine.sh(f"warmcell exec {leased} -- echo alive") == "alive\n"
    assert machine.sh(f"warmcell {MAIN_JOB}") == "42\n"  # with a private manager
    machine.sh("dpkg --purge warmcell; test ! -e /var/lib/warmcell; test ! -e /etc/warmcell")
    assert machine.sandboxes() == {}


def test_command_streams_on_through_a_kill_a_restart_an_upgrade_and_a_change_of_runtime(machine, packages):
    def streams_on():
        client.stdin.write("step\n")
        client.stdin.flush()
        return client.stdout.readline() == "step\n"

    def replace_manager(script):
        old = service(machine, "MainPID")
        machine.sh(script)
        assert streams_on()
        wait_for(lambda: service(machine, "MainPID") not in (old, "0"), "another manager")
        wait_for(lambda: service(machine, "ActiveState") == "active", "it to say that it is ready")
        assert streams_on()

    config = "/etc/warmcell/warmcell.conf"
    under_gvisor = claim(machine)["id"]
    machine.sh(f"sed -i s/gvisor/process/ {config}; systemctl reload warmcell")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    client = machine.start("python3", "-u", ROOT / "tests/support/long_command.py", **pipes)
    sandbox, isolation = client.stdout.readline().split()
    assert isolation == "shared-kernel" and streams_on()
    # systemd must leave these in each of the sandbox's cgroups, and so under its limits.
    lasting = set.intersection(*machine.sandboxes()[sandbox].values())

    replace_manager("kill -KILL $(systemctl show --value --property=MainPID warmcell)")
    replace_manager("systemctl restart warmcell")
    replace_manager(f"dpkg -i {packages['deb']}")

    manager = service(machine, "MainPID")
    assert machine.run("sh", "-c", f"sed -i s/process/gvizor/ {config}; systemctl reload warmcell").returncode == 1
    assert claim(machine)["isolation"] == "shared-kernel" and streams_on()
    machine.sh(f"sed -i s/gvizor/gvisor/ {config}; systemctl reload warmcell")
    assert claim(machine)["isolation"] == "user-kernel" and streams_on()
    assert service(machine, "MainPID") == manager
    assert lasting & set.intersection(*machine.sandboxes()[sandbox].values())
    assert client.communicate(timeout=60)[0] == "unbroken, and released\n"
    assert machine.sh(f"warmcell exec {under_gvisor} -- echo alive") == "alive\n"

    machine.sh(f"dpkg --remove warmcell; test -e /var/lib/warmcell/leases.db; test -e {config}")
    assert machine.sandboxes() == {} and service(machine, "ActiveState") == "inactive"


def test_purge_keeps_the_state_of_sandboxes_that_no_manager_could_end(machine, packages):
    leased = claim(machine)["id"]
    machine.sh("systemctl stop warmcell; echo nonsense >/etc/warmcell/warmcell.conf")
    said = machine.run("dpkg", "--purge", "warmcell")
    assert said.returncode == 0 and "may run on" in said.stdout and "/var/lib/warmcell is kept" in said.stdout
    assert list(machine.sandboxes()) == [leased]
    machine.sh(f"dpkg -i {packages['deb']}; dpkg --purge warmcell; test ! -e /var/lib/warmcell")
    assert machine.sandboxes() == {}


def test_unit_leaves_leased_sandboxes_alone():
    """Any other setting needs thought: most of those that harden a service give it a mount namespace."""
    text = (ROOT / "debian/warmcell.service").read_text().split("[Service]")[1].split("[Install]")[0]
    settings = dict(re.findall(r"^(\w+)=(.*)", text, re.M))
    needed = {"KillMode": "process", "Delegate": "yes", "OOMPolicy": "continue", "RuntimeDirectoryPreserve": "yes"}
    assert needed.items() <= settings.items()
    harmless = r"Type|ExecStart|ExecReload|Restart\w*|Timeout\w+|LimitNOFILE|TasksMax|Slice|RuntimeDirectory"
    assert [name for name in settings if name not in needed and not re.fullmatch(harmless, name)] == []


def test_packages_have_the_version_and_the_libraries_of_the_build():
    assert tomllib.loads((ROOT / "sdk/python/pyproject.toml").read_text())["project"]["version"] == VERSION
    assert (ROOT / "debian/changelog").read_text().startswith(f"warmcell ({VERSION}) ")
    for_the_build = re.search(r"^packages=\((.*?)\)", (ROOT / "tools/setup").read_text(), re.M | re.S)[1]
    declared = re.findall(r"[\w.+-]+-dev\b", (ROOT / "debian/control").read_text())
    assert set(re.findall(r"\S+-dev\b", for_the_build)) - {"libc6-dev"} == set(declared)
