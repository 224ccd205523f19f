import json
import threading
import time
from contextlib import ExitStack, closing, suppress
from itertools import count
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from simgym import load_policy
from simgym.remote.server import PolicyServer
from simgym.remote.wire import pack, unpack
from tests.helpers import assert_same
from tests.toys import REACH

PICK = "simgym/ArmPick-v0"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def served(stack):
    def start(*arguments):
        server = stack.enter_context(closing(PolicyServer.of(*arguments, port=0)))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert server.is_local
        return server.address

    return start


@pytest.fixture
def foreign(stack):
    """A server like openpi's, whose `answer` gets each request and its number."""

    def start(answer):
        numbers = count()

        def attend(client):
            with suppress(ConnectionClosed):
                client.send(pack({}))
                for data in client:
                    if (reply := answer(unpack(data), next(numbers))) is None:
                        return
                    client.send(pack(reply) if isinstance(reply, dict) else reply)

        server = stack.enter_context(serve(attend, "127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return f"ws://127.0.0.1:{server.socket.getsockname()[1]}"

    return start


def homing(request, number):
    return {"actions": 3 * request["observation/offset"]}


def scores(cli, *arguments):
    code, printed = cli("eval", *arguments, "--json", "scores.json")
    assert code == 0, printed
    return json.loads(Path("scores.json").read_text())


@given(arrays(st.sampled_from(["u1", "<f4", ">f8", "?"]), st.tuples(*[st.integers(0, 3)] * 2)))
def test_arrays_cross_the_wire(values):
    assert_same(unpack(pack({"nested": {"values": values}}))["nested"]["values"], values)


@given(st.binary(max_size=60), st.integers(0, 60))
def test_damaged_messages_raise_only_value_errors(damage, at):
    whole = pack({"actions": np.zeros((2, 3)), "time": np.float32(1)})
    with suppress(ValueError):
        assert isinstance(unpack(whole[:at] + damage + whole[at + len(damage) :]), dict)


def test_the_shipped_arm_acts_alike_through_a_server(served):
    own, remote = load_policy("arm"), load_policy(served("arm"))
    envs = gym.make_vec(remote.env_id, 2, **remote.env_kwargs)
    obs, _ = envs.reset(seed=0)
    for step in range(30):
        if step == 17:
            own.reset([True, False])
            remote.reset([True, False])
        assert_same(actions := own.act(obs), remote.act(obs))
        obs, *_ = envs.step(actions)


def test_a_plain_client_sends_text_and_larger_images(served):
    address, policy = served("arm", PICK), load_policy("arm")
    obs, info = gym.make(PICK, **policy.env_kwargs).reset(seed=0)
    request = {"observation/state": obs["proprio"], "prompt": info["instruction"].upper() + "!"}
    for name in ("image", "wrist_image"):
        request[f"observation/{name}"] = obs[name].repeat(2, 0).repeat(2, 1)
    with connect(address) as client:
        client.recv()
        client.send(pack(request))
        assert_same(unpack(client.recv())["actions"][0], policy.act(obs))
        client.send(pack({}))
        assert "The request has no" in client.recv()
    with pytest.raises(InvalidStatus):
        connect(address, origin="http://localhost")


def test_eval_gives_the_same_scores_and_the_server_names_the_env(cli, served):
    address = served("tests.toys:Homing", REACH)
    own = scores(cli, "tests.toys:Homing", "--env", REACH)
    assert scores(cli, address, "--env", REACH)["cases"] == own["cases"]
    assert "--env" in cli("eval", address)[1]  # a server cannot make its client import a module
    assert cli("serve", "expert", "--env", REACH)[0] == 2


def test_keys_are_mapped_and_the_instruction_is_text(foreign):
    seen = []
    address = foreign(lambda request, _: seen.append(request) or {"a": np.zeros((10, 5))})
    env = gym.make(PICK)
    keys = {"image": "top", "wrist_image": None}
    policy = load_policy(address, env=env, keys=keys, actions_key="a", execute=4)
    obs, info = env.reset(seed=0)
    for _ in range(5):
        policy.act(obs)
    assert len(seen) == 2
    assert seen[0].keys() == {"top", "observation/state", "prompt"}
    assert seen[0]["prompt"] == info["instruction"]


def test_the_round_trip_is_latency(cli, foreign):
    address = foreign(lambda *request: time.sleep(0.002) or homing(*request))
    result = scores(cli, address, "--env", REACH, "--episodes", 2, "--latency-factor", 100)
    assert result["latency_ms"]["p50"] >= 2
    assert result["stalled_share"] > 0.5


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: None, "dropped the connection"),
        (lambda: time.sleep(1.5), "no answer within 1 s"),
        (lambda: b"\xc1", "not valid msgpack"),
        (lambda: "Traceback: out of \x1b[2J memory", "reports an error: Traceback: out of  [2J"),
        (lambda: {"action": 1}, "policy.actions_key"),
        (lambda: {"actions": np.zeros((4, 7))}, "the env takes [horizon, 2]"),
        (lambda: {"actions": np.full(2, np.nan)}, "finite numbers"),
    ],
)
def test_a_lost_policy_keeps_the_episodes_that_had_ended(cli, foreign, fault, message):
    address = foreign(lambda request, n: homing(request, n) if n < 70 else fault())
    options = "--episodes", 100, "--json", "part.json", "env.length=1", "policy.timeout=1"
    code, printed = cli("eval", address, "--env", REACH, *options)
    assert code == 2
    assert message in printed
    kept = json.loads(Path("part.json").read_text())
    assert kept["episodes"] == 50
    assert message in kept["incomplete"]


def test_a_lost_policy_keeps_the_points_of_a_report_and_the_frames_of_a_video(cli, foreign):
    address = foreign(lambda request, n: homing(request, n) if n < 33 else None)
    options = "--episodes", 2, "--only", "action_noise", "--out", "report"
    assert cli("robustness", address, "--env", REACH, *options)[0] == 2
    (policy,) = json.loads(Path("report/robustness.json").read_text())["policies"]
    assert [point["success_rate"] for point in policy["unfinished"]["action_noise"]] == [1]

    address = foreign(lambda _, n: None if n else {"actions": np.zeros((3, 5))})
    assert cli("play", address, "--env", PICK, "env.render_size=[64,36]")[0] == 2
    assert Path("play.mp4").stat().st_size


def test_no_server_is_a_clear_error(cli, served, stack):
    address = served("random", REACH)
    assert "Cannot listen" in cli("serve", "random", "--env", REACH, "--port", address[15:])[1]
    stack.close()
    code, printed = cli("eval", address, "--env", REACH)
    assert (code, "Cannot connect" in printed) == (2, True)
