"""Small planners, and what they are shown."""

from functools import cache

import torch

from simgym.policies.planner.model import PlannerPolicy
from simgym.policies.planner.settings import PlannerSettings
from simgym.policies.runner import Runner
from tests.envs.driving.helpers import make

SMALL = {"channels": 4, "hidden": 24, "width": 16, "layers": 2}
TINY = [
    *(f"policy.{key}={value}" for key, value in SMALL.items()),
    *("env.image_size=[24, 12]", "env.scenes=following", "trainer.num_envs=8"),
    *("trainer.rollout_steps=4", "trainer.batch_size=32", "trainer.writer_batch_size=8"),
    *("trainer.eval_episodes=1", "trainer.video=false"),
]


@cache
def seeing(count=6, image_size=(24, 12)):
    """An env with cameras, and its first observation. Neither may be changed."""
    env = make(count=count, obs="camera", action="trajectory", image_size=image_size)
    return env, env.reset(seed=0)[0]


def untrained(env, seed=0, **settings):
    """Its weights are large and random, so that every token depends on those before it."""
    torch.manual_seed(seed)
    spaces = env.single_observation_space, env.single_action_space
    model = PlannerPolicy(*spaces, env.label_spec, PlannerSettings.parse(SMALL | settings))
    for weights in model.writer.parameters():
        weights.data += 0.3 * torch.randn_like(weights) * weights.requires_grad
    return Runner(model.eval(), model.observation_space, spaces[1], env.control_dt)
