import pytest

from support.harness import cgroups_of, processes_naming
from support.sweep import sweep


@pytest.mark.plain_only
def test_harness_removes_what_a_killed_manager_left(warmcell, serve, runtime):
    manager = serve(f"min = 0; max = 0; {runtime}")
    sandbox = manager.claim()
    manager.process.kill()
    manager.process.wait()
    assert processes_naming(sandbox.id) and cgroups_of(sandbox.id)
    sweep(warmcell.folder)
    assert processes_naming(sandbox.id) + cgroups_of(sandbox.id) == []
