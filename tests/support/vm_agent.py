"""Runs in vm.py's machine as root. Each line on its port is a request in JSON, and gets a line in reply."""

import base64
import json
import os
import select
import signal
import subprocess
import tempfile
import time
from pathlib import Path

ENV = {"PATH": "/usr/sbin:/usr/bin", "HOME": "/root", "LANG": "C.UTF-8"}


def put(path, data, append):
    with open(path, "ab" if append else "wb") as file:
        file.write(base64.b64decode(data))
    return {}


def run(argv, timeout):
    """The output goes to files, so that a command may leave a process behind that holds them."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
        process = subprocess.Popen(argv, env=ENV, start_new_session=True, **streams)
        pidfd = os.pidfd_open(process.pid)
        if not select.select([pidfd], [], [], timeout)[0]:
            os.killpg(process.pid, signal.SIGKILL)
            os.write(err.fileno(), f"\nkilled after {timeout} s".encode())
        os.close(pidfd)
        texts = [os.pread(file.fileno(), 1 << 22, 0).decode(errors="replace") for file in (out, err)]
        return {"status": process.wait(), "stdout": texts[0], "stderr": texts[1]}


def main():
    path = Path("/dev/virtio-ports/agent")
    while not path.exists():
        time.sleep(0.05)
    port = os.open(path, os.O_RDWR)
    with open(port, "rb", 1 << 16) as requests, open(os.dup(port), "w") as replies:
        print("{}", file=replies, flush=True)
        for line in requests:
            request = json.loads(line)
            reply = {"put": put, "run": run}[request.pop("call")](**request)
            print(json.dumps(reply), file=replies, flush=True)


main()
