"""DDS participants, and the two ends of the G1's low-level link."""

from __future__ import annotations

import socket
from functools import lru_cache
from typing import Any
from xml.sax.saxutils import quoteattr

import numpy as np
from cyclonedds.core import DDSException, Policy, Qos
from cyclonedds.domain import Domain, DomainParticipant
from cyclonedds.idl import make_idl_struct, types
from cyclonedds.idl.annotations import final
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from ..rotations import Array
from .messages import (
    COMMAND,
    COMMAND_TOPIC,
    IMU_STATE,
    MOTOR_COMMAND,
    MOTOR_STATE,
    STATE,
    STATE_TOPIC,
    Wire,
)

LOOPBACK = ("lo", "lo0")
_ON_LOOPBACK = """
<General>
  <Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
  <AllowMulticast>false</AllowMulticast>
</General>
<Discovery>
  <ParticipantIndex>auto</ParticipantIndex><MaxAutoParticipantIndex>20</MaxAutoParticipantIndex>
  <Peers><Peer Address="127.0.0.1"/></Peers>
</Discovery>"""
_ON_INTERFACE = "<General><Interfaces><NetworkInterface name={}/></Interfaces></General>"
_STRUCTS = {COMMAND: "LowCmd_", MOTOR_COMMAND: "MotorCmd_", STATE: "LowState_"}
_STRUCTS.update({IMU_STATE: "IMUState_", MOTOR_STATE: "MotorState_"})
_IS_OLD = not hasattr(types, "byte")
"""Whether this is Cyclone DDS 0.10.2, which a G1 runs."""
OCTET = types.uint8 if _IS_OLD else types.byte
"""That version crashes on a later one's uint8. Its own means their byte."""
_MATCHING = "<Compatibility><IgnoreTypeInformation>1.15</IgnoreTypeInformation></Compatibility>"
"""Cyclone DDS cannot read how Fast DDS, which is vendor 1.15, describes a sequence. So ROS's types
must match by name alone."""
_NUMBERS = {"B": OCTET, "h": types.int16, "I": types.uint32, "f": types.float32}
_KEPT_MESSAGES = 16


@lru_cache(None)
def participant_on(interface: str, domain: int) -> Any:
    """Return this process's participant in a DDS `domain`, on the named network interface alone."""
    if interface in LOOPBACK:
        config = _ON_LOOPBACK
    elif interface in (names := [name for _, name in socket.if_nameindex()]):
        config = _ON_INTERFACE.format(quoteattr(interface))
    else:
        raise ValueError(f"There is no interface {interface!r}. These exist: {', '.join(names)}.")
    config += "" if _IS_OLD else _MATCHING
    try:
        opened = Domain(domain, f'<CycloneDDS><Domain Id="any">{config}</Domain></CycloneDDS>')
        participant = DomainParticipant(domain)
    except DDSException:
        raise ValueError(
            f"DDS cannot open domain {domain} on {interface}. Check that the interface is up and "
            "has an address, and give each interface a domain of its own."
        ) from None
    participant.opened = opened  # A domain closes with its last reference.
    return participant


def idl_struct(typename: str, **fields: Any) -> Any:
    """Declare a final type, such as `std_msgs.msg.dds_.String_`."""
    kind = final(make_idl_struct(typename.split(".")[-1], typename, fields))
    if _IS_OLD and not typename.startswith("unitree"):
        kind.__idl__.fill_type_data = lambda: None  # It has no `_MATCHING`, but this does the same.
    return kind


@lru_cache(None)
def _idl_type(layout: np.dtype[Any]) -> Any:
    if layout.shape:
        return types.array[_idl_type(layout.base), layout.shape[0]]
    if not layout.names:
        return _NUMBERS[layout.char]
    fields = {name: _idl_type(layout[name]) for name in layout.names}
    return idl_struct(f"unitree_hg.msg.dds_.{_STRUCTS[layout]}", **fields)


class Channel:
    """One of the G1's topics, whose messages are numpy structs."""

    def __init__(self, participant: Any, name: str, layout: np.dtype[Any]) -> None:
        kind, wire = _idl_type(layout), Wire(layout)
        kind.serialize = lambda sample, **_: wire.encode(sample.message)
        kind.deserialize = lambda data, **_: self._sample(wire.decode(data))
        self._kind, self._participant = kind, participant
        self._topic = Topic(participant, name, kind)

    def _sample(self, message: Array) -> Any:
        sample = self._kind.__new__(self._kind)
        sample.message = message
        return sample

    def sender(self) -> Any:
        """Return a function that publishes a message."""
        writer = DataWriter(self._participant, self._topic)
        return lambda message: writer.write(self._sample(message))

    def receiver(self) -> Any:
        """Return a function that lists other programs' messages since its last call."""
        qos = Qos(Policy.History.KeepLast(_KEPT_MESSAGES), Policy.IgnoreLocal.Participant)
        reader, kind = DataReader(self._participant, self._topic, qos), self._kind
        return lambda: [one.message for one in reader.take(_KEPT_MESSAGES) if type(one) is kind]


class Link:
    """The controller's end: it can `send` commands, and list `states` and others' `commands`."""

    def __init__(self, interface: str, domain: int) -> None:
        participant = participant_on(interface, domain)
        commands = Channel(participant, COMMAND_TOPIC, COMMAND)
        self.send, self.commands = commands.sender(), commands.receiver()
        self.states = Channel(participant, STATE_TOPIC, STATE).receiver()
