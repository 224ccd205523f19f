"""A G1 in MuJoCo that takes Unitree's commands and gives its states, and its gantry."""

from pathlib import Path

import mujoco
import numpy as np

from simgym.errors import UserError
from simgym.utils.arrays import Array

from ..model.motors import Motors
from ..model.robot import load_robot
from ..motions.generated import generate
from ..onboard.node.messages import DAMPING_KD, G1_JOINTS, STATE
from ..onboard.rotations import DOWN, from_vector, matrix, multiply

STEP_SECONDS, SUBSTEPS = 0.002, 2
GANTRY = ("hanging", "lowered", "released")
_NOISE = {"tilt": 0.03, "gyro": 0.1, "angle": 0.005, "speed": 0.3}
"""The deviation of each reading under `noise` 1, in rad and rad/s."""
_LIFTS = {"hanging": 0.13, "lowered": 0.01}
"""Where the rope goes slack, in metres over the hook's height in the stance."""
_WINCH_SPEED, _RELEASE_SECONDS = 0.2, 0.5
_STIFFNESS, _DAMPING = np.array([1000, 1000, 10_000]), np.array([200, 200, 600])
_TILT_STIFFNESS, _TILT_DAMPING = 200.0, 10.0
_CELSIUS = 35


def load_model(path: Path | None) -> mujoco.MjModel:
    """Put a maker's MJCF file on a floor, with its own collisions, or else the built-in G1."""
    robot = load_robot()
    try:
        spec = mujoco.MjSpec.from_file(str(path)) if path else robot.build_spec("accurate")
        if not spec.worldbody.geoms:
            spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
        model = spec.compile()
    except ValueError as error:
        raise UserError(f"{path}: MuJoCo cannot load this model: {error!s:.400}") from None
    names = [model.joint(joint).name for joint in range(1, model.njnt)]
    if not names or model.nq != 7 + len(names) or not set(names) <= set(G1_JOINTS):
        raise UserError(f"{path}: a G1 has a free joint, and then only joints of {G1_JOINTS}.")
    model.opt.timestep = STEP_SECONDS / SUBSTEPS
    model.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
    model.dof_armature[6:] = robot.model.dof_armature[6:][list(map(G1_JOINTS.index, names))]
    return model


class SimulatedG1:
    """It begins damped, and hanging. It keeps its last command, as a real one may."""

    def __init__(self, model: mujoco.MjModel, noise: float, random: np.random.Generator) -> None:
        self.model, self.data, robot = model, mujoco.MjData(model), load_robot()
        self.slots = np.array([G1_JOINTS.index(model.joint(j).name) for j in range(1, model.njnt)])
        self._motors = Motors(*(values[self.slots] for values in robot.motors))
        self._passive, self._noise, self._random = model.dof_damping[6:].copy(), noise, random
        self._north = from_vector(np.array([0, 0, random.uniform(-np.pi, np.pi)]))
        self._command = np.outer([0, 0, 0, 0, DAMPING_KD], np.ones(len(self.slots)))
        self._torque, self.celsius = np.zeros(len(self.slots)), np.full(len(self.slots), _CELSIUS)
        self.stance = generate("stand", robot).qpos[0][[*range(7), *(7 + self.slots)]]
        self._torso = self.data.body(model.body_mass.argmax())
        self.data.qpos[:] = self.stance
        mujoco.mj_forward(model, self.data)
        self._hook, self._standing = self._torso.xipos.copy(), self._torso.xipos[2]
        self.data.qpos[2] += _LIFTS["hanging"]
        self.data.qpos[7:] = 0
        self._hook[2] += _LIFTS["hanging"]
        self.gantry, self._grip = "hanging", 1.0
        mujoco.mj_forward(model, self.data)

    def obey(self, command: Array) -> None:
        """Take a command. A motor that it does not switch on goes limp."""
        motors = command["motor_cmd"][self.slots]
        values = np.array([motors[name] for name in ("q", "dq", "tau", "kp", "kd")], float)
        self._command = np.nan_to_num(values, nan=0, posinf=0, neginf=0) * (motors["mode"] == 1)

    @property
    def is_damped(self) -> bool:
        return bool(not self._command[2:4].any() and (self._command[4] > 0).all())

    @property
    def has_fallen(self) -> bool:
        return bool(self.data.qpos[2] < self.stance[2] / 2)

    def work_gantry(self) -> None:
        """Go on to the gantry's next state. From `released`, it hoists the robot where it is."""
        if self.gantry == "released":
            self._hook, self._grip = self._torso.xipos.copy(), 1.0
        self.gantry = GANTRY[(GANTRY.index(self.gantry) + 1) % len(GANTRY)]

    def push(self, speed: float) -> None:
        """Change its velocity by `speed` in m/s, in a random level direction."""
        angle = self._random.uniform(0, 2 * np.pi)
        self.data.qvel[:2] += speed * np.cos(angle), speed * np.sin(angle)

    def step(self) -> None:
        """Simulate `STEP_SECONDS`."""
        data, motors, (target, rate, extra, kp, kd) = self.data, self._motors, self._command
        # MuJoCo integrates a joint's damping implicitly, which keeps the light ones stable.
        self.model.dof_damping[6:] = self._passive + (kd := kd.clip(0))
        speeds = data.qvel[6:]
        share = (motors.no_load_speed - np.abs(speeds)) / (motors.no_load_speed - motors.knee_speed)
        limits = share.clip(0, 1) * np.where(speeds >= 0, *_ends(motors))
        for _ in range(SUBSTEPS):
            self._hold()
            wanted = extra + kp * (target - data.qpos[7:]) + kd * (rate - speeds)
            self._torque = wanted.clip(*limits)
            data.qfrc_applied[6:] = self._torque + kd * speeds
            mujoco.mj_step(self.model, data)

    def _hold(self) -> None:
        torso, seconds = self._torso, self.model.opt.timestep
        if self.gantry == "released":
            self._grip = max(self._grip - seconds / _RELEASE_SECONDS, 0)
        else:
            gap = self._standing + _LIFTS[self.gantry] - self._hook[2]
            self._hook[2] += np.clip(gap, -_WINCH_SPEED * seconds, _WINCH_SPEED * seconds)
        if not self._grip:
            torso.xfrc_applied[:] = 0
            return
        twist = np.empty(6)
        mujoco.mj_objectVelocity(
            self.model, self.data, mujoco.mjtObj.mjOBJ_BODY, torso.id, twist, 0
        )
        force = _STIFFNESS * (self._hook - torso.xipos) - _DAMPING * twist[3:]
        force[2] = max(force[2], 0)  # A rope only pulls.
        righting = np.array([torso.xmat[5], -torso.xmat[2], 0])
        torque = _TILT_STIFFNESS * righting - _TILT_DAMPING * twist[:3]
        torso.xfrc_applied[:] = self._grip * np.concatenate([force, torque])

    def state(self) -> Array:
        """Return what its sensors read, with no remote and no CRC."""

        def noise(name: str, size: int) -> Array:
            return self._random.normal(0, self._noise * _NOISE[name], size)

        data, message, joints = self.data, np.zeros((), STATE), len(self.slots)
        imu, motors = message["imu_state"], message["motor_state"]
        quat = multiply(multiply(self._north, data.qpos[3:7]), from_vector(noise("tilt", 3)))
        turn, felt = matrix(quat), data.qacc[:3] + self.model.opt.gravity[2] * DOWN
        imu["quaternion"], imu["gyroscope"] = quat, data.qvel[3:6] + noise("gyro", 3)
        imu["accelerometer"] = felt @ data.xmat[self.model.jnt_bodyid[0]].reshape(3, 3)
        level = np.hypot(*turn[2, 1:])
        imu["rpy"] = np.arctan2(
            [turn[2, 1], -turn[2, 0], turn[1, 0]], [turn[2, 2], level, turn[0, 0]]
        )
        for name, values in (
            ("mode", 1),
            ("q", data.qpos[7:] + noise("angle", joints)),
            ("dq", data.qvel[6:] + noise("speed", joints)),
            ("ddq", data.qacc[6:]),
            ("tau_est", self._torque),
            ("temperature", self.celsius[:, None]),
        ):
            motors[name][self.slots] = values
        message["tick"] = round(1000 * data.time)
        return message


def _ends(motors: Motors) -> tuple[Array, Array]:
    """Return the torque's range [2, joints] of a motor that turns forward, and backward."""
    return np.array([-motors.braking, motors.driving]), np.array([-motors.driving, motors.braking])
