import numpy as np
import pytest

from simgym.envs.driving.expert.causes import LATERAL, LONGITUDINAL
from simgym.errors import UserError
from simgym.policies.planner.behaviours import Situation, is_possible, make_up, matches
from simgym.policies.planner.bridge import Bridge
from tests.envs.driving.helpers import make
from tests.planners import seeing, untrained


@pytest.fixture(scope="module")
def moments():
    env, seen = make(count=64, action="trajectory"), []
    for step in range(13):
        obs = env.step(env.expert_action())[0]
        seen += [obs | env.labels()] * (step % 4 == 0)
    rows = {name: np.concatenate([one[name] for one in seen]) for name in seen[0]}
    velocity = rows["ego"][:, env.label_spec["trajectory"]["velocity"]]
    return Situation.of(rows["route"], velocity, rows["trajectory"]), rows


@pytest.mark.parametrize("name", [*LONGITUDINAL, *LATERAL])
def test_a_made_up_trajectory_does_what_its_behaviour_says(name, moments):
    now, _ = moments
    possible = is_possible(name, now)
    assert possible.sum() > 30
    assert matches(name, now._replace(waypoints=make_up(name, now)))[possible].mean() > 0.95


def test_speeds_are_named_as_the_expert_names_them(moments):
    now, labels = moments
    named = np.stack([matches(name, now) for name in LONGITUDINAL], 1)
    assert (named.sum(1) == 1).all()
    assert (named.argmax(1) == labels["longitudinal"]).mean() > 0.99


@pytest.mark.parametrize("decoder", ["scaffold_speculative", "section_diffusion", "full_diffusion"])
def test_a_forced_behaviour_is_written_and_moves_the_trajectory(decoder):
    env, obs = seeing()
    policy = untrained(env)
    stop, keep = (policy.plan(obs, decoder=decoder, longitudinal=n) for n in ("stop", "keep"))
    assert {plan["future_meta_behavior"]["longitudinal"] for plan in stop} == {"stop"}
    assert any(a["trajectory"] != b["trajectory"] for a, b in zip(stop, keep, strict=True))


def test_only_a_known_behaviour_can_be_forced_and_only_on_a_decoder():
    env, obs = seeing()
    with pytest.raises(UserError, match="lane_change_left"):
        untrained(env).plan(obs, lateral="lane_change_lef")
    with pytest.raises(UserError, match="takes no behaviour"):
        untrained(env).plan(obs, lateral="yield", decoder="regression")


@pytest.mark.parametrize("slip", [0, 0.1])
def test_a_plan_on_a_circle_looks_the_same_when_its_action_arrives(slip):
    circle = 40j * (1 - np.exp(0.2j * np.arange(1, 6))) * np.exp(1j * slip)
    plan = np.tile(circle[:, None].view(float), (2, 1, 1))
    now = np.tile([8 * np.cos(slip), 8 * np.sin(slip)], (2, 1))
    later, velocity = Bridge(5, 0.5).later(plan, now, np.array([0.3, 0]))
    np.testing.assert_allclose(later[0, :3], plan[0, :3], atol=0.15)
    np.testing.assert_allclose(velocity, now, atol=0.05)
    np.testing.assert_array_equal(later[1], plan[1])
