"""The processes of a local sandbox, as the host sees them."""

import ctypes
import os
import re
from pathlib import Path

from support.harness import processes_naming


def status_of(pid):
    return dict(re.findall(r"(?m)^(\w+):[ \t]*(.*)$", Path(f"/proc/{pid}/status").read_text()))


def _named(sandbox_id, name):
    [pid] = [pid for pid in processes_naming(f"--beside\0{sandbox_id}") if status_of(pid)["Name"] == name]
    return pid


def shim_of(sandbox_id):
    return _named(sandbox_id, "warmcell-shim")


def signaller_of(sandbox_id):
    return _named(sandbox_id, "warmcell-signal")


def sandbox_process(manager, sandbox_id):
    """gVisor's kernel, or the guest's first process."""
    return int(next(manager.state.rglob(f"{sandbox_id}/sandbox.pid")).read_text())


def is_stopped(pid):
    return "(stopped)" in status_of(pid)["State"]


def wake_ups(pid):
    """How often any of its threads has been given a CPU."""
    return sum(int(path.read_text().split()[2]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))


def memory_of(pid):
    """Each piece of its memory that it can write."""
    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", 0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", maps.read(), re.M):
            memory.seek(int(start, 16))
            yield memory.read(int(end, 16) - int(start, 16))


def call_as(pid, number, *arguments):
    """Has a process that waits in a system call make another one, and returns the result. For x86-64."""
    step, get_registers, set_registers, detach, seize, interrupt = 9, 12, 13, 17, 0x4206, 0x4207
    rax, orig_rax, rip, parameters = 10, 15, 16, (14, 13, 12, 7, 9, 8)
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]

    def trace(request, data=None):
        assert ptrace(request, pid, None, data) == 0
        if request in (step, interrupt):
            os.waitpid(pid, 0)

    saved = (ctypes.c_long * 27)()
    trace(seize)
    trace(interrupt)
    trace(get_registers, saved)
    assert saved[orig_rax] >= 0, "it is not in a system call"
    registers = type(saved)(*saved)
    registers[rax], registers[orig_rax], registers[rip] = number, -1, saved[rip] - 2
    for index, value in zip(parameters, arguments, strict=False):
        registers[index] = value
    trace(set_registers, registers)
    trace(step)
    trace(get_registers, registers)
    saved[rax], saved[orig_rax], saved[rip] = saved[orig_rax], -1, saved[rip] - 2
    trace(set_registers, saved)
    trace(detach)
    return registers[rax]
