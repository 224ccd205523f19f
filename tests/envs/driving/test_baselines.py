import json
from pathlib import Path

import numpy as np
import pytest

from simgym import load_policy
from tests.envs.driving import recordings as r
from tests.envs.driving.helpers import DRIVE, make


@pytest.mark.parametrize("action", ["control", "trajectory"])
def test_constant_velocity_keeps_its_speed_and_heading(action):
    env = make(r.gpudrive(), ego=1, action=action)
    policy, start = load_policy("constant-velocity", env=env), env.pose[0]
    for _ in range(round(3 / env.control_dt)):
        env.step(policy.act(env._observe()))
    np.testing.assert_allclose(env.pose[0], start + np.array([3 * start[3], 0, 0, 0]), atol=1e-3)


def scored(cli, policy, *arguments):
    code, printed = cli("eval", policy, "--env", DRIVE, "--json", "s.json", *arguments)
    assert code == 0, printed
    return json.loads(Path("s.json").read_text()), printed


def test_recordings_are_scored_beside_the_baselines(cli):
    """Constant velocity misses car 2's turn. The blind expert runs the light as car 1."""
    r.commonroad(**r.light([("red", 60), ("green", 200)], offset=5)), r.gpudrive("other.json")
    arguments = "env.scenes=[road.xml, other.json]", "env.image_size=[8, 8]", "env.expert=blind"
    result, printed = scored(cli, "expert", *arguments, "env.disturbances.fog.density=0.01")
    rates = {name: score["success_rate"] for name, score in result["baselines"].items()}
    assert rates == pytest.approx({"log": 1, "expert": 1, "constant_velocity": 4 / 6})
    lit, other = result["cases"]
    assert (lit["success_rate"] < 1, lit["baselines"]["expert"]["success_rate"]) == (True, 1)
    parts = [result[key] for key in ("nothing_to_do", "something_to_do")]
    assert [part["episodes"] for part in parts] == [4, 2]
    assert sum(p["episodes"] * p["success_rate"] for p in parts) / 6 == result["success_rate"]
    assert other["nothing_to_do"]["episodes"] == 2
    assert "nothing_to_do" in printed


def test_generated_scenes_have_no_baselines(cli):
    arguments = "env.scenes=following", "env.obs=state", "--episodes", "2"
    assert "baselines" not in scored(cli, "constant-velocity", *arguments)[0]


def test_open_loop_shows_constant_velocity_beside_the_policy(cli):
    """Car 1 speeds up at 0.6 m/s², so at t it is 0.3 t² ahead of constant velocity."""
    arguments = f"env.scenes={r.commonroad()}", "env.ego=1", "env.obs=state", "--open-loop"
    result, printed = scored(cli, "constant-velocity", *arguments)
    theirs = result["baselines"]["constant_velocity"]["metrics"]
    for seconds in (3, 5):
        name, times = f"ade_{seconds}s", np.arange(1, 4 * seconds + 1) / 4
        assert result["metrics"][name] == pytest.approx(theirs[name], abs=1e-3)
        assert theirs[name] == pytest.approx(np.mean(0.3 * times**2), rel=0.05)
    assert f"{result['plans']} plans" in printed


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("constant-velocity", "--env", "Pendulum-v1"), "no policy constant-velocity"),
        (("random", "--env", "Pendulum-v1", "--open-loop"), "no open-loop score"),
        (("expert", "--env", DRIVE, "--open-loop"), "are the truth"),
        (("random", "--env", DRIVE, "--open-loop", "--latency-ms", "50"), "no plan is followed"),
    ],
)
def test_what_does_not_fit_is_refused(cli, arguments, cause):
    code, printed = cli("eval", *arguments)
    assert (code, cause in printed) == (2, True)
