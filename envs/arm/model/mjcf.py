"""The MuJoCo model of the cell: the robot, the table, the bins, the belt and slots for objects."""

from functools import partial
from itertools import product
from typing import Any

import mujoco
import numpy as np

from simgym.camera import Camera, Shape
from simgym.files import asset_path

from . import geometry as g
from .objects import BINS, COLOURS, CYLINDER_TALLNESS, MAX_RADIUS

TABLE_RGB, BELT_RGB = (0.56, 0.6, 0.63), (0.22, 0.25, 0.27)
SCENE_CAMERA = Camera.look_at((1.13, 0, 0.92), (0.5, 0, 0.02), fovy=33)
PARKING = np.array([(-2.0, 0.2 * slot, 1.0) for slot in range(32)])
"""Where each slot floats, unseen, while it is empty."""
SLAT_PITCH = 0.1
OBJECT_CONTACT, ANY_CONTACT = 1, 3
"""An object's `contype`, and the `conaffinity` of whatever objects and the robot both touch."""

# What fills a slot: for each shape, in the order of their numbers and in units of its radius.
KINDS = np.array([Shape.BOX, Shape.CYLINDER, Shape.SPHERE, Shape.CAPSULE, Shape.ELLIPSOID])
SIZES = np.array([(1, 1, 1), (1, CYLINDER_TALLNESS, 0), (1, 0, 0), (0.4, 0.6, 0), (1, 0.7, 0.45)])
HALF_HEIGHTS = np.array([1, CYLINDER_TALLNESS, 1, 0.4, 0.45])
BOUNDS = np.array([3**0.5, (1 + CYLINDER_TALLNESS**2) ** 0.5, 1, 1, 1])
GYRATIONS = np.array([2 / 3, (3 + 2 * CYLINDER_TALLNESS**2) / 9, 0.4, 0.22, 0.226])
"""The mean moment of inertia over mass, which is used for all three axes. With unequal ones, an
object that is struck hard gains angular velocity without bound under Euler's method."""
CONDIMS = np.array([3, 6, 6, 6, 6, 3])
"""Round shapes have rolling friction, or they would roll for ever. The last is for `EMPTY`."""
PALETTE = np.array(list(COLOURS.values()))

_BOX, _PLANE = mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_PLANE
_STEEL = (0.68, 0.7, 0.73, 1)
_STIFFNESS = 0.4
"""The share of an overlap that a contact removes in one physics step."""
_PAD_STIFFNESS = 0.1
"""The same for the fingers. Stiffer ones sink in so little that a contact flickers."""
_GRIP_DAMPING = 1.8
"""How many times over the fingers' friction cancels a sliding speed in one physics step.

Within a step h a finger follows an arc, and the object a straight line. MuJoCo's contacts leave out
that acceleration a, so the object creeps at a h (1 / damping - 1 / 2). At 2 it would not creep at
all, and the contact would be on the edge of instability.
"""


def build_model(slots: int, conveyor: bool, physics_dt: float) -> mujoco.MjModel:
    """Compile a cell with `slots` free bodies for objects, and a step of `physics_dt` seconds."""
    spec = mujoco.MjSpec.from_file(str(asset_path("robots", "ur5e.xml")))
    spec.option.timestep = physics_dt
    # The implicit integrators change the arm's acceleration after the contacts are solved, and a
    # held object is then left behind. The servos' gains are stable under this one.
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
    spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
    _add_room(spec)
    for name, place in zip(BINS, g.BIN_PLACES, strict=True):
        _add_bin(spec, name, place)
    if conveyor:
        _add_conveyor(spec)
    for slot in range(slots):
        _add_slot(spec, slot)
    for geom in spec.geoms:
        geom.solref = (-_STIFFNESS / physics_dt**2, -1 / physics_dt)
        geom.solimp = (0.95, 0.99, 0.001, 0.5, 2)
    return spec.compile()


def _box(body: Any, half: Any, pos: Any, rgba: Any, solid: bool = False, **more: Any) -> None:
    shape = {"type": _BOX, "size": half, "pos": pos, "rgba": rgba}
    body.add_geom(contype=0, conaffinity=ANY_CONTACT * solid, **shape, **more)


def _add_room(spec: mujoco.MjSpec) -> None:
    world = spec.worldbody
    plane = partial(world.add_geom, type=_PLANE, size=(0, 0, 1), contype=0)
    plane(name="floor", pos=(0, 0, -0.75), rgba=(0.72, 0.73, 0.75, 1), conaffinity=0)
    # Contacts with a plane cost far less than with the box that is drawn.
    plane(name="tabletop", rgba=(0, 0, 0, 0), group=3, conaffinity=ANY_CONTACT)
    _box(world, (0.6, 0.8, 0.02), (0.35, 0, -0.02), (*TABLE_RGB, 1), name="table")
    for x, y in product((-0.2, 0.9), (-0.7, 0.7)):
        _box(world, (0.025, 0.025, 0.355), (x, y, -0.395), (0.25, 0.27, 0.3, 1))
    quat = np.zeros(4)
    mujoco.mju_mat2Quat(quat, np.ravel(SCENE_CAMERA.rotation))
    world.add_camera(name="image", pos=SCENE_CAMERA.position, quat=quat, fovy=SCENE_CAMERA.fovy)
    world.add_light(name="sun", type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, pos=(0, 0, 2))


def _add_bin(spec: mujoco.MjSpec, name: str, place: tuple[float, float]) -> None:
    body, rgba = spec.worldbody.add_body(name=f"{name}_bin", pos=(*place, 0)), (*BINS[name], 1)
    wall, height = g.BIN_WALL / 2, g.BIN_HEIGHT / 2
    _box(body, (g.BIN_HALF, g.BIN_HALF, 0.0005), (0, 0, 0.0005), rgba)
    for side in (-g.BIN_HALF - wall, g.BIN_HALF + wall):
        _box(body, (wall, g.BIN_HALF + 2 * wall, height), (side, 0, height), rgba, solid=True)
        _box(body, (g.BIN_HALF, wall, height), (0, side, height), rgba, solid=True)


def _add_conveyor(spec: mujoco.MjSpec) -> None:
    (start, end), half, top = g.BELT_ENDS, g.BELT_HALF_WIDTH, g.BELT_TOP
    length, middle = (end - start) / 2, (end + start) / 2
    belt = spec.worldbody.add_body(name="belt", pos=(g.BELT_X, middle, 0))
    moving = {"name": "belt", "surfacevel": (0, 0.075, 0, 0, 0, 0)}
    _box(belt, (half, length, top), (0, 0, 0), (*BELT_RGB, 1), solid=True, **moving)
    for side in (-1, 1):
        _box(belt, (0.005, length, top + 0.001), (side * (half + 0.005), 0, 0), _STEEL)
        _box(belt, (half + 0.011, 0.02, top + 0.002), (0, side * length, 0), _STEEL)
    # The belt's box stands still while its surface moves. These lines show the motion.
    slats = spec.worldbody.add_body(name="slats", pos=(g.BELT_X, 0, top))
    for y in np.arange(start, end - SLAT_PITCH / 2, SLAT_PITCH):
        _box(slats, (half, 0.002, 0.0002), (0, y, 0), (0.36, 0.39, 0.41, 1))
    obstacle = spec.worldbody.add_body(name="obstacle", pos=(g.OBSTACLE_X, 0, 0.05))
    _box(obstacle, g.OBSTACLE_HALF, (0, 0, 0), (0.35, 0.72, 0.74, 1), solid=True, name="obstacle")
    spec.add_sensor(
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=mujoco.mjtObj.mjOBJ_GEOM,
        objname="obstacle",
        intprm=(1, 0, 1),  # how many contacts were found
    )


def _add_slot(spec: mujoco.MjSpec, slot: int) -> None:
    """Add a body as large as any object, so that the bounding boxes hold whatever fills it."""
    name, half = f"object_{slot}", MAX_RADIUS * CYLINDER_TALLNESS
    body = spec.worldbody.add_body(name=name, pos=PARKING[slot])
    body.add_freejoint(name=name)
    contact = {"contype": OBJECT_CONTACT, "conaffinity": ANY_CONTACT, "friction": (1, 0.005, 0.002)}
    body.add_geom(name=name, type=_BOX, size=(half,) * 3, mass=0.1, rgba=(0, 0, 0, 0), **contact)
    for finger in ("left_finger", "right_finger"):
        spec.add_pair(
            geomname1=finger,
            geomname2=name,
            condim=4,
            friction=(1, 1, 0.01, 0, 0),
            solref=(-_PAD_STIFFNESS / spec.option.timestep**2, -1 / spec.option.timestep),
            solimp=(0.99, 0.998, 0.001, 0.5, 2),
            solreffriction=(0, -_GRIP_DAMPING / spec.option.timestep),
        )
