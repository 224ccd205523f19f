"""Saves models of sb3-contrib, and prints how far simgym's actions are from their own."""

import json

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import ARS, QRDQN, TQC, CrossQ, RecurrentPPO

import simgym

MODELS = [
    (RecurrentPPO, "MlpLstmPolicy", "Pendulum-v1", {}),
    (TQC, "MlpPolicy", "Pendulum-v1", {"buffer_size": 10}),
    (CrossQ, "MlpPolicy", "Pendulum-v1", {"buffer_size": 10}),
    (ARS, "LinearPolicy", "Pendulum-v1", {}),
    (QRDQN, "MlpPolicy", "CartPole-v1", {"buffer_size": 10}),
]
gaps = {}
for algorithm, kind, env_id, options in MODELS:
    model = algorithm(kind, env_id, seed=0, **options)
    for weights in model.policy.parameters():
        weights.data += 0.05 * torch.randn_like(weights)
    model.save("model.zip")
    policy, envs = simgym.load_policy("model.zip", env=env_id), gym.make_vec(env_id, 2)
    (obs, _), state, differences = envs.reset(seed=0), None, []
    for step in range(8):
        starts = np.array([step == 0, step in (0, 4)])
        policy.reset(starts)
        actions, state = model.predict(obs, state, starts, deterministic=True)
        differences.append(float(np.abs(policy.act(obs) - actions).max()))
        obs, *_ = envs.step(actions)
    gaps[algorithm.__name__] = max(differences)
print(json.dumps(gaps))
