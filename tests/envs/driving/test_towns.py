import numpy as np
import pytest

from simgym.envs.driving.generated.names import TOWNS
from simgym.envs.driving.layouts.maps import draw_map
from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.model.scene import NONE, Scene, positions_of
from simgym.envs.driving.recorded import lines
from simgym.envs.driving.recorded.recording import Lane, Recording, Signal, UnusableError
from simgym.envs.driving.towns.room import CAPACITY
from simgym.envs.driving.towns.town import Town
from simgym.utils.arrays import take
from tests.envs.driving.helpers import assert_valid_start, finish, make
from tests.envs.driving.recordings import ORIGIN, commonroad


def crossroads(side=1, yields=(), lights=False):
    """Four arms that go straight on. Arm n heads n quarter turns from the x axis."""
    lanes, signals = {}, []
    for arm in range(4):
        for name, span in {"in": (-120, -8), "way": (-8, 8), "out": (8, 120)}.items():
            line = ((np.array(span) - 1.8j * side) * 1j**arm)[:, None].view(float)
            onto = {"in": [f"way{arm}"], "way": [f"out{arm}"], "out": []}[name]
            lanes[f"{name}{arm}"] = Lane(line, 3.6, onto, 10.0, -(name == "in" and arm in yields))
        line = lanes[f"in{arm}"].centre
        signals += [Signal(line[-1], lines.last_direction(line), 3.6, np.array([k.DARK]))] * lights
    return Recording(0.1, lanes, [], [], signals=signals)


def minor_arms(town):
    nodes = town.network.nodes
    return {int(lane) // 3 for lane in nodes["lane"][nodes["minor"] > 0]}


@pytest.mark.parametrize("side", [1, -1])
def test_the_driving_side_and_the_junction_follow_from_the_lanes(side):
    network = Town(crossroads(side)).network
    assert network.side == side
    inside = np.abs(positions_of(network.nodes)).max(1) < 9
    assert network.nodes["in_junction"][inside].any()
    assert not network.nodes["in_junction"][~inside].any()


@pytest.mark.parametrize("yields", [(0, 2), (1, 3)])
def test_a_maps_priorities_decide_who_gives_way(yields):
    assert minor_arms(Town(crossroads(yields=yields))) == set(yields)


def test_with_no_priorities_one_road_still_goes_first():
    assert minor_arms(Town(crossroads())) in ({0, 2}, {1, 3})


def test_a_roundabout_with_no_signs_gives_its_ring_priority():
    recording = draw_map("roundabout", 1)
    ring = [n for n, lane in enumerate(recording.lanes.values()) if lane.priority > 0]
    for lane in recording.lanes.values():
        lane.priority = 0
    nodes = Town(recording).network.nodes
    on_ring = np.isin(nodes["lane"], ring)
    assert nodes["in_junction"][on_ring].any()
    assert not nodes["minor"][on_ring].any()
    assert nodes["minor"][~on_ring].any()


def test_crossing_streams_never_have_green_together():
    town, scenes = Town(crossroads(lights=True)), Scene.empty(1, CAPACITY)
    assert not minor_arms(town)
    for seed in range(0, 5_000_000, 1_000_000):
        town.lay(scenes, 0, seed)
        count = scenes.status["signals"][0]
        along_x = np.abs(scenes.signals["cos"][0, :count]) > 0.9
        going = scenes.colours[0, :count] != k.RED
        assert going.any(1).all()
        assert not (going[along_x].any(0) & going[~along_x].any(0)).any()


def test_a_map_with_no_room_for_a_route_is_refused():
    stub = Recording(0.1, {"1": Lane(np.array([[0.0, 0.0], [25.0, 0.0]]))}, [], [])
    with pytest.raises(UnusableError, match="no route of 30 m"):
        Town(stub)


def test_a_recordings_map_takes_generated_traffic_in_the_files_own_frame():
    env = make(commonroad(), 8, traffic="generated")
    assert_valid_start(env)
    assert set(env.ego_id) == {""}
    assert np.abs(env.pose[:, :2] - ORIGIN).max() < 220
    assert len(set(env.pose[:, 0])) == 8
    assert finish(env)["is_success"].all()


@pytest.mark.slow
def test_the_expert_drives_the_towns_and_a_blind_driver_does_not():
    names = list(TOWNS) * 4
    env = make("towns", len(names), options={"scene": names})
    assert_valid_start(env)
    gated = env.scenes.users["gate"][:, 0] != NONE
    assert 0.5 < gated.mean() < 1
    assert finish(env)["is_success"].mean() >= 0.9
    blind = make("towns", len(names), options={"scene": names}, expert="blind")
    assert finish(blind)["is_success"].mean() < 0.6


@pytest.mark.slow
def test_a_snapshot_of_a_town_goes_on_alike_in_another_env():
    env, twin = make(["suburb", "lights"], 4), make(["suburb", "lights"], 4, seed=1)
    for _ in range(20):
        env.step(env.expert_action())
    twin.set_state(env.get_state())
    for _ in range(60):
        own, other = (one.step(one.expert_action())[0] for one in (env, twin))
    np.testing.assert_equal(own, other)


def test_one_view_of_either_side_has_three_right_futures():
    env = make("either_side", 32, action="trajectory")
    chosen = [set() for _ in range(32)]

    def note(live):
        labels = env.labels()
        for row in np.flatnonzero(live):
            chosen[row].add(int(labels["lateral"][row]))

    assert finish(env, watch=note)["is_success"].all()
    names = env.label_spec["lateral"]["vocabulary"]
    sides = np.sign(env.pose[:, 1] - env.others_pos[:, 0, 1])
    assert {"lane_change_left", "lane_change_right"} <= {names[n] for one in chosen for n in one}
    assert set(sides) == {-1, 1}
    assert 3 < (env.scenes.users["cue"][:, 1] < 10).sum() < 20


def test_the_route_is_the_lanes_middle_and_not_the_log():
    """The log of car 1 keeps 0.8 m to the left of its lane's middle."""
    path = commonroad()
    text = path.read_text().split('<dynamicObstacle id="1">')
    first, rest = text[1].split("</dynamicObstacle>", 1)
    moved = first.replace(f"<y>{ORIGIN[1]:.4f}</y>", f"<y>{ORIGIN[1] + 0.8:.4f}</y>")
    path.write_text(f'{text[0]}<dynamicObstacle id="1">{moved}</dynamicObstacle>{rest}')
    env = make(path, ego="1")
    route = take(env.reset(seed=0)[0], 0)["route"]
    np.testing.assert_allclose(route[1:16:2], -0.8, atol=0.1)
    np.testing.assert_allclose(route[:10:2], [0, 4, 8, 12, 17], atol=0.1)


def test_the_policy_is_told_its_delays():
    late = {"observation_delay": {"ms": 130}, "action_delay": {"ms": 250}}
    env = make("following", 2, action="trajectory", disturbances=late)
    np.testing.assert_allclose(env.step(env.expert_action())[0]["delay"], [[0.13, 0.25]] * 2)
    assert set(make(navigation=False).single_observation_space).isdisjoint({"route", "delay"})
