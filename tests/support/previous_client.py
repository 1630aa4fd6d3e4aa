"""Works in a sandbox with a client of the previous release, whose `sdk/python` and `tests` are on PYTHONPATH.

Usage: previous_client.py python | previous_client.py c BUILD HANDLE_FILE. It prints where its client came from, and
the sandbox's id.
"""

import json
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import warmcell
from support import c_client


def work(client):
    result = client.run("export A=kept; echo out; echo err >&2; exit 3")
    assert (result.stdout, result.stderr, result.exit_code) == ("out\n", "err\n", 3)
    assert client.run(["printenv", "A"]).stdout == "kept\n"
    assert client.run("sleep 300", timeout=0.1).timed_out
    data = os.urandom(6 << 20)  # more than one message holds
    assert client.run("cat >input", stdin=data).exit_code == 0
    assert client.run(["cat", "input"]).stdout_bytes == data

    process = client.attach(client.start("echo before; cat; exit 4").id)
    process.send(b"after\n", close=True)
    result = process.wait()
    assert (result.stdout, result.exit_code) == ("before\nafter\n", 4)
    process = client.start(["sleep", "300"])
    process.kill()
    assert process.wait().exit_code == 137

    files = {"tree/small": b"a needle\n", "tree/deep/large": data}
    client.files.write(files)
    assert client.files.read(list(files)) == files
    client.files.download("tree", "copy")
    assert Path("copy/deep/large").read_bytes() == data
    client.files.upload("copy", "again")
    assert client.run("diff -r tree again").exit_code == 0
    assert [match.path for match in client.files.grep("a needle", "again")] == ["again/small"]


if sys.argv[1] == "python":
    with warmcell.Sandbox.create() as sandbox:
        work(sandbox)
        sandbox.renew(3600)
    print(warmcell.__file__, sandbox.id)
else:
    handle = Path(sys.argv[3]).read_text()
    work(c_client.Client(SimpleNamespace(build=Path(sys.argv[2]), prefix=[], env=os.environ), handle))
    print(c_client.__file__, json.loads(handle)["id"])
