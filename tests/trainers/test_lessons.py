"""Teaching the think/act policy free language. A tiny random encoder is the backbone."""

from pathlib import Path

import pytest
import torch

from simgym import load_policy
from simgym.policies.backbones import TextBackbone
from simgym.policies.orders.pieces import spans
from tests.thinkers import TINY, seeing, untrained

pytestmark = pytest.mark.slow
TRAIN = ("train", "arm", *TINY, "trainer.more_envs=[]", "trainer.max_steps=1")


@pytest.fixture(autouse=True)
def _few_exercises(monkeypatch):
    monkeypatch.setattr("simgym.policies.thinkact.free_hooks._EXERCISES", 4)


def write_encoder():
    from transformers import BertConfig, BertModel, BertTokenizer

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "red", "cu", "##be"]
    BertTokenizer({word: index for index, word in enumerate(words)}).save_pretrained("encoder")
    sizes = {"hidden_size": 8, "num_attention_heads": 1, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=8, num_hidden_layers=2, **sizes)).save_pretrained("encoder")


def changed_parts(before, after):
    before, after = (load_policy(run).policy.state_dict() for run in (before, after))
    names = (name for name in after if name not in before or not before[name].equal(after[name]))
    return {".".join(name.split(".")[: 1 + name.startswith("orders")]) for name in names}


def test_each_lesson_changes_only_its_own_part_and_a_backbone_joins_a_trained_reader(cli):
    def train(out, lessons, *more):
        none = "trainer.lessons={motion: false, reading: 0, reasoning: 0, writing: 0}"
        given = [f"trainer.lessons.{lesson}" for lesson in lessons]
        code, printed = cli(*TRAIN, "env.episode_seconds=0.3", none, *given, *more, "--out", out)
        assert code == 0, printed

    train("first", ["motion=true"])
    train("second", ["reasoning=1", "writing=1"], "trainer.init_from=first")
    assert changed_parts("first", "second") == {"orders.reasoner", "orders.writer"}
    write_encoder()
    train(
        "third",
        ["reading=2", "languages=[zh]"],
        "trainer.init_from=first",
        "policy.backbone=encoder",
    )
    assert changed_parts("first", "third") == {"orders.reader"}
    code, printed = cli("export", "third", "--out", "third.onnx")
    assert (code, "cannot be exported" in printed, Path("third.onnx").exists()) == (2, True, False)


def test_a_word_has_the_mean_of_its_tokens_features_whatever_else_is_in_the_batch():
    write_encoder()
    backbone, texts = TextBackbone("encoder", {}, 1), ["red cube", "red cube red red"]
    both, alone = (backbone(some, [*map(spans, some)]) for some in (texts, texts[:1]))
    torch.testing.assert_close(both[:1, :2], alone)
    assert not both[0, 2:].any()
    halves = backbone(texts[:1], [[(4, 6), (6, 8)]])
    torch.testing.assert_close(halves.mean(1), alone[:, 1])


def test_the_baseline_with_no_reasoning_has_as_many_weights():
    env, obs = seeing(image_size=32)
    latent, direct = (untrained(env, language="free", think=think) for think in (True, False))
    mine, theirs = (
        sum(map(torch.numel, p.policy.orders.reasoner.parameters())) for p in (latent, direct)
    )
    assert mine <= theirs < 1.05 * mine
    direct.policy.reset(first := obs["proprio"][:, 0] < 9)
    direct.policy.thinker._parse = lambda _: [2, 38]
    assert direct.policy.decide_for(first, obs, 0.0 * first).shape == (3, 16, 5)
