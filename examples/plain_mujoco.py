"""Run an exported controller in a plain MuJoCo loop at 1 kHz, with noisy sensors and a delay.

It does not import simgym. Replace MuJoCo's state with your robot's SDK to run it for real.

simgym export humanoid --out humanoid.onnx --int8
simgym retarget walk --out clips
python examples/plain_mujoco.py humanoid.onnx g1_29dof_rev_1_0.xml clips/walk.npz
"""

import argparse
import runpy
from collections import deque
from pathlib import Path

import mujoco
import numpy as np

STEPS = 20
"""Of 1 ms, to a decision."""
NOISE = {"tilt": 0.1, "gyro": 0.2, "position": 0.01, "velocity": 0.5}
"""Each reading is off by up to this, in rad and rad/s. HoloMotion trains with these ranges."""
LINKED = ("ankle", "waist_roll", "waist_pitch")
"""The joints that two motors drive through rods. Unitree's files give them 50 N m, or 35."""


def load_model(path, controller):
    """The maker's model with its own collisions, on a floor, and with its rotors' inertia."""
    spec = mujoco.MjSpec.from_file(str(path))
    if not spec.worldbody.geoms:
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
    spec.option.timestep = 0.001
    model = spec.compile()
    model.dof_armature[6:] = controller.armature
    return model


def sense(data, noise, random):
    turn = data.qpos[3:7].copy()
    mujoco.mju_quatIntegrate(turn, random.uniform(-1, 1, 3), noise * NOISE["tilt"])
    values = {"gyro": data.qvel[3:6], "position": data.qpos[7:], "velocity": data.qvel[6:]}
    return turn, *(v + noise * NOISE[k] * random.uniform(-1, 1, len(v)) for k, v in values.items())


def run(model, controller, frames, decisions, delay_ms, noise, random):
    """Start in the first of `frames`, stream them, and return the pose before each decision."""
    data, poses = mujoco.MjData(model), []
    data.qpos[:] = frames[0]
    data.qpos[7:] += random.normal(0, 0.02, model.nq - 7)
    mujoco.mj_differentiatePos(model, data.qvel, 0.02, frames[0], frames[1])
    ahead = controller.stream.lookahead + 2
    controller.reset(frames[:ahead])
    on_the_way = deque([(data.qpos[7:].copy(), 0)] * delay_ms)
    for decision in range(decisions):
        poses.append(data.qpos.copy())
        controller.decide(data.time, *sense(data, noise, random))
        if ahead + decision < len(frames):
            controller.push(frames[ahead + decision])
        for _ in range(STEPS):
            now, read = data.time, sense(data, noise, random)[2]
            on_the_way.append((controller.targets(now), controller.torques(now, read)))
            targets, torque = on_the_way.popleft()
            torque += controller.kp * (targets - data.qpos[7:])
            torque -= controller.kd * data.qvel[6:]
            data.qfrc_applied[6:] = torque.clip(-controller.max_torque, controller.max_torque)
            mujoco.mj_step(model, data)
    return np.array(poses)


def links_of(model, poses):
    """The links in the world and in the pelvis's frame."""
    data, world, local = mujoco.MjData(model), [], []
    for data.qpos[:] in poses:
        mujoco.mj_kinematics(model, data)
        world.append(data.xpos[1:].copy())
        local.append((data.xpos[1:] - data.xpos[1]) @ data.xmat[1].reshape(3, 3))
    return np.array(world), np.array(local)


def turns(own, goal):
    """The heading's error as a complex number, and the angle between the orientations. Where the
    reference leans, a heading is the vertical part of the rotation from it."""
    lean = ((goal[:, 1:2] ** 2 + goal[:, 2:3] ** 2 - 0.15) / 0.22).clip(0, 1)
    kept = own * ([1, 0, 0, 1] + lean * [0, 1, 1, 0])
    w, z = np.sum(kept * goal, 1), np.sum(kept[:, ::-1] * goal * [1, -1, 1, -1], 1)
    apart = 2 * np.arccos(np.abs(np.sum(own * goal, 1)).clip(max=1))
    return np.exp(2j * np.arctan2(z, w)), lean[:, 0] * apart


def judge(model, poses, frames):
    """Success by the rule of docs/humanoid.md, the mean local error in millimetres, and how near
    the errors of height, pose, heading and travel came to their limits."""
    (world, local), (goal, goal_local) = (links_of(model, one) for one in (poses, frames))
    turn, apart = turns(poses[:, 3:7], frames[:, 3:7])
    errors = np.linalg.norm(local - goal_local, axis=2).mean(1)
    earlier = (np.arange(len(poses)) - 100).clip(0)
    travel, wanted = ((one[:, :2] - one[earlier, :2]) @ [1, 1j] for one in (poses, frames))
    shares_of_limits = [
        np.abs(world - goal)[..., 2].max() / 0.25,
        errors.max() / 0.15,
        max(np.abs(np.angle(turn)).max(), apart.max() / 2) / (np.pi / 4),
        (np.abs(travel / turn[earlier] - wanted) / (0.3 + np.abs(wanted) / 4)).max(),
    ]
    return max(shares_of_limits) <= 1, 1000 * errors.mean(), *shares_of_limits


def stays_up(model, controller, frames, delay_ms, noise, random):
    """Cut the stream at a random frame. Four seconds later, is the robot upright and at rest?"""
    cut = random.integers(controller.stream.lookahead + 2, len(frames))
    poses = run(model, controller, frames[:cut], cut + 200, delay_ms, noise, random)
    drift = np.linalg.norm(poses[-1, :3] - poses[-25, :3])
    return poses[-1, 2] > 0.9 * controller.body.stance[2] and drift < 0.1


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("policy", type=Path)
    parser.add_argument("robot", type=Path)
    parser.add_argument("clips", type=Path, nargs="+")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--delay-ms", type=int, default=20)
    parser.add_argument("--noise", type=float, default=1, help="Scales the sensors' noise.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cut", action="store_true", help="Cut each stream at a random frame.")
    parser.add_argument("--linked-torque", type=float, help=f"The limit in N m of {LINKED}.")
    given = parser.parse_args(arguments)
    program = runpy.run_path(given.policy.with_name(f"{given.policy.stem}_controller.py"))
    controller = program["Controller"](given.policy)
    if given.linked_torque is not None:
        linked = [any(word in name for word in LINKED) for name in controller.joint_names]
        controller.max_torque[linked] = given.linked_torque
    model, random = load_model(given.robot, controller), np.random.default_rng(given.seed)
    loop, runs = (given.delay_ms, given.noise, random), range(given.runs)
    for clip in given.clips:
        frames = controller.read_clip(clip)
        if given.cut:
            standing = np.mean([stays_up(model, controller, frames, *loop) for _ in runs])
            print(f"{clip.stem}: standing in {standing:.0%}")
        else:
            played = (run(model, controller, frames, len(frames), *loop) for _ in runs)
            success, error, *_ = np.mean([judge(model, poses, frames) for poses in played], axis=0)
            print(f"{clip.stem}: success in {success:.0%}, local error {error:.1f} mm")


if __name__ == "__main__":
    main()
