"""The model that is simulated: a maker's links on servos like the built-in arm's, and two pads."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import mujoco
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from simgym.robots.bodies import combined_inertia, corners
from simgym.utils.arrays import Array

from ...model.geometry import GRIP_DAMPING, GRIP_STIFFNESS, SERVO_LAG, Dimensions
from ...model.mjcf import ROBOT_CONTACT, add_mesh
from ..meshes import Mesh, coarsened
from . import linkage
from .gripper import Gripper
from .source import Source

_GEOM, _JOINT = mujoco.mjtGeom, mujoco.mjtJoint
_DAMPING = 150.0
"""A servo's damping over its armature. The physics step must be under 2 over this."""
_ACCELERATIONS = (6.0, 25.0)
_SOLREF, _SOLIMP = (0.02, 1), (0.99, 0.99, 0.001, 0.5, 2)
_PAD_STIFFNESS = 6000.0
"""The gripper's stiffness over a finger's armature, as in the built-in one."""
_SOLID = {"contype": ROBOT_CONTACT, "conaffinity": 0, "mass": 0, "rgba": (0, 0, 0, 0), "group": 3}


def _quat(axes: Array) -> Array:
    return np.asarray(Rotation.from_matrix(axes).as_quat(scalar_first=True))


class Rebuilder:
    """Builds the arm of `dims` from its `source`. Each link's frame is at its joint, and parallel
    to the base's while all the joints are at 0."""

    def __init__(
        self, source: Source, chain: list[int], gripper: Gripper, dims: Dimensions, length: float
    ) -> None:
        self.source, self.chain, self.gripper = source, chain, gripper
        self.dims, self.length = dims, length
        self.spec = mujoco.MjSpec()
        self.spec.compiler.degree = False
        source.pose(gripper.half_open)
        links = np.zeros(source.model.nbody, int)
        for number, joint in enumerate(chain, 1):
            links[source.below(source.model.jnt_bodyid[joint])] = number
        self.links = [
            [body for body in source.surfaces if links[body] == n] for n in range(len(chain) + 1)
        ]
        hand = [body for body in self.links[-1] if body not in gripper.sides]
        self.hand = (self._points(hand) - gripper.tool) @ gripper.axes
        """The points of the hand without its moving fingers, in the tool's frame."""
        base = self._points(self.links[0] + self.links[1]) - source.data.xanchor[chain[0]]
        self.base_radius = float(np.hypot(*base[:, :2].T).max(initial=0))
        near = self.hand[abs(self.hand[:, 2] + gripper.palm + 0.02 * dims.fine) < 0.021 * dims.fine]
        shift = [gripper.lopsided * gripper.stroke / 4, 0]
        least = gripper.stroke / 2, gripper.finger_size[1] / 2
        dims.palm_half = np.vstack([abs(near[:, :2] - shift), least]).max(0)

    def build(self) -> mujoco.MjSpec:
        """Return the arm's model, and set the accelerations of `dims` to what its motors allow."""
        source, dims, data = self.source, self.dims, self.source.data
        body = self.spec.worldbody.add_body(name="base", quat=dims.turns[0])
        origin = data.xpos[1]
        self._show(body, self.links[0], origin, np.eye(3))
        joints = []
        for number, joint in enumerate(self.chain):
            body = body.add_body(
                name=f"link_{number + 1}", pos=data.xanchor[joint] - origin, gravcomp=1
            )
            origin, parts = data.xanchor[joint], self.links[number + 1]
            name = source.model.joint(joint).name or f"joint_{number + 1}"
            joints.append(
                body.add_joint(name=name, axis=dims.axes[number], range=dims.ranges[number])
            )
            weighed = combined_inertia(source.model, data, np.array(parts), origin, np.eye(3))
            body.mass, body.ipos, body.fullinertia, body.explicitinertial = *weighed, True
            parts = [part for part in parts if part not in self.gripper.sides]
            self._show(body, parts, origin, np.eye(3))
            if 2 <= number < len(self.chain) - 1:
                self._collide(body, self._points(parts) - origin)
        self._add_gripper(body, origin)
        self._add_servos(joints)
        return self.spec

    def _points(self, bodies: Iterable[int]) -> Array:
        source = self.source
        parts = (
            source.in_world(body, one.mesh.vertices)
            for body in bodies
            for one in source.surfaces[body]
        )
        return np.vstack([np.empty((0, 3)), *parts])

    def _show(self, link: Any, bodies: Iterable[int], origin: Array, axes: Array) -> None:
        """Give `link` the looks of `bodies`: their primitives, and one coarse mesh a colour."""
        source, by_colour = self.source, defaultdict(list)
        unseen = {"contype": 0, "conaffinity": 0, "mass": 0}
        for body in bodies:
            for mesh, rgb, geom in source.surfaces[body]:
                if geom is None:
                    vertices = (source.in_world(body, mesh.vertices) - origin) @ axes
                    by_colour[tuple(rgb.round(2))].append(Mesh(vertices, mesh.faces, process=False))
                    continue
                turn = _quat(axes.T @ source.data.geom_xmat[geom].reshape(3, 3))
                shape = {
                    "type": int(source.model.geom_type[geom]),
                    "size": source.model.geom_size[geom],
                }
                place = (source.data.geom_xpos[geom] - origin) @ axes
                link.add_geom(pos=place, quat=turn, rgba=(*rgb, 1), **shape, **unseen)
        for colour, meshes in by_colour.items():
            whole = trimesh.util.concatenate(meshes)
            coarse = coarsened(whole, min(0.012 * self.length, whole.scale / 24) + 1e-6)
            if len(coarse.faces) >= 4 and len(coarse.vertices) >= 4:
                name = add_mesh(self.spec, coarse.vertices, coarse.faces)
                link.add_geom(type=_GEOM.mjGEOM_MESH, meshname=name, rgba=(*colour, 1), **unseen)

    def _collide(self, link: Any, points: Array, **more: Any) -> None:
        if len(hull := corners(points, 24)):
            name = add_mesh(self.spec, hull)
            link.add_geom(type=_GEOM.mjGEOM_MESH, meshname=name, **_SOLID, **more)

    def _add_gripper(self, link: Any, origin: Array) -> None:
        gripper, dims = self.gripper, self.dims
        body = link.add_body(
            name="gripper", pos=gripper.tool - origin, quat=_quat(gripper.axes), gravcomp=1
        )
        behind = self.hand[self.hand[:, 2] < 0.01 * dims.fine - gripper.palm]
        self._collide(body, np.minimum(behind, [np.inf, np.inf, -gripper.palm]), name="palm")
        self._add_camera(body)
        if lone := gripper.lopsided:
            # The jaw goes twice as far as the tool point, so it rides on both joints.
            jaw = self._add_slide(self._add_slide(body, "left", lone), "right", lone)
            fingers = {lone: jaw, -lone: body}
        else:
            fingers = {1: self._add_slide(body, "left", 1), -1: self._add_slide(body, "right", -1)}
        half = np.array([*gripper.finger_size, gripper.palm + gripper.tip]) / 2
        for side, name in ((1, "left_finger"), (-1, "right_finger")):
            place = side * half[0], 0, gripper.tip - half[2]
            fingers[side].add_geom(name=name, type=_GEOM.mjGEOM_BOX, size=half, pos=place, **_SOLID)
            moved = gripper.axes[:, 0] * side * gripper.stroke / 4 * (1 + abs(lone))
            parts = [part for part, its in gripper.sides.items() if its == side]
            self._show(fingers[side], parts, gripper.tool + moved, gripper.axes)
        gear = self.spec.add_equality(name1="left_pad", name2="right_pad")
        gear.type, gear.solref, gear.solimp = mujoco.mjtEq.mjEQ_JOINT, _SOLREF, _SOLIMP

    def _add_slide(self, parent: Any, name: str, way: int) -> Any:
        """Add a body that is at the tool point when the gripper is shut, and opens along x."""
        dims, body = self.dims, parent.add_body(name=f"{name}_finger", gravcomp=1)
        body.mass, body.inertia = 0.04 * dims.fine**3, [1e-5 * dims.fine**5] * 3
        body.ipos, body.explicitinertial = [0, 0, 0], True
        slide = body.add_joint(name=f"{name}_pad", type=_JOINT.mjJNT_SLIDE, axis=(way, 0, 0))
        slide.range = -0.002 * dims.fine, dims.stroke / 2 + 0.002 * dims.fine
        slide.armature = GRIP_STIFFNESS * dims.force / dims.fine / _PAD_STIFFNESS
        slide.solref_limit, slide.solimp_limit = _SOLREF, _SOLIMP
        return body

    def _add_camera(self, body: Any) -> None:
        """Put the wrist camera beside the hand, where it sees the fingers."""
        back, fine = 0.103 * self.dims.fine, self.dims.fine
        ahead = self.hand[
            (self.hand[:, 2] > -back - 0.01 * fine) & (abs(self.hand[:, 0]) < 0.05 * fine)
        ]
        aside = max(0.062 * fine, 0.02 * fine - ahead[:, 1].min(initial=0))
        slope = np.tan(np.arctan2(aside, back) - np.radians(20))
        place = self.gripper.lopsided * self.gripper.stroke / 4, -aside, -back
        body.add_camera(name="wrist_image", pos=place, xyaxes=(1, 0, 0, 0, -1, slope), fovy=80)

    def _add_servos(self, joints: list[Any]) -> None:
        """Give each joint an armature near its greatest inertia, so that one set of gains is stable
        in every pose, and as quick as the built-in arm's."""
        source, dims, model = self.source, self.dims, self.spec.compile()
        data, count, inertias = mujoco.MjData(model), len(joints), np.zeros(len(joints))
        spread = np.random.default_rng(0).uniform(-0.7, 0.7, (16, count))
        for angles in dims.posture[:count] + spread:
            data.qpos[:count] = angles
            mujoco.mj_forward(model, data)
            for index in range(count):
                column = np.zeros(model.nv)
                mujoco.mj_mulM(model, data, column, np.eye(model.nv)[index])
                inertias[index] = max(inertias[index], column[index])
        own = source.model.dof_armature[source.model.jnt_dofadr[self.chain]]
        armatures = np.maximum(
            np.maximum(own, 0.8 * inertias), 0.2 * min(self.length / 1.07, 1) ** 4
        )
        loads = 2.5 * (inertias + armatures)
        torques = np.array([linkage.strength(source.model, joint) for joint in self.chain])
        torques = np.where(np.isfinite(torques), torques, _ACCELERATIONS[1] * loads)
        torques = np.maximum(torques, _ACCELERATIONS[0] * loads)
        dims.accelerations[:count] = (torques / loads).clip(*_ACCELERATIONS)
        for joint, armature, torque in zip(joints, armatures, torques, strict=True):
            joint.armature, damping = armature, _DAMPING * armature
            self._add_servo(
                joint.name, joint.name, damping / SERVO_LAG, damping, torque, joint.range
            )
        kp, kv = np.array([GRIP_STIFFNESS, GRIP_DAMPING]) * dims.force / dims.fine
        self._add_servo("pads", "left_pad", kp, kv, dims.force, (0, dims.stroke / 2))

    def _add_servo(
        self, name: str, joint: str, kp: float, kv: float, most: float, span: Any
    ) -> None:
        servo = self.spec.add_actuator(name=name, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        servo.set_to_position(kp, kv)
        servo.forcerange, servo.ctrlrange = (-most, most), span
