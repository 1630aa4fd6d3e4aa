"""A client whose one command counts until stdin ends. It repeats each line of stdin once more output has come."""

import queue
import sys
from concurrent.futures import ThreadPoolExecutor

from warmcell import Sandbox

with ThreadPoolExecutor() as threads, Sandbox.create() as sb:
    chunks = queue.SimpleQueue()
    script = "until [ -e stop ]; do echo $((++n)); sleep 0.05; done"
    command = threads.submit(sb.run, script, on_stdout=chunks.put)
    print(sb.id, sb.isolation)
    for line in sys.stdin:
        while not chunks.empty():
            chunks.get()
        chunks.get(timeout=60)
        print(line, end="")

    sb.files.write({"stop": ""})
    result = command.result()
    numbers = [int(number) for number in result.stdout.split()]
    assert result.exit_code == 0 and numbers == list(range(1, max(numbers) + 1)), result
    sb.renew(60)  # the last manager knows the lease and its token
    sb.release()
    print("unbroken, and released")
