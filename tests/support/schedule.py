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

# The values of each axis that a test prefers to run with on the plain build. All others go with the sanitizers.
AXES = {"allocator": "gvisor", "policy": "nftables"}
# What these files test is outside the sandbox, so `process` may stand for `gvisor`.
OUTSIDE = {"c_programs", "cli_files", "client_commands", "client_files", "mcp", "network", "python", "record"}


def params_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def file_of(item):
    return item.path.stem.removeprefix("test_")


def case_of(item):
    """What the runs of a test on several builds, allocators and policies have in common."""
    others = ((key, value) for key, value in params_of(item).items() if key not in ("build", *AXES))
    return item.function, *((key, value if isinstance(value, str) else id(value)) for key, value in others)


def mismatches(item):
    params = params_of(item)
    is_plain = params.get("build") == "plain"
    return sum((params[axis] == value) != is_plain for axis, value in AXES.items() if axis in params), is_plain


def without_repeats(items):
    """Each case of a test runs once, and the test with every allocator and every policy."""
    covered = set()

    def adds(item):
        values = {case_of(item), *((item.function, axis, params_of(item).get(axis)) for axis in AXES)}
        if file_of(item) in OUTSIDE:
            values.discard((item.function, "allocator", "gvisor"))
        is_new = not values <= covered
        covered.update(values)
        return is_new or item.get_closest_marker("every_combination")

    def preference(item):
        return file_of(item) in OUTSIDE and params_of(item).get("allocator") == "gvisor", mismatches(item)

    return list(filter(adds, sorted(items, key=preference)))


def place(item):
    """Within a file, tests that can share a manager follow each other."""
    name = file_of(item)
    rank = LONGEST_FIRST.index(name) if name in LONGEST_FIRST else len(LONGEST_FIRST)
    return rank, name, *(str(params_of(item).get(axis, "")) for axis in ("build", *AXES))


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    yield
    if not config.option.keyword and not config.getoption("--every-test"):
        kept = set(without_repeats(items))
        items[:] = [item for item in items if item in kept]
    items.sort(key=place)
