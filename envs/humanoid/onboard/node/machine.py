"""The node's state machine: from the robot's states and the remote to the motors' commands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..body import FPS
from ..rotations import Array
from ..transitions import ease
from .faults import SIMULATOR, Fault, Guard, Reading, read_state
from .messages import BUTTON_BITS, motor_command
from .repertoire import Repertoire

MODES = ("passive", "moving", "holding", "running", "damping")
MOVE_SECONDS, LISTEN_SECONDS, PATIENCE = 3.0, 1.0, 0.03
"""How long the move to the stance takes, how long the node first listens for another controller,
and how late a state or a decision may be."""
_PREPARING_SECONDS = 0.005
"""A decision is prepared this long before it is due, so that commands go out between its parts."""
_HINTS = {
    "passive": "Press start to move to the stance. Select or B damps at any time.",
    "moving": "Keep clear.",
    "holding": "Lower the robot onto its feet, and press A.",
    "running": "The sticks steer. X plays the chosen clip, and Y ends it.",
    "damping": "Press start to move to the stance again.",
}
_SHOULDERS = sum(BUTTON_BITS[name] for name in ("L1", "L2", "R1", "R2"))
"""With one of these held, a button is meant for Unitree's own software."""


class Node:
    """Call `tick` 500 times a second or more. A `ValueError` from it means that this robot must not
    be driven.

    Args:
        link: It can `send` a command, and list the robot's new `states`.
        mode_machine: The variant of the G1 that the policy is for.
        say: It is given a line for the operator.
    """

    def __init__(
        self,
        repertoire: Repertoire,
        link: Any,
        mode_machine: int,
        say: Callable[[str], None],
        patience: float = PATIENCE,
    ) -> None:
        self.repertoire, self.controller = repertoire, repertoire.controller
        self._link, self._variant, self._say, self._patience = link, mode_machine, say, patience
        self._stance = self.controller.body.stance
        self._guard = Guard(self.controller.joint_names, self._stance)
        self.mode, self.cause, self.reason = "waiting", "", ""
        self.reading: Reading | None = None
        self.targets = np.full(len(repertoire.slots), np.nan)
        self._since = self._ticked = self._due = 0.0
        self._is_prepared = False
        self._held = 2**16 - 1  # A button that is down from the beginning has not been pressed.

    @property
    def is_sending(self) -> bool:
        return self.mode in MODES[1:]

    @property
    def is_stiff(self) -> bool:
        return self.mode in MODES[1:-1]

    def tick(self, now: float) -> None:
        """Read what has arrived by `now`, in seconds, and send one command unless passive.

        The first stiff command waits for the tick after the one that makes `is_sending` true, so
        that the caller has armed its watchdog by then.
        """
        gap, self._ticked, was_sending = now - self._ticked, now, self.is_sending
        try:
            if self.is_stiff and max(gap, now - self._due) > self._patience:
                raise Fault("late", f"the node ran {1000 * max(gap, now - self._due):.0f} ms late")
            for state in self._link.states():
                self._receive(state, now)
            if self.reading and self.is_sending == was_sending:
                self._advance(self.reading, now)
        except Fault as fault:
            self.damp(fault)
        if self.mode == "damping":
            self._link.send(motor_command(self._variant, self.repertoire.slots))

    def damp(self, fault: Fault) -> None:
        """Give way to a fault. A node that has sent nothing yet only reports it."""
        if self.is_stiff:
            self.cause, self.reason, self.targets = fault.cause, str(fault), self.targets * np.nan
            self._link.send(motor_command(self._variant, self.repertoire.slots))
            self._enter("damping", f"{fault}. ")
        elif not self.is_sending and self.cause != fault.cause:
            self.cause = fault.cause
            self._say(f"Warning: {fault}.")

    def _enter(self, mode: str, why: str = "") -> None:
        self.mode, self._since, self._due = mode, self._ticked, self._ticked
        self._is_prepared = False
        self._say(f"{mode}: {why}{_HINTS[mode]}")

    def _receive(self, state: Array, now: float) -> None:
        reading = read_state(state, self.repertoire.slots, now)
        if reading.mode_machine not in (SIMULATOR, self._variant):
            raise ValueError(
                f"The robot reports mode_machine {reading.mode_machine}, but the policy is for "
                f"{self._variant}. Train one on this variant's own model."
            )
        if self.reading and reading.tick == self.reading.tick != 0:
            return  # A robot whose clock stands still gives no news.
        if not self.reading:
            self._first_heard = now
        self.reading, buttons = reading, int(reading.remote["buttons"])
        pressed, self._held = buttons & ~self._held, buttons
        if self.is_stiff and buttons & (BUTTON_BITS["select"] + BUTTON_BITS["B"]):
            raise Fault("stop", "the remote's stop button was pressed")
        if pressed and not buttons & _SHOULDERS:
            for name in (name for name, bit in BUTTON_BITS.items() if pressed & bit):
                self._press(name, reading)

    def _press(self, button: str, reading: Reading) -> None:
        repertoire = self.repertoire
        if button == "start" and self.mode in ("passive", "damping"):
            self._start, self.cause, self.reason = reading.motors["q"].astype(float), "", ""
            self._guard = Guard(self.controller.joint_names, self._stance)
            self.controller.reset()
            self._enter("moving")
        elif button == "A" and self.mode == "holding":
            self._enter("running")
        elif button in ("left", "right") and repertoire.clips:
            repertoire.choose(1 if button == "right" else -1)
            self._say(f"X now plays {repertoire.chosen}.")
        elif button in ("X", "Y") and self.mode == "running":
            repertoire.play(repertoire.chosen if button == "X" else "")

    def _advance(self, reading: Reading, now: float) -> None:
        controller, age = self.controller, now - reading.time
        if self.mode == "waiting" and now - self._first_heard > LISTEN_SECONDS:
            self._enter("passive")
        if not self.is_stiff:
            return
        if age > self._patience:
            raise Fault("stale", f"no state came for {1000 * age:.0f} ms")
        self._guard.check(reading)
        targets = controller.targets(now)
        if self.mode == "moving":
            share = (now - self._since) / MOVE_SECONDS
            targets = self._start + ease(np.array(share)) * (targets - self._start)
            if share >= 1:
                self._enter("holding")
        if not np.isfinite(targets).all():
            raise Fault("nan", "the policy gave NaN")
        self.targets, torques = targets, controller.torques(now, reading.motors["q"])
        wanted = targets, controller.kp, controller.kd, torques
        self._link.send(motor_command(self._variant, self.repertoire.slots, *wanted))
        # After the command, so that the decision does not hold that up.
        if self.mode == "running" and not self._is_prepared:
            if now >= self._due - _PREPARING_SECONDS:
                self._prepare(reading)
        elif now >= self._due:
            self._due += 1 / FPS
            if self.mode == "running":
                self._decide(reading, now)

    def _prepare(self, reading: Reading) -> None:
        self.repertoire.steer(reading.remote)
        self.controller.prepare()
        self._guard.expect(self.controller.window)
        self._is_prepared = True

    def _decide(self, reading: Reading, now: float) -> None:
        motors, self._is_prepared = (reading.motors["q"], reading.motors["dq"]), False
        try:
            self.controller.decide(now, reading.quaternion, reading.gyro, *motors)
        except ValueError as error:
            raise Fault("nan", str(error).rstrip(".")) from None
