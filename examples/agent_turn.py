"""One turn of a coding agent: upload a project, look around, fix a bug, test, and bring the result back.

PATH=$PWD/build:$PATH PYTHONPATH=sdk/python /usr/bin/python3 examples/agent_turn.py /tmp/result
"""

import asyncio
import sys
from pathlib import Path

from warmcell import AsyncSandbox

FIX = "    return ordered[middle] if len(ordered) % 2 else (ordered[middle - 1] + ordered[middle]) / 2"


async def turn(result: Path) -> None:
    async with AsyncSandbox.create() as sb:
        await sb.files.upload(Path(__file__).with_name("project"), "project", exclude=["__pycache__", ".git"])
        await sb.run("cd project && export PYTHONDONTWRITEBYTECODE=1")  # both carry over

        # What a model asks for in one reply runs in parallel, as one group.
        version, size, tests = await asyncio.gather(
            sb.run(["python3", "--version"], group="look"),
            sb.run("cat *.py | wc -l", group="look"),
            sb.run("python3 -m unittest", group="look", timeout=60),
        )
        print(f"{version.stdout.strip()}, {size.stdout.strip()} lines")
        print("before the edit, the tests", "fail" if tests.exit_code else "pass")

        [match] = await sb.files.grep(r"\bFIXME\b", "project", glob="*.py")
        print(f"{match.path}:{match.line}: {match.text.strip()}")
        lines = (await sb.files.read([match.path]))[match.path].decode().split("\n")
        lines[match.line - 1] = FIX
        await sb.files.write({match.path: "\n".join(lines)})

        tests = await sb.run("python3 -m unittest -v >report.txt 2>&1", timeout=60)
        print("after it, they", "fail" if tests.exit_code else "pass")
        await sb.files.download("project", result)
        print(f"the project and report.txt are in {result}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: agent_turn.py FOLDER_FOR_THE_RESULT")
    asyncio.run(turn(Path(sys.argv[1])))
