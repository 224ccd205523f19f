"""Small think/act policies, and what they are shown."""

import numpy as np
import torch

from simgym.policies.runner import Runner
from simgym.policies.thinkact.model import ThinkActPolicy
from simgym.policies.thinkact.settings import ThinkActSettings
from tests.envs.arm.helpers import PICK, make

SMALL = {"width": 24, "layers": 1, "latent_steps": 2, "act_width": 16}
TINY = [
    *(f"policy.{key}={value}" for key, value in SMALL.items()),
    *("env.image_size=32", "trainer.num_envs=4", "trainer.rollout_steps=4"),
    *("trainer.fresh_scenes=1", "trainer.batch_size=10", "trainer.eval_episodes=1"),
    *("trainer.video=false", "trainer.eval_steps=0", "policy.execute=1"),
]
TEXT = {"latent_reasoning": False}


def untrained(env, **settings):
    torch.manual_seed(0)
    spaces = env.single_observation_space, env.single_action_space
    model = ThinkActPolicy(*spaces, env.label_spec, ThinkActSettings.parse(SMALL | settings))
    return Runner(model.eval(), model.observation_space, spaces[1], env.control_dt)


def seeing(task=PICK, count=3, seed=0, **settings):
    """An env with cameras, and its first observation."""
    env = make(task, count, obs="pixels", **settings)
    return env, env.reset(seed=seed)[0]


def play(policy, env, obs, change=lambda obs: obs):
    """The last info of every env's episode, and the details of each decision."""
    policy.reset()
    decisions = []
    while True:
        before = policy.decisions
        obs, _, terminated, truncated, info = env.step(policy.act(change(obs)))
        decisions += [policy.policy.details] * (policy.decisions > before)
        policy.retire(terminated | truncated)
        if np.all(terminated | truncated):
            return info, decisions
