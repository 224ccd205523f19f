"""Each effect is checked against mechanics that can be worked out by hand."""

import gymnasium as gym
import mujoco
import numpy as np
import pytest

import simgym
from simgym.batched import BatchedEnv, Transition
from simgym.physics import Physics
from tests.helpers import assert_same

MECHANICAL = ["push", "mass", "friction", "motor_strength", "joint_offset"]
SLED = """<mujoco><option timestep="0.002" cone="elliptic"/><worldbody>
  <geom type="plane" size="0 0 1" friction="0.5"/>
  <body pos="0 0 0.02"><freejoint/><geom type="box" size="0.5 0.5 0.02" mass="10" friction="0.5"/>
    <body name="wheel" pos="0 0 0.2"><joint name="wheel" axis="0 0 1"/>
      <inertial pos="0 0 0" mass="1" diaginertia="0.1 0.1 0.1"/></body>
    <body name="arm" pos="0 0 0.4"><joint name="arm" axis="0 0 1" damping="1"/>
      <inertial pos="0 0 0" mass="1" diaginertia="0.01 0.01 0.01"/></body>
  </body></worldbody>
  <actuator><motor joint="wheel"/><position joint="arm" kp="20"/></actuator></mujoco>"""


class Sled(BatchedEnv):
    control_dt = 0.02

    def _build(self):
        self.model = mujoco.MjModel.from_xml_string(SLED)
        self.physics = Physics(self.model, self.num_envs, self.control_dt, 1)
        return gym.spaces.Box(-np.inf, np.inf, (self.model.nq + self.model.nv,), float), 2

    def _reset(self, ids, options):
        self.physics.reset(ids)
        self.physics.qvel[ids, 0] = options.get("speed", 0)

    def _step(self, actions, live):
        self.physics.ctrl[:] = actions
        self.physics.step(live)
        return Transition(np.zeros(self.num_envs), live & False, live & False, {})

    def _observe(self):
        return np.hstack([self.physics.qpos, self.physics.qvel])

    def _state(self):
        return {"physics": self.physics.state}


class OneSled(gym.Env):
    """The same, in the manner of Gymnasium's MuJoCo envs."""

    dt = 0.02
    observation_space = gym.spaces.Box(-np.inf, np.inf, (17,), float)
    action_space = gym.spaces.Box(-1, 1, (2,))

    def __init__(self):
        self.model = mujoco.MjModel.from_xml_string(SLED)
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        mujoco.mj_resetData(self.model, self.data)
        self.data.qvel[0] = (options or {}).get("speed", 0)
        return np.hstack([self.data.qpos, self.data.qvel]), {}

    def step(self, action):
        self.data.ctrl[:] = action
        mujoco.mj_step(self.model, self.data, 10)
        return np.hstack([self.data.qpos, self.data.qvel]), 0.0, False, False, {}


@pytest.fixture(params=["task", "wrapper"])
def slide(request):
    """Runs 16 sleds, and returns their observations [steps, envs, 17] and reports."""

    def run(disturbances, steps, action=(0, 0), **options):
        if request.param == "task":
            env = Sled(16, disturbances=disturbances)
        else:
            env = simgym.Disturb(gym.vector.SyncVectorEnv([OneSled] * 16), disturbances)
        for _ in range(2):  # a second episode must not build on the first one's changes
            env.reset(seed=0, options=dict(options))
            results = [env.step(np.tile(action, (16, 1)).astype(float)) for _ in range(steps)]
        (name,) = disturbances
        run.env = env
        return np.array([r[0] for r in results]), [r[4]["disturbances"][name] for r in results]

    return run


def test_pushes_are_periodic_level_and_out_of_phase(slide):
    obs, reports = slide({"push": {"level": 1, "interval": 0.6}}, 60)
    pushed = np.array([report["speed"] for report in reports])
    assert set(pushed.ravel()) == {0, 2}
    assert_same(pushed[:30], pushed[30:])
    assert_same(np.count_nonzero(pushed, axis=0), 2)
    first = pushed.argmax(axis=0)
    assert len(set(first)) > 8
    velocity = obs[first, np.arange(16), 9:11]
    np.testing.assert_allclose(np.linalg.norm(velocity, axis=1), 2 - 0.5 * 9.81 * 0.02, atol=0.25)
    assert np.linalg.norm(velocity.mean(axis=0)) < 1


@pytest.mark.slow
@pytest.mark.parametrize(("entry", "scale"), [(1, 0.2), ({"scale": 0.6}, 0.6)])
def test_friction_sets_the_stopping_distance(slide, entry, scale):
    obs, _ = slide({"friction": entry}, 70, speed=1.0)
    np.testing.assert_allclose(obs[-1, :, 0], 1 / (2 * 0.5 * scale * 9.81), rtol=0.1)


def test_motor_strength_scales_torque(slide):
    obs, _ = slide({"motor_strength": 0.5}, 10, action=(1, 0))
    np.testing.assert_allclose(obs[-1, :, 15], 0.65 * 0.2 / 0.1, rtol=0.02)


def test_mass_scales_inertia_and_shifts_the_centre(slide):
    obs, reports = slide({"mass": 1}, 10, action=(1, 0))
    scale, shift = reports[0]["scale"], reports[0]["com_shift"]
    assert set(scale) == {0.5, 1.5}
    np.testing.assert_allclose(obs[-1, :, 15], 0.2 / (0.1 * scale), rtol=0.02)
    model, data = simulation(slide.env, 3)
    assert model.body_subtreemass[1] == pytest.approx(12 * scale[3])
    np.testing.assert_allclose(data.xipos[1] - data.xpos[1], shift[3], atol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(shift, axis=1), 0.15)


def test_a_joint_offset_misleads_the_servo_and_the_encoder_alike(slide):
    obs, reports = slide({"joint_offset": 1}, 40, action=(0, 0.5))
    offsets = reports[0]["radians"][:, 1]
    assert 0.2 < np.abs(offsets).max() <= 0.3
    np.testing.assert_allclose(obs[0, :, 7], reports[0]["radians"][:, 0], atol=1e-3)
    np.testing.assert_allclose(obs[-1, :, 8], 0.5, atol=1e-3)
    turn = simulation(slide.env, 3)[1].body("arm").xmat
    assert np.arctan2(turn[3], turn[0]) == pytest.approx(0.5 - offsets[3], abs=2e-3)


def simulation(env, row):
    if isinstance(env, Sled):
        model, data = env.physics.batch.get_model(row), env.physics.batch.get_data(row)
    else:
        model, data = env.unwrapped.envs[row].model, env.unwrapped.envs[row].data
    mujoco.mj_forward(model, data)
    return model, data


@pytest.mark.parametrize("env_id", ["Hopper-v5", "Ant-v5", "InvertedPendulum-v5"])
def test_gymnasiums_mujoco_envs(env_id):
    def trajectory(disturbances):
        env = gym.make(env_id)
        env = env if disturbances is None else simgym.Disturb(env, disturbances)
        env.reset(seed=1)
        env.action_space.seed(0)
        return np.array([env.step(0.3 * env.action_space.sample())[0] for _ in range(40)])

    plain = trajectory(None)
    assert_same(trajectory(dict.fromkeys(MECHANICAL, 0)), plain)
    for name in MECHANICAL:
        if (env_id, name) != ("InvertedPendulum-v5", "friction"):  # it touches nothing
            entry = {"speed": 1, "interval": 0.1} if name == "push" else 1
            assert np.abs(trajectory({name: entry}) - plain).max() > 0.01, name
