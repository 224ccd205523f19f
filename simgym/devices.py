"""Where torch runs, and on how many threads."""

import ctypes
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import numpy as np
import torch

from simgym import ranks
from simgym.errors import UserError, unknown
from simgym.utils.arrays import Array
from simgym.utils.threads import share_out

T = TypeVar("T")


def select_device(name: str) -> torch.device:
    """Return the device of this name, if it is present. Ranks take a machine's GPUs in turn."""
    if name == "cuda" and ranks.count > 1:
        name = f"cuda:{ranks.local_index % max(torch.cuda.device_count(), 1)}"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    present += ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available()
    if name in present:
        return torch.device(name)
    if name.partition(":")[0] in ("cuda", "mps"):
        raise UserError(f"Torch finds no {name} device here. Use one of: {', '.join(present)}.")
    raise unknown("device", name, present)


def retain_freed_memory() -> None:
    """Make glibc keep the memory that large tensors free. Mapping it anew from the system can take
    a third of an update on images."""
    if platform.libc_ver()[0] == "glibc":
        for option in (-1, -3):  # M_TRIM_THRESHOLD, M_MMAP_THRESHOLD
            ctypes.CDLL(None).mallopt(option, 2**30)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Limit torch's threads within a block.

    Step envs under `torch_threads(1)`. Idle torch threads busy-wait for milliseconds after each
    operation, on the cores that the physics needs, which can halve its speed.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def has_bfloat16() -> bool:
    """Return whether the CPU has instructions that multiply in bfloat16."""
    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


def fast_products() -> torch.autocast:
    """Return a context in which the CPU multiplies in bfloat16, if it has instructions for that."""
    return torch.autocast("cpu", enabled=has_bfloat16())


def in_shards(work: Callable[[Array], T], count: int, threads: int, least: int = 16) -> list[T]:
    """Return what `work` gives for each run of the rows up to `count`, in their order.

    Each run has a thread, and no thread is started for fewer than `least` rows. Call it under
    `torch_threads(1)`.
    """

    def alone(rows: Array) -> T:
        if threads > 1:
            torch.set_num_threads(1)  # a new thread would begin with a team of its own
        return work(rows)

    return share_out(alone, np.arange(count), threads, least)
