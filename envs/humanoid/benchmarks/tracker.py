"""Benchmarks of the mixture-of-experts tracker. docs/benchmarks.md gives methods and results."""

from collections import deque
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor

from simgym.benchmarks.measuring import Metrics, time_calls
from simgym.devices import torch_threads
from simgym.evaluation.routing import count_switches
from simgym.export.runtime import OnnxPolicy
from simgym.export.writer import to_onnx
from simgym.output.progress import track
from simgym.policies.base import Policy
from simgym.policies.experts import Choice
from simgym.policies.moe import MoePolicy, MoeSettings, standard
from simgym.policies.runner import Runner
from simgym.policies.stateful import Tensors
from simgym.runs.loading import load_policy
from simgym.utils.arrays import Array, Columns, take
from simgym.utils.spaces import shapes

from ..env import HumanoidTrack

SHIPPED = "humanoid"
LARGE = {"width": 512, "expert_hidden": 4096, "router": {"smoothing": 0}}
"""The default model, widened until its 64 routed experts hold 400 million weights."""
_RESTING_STEPS = 8
"""How long an expert goes unused between turns, so that no processor cache still holds it."""
_TIME = np.zeros(1)


def runtimes(threads: int, decisions: int = 500) -> Metrics:
    """Time the shipped tracker in ONNX Runtime against eager torch. This compares runtimes."""
    runner = load_policy(SHIPPED)
    stream = _observed(runner, decisions)
    policies: dict[str, Policy] = {"torch": runner.policy}
    for name, int8 in (("onnx", False), ("onnx_int8", True)):
        policies[name] = OnnxPolicy(to_onnx(runner, int8), threads)
    with torch_threads(threads):
        metrics = time_calls({k: _decider(v, stream) for k, v in policies.items()}, decisions)
    return metrics | {
        f"{name}_times_torch": metrics["torch_p50_ms"] / metrics[f"{name}_p50_ms"]
        for name in ("onnx", "onnx_int8")
    }


def sparsity(threads: int, decisions: int = 300, sizes: dict[str, Any] = LARGE) -> Metrics:
    """Time two experts that change every step against all 64, with 400 million INT8 weights."""
    runner, model = _random_tracker(sizes)
    total, active = model.count_weights()
    stream = _restless_stream(model, 3 * decisions + 10)
    sparse = OnnxPolicy(to_onnx(runner, int8=True), threads)
    model.settings = model.settings.model_copy(update={"active": model.settings.experts})
    dense = OnnxPolicy(to_onnx(runner, int8=True), threads)
    decide, used = _decider(sparse, stream), []

    def decide_and_note(number: int) -> None:
        decide(number)
        used.append(sparse.details["experts"][0].copy())

    metrics = time_calls({"two": decide_and_note, "all": _decider(dense, stream)}, decisions)
    return {
        "random_weights": total,
        "random_weights_read_a_step": active,
        "new_experts_a_step": float(count_switches(np.array(used)).mean()),
        "experts_used": len(np.unique(used)),
        **{f"random_weights_int8_{name}": value for name, value in metrics.items()},
        "random_weights_times_all_experts": metrics["all_p50_ms"] / metrics["two_p50_ms"],
    }


def cache(threads: int, decisions: int = 200) -> Metrics:
    """Time the KV cache against recomputing the window, in eager torch with random weights."""
    metrics: Metrics = {}
    for layers in (1, 4):
        for window in (64, 128):
            _, model = _random_tracker({"layers": layers, "window": window})
            stream = {k: torch.from_numpy(v) for k, v in _random_stream(model, decisions).items()}
            steppers: dict[str, Callable[[Tensors], object]] = {
                "cached": partial(model.step, state=model.empty_state(1)),
                "recomputed": Recomputing(model),
            }
            calls = {name: _feeder(step, stream) for name, step in steppers.items()}
            with torch.no_grad(), torch_threads(threads):
                for number in range(window):
                    calls["recomputed"](number)
                times = time_calls(calls, decisions)
            name = f"random_weights_layers_{layers}_window_{window}"
            cached, recomputed = times["cached_p50_ms"], times["recomputed_p50_ms"]
            metrics[f"{name}_cached_p50_ms"] = cached
            metrics[f"{name}_recomputed_p50_ms"] = recomputed
            metrics[f"{name}_times_recomputing"] = recomputed / cached
    return metrics


def endurance(threads: int, steps: int = 2_000_000) -> Metrics:
    """Measure the shipped tracker's error and memory over two million ONNX steps with no reset."""
    runner, checked = load_policy(SHIPPED), 256
    model = runner.policy
    assert isinstance(model, MoePolicy)
    stream = _observed(runner, 997)
    decide, process = _decider(OnnxPolicy(to_onnx(runner), threads), stream), psutil.Process()
    actions: deque[Array] = deque(maxlen=checked)
    metrics, memory, block = {}, [], max(2 * checked, steps // 100)
    for start in track(range(0, steps, block), "Stepping without a reset"):
        actions.extend(decide(number)[0, 0] for number in range(start, start + block))
        memory.append(process.memory_info().rss / 1e6)
        metrics["steps"] = float(start + block)
    # The pass starts early enough for the window and the odometry to forget its start.
    rows = np.arange(max(start + block - 12 * checked, 0), start + block) % len(stream["reference"])
    whole = model.run_episodes({k: torch.from_numpy(v[None, rows]) for k, v in stream.items()})
    return metrics | {
        "largest_error": float(np.abs(whole[0, -checked:].numpy() - np.array(actions)).max()),
        "first_memory_mb": memory[0],
        "memory_growth_mb": max(memory) - memory[0],
    }


class Recomputing:
    """Steps with no KV cache. It keeps past features and routing, and skips what it does not need:
    of the last layer, all but the attention runs for the newest step alone."""

    def __init__(self, model: MoePolicy) -> None:
        self.model, self.average = model, torch.zeros(1, model.settings.experts)
        self.past: deque[tuple[Tensor, ...]] = deque(maxlen=model.settings.window)

    def __call__(self, obs: Tensors) -> Tensor:
        model, inputs = self.model, self.model.read(obs)
        self.average.lerp_(model.route(inputs).softmax(-1), 1 - model.settings.router.smoothing)
        newest = Choice.top(self.average, model.settings.active)
        self.past.append((model.blend(inputs), *newest))
        features, *choice = (torch.stack(part, 1) for part in zip(*self.past, strict=True))
        tokens, steps = model.encoder(features), torch.arange(len(self.past))[None]
        *early, last = model.each_layer()
        for layer in early:
            tokens = layer(tokens, partial(layer.attention, steps=steps), Choice(*choice))
        token = last(
            tokens[:, -1], lambda _: last.attention(standard(tokens), steps)[:, -1], newest
        )
        actions: Tensor = model.head(torch.cat([standard(token), features[:, -1]], -1))
        return actions.clamp(-1, 1)


def _observed(runner: Runner, steps: int) -> Columns:
    """Record what the policy sees as it follows the built-in motions."""
    with closing(HumanoidTrack(motions="builtin", **runner.env_kwargs)) as env:
        seen: list[Any] = [env.reset(seed=0)[0]]
        while len(seen) < steps:
            seen.append(env.step(runner.act(seen[-1]))[0])
    return {key: np.concatenate([obs[key] for obs in seen]) for key in seen[0]}


def _feeder(step: Callable[[Any], Any], stream: dict[str, Any]) -> Callable[[int], Any]:
    count = len(stream["reference"])
    rows = [{key: part[row : row + 1] for key, part in stream.items()} for row in range(count)]
    return lambda number: step(rows[number % count])


def _decider(policy: Policy, stream: Columns) -> Callable[[int], Any]:
    policy.reset(np.ones(1, bool))
    return _feeder(lambda obs: policy.decide(obs, _TIME), stream)


def _random_tracker(sizes: dict[str, Any]) -> tuple[Runner, MoePolicy]:
    with closing(HumanoidTrack(future_frames=list(range(1, 17)))) as env, torch.random.fork_rng([]):
        torch.manual_seed(0)
        spaces = env.single_observation_space, env.single_action_space
        model = MoePolicy(*spaces, env.label_spec, MoeSettings.parse(sizes))
        model.head.reset_parameters()
        return Runner(model, model.observation_space, spaces[1], env.control_dt), model


def _random_stream(model: MoePolicy, steps: int) -> Columns:
    random, sizes = np.random.default_rng(0), shapes(model.observation_space)
    return {
        k: random.standard_normal((steps, *(sizes[k] or ())), np.float32) for k in model.input_keys
    }


@torch.no_grad()
def _restless_stream(model: MoePolicy, steps: int) -> Columns:
    """Draw random observations, in an order in which each step's experts have had a rest."""
    pool = _random_stream(model, 4096)
    logits = model.route(model.read({key: torch.from_numpy(part) for key, part in pool.items()}))
    experts = logits.topk(model.settings.active).indices.numpy()
    random, order = np.random.default_rng(0), [0]
    while len(order) < steps:
        rested = ~np.isin(experts, experts[order[-_RESTING_STEPS:]]).any(1)
        order.append(int(random.choice(np.flatnonzero(rested))))
    stream: Columns = take(pool, order)
    return stream
