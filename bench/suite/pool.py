"""A real manager with a warm pool and a network policy, and sandboxes from it."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from network_host import BUILD, SINK
from warmcell import NoManagerError, NotFoundError, Sandbox, _manager

from .sampler import Sampler, milliseconds, sampling

TIMEOUT = 300


class Pool:
    def __init__(self, folder: Path, warm: int, process: "subprocess.Popen[bytes]") -> None:
        self.folder = folder
        self.warm = warm
        self.process = process
        self.address = f"unix:{folder}/manager.sock"

    def status(self) -> Any:
        """Not through the CLI, whose start would disturb what is being measured."""
        return _manager.Manager(self.address, None).call("Status").pools[0]

    def is_settled(self) -> bool:
        try:
            status = self.status()
        except NoManagerError:
            if self.process.poll() is None:
                return False
            raise RuntimeError((self.folder / "log").read_text()) from None
        if status.last_error:
            raise RuntimeError(f"the pool failed: {status.last_error}")
        return bool(status.ready == self.warm and not status.destroying)

    def settle(self, period: float = 0.05) -> None:
        """Until it is full, and nothing is being destroyed."""
        deadline = time.monotonic() + TIMEOUT
        while not self.is_settled():
            if time.monotonic() > deadline:
                raise TimeoutError(f"the pool did not fill: {self.status()}")
            time.sleep(period)

    def handle_of(self, sandbox: Sandbox) -> Path:
        return self.folder / "handles" / f"{sandbox.id}.json"

    @contextmanager
    def sandbox(self) -> Iterator[Sandbox]:
        """With its handle where the CLI looks, and with the pool full again, so that the machine is quiet."""
        with Sandbox.create(manager=self.address, allow=["api.test"]) as sandbox:
            self.handle_of(sandbox).parent.mkdir(mode=0o700, exist_ok=True)
            self.handle_of(sandbox).write_text(sandbox.handle())
            sandbox.files.upload(BUILD / "bench/floor", "/tmp/floor")
            self.settle()
            yield sandbox

    def sampler(self, sandbox: Sandbox | None = None) -> AbstractContextManager[Sampler]:
        """See measure.c for its requests."""
        return sampling([BUILD / "bench/measure", self.address, *([self.handle_of(sandbox)] if sandbox else [])])


@contextmanager
def floor(sandbox: Sandbox, *argv: str) -> Iterator[Callable[[], list[float]]]:
    """Each call starts `argv` from a process inside the sandbox, which times it."""
    process = sandbox.start(["/tmp/floor", *argv])
    answers = process.stream()

    def sample() -> list[float]:
        process.send(b"x")
        if not (answer := next(answers, b"")).strip().isdigit():
            raise RuntimeError(f"{argv[0]} failed in the sandbox: {answer!r}")
        return milliseconds(answer)

    yield sample
    process.close_stdin()
    list(answers)


def served(allocator: str, warm: int) -> AbstractContextManager[Pool]:
    """`allocator` is the content of that group. All else but the policy is the default."""
    policy = f'policy = {{ plugin = "nftables"; resolver = "{SINK[0]}"; }}; egress = {{ permit = [ "*.test" ]; }};'
    return served_with(f"allocator = {{ {allocator} }}; {policy}", warm)


@contextmanager
def served_with(settings: str, warm: int) -> Iterator[Pool]:
    with tempfile.TemporaryDirectory(prefix="warmcell-bench-") as name:
        folder = Path(name)
        (folder / "conf").write_text(f"""
            manager = {{ listen = "unix:manager.sock"; state_dir = "state"; }};
            pools = ( {{ name = "default"; min = {warm}; max = {warm}; lease = "1h"; {settings} }} );
        """)
        argv = [str(BUILD / "warmcell"), "serve", "--config", str(folder / "conf")]
        # In a group of its own, so that Ctrl-C does not stop it before its leases are released.
        with (folder / "log").open("w") as log, subprocess.Popen(argv, stderr=log, process_group=0) as process:
            pool = Pool(folder, warm, process)
            try:
                pool.settle()
                yield pool
            finally:
                try:
                    release_all(pool)
                finally:
                    process.terminate()


def release_all(pool: Pool) -> None:
    """Leases outlive their manager, and a run that fails may leave some."""
    if pool.process.poll() is None:
        manager = _manager.Manager(pool.address, None)
        for lease in manager.call("List").leases:
            with suppress(NotFoundError):
                manager.call("Release", id=lease.id)
