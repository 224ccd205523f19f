"""Think/act and the planner on a vision-language model. Tiny random ones stand in."""

from collections import Counter, defaultdict
from pathlib import Path
from random import Random

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from simgym import load_policy
from simgym.envs.driving.benchmarks import backbone as drive_backbone
from simgym.envs.driving.benchmarks import policy as drive_benchmarks
from simgym.policies.orders.notation import START, Notation, kinds_of
from simgym.policies.thinkact.vlm import lessons
from simgym.policies.thinkact.vlm.phrases import Phrases
from simgym.policies.thinkact.vlm.prose import Prose
from tests import planners, thinkers
from tests.backbones import FAMILIES, as_overrides, tiny_backbone
from tests.envs.arm.helpers import SORT

pytestmark = pytest.mark.slow
each_family = pytest.mark.parametrize("family", FAMILIES)


def weights_of(run):
    return load_policy(run).policy.state_dict()


@each_family
def test_the_planner_trains_its_adapters_and_stores_no_other_weight_of_the_backbone(cli, family):
    short = *planners.TINY, "trainer.more_envs=[]", "trainer.max_steps=1", "trainer.writer_share=1"
    given = *as_overrides(tiny_backbone(family)), "policy.precision=auto", "trainer.init_from=first"
    for experiment, out, more in (("drive-quick", "first", ()), ("drive-vlm", "run", given)):
        code, printed = cli("train", experiment, *short, *more, "--out", out)
        assert code == 0, printed
    before, after = weights_of("first"), weights_of("run")
    assert all(one.equal(after[name]) for name, one in before.items() if "encoder." in name)
    own = {k: v for k, v in after.items() if k.startswith("writer.backbone")}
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


def test_the_planners_benchmark_finds_the_same_answers_in_fewer_passes(monkeypatch):
    env, obs = planners.seeing()
    runner = planners.untrained(env, **tiny_backbone("smolvlm") | {"precision": "auto"})
    count = len(obs["ego"])
    moments = drive_benchmarks.Moments(obs, np.zeros((count, 5, 2)), np.ones(count))
    monkeypatch.setattr(drive_benchmarks, "_scenes", lambda: moments)
    monkeypatch.setattr(drive_backbone, "load_policy", lambda *_, **__: runner)
    monkeypatch.setattr(drive_backbone, "time_plans", lambda *_: defaultdict(lambda: 1.0))
    found = drive_backbone.backbone(1)
    assert found["different_answers"] == 0
    assert found["scaffold_speculative_passes"] < found["scaffold_autoregressive_passes"]


def test_the_arm_keeps_its_motion_and_reasoner_and_learns_to_see_and_read(cli):
    def train(experiment, out, *more):
        short = "trainer.more_envs=[]", "trainer.max_steps=1", "env.episode_seconds=0.3"
        code, printed = cli("train", experiment, *thinkers.TINY, *short, *more, "--out", out)
        assert code == 0, printed

    train("arm", "first", "trainer.lessons={motion: false, reading: 0, reasoning: 0, writing: 0}")
    given = as_overrides(tiny_backbone("smolvlm") | {"precision": "auto"})
    train("arm-vlm", "second", *given, "trainer.init_from=first", "trainer.backbone_scenes=2")
    before, after = weights_of("first"), weights_of("second")
    shared = before.keys() & after.keys()
    assert {name.split(".")[0] for name in shared} == {"normaliser", "act", "think", "orders"}
    assert all(before[name].equal(after[name]) for name in shared)
    assert all(one.any() for name, one in after.items() if ".adapters." in name)


@pytest.mark.parametrize("seed", range(3))
def test_an_orders_text_and_its_phrases_give_back_its_steps_and_the_legend_its_objects(seed):
    env, _ = thinkers.seeing(SORT, 8, image_size=16, difficulty="reasoning")
    spec, random, exercises = env.label_spec, Random(seed), env.exercises()
    notation = Notation(spec["steps"])
    prose, phrases = Prose(notation, spec["traits"]), Phrases(notation, spec["steps"]["phrase"])
    for row in range(200):
        scene, _ = exercises.objects_in(env.labels(), row % 8, random)
        steps = [notation.ids[word] for word in exercises.reading("en", random)[1]]
        blind = scene.copy()
        blind[:, 4:-3] = 0.3
        seen, said = prose.read(f"{prose.legend(scene)} {prose.steps(steps)}", blind)
        np.testing.assert_array_equal(seen, scene)
        assert said == phrases.read(phrases.of(steps, 20)) == steps


def test_what_is_garbled_or_too_long_for_the_latents_has_no_steps():
    spec = thinkers.seeing(image_size=16)[0].label_spec
    notation, scene = Notation(spec["steps"]), np.zeros((1, 20))
    prose, phrases = Prose(notation, spec["traits"]), Phrases(notation, spec["steps"]["phrase"])
    for text in ("", "a: red cube", "a: red cube. red, left, white.", ". red white.", ". unclear."):
        assert prose.read(text, scene)[1] == []
    steps = [notation.ids[word] for word in ("ball", "left of", "cube", "nearest", "white")]
    assert phrases.read(phrases.of(steps, 2)[:1]) == steps[2:]
    assert not phrases.of(steps, 1).any()


def thinking(family, count=3, **settings):
    env, obs = thinkers.seeing(count=count, image_size=32)
    runner = thinkers.untrained(env, language="vlm", **tiny_backbone(family), **settings)
    return env, obs, runner.policy


@each_family
def test_a_padded_batch_learns_the_answers_that_each_order_gets_alone(family):
    """So training's shared legend and packed tokens are what the stages compute."""
    env, obs, model = thinking(family, 2)
    networks, exercises, random, texts = model.orders, env.exercises(), Random(0), []
    reading = exercises.reading
    exercises.reading = lambda *given: texts.append(reading(*given)) or texts[-1]
    views = lessons.views(exercises, obs | env.labels(), random)
    views["scene"][0, 2:] = 0
    batch = lessons.with_orders(networks, exercises, views, random)
    _, logs = lessons.order_losses(networks, batch, summarised=True)

    errors = Counter()
    for number, (text, _) in enumerate(texts):
        row, own = divmod(number, lessons.ORDERS)
        there = batch["scene"][row, :, 0] > 0
        given = batch["image"][row], batch["close_ups"][row, there], batch["scene"][row, there]
        order = np.frombuffer(text.encode(), np.uint8).copy()
        inputs = [np.asarray(one)[None] for one in (*given, order)]
        *prompt, _, (odds,) = model.run_stage("ponder", *inputs)
        chosen = np.take_along_axis(odds, batch["phrases"][row, own, ..., None].numpy(), 2)
        errors["phrases"] -= np.log(chosen).sum()
        legend, steps = (one[one > 0] for one in (batch["legend"][row], batch["steps"][row, own]))
        tokens = np.concatenate([[START], legend, steps])
        length = np.array([prompt[0].shape[3]])
        logits = torch.tensor(model.run_stage("write", tokens[None, :-1], *prompt, length)[0][0])
        each = F.cross_entropy(logits, torch.tensor(tokens[1:]), reduction="none")
        errors.update(
            legend=float(each[: len(legend)].sum()), text=float(each[len(legend) :].sum())
        )
    for name, total in errors.items():
        assert logs[f"loss/{name}"].item() == pytest.approx(total / len(texts), rel=1e-4)


@each_family
def test_the_latents_drafts_leave_the_text_as_it_is(family, monkeypatch):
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


def test_a_recoloured_close_up_shows_the_colour_of_its_label():
    env, obs = thinkers.seeing(count=12)
    exercises, (colours, _) = env.exercises(), kinds_of(env.label_spec["traits"])
    views = lessons.views(exercises, obs | env.labels(), Random(0))
    palette = torch.tensor(exercises.palette)
    torch.manual_seed(0)
    varied = lessons.recoloured(views, colours, palette)
    there = views["scene"][..., 0] > 0
    before, after = (one["scene"][there][:, colours].argmax(1) for one in (views, varied))
    middles = varied["close_ups"][there][:, :-2].view(-1, 12, 12, 3)[:, 4:8, 4:8].mean((1, 2))
    hues, known = (F.normalize(one - one.mean(1, True), dim=1) for one in (middles, palette))
    assert ((hues @ known.T).argmax(1) == after).float().mean() > 0.9
    assert 0.3 < (before != after).float().mean() < 0.8


def test_a_scene_whose_objects_all_lie_in_bins_is_seen_as_it_is():
    networks = thinking("smolvlm")[2].orders
    scene = torch.zeros(1, 2, networks.kinds[1].stop + 3)
    scene[..., [0, -1]] = 1
    assert networks.sight.scene(networks.backbone, torch.zeros(1, 2, 434), scene).equal(scene)
