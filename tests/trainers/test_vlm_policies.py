"""Think/act and the planner on a vision-language model. Tiny random ones stand in."""

from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch

from simgym import load_policy
from simgym.policies.orders.notation import UNCLEAR, Conclusion, Notation, names_of
from simgym.policies.thinkact.vlm import lessons
from simgym.policies.thinkact.vlm.prose import Prose, final_facts
from simgym.policies.thinkact.vlm.reasoner import PAD
from tests import planners, thinkers
from tests.backbones import FAMILIES, as_overrides, tiny_backbone
from tests.envs.arm.helpers import SORT

pytestmark = pytest.mark.slow
each_family = pytest.mark.parametrize("family", FAMILIES)


def weights_of(run):
    return load_policy(run).policy.state_dict()


@each_family
def test_the_planner_trains_its_adapters_and_stores_no_other_weight_of_the_backbone(cli, family):
    given = *planners.TINY, *as_overrides(tiny_backbone(family)), "policy.precision=auto"
    short = "trainer.more_envs=[]", "trainer.max_steps=1", "trainer.writer_share=1"
    code, printed = cli("train", "drive-vlm", *given, *short, "--out", "run")
    assert code == 0, printed
    own = {k: v for k, v in weights_of("run").items() if k.startswith("writer.backbone")}
    assert len(own) == 2 * 7 * 2
    assert all(one.any() for one in own.values())
    code, printed = cli("export", "run", "--out", "run.onnx")
    assert (code, "cannot be exported" in printed, Path("run.onnx").exists()) == (2, True, False)


@each_family
def test_the_planners_backbone_sees_the_image_and_speculation_gives_its_greedy_answer(family):
    env, obs = planners.seeing()
    model = planners.untrained(env, vision=False, **tiny_backbone(family)).policy
    greedy = model.write(obs, model.decoding(decoder="scaffold_autoregressive"))
    np.testing.assert_array_equal(model.write(obs, model.decoding()).tokens, greedy.tokens)
    inverted = model.write(obs | {"image": 255 - obs["image"]}, model.decoding())
    assert (inverted.tokens != greedy.tokens).any()
    sampled = model.write(obs, model.decoding(rollouts=3))
    words = slice(model.layout.blocks[-1].start)
    np.testing.assert_array_equal(sampled.tokens[:, words], greedy.tokens[:, words])
    assert sampled.samples.std(1).any()


def test_the_arm_keeps_its_motion_and_learns_only_to_reason(cli):
    def train(experiment, out, *more):
        short = "trainer.more_envs=[]", "trainer.max_steps=1", "env.episode_seconds=0.3"
        code, printed = cli("train", experiment, *thinkers.TINY, *short, *more, "--out", out)
        assert code == 0, printed

    train("arm", "first", "trainer.lessons={motion: false, reading: 0, reasoning: 0, writing: 0}")
    given = as_overrides(tiny_backbone("smolvlm") | {"precision": "auto"})
    train("arm-vlm", "second", *given, "trainer.init_from=first", "trainer.backbone_scenes=2")
    before, after = weights_of("first"), weights_of("second")
    shared = before.keys() & after.keys()
    assert {name.split(".")[0] for name in shared} == {"normaliser", "act", "think"}
    assert all(before[name].equal(after[name]) for name in shared)
    assert all(one.any() for name, one in after.items() if ".adapters." in name)


def test_the_text_of_any_order_gives_back_its_conclusion():
    env, _ = thinkers.seeing(SORT, 12, image_size=16, difficulty="reasoning")
    prose, labels, replies = Prose(Notation(env.label_spec["steps"])), env.labels(), set()
    for row in range(12):
        scene, _, orders = env.exercises().about(labels, row, 25, Random(row))
        for _, steps, facts in orders:
            text = prose.write(names_of(scene, env.label_spec["traits"]), steps, facts)
            found = prose.conclude(text, len(scene))
            wanted = Conclusion.of(final_facts(facts) * 1.0) if steps else None
            assert found.reply == (wanted.reply if wanted else UNCLEAR), text
            assert found.reply or (found.goals == wanted.goals).all(), text
            replies.add(found.reply)
    assert replies == {0, 1, 2, 3}


def thinking(family, count=3, **settings):
    env, obs = thinkers.seeing(count=count, image_size=32)
    runner = thinkers.untrained(env, language="vlm", **tiny_backbone(family), **settings)
    return env, obs, runner.policy


@each_family
def test_padding_changes_no_answer_and_the_order_reaches_them_only_through_the_latents(family):
    env, obs, model = thinking(family)
    reasoner, traits = model.orders, env.label_spec["traits"]
    batch = lessons.exercise(reasoner, env.exercises(), obs | env.labels(), traits, Random(0))
    batch["scene"][0, 2:] = 0

    def answers(rows, objects, orders):
        shown = batch["image"][rows], *(batch[k][rows, :objects] for k in ("tiles", "scene"))
        return reasoner.ponder(*reasoner.look(*shown, summarised=True), orders).facts[0, :2]

    first, second = (
        torch.nn.functional.pad(batch["orders"][:, n], (2, 0), value=PAD) for n in (0, 1)
    )
    together = answers(slice(None), None, first)
    alone = answers(slice(1), 2, first[:1, first[0] != PAD])
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=1e-4)
    other = first.where(first == PAD, second.clamp(min=0))
    assert not torch.allclose(together, answers(slice(None), None, other))
    reasoner.settings = reasoner.settings.model_copy(update={"zero_latents": True})
    torch.testing.assert_close(*(answers(slice(None), None, one) for one in (first, other)))


@each_family
def test_the_verbalisers_drafts_leave_the_text_as_it_is(family, monkeypatch):
    monkeypatch.setattr("simgym.policies.thinkact.vlm.thinker.MAX_TOKENS", 12)
    texts = []
    for enabled in (False, True):
        drafting = {"speculative_decoding": {"enabled": enabled}}
        _, obs, model = thinking(family, 1, latent_reasoning=False, **drafting)
        model.think.read_off.bias.data += 9  # every token shows an object
        model.decide(obs, np.zeros(1))
        assert model.counts()["reasoning_steps"] > 1
        assert bool(model.counts()["drafted_tokens"]) == enabled
        texts.append(model.verbalise())
    assert texts[0] == texts[1]
