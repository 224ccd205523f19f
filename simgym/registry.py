"""Names for envs, trainers, policies, disturbances and experiments.

The core knows tasks and trainers only as "module:attribute" strings, as it knows users' plug-ins.
"""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from simgym.errors import UserError, unknown
from simgym.files import package_path

ENVS = {
    "simgym/HumanoidTrack-v0": "simgym.envs.humanoid.env:HumanoidTrack",
    "simgym/ArmPick-v0": "simgym.envs.arm.env:ArmPick",
    "simgym/ArmSort-v0": "simgym.envs.arm.env:ArmSort",
    "simgym/ArmConveyor-v0": "simgym.envs.arm.env:ArmConveyor",
    "simgym/Drive-v0": "simgym.envs.driving.env:Drive",
    "simgym/DriveAgents-v0": "simgym.envs.driving.agents.env:DriveAgents",
}
PARALLEL_ENVS = {"simgym/Drive-v0": "simgym/DriveAgents-v0"}
"""For a task that can have several learners in a scene, the one that has a row for each."""
_FORMER_SETTINGS = {
    "simgym/HumanoidTrack-v0": {"wrists": False},
    "simgym/Drive-v0": {"navigation": False},
}
TRAINERS = {
    "chunked": "simgym.trainers.imitation.trainer:ChunkedTrainer",
    "diffusion": "simgym.trainers.imitation.trainer:DiffusionTrainer",
    "ppo": "simgym.trainers.ppo.trainer:PPO",
    "router": "simgym.trainers.router.trainer:RouterTrainer",
    "sb3": "simgym.trainers.sb3.trainer:SB3",
    "world_model": "simgym.trainers.world_model.trainer:WorldModelTrainer",
}
MODELS = {
    "act": "simgym.policies.chunking.act:ActPolicy",
    "diffusion_policy": "simgym.policies.chunking.diffusion:DiffusionPolicy",
    "history": "simgym.policies.history:HistoryPolicy",
    "mlp": "simgym.policies.mlp:MlpPolicy",
    "moe": "simgym.policies.moe:MoePolicy",
    "planner": "simgym.policies.planner.model:PlannerPolicy",
    "sb3": "simgym.policies.sb3.model:Sb3Policy",
    "thinkact": "simgym.policies.thinkact.model:ThinkActPolicy",
    "visuomotor": "simgym.policies.visuomotor:VisuomotorPolicy",
}
CONTROLLERS = {
    "act": "simgym.policies.chunking.control:ActController",
    "diffusion_policy": "simgym.policies.chunking.control:DiffusionController",
    "planner": "simgym.policies.planner.control:Controller",
    "thinkact": "simgym.policies.thinkact.control:Controller",
}
"""What drives the stages of an exported file. A file cannot name any other code."""
DISTURBANCES: dict[str, str | type] = {
    # They act in this order, which follows a signal from its source to where it is used.
    "reference_dropout": "simgym.envs.humanoid.disturbances:ReferenceDropout",
    "sensor_delay": "simgym.envs.humanoid.disturbances:SensorDelay",
    "imu_noise": "simgym.envs.humanoid.disturbances:ImuNoise",
    "reference_noise": "simgym.envs.humanoid.disturbances:ReferenceNoise",
    "distractors": "simgym.envs.arm.disturbances:Distractors",
    "surface_colour": "simgym.envs.arm.disturbances:SurfaceColour",
    "belt_speed": "simgym.envs.arm.disturbances:BeltSpeed",
    "instruction_switch": "simgym.envs.arm.disturbances:InstructionSwitch",
    "object_moved": "simgym.envs.arm.disturbances:ObjectMoved",
    "object_removed": "simgym.envs.arm.disturbances:ObjectRemoved",
    "wet_road": "simgym.envs.driving.disturbances:WetRoad",
    "fog": "simgym.envs.driving.disturbances:Fog",
    "cut_in": "simgym.envs.driving.disturbances:CutIn",
    "hard_brake": "simgym.envs.driving.disturbances:HardBrake",
    "jaywalker": "simgym.envs.driving.disturbances:Jaywalker",
    "steering_bias": "simgym.envs.driving.disturbances:SteeringBias",
    "camera_shift": "simgym.disturbances.vision:CameraShift",
    "lighting": "simgym.disturbances.vision:LightingChange",
    "occlusion": "simgym.disturbances.vision:Occlusion",
    "image_noise": "simgym.disturbances.vision:ImageNoise",
    "observation_noise": "simgym.disturbances.signals:ObservationNoise",
    "observation_dropout": "simgym.disturbances.signals:ObservationDropout",
    "observation_delay": "simgym.disturbances.delays:ObservationDelay",
    "action_dropout": "simgym.disturbances.signals:ActionDropout",
    "action_delay": "simgym.disturbances.delays:ActionDelay",
    "action_noise": "simgym.disturbances.signals:ActionNoise",
    "push": "simgym.disturbances.mechanics:Push",
    "mass": "simgym.disturbances.mechanics:Mass",
    "friction": "simgym.disturbances.mechanics:Friction",
    "motor_strength": "simgym.disturbances.mechanics:MotorStrength",
    "motor_limits": "simgym.envs.humanoid.disturbances:MotorLimits",
    "joint_offset": "simgym.disturbances.mechanics:JointOffset",
}
_RESERVED = {
    *("reference_dropout", "reference_noise"),
    *("observation_noise", "observation_dropout", "observation_delay"),
    *("action_dropout", "action_delay", "action_noise"),
    *("push", "mass", "friction", "motor_strength", "joint_offset"),
}
"""The names that a user's disturbance may not take. It may replace any other built-in one."""
BENCHMARKS = {
    "core-startup": "simgym.benchmarks.commands:startup",
    "core-ranks": "simgym.benchmarks.commands:two_ranks",
    "core-gpu": "simgym.benchmarks.commands:gpu",
    "core-serving": "simgym.benchmarks.commands:serving",
    "core-scoring": "simgym.benchmarks.commands:scoring",
    "core-dataset": "simgym.benchmarks.datasets:dataset",
    "core-cameras": "simgym.benchmarks.cameras:cameras",
    "stress-steps": "simgym.benchmarks.stress:endurance",
    "stress-envs": "simgym.benchmarks.stress:many_envs",
}
"""Those that belong to no task."""
LEROBOT_ENV = "simgym/LeRobot-v0"
"""Any task as LeRobot reads it. Its workers import only `simgym`, and must find it then."""
METAWORLD_ENV = "simgym/MetaWorld-v0"
HUMANOID_MAPPER = "simgym.envs.humanoid.model.inference.writing:write_map"
ARM_MAPPER = "simgym.envs.arm.own.arm.writing:write_map"
IS_ARM = "simgym.envs.arm.own.arm.writing:is_arm"
ROBOT_NODE = "simgym.envs.humanoid.onboard.node.program:main"
SIMULATED_ROBOT = "simgym.envs.humanoid.rehearsal.serving:serve"
LOG_PLOTTER = "simgym.envs.humanoid.rehearsal.plots:plot_log"
RETARGETER = "simgym.envs.humanoid.retargeting:retarget_files"


def resolve(reference: str) -> Any:
    """Import the object that "module:attribute" names."""
    module_name, _, attribute = reference.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), attribute)):
        raise UserError(f"Cannot read {reference!r}: expected module:attribute.")
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise UserError(f"Cannot import {reference!r}: {error}.") from None
    if not hasattr(module, attribute):
        public = (name for name in vars(module) if not name.startswith("_"))
        raise unknown(f"attribute of {module_name}:", attribute, public)
    return getattr(module, attribute)


def lookup(kind: str, name: str, known: Mapping[str, str]) -> Any:
    """Return the trainer or model class behind a built-in name or a "module:attribute" string."""
    if name not in known and ":" not in name:
        raise unknown(kind, name, known)
    found = resolve(known.get(name, name))
    if not hasattr(found, "Settings"):
        raise UserError(f"{name} is not a simgym {kind}: it has no `Settings` class.")
    return found


def experiments() -> dict[str, Path]:
    """Return the built-in experiment files, which lie beside their tasks or their trainers."""
    found = (package_path(top).glob("*/experiments/*.yaml") for top in ("envs", "trainers"))
    return {path.stem: path for paths in found for path in sorted(paths)}


def shipped_policies() -> dict[str, Path]:
    """Return the folders of the trained policies that come with simgym."""
    files = sorted(package_path("assets", "policies").glob("*/policy.json"))
    return {path.parent.name: path.parent for path in files}


def register_env(env_id: str, task: str) -> None:
    """Register the `BatchedEnv` subclass "module:Class" for `gym.make` and `gym.make_vec`."""
    # A script that a `spawn` worker imports is run twice there.
    if env_id not in gym.registry or gym.registry[env_id].kwargs != {"task": task}:
        gym.register(env_id, **task_entry_points(task))


def task_entry_points(task: str) -> dict[str, Any]:
    """Return the arguments of `gym.register` for the task "module:Class"."""
    return {
        "entry_point": "simgym.adapters.single:SingleEnv",
        "vector_entry_point": "simgym.batched.env:make_batched",
        "kwargs": {"task": task},
    }


def register_disturbance(name: str, disturbance: str | type) -> None:
    """Name a `simgym.Disturbance` subclass, given as the class or as "module:Class"."""
    if not name.isidentifier() or name == "latency":
        raise UserError(f"{name!r} cannot name a disturbance. Use a word such as `side_wind`.")
    if name in _RESERVED:
        raise UserError(f"{name!r} is a built-in disturbance. Choose another name.")
    DISTURBANCES[name] = disturbance


def former_settings(env_id: str | None) -> dict[str, Any]:
    """Return what a stored policy was trained with, if it is older than these settings of its task.
    It still fits an env that has other values of them."""
    return dict(_FORMER_SETTINGS.get((env_id or "").rpartition(":")[2], {}))


def register_builtin_envs() -> None:
    """Register simgym's tasks with Gymnasium, without importing any."""
    for env_id, task in ENVS.items():
        register_env(env_id, task)
    gym.register(METAWORLD_ENV, "simgym.adapters.metaworld:MetaWorld", disable_env_checker=True)
    # LeRobot reads the instruction off the outermost env, and wrappers forward no attributes.
    view = "simgym.lerobot.view:LeRobotView"
    gym.register(LEROBOT_ENV, view, order_enforce=False, disable_env_checker=True)
