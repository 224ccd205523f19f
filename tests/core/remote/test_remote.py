import json
import shutil
import socket
import threading
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect
from websockets.sync.server import serve

from simgym import UserError, load_policy
from simgym.adapters.making import hash_env
from simgym.latency import Latency
from simgym.output.progress import showing_progress
from simgym.policies.base import ChunkedPolicy
from simgym.remote import connection
from simgym.remote.wire import pack, unpack
from simgym.serving import seats
from simgym.serving.server import PolicyServer
from simgym.serving.session import Footprint, fitted
from tests.conftest import HUMANOID, ROOT
from tests.helpers import assert_same
from tests.released import DATA
from tests.toys import REACH, Counter

PICK = "simgym/ArmPick-v0"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def served(stack):
    def start(*arguments, port=0, **options):
        server = stack.enter_context(closing(PolicyServer.of(*arguments, port=port, **options)))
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
    code, printed = cli("eval", *arguments, "--json", path := Path("scores.json"))
    assert code == 0, printed
    result = json.loads(path.read_text())
    path.unlink()
    return result


@given(arrays(st.sampled_from(["u1", "<f4", ">f8", "?"]), st.tuples(*[st.integers(0, 3)] * 2)))
def test_arrays_cross_the_wire(values):
    assert_same(unpack(pack({"nested": {"values": values}}))["nested"]["values"], values)


@given(st.binary(max_size=60), st.integers(0, 60))
def test_damaged_messages_raise_only_value_errors(damage, at):
    whole = pack({"actions": np.zeros((2, 3)), "time": np.float32(1)})
    with suppress(ValueError):
        assert isinstance(unpack(whole[:at] + damage + whole[at + len(damage) :]), dict)


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize(("name", "ms"), [("arm", 30), ("arm", 130), ("drive", 30)])
def test_a_late_chunk_is_joined_alike_through_a_server(served, name, ms):
    own, remote = load_policy(name), load_policy(served(name))
    envs = gym.make_vec(own.env_id, 1, **own.env_kwargs)
    obs, _ = envs.reset(seed=0)
    for policy in (own, remote):
        policy.set_latency(Latency(ms=ms), env=envs)
    for _ in range(8):
        assert_same(actions := own.act(obs), remote.act(obs))
        obs, *_ = envs.step(actions)


@pytest.mark.slow
def test_other_keys_and_a_prompt_leave_each_env_its_own_memory(served):
    own = load_policy("arm")
    envs = gym.make_vec(own.env_id, 2, **own.env_kwargs)
    obs, info = envs.reset(seed=0)
    remote = load_policy(served("arm"), keys={"proprio": "proprio"}, prompt=info["instruction"][0])
    for _ in range(9):
        actions = own.act(obs | {"text": obs["text"][[0, 0]]})
        assert_same(remote.act(obs), actions)
        obs, *_ = envs.step(actions)


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.parametrize("command", ["play", "serve"])
def test_a_stored_policy_names_code_only_when_trusted(cli, command):
    about = next(Path(shutil.copytree(DATA / "run-format-1", "got")).rglob("policy.json"))
    content = json.loads(about.read_text())
    content["experiment"]["env"] = {"id": "os:mkdir", "path": "marker"}
    about.write_text(json.dumps(content))
    code, printed = cli(command, "got")
    assert (code, "--trust" in printed, Path("marker").exists()) == (2, True, False)
    cli(command, "got", "--trust")
    assert Path("marker").exists()


@pytest.mark.slow
def test_a_served_policy_knows_its_robot_by_content(stack):
    shutil.copytree(ROOT / "assets/robots", "bot")
    runner = load_policy("humanoid-teacher")
    runner.env_kwargs["robot"] = "/elsewhere/g1.yaml"
    runner.inputs = hash_env(HUMANOID, {"robot": "bot/g1.yaml"})
    server = stack.enter_context(closing(PolicyServer(lambda: runner, port=0)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    env = gym.make(HUMANOID, **runner.env_kwargs | {"robot": "bot/g1.yaml", "motions": "stand"})
    assert load_policy(server.address, env=env).inputs == runner.inputs
    Path("bot/g1.yaml").write_text(Path("bot/g1.yaml").read_text().replace("99.10", "20"))
    with pytest.raises(UserError, match=r"g1\.yaml has changed"):
        load_policy(server.address, env=env)


def test_no_server_is_a_clear_error(cli, served, stack):
    address = served("random", REACH)
    assert "Cannot listen" in cli("serve", "random", "--env", REACH, "--port", address[15:])[1]
    stack.close()
    code, printed = cli("eval", address, "--env", REACH, "policy.timeout=0.1")
    assert (code, "Cannot connect" in printed) == (2, True)
    assert printed.count("Waiting for a server") == 1


def test_a_client_waits_for_a_server_that_is_still_loading(cli, served, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setattr(connection, "say", lambda _: served("random", REACH, port=port))
    assert scores(cli, f"ws://localhost:{port}", "--env", REACH, "--episodes", 2)["episodes"] == 2


class Plain:
    """A client like openpi's, which takes an answer in text for an error."""

    def __init__(self, address, stack):
        self.socket = stack.enter_context(connect(address))
        self.first = self.socket.recv()

    def infer(self, **more):
        obs = dict.fromkeys(("offset", "constant", "privileged"), np.zeros(2))
        self.socket.send(pack(obs | more))
        return answer if isinstance(answer := self.socket.recv(), str) else unpack(answer)


def test_a_client_that_does_not_reset_a_policy_with_memory_is_warned_once(served, stack, capsys):
    address = served("tests.toys:Counter", REACH)
    careless, careful = Plain(address, stack), Plain(address, stack)
    with showing_progress():
        assert "reset: true" in careless.infer()["warning"]
        others = [careless.infer(), careful.infer(reset=True), careful.infer()]
        others.append(Plain(served(str(DATA / "run-format-1")), stack).infer())
    assert ["warning" in answer for answer in others] == [False] * 4
    assert capsys.readouterr().err.count("Warning: The policy has memory") == 1
    assert careful.infer(reset=True)["actions"][0, 0] == 0


class Hasty(ChunkedPolicy):
    execute = 2

    def __init__(self, observation_space, action_space):
        self.counter = Counter(observation_space, action_space, horizon=6)

    def decide_for(self, asking, obs, time):
        return self.counter.decide(obs, time)


@pytest.mark.parametrize(("actions", "length"), [(None, 2), (5, 5), ("all", 6)])
def test_an_answer_has_as_many_actions_as_asked_and_time_follows_them(
    served, stack, actions, length
):
    client = Plain(served(f"{__name__}:Hasty", REACH, actions=actions), stack)
    client.infer()
    np.testing.assert_allclose(
        client.infer()["actions"], [[0.1 * length, n] for n in range(length)]
    )


def test_a_wrong_number_of_actions_is_named(cli, served, stack):
    assert "plans 4" in Plain(served("tests.toys:Counter", REACH, actions=5), stack).infer()
    assert "--actions takes" in cli("serve", "random", "--env", REACH, "--actions", 0)[1]


@pytest.mark.parametrize(
    ("shape", "box"), [((96, 288), (75, 0, 74, 224)), ((8, 4), (0, 56, 224, 112))]
)
def test_openpis_padding_is_cut_off(shape, box):
    """`box` is where `resize_with_pad` puts such an image: its top, left, height and width."""
    top, left, height, width = box
    padded = np.zeros((224, 224, 3), np.uint8)
    padded[top : top + height, left : left + width] = 200
    assert_same(fitted(padded, (*shape, 3)), np.full((*shape, 3), 200))
    assert fitted(padded + 1, (*shape, 3)).shape == padded.shape  # a square picture is not cut


def health(address):
    link = HTTPConnection(address.removeprefix("ws://"))
    with closing(link):
        link.request("GET", "/healthz")
        return link.getresponse().status


def test_silent_clients_make_room_and_busy_ones_do_not(served, stack, monkeypatch):
    monkeypatch.setattr(seats, "MAX_CLIENTS", 2)
    address = served("tests.toys:Homing", REACH)
    busy, silent = Plain(address, stack), Plain(address, stack)
    busy.infer()
    assert health(address) == 200
    late = Plain(address, stack)
    assert "actions" in late.infer()
    with pytest.raises(ConnectionClosed, match="another needed its place"):
        silent.socket.recv(10)
    assert "its limit" in Plain(address, stack).first
    assert health(address) == 503

    monkeypatch.setattr(seats, "KEPT_SECONDS", 0)
    late.infer()
    assert "actions" in Plain(address, stack).infer()
    assert "actions" in busy.infer()


def test_a_silent_client_times_out(served, stack):
    client = Plain(served("random", REACH, timeout=0.05), stack)
    with pytest.raises(ConnectionClosed, match=r"silent for 0\.05 s"):
        client.socket.recv(10)


def test_the_batch_limit_follows_the_memory(served, monkeypatch):
    assert 2000 < Footprint(load_policy("humanoid")).largest_batch() < 20_000
    obs = dict.fromkeys(("offset", "constant", "privileged"), np.zeros((500, 2)))
    address = served("tests.toys:Homing", REACH)
    assert len(load_policy(address).act(obs)) == 500
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=2**24))
    with pytest.raises(UserError, match=r"has 500 envs, and the server has memory for 2\d\d"):
        load_policy(address).act(obs)
    assert len(load_policy(served("random", REACH, max_batch=500)).act(obs)) == 500
