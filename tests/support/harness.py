"""Runs the real program, and finds what it leaves on the host."""

import contextlib
import glob
import json
import os
import signal
import socket
import sqlite3
import subprocess
import time
from pathlib import Path

from support.runtimes import Local

ROOT = Path(__file__).resolve().parents[2]
ORDINARY_UID = 54321
PROCESS = 'allocator = { plugin = "process"; };'


def wait_for(condition, what, timeout=60):
    start = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - start
        assert waited < timeout, f"timed out waiting for {what}"
        # Many a condition starts a program, and would keep a core busy.
        time.sleep(min(0.02 + waited / 5, 0.1) if waited < 2 else 0.25)
    return result


def free_port():
    """On loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def as_user(uid):
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


def with_own_mounts(script=":"):
    """A prefix that hides the machine's network, and its /run and so any manager that it runs."""
    hide = "mount -t tmpfs -o mode=755 none /run; ip link set lo up"
    return ["unshare", "-mn", "sh", "-ec", f'{hide}; {script}; exec "$@"', "-"]


def give_subordinate_id(ordinary, etc):
    """As the process allocator needs, in an /etc of its own."""
    etc.mkdir()
    (etc / "passwd").write_text(f"tester:x:{ORDINARY_UID}:{ORDINARY_UID}::/:/bin/sh\n")
    for name in ("subuid", "subgid"):
        (etc / name).write_text("tester:700000:1\n")
    ordinary.prefix = with_own_mounts(f"mount -t overlay none -o lowerdir={etc}:/etc /etc") + as_user(ORDINARY_UID)


def processes_naming(text):
    found = []
    for path in glob.glob("/proc/[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if text.encode() in Path(path).read_bytes():
                found.append(int(path.split("/")[2]))
    return found


def cgroups_of(sandbox_id):
    parents = ("", "*/", "**/*.scope/") if os.path.exists("/sys/fs/cgroup/cgroup.controllers") else ("*/",)
    patterns = (f"/sys/fs/cgroup/{parent}warmcell-{sandbox_id}" for parent in parents)
    return sorted({path for pattern in patterns for path in glob.glob(pattern, recursive=True)})


def remains_of(sandbox_id, folder):
    mounts = [line for line in Path("/proc/self/mounts").read_text().splitlines() if sandbox_id in line]
    names = [name for _, folders, files in os.walk(folder) for name in folders + files]  # they may vanish meanwhile
    files = [name for name in names if name.startswith(sandbox_id) and not name.endswith(".json")]
    return processes_naming(sandbox_id) + cgroups_of(sandbox_id) + mounts + files


class Warmcell:
    """The CLI of one build, with all that it writes in one folder."""

    def __init__(self, build, folder, reports):
        self.build = build
        self.folder = folder
        self.program = build / "warmcell"
        self.prefix = []
        self.runtime = Local
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin",
            "TMPDIR": str(folder),
            "WARMCELL_HOME": str(folder / "home"),
            "WARMCELL_BUILD": str(build),
            "ASAN_OPTIONS": f"log_path={reports}/asan",
            "UBSAN_OPTIONS": f"log_path={reports}/ubsan:print_stacktrace=1:halt_on_error=1",
            "https_proxy": "http://127.0.0.1:9",  # nothing may obey it
        }

    def use(self, runtime):
        """Returns the settings of a pool that choose it."""
        runtime.enter(self)
        self.runtime = runtime
        return runtime.config

    def start(self, *args, env=None, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        argv = [*self.prefix, self.program, *args]
        return subprocess.Popen(argv, env=self.env | (env or {}), cwd=self.folder, **(streams | options))

    def __call__(self, *args, status=0, input=None, **options):
        if input is not None:
            options["stdin"] = subprocess.PIPE
        with self.start(*args, **options) as process:
            try:
                stdout, stderr = process.communicate(input, timeout=120)
            finally:
                process.kill()
        result = subprocess.CompletedProcess(args, process.returncode, stdout, stderr)
        result.out, result.err = ((stream or b"").decode(errors="replace") for stream in (stdout, stderr))
        assert status is None or result.returncode == status, f"{args[:4]}: {result.returncode}: {result.err}"
        return result

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).out)

    def test_plugin(self, name):
        return self.build / "tests" / f"{name}.so"

    def write_config(self, *pools, state="state", listen=None, settings=""):
        listen = listen or f'listen = "unix:{state}/m.sock";'
        path = self.folder / "warmcell.conf"
        named = (pool if "name =" in pool else f'name = "default"; {pool}' for pool in pools)
        path.write_text(
            f'manager = {{ {listen} state_dir = "{state}"; {settings}\n'
            f'            plugin_path = [ "{self.build}/tests" ]; }};\n'
            f"pools = ( {', '.join(f'{{ {pool} }}' for pool in named)} );\n"
        )
        return path


class Manager:
    def __init__(self, warmcell, *pools, state="state", listen=None, settings=""):
        self.warmcell = warmcell
        self.state = warmcell.folder / state
        self.socket = self.state / "m.sock"
        self.group = {"state": state, "listen": listen, "settings": settings}
        self.config = self.configure(*pools)
        self.log_path = warmcell.folder / f"{state}.log"
        warmcell.env["WARMCELL_MANAGER"] = f"unix:{self.socket}"
        self.start()

    def start(self):
        with self.log_path.open("w") as log:
            self.process = self.warmcell.start("serve", "--config", self.config, stdout=log, stderr=log)
        wait_for(lambda: "listening on" in self.log or self.process.poll() is not None, "the manager to listen")
        assert self.process.poll() is None, self.log

    def terminate(self):
        """Its leases go on."""
        self.process.send_signal(signal.SIGCONT)
        self.process.terminate()
        return self.process.wait(timeout=60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Ends its leases first, so that it leaves nothing."""
        self.process.send_signal(signal.SIGCONT)
        address = ["--manager", f"unix:{self.socket}"] if self.socket.exists() else []
        ids = self.stored("SELECT id FROM leases") if self.process.poll() is None else []
        for release in [self.warmcell.start("release", sandbox_id, *address) for (sandbox_id,) in ids]:
            release.communicate(timeout=90)
        return self.terminate()

    def stored(self, query):
        uri = (self.state / "leases.db").as_uri() + "?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as store:
            return store.execute(query).fetchall()

    def configure(self, *pools, **group):
        self.group |= group
        return self.warmcell.write_config(*pools, **self.group)

    def reload(self, *pools, **options):
        self.configure(*pools)
        return self.warmcell("reload", **options)

    def leases(self):
        return {lease["id"]: lease for lease in self.warmcell.json("list")["leases"]}

    @property
    def log(self):
        return self.log_path.read_text()

    def pool(self, index=0):
        return self.warmcell.json("status")["pools"][index]

    def wait_until(self, index=0, **expected):
        def reached():
            pool = self.pool(index)
            return pool if expected.items() <= pool.items() else None

        return wait_for(reached, expected)

    def sandbox_ids(self):
        return sorted(path.stem for path in self.state.glob("run/*/*") if path.is_dir())

    def kill_sandbox(self, sandbox_id):
        self.warmcell.runtime.kill(self, sandbox_id)

    def claim(self, *args, **options):
        return Sandbox(self.warmcell, self.warmcell("claim", *args, **options).out.strip())


class Sandbox:
    def __init__(self, warmcell, sandbox_id):
        self.warmcell = warmcell
        self.id = sandbox_id
        self.handle_path = Path(warmcell.env["WARMCELL_HOME"]) / "handles" / f"{sandbox_id}.json"
        self.handle = json.loads(self.handle_path.read_text())

    def exec(self, *args, **options):
        return self.warmcell("exec", self.id, *args, **options)

    def sh(self, script, **options):
        return self.exec("-c", script, **options).out

    def start(self, script, **options):
        return self.warmcell.start("exec", self.id, "-c", script, **options)

    def count(self, name):
        return int(self.exec("--", "pgrep", "-c", "-x", name, status=None).out)

    def cp(self, source, destination, **options):
        return self.warmcell("cp", source, f"{self.id}:{destination}", **options)

    def release(self):
        self.warmcell("release", self.id)


# For python3 in a sandbox: "d" is by turns a folder with a file "f", and a symlink out of the file roots.
SWAPPER = """
import os, shutil, time
os.mkdir("r"), open("r/f", "w").write("inside"), os.symlink("/dev/shm", "l")
while True:
    for name in "rl":
        try:
            os.rename(name, "d"), time.sleep(0.001), os.rename("d", name)
        except OSError:  # a write has made the folder
            shutil.rmtree("d", ignore_errors=True)
"""
