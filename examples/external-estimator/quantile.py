#!/usr/bin/env python3
"""A policy for the `external` estimator: keep the stock that would have served `hit_goal` of the recent claims.

It reads one observation from each line of stdin, and answers each with one line on stdout.
"""

import argparse
import json
import math
import sys
from collections import deque
from typing import Any


class Policy:
    def __init__(self, memory: float) -> None:
        self.memory = memory
        self.lead_times: deque[float] = deque(maxlen=50)
        self.in_flight: deque[float] = deque()  # the claims of the last lead time
        self.needs: deque[tuple[float, int]] = deque()  # each recent claim, and the stock that made it a hit

    def decide(self, seen: dict[str, Any]) -> dict[str, Any]:
        self.lead_times.extend(seen["lead_times"])
        guess = max(seen["start_ages"], default=1.0)
        lead_time = sum(self.lead_times) / len(self.lead_times) if self.lead_times else guess

        for time in seen["claim_times"]:
            while self.in_flight and self.in_flight[0] <= time - lead_time:
                self.in_flight.popleft()
            self.in_flight.append(time)
            self.needs.append((time, len(self.in_flight)))
        while self.needs and self.needs[0][0] < seen["now"] - self.memory:
            self.needs.popleft()

        needs = sorted(need for _, need in self.needs)
        target = needs[math.ceil(seen["hit_goal"] * len(needs)) - 1] if needs else 0
        return {
            "target": target,
            "discard_above": target,
            "next_call": seen["now"] + 1,
            "numbers": {"lead_time_seconds": lead_time},
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--memory", type=float, default=300, help="seconds for which a claim is remembered")
    policy = Policy(parser.parse_args().memory)
    for line in sys.stdin:
        print(json.dumps(policy.decide(json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
