"""Pauses between tries that double, and differ a little, so that many clients do not come back at once."""

import os


def pause(failures: int, longest: float) -> float:
    """Seconds, after this many failures in a row, from 1."""
    return min(0.025 * (1 << min(failures, 16)), longest) * (1 - os.urandom(1)[0] / 1024)
