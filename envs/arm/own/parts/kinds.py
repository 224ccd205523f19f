"""From the settings of an object to its `Kind`, or to the reason why it cannot be gripped."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from simgym.camera import Shape
from simgym.errors import UserError, errors_prefixed
from simgym.robots.bodies import corners
from simgym.utils.arrays import Array

from ...model.design import Kind
from ...model.geometry import Dimensions, dimensions
from ...model.kinds import KIND, MAX_KINDS, Record
from ...model.objects import COLOUR_NAMES
from ..meshes import Mesh, coarsened, read_mesh, surface_points
from ..settings import MAX_SIZE, Colour, ObjectSettings, deal_colours, rgb_of
from .convex import convex_pieces
from .grasps import CLEARANCE, GraspFinder
from .resting import frame_of, is_firm, stable_ups

_PALETTE = (*COLOUR_NAMES, "cyan", "hotpink", "olive", "navy", "maroon", "palegreen")
_X, _, _Z = np.eye(3)
_GRIPPER_FIELDS = ("stroke", "force", "fine", "palm", "finger_tip", "finger_half_width")
"""All that a kind depends on, of an arm's dimensions."""
_GRAVITY, _DENSITY = 9.81, 1000.0
_GRIP_SHARE = 0.25
"""Of the weight at which an object would slide from fingers that stand still, what they carry."""
_MILLIMETRES = (5, 1000 * MAX_SIZE)
_MOST_FACES, _MOST_DRAWN = 6000, 1500


def make_kinds(objects: Mapping[str, ObjectSettings], dims: Dimensions) -> tuple[Kind, ...]:
    """Return the kinds in the order of their names. Each is measured once for as long as it, its
    file and the gripper of `dims` stay the same."""
    named, kinds = sorted(objects.items()), []
    gripper = tuple(float(dims[key]) for key in _GRIPPER_FIELDS)
    colours = deal_colours([settings.colour for _, settings in named], _PALETTE)
    for (name, settings), colour in zip(named, colours, strict=True):
        file = Path(settings.mesh or "")
        changed = file.stat().st_mtime_ns if file.is_file() else 0
        with errors_prefixed(f"env.objects.{name}"):
            kinds.append(_make_kind(name, settings, colour, gripper, changed))
    return tuple(kinds)


@lru_cache(4 * MAX_KINDS)
def _make_kind(
    name: str, settings: ObjectSettings, colour: Colour, gripper: tuple[float, ...], _: int
) -> Kind:
    """Measure an object, and find how the gripper holds it in each way that it can lie."""
    dims = dimensions(**dict(zip(_GRIPPER_FIELDS, gripper, strict=True)))
    mesh, primitive, given_up = (
        _primitive(settings) if settings.shape else (_read(settings), None, _Z)
    )
    solid = mesh if mesh.is_volume else mesh.convex_hull
    mass = settings.mass or max(_DENSITY * solid.volume, 0.001)
    gyration = solid.moment_inertia.trace() / 3 / solid.mass
    mesh = Mesh(mesh.vertices - solid.center_mass, mesh.faces, process=False)
    if mass * _GRAVITY > (most := _GRIP_SHARE * dims.force * min(settings.friction, 1)):
        raise UserError(
            f"it weighs {mass:.3g} kg, and with a friction of {settings.friction:g} the gripper's "
            f"{dims.force:g} N carry {most / _GRAVITY:.2g} kg."
        )
    hull = (
        mesh.vertices[ConvexHull(mesh.vertices).vertices]
        if primitive
        else corners(mesh.vertices, 64)
    )
    points = np.vstack([surface_points(mesh, 3000), mesh.vertices])
    finder, stable = GraspFinder(dims, mass * _GRAVITY, settings.friction), stable_ups(hull)
    firm = [up for up in stable if is_firm(hull, up)]
    first = given_up if primitive or is_firm(hull, given_up) else (firm or stable)[0]
    ups = [first, *(up for up in stable if up @ first < 0.95)]
    record = np.zeros(1, KIND)[0]
    record["centre"], record["half"], record["pose_count"] = (
        mesh.bounds.mean(0),
        mesh.extents / 2,
        len(ups),
    )
    for pose, up in zip(record["poses"], ups, strict=False):
        _fill_pose(pose, hull, points, frame_of(hull, up), finder)
    _require_grasp(record["poses"][0], dims)
    frame, pieces = frame_of(hull, first), [] if primitive else convex_pieces(mesh)
    drawn = coarsened(mesh, mesh.scale / 24) if len(mesh.faces) > _MOST_DRAWN else mesh
    word = str(settings.colour).lower()
    return Kind(
        name,
        word if word in COLOUR_NAMES else "",
        rgb_of(colour),
        mass,
        settings.friction,
        gyration,
        primitive,
        () if primitive else (hull, *pieces) if len(pieces) > 1 else (hull,),
        None if primitive else (np.array(drawn.vertices), np.array(drawn.faces)),
        record,
        Rotation.from_matrix(frame).as_quat(scalar_first=True),
        float(np.hypot(*(hull @ frame.T)[:, :2].T).max()),
    )


def _primitive(settings: ObjectSettings) -> tuple[Mesh, tuple[int, Array], Array]:
    """Return its mesh, its geom's type and size, and which way of that geom is up."""
    assert settings.size
    (x, y, z), up = settings.size, _Z
    if settings.shape == "box":
        return trimesh.creation.box(settings.size), (Shape.BOX, np.array(settings.size) / 2), up
    if settings.shape == "sphere":
        return trimesh.creation.icosphere(3, x / 2), (Shape.SPHERE, np.array([x / 2, 0, 0])), up
    radius, length, up = (x / 2, z, up) if x == y else (z / 2, y if x == z else x, _X)
    return (
        trimesh.creation.cylinder(radius, length, 48),
        (Shape.CYLINDER, np.array([radius, length / 2, 0])),
        up,
    )


def _read(settings: ObjectSettings) -> Mesh:
    """Read the mesh, in metres and with few enough triangles to work on."""
    path = Path(str(settings.mesh))
    if path.suffix.lower() not in (".stl", ".obj"):
        raise UserError(f"{path} is no STL or OBJ file. Export it as one.")
    mesh = read_mesh(path)
    mesh.remove_unreferenced_vertices()
    longest, scale = mesh.extents.max(), settings.scale or 1.0
    if not len(corners(mesh.vertices, 8)) or mesh.extents.min() < 1e-4 * longest:
        raise UserError(f"{path} is flat, and an object needs a volume.")
    if not settings.scale and _MILLIMETRES[0] <= longest <= _MILLIMETRES[1]:
        scale = 0.001
    if not settings.size and not 0.005 <= longest * scale <= MAX_SIZE:
        raise UserError(
            f"{path} is {longest:.4g} units long, and an object must be 0.005 to {MAX_SIZE} m. Set "
            "`scale` to the metres in a unit, such as 0.001 for millimetres or 0.0254 for inches."
        )
    factors = settings.size / mesh.extents if settings.size else scale
    mesh = Mesh((mesh.vertices - mesh.bounds.mean(0)) * factors, mesh.faces)
    if mesh.is_watertight and mesh.volume < 0:
        mesh.invert()
    return coarsened(mesh, mesh.scale / 60) if len(mesh.faces) > _MOST_FACES else mesh


def _fill_pose(pose: Record, hull: Array, points: Array, frame: Array, finder: GraspFinder) -> None:
    low, high = (turned := hull @ frame.T).min(0), turned.max(0)
    grasps, pose["is_round"] = finder.grasps(points @ frame.T)
    pose["ahead"], pose["up"], pose["rest"], pose["top"] = (
        frame[0],
        frame[2],
        -low[2],
        high[2] - low[2],
    )
    pose["centre"], pose["half"] = (high + low)[:2] / 2, (high - low)[:2] / 2
    pose["grasp_count"], pose["grasps"][: len(grasps)] = len(grasps), grasps


def _require_grasp(pose: Record, dims: Dimensions) -> None:
    best, widest = pose["grasps"][0], dims.stroke - CLEARANCE * dims.fine
    if pose["top"] < 0.004:
        reason = f"it is {1000 * pose['top']:.1f} mm high, and the fingers need 4 mm"
    elif best["cost"] < 1:
        return
    elif best["width"] > widest:
        reason = f"it is {1000 * best['width']:.0f} mm wide at the least, and the gripper takes "
        reason += f"{1000 * widest:.0f} mm"
    else:
        reason = "wherever the fingers fit around it, its sides slope too much or it would tip out"
    raise UserError(f"it cannot be grasped. As it lies, {reason}.")
