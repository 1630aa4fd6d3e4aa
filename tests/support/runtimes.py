"""The runtimes that the behaviour tests run against. To add one, subclass Runtime and list it in conftest.py.

Every such test runs on the local runtimes. One that needs a service costs more, so it gets the tests that are marked
`every_runtime`, or `also_on` it; with --every-test, all that use the fixtures `manager` or `runtime` and are not marked
`local_only`.
"""

import os
import shutil
import signal

import pytest


def require(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


class Runtime:
    is_local = False  # its sandboxes are the manager's children, and need no network
    plugin = None  # for the mark `also_on`
    isolation = "shared-kernel"
    config = ""  # the settings of a pool that choose it, without a `sandbox` group

    def start(self, stack):
        """Once in a session, before its first test. `stack` ends what it starts."""

    def enter(self, warmcell):
        """Makes this CLI, and the managers that it starts, run where the runtime is."""

    def kill(self, manager, sandbox_id):
        """Ends a sandbox behind the manager's back."""
        raise NotImplementedError


class Local(Runtime):
    is_local = True

    def __init__(self, plugin, program, isolation):
        self.program = program
        self.isolation = isolation
        self.config = f'allocator = {{ plugin = "{plugin}"; }};'

    def start(self, stack):
        require(self.program)

    @staticmethod
    def kill(manager, sandbox_id):
        pid_file = next(manager.state.rglob(f"{sandbox_id}/sandbox.pid"))
        os.kill(int(pid_file.read_text()), signal.SIGKILL)
