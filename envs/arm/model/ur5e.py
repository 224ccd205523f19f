"""The built-in arm: its figures, its forward kinematics, and the inverse in closed form."""

import math

from simgym.jit import kernel
from simgym.jit.spatial import Vec, add, scale, sub
from simgym.utils.arrays import Array

from .geometry import CONTROL_DT, MOST_BEARING, dimensions

# The maker's DH table.
D1, A2, A3, D4, D5, D6 = 0.1625, -0.425, -0.3922, 0.1333, 0.0997, 0.0996
TOOL_LENGTH, LENGTH = 0.148, 1.07
MAX_JOINT_SPEED = math.pi
SPEED_SHARE = 0.7
"""Of a joint's speed limit, what its target may use. The servo's overshoot takes up the rest."""
JOINT_NAMES = ("shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3")
DIMENSIONS = dimensions(
    joints=6,
    is_ur5e=True,
    # A joint that is asked for more falls behind at its torque limit, and would then break the
    # speed limit to catch up.
    accelerations=(16.0, 12.0, 25.0, 30.0, 30.0, 30.0),
    step_radians=SPEED_SHARE * MAX_JOINT_SPEED * CONTROL_DT,
    step_metres=0.05,
    fine=1.0,
    stroke=0.085,
    force=40.0,
    finger_thickness=0.01,
    finger_half_width=0.011,
    finger_tip=0.012,
    palm=0.068,
    palm_half=(0.054, 0.022),
    max_yaw=2.2,
    twist=(-9.0, 9.0),
    bearings=(-MOST_BEARING, MOST_BEARING),
)

Joints = tuple[float, float, float, float, float, float]
Axes = tuple[Vec, Vec, Vec]


@kernel
def _rotate_axes(x: Vec, y: Vec, angle: float) -> tuple[Vec, Vec]:
    cosine, sine = math.cos(angle), math.sin(angle)
    return add(scale(x, cosine), scale(y, sine)), sub(scale(y, cosine), scale(x, sine))


@kernel
def forward(q: Array) -> tuple[Vec, Axes]:
    """Return the tool's point in metres and its three axes, both in the world frame, from the six
    joint angles that begin `q`. The fingers slide along x, and point along z."""
    up = (0.0, 0.0, 1.0)
    x, y = _rotate_axes((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), q[0])
    sideways = scale(y, -1.0)
    x, y = _rotate_axes(x, up, q[1])
    point = add(scale(up, D1), scale(x, A2))
    x, y = _rotate_axes(x, y, q[2])
    point = add(point, add(scale(x, A3), scale(sideways, D4)))
    x, y = _rotate_axes(x, y, q[3])
    point = sub(point, scale(y, D5))
    x, z = _rotate_axes(x, sideways, q[4])
    x, y = _rotate_axes(x, y, q[5])
    return add(point, scale(z, D6 + TOOL_LENGTH)), (x, y, z)


@kernel
def inverse(point: Vec, yaw: float) -> Joints:
    """Return the elbow-up joint angles that put the tool at `point` in the world, with `yaw`. A
    point out of reach gets the nearest stretch of the arm."""
    radial = math.sqrt(max(point[0] ** 2 + point[1] ** 2 - D4 * D4, 1e-6))
    pan = math.pi + math.atan2(point[1], point[0]) - math.atan2(D4, radial)
    out, rise = radial - D5, point[2] + TOOL_LENGTH + D6 - D1
    bend = (out * out + rise * rise - A2 * A2 - A3 * A3) / (2 * A2 * A3)
    elbow = math.acos(min(max(bend, -1.0), 1.0))
    lift = -math.atan2(rise, out) - math.atan2(-A3 * math.sin(elbow), -A2 - A3 * math.cos(elbow))
    return pan, lift, elbow, -math.pi / 2 - lift - elbow, -math.pi / 2, pan - math.pi - yaw
