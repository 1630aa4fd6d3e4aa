import contextlib
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"  # children only exec
pytest.register_assert_rewrite("support")

import warmcell as sdk  # noqa: E402
from support import c_client, schedule, time_limit  # noqa: E402
from support.cluster import POD_RUNTIMES  # noqa: E402
from support.containerd import KATA_RUNTIMES  # noqa: E402
from support.harness import ORDINARY_UID, ROOT, Manager, Warmcell, as_user, with_own_mounts  # noqa: E402
from support.relay import relay_channels  # noqa: E402
from support.runtimes import Local  # noqa: E402
from support.sweep import sweep  # noqa: E402
from support.world import World  # noqa: E402

BUILDS = {"plain": ROOT / "build", "sanitized": ROOT / "build-sanitized"}
RUNTIMES = {
    "gvisor": Local("gvisor", "runsc", "user-kernel"),
    "process": Local("process", "bwrap", "shared-kernel"),
    **KATA_RUNTIMES,
    **POD_RUNTIMES,
}


def pytest_addoption(pluginmanager):
    pluginmanager.register(schedule)
    pluginmanager.register(time_limit)


def pytest_configure(config):
    config.addinivalue_line("markers", "plain_only: not for the sanitizer build")
    config.addinivalue_line("markers", "every_runtime: --full runs it on the runtimes that need a service too")
    config.addinivalue_line("markers", "also_on(plugin): --full runs it on the runtimes of that allocator too")
    config.addinivalue_line("markers", "local_only: never runs on those, not even with --every-test")


def suits_its_runtime(item, runtime):
    asked = [mark.args[0] for mark in item.iter_markers("also_on")]
    if not runtime or runtime.is_local or item.get_closest_marker("every_runtime") or runtime.plugin in asked:
        return True
    portable = {"manager", "runtime"} & set(item.fixturenames) and not item.get_closest_marker("local_only")
    return portable and item.config.getoption("--every-test")


def pytest_collection_modifyitems(items):
    def excluded(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if not suits_its_runtime(item, RUNTIMES.get(params.get("allocator"))):
            return True
        plain_only = item.get_closest_marker("plain_only") or params.get("connect") == "python"
        return plain_only and params.get("build", "plain") != "plain"

    items[:] = [item for item in items if not excluded(item)]


def pytest_unconfigure(config):
    if hasattr(config, "workerinput"):  # one of the processes that share the tests
        return
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    counts = {kind: len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")}
    print(f"{counts['passed']} passed, {counts['failed'] + counts['error']} failed, {counts['skipped']} skipped")


@pytest.fixture(scope="session", params=BUILDS)
def build(request):
    return BUILDS[request.param]


@pytest.fixture(scope="session")
def started():
    """Gives the runtime of a name. Each starts once, in whatever order the tests come."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def start(name):
            RUNTIMES[name].start(stack)
            return RUNTIMES[name]

        yield start


@pytest.fixture(scope="session", params=RUNTIMES)
def allocator(request, started):
    """The name of a runtime that has been started."""
    started(request.param)
    return request.param


@contextlib.contextmanager
def own_folder(build):
    """Short, for sockets, and open to the other users that tests act as. A sanitizer's report fails the test."""
    with tempfile.TemporaryDirectory(prefix="wc-", dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        reports = folder / "reports"
        reports.mkdir()
        reports.chmod(0o1777)
        try:
            yield Warmcell(build, folder, reports)
        finally:
            sweep(folder)
        assert not (found := [path.read_text() for path in reports.iterdir()]), "\n".join(found)


@pytest.fixture
def warmcell(build):
    with own_folder(build) as cli:
        yield cli


@pytest.fixture(autouse=True)
def beside_the_runtime(request, monkeypatch):
    """A guest that is reached over TCP has an address that means something else outside its runtime's network."""
    runtime = RUNTIMES[request.getfixturevalue("allocator")] if "allocator" in request.fixturenames else None
    with contextlib.ExitStack() as stack:
        if runtime and not runtime.is_local:
            cli = request.getfixturevalue("warmcell")
            cli.use(runtime)
            relay_channels(cli, monkeypatch, stack)
        yield


@pytest.fixture
def serve(warmcell):
    managers = []

    def start(*pools, **options):
        managers.append(Manager(warmcell, *pools, **options))
        return managers[-1]

    yield start
    for manager in managers:
        if manager.process.poll() is None:
            assert manager.stop() == 0, manager.log


@pytest.fixture
def runtime(allocator, warmcell):
    """The config in which the runtimes differ. The test's CLI then runs where that runtime is."""
    return warmcell.use(RUNTIMES[allocator])


@pytest.fixture(scope="module")
def manager(build, allocator):
    """A default pool, shared by the tests of a file."""
    with own_folder(build) as cli:
        running = Manager(cli, cli.use(RUNTIMES[allocator]))
        yield running
        assert running.stop() == 0, running.log


@pytest.fixture
def sandbox(manager):
    claimed = manager.claim()
    yield claimed
    claimed.release()


@pytest.fixture
def ordinary(warmcell):
    """The CLI as a user who is not root. It is a copy, since that user may not be able to reach the checkout."""
    copy = warmcell.folder / "copy"
    for name in (
        "warmcell",
        "guest/warmcell-guest",
        "guest/warmcell-shim",
        "guest/warmcell-userns",
        *(f"plugins/{p.name}" for p in warmcell.build.glob("plugins/*.so")),
    ):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(warmcell.build / name, copy / name)
    home = warmcell.folder / "user"
    home.mkdir()
    os.chown(home, ORDINARY_UID, ORDINARY_UID)
    cli = Warmcell(copy, home, warmcell.folder / "reports")
    cli.env["XDG_RUNTIME_DIR"] = str(home)
    cli.prefix = with_own_mounts() + as_user(ORDINARY_UID)
    return cli


@pytest.fixture(scope="module")
def world():
    with tempfile.TemporaryDirectory(prefix="world-", dir="/tmp") as name, contextlib.ExitStack() as stack:
        yield World(stack, Path(name))


@pytest.fixture(scope="session", params=["nftables", "ebpf"])
def policy(request):
    return request.param


@pytest.fixture
def image(warmcell):
    root = warmcell.folder / "image"
    for folder in ("bin", "etc", "testbed/src", "opt"):
        (root / folder).mkdir(parents=True)
    shutil.copy("/bin/busybox", root / "bin")
    for name in subprocess.check_output(["/bin/busybox", "--list"], text=True).split():
        if name != "busybox":
            (root / "bin" / name).symlink_to("busybox")
    (root / "etc/resolv.conf").symlink_to("/nowhere")
    (root / "testbed/src/a.txt").write_text("from the image\n")
    os.utime(root / "testbed/src/a.txt", (1_000_000, 1_000_000))
    (root / "opt").chmod(0o777)
    return root


@pytest.fixture(params=["c", "python"])
def connect(request, warmcell):
    """Opens a handle with each of the two clients, which then have the same methods."""
    with contextlib.ExitStack() as opened:
        if request.param == "c":
            yield lambda handle: c_client.Client(warmcell, handle)
        else:
            yield lambda handle: opened.enter_context(sdk.Sandbox.connect(handle))


@pytest.fixture
def client(connect, sandbox):
    return connect(sandbox.handle_path.read_text())
