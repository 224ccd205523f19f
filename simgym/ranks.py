"""The processes of one `torchrun` job, and what they share.

Outside `joined`, a process is the only rank, and nothing here costs anything. Inside it, every
rank must make the same calls in the same order.
"""

import math
import os
import re
import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from simgym.errors import UserError
from simgym.utils.neighbours import Neighbours
from simgym.utils.threads import THREADS, available_threads

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")
R = TypeVar("R")

TIMEOUT, TIMEOUT_SECONDS = "SIMGYM_RANK_TIMEOUT", 600.0

index, count, local_index = 0, 1, 0
"""This rank's number, how many there are, and its number on its own machine."""
_neighbours: Neighbours | None = None
_has_nccl = False


class RankLostError(UserError):
    """Another rank of the job has died, or does not answer."""


def leads() -> bool:
    """Return whether this is the one rank that writes and prints."""
    return index == 0


@contextmanager
def joined(device: str = "cpu") -> Iterator[None]:
    """Work with the other ranks within this block, if `torchrun` started several."""
    global index, count, local_index, _has_nccl
    environ = os.environ
    if count > 1 or environ.get("WORLD_SIZE", "1") == "1" or "MASTER_ADDR" not in environ:
        yield
        return
    import torch
    import torch.distributed as dist

    # NCCL refuses ranks that share a GPU.
    neighbours = int(environ.get("LOCAL_WORLD_SIZE", 1))
    gpus = device == "cuda" and torch.cuda.device_count() >= neighbours and dist.is_nccl_available()
    try:
        dist.init_process_group("cpu:gloo,cuda:nccl" if gpus else "gloo", timeout=_timeout())
    except (RuntimeError, ValueError) as error:
        raise UserError(f"The ranks cannot find each other: {_first_line(error)}") from None
    index, count = dist.get_rank(), dist.get_world_size()
    local_index, _has_nccl = int(environ.get("LOCAL_RANK", 0)), gpus
    environ.setdefault(THREADS, str(max(1, available_threads() // neighbours)))
    threads = torch.get_num_threads()
    if environ.get("OMP_NUM_THREADS", "1") == "1":  # as torchrun sets it, unless the user has
        torch.set_num_threads(available_threads())
    if gpus:
        torch.cuda.set_device(local_index)
    try:
        with _short_cut():
            yield
            wait()  # a rank that left now could cut off another's last message
    finally:
        index, count, local_index = 0, 1, 0
        torch.set_num_threads(threads)
        dist.destroy_process_group()


@contextmanager
def _short_cut() -> Iterator[None]:
    """Let sums go round gloo, if every rank can reach a folder and sockets of the first."""
    global _neighbours
    with tempfile.TemporaryDirectory() as own:
        link = Neighbours(Path(gather(own)[0]), index, count, _timeout().total_seconds())
        linked = all(map(_all_can, (link.listen, link.connect, link.accept)))
    with closing(link):
        _neighbours = link if linked else None
        try:
            yield
        finally:
            _neighbours = None


def _all_can(step: Callable[[], None]) -> bool:
    if able := hasattr(socket, "AF_UNIX"):
        try:
            step()
        except OSError:
            able = False
    return all(numbers(able))


def _timeout() -> timedelta:
    try:
        if 0 < (seconds := float(os.environ.get(TIMEOUT, TIMEOUT_SECONDS))) < 1e7:
            return timedelta(seconds=seconds)
    except ValueError:
        pass
    raise UserError(f"{TIMEOUT} must be a number of seconds, not {os.environ[TIMEOUT]!r:.40}.")


def _first_line(error: Exception) -> str:
    return re.sub(r"^\[.*?\] ", "", str(error)).partition("\n")[0].partition(". ")[0][:160]


@contextmanager
def _talking() -> Iterator[Any]:
    import torch.distributed as dist

    try:
        yield dist
    except (RuntimeError, OSError) as error:
        raise RankLostError(
            f"Rank {index} of {count} has lost another rank, which died or gave no answer for "
            f"{_timeout().total_seconds():g} s ({_first_line(error)}). Start the job again. "
            "With --resume, training goes on from its last checkpoint."
        ) from None


def own_seed(seed: int) -> int:
    """Return a seed that no other rank has. The first rank keeps `seed`."""
    return int(np.random.SeedSequence([seed, index]).generate_state(1)[0]) >> 1 if index else seed


def add_up(values: "Tensor") -> "Tensor":
    """Replace contiguous `values` by their sum over the ranks, and return them."""
    if count > 1 and not (values.is_cpu or _has_nccl):
        return values.copy_(add_up(values.cpu()))
    if count > 1:
        with _talking() as dist:
            if _neighbours and values.is_cpu:
                _neighbours.add_up(values.numpy())
            else:
                dist.all_reduce(values)
    return values


def numbers(value: float) -> list[float]:
    """Return every rank's `value`, in the order of the ranks."""
    if count == 1:
        return [value]
    import torch

    slots = torch.zeros(count, dtype=torch.float64)
    slots[index] = value
    return add_up(slots).tolist()


def mean(value: float) -> float:
    """Average `value` over the ranks."""
    return math.fsum(numbers(value)) / count


def wait() -> None:
    """Return once every rank has come this far."""
    numbers(0)


def in_step(batches: Sequence[T]) -> Sequence[T]:
    """Cut `batches` to as many as every rank has, so that all take the same gradient steps."""
    return batches[: int(min(numbers(len(batches))))]


def gather(tree: T, everywhere: bool = True) -> list[T]:
    """Collect each rank's `tree` of arrays, tensors, bytes and JSON values. Nothing is pickled.

    Without `everywhere`, only the leading rank gets them, and the others an empty list.
    """
    if count == 1:
        return [tree]
    import torch

    from simgym.utils.serialise import tree_from_bytes, tree_to_bytes

    data = tree_to_bytes(tree)
    sizes = [int(size) for size in numbers(len(data))]
    own = torch.frombuffer(bytearray(data.ljust(max(sizes))), dtype=torch.uint8)
    found = [torch.empty_like(own) for _ in sizes if everywhere or leads()]
    with _talking() as dist:
        if everywhere:
            dist.all_gather(found, own)
        else:
            dist.gather(own, found or None, dst=0)
    return [
        tree_from_bytes(one[:n].numpy().tobytes()) for one, n in zip(found, sizes, strict=False)
    ]


def share(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Deal `items` out, and give every rank all that `work` made of them, in their order."""
    shares = gather([work(item) for item in items[index::count]])
    return [shares[n % count][n // count] for n in range(len(items))]


def average_gradients(parameters: Sequence["Tensor"]) -> None:
    """Average the gradients over the ranks. A parameter that no rank has used keeps none."""
    if count == 1:
        return
    import torch

    parts = [p.new_zeros(p.numel()) if p.grad is None else p.grad.reshape(-1) for p in parameters]
    parts.append(parts[0].new_tensor([p.grad is not None for p in parameters]))
    *means, used = add_up(torch.cat(parts)).div_(count).split([len(part) for part in parts])
    for weights, gradient, share_of_ranks in zip(parameters, means, used.tolist(), strict=True):
        weights.grad = gradient.view_as(weights) if share_of_ranks else None
