"""Runs each libFuzzer target briefly. FUZZ_SECONDS makes that longer."""

import os
import struct
import subprocess

import pytest


def name(text):
    return b"".join(bytes([len(label)]) + label for label in text.split(b".")) + b"\0"


def packet(flags, asked, kind, *answers):
    records = (name(owner) + struct.pack(">HHIH", of, 1, 60, len(data)) + data for owner, of, data in answers)
    wire = struct.pack(">6H", 0, flags, 1, len(answers), 0, 0) + name(asked) + struct.pack(">HH", kind, 1)
    wire += b"".join(records)
    return bytes([len(wire)]) + wire


SEEDS = {
    "rules": [b"*.a.test:1-9/udp", b"[2001:db8::/32]:53", b"192.0.2.0/24", b"https://user@a.test:8443/x", b"g@a:b"],
    "gate": [
        packet(0x100, b"a.test", 1)
        + packet(0x8180, b"a.test", 1, (b"a.test", 5, name(b"b.test")))
        + packet(0x8180, b"b.test", 1, (b"b.test", 1, bytes([192, 0, 2, 1])), (b"b.test", 1, bytes([192, 0, 2, 2]))),
        packet(0x100, b"A.test", 28) + packet(0x8180, b"a.test", 28, (b"a.test", 28, bytes(16))),
        packet(0x100, b"a.test", 15) + packet(0x8180, b"a.test", 15, (b"a.test", 15, b"\0\1" + name(b"mail.test"))),
    ],
}


@pytest.mark.plain_only
@pytest.mark.parametrize("target", SEEDS)
def test_fuzzer_finds_nothing(build, tmp_path, target):
    for number, seed in enumerate(SEEDS[target]):
        (tmp_path / str(number)).write_bytes(seed)
    seconds = os.environ.get("FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else ["-runs=60000", "-seed=1"]
    # The sanitizers of clang 14 cannot cope with the address randomisation of recent kernels.
    argv = ["setarch", "--addr-no-randomize", build / f"tests/fuzz/fuzz_{target}", "-max_len=2200", *length, tmp_path]
    result = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0 and "Done " in result.stderr, result.stderr[-4000:]
