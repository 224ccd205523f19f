"""The files in `tests/data` that version 0.1.0 wrote. Never write them again with a later one."""

import json
import tarfile
from pathlib import Path

import numpy as np

from simgym.utils.spaces import shapes

DATA = Path(__file__).parent / "data"
HOME = "/home/someone"
"""Where the stored runs say that their motion lies."""


def unpack(name):
    """Put `data/folders-0.1.0/NAME.tar.xz` in the working folder, with its motion in `DATA`."""
    with tarfile.open(DATA / "folders-0.1.0" / f"{name}.tar.xz") as archive:
        archive.extractall(filter="data")
    for path in (*Path(name).rglob("*.json"), *Path(name).rglob("*.yaml")):
        path.write_bytes(path.read_bytes().replace(HOME.encode(), DATA.as_posix().encode()))
    return Path(name)


def actions_of(policy):
    """Its actions [steps, batch, action] on fixed observations, which no env has made."""
    random, actions = np.random.default_rng(0), []
    policy.reset()
    for _ in range(3):
        obs = {}
        for key, shape in sorted(shapes(policy.observation_space).items()):
            kind = policy.observation_space[key].dtype
            values = random.random((2, *shape))
            obs[key] = (255 * values if len(shape) == 3 else values).astype(kind)
        actions.append(policy.act(obs))
    return np.array(actions)


def recorded_actions(name):
    """What `actions_of` gave in version 0.1.0."""
    return json.loads((DATA / "actions-0.1.0.json").read_text())[name]
