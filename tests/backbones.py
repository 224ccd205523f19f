"""Tiny vision-language models with random weights, saved as their makers save the real ones."""

import json
from pathlib import Path

import pytest
import torch

FAMILIES = ("smolvlm", "qwen")
SLOW_FAMILIES = [pytest.param(name, marks=pytest.mark.slow) for name in FAMILIES]
MEAN, DEVIATION = [0.5, 0.4, 0.3], [0.5, 0.25, 0.2]
_TEXT = {
    **{"vocab_size": 260, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 3},
    **{"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2},
    **{"pad_token_id": 0, "bos_token_id": None, "eos_token_id": None},
}
_VISION = {"hidden_size": 16, "intermediate_size": 16, "patch_size": 4, "initializer_range": 0.2}


def _model(family):
    import transformers as t

    if family == "smolvlm":
        vision = _VISION | {"num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 32}
        config = t.Idefics3Config(text_config=_TEXT, vision_config=vision, pad_token_id=0)
        return t.Idefics3ForConditionalGeneration(config)
    vision = _VISION | {"depth": 2, "num_heads": 2, "out_hidden_size": 32, "window_size": 16}
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
    config = t.Qwen2_5_VLConfig(
        text_config=_TEXT | {"rope_parameters": rope},
        vision_config=vision | {"fullatt_block_indexes": [1]},
    )
    model = t.Qwen2_5_VLForConditionalGeneration(config)
    for name, weights in model.named_parameters():
        weights.data += 0.2 * torch.randn_like(weights) * name.endswith("proj.bias")
    return model


def write_backbone(family, seed=0):
    """Write it to the folder of the family's name. Its tokens are bytes."""
    from tokenizers import pre_tokenizers
    from transformers import GPT2Tokenizer

    with torch.random.fork_rng():
        torch.manual_seed(seed)
        _model(family).bfloat16().save_pretrained(family)
    letters = {one: at for at, one in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    tokeniser = GPT2Tokenizer(letters, [])
    tokeniser.add_tokens(["<|im_start|>", "<image>"], special_tokens=True)
    tokeniser.save_pretrained(family)
    pixels = {"image_mean": MEAN, "image_std": DEVIATION}
    Path(family, "preprocessor_config.json").write_text(json.dumps(pixels))


def tiny_backbone(family):
    """Write it, and return a policy's settings for it. `None` has none."""
    if not family:
        return {}
    write_backbone(family)
    sizes = {"backbone_layers": 2, "vision_layers": 2, "lora_rank": 2, "image_scale": 1.0}
    return {"backbone": family, "precision": "float32", **sizes}


def as_overrides(settings):
    return [f"policy.{key}={value}" for key, value in settings.items()]
