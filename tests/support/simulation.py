"""Traces, and what the model says of them, worked out without warmcell."""

import csv
import random

import pytest

from support.harness import ROOT

MICRO = 1_000_000


def public_trace(name):
    path = ROOT.parent / "shared/data/traces" / f"AzureLLMInferenceTrace_{name}.csv"
    if not path.exists():
        pytest.skip(f"{path} is missing")
    return path


def poisson(rate, seconds, seed=1, start=0.0):
    """Times in seconds, to the millisecond."""
    source = random.Random(seed)
    times, time = [], start
    while (time := time + source.expovariate(rate)) < start + seconds:
        times.append(round(time, 3))
    return times


def write_trace(warmcell, times, name="trace.txt"):
    path = warmcell.folder / name
    path.write_text("".join(f"{time}\n" for time in times))
    return path


def write_pool(warmcell, settings):
    path = warmcell.folder / "pool.conf"
    path.write_text(f'pools = ( {{ name = "default"; {settings} }} );')
    return path


def simulate(warmcell, trace, lead_time, *args, estimator="fixed", **options):
    settings = [word for name, value in options.items() for word in ("--set", f"{name}={value}")]
    return warmcell.json(
        "simulate", "--trace", trace, "--lead-time", str(lead_time), "--estimator", estimator, *settings, *args
    )


def series(warmcell, trace, lead_time, *args, **options):
    path = warmcell.folder / "series.csv"
    simulate(warmcell, trace, lead_time, "--series", path, *args, **options)
    with path.open() as file:
        return [{key: float(value) for key, value in row.items() if value} for row in csv.DictReader(file)]


def fixed_pool(times, size, lead_time, warmup=0, max_starting=None):
    """Each claim causes a start, and claim i gets the sandbox of start i - size."""
    arrivals = [round((time - min(times)) * MICRO) for time in sorted(times)]
    done = []
    for arrival in arrivals:
        free = done[-max_starting] if max_starting and len(done) >= max_starting else 0
        done.append(max(arrival, free) + lead_time * MICRO)
    ready = [0] * size + done
    start, end = warmup * MICRO, arrivals[-1]
    waits = [max(0, at - arrival) for at, arrival in zip(ready, arrivals, strict=False) if arrival >= start]
    idle = sum(max(0, taken - max(at, start)) for at, taken in zip(ready, arrivals + [end] * size, strict=True))
    return {
        "claims": len(waits),
        "hits": waits.count(0),
        "mean_wait_seconds": sum(waits) / len(waits) / MICRO,
        "p99_wait_seconds": sorted(waits)[-(-99 * len(waits) // 100) - 1] / MICRO,
        "idle_seconds": idle / MICRO,
    }


def assert_has(result, expected):
    assert {key: result[key] for key in expected} == pytest.approx(expected, rel=1e-12)
