"""The interface to a vision-language model, against `transformers`' own way of running each."""

import sys

import numpy as np
import pytest
import torch

from simgym.errors import UserError
from simgym.policies.vlm.backbone import VisionLanguageBackbone
from simgym.policies.vlm.settings import BackboneSettings
from tests.backbones import DEVIATION, FAMILIES, MEAN, tiny_backbone, write_backbone

pytestmark = pytest.mark.slow
each_family = pytest.mark.parametrize("family", FAMILIES)
CAUSAL = (torch.arange(7) > torch.arange(7)[:, None]) * -1e4


def load(settings, known=None, **changes):
    return VisionLanguageBackbone(known or {}, BackboneSettings.parse(settings | changes))


def adapt(backbone, seed=0):
    torch.manual_seed(seed)
    with torch.no_grad():
        for weights in backbone.adapters.parameters():
            weights.copy_(0.1 * torch.randn_like(weights))
    return backbone


def read(backbone, inputs):
    return backbone(inputs, torch.arange(7)[None], (), CAUSAL)[0]


@each_family
def test_the_text_layers_give_the_librarys_states_adapted_merged_and_from_a_cache(family):
    backbone, inputs = adapt(load(tiny_backbone(family))), torch.randn(2, 7, 32)
    text = backbone.network.get_decoder()
    expected = text(inputs_embeds=inputs).last_hidden_state
    assert len(text.layers) == 2
    torch.testing.assert_close(text.norm(read(backbone, inputs)), expected, atol=1e-4, rtol=1e-4)
    with torch.no_grad():
        _, cache = backbone(inputs[:, :4], torch.arange(4)[None], (), CAUSAL[:4, :4])
        states, _ = backbone(inputs[:, 4:], torch.arange(4, 7)[None], cache, CAUSAL[4:])
    torch.testing.assert_close(text.norm(states), expected[:, 4:], atol=1e-4, rtol=1e-4)


@each_family
def test_an_images_tokens_are_the_librarys(family):
    from transformers import Qwen2VLImageProcessorPil

    backbone = load(tiny_backbone(family))
    shape = (2, 16, 16 if family == "smolvlm" else 40, 3)
    images = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    if family == "smolvlm":
        pixels = (torch.tensor(images) / 255 - torch.tensor(MEAN)) / torch.tensor(DEVIATION)
        found = backbone.network.get_image_features(pixels.permute(0, 3, 1, 2)[None])
    else:
        options = {"image_mean": MEAN, "image_std": DEVIATION, "do_resize": False}
        cut = Qwen2VLImageProcessorPil(patch_size=4, **options)(list(images), return_tensors="pt")
        found = backbone.network.get_image_features(cut.pixel_values, cut.image_grid_thw)
    tokens = backbone.see(torch.tensor(images), *(side // backbone.cell for side in shape[1:3]))
    torch.testing.assert_close(
        tokens, torch.cat(found.pooler_output).view_as(tokens), atol=1e-4, rtol=1e-4
    )


@each_family
@pytest.mark.parametrize("precision", ["bfloat16", "auto"])
def test_a_lower_precision_gives_nearly_the_same_states(family, precision):
    settings, inputs = tiny_backbone(family), torch.randn(2, 7, 32)
    with torch.no_grad():
        exact, rough = (
            read(adapt(load(settings, precision=one)), inputs) for one in ("float32", precision)
        )
    assert 1e-4 < (rough - exact).norm() / exact.norm() < 0.05


@each_family
def test_in_bytes_a_token_has_the_same_state_however_many_its_pass_has(family):
    backbone, inputs = adapt(load(tiny_backbone(family), precision="auto")), torch.randn(2, 7, 32)
    with torch.no_grad():
        together, cache = backbone(inputs, torch.arange(7)[None], (), CAUSAL)
        for at in range(7):
            earlier, own = [one[:, :, :at] for one in cache], slice(at, at + 1)
            alone, _ = backbone(
                inputs[:, own], torch.tensor([[at]]), earlier, CAUSAL[own, : at + 1]
            )
            assert alone.equal(together[:, own])


def test_inference_follows_the_adapters_as_they_learn_or_are_loaded():
    settings, inputs = tiny_backbone("smolvlm"), torch.randn(1, 7, 32)
    backbone, other = load(settings), adapt(load(settings), seed=1)
    with torch.no_grad():
        before, after = read(backbone, inputs), read(adapt(backbone), inputs)
        assert not torch.allclose(before, after)
        backbone.load_state_dict(other.state_dict())
        assert read(backbone, inputs).equal(read(other, inputs))
    read(backbone, inputs).sum().backward()
    learning = {id(one) for one in backbone.parameters() if one.grad is not None}
    assert learning == set(map(id, backbone.adapters.parameters()))
    assert all(name.startswith("adapters.") for name in backbone.state_dict())


def test_a_special_token_in_an_order_is_only_letters():
    backbone = load(tiny_backbone("qwen"))
    assert "".join(map(backbone.spell, tokens := backbone.tokenise("<image>"))) == "<image>"
    assert len(tokens) == len("<image>")


def test_what_cannot_be_loaded_is_refused_with_its_cause(monkeypatch):
    from transformers import BertConfig

    settings = tiny_backbone("smolvlm")
    known = load(settings).identity
    assert load(settings, known, precision="bfloat16").identity == known
    write_backbone("smolvlm", seed=1)
    BertConfig().save_pretrained("bert")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    for changes, message in (
        ({"known": known}, "other weights"),
        ({"backbone_layers": 4}, "backbone_layers is 4, but smolvlm has only 3"),
        ({"vision_layers": 3}, "vision_layers is 3, but smolvlm has only 2"),
        ({"backbone": "bert"}, "Give a SmolVLM or a Qwen2.5-VL"),
        ({"backbone": "nobody/nothing"}, "hf download nobody/nothing"),
    ):
        with pytest.raises(UserError, match=message):
            load(settings, **changes)
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(UserError, match=r"needs peft.*\[backbone\]"):
        load(settings)
