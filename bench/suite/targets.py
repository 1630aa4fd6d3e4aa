"""What warmcell aims for under gVisor, and whether a run met it."""

import operator
from dataclasses import dataclass

from .figures import Figure

RELATIONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
OPERATIONS = {"/": operator.truediv, "-": operator.sub}

# A formula is a figure, or two with an operation between them. A figure stands for its P50, unless it ends in ".p99".
TARGETS = [
    ("a claim, P50, ms", "claim", "<", 3),
    ("a claim, P99, ms", "claim.p99", "<", 10),
    ("a claim at 5 a second, P99, ms", "claim_busy.p99", "<", 21),
    ("claim to output: times faster than a cold runsc", "cold_runsc / first_output", ">=", 15),
    ("claim to output: times faster than sandbox-runtime", "sandbox_runtime / first_output", ">", 1),
    ("an argv: times its floor", "argv / argv_floor", "<=", 1.3),
    ("an argv: times faster than runsc exec", "argv_runsc_exec / argv", ">=", 2.5),
    ("a script: times faster than runsc exec", "script_runsc_exec / script_paced", ">=", 12),
    ("a script: times faster than bash -c inside", "script_floor / script_paced", ">=", 3),
    ("files in: times tar -x", "write / tar_x", "<=", 1.2),
    ("files out: times tar -x", "read / tar_x", "<=", 1.2),
    ("files in: times faster than a command each", "write_each / write", ">=", 100),
    ("files out: times faster than a command each", "read_each / read", ">=", 100),
    ("native grep: times faster than grep -r", "grep_floor / grep", ">", 1),
    ("a command's P99 under churn: times its quiet P99", "argv_churn.p99 / argv_quiet.p99", "<=", 3),
    ("starts a second: share of bare runsc's", "starts / starts_runsc", ">=", 0.7),
    ("a warm sandbox: MB", "idle_memory", "<", 30),
    ("a warm sandbox: % of a core", "idle_cpu", "<", 0.2),
    ("an idle leased sandbox: MB", "leased_memory", "<=", 23),
    ("an idle leased sandbox: % of a core", "leased_cpu", "<=", 0.05),
    ("the same, P99: the busiest of them", "leased_cpu.p99", "<=", 0.05),
    ("the first call after idleness: ms more than when awake", "script_waking - script_awake", "<=", 1),
    ("a script with many idle leases: times that with 10", "script_many_leases / script_few_leases", "<=", 1.5),
    ("a claim with many leases held: times that with 10", "claim_many_leases / claim_few_leases", "<=", 1.2),
    ("Python: ms more than C for an argv", "argv_python - argv", "<=", 1),
    ("Python: ms more than C for a script", "script_python - script", "<=", 1),
]


@dataclass(frozen=True)
class Verdict:
    what: str
    formula: str
    value: float
    relation: str
    bound: float
    met: bool


def _value(term: str, figures: dict[str, Figure]) -> float:
    name, _, statistic = term.partition(".")
    return float(getattr(figures[name], statistic or "p50"))


def judge(figures: dict[str, Figure]) -> list[Verdict]:
    """Those whose figures were taken."""
    verdicts = []
    for what, formula, relation, bound in TARGETS:
        words = formula.split()
        if all(term.partition(".")[0] in figures for term in words[::2]):
            values = [_value(term, figures) for term in words[::2]]
            value = OPERATIONS[words[1]](*values) if words[1:] else values[0]
            verdicts.append(Verdict(what, formula, value, relation, bound, RELATIONS[relation](value, bound)))
    return verdicts
