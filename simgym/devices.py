"""Where torch runs, and on how many threads."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from simgym import ranks
from simgym.errors import UserError, unknown


def select_device(name: str) -> torch.device:
    """In a job of several ranks, `cuda` is each one's own GPU."""
    name = f"cuda:{ranks.local_index}" if name == "cuda" and ranks.count > 1 else name
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    present += ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.backends.mps.is_available()
    if name in present:
        return torch.device(name)
    if name.partition(":")[0] in ("cuda", "mps"):
        raise UserError(f"Torch finds no {name} device here. Use one of: {', '.join(present)}.")
    raise unknown("device", name, present)


def retain_freed_memory() -> None:
    """Make glibc keep what large tensors free. Otherwise each comes anew from the system, and the
    page faults can take a third of an update on images."""
    if platform.libc_ver()[0] == "glibc":
        for option in (-1, -3):  # M_TRIM_THRESHOLD, M_MMAP_THRESHOLD
            ctypes.CDLL(None).mallopt(option, 2**30)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Limit torch's threads within a block.

    Step envs under `torch_threads(1)`. Idle torch threads spin for milliseconds after each
    operation, on the cores that the physics needs, which can halve its speed.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
