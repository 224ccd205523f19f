"""Write a scene with a 15 cm box, and a clip in which a G1 walks up to it and steps onto it.

python examples/step_up.py step_up
python train.py humanoid-quick env.motions=step_up/step_up.npz env.scene=step_up/scene.xml
"""

import sys
from pathlib import Path

import mujoco
import numpy as np
from scipy.ndimage import gaussian_filter1d

from simgym.files import asset_path

HEIGHT, EDGE = 0.15, 0.54
SCENE = f"""<mujoco model="step up">
  <worldbody>
    <geom name="box" type="box" size="0.6 0.8 {HEIGHT / 2}" pos="{EDGE + 0.6} 0 {HEIGHT / 2}"
      rgba="0.8 0.55 0.3 1"/>
  </worldbody>
</mujoco>
"""
# Each step's ankle lands at this x and this height, after these seconds. The left foot begins.
STEPS = [(0.16, 0, 0.5), (0.34, 0, 0.5), (0.34, 0, 0.5), (0.68, HEIGHT, 0.8), (0.68, HEIGHT, 0.8)]
FPS, PELVIS, ANKLE = 50, 0.735, 0.035
TIME = np.arange(5 * FPS + 1) / FPS
STANCE = {"hip_pitch": -0.3, "knee": 0.6, "ankle_pitch": -0.3, "elbow": 1.0}
STANCE |= {"left_shoulder_roll": 0.25, "right_shoulder_roll": -0.25}


def ease(share):
    share = share.clip(0, 1)
    return share * share * (3 - 2 * share)


def plan():
    """Return the paths of the pelvis [frames, 3] and of the ankles [frames, side, 3]."""
    feet = np.tile([[0, 0.1, 0], [0, -0.1, 0]], (len(TIME), 1, 1))
    load, start = np.ones((len(TIME), 2, 1)), 0.5
    for step, (x, z, seconds) in enumerate(STEPS):
        foot, phase = feet[:, step % 2], ((TIME - start) / (0.8 * seconds)).clip(0, 1)
        climbs = z > foot[-1, 2]  # The foot then rises first, to clear the edge.
        foot[:, 0] += (x - foot[-1, 0]) * ease((phase - 0.25) / 0.75 if climbs else phase)
        foot[:, 2] += (z - foot[-1, 2]) * ease(phase / 0.6)
        foot[:, 2] += (0.09 if climbs else 0.06) * np.sin(np.pi * phase) ** 2
        load[(phase > 0) & (phase < 1), step % 2] = 0
        start += seconds
    # An inverted pendulum's path is that of its support, blurred by a two-sided exponential.
    support = np.sum(load * feet, axis=1) / load.sum(axis=1)
    weights = np.exp(-np.abs(TIME - TIME[:, None]) * np.sqrt(9.81 / PELVIS))
    pelvis = weights @ support / weights.sum(axis=1, keepdims=True) + [0.015, 0, 0]
    # The pelvis rises only after the trailing foot, whose leg would not reach.
    lower = np.interp(TIME - 0.14, TIME, feet[..., 2].min(axis=1))
    pelvis[:, 2] = PELVIS + gaussian_filter1d(lower, 0.12 * FPS)
    return pelvis, feet + np.array([0, 0, ANKLE])


def fit(model, pelvis, ankles):
    """Return poses [frames, 36] with the feet at `ankles` and as level as they can be."""
    data, jacobian, poses = mujoco.MjData(model), np.zeros((6, model.nv)), []
    for joint in range(1, model.njnt):
        name = model.joint(joint).name
        data.qpos[6 + joint] = sum(angle for part, angle in STANCE.items() if part in name)
    for data.qpos[:3], goals in zip(pelvis, ankles, strict=True):
        for side in [0, 1] * 4:
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            foot, leg = (
                data.body(f"{('left', 'right')[side]}_ankle_roll_link"),
                6 * side + np.r_[:6],
            )
            mujoco.mj_jacBody(model, data, jacobian[:3], jacobian[3:], foot.id)
            error = np.r_[goals[side] - foot.xpos, -2 * foot.xquat[1:]]
            data.qpos[7 + leg] += np.linalg.solve(jacobian[:, 6 + leg], error)
        poses.append(data.qpos.copy())
    poses = np.array(poses)
    poses[:, 7:] = poses[:, 7:].clip(*np.add(model.jnt_range[1:], [0.05, -0.05]).T)
    return poses


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "step_up")
    scene, clip = folder / "scene.xml", folder / "step_up.npz"
    if scene.exists() or clip.exists():
        sys.exit(f"{folder} holds a scene or a clip already. Name another folder.")
    model = mujoco.MjModel.from_xml_path(str(asset_path("robots", "g1.xml")))
    names = [model.joint(joint).name for joint in range(1, model.njnt)]
    folder.mkdir(parents=True, exist_ok=True)
    scene.write_text(SCENE)
    np.savez(clip, qpos=fit(model, *plan()), fps=FPS, joint_names=names, format_version=1)
    print(f"env.motions={clip} env.scene={scene}")
