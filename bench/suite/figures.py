"""What each kind of sample is, and its percentiles."""

import math
from dataclasses import asdict, dataclass

from .stage import Size

# By section: a sample's name, its unit, and its label, in which a field of the size may stand.
SECTIONS = {
    "a new sandbox": [
        ("claim", "ms", "a claim, at 2 a second"),
        ("first_output", "ms", "from that claim to the output of the script `echo hi`"),
        ("claim_busy", "ms", "a claim, at 5 a second"),
        ("first_output_busy", "ms", "from that claim to the output"),
        ("cold_runsc", "ms", "peer: a cold runsc start, to that output"),
        ("sandbox_runtime", "ms", "peer: sandbox-runtime (shares the host's kernel)"),
        ("bubblewrap", "ms", "peer: bubblewrap (shares the host's kernel)"),
    ],
    "the argv /bin/echo": [
        ("argv", "ms", "through warmcell"),
        ("argv_python", "ms", "through warmcell, from Python"),
        ("argv_floor", "ms", "floor: started inside the sandbox"),
        ("empty_call", "ms", "floor: an empty gRPC call"),
        ("argv_runsc_exec", "ms", "peer: runsc exec"),
        ("argv_quiet", "ms", "every 50 ms, on a quiet machine"),
        ("argv_churn", "ms", "every 50 ms, while {churned} sandboxes end and start"),
    ],
    "the script `echo hi`": [
        ("script_paced", "ms", "through warmcell, with its commit, every 50 ms"),
        ("script", "ms", "the same, in turn with those below"),
        ("script_python", "ms", "the same, from Python"),
        ("script_floor", "ms", "floor: `bash -c` started inside the sandbox"),
        ("script_runsc_exec", "ms", "peer: runsc exec"),
        ("script_ssh", "ms", "peer: ssh, connection shared (no sandbox; the host's kernel)"),
    ],
    "files of 10 KB": [
        ("write", "ms", "{files:,} in"),
        ("read", "ms", "{files:,} out"),
        ("write_python", "ms", "{files:,} in, from Python"),
        ("read_python", "ms", "{files:,} out, from Python"),
        ("tar_x", "ms", "floor: tar -x inside the sandbox"),
        ("tar_c", "ms", "floor: tar -c inside the sandbox"),
        ("write_each", "ms", "in with a command each: one's time, times {files:,}"),
        ("read_each", "ms", "out with a command each, likewise"),
        ("grep", "ms", "native grep"),
        ("grep_floor", "ms", "floor: grep -r inside the sandbox"),
        ("write_many", "ms", "ten times as many in"),
        ("read_many", "ms", "ten times as many out"),
    ],
    "one large file": [
        ("upload_cli", "ms", "{large_megabytes} MB in, with `warmcell cp`"),
        ("download_cli", "ms", "out"),
        ("upload_python", "ms", "in, from Python"),
        ("download_python", "ms", "out"),
        ("large_client_growth", "MB", "the client grows by"),
        ("large_guest_growth", "MB", "the guest grows by"),
    ],
    "many sandboxes": [
        ("starts", "/s", "starts that the pool sustains"),
        ("starts_runsc", "/s", "peer: starts of bare runsc"),
        ("idle_memory", "MB", "a warm sandbox, one of {idle}: proportional memory"),
        ("idle_cpu", "%", "its share of a core"),
        ("manager_memory", "MB", "their manager: resident memory"),
        ("manager_cpu", "%", "its share of a core"),
        ("claim_few_leases", "ms", "a `process` claim with 10 leases held"),
        ("claim_many_leases", "ms", "with {leases:,} held"),
    ],
    "idle leases": [
        ("leased_memory", "MB", "one of {idle}, with its shim: proportional memory"),
        ("leased_cpu", "%", "its share of a core"),
        ("script_waking", "ms", "the script `echo hi`, as the first call after {silent_seconds:g} s"),
        ("script_awake", "ms", "the next ones in the same sandbox, every 50 ms"),
        ("script_few_leases", "ms", "the script in each of 10 leases, after a rest"),
        ("script_many_leases", "ms", "the same, with {crowd} held"),
        ("script_every_lease", "ms", "in each of those in turn; all must answer"),
    ],
}


@dataclass(frozen=True)
class Figure:
    section: str
    label: str
    unit: str
    p50: float
    p99: float
    count: int


def percentile(values: list[float], share: float) -> float:
    """By nearest rank, so that it is a value that was seen."""
    return sorted(values)[math.ceil(share * len(values)) - 1]


def summarize(samples: dict[str, list[float]], size: Size) -> dict[str, Figure]:
    return {
        name: Figure(
            section, label.format(**asdict(size)), unit, percentile(taken, 0.5), percentile(taken, 0.99), len(taken)
        )
        for section, rows in SECTIONS.items()
        for name, unit, label in rows
        if (taken := samples.get(name))
    }
