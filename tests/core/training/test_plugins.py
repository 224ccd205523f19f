"""A user's own model, trainer, disturbance and env, all named on the command line."""

import json
from pathlib import Path
from typing import ClassVar

import torch

import simgym
from simgym.config import Config
from simgym.envloop import EnvLoop
from simgym.policies.stateful import SteppedModel
from simgym.training import Trainer, TrainerSettings
from tests.trainers.test_router import curve


class Gain(SteppedModel):
    Settings = Config

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.gain = torch.nn.Parameter(torch.zeros(()))

    def step(self, obs, state):
        return {"action": self.gain * obs["offset"][:, None]}


class Cloner(Trainer):
    Settings = TrainerSettings

    def __init__(self, settings, env, model, seed):
        self.loop, self.model = EnvLoop(env, seed), model
        self.optimiser = torch.optim.SGD(model.parameters(), 1)

    def run(self, training):
        while training.running:
            wanted = self.loop.env.expert_action()
            actions = self.model.gain * torch.from_numpy(self.loop.observation["offset"])
            loss = (actions - torch.from_numpy(wanted)).square().mean()
            training.apply_gradients(loss, self.optimiser, max_norm=1)
            rewards = self.loop.step(wanted).reward
            training.advance(len(rewards), {"reward": rewards.mean()})

    def get_state(self):
        return self.loop.get_state()

    def set_state(self, state):
        self.loop.set_state(state)


class Brake(simgym.Disturbance):
    class Values(Config):
        share: float = 0.0

    harsh: ClassVar = {"share": 1.0}

    def action(self, actions, ids):
        return actions * (1 - self.values.share)


def test_plug_ins_train_and_score_with_no_registering(cli):
    Path("bare.yaml").write_text("env: {id: tests.toys:Reach}")
    names = [f"policy.name={__name__}:Gain", f"trainer.name={__name__}:Cloner"]
    braked = f"env.disturbances={{{__name__}:Brake: 1}}"
    assert cli("train", "bare.yaml", *names, braked, "trainer.max_steps=4000")[0] == 0
    assert curve("runs/bare", "reward").max() < 0.3
    assert json.loads(Path("runs/bare/eval.json").read_text())["success_rate"] == 1
    assert cli("eval", "runs/bare", braked, "--json", "braked.json")[0] == 0
    assert json.loads(Path("braked.json").read_text())["success_rate"] < 0.2
