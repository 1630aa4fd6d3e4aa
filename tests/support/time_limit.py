"""A pytest plugin that keeps a test from hanging the suite. pyproject.toml has the limit, for pytest-timeout."""

import signal

import pytest

REPEAT_SECONDS = 30
LIMIT = pytest.StashKey()


def pytest_configure():
    """A shell starts a background job with SIGINT and SIGQUIT ignored, and nohup ignores SIGHUP. The programs under
    test would inherit that, and outlive the signals that tests send them. They do not inherit a handler."""
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(hookwrapper=True, optionalhook=True)
def pytest_timeout_set_timer(item, settings):
    """Repeats the alarm, since a test can block again while it unwinds: `with Popen(...)` waits for its process."""
    yield
    item.stash[LIMIT] = settings
    if signal.getitimer(signal.ITIMER_REAL)[0]:
        signal.setitimer(signal.ITIMER_REAL, settings.timeout, min(settings.timeout, REPEAT_SECONDS))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item):
    """pytest-timeout stops its timer when a test fails, which would leave the teardown without a limit."""
    if LIMIT in item.stash and not signal.getitimer(signal.ITIMER_REAL)[0]:
        item.ihook.pytest_timeout_set_timer(item=item, settings=item.stash[LIMIT])
