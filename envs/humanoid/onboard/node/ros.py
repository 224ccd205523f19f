"""Standard ROS 2 messages, on the DDS names that ROS 2 gives its topics and types."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cyclonedds.core import Policy, Qos
from cyclonedds.idl import types
from cyclonedds.pub import DataWriter
from cyclonedds.sub import DataReader
from cyclonedds.topic import Topic

from ..body import FPS
from .dds import OCTET, idl_struct, participant_on
from .faults import Fault
from .machine import Node

ROOT_NAMES = tuple(f"root_{part}" for part in ("x", "y", "z", "qw", "qx", "qy", "qz"))
"""What a reference's `JointState` calls the pelvis's position and quaternion."""
_STATUS_SECONDS, _KEPT_FRAMES = 0.2, 8
_REALS = types.sequence[types.float64]
Stamp = idl_struct("builtin_interfaces.msg.dds_.Time_", sec=types.int32, nanosec=types.uint32)
Header = idl_struct("std_msgs.msg.dds_.Header_", stamp=Stamp, frame_id=str)
Vector3 = idl_struct("geometry_msgs.msg.dds_.Vector3_", **dict.fromkeys("xyz", types.float64))
Twist = idl_struct("geometry_msgs.msg.dds_.Twist_", linear=Vector3, angular=Vector3)
String = idl_struct("std_msgs.msg.dds_.String_", data=str)
Empty = idl_struct("std_msgs.msg.dds_.Empty_", structure_needs_at_least_one_member=OCTET)
JointState = idl_struct(
    "sensor_msgs.msg.dds_.JointState_",
    header=Header,
    name=types.sequence[str],
    **dict.fromkeys(("position", "velocity", "effort"), _REALS),
)


def _taken(reader: Any) -> list[Any]:
    with suppress(Exception):  # A malformed message fails in many ways, and must fell no robot.
        return [one for one in reader.take(_KEPT_FRAMES) if one.sample_info.valid_data]
    return []


class Ros:
    """Connects a node to the ROS 2 programs of a domain."""

    def __init__(self, node: Node, interface: str, domain: int, say: Callable[[str], None]) -> None:
        self._node, self._say, own = node, say, participant_on(interface, domain)

        def reader(name: str, kind: Any, kept: int = 1) -> Any:
            return DataReader(own, Topic(own, name, kind), Qos(Policy.History.KeepLast(kept)))

        self._stops = reader("rt/simgym/stop", Empty)
        self._readers = (
            (reader("rt/cmd_vel", Twist), self._steer),
            (reader("rt/simgym/clip", String), self._play),
            (reader("rt/simgym/reference", JointState, _KEPT_FRAMES), self._follow),
        )
        self._joints = DataWriter(own, Topic(own, "rt/joint_states", JointState))
        self._status = DataWriter(own, Topic(own, "rt/simgym/status", String))
        self._due = self._status_due = 0.0
        self._warned = ""

    def exchange(self, now: float) -> None:
        """Take in what has arrived, and publish, if that is due at `now` in seconds."""
        if now < self._due:
            return
        self._due, node = max(self._due + 1 / FPS, now), self._node
        if _taken(self._stops):
            node.damp(Fault("stop", "a ROS program asked for a stop"))
        for reader, handle in self._readers:
            for message in _taken(reader):
                if node.mode == "running":
                    handle(message)
        if node.reading:
            header, motors = Header(Stamp(*divmod(time.time_ns(), 10**9)), ""), node.reading.motors
            values = (motors[name].tolist() for name in ("q", "dq", "tau_est"))
            self._joints.write(JointState(header, node.controller.joint_names, *values))
        if now >= self._status_due:
            self._status_due, stream = now + _STATUS_SECONDS, node.controller.stream
            status = {"mode": node.mode, "cause": node.cause, "reason": node.reason}
            doing = {"stream": stream.state, "command": stream.command.tolist()}
            self._status.write(String(json.dumps({**status, **doing})))

    def _warn(self, warning: str) -> None:
        if warning != self._warned:
            self._say(f"Warning: {warning}")
        self._warned = warning

    def _steer(self, twist: Any) -> None:
        try:
            self._node.controller.steer(twist.linear.x, twist.linear.y, twist.angular.z)
        except ValueError:
            self._warn("a Twist is not finite, and is passed over.")

    def _play(self, text: Any) -> None:
        repertoire = self._node.repertoire
        if text.data and text.data not in repertoire.clips:
            self._warn(f"there is no clip {text.data!r:.80}.")
        else:
            repertoire.play(text.data)

    def _follow(self, frame: Any) -> None:
        controller, stamp = self._node.controller, frame.header.stamp
        given, names = dict(zip(frame.name, frame.position)), (*ROOT_NAMES, *controller.joint_names)
        if missing := [name for name in names if name not in given]:
            self._warn(f"a reference has no position for {missing[0]}, and is passed over.")
        else:
            controller.push(
                [given[name] for name in names], stamp.sec + stamp.nanosec / 1e9 or None
            )
