"""Frames, the sandbox's wire and protobuf fields. tests/daemon/test_resuming.py has the ledger's
round trip."""

import os
import socket
from unittest.mock import Mock

from hypothesis import strategies as st

from capd.core import frames
from capd.core.encoded import field_header, fields
from capd.core.frame_stream import FrameStream
from capd.core.ledger import Ledger, framed, parse_frame
from capd.daemon.sandbox.inside import wire
from capd.protos import daemon_pb2
from tests.properties.support import CUTS, JSON, given, or_refused, pieces, soup

SIZES = st.sampled_from([0, 1, 127, 128, 16_379, 16_380, 16_381, 16_384, 32_768, 40_000])
BLOBS = st.builds(lambda rng, size: rng.randbytes(size), st.randoms(use_true_random=True), SIZES)


def feed(stream, data):
    while data and not stream.ended:
        with stream.get_buffer(-1) as room:
            size = min(len(room), len(data))
            room[:size] = data[:size]
        assert size
        stream.buffer_updated(size)
        data = data[size:]


@given(st.lists(BLOBS, max_size=2), CUTS, st.integers(0, 7))
def test_frames_cross_a_socket_and_one_that_breaks_off_is_the_end(messages, cuts, stump):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        for message in messages:
            frames.send(ours, *pieces(message, cuts))
            assert frames.receive(theirs) == message
        ours.sendall((frames.HEADER.pack(4) + b"data")[:stump])
        ours.close()
        assert frames.receive(theirs) is None


@given(st.lists(BLOBS, max_size=3), CUTS, st.integers(0, 5))
async def test_a_frame_stream_joins_pieces_and_ends_at_a_frame_too_large(messages, cuts, beats):
    stream = FrameStream(limit=32_768)
    stream.connection_made(Mock(["abort", "set_write_buffer_limits"]))
    for message in messages:
        fits = len(message) <= 32_768 and not stream.ended
        for piece in pieces(b"\xff" * beats + frames.HEADER.pack(len(message)) + message, cuts):
            feed(stream, piece)
        assert await stream.receive() == (message if fits else None)


@given(JSON, BLOBS, st.integers(0, 3))
def test_a_sandboxs_message_arrives_with_its_descriptors(value, blob, count):
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    sent = [os.memfd_create("sent") for _ in range(count)]
    with ours, theirs:
        wire.send(ours, (1, value, blob), sent)
        message, received = wire.receive(theirs)
    inodes = [os.fstat(fd).st_ino for fd in (*sent, *received)]
    wire.close_all([*sent, *received])
    assert (message, inodes[count:]) == ((1, value, blob), inodes[:count])


@given(BLOBS, st.integers(0, (1 << 32) - 1), st.booleans())
def test_fields_are_cut_and_written_as_protobuf_does_it(blob, taken, resume):
    frame = daemon_pb2.StreamFrame(message=blob, taken=taken, resume=resume)
    data = frame.SerializeToString()
    found = list(fields(memoryview(data)))
    assert [number for number, _, _ in found] == [field.number for field, _ in frame.ListFields()]
    assert b"".join(whole for _, whole, _ in found) == data
    number = frame.MESSAGE_FIELD_NUMBER
    assert (number, field_header(number, len(blob)) + blob, blob) in found
    assert parse_frame(framed(blob)).message == blob


@given(
    st.lists(
        soup(
            framed(b"x"), *(daemon_pb2.StreamFrame(taken=n).SerializeToString() for n in range(5))
        ),
        max_size=5,
    )
)
def test_whatever_a_ledger_hears_it_sends_only_its_own_frames_in_order(heard):
    ledger, ours, sent = Ledger(), [framed(bytes([n])) for n in range(3)], []
    for frame in ours:
        ledger.put(frame)
    for data in heard:
        with or_refused():
            ledger.receive(data)
        sent.append(ledger.next_frame())
    places = [ours.index(frame) for frame in sent if frame]
    assert places == sorted(set(places))
