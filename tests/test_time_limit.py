"""No test can hang the suite."""

import os
import subprocess
import sys

from support.harness import ROOT

HANGS = """
import threading, pytest
forever = threading.Event().wait

@pytest.fixture
def stuck_setup():
    forever()

@pytest.fixture
def stuck_teardown():
    yield
    forever()

def test_setup(stuck_setup):
    pass

def test_teardown_after_a_failure(stuck_teardown):
    assert False

def test_unwinding():
    try:
        forever()
    finally:
        forever()
"""
INTERRUPTS = """
import signal, subprocess

def test_interrupt():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
"""


def run_in_background(folder, tests, *options):
    (folder / "test_it.py").write_text(tests)
    argv = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "support.time_limit", *options]
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    ignoring = ["env", "--ignore-signal=INT"]
    return subprocess.run([*ignoring, *argv], cwd=folder, env=env, capture_output=True, text=True, timeout=60).stdout


def test_limit_ends_a_setup_a_teardown_and_a_test_that_blocks_again(tmp_path):
    assert "2 failed, 2 errors" in run_in_background(tmp_path, HANGS, "--timeout=0.5")


def test_programs_can_be_interrupted_though_the_suite_ignores_sigint(tmp_path):
    assert "1 passed" in run_in_background(tmp_path, INTERRUPTS)
