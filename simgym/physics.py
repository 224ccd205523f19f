"""Many MuJoCo simulations of one model, stepped together, with divergence made visible."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from simgym.errors import UserError
from simgym.jit import kernel
from simgym.utils.arrays import Array
from simgym.utils.threads import available_threads

_DIVERGENCE_WARNINGS = (
    int(mujoco.mjtWarning.mjWARN_BADQPOS),
    int(mujoco.mjtWarning.mjWARN_BADQVEL),
    int(mujoco.mjtWarning.mjWARN_BADQACC),
    int(mujoco.mjtWarning.mjWARN_BADCTRL),
)
_REMEMBERED = ("qpos", "qvel", "ctrl")
MAX_SUBSTEPS = 1000
_MAX_SPEED = 1e4
"""A speed, in m/s or rad/s, that only a diverging simulation reaches."""


def count_substeps(control_dt: float, physics_dt: float) -> int:
    """Return the number of physics steps in one control step. Both are given in seconds."""
    if not (control_dt > 0 and physics_dt > 0):
        raise UserError(f"Time steps must be positive, not {control_dt} s and {physics_dt} s.")
    substeps = round(control_dt / physics_dt)
    if substeps < 1 or abs(substeps * physics_dt - control_dt) > 1e-9:
        raise UserError(
            f"The control period ({control_dt} s) must be a whole multiple of the physics step "
            f"({physics_dt} s)."
        )
    if substeps > MAX_SUBSTEPS:
        raise UserError(
            f"A physics step of {physics_dt} s is over {MAX_SUBSTEPS} to a control step."
        )
    return substeps


class Physics:
    """A `mujoco.batch.Batch` that steps one control period at a time.

    `qpos`, `qvel` and `ctrl` are live [envs, n] views: copy them before handing them out.
    """

    def __init__(
        self, model: mujoco.MjModel, num_envs: int, control_dt: float, num_threads: int | None
    ) -> None:
        self.model = model
        self.substeps = count_substeps(control_dt, model.opt.timestep)
        if mujoco.get_mju_user_warning() is None:
            # By default MuJoCo writes MUJOCO_LOG.TXT into the working directory.
            mujoco.set_mju_user_warning(logging.getLogger("simgym.mujoco").debug)
        self.batch = Batch(model, num_envs, min(num_threads or available_threads(), num_envs))
        self.state: Array = self.batch.state
        self.qpos: Array = self.batch.bind("qpos")
        self.qvel: Array = self.batch.bind("qvel")
        self.ctrl: Array = self.batch.bind("ctrl")
        self.expanded: dict[str, Array] = {}
        self.before_substep: Callable[[Array], None] | None = None
        """If set, it is called with the ids of the simulations before each physics step."""
        self._blank_state = self.state[0].copy()
        self._wanted: Array | None = None

    def reset(self, ids: Array) -> None:
        """Clear the simulations `ids`: no time, force or solver warm start survives."""
        self.state[ids] = self._blank_state
        if self._wanted is not None:
            self._has_history[ids] = False

    def remember(self, wanted: Array) -> None:
        """Keep every physics step of the last control step, for `rewound`, while any of the live
        array `wanted` is not zero."""
        shape = len(self.state), self.substeps + 1
        self._wanted, self._has_history = wanted, np.zeros(len(self.state), bool)
        self._history = {
            name: np.zeros((*shape, getattr(self, name).shape[1])) for name in _REMEMBERED
        }

    @contextmanager
    def rewound(self, ids: Array, ago: Array) -> Iterator[None]:
        """For a while, put the simulations `ids` back by the shares `ago` of a control step."""
        ago, ids = ago[self._has_history[ids]], ids[self._has_history[ids]]
        moment, present = (1 - ago) * self.substeps, self.state[ids]
        before = np.minimum(moment.astype(int), self.substeps - 1)
        for name, values in self._history.items():
            old, new = values[ids, before], values[ids, before + 1]
            getattr(self, name)[ids] = old + (moment - before)[:, None] * (new - old)
        try:
            yield
        finally:
            self.state[ids] = present

    def expand(self, name: str) -> Array:
        """Return each simulation's own values [envs, ...] of a model field, to be written to."""
        self.expanded[name] = self.batch.expand(name)
        return self.expanded[name]

    def commit(self, ids: Array) -> None:
        """Do nothing, since the batch reads expanded fields where they lie."""

    def set_const(self, ids: Array) -> None:
        """Recompute what MuJoCo derives from the expanded fields of the simulations `ids`."""
        try:
            self.batch.set_const(ids)
        except SimulationError as error:
            raise UserError(f"MuJoCo refuses a change to the model: {error}.") from None

    def add(self, name: str, ids: Array, columns: Array, values: Array) -> None:
        """Add `values` [ids, columns] to `qpos` or `qvel`."""
        getattr(self, name)[ids[:, None], columns] += values

    def true_qpos(self) -> Array:
        """Return `qpos` [envs, nq] without the encoder errors that `joint_offset` adds."""
        zeros = self.expanded.get("qpos0")
        return self.qpos if zeros is None else self.qpos - (zeros - self.model.qpos0)

    def step(
        self, live: Array, controls: Array | None = None, readings: Array | None = None
    ) -> Array:
        """Advance the simulations in the mask `live`, and return the ids of those that diverged.

        `controls` [live, substeps, actuators] changes `ctrl` at every physics step. With it,
        `readings` [live, substeps, sensors] is filled with the sensors' values.

        MuJoCo answers NaN by resetting the simulation to finite values, so the state alone does
        not show it. The caller must end those episodes.
        """
        diverged, ids = np.zeros(len(live), bool), live.nonzero()[0]
        remembers = self._wanted is not None and bool(self._wanted.any())
        history = self._history if remembers else {}
        for name, values in history.items():
            values[ids, 0] = getattr(self, name)[ids]
        count = 1 if self.before_substep else self.substeps
        # MuJoCo fills these for the sound simulations, also when it raises for another.
        wanted = history if readings is None else {"sensordata": readings, **history}
        record = {name: np.zeros((len(ids), count, one.shape[2])) for name, one in wanted.items()}
        for first in range(0, self.substeps, count):
            if self.before_substep:
                self.before_substep(ids)
            span = slice(first, first + count)
            try:
                if controls is None and not record:
                    self.batch.step(ids, count)
                else:
                    given = None if controls is None else np.ascontiguousarray(controls[:, span])
                    self.batch.rollout(count, given, record=tuple(record), ids=ids, out=record)
            except SimulationError as error:
                diverged[error.ids] = True
            for name, values in record.items():
                if name in history:
                    history[name][ids, first + 1 : first + 1 + count] = values
                elif readings is not None:
                    readings[:, span] = values
        if remembers:
            self._has_history[ids] = True
        _flag_divergence(live, self.batch.warning, self.qvel, diverged)
        return diverged.nonzero()[0]


@kernel
def _flag_divergence(live: Array, warnings: Array, qvel: Array, diverged: Array) -> None:
    for env in range(len(live)):
        if not live[env]:
            continue
        for kind in _DIVERGENCE_WARNINGS:
            if warnings[env, kind, 1]:
                diverged[env] = True
                warnings[env, kind, 1] = 0
        # MuJoCo checks before a step, so a blow-up in the last substep has raised no warning yet.
        for dof in range(qvel.shape[1]):
            if not abs(qvel[env, dof]) < _MAX_SPEED:
                diverged[env] = True
