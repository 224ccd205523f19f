"""The kernels that start episodes on the reference, and turn actions into motor targets."""

from simgym.jit import kernel
from simgym.jit.spatial import add, apply, clamp, matrix, multiply, quat, rotate, sub, vec
from simgym.utils.arrays import Array

from ..model.ground import Ground, lift_needed
from ..model.hull import Hull
from .state import NO_FAILURE, UP, TaskState
from .tracking import update_kinematics

LEAD_FRAMES = 4
"""A zero action aims at the reference this far ahead. The motors' damping makes them lag by
kd / kp = 64 ms, and a target is held for 20 ms."""

# Standard deviations of the noise on a starting state, in radians, m/s for a G1, and rad/s.
JOINT_NOISE, LINEAR_NOISE, ANGULAR_NOISE, JOINT_SPEED_NOISE = 0.02, 0.05, 0.1, 0.2


@kernel
def begin(
    state: TaskState,
    hull: Hull,
    ids: Array,
    frames: Array,
    steps: int,
    noise: Array,
    qpos: Array,
    qvel: Array,
) -> None:
    """Put the envs `ids` on the reference at `frames`, for at most `steps` steps.

    `noise` [ids, joints + nv] disturbs the joints' angles and all velocities. The robot is then
    lifted, if any of its links is in the ground.
    """
    robot, reference, episodes, channel, ground = state
    joints, linear = len(robot.default_pose), LINEAR_NOISE * robot.size
    for i in range(len(ids)):
        env, frame = ids[i], frames[i]
        episodes.start[env] = episodes.frame[env] = frame
        episodes.stop[env] = min(reference.clip_end[frame], frame + steps)
        episodes.failure[env], channel.lost_at[env] = NO_FAILURE, UP
        for metric in range(episodes.totals.shape[2]):
            episodes.totals[env, 0, metric] = episodes.totals[env, 1, metric] = 0.0

        for j in range(7):
            qpos[env, j] = reference.qpos[frame, j]
        for j in range(joints):
            angle = reference.qpos[frame, 7 + j] + JOINT_NOISE * noise[i, j]
            qpos[env, 7 + j] = clamp(angle, robot.lower[j], robot.upper[j])
        for j in range(qvel.shape[1]):
            deviation = linear if j < 3 else ANGULAR_NOISE if j < 6 else JOINT_SPEED_NOISE
            qvel[env, j] = reference.qvel[frame, j] + deviation * noise[i, joints + j]

        update_kinematics(robot, ground, episodes, env, qpos[env])
        sunk = 0.0
        for side in range(2):
            for point in range(robot.sole_points.shape[1]):
                x, y, z = vec(episodes.soles[env, side, point], 0)
                sunk = max(sunk, lift_needed(ground, (x, y, z - robot.sole_radius)))
        # A lifted sole touches or not by its last bit. The hull's rounding must not decide that,
        # or seeded episodes would depend on which other shapes a robot has.
        deepest = _sunk(hull, ground, qpos[env], robot.poses[0])
        qpos[env, 2] += deepest if deepest > sunk + 1e-6 else sunk
        update_kinematics(robot, ground, episodes, env, qpos[env])


@kernel
def _sunk(hull: Hull, ground: Ground, qpos: Array, poses: Array) -> float:
    """Return how deep the robot is in the ground, from its links' `poses` in the pelvis frame."""
    depth, pelvis = 0.0, quat(qpos, 3)
    for link in range(len(poses)):
        origin = add(vec(qpos, 0), rotate(pelvis, vec(poses[link], 0)))
        rotation = matrix(multiply(pelvis, quat(poses[link], 3)))
        for index in range(hull.first_sphere[link], hull.first_sphere[link + 1]):
            sphere = hull.spheres[index]
            centre = add(origin, apply(rotation, vec(sphere, 0)))
            depth = max(depth, lift_needed(ground, sub(centre, (0.0, 0.0, sphere[3]))))
    return depth


@kernel
def aim(state: TaskState, actions: Array, radians: Array, ctrl: Array) -> None:
    """Fill `ctrl` [envs, joints] with the motors' position targets. An action of 1 is worth
    `radians` [joints]."""
    _, reference, episodes, channel, _ = state
    for env in range(len(actions)):
        frame = min(episodes.frame[env], channel.lost_at[env])
        goal = reference.qpos[min(frame + LEAD_FRAMES, reference.clip_end[frame])]
        for j in range(len(radians)):
            ctrl[env, j] = goal[7 + j] + channel.jitter[env, j] + actions[env, j] * radians[j]
