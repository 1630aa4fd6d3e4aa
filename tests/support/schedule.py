"""A pytest plugin for the two tiers: which combinations of each test run, and in what order.

The default tier runs each case of a test once, on the plain build, and with gVisor and nftables where it has the
choice. --full runs those too, and adds the tests that are marked `full`. It runs each case again with the
sanitizers on every other allocator, and each test with every policy.
"""

import pytest

# Each worker takes a file at a time, so one of these must not start last.
LONGEST_FIRST = [
    "kubernetes",
    "vm",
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

DEFAULTS = {"build": "plain", "allocator": "gvisor", "policy": "nftables"}
LOCAL_ALLOCATORS = ("gvisor", "process")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="add the slow tests, the sanitizers and other combinations")
    parser.addoption("--every-test", action="store_true", help="--full, with all behaviour tests on every runtime")


def pytest_configure(config):
    config.option.full |= config.option.every_test
    config.addinivalue_line("markers", "full: only --full runs it")
    config.addinivalue_line("markers", "every_combination: --full leaves none of its runs out")


def params_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def value_of(item, axis):
    return params_of(item).get(axis, DEFAULTS[axis])


def case_of(item):
    """What the runs of a test on several builds, allocators and policies have in common."""
    others = ((key, value) for key, value in params_of(item).items() if key not in DEFAULTS)
    return item.function, *((key, value if isinstance(value, str) else id(value)) for key, value in others)


def needs_full(item):
    """Without --full, tools/test makes no sanitizer build and installs no runtime that has a service."""
    is_basic = value_of(item, "build") == "plain" and value_of(item, "allocator") in LOCAL_ALLOCATORS
    return not is_basic or item.get_closest_marker("full") is not None


def departures(item):
    return [value_of(item, axis) != value for axis, value in DEFAULTS.items()]


def first_runs(items):
    """For each case, the run that is closest to the defaults."""
    chosen = {}
    for item in sorted(items, key=departures):
        chosen.setdefault(case_of(item), item)
    return set(chosen.values())


def second_runs(items):
    """For each case and allocator, the run that is furthest from the defaults; then what each test needs to meet every
    policy. gVisor is left out, since its kernel and the guest are the same in both builds."""
    chosen, covered = set(), set()
    for item in sorted(items, key=departures, reverse=True):
        values = {(case_of(item), value_of(item, "allocator")), (item.function, value_of(item, "policy"))}
        if params_of(item).get("allocator") != "gvisor" and not values <= covered:
            chosen.add(item)
            covered |= values
    return chosen


def place(item):
    """Within a file, tests that can share a manager follow each other."""
    name = item.path.stem.removeprefix("test_")
    rank = LONGEST_FIRST.index(name) if name in LONGEST_FIRST else len(LONGEST_FIRST)
    return rank, name, *(str(params_of(item).get(axis, "")) for axis in DEFAULTS)


@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    yield
    option = config.option
    allowed = [item for item in items if option.full or not needs_full(item)]
    if not option.keyword and not option.every_test:
        kept = first_runs(allowed)
        if option.full:
            kept |= second_runs(allowed) | {item for item in allowed if item.get_closest_marker("every_combination")}
        allowed = [item for item in allowed if item in kept]
    items[:] = sorted(allowed, key=place)


def pytest_terminal_summary(terminalreporter, exitstatus, config):
    if exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED and not config.option.full:
        terminalreporter.write_line("No test of the default tier matches. Others run with --full.")
