"""Disturbances of a MuJoCo model. The robot is the tree of bodies that begins at body 1."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat
from scipy.spatial.transform import Rotation

from simgym.config import Config
from simgym.disturbances.base import Disturbance, Simulator, World
from simgym.disturbances.events import Timer, directions, unit
from simgym.utils.arrays import Array

# MuJoCo's `mjtJoint` and `mjtGain`, as numbers so that other envs need not import it.
_FREE, _SLIDE, _HINGE = 0, 2, 3
_LAST_LINEAR_GAIN = 1


class _Mechanical(Disturbance):
    needs = "a MuJoCo env"
    reads_ranges = True

    @classmethod
    def fits(cls, world: World) -> bool:
        return world.simulator is not None and len(cls.targets(world.simulator.model)) > 0

    @staticmethod
    def targets(model: Any) -> Array:
        """Return the indices of what this disturbance changes."""
        raise NotImplementedError

    def __init__(self, values: Any, world: World) -> None:
        assert world.simulator is not None
        self.simulator: Simulator = world.simulator
        self.model = world.simulator.model
        self.changed = self.targets(self.model)
        self.fields: dict[str, Array] = {}
        self.scaled: dict[str, Array] = {}
        """For some of the `fields`, the model's values that `grow` scales, and zeros elsewhere."""
        super().__init__(values, world)
        # The rows after the last scaled one may be the task's to set, as the arm's objects are.
        self._scaled_rows = {
            name: slice(part.nonzero()[0].max(initial=-1) + 1) for name, part in self.scaled.items()
        }

    def expand(self, *names: str) -> None:
        """Add each env's own values of model fields to `fields`, and to snapshots."""
        self.fields |= {name: self.simulator.expand(name) for name in names}
        self.state |= self.fields

    def grow(self, ids: Array, shares: Array) -> None:
        for name, part in self.scaled.items():
            rows = self._scaled_rows[name]
            values = getattr(self.model, name)[rows] + np.multiply.outer(shares, part[rows])
            self.fields[name][ids, rows] = values


class Push(_Mechanical):
    """Sudden changes of the base's velocity, in random level directions."""

    class Values(Config):
        speed: float = Field(0.0, ge=0, le=100)
        """The speed that a push adds to the base, in m/s."""
        interval: PositiveFloat = Field(2.0, le=1e6)
        """The seconds between pushes."""

    harsh: ClassVar = {"speed": 2.0}
    needs = "a MuJoCo robot whose base can move along the floor"

    @staticmethod
    def targets(model: Any) -> Array:
        joints = np.flatnonzero(model.jnt_bodyid == 1)
        if len(joints) and model.jnt_type[joints[0]] == _FREE:
            return np.arange(2) + int(model.jnt_dofadr[joints[0]])
        level = (model.jnt_type[joints] == _SLIDE) & (np.abs(model.jnt_axis[joints, 2]) < 0.1)
        return np.asarray(model.jnt_dofadr[joints[level]])

    def setup(self) -> None:
        self.timer = Timer(self)
        self.speed = self.keep("speed", report=True)

    def reset(self, ids: Array) -> None:
        self.timer.reset(ids)
        self.speed[ids] = 0

    def before_step(self, ids: Array) -> None:
        due = self.timer.tick(ids)
        self.speed[ids] = 0
        if len(due):
            self.speed[due] = self.size_of("speed", due)
            kicks = self.speed[due, None] * unit(self.streams.normal(due, len(self.changed)))
            self.simulator.add("qvel", due, self.changed, kicks)


class Mass(_Mechanical):
    """The robot is lighter or heavier, and its heaviest body's centre of mass is shifted."""

    class Values(Config):
        change: float = Field(0.0, ge=0, lt=1)
        """Masses and inertias are multiplied by 1 + change or by 1 - change."""
        com_shift: NonNegativeFloat = Field(0.0, le=10)
        """How far the heaviest link's centre of mass moves in a random direction, in metres."""

    harsh: ClassVar = {"change": 0.5, "com_shift": 0.15}

    @staticmethod
    def targets(model: Any) -> Array:
        return np.flatnonzero(model.body_rootid == 1)

    def setup(self) -> None:
        model = self.model
        self.scale = self.keep("scale", report=True)
        self.com_shift = self.keep("com_shift", 3, report=True)
        self.body = body = self.changed[model.body_mass[self.changed].argmax()]
        self.expand("body_mass", "body_inertia", "body_subtreemass", "body_ipos")
        # mj_setConst at every reset would cost a tenth of the env's speed. One call clears the
        # flags that take the centre of mass to lie on another frame. After it, only the subtrees'
        # masses and the body's collision boxes, which lie in its inertial frame, need to follow.
        self.fields["body_ipos"][:, body] += 1e-3
        self.simulator.set_const(np.arange(self.world.num_envs))
        self.expand("bvh_aabb")
        self.boxes = slice(first := model.body_bvhadr[body], first + model.body_bvhnum[body])
        self.axes = Rotation.from_quat(model.body_iquat[body], scalar_first=True).as_matrix()
        in_robot = model.body_rootid == 1
        self.scaled = {
            "body_mass": model.body_mass * in_robot,
            "body_inertia": model.body_inertia * in_robot[:, None],
            "body_subtreemass": model.body_subtreemass * in_robot,
        }
        self.scaled["body_subtreemass"][0] = model.body_subtreemass[1]

    def reset(self, ids: Array) -> None:
        model, fields = self.model, self.fields
        change = np.copysign(self.size_of("change", ids), self.random.random(len(ids)) - 0.5)
        shift = self.size_of("com_shift", ids)[:, None] * directions(self.random, len(ids))
        self.scale[ids], self.com_shift[ids] = 1 + change, shift
        self.grow(ids, change)
        fields["body_ipos"][ids, self.body] = model.body_ipos[self.body] + shift
        centres = model.bvh_aabb[self.boxes, :3] - (shift @ self.axes)[:, None]
        fields["bvh_aabb"][ids, self.boxes, :3] = centres


class _Scaled(_Mechanical):
    """Multiplies columns of model fields by one factor an episode."""

    class Values(Config):
        scale: float = Field(1.0, ge=0, le=100)
        """The factor on the model's own values."""

    is_random = False
    columns: ClassVar[dict[str, int]]
    """How many of each field's first columns are scaled."""

    def setup(self) -> None:
        self.expand(*(name for name in self.columns if getattr(self.model, name).size))
        self.scale = self.keep_size("scale")
        for name in self.fields:
            nominal, chosen = getattr(self.model, name), np.s_[self.rows(), : self.columns[name]]
            self.scaled[name] = np.zeros_like(nominal)
            self.scaled[name][chosen] = nominal[chosen]

    def rows(self) -> Array | slice:
        return slice(None)

    def reset(self, ids: Array) -> None:
        self.grow(ids, self.scale[ids] - 1)


class Friction(_Scaled):
    """Every contact's sliding friction is scaled."""

    harsh: ClassVar = {"scale": 0.2}
    columns: ClassVar = {"geom_friction": 1, "pair_friction": 2}

    @staticmethod
    def targets(model: Any) -> Array:
        return np.arange(model.ngeom)


class MotorStrength(_Scaled):
    """Every motor's force is scaled, and its limit with it."""

    harsh: ClassVar = {"scale": 0.3}
    columns: ClassVar = {"actuator_gainprm": 3, "actuator_biasprm": 3, "actuator_forcerange": 2}
    needs = "a MuJoCo robot with torque, position or velocity actuators"

    @staticmethod
    def targets(model: Any) -> Array:
        return np.flatnonzero(model.actuator_gaintype <= _LAST_LINEAR_GAIN)

    def rows(self) -> Array:
        return self.changed


class JointOffset(_Mechanical):
    """Each hinge's encoder has a wrong zero, which misleads its sensor and its servo alike."""

    class Values(Config):
        radians: float = Field(0.0, ge=0, le=np.pi)
        """Each hinge's offset is drawn uniformly within this many radians of zero."""

    harsh: ClassVar = {"radians": 0.3}
    needs = "a MuJoCo robot with hinges"

    @staticmethod
    def targets(model: Any) -> Array:
        in_robot = model.body_rootid[model.jnt_bodyid] == 1
        return np.flatnonzero(in_robot & (model.jnt_type == _HINGE))

    def setup(self) -> None:
        self.expand("qpos0", "qpos_spring", "jnt_range")
        self.offsets = self.keep("radians", len(self.changed), report=True)

    def reset(self, ids: Array) -> None:
        # MuJoCo turns a hinge by qpos - qpos0, so qpos becomes the encoder's reading. The limits,
        # the springs and the starting pose move with it, to stay where they really are.
        draws = self.random.uniform(-1, 1, (len(ids), len(self.changed)))
        offsets = self.offsets[ids] = self.size_of("radians", ids)[:, None] * draws
        columns, rows = self.model.jnt_qposadr[self.changed], ids[:, None]
        for name in ("qpos0", "qpos_spring"):
            self.fields[name][rows, columns] = getattr(self.model, name)[columns] + offsets
        ranges = self.model.jnt_range[self.changed] + offsets[..., None]
        self.fields["jnt_range"][rows, self.changed] = ranges
        self.simulator.add("qpos", ids, columns, offsets)
