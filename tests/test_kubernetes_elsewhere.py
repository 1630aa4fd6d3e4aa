"""For a cluster with what tools/cluster lacks: gVisor, Kata or Cilium's agent. Run it where pods can be reached.

WARMCELL_TEST_CONFIG is a config with one pool of pods, whose image has Python. WARMCELL_TEST_TARGET is a HOST:PORT
that takes TCP connections, and that the pool's `permit` covers.
"""

import os

import pytest

from support.world import allowing

CONFIG, TARGET = os.environ.get("WARMCELL_TEST_CONFIG"), os.environ.get("WARMCELL_TEST_TARGET")
pytestmark = [
    pytest.mark.plain_only,
    pytest.mark.skipif(not CONFIG or not TARGET, reason="WARMCELL_TEST_CONFIG and WARMCELL_TEST_TARGET are not set"),
]
CONNECT = """
import socket, sys, time
host, port = sys.argv[1].rsplit(":", 1)
for attempt in range(5):  # a grant may lag
    try:
        sys.exit(socket.create_connection((host, int(port)), 2).close())
    except OSError:
        time.sleep(1)
sys.exit(3)
"""


@pytest.fixture
def run(warmcell):
    warmcell.env |= {name: value for name, value in os.environ.items() if name.startswith(("KUBE", "HOME"))}
    return lambda *args, **options: warmcell("run", "--config", os.path.abspath(CONFIG), *args, **options)


def test_target_is_closed_without_its_rule_and_open_with_it(run):
    run("--", "python3", "-c", CONNECT, TARGET, status=3)
    run(*allowing(TARGET), "--", "python3", "-c", CONNECT, TARGET)


def test_command_is_confined_to_its_user_and_its_file_roots(run):
    script = """
        touch a /tmp/a ~/a && id -un
        touch /a || touch /etc/a || ls /.warmcell/guest || echo confined
        python3 -c 'import ctypes; print(ctypes.CDLL(None).unshare(0x10000000))'  # a user namespace
    """
    assert run("-c", script).out.split() == ["user", "confined", "-1"]
