"""Small mixture-of-experts trackers with random weights, and streams of observations for them."""

import gymnasium as gym
import numpy as np
import torch

from simgym.policies.moe import MoePolicy, MoeSettings
from simgym.policies.runner import Runner

SIZES = {"width": 32, "encoder_hidden": 24, "head_size": 8, "expert_hidden": 8, "shared_hidden": 16}
PARTS = {"reference": 16 * 47, "proprio": 9, "error": 5, "privileged": 4}
TINY = [
    "env.motions=walk",
    "env.variations=0",
    "trainer.num_envs=6",
    "trainer.rollout_steps=4",
    "trainer.eval_episodes=1",
    "trainer.video=false",
    "trainer.dagger={batches: 2, batch_segments: 4, teacher_steps: 48}",
    "trainer.ppo={warm_up_steps: 24, minibatches: 2, critic_hidden: 8}",
    "policy={width: 16, encoder_hidden: 16, head_size: 4, expert_hidden: 4, shared_hidden: 8}",
    "policy.experts=8",
]
"""Overrides of the experiment `humanoid`, whose updates then take 24 steps."""


def tracker(**settings):
    torch.manual_seed(0)
    space = gym.spaces.Dict({key: gym.spaces.Box(-9, 9, (size,)) for key, size in PARTS.items()})
    actions, spec = gym.spaces.Box(-1, 1, (7,)), {"reference": {"shape": [16, 47]}}
    model = MoePolicy(space, actions, spec, MoeSettings.parse(SIZES | settings))
    model.head.reset_parameters()
    return Runner(model, model.observation_space, actions, 0.02)


def stream(batch, time, seed=0):
    random = np.random.default_rng(seed)
    return {k: random.standard_normal((batch, time, size), np.float32) for k, size in PARTS.items()}


def play(runner, observations, resets=None):
    """Actions [batch, time, action]. `resets` maps a step to the mask that is reset before it."""
    runner.reset()
    actions = []
    for time in range(observations["reference"].shape[1]):
        if resets and time in resets:
            runner.reset(resets[time])
        actions.append(runner.act({key: part[:, time] for key, part in observations.items()}))
    return np.stack(actions, 1)


def in_one_pass(runner, observations):
    tensors = {key: torch.from_numpy(part) for key, part in observations.items()}
    return runner.policy.run_episodes(tensors).numpy()
