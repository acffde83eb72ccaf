"""X11's and Feetech's packets, and a robot's values."""

import asyncio
import socket
import struct

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from capd.capabilities.desktop.x11.connection import Connection, Packet
from capd.capabilities.robot import values
from capd.capabilities.robot.emulator import chain
from capd.capabilities.robot.feetech import registers
from capd.capabilities.robot.feetech.calibration import Joint
from capd.protos import common_pb2, robot_pb2
from tests.properties.support import CUTS, JSON, given, or_refused, pieces, soup

REGISTERS = [one for one in vars(registers).values() if isinstance(one, registers.Register)]
PACKETS = st.builds(
    chain.Packet,
    st.sampled_from([1, 2, chain.BROADCAST]),
    st.sampled_from([0, 1, 2, 3, 4, 5, chain.SYNC_READ, chain.SYNC_WRITE]),
    st.lists(st.sampled_from([0, 1, 2, 5, 40, 128, 255]), max_size=8).map(bytes),
)
ARRAYS = arrays.arrays(
    st.sampled_from(["?", "u1", "<i4", ">i8", "<f2", "<f4", ">f8"]),
    arrays.array_shapes(min_dims=0, min_side=0, max_side=3),
)
PLAIN = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(1 << 63), (1 << 63) - 1)
    | st.floats()
    | st.binary(max_size=3)
    | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=2) | st.integers(0, 3), inner, max_size=2)
    ),
    max_leaves=5,
)


def on_the_wire(packet):
    body = bytes([packet.id, len(packet.parameters) + 2, packet.instruction]) + packet.parameters
    return b"\xff\xff" + body + bytes([255 - sum(body) % 256])


def crossed(value):
    wire = robot_pb2.RobotValue()
    values.write(wire, value)
    return values.read(robot_pb2.RobotValue.FromString(wire.SerializeToString()))


@given(st.sampled_from(REGISTERS), st.integers(-65535, 65535))
def test_a_register_keeps_its_value(register, value):
    if register.sign_bit is None:
        value %= 256**register.size
    else:
        value = int(np.fmod(value, 1 << register.sign_bit))
    assert register.decode(register.encode(value), register.address) == value


@given(st.lists(PACKETS, max_size=4), CUTS, soup(b"\xff", b"\xff\xff", b"\x01", b"\x02"))
def test_servos_hear_packets_in_any_pieces_and_give_sound_replies(packets, cuts, noise):
    servos = chain.Chain([chain.Servo(Joint(1, 0, 0, 0, 4095))])
    for packet in servos.hear(noise):
        servos.obey(packet)
    servos.hear_silence()
    data = b"".join(map(on_the_wire, packets))
    assert [packet for piece in pieces(data, cuts) for packet in servos.hear(piece)] == packets
    for packet in packets:
        replies = servos.obey(packet)
        if servos.servos[0][registers.ID] != 255:  # no packet can bear that id
            assert b"".join(map(on_the_wire, chain.Chain([]).hear(replies))) == replies


@given(ARRAYS, PLAIN)
def test_a_robots_values_keep_their_types(array, plain):
    for sent in (array, array.T):
        got = crossed(sent)
        assert (got.dtype, got.shape, got.tobytes()) == (sent.dtype, sent.shape, sent.tobytes())
    assert repr(crossed(plain)) == repr(plain)


@given(
    st.sampled_from(["<f4", "f1", "b8", "O", "u1", "", "V4"]),
    st.lists(st.sampled_from([0, 1, 2, (1 << 31) - 1]), max_size=4),
    st.binary(max_size=8),
    JSON,
)
def test_any_array_or_action_is_taken_or_refused(dtype, shape, data, action):
    with or_refused():
        array = values.read_array(common_pb2.Array(dtype=dtype, shape=shape, data=data))
        assert (array.shape, array.tobytes()) == (tuple(shape), data)
    with or_refused():
        values.write_actions(wire := robot_pb2.RobotValue(), action, "An action")
        values.read(wire)


@given(st.binary(max_size=40), st.integers(0, 60))
def test_a_short_x_packet_reads_as_if_zeros_followed(data, offset):
    expected = struct.unpack_from("<IH", data + bytes(70), offset)
    assert Packet(data).read("IH", offset) == expected
    assert Packet(data).word(offset) == expected[0]


@given(soup(b"\x01\0\0\0\0\0\0\0", bytes(32), b"\x01\0\x01\0", b"\xff" * 4, b"\x02" * 32))
async def test_whatever_an_x_server_says_is_read_or_refused(said):
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    connection = Connection(ours)
    with theirs, or_refused():
        theirs.sendall(said)
        theirs.shutdown(socket.SHUT_WR)
        await connection.open()
        await connection.sync()
    connection.close()
    assert ours.fileno() == -1


@given(st.lists(st.binary(min_size=31, max_size=31), max_size=3), st.integers(0, 9), CUTS)
async def test_x_events_and_replies_are_whole_in_any_pieces(events, words, cuts):
    events = [b"\x02" + event for event in events]
    reply = struct.pack("<BxHI", 1, 1, words) + b"r" * (24 + 4 * words)
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    connection, heard = Connection(ours), []
    connection.listeners.append(heard.append)
    with theirs:
        theirs.sendall(b"\x01" + bytes(7))
        await connection.open()
        asking = asyncio.create_task(connection.ask(43, 0))
        for piece in pieces(b"".join(events) + reply, cuts):
            await asyncio.sleep(0)
            theirs.sendall(piece)
        assert (await asking, heard) == (reply, events)
        connection.close()
