"""What the rows of one run share. Each thing is set up when a row first needs it, and lasts to the end.

No running container is among them: an idle one uses CPU, which would disturb the other rows."""

from collections import defaultdict
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from . import peers
from .pool import Pool, served
from .sampler import Sampler

Peer = TypeVar("Peer")


@dataclass(frozen=True)
class Size:
    """The counts are for one round."""

    rounds: int
    claims: int  # at 2 a second, and twice as many at 5
    cold_starts: int
    commands: int
    files: int
    churned: int  # also the size of the pool
    starts: int
    idle: int
    idle_seconds: float
    leases: int
    silent_seconds: float  # before the first call to each of `idle` leased sandboxes
    crowd: int  # of idle leases under gVisor
    large_megabytes: int


SIZES = {
    "full": Size(5, 24, 20, 40, 3000, 20, 32, 50, 10, 1000, 60, 400, 500),
    "quick": Size(1, 10, 5, 20, 3000, 20, 16, 20, 2, 100, 5, 40, 50),
    "smoke": Size(1, 1, 1, 1, 20, 2, 2, 2, 0.2, 12, 0.5, 12, 1),
}


class Stage:
    def __init__(self, stack: ExitStack, folder: Path, size: Size, platform: str) -> None:
        self.stack = stack
        self.folder = folder
        self.size = size
        self.platform = platform
        self.gvisor = f'plugin = "gvisor"; platform = "{platform}";'
        self.samples: dict[str, list[float]] = defaultdict(list)
        self.missing: dict[str, str] = {}

    @cached_property
    def pool(self) -> Pool:
        return self.stack.enter_context(served(self.gvisor, self.size.churned))

    @cached_property
    def claimer(self) -> Sampler:
        return self.stack.enter_context(self.pool.sampler())

    @cached_property
    def runsc(self) -> peers.Runsc:
        return peers.Runsc(self.folder, self.platform)

    @cached_property
    def ssh(self) -> list[str] | None:
        return self._optional("ssh", peers.ssh(self.folder))

    @cached_property
    def sandbox_runtime(self) -> Sampler | None:
        return self._optional("sandbox-runtime", peers.sandbox_runtime(self.folder))

    def _optional(self, name: str, peer: AbstractContextManager[Peer]) -> Peer | None:
        try:
            return self.stack.enter_context(peer)
        except peers.Missing as reason:
            self.missing[name] = str(reason)
            return None
