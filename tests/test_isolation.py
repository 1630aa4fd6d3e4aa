"""What code in a sandbox can see and do, on every allocator."""

import os
import pty
import socket
from pathlib import Path

import pytest


@pytest.mark.every_runtime
def test_sandbox_sees_nothing_of_an_earlier_one(manager):
    places = "/workspace /tmp /var/tmp /dev/shm $HOME"
    look = f"find {places} -type f | wc -l; pgrep -c sleep; ipcs -q | grep -c ^0x; true"
    first = manager.claim()
    first.sh(f"for place in {places}; do touch $place/secret; done; ipcmk -Q; sleep 300 &")
    assert first.sh(look).split()[:2] == ["5", "1"]
    beside = manager.claim()
    assert beside.sh(look).split() == ["0", "0", "0"]
    first.release()
    beside.release()
    later = manager.claim()
    assert later.sh(look).split() == ["0", "0", "0"]
    later.release()


@pytest.mark.also_on("kata")
def test_host_shows_only_usr_and_a_little_of_etc(manager, sandbox):
    usual = {".warmcell", "bin", "dev", "etc", "home", "proc", "sbin", "sys", "tmp", "usr", "var", "workspace"}
    assert {name for name in sandbox.sh("ls -A /").split() if not name.startswith("lib")} <= usual
    generated = ["group", "hosts", "nsswitch.conf", "passwd", "resolv.conf"]
    assert sandbox.sh("ls -A /etc").split() == sorted([*generated, "alternatives", "ld.so.cache", "ssl"])
    assert sandbox.sh("ls -A /etc/ssl; ls /home /var -m").split()[:2] == ["certs", "openssl.cnf"]
    assert sandbox.sh("cut -d: -f1 /etc/passwd").split() == ["root", "user", "nobody"]
    sandbox.sh(f"test -e {manager.state}", status=1)
    assert "WARMCELL" not in sandbox.sh("env; cat /proc/1/environ; true")
    assert sandbox.sh("for d in / /etc /usr /dev /home; do touch $d/x 2>/dev/null && echo $d; done; true") == ""


@pytest.mark.local_only
def test_sandbox_has_only_a_loopback_of_its_own(sandbox):
    probe = """python3 -c '
import socket, sys
print([name for _, name in socket.if_nameindex()])
own = socket.create_server(("127.0.0.1", 0))
for family, address in (2, own.getsockname()), (2, ("127.0.0.1", int(sys.argv[1]))), (1, "\\0" + sys.argv[2]):
    print(socket.socket(family).connect_ex(address) == 0)'"""
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(f"\0{sandbox.id}")
        abstract.listen()
        socket.create_connection(tcp.getsockname()).close()
        result = sandbox.sh(f"{probe} {tcp.getsockname()[1]} {sandbox.id}")
    assert result.split() == ["['lo']", "True", "False", "False"]


@pytest.mark.every_runtime
def test_command_cannot_read_signal_or_trace_the_guest(sandbox):
    sandbox.cp("/etc/passwd", "starts-the-file-threads")
    probe = """
import ctypes, glob, os, subprocess
libc = ctypes.CDLL(None)
def reach(task):
    def works(action):
        try: action(); return True
        except OSError: return False
    traced = libc.ptrace(16, task, 0, 0) == 0
    return [works(lambda: open(f"/proc/{task}/mem", "rb")), works(lambda: os.kill(task, 0)), traced]
own = subprocess.Popen(["sleep", "300"])
pids = [pid for pid in os.listdir("/proc") if pid.isdigit() and "Uid:\\t0\\t" in open(f"/proc/{pid}/status").read()]
guest = [int(path.split("/")[-1]) for pid in pids for path in glob.glob(f"/proc/{pid}/task/*")]
print(len(guest) > 6 and {1, os.getppid()} <= set(guest), any(any(reach(task)) for task in guest), all(reach(own.pid)))
own.kill()
"""
    assert sandbox.exec("--", "python3", "-c", probe).out == "True False True\n"
    sandbox.sh("kill -9 1 2 $PPID; kill -9 -1; true", status=None)
    assert sandbox.sh("echo alive") == "alive\n"


@pytest.mark.local_only
def test_command_cannot_open_the_channel_or_any_other_descriptor_of_the_guest(sandbox):
    attempt = "for f in /proc/{}/fd/{{0..40}}; do (: >>$f) 2>/dev/null && readlink $f; done; :"
    opened = sandbox.sh(f"for guest in $(pgrep -u 0); do {attempt.format('$guest')}; done").split()
    own = sandbox.sh(attempt.format("$$")).split()
    # gVisor checks only the mode of what a descriptor leads to, and the commands' pipes are their user's.
    assert len(own) == 3 and all(name.startswith(("pipe:", "/dev/null", "/memfd:hook", "(deleted)")) for name in opened)


def test_command_inherits_descriptors_0_1_and_2_only(sandbox):
    probe = "import os; print([fd for fd in range(1024) if os.path.exists(f'/proc/self/fd/{fd}')])"
    with sandbox.start("echo started; sleep 300") as other:
        other.stdout.readline()
        assert sandbox.exec("--", "python3", "-c", probe).out == "[0, 1, 2]\n"
        other.kill()
    for number in range(3, 10):
        sandbox.exec("--cwd", f"/proc/self/fd/{number}", "--", "true", status=125)


def test_guests_program_cannot_be_written(manager, sandbox):
    guest = manager.warmcell.build / "guest/warmcell-guest"
    before = guest.stat().st_mtime_ns
    sandbox.sh("printf '#!/proc/self/exe\\n' >again; chmod +x again")
    sandbox.exec("--", "./again", status=1)  # the guest's program runs once more, as the command user, and refuses
    attempts = "for f in /proc/[12]/exe /proc/1/root/warmcell-guest /warmcell-guest; do (: >>$f) && echo $f; done; true"
    assert sandbox.sh(attempts) == ""
    assert guest.stat().st_mtime_ns == before


@pytest.mark.every_runtime
def test_command_has_no_capability_and_cannot_gain_one(sandbox):
    sets = sandbox.sh("grep ^Cap /proc/self/status").splitlines()
    assert len(sets) >= 4 and all(int(line.split()[1], 16) == 0 for line in sets)
    assert sandbox.sh("id -u; id -G") == "1000\n1000\n"
    assert sandbox.exec("--", "python3", "-c", "import ctypes; print(ctypes.CDLL(None).prctl(39,0,0,0,0))").out == "1\n"
    sandbox.sh("unshare -Ur true", status=1)
    assert sandbox.sh("find /sys/fs/cgroup -type f -writable 2>/dev/null; true") == ""


def test_command_has_no_terminal_of_the_hosts(manager, runtime):
    config = manager.warmcell.folder / "one.conf"
    config.write_text(f'pools = ( {{ name = "one"; {runtime} }} );')
    ours, theirs = pty.openpty()

    def take_terminal():
        os.close(os.open(os.ttyname(theirs), os.O_RDWR))
        Path("/dev/tty").open().close()

    script = "tty; (: </dev/tty) 2>/dev/null || echo none"
    options = {"stdin": theirs, "start_new_session": True, "preexec_fn": take_terminal}
    assert manager.warmcell("run", "--config", config, "-c", script, **options).out == "not a tty\nnone\n"
    os.close(ours)
    os.close(theirs)


@pytest.mark.also_on("kata")
def test_isolation_class_is_the_real_one(manager, sandbox):
    shares_kernel = sandbox.sh("uname -r").strip() == os.uname().release
    assert manager.pool()["isolation"] == manager.warmcell.runtime.isolation
    assert shares_kernel == (manager.warmcell.runtime.isolation == "shared-kernel")
    if shares_kernel:
        assert "Seccomp:\t2" in sandbox.sh("cat /proc/self/status")
    if shares_kernel and manager.warmcell.runtime.plugin != "kubernetes":  # a pod has the node's ids
        assert int(sandbox.sh("grep -w 1000 /proc/self/uid_map").split()[1]) >= 2_000_000_000
