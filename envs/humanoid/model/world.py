"""A robot on a floor, with its motors, as MuJoCo simulates it."""

from collections.abc import Iterable, Sequence

import mujoco
import numpy as np

from simgym.utils.arrays import Array

from .robot_map import Motor

_PLAIN = mujoco.MjSpec()
"""What is added takes its defaults from here, and not from the robot's file."""


def stand_on_floor(robot: mujoco.MjSpec, motors: Sequence[Motor], timestep: float) -> mujoco.MjSpec:
    """Build a new spec with position actuators in joint order, and MuJoCo's own solver options."""
    spec = robot.copy()
    spec.option = _PLAIN.option
    spec.option.timestep = timestep
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    add_floor(spec)
    for joint, motor in zip(spec.joints[1:], motors, strict=True):
        joint.armature = joint.armature if motor.armature is None else motor.armature
        joint.damping[0] = joint.damping[0] if motor.damping is None else motor.damping
        joint.frictionloss = joint.frictionloss if motor.friction is None else motor.friction
        actuator = spec.add_actuator(
            _PLAIN.default,
            name=joint.name,
            target=joint.name,
            trntype=mujoco.mjtTrn.mjTRN_JOINT,
            forcerange=np.multiply([-1, 1], motor.torque or 0),
        )
        actuator.set_to_position(kp=motor.kp, kv=motor.kd)
    return spec


def add_floor(spec: mujoco.MjSpec) -> None:
    """Add an endless floor, and a light above it."""
    spec.worldbody.add_light(
        pos=[0, 0, 4], dir=[-0.3, 0.4, -1], type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
    )
    spec.worldbody.add_geom(
        _PLAIN.default,
        name="floor",
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=[0, 0, 1],
        rgba=[0.5, 0.56, 0.62, 1],
    )


def add_sphere(body: mujoco.MjsBody, name: str, position: Array, radius: float) -> None:
    """Add a massless sphere at `position` [3] in the body's frame, in metres."""
    body.add_geom(_PLAIN.default, name=name, pos=position, size=[radius, 0, 0], mass=0)


def keep_contacts(spec: mujoco.MjSpec, pairs: Iterable[tuple[str, str]]) -> None:
    """Let only these pairs of geoms touch."""
    for pair in list(spec.pairs):
        spec.delete(pair)
    kept = set()
    for first, second in pairs:
        spec.add_pair(_PLAIN.default, geomname1=first, geomname2=second)
        kept |= {first, second}
    weighed = spec.compiler.inertiafromgeom == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    for geom in list(spec.geoms):
        if geom.name in kept or weighed or not geom.parent.explicitinertial:  # it may give mass
            geom.contype = geom.conaffinity = 0
        else:
            spec.delete(geom)
    # With this few contacts, ten sweeps of PGS are close to Newton's answer and cheaper.
    spec.option.solver = mujoco.mjtSolver.mjSOL_PGS
    spec.option.iterations = 10
    spec.option.tolerance = 1e-5
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
