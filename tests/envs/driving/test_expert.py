import numpy as np
import pytest

from simgym.envs.driving.expert import words
from simgym.envs.driving.expert.flags import FLAG_OF_KIND, FLAGS
from simgym.envs.driving.generated.names import FAMILIES
from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.model.scene import EGO
from tests.envs.driving.helpers import empty_road, finish, make, put
from tests.helpers import assert_same


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_the_expert_succeeds_where_coasting_and_blindness_fail(family):
    for action in ("control", "trajectory"):
        assert finish(make(family, 60, action=action))["is_success"].mean() >= 0.95
    assert finish(make(family, 200, expert="blind"))["is_success"].mean() < 0.15
    assert finish(make(family, 200), lambda: np.zeros((200, 2)))["is_success"].mean() < 0.15


def test_the_blind_expert_can_drive_an_empty_road():
    assert finish(make("multilane", 20, vehicles=0, expert="blind"))["is_success"].all()


def test_it_recovers_from_another_drivers_states():
    env, random = make(count=100), np.random.default_rng(0)
    for _ in range(3):
        error = random.uniform(-1, 1, (100, 2)) * (0.5, 0.06)
        for _ in range(8):
            env.step(env.expert_action() + error)
    assert finish(env)["is_success"].mean() > 0.9


def test_labels_fit_their_spec_and_change_nothing():
    env = make(count=26)
    before, labels = env.get_state(), env.labels()
    assert_same(env.get_state(), before)
    assert labels.keys() == env.label_spec.keys()
    for name, spec in env.label_spec.items():
        assert labels[name].shape == (26, *spec["shape"])
    np.testing.assert_array_equal(labels["action"], env.expert_action())


def test_the_plan_is_where_the_expert_then_drives():
    env = make("debris", 20)
    start, plans = env.pose, env.labels()["trajectory"]
    for second in range(5):
        for _ in range(10):
            env.step(env.expert_action())
        moved = (env.pose - start)[:, :2] @ [1, 1j] * np.exp(-1j * start[:, 2])
        assert np.median(np.abs(moved - plans[:, second] @ [1, 1j])) < 0.01


def test_the_plan_does_not_know_when_a_light_will_change():
    env = make("lights", 20)
    plans = env.labels()["trajectory"]
    env.scenes.colours[:, :, 1:] = k.GREEN
    np.testing.assert_array_equal(env.labels()["trajectory"], plans)


def answers(scene, count=8):
    env, found = make(scene, count, action="trajectory"), []
    finish(env, watch=lambda live: found.extend(map(env.describe, np.flatnonzero(live))))
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("scene", "cause", "flag", "behaviour"),
    [
        ("follow_pickup", "the pickup ahead sets the pace", "nearby_vehicle", "lane_follow"),
        ("night_left_turn", "goes first", "conflicting_vehicle", "yield"),
        ("multilane_right_turn", "my route turns", "traffic_element", "right_turn"),
        ("green_light", "the light is green", "traffic_element", "straight"),
        ("rainy_stop_left", "stop sign, so i make a full", "weather_condition", "stop"),
        ("rainy_stop_left", "take the turn. the wet road", "weather_condition", "left_turn"),
        ("multilane", "is slow and the next lane is free", "nearby_vehicle", "lane_change_left"),
        ("multilane", "is moving into my lane", "conflicting_vehicle", "decelerate"),
        ("lights", "the light is red", "traffic_element", "stop"),
        ("pedestrian", "the pedestrian is crossing", "pedestrian", "yield"),
        ("animal", "the animal is crossing", "animal", "decelerate"),
        ("cyclist", "the cyclist blocks my lane", "cyclist", "overtake"),
        ("road_works", "the cone blocks my lane", "construction", "overtake"),
        ("debris", "the crate blocks my lane", "road_hazard", "overtake"),
        ("heavy_vehicle", "the bus blocks my lane", "special_vehicle", "accelerate"),
        ("door", "the open door blocks my lane", "door_opening_vehicle", "overtake"),
        ("emergency", "the ambulance at the junction", "emergency_vehicle", "yield"),
    ],
)
def test_the_four_parts_agree_on_what_happens(scene, cause, flag, behaviour):
    assert any(
        cause in answer["explanation"]
        and answer["critical_objects"][flag] == "yes"
        and behaviour in answer["future_meta_behavior"].values()
        for answer in answers(scene)
    )


def test_the_explanation_names_the_one_whose_removal_changes_the_plan():
    env = empty_road()
    put(env, k.TRUCK, 20.0, left=-12.0)
    free = env.describe()
    walker = put(env, k.PEDESTRIAN, 45.0, left=-3.0, speed=1.0, turn=np.pi / 2)
    held = env.describe()
    assert "truck" not in free["explanation"]
    assert held["explanation"].startswith("the pedestrian is crossing my path")
    assert held["trajectory"][2][0] < free["trajectory"][2][0] - 10
    walker["mode"] = k.ABSENT
    assert env.describe() == free


def test_explanations_are_padded_no_further_than_the_longest():
    assert words._TOKENS[..., -1].any()


def test_what_is_behind_or_hidden_sets_no_flag():
    env = empty_road()
    put(env, k.CYCLIST, -10.0)
    put(env, k.PEDESTRIAN, 25.0, left=10.0)
    assert [FLAGS[n] for n in np.flatnonzero(env.labels()["critical_objects"][0, :5])] == [
        "pedestrian"
    ]
    put(env, k.BUS, 12.0, left=4.8)
    assert not env.labels()["critical_objects"][0, FLAGS.index("pedestrian")]


@pytest.mark.slow
@pytest.mark.parametrize("flag", FLAGS)
def test_whatever_sets_a_flag_is_in_the_image(flag):
    """Taking it away must change pixels, by day and night and in all weathers."""
    index = FLAGS.index(flag)
    kinds = [kind for kind, own in enumerate(FLAG_OF_KIND) if own == index]
    kinds = list(range(k.CYCLIST)) if flag in ("nearby_vehicle", "conflicting_vehicle") else kinds
    env, changes = make(count=78, obs="camera", action="trajectory", past_frames=0), []
    for _ in range(8):
        for _ in range(2):
            env.step(env.expert_action())
        rows, state = np.flatnonzero(env.labels()["critical_objects"][:, index]), env.get_state()
        images = [env.cameras.look(row) for row in rows]
        gone = np.isin(env.scenes.users["kind"], kinds)
        gone[:, EGO] = False
        env.scenes.users["mode"][gone] = k.ABSENT
        env.scenes.status["signals"] *= flag != "traffic_element"
        for name in ("rain", "fog"):
            env.scenes.status[name] *= flag != "weather_condition"
        changes += [
            np.abs(env.cameras.look(r) - i.astype(int)).max()
            for r, i in zip(rows, images, strict=True)
        ]
        env.set_state(state)
    assert len(changes) >= 5
    assert min(changes) >= 10


def test_a_sighting_is_where_the_person_is_drawn():
    env = empty_road(obs="camera", past_frames=0)
    env.scenes.status["daylight"], env.scenes.status["rain"], env.scenes.status["fog"] = 1, 0, 0
    for ahead, left in [(20, 3), (6, 14), (9, -12)]:
        before, walker = env.cameras.look(0), put(env, k.PEDESTRIAN, ahead, left)
        rows, columns = np.nonzero((env.cameras.look(0) != before).any(2))
        labels = env.labels()
        column, row, distance, *_ = labels["sightings"][0, 0]
        assert columns.min() <= 288 * column <= columns.max() + 1
        assert rows.min() <= 48 * row <= rows.mean() + 1
        assert distance == pytest.approx(np.hypot(ahead, left), abs=0.01)
        assert np.argwhere(labels["traits"][0]).tolist() == [[0, FLAGS.index("pedestrian")]]
        walker["mode"] = k.ABSENT
