"""A frozen pretrained encoder under ACT and Diffusion Policy. A tiny random one stands for it."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from simgym import UserError, load_policy
from simgym.policies.backbones import VisionBackbone
from tests.demonstrations import write_v2
from tests.trainers.test_dataset_alone import observation, train

pytestmark = pytest.mark.slow
BRIEF = "policy.backbone=encoder", "policy.image_size=16"


def write_encoder(seed):
    from transformers import ResNetConfig, ResNetModel

    torch.manual_seed(seed)
    config = ResNetConfig(embedding_size=4, hidden_sizes=[6], depths=[1], layer_type="basic")
    ResNetModel(config).save_pretrained("encoder")
    pixels = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    Path("encoder/preprocessor_config.json").write_text(json.dumps(pixels))


def test_features_are_cached_and_only_an_export_holds_the_backbone(cli):
    write_v2("data")
    write_encoder(0)
    code, printed = cli(*train("diffusion-policy", *BRIEF), "--out", "run")
    assert (code, "when they are encoded" in printed) == (0, True), printed
    code, printed = cli(*train("act", *BRIEF), "--out", "again")
    assert (code, "when they are encoded" in printed) == (0, False), printed
    stored = load_file(next(Path("run/checkpoints").glob("step-*/policy.safetensors")))
    assert not [name for name in stored if "backbone" in name]
    assert cli("export", "run", "--out", "policy.onnx")[0] == 0
    action = load_policy("run").act(observation(0))

    write_encoder(1)
    np.testing.assert_allclose(load_policy("policy.onnx").act(observation(0)), action, atol=0.01)
    with pytest.raises(UserError, match="other weights than the policy was trained on"):
        load_policy("run")
    code, printed = cli(*train("act", *BRIEF), "--out", "other")
    assert (code, "when they are encoded" in printed) == (0, True), printed


def test_training_leaves_its_statistics_alone_and_a_broken_folder_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_encoder(0)
    backbone, images = VisionBackbone("encoder", {}), 255 * torch.rand(3, 16, 16, 3)
    torch.testing.assert_close(backbone(images)[:1], backbone.train()(images[:1]))
    Path("encoder/model.safetensors").unlink()
    with pytest.raises(UserError, match="cannot load encoder"):
        VisionBackbone("encoder", {})
