"""The browser view with no browser. tests/browser/ drives the page itself."""

import http.client
from itertools import islice

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from simgym import UserError
from simgym.evaluation.live import Session
from simgym.evaluation.setup import EvaluationSetup
from simgym.latency import Latency
from simgym.output.browser.page import Page, as_html
from simgym.output.browser.scenery import Scenery, simplified
from tests.conftest import HUMANOID

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server():
    with Page.served("test", 0) as page:
        yield page._server


def session(policy, env, *overrides):
    return Session(EvaluationSetup.of(policy, env, overrides), Latency(), 0)


def places(own, count=12):
    return np.array([sight.shapes.position for sight in islice(own.episode(), count)])


def test_only_this_machines_own_page_gets_in(server):
    address, port = f"127.0.0.1:{server.get_port()}", server.get_port()
    assert server.get_host() == "127.0.0.1"
    with connect(f"ws://{address}", origin=f"http://{address}", proxy=None) as own:
        assert own.response.status_code == 101
    for origin in ("https://example.com", "null", "http://127.0.0.1:1", f"http://{address}.a.org"):
        with (
            pytest.raises(InvalidStatus, match="403"),
            connect(f"ws://{address}", origin=origin, proxy=None),
        ):
            pass
    for host, status in (("localhost:9", 200), ("localhost", 200), (f"example.com:{port}", 403)):
        (link := http.client.HTTPConnection(address)).request("GET", "/", headers={"Host": host})
        answer = link.getresponse()
        assert answer.status == status
        assert status == 403 or "connect-src 'self'" in answer.getheader("Content-Security-Policy")
        link.close()


def test_no_public_address_is_given_out(server, monkeypatch):
    monkeypatch.delattr("viser._viser.ViserTunnel")
    assert server.request_share_url() is None


def test_a_fine_mesh_is_sent_with_few_faces_and_keeps_its_form():
    ball = pytest.importorskip("trimesh").creation.icosphere(5)
    points, faces = simplified(ball.triangles)
    assert 1500 < len(faces) <= 3000 < len(ball.faces)
    volume = np.linalg.det(points[faces]).sum() / 6
    assert volume == pytest.approx(ball.volume, rel=0.02)
    points, faces = simplified(ball.triangles[:100])
    np.testing.assert_array_equal(points[faces], ball.triangles[:100])


def test_text_stays_text():
    assert "<i" not in as_html({"<i>": "<img src=x>"})


def test_an_episode_repeats_until_something_is_changed():
    own = session("humanoid-teacher", HUMANOID)
    plain = places(own)
    np.testing.assert_array_equal(places(own), plain)
    own.levels["action_noise"] = 1.0
    assert not np.allclose(places(own), plain)
    own.levels["action_noise"] = 0.0
    sights = own.episode()
    np.testing.assert_array_equal(next(sights).shapes.position, plain[0])
    own.push(np.array([0.0, 2.0]))
    assert [*islice(sights, 11)][-1].focus[1] > 0.1
    own.is_steered, own.command = True, [1, 0, 0]
    assert next(own.episode()).notes["Motion"].startswith("live")


def test_a_typed_instruction_is_carried_out_and_one_that_does_not_fit_is_dropped():
    own = session("expert", "simgym/ArmPick-v0", "env.obs=state")
    first = next(own.episode()).notes
    own.text = "sing a song"
    with pytest.warns(UserWarning, match="cannot succeed"):
        assert next(own.episode()).notes["Instruction"] == "sing a song"
    own.text = "put the purple cube in the white bin"
    with pytest.raises(UserError):
        next(own.episode())
    assert next(own.episode()).notes == first
    own.text = text = f"put the {first['Objects'].split(', ')[-1]} in the black bin"
    last = [*own.episode()][-1].notes
    assert (last["Instruction"], last["Last ending"][:7], own.text) == (text, "success", text)


@pytest.mark.parametrize("env", [HUMANOID, "simgym/ArmSort-v0", "simgym/Drive-v0", "Ant-v5"])
def test_every_visible_shape_is_sent(server, env):
    scenery = Scenery(server.scene)
    for sight in islice(session("random", env).episode(), 2):
        scenery.show(sight)
    sent = np.vstack([solid.batched_positions for solid in scenery._solids.values()])
    shown = sight.shapes.position[sight.shapes.rgba[:, 3] > 0] - sight.focus
    gaps = np.abs(shown[:, None] - sent).max(axis=2).min(axis=1)
    assert (gaps > 1e-3).sum() <= 1  # the ground is lowered
