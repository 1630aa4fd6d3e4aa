"""A small project with a bug, for agent_turn.py to work on."""


def median(values: list[float]) -> float:
    ordered = sorted(values)
    middle = len(ordered) // 2
    return ordered[middle]  # FIXME: an even count has two middles
