"""A pytest plugin that keeps the whole suite short: which combinations run, and in what order."""

import pytest

# Each worker takes a file at a time, so one of these must not start last.
LONGEST_FIRST = [
    "kubernetes",
    "install",
    "network",
    "restart",
    "faults",
    "lazy_commit",
    "network_failures",
    "commands",
    "leases",
    "client_files",
    "client_commands",
    "manager",
    "network_setup",
    "access",
    "reload",
    "kata",
    "other_clients",
    "outputs",
]

# On each axis: the value that the plain build always runs, and one that it may leave to the sanitizer build.
AXES = {"allocator": ("gvisor", "process"), "policy": ("nftables", "ebpf")}
# Files and runtimes for which one build is enough.
LEFT_TO_SANITIZED = {"test_bootstrap_tcp", "test_kata", "test_kubernetes_client", "kata-runc"}


def params_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def combination(item, **changes):
    params = params_of(item) | changes
    return item.function, *((key, value if isinstance(value, str) else id(value)) for key, value in params.items())


def without_repeats(items):
    """Such as plain × process, for a test that runs as plain × gvisor and as sanitized × process."""
    present = set(map(combination, items))

    def repeats(item):
        params = params_of(item)
        if params.get("build") != "plain" or combination(item, build="sanitized") not in present:
            return False
        return {item.path.stem, params.get("allocator")} & LEFT_TO_SANITIZED or any(
            params.get(axis) == second and combination(item, **{axis: first}) in present
            for axis, (first, second) in AXES.items()
        )

    return [item for item in items if not repeats(item)]


def place(item):
    """Within a file, tests that can share a manager follow each other."""
    name = item.path.stem.removeprefix("test_")
    rank = LONGEST_FIRST.index(name) if name in LONGEST_FIRST else len(LONGEST_FIRST)
    return rank, name, *(str(params_of(item).get(axis, "")) for axis in ("build", *AXES))


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    yield
    if not config.option.keyword and not config.getoption("--every-test"):
        items[:] = without_repeats(items)
    items.sort(key=place)
