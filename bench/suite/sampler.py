"""A program that takes samples: it says "ready", and then answers each line with times in microseconds."""

import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


def milliseconds(line: str | bytes) -> list[float]:
    return [int(word) / 1000 for word in line.split()]


class Sampler:
    def __init__(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdin and process.stdout
        self.name = process.args
        self._requests, self._answers = process.stdin, process.stdout
        self._line()

    def _line(self) -> str:
        if not (line := self._answers.readline().strip()):
            raise RuntimeError(f"no answer from {self.name!r}")
        return line

    def begin(self, what: str = "", count: int = 1, period: float = 0) -> None:
        print(what, count, round(period * 1e6), file=self._requests, flush=True)

    def answer(self) -> list[float]:
        return milliseconds(self._line())

    def ask(self, what: str = "", count: int = 1, period: float = 0) -> list[float]:
        self.begin(what, count, period)
        return self.answer()


@contextmanager
def sampling(argv: Sequence[str | Path], cwd: Path | None = None) -> Iterator[Sampler]:
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=cwd) as process:
        yield Sampler(process)
