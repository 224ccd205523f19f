"""Nested state in one safetensors file, with no pickle: arrays as tensors, the rest as JSON."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save

from simgym.errors import UserError


def save_tree(tree: Any, path: Path) -> None:
    """Write dicts, lists and tuples of tensors, arrays, bytes and JSON values."""
    tensors, structure = _take_apart(tree)
    path.write_bytes(save(tensors, {"tree": structure}))


def load_tree(path: Path) -> Any:
    """Read what `save_tree` wrote."""
    tensors, metadata = load_tensors(path)
    try:
        return _put_together(json.loads(metadata["tree"]), tensors)
    except (KeyError, ValueError):
        raise UserError(f"{path}: this is not a trainer's state. Use another checkpoint.") from None


def tree_to_bytes(tree: Any) -> bytes:
    """Encode what `save_tree` takes, for sending to another process."""
    tensors, structure = _take_apart(tree)
    return structure.encode() + b"\n" + (save(tensors) if tensors else b"")


def tree_from_bytes(data: bytes) -> Any:
    """Decode the result of `tree_to_bytes`."""
    structure, _, tensors = data.partition(b"\n")
    return _put_together(json.loads(structure), load(tensors) if tensors else {})


def _take_apart(tree: Any) -> tuple[dict[str, torch.Tensor], str]:
    tensors: dict[str, torch.Tensor] = {}

    def encode(node: Any) -> Any:
        if isinstance(node, bytes):
            return {"bytes": encode(np.frombuffer(node, np.uint8))["array"]}
        if isinstance(node, torch.Tensor | np.ndarray):
            name, is_tensor = str(len(tensors)), isinstance(node, torch.Tensor)
            tensor = node if isinstance(node, torch.Tensor) else torch.from_numpy(node.copy())
            tensors[name] = tensor.detach().cpu().contiguous().clone()
            return {"tensor" if is_tensor else "array": name}
        if isinstance(node, dict):  # as pairs, since an optimiser's keys are not text
            return {"dict": [[key, encode(value)] for key, value in node.items()]}
        if isinstance(node, list | tuple):
            return {"list" if isinstance(node, list) else "tuple": [encode(item) for item in node]}
        return node.item() if isinstance(node, np.generic) else node

    return tensors, json.dumps(encode(tree))


def _put_together(node: Any, tensors: dict[str, torch.Tensor]) -> Any:
    if not isinstance(node, dict):
        return node
    ((kind, content),) = node.items()
    if kind == "dict":
        return {key: _put_together(value, tensors) for key, value in content}
    if kind in ("list", "tuple"):
        return (list if kind == "list" else tuple)(_put_together(one, tensors) for one in content)
    if kind == "bytes":
        return tensors[content].numpy().tobytes()
    return tensors[content] if kind == "tensor" else tensors[content].numpy()


def load_tensors(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    """Return the tensors and the metadata of a safetensors file."""
    try:
        with safe_open(path, "pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, file.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise UserError(
            f"{path}: missing, cut short or not a safetensors file ({error}). Copy it again."
        ) from None
