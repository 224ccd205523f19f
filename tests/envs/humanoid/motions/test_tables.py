import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from simgym import UserError
from simgym.envs.humanoid.motions.formats.joints import G1
from tests.envs.humanoid.motions.writers import read

TIMES = np.arange(16) / 60
EULER = np.outer(1 + TIMES, [0.1, 0.35, -1.5])
# Turned about the world's x, then its y, then its z.
ROLL, PITCH, YAW = (Rotation.from_rotvec(EULER * axis) for axis in np.eye(3))
QUATERNIONS = (YAW * PITCH * ROLL).as_quat(scalar_first=True)
PLACES, JOINTS = (
    np.outer(1 + TIMES, [12, -0.5, 0.7]),
    np.outer(1 - TIMES, np.linspace(-0.3, 0.3, 29)),
)
QPOS = np.hstack([PLACES, QUATERNIONS, JOINTS])
ROOT = ["root_x", "root_y", "root_z", "root_qw", "root_qx", "root_qy", "root_qz"]
LAFAN1 = QPOS[:, [0, 1, 2, 4, 5, 6, 3, *range(7, 36)]]


def text(header, *columns, above=""):
    rows = [",".join(f"{value:.6f}" for value in row) for row in np.column_stack(columns)]
    return above + "\n".join([",".join(header)] * bool(header) + rows) + "\n"


def bones_seed(scale=100):
    root = [f"root_{kind}{axis}" for kind in ("translate", "rotate") for axis in "XYZ"]
    header = ["Frame", *root, *(f"{name}_dof" for name in G1)]
    return text(header, range(16), scale * PLACES, np.degrees(EULER), np.degrees(JOINTS))


def named(pattern="{}", times=TIMES, time="time", above=""):
    return text([time, *ROOT, *map(pattern.format, G1)], times, QPOS, above=above)


SHORT = [name.removesuffix("_joint") for name in G1]
UNITS = [f"{axis} (mm)" for axis in "XYZ"] + [
    f"{name} [deg]" for name in ("roll", "pitch", "yaw", *SHORT)
]
TABLES = {
    # The text and its rate, which is negative where the text does not state it.
    "lafan1": (text([], LAFAN1), -30),
    "row-numbers": (text([], range(16), LAFAN1), -30),
    "pandas": (text(["", *map(str, range(36))], range(16), LAFAN1), -30),
    "bare-times": (text([], 5 + TIMES, LAFAN1), 60),
    "comment": (text([], LAFAN1, above="# take 3\n# fps: 59.94\n"), 59.94),
    "bones-seed": (bones_seed(), -120),
    "prefix": (named("dof_{}", above="# robot: g1\n# sample_rate: 60.000000\n"), 60),
    "namespace": (named("g1/{}.pos").upper(), 60),
    "milliseconds": (named(times=1000 * TIMES, time="time_ms"), 60),
    "epoch": (named(times=1.7e9 + TIMES, time="timestamp"), 60),
    "savetxt": ("# " + named(), 60),
    "units": (text(UNITS, 1000 * PLACES, np.degrees(EULER), np.degrees(JOINTS)), -30),
    "axes": (text([*"xyzwxyz", *G1], QPOS), -30),
    "last-unnamed": (text([*ROOT, *G1, ""], QPOS, range(16)), -30),
    "numbered": (text([*ROOT, *(f"joint_{n}" for n in range(29))], QPOS), -30),
    "speeds": (text([*(f"{n}_vel" for n in G1), *ROOT, *SHORT], -JOINTS, QPOS), -30),
    "labels": (named().replace("\n", ",take.bvh\n"), 60),
}
SAVES = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "semicolons": lambda text: (
        "sep=;\n" + text.replace(",", ";").replace(".", ",") + ";;;\n"
    ).encode(),
    "unicode": lambda text: text.replace(",", "\t").encode("utf-16"),
    "spaced": lambda text: text.replace(",", ", ").encode(),
    "quoted": lambda text: "".join(
        '"' + '","'.join(cell.replace(".", ",") for cell in line.split(",")) + '"\n'
        for line in text.splitlines()
    ).encode(),
}


@pytest.mark.parametrize("name", TABLES)
def test_one_motion_in_every_table_is_one_motion(robot, name):
    content, fps = TABLES[name]
    for how, save in SAVES.items():
        (found,) = read(robot, save(content))
        np.testing.assert_allclose(found.motion.qpos(), QPOS, atol=2e-6, err_msg=how)
        assert found.motion.fps == abs(fps), how
        assert [f"{-fps} fps" in n and "--csv-fps" in n for n in found.notes] == [True] * (fps < 0)
    for hints in ({"fps": 25}, {"fps": 7, "csv_fps": 25}):
        (found,) = read(robot, content, **hints)
        assert (found.motion.fps, found.notes) == (max(fps, 0) or 25, ())


@settings(max_examples=15)
@given(st.permutations(range(38)))
def test_columns_are_found_in_any_order(robot, order):
    header, values = np.array(["", "time", *ROOT, *G1]), np.c_[range(16), TIMES, QPOS]
    (found,) = read(robot, text(list(header[order]), values[:, order]))
    np.testing.assert_allclose(found.motion.qpos(), QPOS, atol=2e-6)


def test_joints_that_one_side_lacks_are_named(robot):
    (found,) = read(robot, text([*ROOT, *G1[:-1]], QPOS[:, :-1]), fps=30)
    np.testing.assert_allclose(found.motion.joints, JOINTS * (np.arange(29) < 28), atol=2e-6)
    assert found.notes == ("It lacks the robot's right_wrist_yaw_joint, which stay at 0.",)
    (found,) = read(robot, text(["thumb_joint", *ROOT, *G1], TIMES, QPOS), fps=30)
    np.testing.assert_allclose(found.motion.joints, JOINTS, atol=2e-6)
    assert found.notes == ("The robot lacks its thumb_joint, which were left out.",)


def test_dropped_rows_are_bridged(robot):
    kept = np.r_[:5, 9:16]
    (found,) = read(robot, text(["t", *ROOT, *G1], TIMES[kept], QPOS[kept]))
    even = np.linspace(0, TIMES[-1], len(kept))
    assert found.motion.fps == pytest.approx(1 / even[1])
    np.testing.assert_allclose(found.motion.position, np.outer(1 + even, PLACES[0]), atol=1e-4)
    assert "uneven" in found.notes[0]


BAD = {
    "holds 38 values": text([], TIMES, TIMES, LAFAN1),
    "line 16: the frame holds": text([], LAFAN1)[:-40],
    "line 2: 'oops' is not a finite number": named().replace("12.000000", "oops"),
    "line 2: '12,000' is not": named().replace("12.000000", '"12,000"'),
    "line 2: '#DIV/0!' is not": named().replace("\n0.000000", "\n#DIV/0!"),
    "too large": named().replace("12.000000", "1e300"),
    "must name one position": named().replace("root_y", "north"),
    "must name one rotation": named().replace("root_qw", "extra"),
    "lacks left_elbow_joint, and has left_elbw_joint": named().replace("left_elbow", "left_elbw"),
    "lacks left_knee_joint.": named().replace("left_knee_joint", "extra"),
    "names none of the robot's joints": text([*ROOT, *(f"m{n}" for n in range(29))], QPOS),
    "may be the angle of one joint": text([*ROOT, *G1, G1[3]], QPOS, TIMES),
    "not its centimetres": bones_seed(scale=1),
    "does not advance": named(times=TIMES % 0.1),
    "time_ms": named(times=1000 * TIMES),
    "line 10: the time jumps": named(times=TIMES + (TIMES > 0.12)),
}


@pytest.mark.parametrize("message", BAD)
def test_what_cannot_be_read_for_sure_is_refused_by_name(robot, message):
    with pytest.raises(UserError, match=f"^take.dat.*{message}"):
        read(robot, BAD[message])
