"""Stable-Baselines3's PPO, SAC and TD3, with simgym's run folders, logs and evaluation."""

import inspect
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import torch
from pydantic import BeforeValidator, PositiveInt
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize

from simgym.adapters.making import takes_snapshots
from simgym.adapters.sb3 import SB3View
from simgym.devices import torch_threads
from simgym.errors import NonFiniteError, UserError, require_finite, unknown
from simgym.output.tensorboard import EpisodeLog
from simgym.policies.sb3.model import Algorithm, Sb3Policy, single_precision
from simgym.training import Trainer, TrainerSettings, Training
from simgym.utils.arrays import Array, Info
from simgym.utils.envs import AnyVectorEnv

from .state import get_learner_state, set_learner_state

_OFF_POLICY_STEPS = 200
"""Env steps between the logs of SAC and TD3, which update at every step."""
_INHERITED_COUNT = 100_000
"""How many observations the statistics of another policy count for."""
_EPISODE_FIELDS = ("_last_obs", "_last_original_obs", "_last_episode_starts")
_OPTIONS = {
    *("learning_rate", "batch_size", "gamma", "ent_coef"),
    *("n_steps", "n_epochs", "gae_lambda", "clip_range", "clip_range_vf", "normalize_advantage"),
    *("vf_coef", "max_grad_norm", "target_kl"),
    *("buffer_size", "learning_starts", "tau", "train_freq", "gradient_steps", "target_entropy"),
    *("target_update_interval", "policy_delay", "target_policy_noise", "target_noise_clip"),
}
"""The algorithms' arguments that leave the networks and the buffer's layout as they are."""


class SB3Settings(TrainerSettings):
    """The settings of the trainer `sb3`."""

    num_envs: PositiveInt = 1
    """How many envs are stepped together. SB3's defaults are meant for one."""
    algorithm: Annotated[Algorithm, BeforeValidator(lambda name: str(name).lower())] = "ppo"
    """The algorithm, which is `ppo`, `sac` or `td3`."""
    options: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    """The algorithm's numeric arguments under SB3's names, such as `{gamma: 0.98, n_steps: 64}`.
    Those not given keep SB3's defaults, and an unknown one gets the list."""
    normalise: bool = True
    """Whether observations, and PPO's rewards, are standardised by `VecNormalize`."""

    def adapt_policy(self, name: str, settings: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        if name not in ("mlp", "sb3"):
            raise UserError(f"The sb3 trainer trains the sb3 policy, not {name}.")
        return "sb3", settings | {"algorithm": self.algorithm}


def _narrowed(space: gym.Space[Any]) -> gym.Space[Any]:
    """The space of `single_precision` observations, which is the type of SB3's buffers."""
    if isinstance(space, gym.spaces.Dict):
        return gym.spaces.Dict([(key, _narrowed(part)) for key, part in space.items()])
    if isinstance(space, gym.spaces.Box) and space.dtype == np.float64:
        with np.errstate(over="ignore"):  # the largest float64 stands for no bound
            return gym.spaces.Box(space.low.astype(np.float32), space.high.astype(np.float32))
    return space


class _Watched(SB3View):
    """Logs episodes, refuses NaN, and shows SB3 only the parts that the policy reads."""

    def __init__(self, batch: AnyVectorEnv, model: Sb3Policy) -> None:
        super().__init__(batch)
        self.observation_space, self._keys = _narrowed(model.observation_space), list(model.parts)
        self.log = EpisodeLog(batch.num_envs)

    def _shown(self, observation: Any) -> Any:
        parts = {key: observation[key] if key else observation for key in self._keys}
        for key, part in parts.items():
            require_finite(part, "observation")
            parts[key] = single_precision(part)
        return parts.get("", parts)

    def _step(self, actions: Array) -> tuple[Any, Array, Array, Array, Info]:
        require_finite(actions, "policy's action")
        with torch_threads(1):
            result = _, reward, terminated, truncated, info = self.batch.step(actions)
        require_finite(reward, "reward")
        self.log.add(reward, terminated, terminated | truncated, info, np.ones(len(reward), bool))
        return result


class SB3(Trainer):
    """Stable-Baselines3's PPO, SAC or TD3, for any Gymnasium env."""

    Settings = SB3Settings
    autoreset = False

    def __init__(
        self, settings: SB3Settings, env: AnyVectorEnv, model: Sb3Policy, seed: int
    ) -> None:
        self.settings, self.model = settings, model
        self.view = _Watched(env, model)
        options = _checked_options(model.algorithm, settings.options)
        self.normaliser = VecNormalize(
            self.view,
            norm_obs=settings.normalise and bool(model.normalised),
            norm_reward=settings.normalise and settings.algorithm == "ppo",
            gamma=options.get("gamma", 0.99),
            norm_obs_keys=model.normalised if "" not in model.parts else None,
        )
        if settings.algorithm == "td3":
            zeros = np.zeros(gym.spaces.flatdim(model.action_space))
            noise = model.settings.initial_noise or 0.1
            options["action_noise"] = NormalActionNoise(zeros, zeros + noise)
        try:
            self.learner = model.algorithm(
                model.kind,
                self.normaliser,
                policy_kwargs=dict(model.options),
                seed=seed,
                device=model.device,
                **options,
            )
        except (AssertionError, TypeError, ValueError) as error:
            raise UserError(f"trainer.options: SB3 refuses them: {error}") from None
        self.learner.set_logger(Logger(None, []))
        self.learner.policy.load_state_dict(model.network.state_dict())
        model.network = self.learner.policy
        if model.get_buffer("normalising"):  # it comes from `init_from`
            if not self.normaliser.norm_obs:
                raise UserError("trainer.init_from names a policy that needs normalise=true.")
            for key, running in self._statistics().items():
                running.mean, running.var = model.moments(key).cpu().double().numpy()
                running.count = _INHERITED_COUNT

    def run(self, training: Training) -> None:
        learner = self.learner
        while training.running:
            before = learner.num_timesteps
            steps = 1 if self.settings.algorithm == "ppo" else _OFF_POLICY_STEPS
            try:
                learner.learn(
                    min(steps, self.settings.max_steps - before),
                    log_interval=None,
                    reset_num_timesteps=False,
                )
            except ValueError as error:
                if "of distribution" not in str(error):  # torch's check of a mean and a deviation
                    raise
                raise NonFiniteError(
                    f"NaN or infinity in the policy after step {before:,}. The last checkpoint "
                    "is unharmed. Lower the learning rate, or look for huge rewards."
                ) from error
            self._share_statistics()
            logged = learner.logger.name_to_value.items()
            scalars = {tag.replace("train/", "sb3/"): float(value) for tag, value in logged}
            training.advance(learner.num_timesteps - before, scalars | self.view.log.drain())

    def _statistics(self) -> dict[str, Any]:
        running = self.normaliser.obs_rms if self.normaliser.norm_obs else {}
        return running if isinstance(running, dict) else {"": running}

    def _share_statistics(self) -> None:
        self.model.get_buffer("normalising").fill_(self.normaliser.norm_obs)
        for key, running in self._statistics().items():
            self.model.moments(key).copy_(torch.from_numpy(np.stack([running.mean, running.var])))

    def get_state(self) -> dict[str, Any]:
        running = {"observations": self._statistics(), "returns": {"": self.normaliser.ret_rms}}
        state: dict[str, Any] = {
            name: {key: dict(vars(one)) for key, one in parts.items()}
            for name, parts in running.items()
        }
        if takes_snapshots(env := self.view.batch) and self.learner._last_obs is not None:
            state["episodes"] = {
                "env": env.get_state(),  # type: ignore[attr-defined]
                "running": self.view.log.running,
                "returns": self.normaliser.returns,
                "learner": {name: getattr(self.learner, name) for name in _EPISODE_FIELDS},
            }
        return state | {"learner": get_learner_state(self.learner)}

    def set_state(self, state: dict[str, Any]) -> None:
        for key, running in self._statistics().items():
            vars(running).update(state["observations"][key])
        vars(self.normaliser.ret_rms).update(state["returns"][""])
        set_learner_state(self.learner, state["learner"])
        if episodes := state.get("episodes"):
            self.view.batch.set_state(episodes["env"])  # type: ignore[attr-defined]
            self.view.log.running = episodes["running"]
            self.normaliser.returns = episodes["returns"]
            vars(self.learner).update(episodes["learner"])
        else:  # fresh episodes, and not those that the run began with
            self.view.seed(int(np.random.default_rng(self.learner.num_timesteps).integers(2**31)))


def _checked_options(algorithm: type, options: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(algorithm).parameters
    valid = _OPTIONS & parameters.keys()
    if algorithm.__name__ != "PPO":
        valid.discard("n_steps")
    for name, value in options.items():
        if name not in valid:
            raise unknown(f"option of SB3's {algorithm.__name__}", name, valid)
        default = parameters[name].default
        kinds: Any = int if type(default) is int else int | float
        if value != default and not isinstance(value, kinds):
            whole = "whole " if kinds is int else ""
            raise UserError(f"trainer.options.{name}: expected a {whole}number, not {value!r:.80}.")
    return dict(options)
