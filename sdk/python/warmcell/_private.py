"""A private manager, for a program that has no other. It ends, with its sandboxes, when this process does."""

import atexit
import contextlib
import logging
import os
import subprocess
import threading
from typing import IO

from .errors import NoManagerError

_lock = threading.Lock()
_running: dict[
    bool, tuple["subprocess.Popen[bytes]", str]
] = {}  # by whether it has a network, which takes root and permits any rule


def _log(messages: IO[bytes]) -> None:
    with messages:
        for line in messages:
            logging.getLogger("warmcell").warning("%s", line.decode(errors="replace").rstrip())


def _start(allow: list[str]) -> tuple["subprocess.Popen[bytes]", str]:
    argv = ["warmcell", "serve", "--private", *(f"--allow={rule}" for rule in allow)]
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True, bufsize=0)
    except OSError as error:
        raise NoManagerError(
            f"no manager is running, and `warmcell` cannot be run to start one: {error.strerror}; "
            "put it on PATH, or name a manager with manager= or WARMCELL_MANAGER"
        ) from None
    assert process.stdout and process.stderr
    line = process.stdout.readline()
    if not line:
        reason = process.communicate()[1].decode(errors="replace").strip()
        raise NoManagerError(f"cannot start a private manager: {reason.removeprefix('warmcell: ')}")
    process.stdout.close()
    threading.Thread(target=_log, args=(process.stderr,), name="warmcell-log", daemon=True).start()
    return process, os.fsdecode(line.rstrip(b"\n"))


def address(allow: list[str]) -> str:
    key = bool(allow)
    with _lock:
        if key not in _running or _running[key][0].poll() is not None:
            _running[key] = _start(allow)
        return _running[key][1]


def is_ours(address: str) -> bool:
    return any(address == own for _, own in list(_running.values()))


def _let_go() -> list["subprocess.Popen[bytes]"]:
    """The end of its stdin stops a manager, so a forked child must not hold that open."""
    processes = [process for process, _ in _running.values()]
    _running.clear()
    for process in processes:
        assert process.stdin
        process.stdin.close()
    return processes


@atexit.register
def _stop() -> None:
    for process in _let_go():
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(timeout=60)


os.register_at_fork(after_in_child=_let_go)
