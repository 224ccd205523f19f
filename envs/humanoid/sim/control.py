"""The kernels that start episodes on the reference, and turn actions into motor targets."""

from simgym.jit import kernel
from simgym.jit.spatial import clamp
from simgym.utils.arrays import Array

from .state import NO_FAILURE, UP, TaskState
from .tracking import update_kinematics

LEAD_FRAMES = 4
"""A zero action aims at the reference this far ahead. The motors' damping makes them lag by
kd / kp = 64 ms, and a target is held for 20 ms."""

# Standard deviations of the noise on a starting state, in radians, m/s and rad/s.
JOINT_NOISE, LINEAR_NOISE, ANGULAR_NOISE, JOINT_SPEED_NOISE = 0.02, 0.05, 0.1, 0.2


@kernel
def begin(
    state: TaskState, ids: Array, frames: Array, steps: int, noise: Array, qpos: Array, qvel: Array
) -> None:
    """Put the envs `ids` on the reference at `frames`, for at most `steps` steps.

    `noise` [ids, joints + nv] disturbs the joints' angles and all velocities.
    """
    robot, reference, episodes, channel = state
    joints = len(robot.default_pose)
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
            deviation = LINEAR_NOISE if j < 3 else ANGULAR_NOISE if j < 6 else JOINT_SPEED_NOISE
            qvel[env, j] = reference.qvel[frame, j] + deviation * noise[i, joints + j]

        update_kinematics(robot, episodes, env, qpos[env])
        sunk = 0.0
        for side in range(2):
            for point in range(robot.sole_points.shape[1]):
                sunk = max(sunk, robot.sole_radius - episodes.soles[env, side, point, 2])
        qpos[env, 2] += sunk
        update_kinematics(robot, episodes, env, qpos[env])


@kernel
def aim(state: TaskState, actions: Array, radians: Array, ctrl: Array) -> None:
    """Fill `ctrl` [envs, joints] with the motors' position targets. An action of 1 is worth
    `radians` [joints]."""
    _, reference, episodes, channel = state
    for env in range(len(actions)):
        frame = min(episodes.frame[env], channel.lost_at[env])
        goal = reference.qpos[min(frame + LEAD_FRAMES, reference.clip_end[frame])]
        for j in range(len(radians)):
            ctrl[env, j] = goal[7 + j] + channel.jitter[env, j] + actions[env, j] * radians[j]
