"""`--env.type=simgym`. Only LeRobot imports this module."""

from dataclasses import dataclass, field
from typing import Any

from simgym.adapters.making import make_envs
from simgym.lerobot.view import full_id
from simgym.registry import LEROBOT_ENV
from simgym.utils.envs import control_dt

try:
    from lerobot.envs.configs import EnvConfig
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(f"{error}. Run `pip install 'simgym[lerobot]'`.") from None


@EnvConfig.register_subclass("simgym")
@dataclass
class SimgymEnvConfig(EnvConfig):  # type: ignore[misc]
    """The options `--env.task` and `--env.settings` of LeRobot's programs."""

    task: str | None = "ArmPick-v0"
    """The id of a simgym task."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The env's own, such as {"difficulty": "hard"}."""

    def __post_init__(self) -> None:
        self.disable_env_checker = True  # its wrapper would hide the instruction
        env = make_envs(full_id(self.task or ""), 1, self.settings)
        self.fps = round(1 / control_dt(env))
        env.close()

    @property
    def gym_id(self) -> str:
        return LEROBOT_ENV

    @property
    def gym_kwargs(self) -> dict[str, Any]:
        return {"task": self.task, "settings": self.settings, "render_mode": "rgb_array"}
