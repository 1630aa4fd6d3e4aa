"""The rows that time one claim or one command."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from warmcell import Sandbox

from . import peers
from .pool import floor
from .sampler import Sampler
from .stage import Stage

# Before each sample: an agent's commands do not come back to back, and caches and cores cool down.
PAUSE = 0.02
SCRIPT_PERIOD = 0.05
CLAIM_PERIOD = 0.5

Takers = dict[str, Callable[[], list[float]]]


def _in_turn(stage: Stage, takers: Takers, count: int, pause: float) -> None:
    """In a new order each time, so that none always follows the same one and inherits its garbage."""
    stage.pool.settle()
    for _ in range(count):
        for name in random.sample(list(takers), len(takers)):
            time.sleep(pause)
            stage.samples[name] += takers[name]()


def timed(action: Callable[[], object]) -> list[float]:
    begun = time.perf_counter()
    action()
    return [(time.perf_counter() - begun) * 1000]


def _claims(stage: Stage, suffix: str, count: int, period: float) -> None:
    stage.pool.settle()
    times = stage.claimer.ask("claim_and_run", count, period)
    stage.samples[f"claim{suffix}"] += times[0::2]
    stage.samples[f"first_output{suffix}"] += times[1::2]


def claims(stage: Stage) -> None:
    _claims(stage, "", stage.size.claims, CLAIM_PERIOD)
    takers: Takers = {
        "cold_runsc": lambda: [stage.runsc.cold("script")],
        "bubblewrap": lambda: [peers.bubblewrap()],
    }
    if stage.sandbox_runtime:
        takers["sandbox_runtime"] = stage.sandbox_runtime.ask
    _in_turn(stage, takers, stage.size.cold_starts, PAUSE)


def busy_claims(stage: Stage) -> None:
    _claims(stage, "_busy", 2 * stage.size.claims, 0.2)


@contextmanager
def _commands(stage: Stage, kind: str, argv: list[str], command: str | list[str]) -> Iterator[tuple[Sampler, Takers]]:
    """A new sandbox and a new container for each round, since gVisor's speed differs from one to the next."""
    with (
        stage.runsc.warm_container(),
        stage.pool.sandbox() as sandbox,
        stage.pool.sampler(sandbox) as client,
        floor(sandbox, *argv) as inside,
        Sandbox.connect(sandbox.handle()) as python,  # the floor's open call would spare it the start of a thread
    ):

        def in_python() -> None:
            if python.run(command).stdout != "hi\n":
                raise RuntimeError(f"{command} failed")

        takers: Takers = {
            kind: lambda: client.ask(kind),
            f"{kind}_floor": inside,
            f"{kind}_python": lambda: timed(in_python),
            f"{kind}_runsc_exec": lambda: [stage.runsc.exec(argv)],
        }
        for take in takers.values():  # so that none is charged for loading its program
            take()
        yield client, takers


def argv(stage: Stage) -> None:
    with _commands(stage, "argv", peers.ECHO, peers.ECHO) as (client, takers):
        takers["empty_call"] = lambda: client.ask("empty_call")
        _in_turn(stage, takers, stage.size.commands, PAUSE)


def script(stage: Stage) -> None:
    with _commands(stage, "script", peers.SCRIPT, "echo hi") as (client, takers):
        if stage.ssh:
            over_ssh = [*stage.ssh, "echo hi"]
            takers["script_ssh"] = lambda: [peers.time_echo(over_ssh)[1]]
        _in_turn(stage, takers, stage.size.commands, SCRIPT_PERIOD)
        stage.samples["script_paced"] += client.ask("script", stage.size.commands, SCRIPT_PERIOD)
