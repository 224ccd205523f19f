import json
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from scipy.spatial import procrustes
from scipy.spatial.transform import Rotation

from simgym.envs.humanoid.holomotion import HOLOMOTION, procrustes_error
from simgym.envs.humanoid.motions.clip import Clip, save_clip
from simgym.envs.humanoid.motions.library.kinds import kinds_of
from simgym.envs.humanoid.motions.library.listing import Source
from simgym.evaluation.evaluator import Evaluator
from tests.conftest import HUMANOID
from tests.envs.humanoid.poses import shifted


def test_procrustes_agrees_with_scipy_and_does_not_mirror():
    random = np.random.default_rng(0)
    goal = random.normal(size=(5, 30, 3))
    own = 2 * goal @ Rotation.random(rng=random).as_matrix() + random.normal(3, 0.2, goal.shape)
    for one, other, error in zip(own, goal, procrustes_error(own, goal), strict=True):
        first, second, _ = procrustes(other, one)
        size = np.linalg.norm(other - other.mean(0))
        assert error == pytest.approx(size * np.linalg.norm(first - second, axis=1).mean())
    assert procrustes_error(goal * [1, 1, -1], goal).min() > 0.5


@pytest.mark.parametrize(("column", "amount", "success"), [(0, 2, 1), (2, 0.24, 1), (2, 0.26, 0)])
def test_holomotions_rule_asks_only_for_the_pelvis_height(column, amount, success, monkeypatch):
    def moved(env):
        def step(live, controls=None):
            goal = env.reference.qpos[
                np.minimum(env.episodes.frame + 1, len(env.clips[0].qpos) - 1)
            ]
            env.qpos[:] = shifted(goal, column, amount)
            return np.empty(0, int)

        monkeypatch.setattr(env.physics, "step", step)
        idle = {"reset": lambda **_: None, "retire": lambda _: None}
        idle |= {"set_latency": lambda *_, **__: None, "act": lambda _: np.zeros((1, 29))}
        return SimpleNamespace(**idle)

    score = Evaluator(HUMANOID, {"motions": "stand"}, 1).by_other_rule(moved, 0)["other_rule"]
    assert (score["name"], score["success_rate"]) == (HOLOMOTION.name, success)
    errors = {"mpjpe_g_mm": 1000 * amount, "mpjpe_l_mm": 0, "mpjpe_pa_mm": 0}
    assert score["metrics"] == pytest.approx(errors, abs=1e-3)


@pytest.mark.parametrize(
    "index",
    [
        b"file,kind\nset/a_1.bvh,dance\n",
        b'sep=;\nMy takes, day 2\n\n;"file";"kind"\n;a_1;dance\x00\n',
        "\ufeffKind;Notes;File\r\ndance;x, y;.\\set\\A_1.bvh\r\n\r\n".encode(),
        "file\tkind\n a_1 \t dance\nshort\n".encode("utf-16"),
    ],
)
def test_a_kind_comes_from_an_index_a_subfolder_or_a_name(index):
    Path("index.csv").write_bytes(index)
    (folder := Path("set")).mkdir()
    (folder / "index.csv").touch()
    files = ["a_1.npz", "jumps/b.bvh", "Walk1_subject2.csv", "02_01.bvh"]
    kinds = kinds_of([*(Source(folder / file, folder) for file in files), Source("walk")])
    assert list(kinds.values()) == ["dance", "jumps", "walk", "", ""]


@pytest.mark.slow
def test_eval_groups_by_kind_under_both_rules(cli, robot, walk):
    Path("clips").mkdir()
    for n, name in enumerate(["brief1", "brief2", "long1"]):
        save_clip(
            Clip(name, walk.qpos[n : None if n == 2 else 8]), robot, Path(f"clips/{name}.npz")
        )
    arguments = ["--env", HUMANOID, "env.motions=clips", "--episodes", 3, "--json", "score.json"]
    code, printed = cli("eval", "random", *arguments)
    assert code == 0, printed
    result = json.loads(Path("score.json").read_text())
    for score in (result, result["other_rule"]):
        rates = {kind["name"]: kind["success_rate"] for kind in score["kinds"]}
        assert rates == {"brief": 1, "long": 0}
    assert "by HoloMotion's rule" in printed
    assert "mpjpe_pa_mm" in printed


def test_max_clips_keeps_windows_from_all_over():
    every, some = (
        [case.name for case in gym.make_vec(HUMANOID, 1, window_seconds=0.5, max_clips=n).cases()]
        for n in (None, 3)
    )
    assert some == [every[n * len(every) // 3] for n in range(3)]
