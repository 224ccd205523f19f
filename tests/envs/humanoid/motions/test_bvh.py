import codecs
import contextlib
import re
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from simgym import UserError
from simgym.envs.humanoid.motions.bvh import MAX_JOINTS, parse_bvh

ARM = """HIERARCHY
ROOT Base Joint
{{
  OFFSET 9 9 9
  CHANNELS 6 {channels}
  JOINT Tip
  {{
    OFFSET 1 2 3
    CHANNELS 3 Xposition Yposition Zposition
    End Site
    {{
      OFFSET 0 1 0
    }}
  }}
}}
MOTION
Frames: 2
Frame Time: .04
0 0 0 0 0 0 0 0 0
{values} 0 0 0
"""
CHANNELS = [axis + kind for kind in ("position", "rotation") for axis in "XYZ"]
CLEAN = ARM.format(channels=" ".join(CHANNELS), values="1 2 3 40 50 60")
DECIMAL_COMMAS = re.sub(r"(?<=\d) ", ",0 ", CLEAN.replace(".04", "0,04"))


@given(
    st.sampled_from(list(permutations(CHANNELS))),
    st.lists(st.floats(1, 180), min_size=6, max_size=6),
)
def test_any_channel_order_matches_scipy(channels, values):
    text = ARM.format(channels=" ".join(channels), values=" ".join(map(repr, values)))
    named = dict(zip(channels, values, strict=True))
    order = "".join(channel[0] for channel in channels if "rotation" in channel)
    turn = Rotation.from_euler(order, [named[f"{axis}rotation"] for axis in order], degrees=True)
    expected = [named[f"{axis}position"] for axis in "XYZ"] + turn.apply([1, 3, 3])
    np.testing.assert_allclose(
        parse_bvh(text.encode(), "").world_poses([2])[2][0][1], expected, atol=1e-9
    )


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.encode("utf-16"),
        codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
        CLEAN.replace(" ", "\t").replace("\n", " \n\n").encode(),
        CLEAN.replace("Frames: ", "Frames:").replace("Time:", "Time :").rstrip().encode(),
        re.sub(r"\s+{", "{", CLEAN).encode(),
        ("# exported\n" + CLEAN.replace("End Site", "end site")).encode(),
        DECIMAL_COMMAS.encode(),
        CLEAN.replace("40 50", "40,0 50,00").encode(),
        re.sub(" +", ";", DECIMAL_COMMAS).replace("\n", ";;;\r\n").encode("utf-8-sig"),
        re.sub(" +", ",", CLEAN).replace("\n", ",,,\r\n").encode(),
        re.sub(r"\S+", r'"\g<0>"', DECIMAL_COMMAS).replace(" ", "\t").encode("utf-16"),
    ],
    ids=range(14),
)
def test_saved_forms_read_like_the_clean_file(data):
    bvh = parse_bvh(data, "")
    assert [(joint.name, joint.parent) for joint in bvh.joints] == [
        ("Base Joint", -1),
        ("Tip", 0),
        ("", 1),
    ]
    assert bvh.frame_time == 0.04
    assert bvh.joints[1].offset.tolist() == [1, 2, 3]
    assert bvh.frames.tolist() == [[0] * 9, [1, 2, 3, 40, 50, 60, 0, 0, 0]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Frames: 2", "Frames: 999999999", "999999999 frames, but the file holds 2"),
        ("Frames: 2", "Frames: 1", "1 frames, but the file holds 2"),
        (".04", "0", "line 18: Frame Time is 0"),
        (".04", "30", "line 18: Frame Time is 30"),
        ("40 50", "40 nan", "line 20: 'nan' is NaN"),
        ("40 50", "40 -1.#IND", "line 20: '-1.#IND' is not a number"),
        ("40 50", "4,000 50.5", "line 20: .*decimal points"),
        ("40 50", "40", "line 20: the frame holds 8 values.* 9 channels"),
        ("OFFSET 1 2", "OFFSET inf 2", "line 8: 'inf'"),
        ("Xrotation", "Wrotation", "line 5: unknown or repeated channel 'wrotation'"),
        ("}\nMOTION", "MOTION", "line 15: expected JOINT"),
        ("JOINT Tip", "JOINT a {" * MAX_JOINTS, "over the limit of 2000 joints"),
    ],
    ids=range(12),
)
def test_a_fault_is_named_with_its_line(old, new, message):
    with pytest.raises(UserError, match=f"^arm.bvh.*{message}"):
        parse_bvh(CLEAN.replace(old, new).encode(), "arm.bvh")


@pytest.mark.parametrize(
    ("first", "last", "offset"),
    [("0 7 0", "0 7 0", [0, 7, 0]), ("0 7 0", "5 7 0", [1, 2, 3]), ("0 0 0", "0 0 0", [1, 2, 3])],
)
def test_steady_position_channels_give_the_offset(first, last, offset):
    text = CLEAN.replace("0 0 0\n1 2 3 40 50 60 0 0 0", f"{first}\n1 2 3 40 50 60 {last}")
    assert parse_bvh(text.encode(), "").joints[1].offset.tolist() == offset


def test_a_file_cut_anywhere_is_refused():
    for length in range(len(CLEAN) - 1):
        with pytest.raises(UserError, match=r"^arm\.bvh"):
            parse_bvh(CLEAN[:length].encode(), "arm.bvh")


@given(st.integers(0, len(CLEAN)), st.integers(0, 8), st.binary(max_size=6))
def test_damage_gives_finite_frames_or_a_clear_error(at, removed, inserted):
    data = CLEAN.encode()
    with contextlib.suppress(UserError):
        assert np.isfinite(parse_bvh(data[:at] + inserted + data[at + removed :], "").frames).all()
