"""Runs each libFuzzer target briefly. tools/fuzz runs them for longer, through FUZZ_SECONDS and FUZZ_FOLDER."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from support.fuzz_seeds import SEEDS
from support.harness import ROOT

RUNS = dict.fromkeys(SEEDS, 5000) | {"rules": 20000, "gate": 15000, "config": 3000, "trace": 1500, "guest": 1500}
# So that a target cannot pass by being refused at the door.
REACHED = {
    "rules": {"rules_cover"},
    "gate": {"search_read", "reply_write"},
    "config": {"sandbox_config_guest_args", "add_mount", "read_tls", "egress_config_read"},
    "trace": {"table_read", "json_lines_read", "sort_claims"},
    "channel": {"take_data", "take_credit", "take_status", "client_took"},
    "http2": {"measure_data", "header_message", "header_timeout_ms", "abandon"},
    "handle": {"warmcell_sandbox_handle", "rpc_client_pinned", "unix_uri"},
    "guest": {
        *re.findall(r"serve_(?!probe)\w+", (ROOT / "programs/guest/routes.c").read_text()),
        "move_across",
        "environment_commit",
    },
}


@pytest.mark.plain_only
@pytest.mark.parametrize("target", SEEDS)
def test_fuzzer_finds_nothing(build, tmp_path, target):
    folder = Path(os.environ.get("FUZZ_FOLDER", tmp_path)) / target
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(SEEDS[target]()):
        (folder / "corpus" / f"seed{number}").write_bytes(seed)
    seconds = os.environ.get("FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else [f"-runs={RUNS[target]}", "-seed=1"]
    options = ["-max_len=2200", "-timeout=60", "-print_coverage=1", *length, "corpus"]
    # The sanitizers of clang 14 cannot cope with the address randomisation of recent kernels.
    argv = ["setarch", "--addr-no-randomize", build / f"tests/fuzz/fuzz_{target}", *options]
    env = os.environ | {"LSAN_OPTIONS": "print_suppressions=0"}
    result = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True, errors="replace")
    (folder / "log").write_text(result.stderr)

    report = re.sub(r"(?m)^(#\d+|\s*(UN)?COVERED_|\s*NEW_FUNC).*\n", "", result.stderr)
    if result.returncode:
        pytest.fail(f"{report[-8000:]}\nThe input and the log are in {folder}", pytrace=False)
    reached = re.findall(r"(?m)^COVERED_FUNC: .* edges: \S+ (\w+)", result.stderr)
    assert set(reached) >= REACHED[target]
    print(f"\n{target}: {re.search('Done .*', report)[0]}, {len(reached)} functions reached")
