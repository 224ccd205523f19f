"""Files as numpy, pickle, joblib and torch write them, and the motions that are read from them."""

import io
import os
import pickle
from pathlib import Path

import numpy as np

from simgym.envs.humanoid.motions.formats import read_motions
from simgym.envs.humanoid.motions.hints import Hints


class Command:
    def __reduce__(self):
        return os.mkdir, ("made",)


def saved(save, *arguments, **more):
    save(file := io.BytesIO(), *arguments, **more)
    return file.getvalue()


def npy(content):
    return saved(np.save, content)


def npz(content):
    return saved(np.savez, **content)


def pt(content, **options):
    import torch

    return saved(lambda file: torch.save(content, file, **options))


def tensors(arrays):
    import torch

    return {key: torch.tensor(value) for key, value in arrays.items()}


def joblib(content, aligned=True):
    """Each array is an object that describes it, and its bytes follow outside any frame."""

    class Pickler(pickle._Pickler):
        def save(self, value, save_persistent_id=True):
            if not isinstance(value, np.ndarray):
                return super().save(value)
            order = "F" if np.isfortran(value) else "C"
            state = {"subclass": np.ndarray, "shape": value.shape, "order": order}
            self.write(b"cjoblib.numpy_pickle\nNumpyArrayWrapper\n)\x81")
            self.save(
                state | {"dtype": value.dtype} | {"numpy_array_alignment_bytes": aligned or None}
            )
            self.write(pickle.BUILD)
            self.framer.commit_frame(force=True)
            if value.dtype.hasobject:
                return pickle.dump(value, file, 2)
            padding = 16 - (file.tell() + 1) % 16
            return file.write(aligned * bytes([padding, *[255] * padding]) + value.tobytes(order))

    Pickler(file := io.BytesIO(), 4).dump(content)
    return file.getvalue()


def read(robot, data, **hints):
    data = data.encode() if isinstance(data, str) else data
    return read_motions(data, Path("take.dat"), robot, Hints(**hints))
