import bz2
import gzip
import lzma
import pickle
import zipfile
import zlib
from argparse import Namespace
from collections import OrderedDict, defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from simgym import UserError
from simgym.envs.humanoid.motions.archives import BARE, Arrays, pickles
from tests.envs.humanoid.motions.writers import Command, joblib, npy, npz, pt, saved

COMPRESSORS = [zlib.compress, gzip.compress, bz2.compress, partial(lzma.compress, preset=0)]
COMPRESSORS += [partial(lzma.compress, format=lzma.FORMAT_ALONE, preset=0)]
WRITERS = [partial(pickle.dumps, protocol=protocol) for protocol in (2, 3, 4, 5)]
WRITERS += [npy, npz, joblib, partial(joblib, aligned=False)]
WRITERS += [lambda content, pack=pack: pack(joblib(content)) for pack in COMPRESSORS]
WRITERS += [lambda content: pickle.dumps(content, 2).replace(b"numpy._core", b"numpy.core")]


@pytest.mark.parametrize("write", WRITERS)
def test_arrays_come_back_as_they_were(write):
    block = np.arange(24).reshape(2, 3, 4)
    content = {kind: block.astype(kind) for kind in ("<f2", "<f4", ">f8", "<i2", "<U3")}
    content |= {"fortran": block.T, "turned": block.transpose(1, 0, 2), "strided": block[:, ::2]}
    content |= {"empty": block[:0], "scalar": np.float32(2.5), "lists": block.tolist()}
    content |= {"rows": list(block), "objects": np.array(["a", "bc"], object), "text": "hello"}
    arrays = Arrays(write(content), "")
    assert list(arrays) == list(content)
    for key, value in content.items():
        np.testing.assert_array_equal(arrays[key], value, err_msg=key)
        assert arrays[key].shape == np.shape(value)
    assert arrays.calls == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "write",
    [
        pt,
        partial(pt, _use_new_zipfile_serialization=False),
        *WRITERS[:4:3],
        npy,
        joblib,
    ],
)
def test_tensors_come_back_as_they_were(write):
    import torch

    block = torch.arange(24.0).reshape(2, 3, 4)
    kinds = torch.float16, torch.bfloat16, torch.float64, torch.int64
    content = {str(kind): block.to(kind) for kind in kinds}
    content |= {"view": block[1, 1:, ::2], "turned": block.permute(2, 0, 1), "one": block[1, 2, 3]}
    content |= {"wide": block[:1].expand(5, 3, 4), "weight": torch.nn.Parameter(block)}
    arrays = Arrays(write(content | {"size": block.shape, "device": block.device}), "")
    for key, value in content.items():
        np.testing.assert_array_equal(arrays[key], value.detach().double().numpy(), err_msg=key)
    assert arrays.calls == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new"), [(b"K\x07\x85", b"K\x08\x85"), (b"K\x01\x85", b"K\x02\x85")]
)
def test_a_tensor_cannot_reach_past_its_data(old, new):
    import torch

    data = pt({"a": torch.zeros(7)}, _use_new_zipfile_serialization=False)
    with pytest.raises(UserError, match="reaches past its data"):
        Arrays(data.replace(old, new), "")["a"]


def test_any_kind_of_dict_is_a_group_under_any_kind_of_key():
    inner = {"a": [1.5]}
    content = {np.int64(3): OrderedDict(inner), Path("x/y.npz"): Namespace(**inner)}
    content |= {("p", 2): defaultdict(dict, inner), b"b": np.array(inner)}
    arrays = Arrays(joblib(defaultdict(dict, content)), "")
    assert list(arrays) == ["3", "x/y.npz", "p_2", "b"]
    assert [arrays.group(key).numbers("a", 1)[0] for key in arrays] == [1.5] * 4
    assert list(Arrays(pickle.dumps([inner, inner]), "").group(BARE)) == ["0", "1"]


@pytest.mark.parametrize("write", WRITERS)
def test_nothing_that_a_file_names_is_run(write):
    arrays = Arrays(write({"a": Command(), "b": np.array([Command()])}), "")
    assert [arrays[key].dtype for key in arrays] == [object, object]
    assert arrays.calls == ["posix.mkdir"] * 2
    assert not Path("made").exists()


def zipped(name, content):
    def write(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, content)

    return saved(write)


@pytest.mark.parametrize(
    "pack", [*COMPRESSORS, partial(zipped, "a.npy"), partial(zipped, "a/data.pkl")]
)
def test_a_file_that_expands_too_far_is_refused(pack):
    with pytest.raises(UserError, match=r"^bomb: expands past the limit of 1 MiB"):
        Arrays(pack(bytes(2**20 + 1)), "bomb", limit=2**20)


def test_a_large_file_may_be_large_inside():
    verts = np.random.default_rng(0).random((2, 6890, 3), np.float32)
    for data in (zlib.compress(joblib({"verts": verts})), npz({"verts": verts})):
        np.testing.assert_array_equal(Arrays(data, "", limit=2**10)["verts"], verts)


def test_what_a_pickle_repeats_counts_each_time(monkeypatch):
    nested = [0.5] * 10
    for _ in range(30):
        nested = [nested] * 10
    with pytest.raises(UserError, match="more values than the limit"):
        Arrays(pickle.dumps({"a": nested}), "", limit=2**16)["a"]
    monkeypatch.setattr(pickles, "MAX_STEPS", 1000)
    with pytest.raises(UserError, match="limit of 1,000 objects"):
        Arrays(pickle.dumps([0.5] * 1000), "")


@pytest.mark.slow
@settings(max_examples=150)
@given(st.sampled_from(WRITERS[:9]), st.integers(0, 10**6), st.integers(0, 255))
def test_a_damaged_file_is_read_or_refused(write, place, byte):
    data = bytearray(write({"a": np.ones((2, 2)), "b": {"c": [np.float32(1)]}}))
    data[place % len(data)] = byte
    try:
        outcome = Arrays(bytes(data), "take").numbers("a")
    except UserError as error:
        outcome = str(error)
    assert outcome.startswith("take") if isinstance(outcome, str) else np.isfinite(outcome).all()
