"""What holds of the policy whatever its weights."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from simgym import UserError, load_policy
from simgym.export.runtime import open_model
from simgym.export.writer import to_onnx
from simgym.policies.thinkact.act import VIEW
from simgym.policies.thinkact.pixels import CROP, crops
from simgym.runs.experiment_files import load_experiment
from simgym.utils.arrays import take
from tests.conftest import HUMANOID
from tests.envs.arm.helpers import SORT, follow
from tests.thinkers import TEXT, seeing, untrained

VARIANTS = {
    "latents": {},
    "flow": {"head": "flow"},
    "speculation": TEXT,
    "full": {"mode": "full_reasoning"},
    "no think": {"think": False},
}


def observations(steps=7, **settings):
    env, first = seeing(SORT, image_size=32, **settings)
    return env, [first, *(step[0] for step in follow(env, steps - 1))]


def actions_of(policy, seen):
    return np.array([policy.act(obs) for obs in seen])


@pytest.mark.slow
@pytest.mark.parametrize("variant", VARIANTS)
def test_rows_of_a_batch_equal_solo_runs_also_after_one_is_reset(variant):
    env, seen = observations()
    batch, solo = (untrained(env, execute=4, **VARIANTS[variant]) for _ in range(2))
    before = actions_of(batch, seen[:2])
    batch.reset([False, True, False])
    together = np.concatenate([before, actions_of(batch, seen[2:])])
    for row, start in enumerate((0, 2, 0)):
        solo.reset()
        alone = actions_of(solo, [take(obs, row) for obs in seen[start:]])
        np.testing.assert_allclose(together[start:, row], alone, atol=1e-4)
    assert np.ptp(together, axis=1).max() > 0.01


def test_only_a_temperature_makes_the_flow_head_vary():
    env, seen = observations(1)
    for temperature in (0, 1):
        policy = untrained(env, head="flow", temperature=temperature).policy
        first, second = (policy.decide(seen[0], np.zeros(3)) for _ in range(2))
        assert first.shape == (3, 16, 5)
        assert np.array_equal(first, second) == (temperature == 0)


def test_joint_actions_have_their_own_size():
    env, seen = observations(1, action="joint")
    assert untrained(env).act(seen[0]).shape == (3, 7)


@pytest.mark.slow
@pytest.mark.parametrize("variant", ["full", "no think"])
def test_an_export_equals_torch(variant):
    env, seen = observations()
    policy = untrained(env, head="flow", **VARIANTS[variant])
    if variant == "full":
        policy.policy.think.patches.score.bias.data[0] = -30
    exported = open_model(to_onnx(policy))
    if variant == "full":
        view, obs = np.zeros((3, VIEW), np.float32), seen[0]
        inputs = obs["image"], view, obs["proprio"], obs["instruction"]
        priors = (one.policy._run("read", *inputs)[1] for one in (exported, policy))
        np.testing.assert_allclose(*priors, atol=1e-3)
    np.testing.assert_allclose(actions_of(exported, seen), actions_of(policy, seen), atol=1e-4)


def test_a_crop_is_the_pixels_around_its_point():
    image = torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8)
    found = crops(image, torch.tensor([[[-0.25, 0.5]], [[-1.0, -1.0]]])).view(2, CROP, CROP, 3)
    torch.testing.assert_close(found[0], image[0, 18:30, 6:18] / 64 - 2)
    torch.testing.assert_close(found[1, 6:, 0], image[1, :6, 0] / 64 - 2)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("policy.speculative_decoding.draft_model_size=1B", "presets are tiny, small, medium"),
        ("policy.speculative_decoding.draft_model_size=7", "presets are tiny, small, medium"),
        ("policy.motion_cache.ttl=3", "motion_cache.ttl_seconds"),
        ("policy={think: false, mode: full_reasoning}", "trained with think=true"),
        ("policy={language: grammar, backbone: any}", "needs language=free"),
        ("policy.execute=17", "policy.execute"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(UserError, match=message):
        load_experiment("arm", [override])


def test_an_env_that_does_not_fit_is_refused():
    with pytest.raises(UserError, match="one or two colour images, and got none"):
        untrained(gym.make_vec(HUMANOID))
    with pytest.raises(UserError, match=r"Use env\.obs=pixels"):
        untrained(gym.make_vec(SORT, obs="state"))
    with pytest.raises(UserError, match="language=free needs the arm's built-in"):
        untrained(gym.make_vec(SORT, bins={"box": {"position": [0.3, -0.25]}}), language="free")
    with pytest.raises(UserError, match="image_size of 16 or more"):
        untrained(gym.make_vec(SORT, image_size=8))


def test_a_bad_observation_is_refused():
    policy, (env, obs) = load_policy("arm"), seeing()
    for part, values, message in (
        ("proprio", obs["proprio"] * np.nan, "observation"),
        ("image", obs["image"] / 255, "from 0 to 255"),
    ):
        policy.reset()
        with pytest.raises(UserError, match=message):
            policy.act(obs | {part: values})
    for reader in (policy, untrained(env)):
        reader.reset()
        with pytest.raises(UserError, match="tokens must be"):
            reader.act(
                {k: v for k, v in obs.items() if k != "text"}
                | {"instruction": obs["instruction"] + 999}
            )
