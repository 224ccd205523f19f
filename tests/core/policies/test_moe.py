import numpy as np
import pytest
import torch

from simgym import NonFiniteError, UserError
from simgym.evaluation.routing import count_switches
from simgym.policies.experts import Choice, Experts, SwiGlu
from simgym.policies.router import Router, RouterSettings
from simgym.utils.arrays import take
from tests.trackers import in_one_pass, play, stream, tracker


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"layers": 3, "kv_heads": 2, "shared_hidden": 0},
        {"experts": 0},
        {"router": {"inputs": "proprio", "smoothing": 0}, "sharp_frames": 3},
        {"averaged": "error"},
    ],
)
def test_cached_steps_equal_one_pass_over_several_wraps(settings):
    runner, observations = tracker(**settings), stream(2, 4 * 64 + 9)
    stepped = play(runner, observations)
    assert stepped.std() > 0.1
    np.testing.assert_allclose(stepped, in_one_pass(runner, observations), atol=1e-4)


def test_it_sees_exactly_its_window():
    runner, observations = tracker(), stream(1, 70)
    runner.policy.layers[0].attention.age_bias.data.zero_()
    before = play(runner, observations)
    observations["proprio"][0, 3] += 5
    changed = (play(runner, observations) != before).any(2)[0]
    assert np.flatnonzero(changed).tolist() == list(range(3, 3 + 64))


@pytest.mark.slow
def test_rows_equal_solo_runs_and_a_reset_row_a_fresh_policy():
    runner, observations = tracker(), stream(3, 90)
    together = play(runner, observations, {75: [False, True, False]})
    np.testing.assert_allclose(together[:1], play(runner, take(observations, [0])), atol=1e-5)
    fresh = play(tracker(), take(observations, np.s_[1:2, 75:]))
    np.testing.assert_allclose(together[1:2, 75:], fresh, atol=1e-5)


def test_experts_equal_the_gated_sum_and_the_others_are_never_read():
    torch.manual_seed(0)
    experts, tokens = Experts(SwiGlu(6, 4) for _ in range(9)), torch.randn(2, 5, 6)
    choice = Choice.top(torch.rand(2, 5, 9) * (torch.arange(9) < 5), 2)
    everyone = torch.stack([expert(tokens) for expert in experts], 2)
    picked = everyone.take_along_dim(choice.experts[..., None], 2)
    wanted = (picked * choice.gates[..., None]).sum(2).detach()
    idle = [weights for expert in list(experts)[5:] for weights in expert.parameters()]
    for weights in idle:
        weights.data.fill_(torch.nan)
    outputs = experts(tokens, choice)
    torch.testing.assert_close(outputs, wanted)
    outputs.sum().backward()
    assert [weights.grad for weights in idle] == [None] * 8
    assert experts[int(choice.experts[0, 0, 0])].up.grad.abs().sum() > 0


def test_the_default_router_has_about_100_000_weights_and_picks_2_of_64():
    runner = tracker()
    assert sum(w.numel() for w in runner.policy.router.parameters()) == pytest.approx(1e5, rel=0.02)
    play(runner, stream(3, 1))
    assert len(runner.policy.layers[0].experts) == 64
    assert runner.policy.details["experts"].shape == (3, 2)
    np.testing.assert_allclose(runner.policy.details["gates"].sum(1), 1, 1e-6)


@pytest.mark.parametrize(("inputs", "felt"), [((), False), ("proprio", True), ("error", False)])
def test_the_router_reads_the_robot_only_if_asked(inputs, felt):
    model = tracker(router={"inputs": inputs}).policy
    obs = {key: torch.from_numpy(part[:, 0]) for key, part in stream(2, 1).items()}
    moved = model.route(model.read(obs | {"proprio": obs["proprio"] + 1}))
    assert (not torch.equal(moved, model.route(model.read(obs)))) == felt


def test_kinematic_filters_detect_pose_velocity_and_acceleration():
    def answers(filters):
        first = Router(RouterSettings(filters=filters), 16, 47, 0, 64).convolutions[0].weight
        motions = torch.tensor([[1.0, 1, 1], [-1, 0, 1], [1, -2, 1]])
        return ((first @ motions.T).abs().sum(1) > 1e-4).tolist()

    assert answers("kinematic")[:3] == torch.eye(3, dtype=bool).tolist()
    assert np.all(answers("random"))


@pytest.mark.slow
def test_the_moving_average_calms_the_routing():
    def switches(smoothing):
        runner, observations, used = tracker(router={"smoothing": smoothing}), stream(4, 60), []
        for time in range(60):
            runner.act(take(observations, np.s_[:, time]))
            used.append(runner.policy.details["experts"])
        return count_switches(np.stack(used, 1)).mean()

    assert switches(0.85) < switches(0) / 2


def test_nan_is_refused_and_leaves_the_cache_clean():
    runner, observations = tracker(), stream(1, 3)
    wanted = play(runner, observations)
    play(runner, take(observations, np.s_[:, :2]))
    last = take(observations, np.s_[:, 2])
    with pytest.raises(NonFiniteError, match="observation"):
        runner.act(last | {"error": last["error"] * np.nan})
    np.testing.assert_array_equal(runner.act(last), wanted[:, 2])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"heads": 3, "kv_heads": 2}, "multiple of kv_heads"),
        ({"experts": 1}, "at most experts"),
        ({"experts": 0, "shared_hidden": 0}, "needs a shared_hidden"),
        ({"inputs": ["proprio", "error"]}, "must hold `reference`"),
        ({"sharp_frames": 16}, "17 or more frames"),
        ({"router": {"channels": [4] * 8}}, "17 or more frames"),
        ({"router": {"inputs": "privileged"}}, "proprio"),
        ({"router": {"smoothing": 1}}, "less than 1"),
    ],
)
def test_impossible_settings_are_refused(settings, cause):
    with pytest.raises(UserError, match=cause):
        tracker(**settings)
