"""The .deb on a booted Debian 13, whose kernel has only cgroup v2 and whose systemd owns it. The tests share the
machine, which is emulated and some twenty times slower than its host."""

import contextlib
import json
import shlex
import time
from pathlib import Path

import pytest

from support.harness import wait_for
from support.packages import MAIN_JOB, built_packages, outside, repository
from support.vm import USER, VirtualMachine, image_for
from test_memory import HOGS, WORDS

pytestmark = [pytest.mark.full, pytest.mark.timeout(1800)]

MIB = 1 << 20
MEMORY = 128 * MIB
SANDBOX = 'max = 0; sandbox = { memory = "128M"; disk = "16M"; cpus = 0.9; };'
CONFIG = "/etc/warmcell/warmcell.conf"
POOLS = f"""pools = (
  {{ name = "gvisor"; {SANDBOX} allocator = {{ plugin = "gvisor"; }}; }},
  {{ name = "process"; {SANDBOX} allocator = {{ plugin = "process"; }}; }}
);"""
LIMITS = ("memory.max", "cpu.max", "pids.max")
ANY_SANDBOX = f"warmcell-{'?' * 16}"

# Prints a sandbox's cgroup and its memory.max while a private manager holds it.
SHOW_LIMIT = f"""#!/bin/sh
warmcell run --config "${{1-/etc/one.conf}}" -c 'echo; sleep 1000' | {{
    read -r _ || exit 1
    cgroup=$(find /sys/fs/cgroup -name '{ANY_SANDBOX}')
    echo "$cgroup" "$(cat "$cgroup/memory.max")"
    kill "$(pgrep --parent $$ --exact warmcell)"
}} || exit
while pgrep --full '^warmcell run' >/dev/null; do sleep 0.1; done
"""


def one_pool(options=""):
    return f'pools = ( {{ name = "default"; {SANDBOX} allocator = {{ plugin = "process"; {options} }}; }} );'


@pytest.fixture(scope="module")
def booted():
    with contextlib.ExitStack() as stack:
        deb = stack.enter_context(built_packages(stack.enter_context(repository())))["deb"]
        vm = VirtualMachine(stack, image_for(deb), stack.enter_context(outside()))
        vm.put("/warmcell.deb", Path(deb).read_bytes())
        vm.put("/etc/pools.conf", POOLS)
        vm.put("/etc/one.conf", one_pool())
        vm.put("/usr/bin/show-limit", SHOW_LIMIT)
        vm.sh("chmod +x /usr/bin/show-limit; test $(stat -fc %T /sys/fs/cgroup) = cgroup2fs")
        vm.sh(f"mkdir /etc/warmcell; cp /etc/pools.conf {CONFIG}; dpkg --force-confold -i /warmcell.deb")
        log_in(vm)
        yield vm


def log_in(vm):
    """The user's systemd runs for as long as one session does."""
    vm.sh(f"su --login {USER} -c 'sleep infinity' &")
    wait_for(lambda: vm.run("systemctl is-active user@1000.service").returncode == 0, "the user's systemd")


@pytest.fixture
def vm(booted):
    booted.sh("journalctl --quiet --lines=1 --cursor-file=/run/cursor")
    yield booted
    print(
        booted.run("journalctl --quiet --cursor-file=/run/cursor | grep -v -e ' su\\[' -e -logind -e session-").stdout
    )


class Manager:
    """Root's is the package's service. The user's is `warmcell serve`, typed in a login session."""

    def __init__(self, vm, user):
        self.vm, self.user, self.leases = vm, user, []

    def sh(self, script):
        return self.vm.sh(script, user=self.user)

    def start(self):
        if self.user == "root":
            self.sh("systemctl reset-failed; systemctl start warmcell")
        else:
            self.sh(
                ": >serve.log; nohup warmcell serve --config /etc/pools.conf >serve.log 2>&1 & echo $! >pid;"
                "until grep -q listening serve.log; do kill -0 $!; sleep 0.1; done"
            )

    def stop(self):
        ended = "kill $(cat pid); while kill -0 $(cat pid) 2>/dev/null; do sleep 0.1; done"
        self.sh("systemctl stop warmcell" if self.user == "root" else ended)

    def claim(self, pool):
        self.leases.append(self.sh(f"warmcell claim --pool {pool} --ttl 1h").strip())
        return self.leases[-1]

    def exec(self, sandbox, script, *flags):
        return self.vm.run(shlex.join(["warmcell", "exec", sandbox, *flags, "-c", script]), user=self.user)

    def release_all(self):
        while self.leases:
            self.vm.run(f"warmcell release {self.leases.pop()}", user=self.user)
        wait_for(lambda: not cgroups(self.vm, ANY_SANDBOX), "the sandboxes' cgroups to go")


@contextlib.contextmanager
def managing(vm, user):
    manager = Manager(vm, user)
    manager.start()
    try:
        yield manager
    finally:
        manager.release_all()
        if user != "root":
            manager.stop()
            print(manager.sh("cat serve.log"))


@pytest.fixture(params=["root", USER])
def manager(request, vm):
    with managing(vm, request.param) as manager:
        yield manager


@pytest.fixture
def service(vm):
    with managing(vm, "root") as manager:
        yield manager


def cgroups(vm, name):
    return sorted(vm.run(f"find /sys/fs/cgroup -type d -name '{name}'").stdout.split())


def cgroup_of(vm, sandbox):
    (folder,) = cgroups(vm, f"warmcell-{sandbox}")
    return Path(folder)


def limits_of(vm, sandbox):
    return vm.sh(f"cd {cgroup_of(vm, sandbox)}; cat {' '.join(LIMITS)}").splitlines()


def counter(vm, path, name):
    return int(dict(line.split() for line in vm.sh(f"cat {path}").splitlines())[name])


def limited_cgroup(output):
    """From what show-limit prints."""
    folder, limit = output.split()
    assert MEMORY <= int(limit) < 8 * MEMORY
    return Path(folder)


def test_main_job_runs_from_the_service_and_from_a_login(vm):
    assert vm.sh(f"warmcell {MAIN_JOB.replace('run', 'run --pool gvisor')}") == "42\n"
    result = vm.run(f"warmcell {MAIN_JOB}", user=USER)
    assert result.returncode == 125 and 'join the group "warmcell"' in result.stderr
    vm.sh("systemctl stop warmcell")
    result = vm.run(f"grep -c session-.*scope /proc/self/cgroup; warmcell {MAIN_JOB}", user=USER)
    assert (result.stdout, result.stderr) == ("1\n42\n", "")  # so with no warning about limits


def test_private_manager_of_python_enforces_limits_without_xdg_runtime_dir(vm):
    program = """import glob, warmcell
with warmcell.Sandbox.create() as sb:
    (path,) = glob.glob(f"/sys/fs/cgroup/**/warmcell-{sb.id}/memory.max", recursive=True)
    print(sb.run("echo 42").stdout, path, open(path).read())"""
    vm.sh("systemctl stop warmcell")
    answer, path, limit = vm.sh(f"env -u XDG_RUNTIME_DIR python3 -c {shlex.quote(program)}", user=USER).split()
    assert answer == "42" and "/user@1000.service/" in path and int(limit) > 512 * MIB


def test_limits_are_in_a_delegated_scope_and_outlast_daemon_reload_and_restarts(vm, manager):
    systemctl = "systemctl" if manager.user == "root" else "systemctl --user"
    sandbox = manager.claim("gvisor")
    cgroup = cgroup_of(vm, sandbox)
    assert manager.sh(f"{systemctl} show --value --property=Delegate {cgroup.parent.name}") == "yes\n"
    memory, cpu, pids = limits = limits_of(vm, sandbox)
    assert MEMORY <= int(memory) < 8 * MEMORY and cpu == "90000 100000" and pids.isdigit()
    throttled = counter(vm, cgroup / "cpu.stat", "nr_throttled")
    manager.exec(sandbox, "echo kept >file; timeout 1 yes >/dev/null & timeout 1 yes >/dev/null; wait")
    assert counter(vm, cgroup / "cpu.stat", "nr_throttled") > throttled

    vm.sh("systemctl daemon-reload")
    if manager.user == "root":
        vm.sh("systemctl restart warmcell; dpkg --force-confold -i /warmcell.deb")
    else:
        manager.sh("systemctl --user daemon-reload")
    manager.stop()
    assert manager.exec(sandbox, "cat file").stdout == "kept\n"
    manager.start()
    assert sandbox in manager.sh("warmcell list")
    assert manager.exec(sandbox, "cat file").stdout == "kept\n"
    assert (cgroup_of(vm, sandbox), limits_of(vm, sandbox)) == (cgroup, limits)
    assert limits_of(vm, manager.claim("process"))[1] == cpu

    manager.release_all()
    wait_for(lambda: not cgroups(vm, cgroup.parent.name), "the first manager's scope to end")


@pytest.mark.parametrize("pool", ["gvisor", "process"])
def test_command_that_runs_out_of_memory_ends_and_the_sandbox_lives_on(vm, manager, pool):
    """Root tries every kind, and the user one."""
    sandbox = manager.claim(pool)
    manager.exec(sandbox, "echo my work >kept")
    for hog in HOGS.values() if manager.user == "root" else [HOGS["one piece"]]:
        result = manager.exec(sandbox, hog, "--timeout=150s")
        assert result.returncode == 137 and WORDS in result.stderr, (hog, result)
    assert manager.exec(sandbox, "cat kept; ls; pgrep -c python3").stdout == "my work\nkept\n0\n"
    assert counter(vm, cgroup_of(vm, sandbox) / "memory.events", "oom_kill") == 0


def test_command_that_fills_the_kernels_buffers_ends_at_the_hard_limit_and_does_not_crawl(service):
    """The shim does not count such memory, so memory.high alone would hold the command back for ever."""
    program = """import resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
held = []
while True:
    held.append(socket.socketpair())
    held[-1][0].send(b"a" * (1 << 20), socket.MSG_DONTWAIT)"""
    sandbox = service.claim("process")
    assert service.exec(sandbox, f"python3 -c {shlex.quote(program)}", "--timeout=150s").returncode == 137
    assert service.exec(sandbox, HOGS["list"]).returncode == 137


def test_idle_lease_sleeps_and_wakes(vm, manager):
    sandbox = manager.claim("gvisor")
    manager.exec(sandbox, "export A=kept")
    cgroup = cgroup_of(vm, sandbox)
    kernel = vm.sh(f"cat $(find /var/lib/warmcell /run/user -path '*/{sandbox}/sandbox.pid')").strip()
    wait_for(lambda: "(stopped)" in vm.sh(f"grep State /proc/{kernel}/status"), "the sandbox to sleep")
    used = f"head -1 {cgroup}/cpu.stat"
    wait_for(lambda: len(set(vm.sh(f"{used}; sleep 2; {used}").splitlines())) == 1, "its use of the CPU to stand still")
    assert manager.exec(sandbox, "echo $A").stdout == "kept\n"


@pytest.mark.parametrize("setting", ["kernel.unprivileged_userns_clone", "user.max_user_namespaces"])
def test_host_that_forbids_user_namespaces_is_named_as_the_cause(vm, setting):
    before = vm.sh(f"systemctl stop warmcell; sysctl -n {setting}; sysctl -qw {setting}=0").strip()
    try:
        result = vm.run(f"warmcell {MAIN_JOB}", user=USER)
    finally:
        vm.sh(f"sysctl -qw {setting}={before}")
    assert result.returncode == 125 and f"{setting}=0 forbids" in result.stderr


def test_memory_max_on_the_slice_bounds_the_sandboxes(vm, service):
    take = "python3 -c 'x = b\"a\" * (96 << 20)'"
    sandbox = service.claim("process")
    assert service.exec(sandbox, take).returncode == 0
    vm.sh("systemctl set-property --runtime warmcell.slice MemoryMax=80M")
    try:
        assert service.exec(sandbox, take).returncode == 137
    finally:
        vm.sh("systemctl set-property --runtime warmcell.slice MemoryMax=infinity")


def test_scope_that_was_stopped_is_started_again(vm, service):
    scope = cgroup_of(vm, service.claim("process")).parent
    vm.sh(f"systemctl stop {scope.name}")
    assert cgroup_of(vm, service.claim("process")).parent == scope


def test_cgroup_parent_that_belongs_to_systemd_works_with_a_warning_and_can_be_removed(vm, service):
    """Such a lease is where release 0.1 put every sandbox."""
    parent = 's|plugin = "process";|& cgroup_parent = "/";|'
    try:
        assert "belongs to systemd" in vm.sh(f"sed -i '{parent}' {CONFIG}; warmcell check --config {CONFIG} 2>&1")
        vm.sh("systemctl restart warmcell")
        sandbox = service.claim("process")
    finally:
        vm.sh(f"cp /etc/pools.conf {CONFIG}; systemctl restart warmcell")
    assert cgroup_of(vm, sandbox).parent == Path("/sys/fs/cgroup")
    assert service.exec(sandbox, "echo alive").stdout == "alive\n"


def test_manager_and_its_leases_outlast_the_users_last_logout(vm):
    vm.sh("systemctl stop warmcell; useradd --create-home --shell /bin/bash leaver")
    with managing(vm, "leaver") as manager:  # each script has a login of its own
        sandbox = manager.claim("gvisor")
        manager.exec(sandbox, "echo kept >file")
        time.sleep(15)  # logind stops a user's systemd after 10
        assert manager.exec(sandbox, "cat file").stdout == "kept\n"
    wait_for(lambda: vm.run("pgrep --uid leaver --exact cat").returncode == 1, "the placeholder to end")


def test_root_in_a_scope_of_its_own_systemd_keeps_its_sandboxes_there(vm):
    in_scope = "systemd-run --quiet --user --scope --unit=roots --property=Delegate=yes show-limit"
    assert (
        limited_cgroup(vm.sh(f"systemctl stop warmcell; su --login root -c '{in_scope}'")).parent.name == "roots.scope"
    )


def test_cgroup_parent_needs_the_right_to_the_common_ancestor(vm):
    parent = "/user.slice/user-1000.slice/user@1000.service/app.slice/mine.scope"
    vm.put("/etc/parent.conf", one_pool(f'cgroup_parent = "{parent}";'))
    vm.sh("systemctl stop warmcell")
    in_scope = "systemd-run --quiet --user --scope --unit=mine --property=Delegate=yes"
    assert limited_cgroup(vm.sh(f"{in_scope} show-limit /etc/parent.conf", user=USER)).parent.name == "mine.scope"

    wait_for(lambda: not cgroups(vm, "mine.scope"), "the scope to end")
    empty = f"cd /sys/fs/cgroup{parent}; mkdir inner; echo $$ >inner/cgroup.procs; exec sleep 1000"
    vm.sh(
        f"{in_scope} sh -c '{empty}' & until grep -q . /sys/fs/cgroup{parent}/inner/cgroup.procs; do :; done", user=USER
    )
    refused = vm.run("warmcell check --config /etc/parent.conf", user=USER)  # from a session, outside that scope
    vm.sh("systemctl --user stop mine.scope", user=USER)
    assert refused.returncode == 2 and "user-1000.slice/cgroup.procs" in refused.stderr


@pytest.mark.parametrize(
    ("user", "unit", "parent"),
    [
        (USER, "--user --scope --unit=own --property=Delegate=yes", "*/own.scope"),
        (
            USER,
            "--user --service-type=oneshot -p StandardOutput=truncate:/tmp/shown --slice=own.slice",
            "*/own.slice/warmcell-sandboxes-*.scope",
        ),
        ("root", f"--uid={USER} --wait --pipe --unit=own --property=Delegate=yes", "*/system.slice/own.service"),
    ],
    ids=["delegated-scope", "user-service", "system-service-of-a-user"],
)
def test_manager_in_a_unit_keeps_its_sandboxes_near_it(vm, user, unit, parent):
    vm.sh("systemctl stop warmcell")
    shown = vm.sh(f"systemd-run --quiet {unit} show-limit >/tmp/shown; cat /tmp/shown; rm /tmp/shown", user=user)
    assert limited_cgroup(shown).parent.match(parent)


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ("-p Delegate=yes", ""),
        ("-p Delegate=yes -p KillMode=process", "could not restart this service"),
        ("", "nor in a delegated unit"),
    ],
)
def test_system_service_of_a_user_has_limits_only_in_a_cgroup_that_it_may_divide(vm, settings, warning):
    result = vm.run(f"systemd-run -q --wait --pipe --uid={USER} {settings} warmcell check --config /etc/one.conf")
    assert result.returncode == 0 and (warning in result.stderr if warning else result.stderr == "")


CONTAINER = """export scope=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
mkdir $scope/runtime $scope/container
echo $$ >$scope/runtime/cgroup.procs
echo +memory +cpu +pids >$scope/cgroup.subtree_control
unshare --pid --fork --mount-proc sh -ec 'echo $$ >$scope/container/cgroup.procs; exec unshare -Cn "$@"' - "$@"
"""


def in_container(script, access="rw"):
    """As a container's runtime makes one: a cgroup that is the top of a namespace, and no systemd in sight."""
    mounts = "mount -t tmpfs none /run; umount /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup"
    script = f"{mounts}; mount -o remount,bind,{access} /sys/fs/cgroup; {script}"
    runtime = ["systemd-run", "--quiet", "--scope", "--expand-environment=no", "--property=Delegate=yes"]
    return shlex.join([*runtime, "sh", "-ec", CONTAINER, "-", "bash", "-ec", script])


def test_manager_in_a_container_moves_to_a_leaf_and_puts_all_back(vm):
    state = "cat /proc/1/cgroup /sys/fs/cgroup/cgroup.subtree_control; find /sys/fs/cgroup -mindepth 1 -type d"
    steps = ["warmcell check --config /etc/pools.conf >/dev/null", state, "show-limit", state]
    steps += ["warmcell doctor --json", state]
    checked, limit, ran, *doctor, examined = vm.sh(in_container("; ".join(steps))).splitlines()
    assert limited_cgroup(limit).parent == Path("/sys/fs/cgroup")
    assert checked == ran == examined == "0::/"
    gvisor = json.loads("".join(doctor))["allocators"][0]
    assert gvisor["works"] and gvisor["unenforced_limits"] == []

    assert "is mounted read-only" in vm.sh(in_container("warmcell check --config /etc/one.conf 2>&1", "ro"))


@pytest.mark.parametrize("user", ["root", USER])
def test_check_and_doctor_leave_no_scope_and_no_process(vm, user):
    def remains():
        units = vm.sh(f"systemctl {'--user' * (user != 'root')} list-units --all --plain -q 'warmcell-*'", user=user)
        return cgroups(vm, "warmcell[-.][!s]*") + cgroups(vm, "warmcell-*") + units.split()

    vm.sh("systemctl stop warmcell")
    report = vm.sh("warmcell check --config /etc/pools.conf >/dev/null; warmcell doctor --json", user=user)
    working = {
        found["name"]: found["unenforced_limits"] for found in json.loads(report)["allocators"] if found["works"]
    }
    assert working == {"gvisor": [], "process": []}
    wait_for(lambda: not remains(), "systemd to collect the scopes")


def test_lease_does_not_hold_up_a_shutdown_and_the_service_starts_at_boot(vm, service):
    sandbox = service.claim("gvisor")
    vm.reboot()
    log_in(vm)
    assert "timed out" not in vm.sh("journalctl --boot=-1 --unit='warmcell*'")
    wait_for(lambda: sandbox not in vm.run("warmcell list").stdout, "the lease to end")
    assert cgroup_of(vm, service.claim("process")).match("warmcell.slice/*.scope/*")
