import struct

import numpy as np
import pytest

from simgym.envs.humanoid.onboard.node.messages import COMMAND, G1_JOINTS, STATE, Wire, crc


def random_message(layout, seed):
    """Every byte is under 127, so that no float is NaN."""
    data = np.random.default_rng(seed).integers(127, size=layout.itemsize + 8, dtype=np.uint8)
    return Wire(layout).decode(data.tobytes())


def test_the_layouts_and_the_crcs_of_zeros_are_unitrees(robot):
    assert (COMMAND.itemsize, STATE.itemsize) == (1004, 2092)
    assert [crc(np.zeros((), one)) for one in (COMMAND, STATE)] == [0xFE172F9F, 0xD64BB04A]
    assert list(G1_JOINTS) == robot.joint_names


@pytest.mark.parametrize("seed", range(3))
def test_the_crc_is_the_remainder_of_a_long_division(seed):
    message, remainder = random_message(COMMAND, seed), 0xFFFFFFFF
    for word in struct.unpack("<250I", message.tobytes()[:-4]):
        remainder ^= word
        for _ in range(32):
            remainder = remainder * 2 ^ (0x104C11DB7 if remainder >= 2**31 else 0)
    assert crc(message) == remainder


@pytest.mark.parametrize("layout", [COMMAND, STATE], ids=["command", "state"])
def test_the_wire_is_what_cyclonedds_itself_reads_and_writes(layout):
    idl = pytest.importorskip("cyclonedds.idl")
    from simgym.envs.humanoid.onboard.node.dds import _idl_type

    message, wire = random_message(layout, 0), Wire(layout)
    theirs = idl.IdlStruct.deserialize.__func__(_idl_type(layout), wire.encode(message))
    motors = layout.names[2 if layout == COMMAND else 5]
    assert [one.q for one in getattr(theirs, motors)] == message[motors]["q"].tolist()
    assert theirs.crc == message["crc"]
    assert wire.decode(idl.IdlStruct.serialize(theirs)).tobytes() == message.tobytes()
    assert crc(short := wire.decode(wire.encode(message)[:500])) != short["crc"]
