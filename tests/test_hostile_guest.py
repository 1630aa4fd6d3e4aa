"""A guest that breaks the channel's rules ends only its own sandbox, and cannot make its shim grow."""

import contextlib
import os
import random
import signal
import struct
import time

import grpc
import pytest

from support import wire
from support.harness import wait_for
from support.lone_shim import (
    CANCEL,
    CREDIT,
    DATA,
    END,
    FIRST_CREDIT,
    GREETING,
    HELLO,
    IDLE,
    OPEN,
    PING,
    PONG,
    STATUS,
    LoneShim,
    frame,
    number,
)
from support.processes import is_stopped, shim_of, status_of

pytestmark = pytest.mark.plain_only


@pytest.fixture
def start_shim(warmcell):
    with contextlib.ExitStack() as stack:
        yield lambda **options: LoneShim(stack, warmcell, **options)


def response(**fields):
    body = wire.message("ExecResponse", **fields).SerializeToString()
    return struct.pack(">BI", 0, len(body)) + body


def answer_well(shim, client):
    events = wire.start(client, script=b":")
    stream, path = shim.await_frame(OPEN)
    assert path == b"/warmcell.v1.Guest/Exec"
    shim.channel.sendall(frame(DATA, stream, response(stdout=b"fine")) + frame(STATUS, stream, b"\0"))
    assert [event.stdout for event in events] == [b"fine"]


def peak_kib(shim):
    return int(status_of(shim_of(shim.id))["VmHWM"].split()[0])


FAULTS = {
    "garbage": (random.Random(1).randbytes(4096), "malformed frame"),
    "huge data": (frame(DATA, 1, length=0xFFFFFFFF), "malformed frame"),
    "huge status": (frame(STATUS, 1, length=1 << 20), "malformed frame"),
    "short credit": (frame(CREDIT, 1, b"x"), "malformed frame"),
    "unknown kind": (frame(99), "malformed frame"),
    "no credit": (frame(DATA, 1, response(stdout=bytes(200_000))) * 100, "had no credit"),
    "false credit": (frame(CREDIT, 1, number(2**64 - 1)), "was never sent"),
    "no such call": (frame(DATA, 2, b"x"), "nobody made"),
    "no such status": (frame(STATUS, 1, b"\xff"), "gRPC does not have"),
    "shim's kind": (frame(OPEN, 2, b"/a"), "not its to send"),
    "second greeting": (GREETING, "not its to send"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_ends_its_own_sandbox_and_no_other(start_shim, fault):
    sent, words = FAULTS[fault]
    shim, neighbour = start_shim(), start_shim()
    client, neighbours_client = shim.connect(), neighbour.connect()
    events = wire.start(client, script=b":")
    assert shim.await_frame(OPEN)[0] == 1
    with contextlib.suppress(ConnectionError):
        shim.channel.sendall(sent)
    assert words in shim.last_words()
    with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        list(events)
    answer_well(neighbour, neighbours_client)


@pytest.mark.parametrize(
    "first, words", [(frame(PONG), "did not begin with a greeting"), (frame(HELLO, 0, number(2)), "another version")]
)
def test_guest_that_does_not_greet_rightly_is_never_ready(start_shim, first, words):
    shim = start_shim()
    shim.channel.sendall(first)
    assert shim.process.stdout.read() == b"" and words in shim.last_words()


def test_status_text_reaches_the_client_as_printable_text(start_shim):
    shim = start_shim()
    events = wire.start(shim.connect(), script=b":")
    shim.channel.sendall(
        frame(STATUS, shim.await_frame(OPEN)[0], b"\x05No Reason\0 a\r\nb: 100%41 \x1b[2J\xff" + "é ".encode())
    )
    with pytest.raises(grpc.RpcError) as failure:
        list(events)
    assert (failure.value.code().name, failure.value.details()) == ("NOT_FOUND", " a  b: 100%41 ?[2J?é ")


def test_flood_for_a_cancelled_call_is_dropped(start_shim):
    shim = start_shim()
    client = shim.connect()
    events = wire.start(client, script=b":")
    stream, _ = shim.await_frame(OPEN)
    events.cancel()
    shim.await_frame(CANCEL)
    before = peak_kib(shim)
    for _ in range(1000):
        shim.channel.sendall(frame(DATA, stream, bytes(256 << 10)) + frame(PONG) * 100)
    answer_well(shim, client)
    assert peak_kib(shim) - before < 2048


def test_calls_that_nobody_reads_run_out_of_credit_and_delay_no_other(start_shim):
    shim = start_shim()
    client = shim.connect()
    before = peak_kib(shim)
    unread = [wire.start(client, script=b":") for _ in range(100)]
    credit = dict.fromkeys((shim.await_frame(OPEN)[0] for _ in unread), FIRST_CREDIT)
    piece, total = response(stdout=bytes(4000)), 0
    while True:
        for stream in credit:
            count, credit[stream] = divmod(credit[stream], len(piece))
            shim.channel.sendall(frame(DATA, stream, piece) * count)
            total += count * len(piece)
        assert total < 1 << 30
        kind, stream, payload = shim.receive()
        if kind == PING:  # it has heard nothing for a second, and has had nothing to give
            break
        if kind == CREDIT:
            credit[stream] += struct.unpack("=Q", payload)[0]
    answer_well(shim, client)
    assert total > 100 * FIRST_CREDIT and peak_kib(shim) - before < 110 << 10


def test_calls_that_have_ended_but_are_not_read_keep_their_places(start_shim, monkeypatch):
    monkeypatch.setattr(wire, "OPTIONS", [*wire.OPTIONS, ("grpc.http2.bdp_probe", 0)])
    shim = start_shim()
    client = shim.connect()
    before, unread = peak_kib(shim), []
    piece = response(stdout=bytes(FIRST_CREDIT - 9))
    for _ in range(200):
        unread.append(wire.start(client, script=b":"))
        stream, _ = shim.await_frame(OPEN)
        shim.channel.sendall(frame(DATA, stream, piece))
        while (credit := shim.await_frame(CREDIT))[0] != stream:
            pass
        pieces = struct.unpack("=Q", credit[1])[0] // len(piece)
        shim.channel.sendall(frame(DATA, stream, piece) * pieces + frame(STATUS, stream, b"\0"))
    answer_well(shim, client)
    assert peak_kib(shim) - before < 110 << 10
    assert sum(len(event.stdout) for event in unread[0]) > 1_000_000


def test_guest_that_reads_nothing_holds_its_clients_back(start_shim):
    shim = start_shim()
    client = shim.connect()
    before = peak_kib(shim)
    request = wire.message("ExecRequest", start={"script": b":"})
    clock = wire.stub(client, "Guest/Exec", "stream_stream")(iter([request]), metadata=[("warmcell-timeout-us", "1")])
    shim.await_frame(OPEN)
    calls = [wire.start(client, script=bytes(2_000_000)) for _ in range(100)]
    assert clock.code().name == "DEADLINE_EXCEEDED"  # so the shim has had some seconds to take in all that it would
    assert peak_kib(shim) - before < 16 << 10
    for _ in calls:
        shim.await_frame(END)


def test_stale_report_of_idleness_does_not_stop_the_sandbox(start_shim):
    shim = start_shim(sleeps=True)
    client = shim.connect()
    answer_well(shim, client)
    shim.channel.sendall(frame(IDLE, 0, number(0, 0)))  # from before that call, which may have left a process
    shim.await_frame(PING)
    assert not is_stopped(shim.sandbox.pid)
    shim.channel.sendall(frame(IDLE, 0, number(1, 0)))
    wait_for(lambda: is_stopped(shim.sandbox.pid), "it to sleep")
    answer_well(shim, client)
    wait_for(lambda: not is_stopped(shim.sandbox.pid), "it to wake")


def test_silence_is_not_held_against_a_guest_while_the_shim_is_starved_too(start_shim):
    shim = start_shim()
    request = wire.message("ExecRequest", start={"script": b":"})
    execute = wire.stub(shim.connect(), "Guest/Exec", "stream_stream")
    call, pid = execute(iter([request]), metadata=[("warmcell-timeout-us", "1")]), shim_of(shim.id)
    shim.await_frame(PING)
    for _ in range(5):  # more ticks than fail the call, when they come on time
        os.kill(pid, signal.SIGSTOP)
        time.sleep(1.2)
        os.kill(pid, signal.SIGCONT)
        wait_for(lambda: "sleeping" in status_of(pid)["State"], "its tick")
    assert not call.done()
    assert call.code().name == "DEADLINE_EXCEEDED"
