"""The MuJoCo model of the cell: the robot, the table, the bins, the belt and slots for objects."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import Any

import mujoco
import numpy as np

from simgym.camera import Camera, Shape
from simgym.utils.arrays import Array

from . import geometry as g
from .design import Belt, Bin, Design, Kind
from .objects import COLOURS, CYLINDER_TALLNESS, MAX_HALF_HEIGHT, MAX_OBJECTS
from .ur5e import TOOL_LENGTH

TABLE_RGB, BELT_RGB = (0.56, 0.6, 0.63), (0.22, 0.25, 0.27)
PARKING = np.array([(-2.0, 0.4 * slot, 1.0) for slot in range(g.MAX_SLOTS)])
"""Where each slot floats, unseen, while it is empty."""
SLAT_PITCH = 0.1
OBJECT_CONTACT, ROBOT_CONTACT, HULL_CONTACT, PIECE_CONTACT, _NO_CONTACT = 1, 2, 4, 8, 16
"""Values of `contype`. A concave object meets the table with its hull, and all else in pieces."""
ANY_CONTACT = OBJECT_CONTACT | ROBOT_CONTACT | PIECE_CONTACT
_FLOOR_CONTACT = OBJECT_CONTACT | ROBOT_CONTACT | HULL_CONTACT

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

_BOX, _PLANE, _MESH = (
    getattr(mujoco.mjtGeom, f"mjGEOM_{name}") for name in ("BOX", "PLANE", "MESH")
)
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


def add_mesh(spec: mujoco.MjSpec, vertices: Array, faces: Array | None = None) -> str:
    """Add a mesh and return its name. With no `faces`, it is the hull of `vertices`."""
    mesh = spec.add_mesh(name=f"mesh_{len(spec.meshes)}", uservert=vertices.ravel())
    if faces is not None:
        mesh.userface, mesh.inertia = faces.ravel(), mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    return str(mesh.name)


def build_model(design: Design, slots: int, physics_dt: float) -> mujoco.MjModel:
    """Compile a cell with `slots` free bodies for objects, and a step of `physics_dt` seconds."""
    spec = design.arm.spec.copy()
    spec.option.timestep = physics_dt
    # The implicit integrators change the arm's acceleration after the contacts are solved, and a
    # held object is then left behind. The servos' gains are stable under this one.
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_EULER
    spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
    if design.dims.is_ur5e and not design.is_builtin:
        for geom in spec.body("upper_arm_link").geoms:  # as in any other arm
            geom.contype = 0
    _add_room(spec, design)
    for one in design.bins:
        _add_bin(spec, one)
    if design.belt:
        _add_conveyor(spec, design.belt, design.dims)
    looks = _add_meshes(spec, design.kinds)
    for slot in range(slots):
        _add_slot(spec, slot, design.kinds if slot < MAX_OBJECTS else (), looks)
    for geom in spec.geoms:
        geom.solref = (-_STIFFNESS / physics_dt**2, -1 / physics_dt)
        geom.solimp = (0.95, 0.99, 0.001, 0.5, 2)
    return spec.compile()


def _box(body: Any, half: Any, pos: Any, rgba: Any, meets: int = 0, **more: Any) -> None:
    shape = {"type": _BOX, "size": half, "pos": pos, "rgba": rgba}
    body.add_geom(contype=0, conaffinity=meets, **shape, **more)


def _quat(camera: Camera) -> Array:
    quat = np.zeros(4)
    mujoco.mju_mat2Quat(quat, np.ravel(camera.rotation))
    return quat


def _add_room(spec: mujoco.MjSpec, design: Design) -> None:
    world, dims, camera = spec.worldbody, design.dims, design.camera
    plane = partial(world.add_geom, type=_PLANE, size=(0, 0, 1), contype=0)
    plane(name="floor", pos=(0, 0, -0.75), rgba=(0.72, 0.73, 0.75, 1), conaffinity=0)
    # Contacts with a plane cost far less than with the box that is drawn.
    plane(name="tabletop", rgba=(0, 0, 0, 0), group=3, conaffinity=_FLOOR_CONTACT)
    back, front = min(-0.25, dims.reach_low[0] - 0.2), max(0.95, dims.reach_high[0] + 0.2)
    side = max(0.8, dims.reach_high[1] + 0.3, 0.3 - dims.reach_low[1])
    _box(
        world,
        ((front - back) / 2, side, 0.02),
        ((front + back) / 2, 0, -0.02),
        (*TABLE_RGB, 1),
        name="table",
    )
    for x, y in product((back + 0.05, front - 0.05), (0.1 - side, side - 0.1)):
        _box(world, (0.025, 0.025, 0.355), (x, y, -0.395), (0.25, 0.27, 0.3, 1))
    world.add_camera(name="image", pos=camera.position, quat=_quat(camera), fovy=camera.fovy)
    world.add_light(name="sun", type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, pos=(0, 0, 2))
    if wrist := design.wrist_camera:
        spec.delete(spec.camera("wrist_image"))
        place = np.add(wrist.position, (0, 0, TOOL_LENGTH * dims.is_ur5e))
        spec.body("gripper").add_camera(
            name="wrist_image", pos=place, quat=_quat(wrist), fovy=wrist.fovy
        )


def _add_bin(spec: mujoco.MjSpec, one: Bin) -> None:
    body, rgba = spec.worldbody.add_body(name=f"{one.name}_bin", pos=(*one.place, 0)), (*one.rgb, 1)
    (x, y), wall, height = one.half, g.BIN_WALL / 2, one.height / 2
    _box(body, (x, y, 0.0005), (0, 0, 0.0005), rgba)
    for side in (-1, 1):
        _box(body, (wall, y + 2 * wall, height), (side * (x + wall), 0, height), rgba, ANY_CONTACT)
        _box(body, (x, wall, height), (0, side * (y + wall), height), rgba, ANY_CONTACT)


def _add_conveyor(spec: mujoco.MjSpec, conveyor: Belt, dims: g.Dimensions) -> None:
    (start, end), half, top = conveyor.ends, dims.belt_half_width, dims.belt_top
    length, middle = (end - start) / 2, (end + start) / 2
    belt = spec.worldbody.add_body(name="belt", pos=(dims.belt_x, middle, 0))
    moving = {"name": "belt", "surfacevel": (0, 0.075, 0, 0, 0, 0)}
    _box(belt, (half, length, top), (0, 0, 0), (*BELT_RGB, 1), _FLOOR_CONTACT, **moving)
    for side in (-1, 1):
        _box(belt, (0.005, length, top + 0.001), (side * (half + 0.005), 0, 0), _STEEL)
        _box(belt, (half + 0.011, 0.02, top + 0.002), (0, side * length, 0), _STEEL)
    # The belt's box stands still while its surface moves. These lines show the motion.
    slats = spec.worldbody.add_body(name="slats", pos=(dims.belt_x, 0, top))
    for y in np.arange(start, end - SLAT_PITCH / 2, SLAT_PITCH):
        _box(slats, (half, 0.002, 0.0002), (0, y, 0), (0.36, 0.39, 0.41, 1))
    if not conveyor.wall_heights:
        return
    obstacle = spec.worldbody.add_body(name="obstacle", pos=(dims.obstacle_x, 0, 0.05))
    _box(
        obstacle, conveyor.wall_half, (0, 0, 0), (0.35, 0.72, 0.74, 1), ANY_CONTACT, name="obstacle"
    )
    spec.add_sensor(
        type=mujoco.mjtSensor.mjSENS_CONTACT,
        objtype=mujoco.mjtObj.mjOBJ_GEOM,
        objname="obstacle",
        intprm=(1, 0, 1),  # how many contacts were found
    )


def _add_meshes(spec: mujoco.MjSpec, kinds: Sequence[Kind]) -> dict[str, str]:
    """Add the kinds' meshes, and return the names of those that are drawn. Each convex one gets a
    geom that touches nothing, since MuJoCo prepares a mesh for contacts only if a geom has it."""
    for kind in kinds:
        for number, piece in enumerate(kind.pieces):
            shape = {
                "type": _MESH,
                "meshname": add_mesh(spec, piece),
                "rgba": (0, 0, 0, 0),
                "group": 3,
            }
            store = spec.body("store") or spec.worldbody.add_body(name="store", pos=(-9, 0, 9))
            store.add_geom(
                name=f"{kind.name}/{number}", contype=_NO_CONTACT, conaffinity=0, **shape
            )
    return {kind.name: add_mesh(spec, *kind.looks) for kind in kinds if kind.looks}


def _add_slot(
    spec: mujoco.MjSpec, slot: int, kinds: Sequence[Kind], looks: Mapping[str, str]
) -> None:
    """Add a body as large as any object, so that the bounding boxes hold whatever fills it. Its
    first geom is the object or its hull. Any pieces follow, and then the looks of each mesh."""
    name, half = f"object_{slot}", MAX_HALF_HEIGHT
    half = max([half, *((abs(k.record["centre"]) + k.record["half"]).max() for k in kinds)])
    body = spec.worldbody.add_body(name=name, pos=PARKING[slot])
    body.add_freejoint(name=name)
    contact = {"contype": OBJECT_CONTACT, "conaffinity": ANY_CONTACT, "friction": (1, 0.005, 0.002)}
    shape = {
        "type": _BOX,
        "size": (half,) * 3,
        "rgba": (0, 0, 0, 0),
        "priority": bool(kinds),
        **contact,
    }
    count = max((len(kind.pieces) for kind in kinds), default=0)
    names = [name, *(f"{name}/{number}" for number in range(1, count))]
    for one in names:
        body.add_geom(name=one, mass=0.1 * (one == name), **shape)
    # Where there are pieces, the hull is for the floor alone. The fingers meet only the pieces.
    for finger, one in product(("left_finger", "right_finger"), names[1:] or names):
        spec.add_pair(
            geomname1=finger,
            geomname2=one,
            condim=4,
            friction=(1, 1, 0.01, 0, 0),
            solref=(-_PAD_STIFFNESS / spec.option.timestep**2, -1 / spec.option.timestep),
            solimp=(0.99, 0.998, 0.001, 0.5, 2),
            solreffriction=(0, -_GRIP_DAMPING / spec.option.timestep),
        )
    for kind in (kind for kind in kinds if kind.looks):
        shown = {"type": _MESH, "meshname": looks[kind.name], "rgba": (*kind.rgb, 1), "mass": 0}
        body.add_geom(name=f"{name}:{kind.name}", contype=0, conaffinity=0, **shown)
