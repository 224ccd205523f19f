"""The node's command line, and its loop."""

from __future__ import annotations

import argparse
import gc
import signal
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from ..body import FPS
from ..controller import Controller
from .dds import LOOPBACK, Link
from .faults import Fault
from .log import Log
from .machine import PATIENCE, Node
from .messages import ROBOT_DOMAIN, SIMULATED_DOMAIN, motor_command
from .repertoire import Repertoire
from .ros import Ros
from .watchdog import Watchdog

TICK_SECONDS = 1 / 600
"""A decision takes longer than a tick, so the rate has room above Unitree's 500 Hz."""
_FAREWELL_TICKS, _ECHO_SECONDS, _SILENT_SECONDS = 120, 0.5, 5.0


def _domain(text: str) -> int:
    if not (text.isdigit() and int(text) <= 232):
        raise argparse.ArgumentTypeError("a DDS domain is a number from 0 to 232")
    return int(text)


def _seconds_of(milliseconds: str) -> float:
    if not (milliseconds.isdigit() and 5 <= int(milliseconds) <= 1000):
        raise argparse.ArgumentTypeError("give a whole number from 5 to 1000")
    return int(milliseconds) / 1000


def parse(arguments: Sequence[str] | None, name: str | None) -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(
        name, description="Drive a Unitree G1 with an exported policy."
    )
    add = parser.add_argument
    add("export", type=Path, help="The .onnx file of a tracker.")
    add("--interface", required=True, help="The one that leads to the robot, or lo for sim-robot.")
    add("--domain", type=_domain, help="The DDS domain. By default it is 0, or on loopback 1.")
    add("--clip", type=Path, nargs="+", action="extend", default=[], help="Retargeted .npz files.")
    add(
        "--skill",
        type=Path,
        nargs=2,
        action="append",
        default=[],
        metavar=("EXPORT", "CLIP"),
        help="A clip, and the policy that takes over for it.",
    )
    add("--log", type=Path, help="A new file for every tick. By default, deploy-TIME.log.")
    add("--ros-domain", type=_domain, help="Turns ROS 2 on, with this ROS_DOMAIN_ID.")
    add("--ros-interface", help="The interface for ROS 2. By default it is the robot's.")
    add("--mode-machine", type=int, choices=range(256), metavar="N", help="If the export has none.")
    add(
        "--patience-ms",
        type=_seconds_of,
        default=PATIENCE,
        dest="patience",
        help=f"How late a state or a decision may be. By default, {1000 * PATIENCE:g}.",
    )
    return parser.parse_args(arguments)


def _say(line: str) -> None:
    with suppress(OSError):  # The terminal may be gone.
        print(line, flush=True)


def _warm_up(controller: Controller) -> None:
    """A first decision takes many times as long as later ones."""
    stance = controller.body.stance
    for step in range(3):
        controller.steer(0.1, 0, 0)
        controller.decide(step / FPS, stance[3:7], [0, 0, 0], stance[7:], 0 * stance[7:])
    controller.reset()


def deploy(given: argparse.Namespace) -> None:
    """Run until an exception, and leave the robot damped if it was driven."""
    repertoire = Repertoire(given.export, given.clip, given.skill)
    variant = repertoire.controller.mode_machine or given.mode_machine
    if variant is None or given.mode_machine not in (None, variant):
        raise ValueError(
            f"{given.export} is for mode_machine {variant}. Give --mode-machine if that is None, "
            "with the number of the G1 whose model it was trained on, and otherwise leave it out."
        )
    usual = SIMULATED_DOMAIN if given.interface in LOOPBACK else ROBOT_DOMAIN
    place = given.interface, usual if given.domain is None else given.domain
    link, damping = Link(*place), motor_command(variant, repertoire.slots)
    node, ros = Node(repertoire, link, variant, _say, given.patience), None
    if given.ros_domain is not None:
        ros = Ros(node, given.ros_interface or given.interface, given.ros_domain, _say)
    path = given.log or Path(time.strftime("deploy-%Y%m%d-%H%M%S.log"))
    with ExitStack() as stack:
        log = stack.enter_context(closing(Log(path, node, _say)))
        watchdog = stack.enter_context(closing(Watchdog(*place, damping, given.patience)))
        _warm_up(node.controller)
        gc.freeze()  # A full collection would take longer than many ticks.
        _say(f"Listening on {place[0]}, in domain {place[1]}. The log is {path}.")
        if repertoire.clips:
            _say(f"Left and right choose among the clips: {', '.join(repertoire.clips)}.")
        try:
            _loop(node, link, watchdog, log, ros)
        finally:
            node.damp(Fault("exit", "the node ends"))
            log.add(time.monotonic())
            for _ in range(_FAREWELL_TICKS * node.is_sending):
                link.send(damping)
                time.sleep(TICK_SECONDS)
            with suppress(RuntimeError):
                watchdog.beat(False)


def _loop(node: Node, link: Link, watchdog: Watchdog, log: Log, ros: Ros | None) -> None:
    due = time.monotonic()
    echo_ends, silence_ends = due, due + _SILENT_SECONDS
    while True:
        now, heard = time.monotonic(), link.commands()
        if watchdog.has_damped():
            node.damp(Fault("late", "the node hung, and its watchdog damped the robot"))
            echo_ends = now + _ECHO_SECONDS
        if heard and now > echo_ends:
            raise ValueError(
                "Another controller is sending commands. End it, or on a G1 release the built-in "
                "one with L2+R2."
            )
        node.tick(now)
        watchdog.beat(node.is_sending)
        log.add(now)
        if ros and time.monotonic() - now < TICK_SECONDS:
            ros.exchange(now)
        if not node.reading and now > silence_ends:
            _say("No state has come yet. Check the cable, the interface and the domain.")
            silence_ends = float("inf")
        due = max(due + TICK_SECONDS, time.monotonic() - TICK_SECONDS)
        time.sleep(max(due - time.monotonic(), 0))


def main(arguments: Sequence[str] | None = None, name: str | None = None) -> None:
    """Run the node. A refusal ends with a message and exit code 2."""
    given = parse(arguments, name)
    for number in (signal.SIGINT, signal.SIGTERM):  # A shell's background job ignores the first.
        signal.signal(number, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            deploy(given)
    except (ValueError, OSError, RuntimeError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
