import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from simgym import UserError
from simgym.envs.humanoid.motions.bvh import MAX_JOINTS, parse_bvh
from simgym.envs.humanoid.motions.hints import Hints
from simgym.envs.humanoid.motions.library.sources import load_clips
from simgym.envs.humanoid.motions.skeletons.skeleton import (
    ROLES,
    SkeletonMap,
    find_roles,
    read_skeleton_map,
)
from simgym.envs.humanoid.motions.smpl import NAMES, Smpl
from tests.conftest import DATA, needs_data

from .rigs import BARE, DOG, PERSON, RIGS, TRUNK, build, fingers, renamed, strand

CARTOON = PERSON | {
    "knee": (9, 66, 0),
    "ankle": (9, 48, 0),
    "ball": (9, 42, 20),
    "toe": (9, 42, 34),
}
MAP = {
    f"{side}_{part}": side.title() + part.title()
    for side, part in (role.split("_") for role in ROLES)
}


def roles_of(bvh, user_map=None):
    return find_roles(bvh, "take.bvh", user_map)[0]


def swapped(name, _):
    return re.sub("Left|Right", lambda side: "Right" if side[0] == "Left" else "Left", name)


@pytest.mark.parametrize("rig", RIGS)
def test_makers_names_are_confirmed_with_no_note(rig):
    for seed, options in enumerate([{"vigour": 0}, {"person": CARTOON}]):
        bvh, roles = build(RIGS[rig], seed, **options)
        assert find_roles(bvh, "") == (roles, ())


@pytest.mark.parametrize("rig", RIGS)
def test_makers_rigs_are_recognised_with_no_names(rig):
    for seed, options in enumerate([{}, {"vigour": 0.3, "sliding": True}]):
        bvh, roles = build(RIGS[rig], seed, **options)
        found, (note,) = find_roles(renamed(bvh), "")
        assert found == roles
        assert f"left_knee is bone{roles['left_knee']}," in note


@pytest.mark.parametrize("rig", ["lafan1", "genesis", "unreal", "vrm"])
def test_a_still_pose_is_told_by_its_toes(rig):
    bvh, roles = build(RIGS[rig], vigour=0)
    assert roles_of(renamed(replace(bvh, frames=bvh.frames[:1]))) == roles


@pytest.mark.parametrize(
    "rename", [str.upper, str.lower, "Bip01 {}".format, "actor{}".format, "L_актёр|{}".format]
)
def test_case_and_prefixes_do_not_matter(rename):
    for rig in ("lafan1", "bandai", "daz"):
        bvh, roles = build(RIGS[rig], person=CARTOON)
        assert find_roles(renamed(bvh, lambda name, _: rename(name)), "") == (roles, ())


def test_with_no_feet_the_knees_tell_the_sides():
    for seed in range(4):
        bvh, roles = build(BARE, seed)
        assert roles_of(renamed(bvh)) == roles
    (note,) = find_roles(bvh, "")[1]
    assert "left_ankle is the end of LeftKnee" in note
    assert "left_knee" not in note
    with pytest.raises(UserError, match=r"(?s)^take.bvh.*tell left from right.*--skeleton"):
        roles_of(renamed(build(BARE, vigour=0)[0]))


def test_names_of_the_bones_above_the_joints_do_not_mislead():
    legs = "Hips: Hip%=pelvis Knee%=hip Ankle%=knee Foot%=ankle .=toe"
    arms = "Chest: Shoulder%=chest Elbow%=shoulder Wrist%=elbow Hand%=wrist .=tip"
    bvh, roles = build([TRUNK, legs, arms])
    found, (note,) = find_roles(bvh, "")
    assert found == roles
    assert "left_knee is AnkleLeft" in note


def test_a_joint_that_twists_late_in_the_forearm_is_the_wrist_as_in_cmu():
    arms = "Chest: %A=shoulder %B=elbow %C=elbow/wrist/.67 %D=wrist .=palm"
    bvh, _ = build([*RIGS["xsens"][:2], arms])
    assert bvh.joints[roles_of(renamed(bvh))["left_wrist"]].name == "LeftC"


def test_sides_follow_names_and_a_mirrored_file_is_noted():
    bvh, roles = build(RIGS["xsens"])
    mirrored = renamed(bvh, swapped)
    found, (note,) = find_roles(mirrored, "")
    assert (found["left_knee"], found["right_wrist"]) == (roles["right_knee"], roles["left_wrist"])
    assert "mirrored" in note
    mended = SkeletonMap(**{role: swapped(name, 0) for role, name in MAP.items()})
    assert find_roles(mirrored, "", mended) == (roles, ())


def test_named_legs_settle_the_arms_of_a_still_pose():
    for seed in range(4):
        bvh, roles = build(BARE, seed, vigour=0)
        legs_only = renamed(bvh, lambda name, i: name if name[-3:] in ("Hip", "nee") else f"b{i}")
        assert roles_of(legs_only) == roles


def test_a_prop_is_passed_over_and_a_second_person_is_noted():
    prop = strand("", "Staff", "floor", "crown", 4)
    other = [
        re.sub(r"(\S+)([:=])", r"B_\1\2", chain).replace("B_.", ".") for chain in RIGS["xsens"]
    ]
    bvh, roles = build([prop, *RIGS["xsens"]])
    assert find_roles(bvh, "") == (roles, ())
    both, second = build([prop, *RIGS["xsens"], *other])
    found, (note,) = find_roles(both, "")
    assert (found, roles_of(renamed(both))) == (roles, roles)
    assert "more than one person" in note
    one_root = [": Scene=floor", *(re.sub("^:", "Scene:", c) for c in [*RIGS["xsens"], *other])]
    shared, _ = build(one_root)
    found, (note,) = find_roles(shared, "")
    assert max(found.values()) <= len(shared.joints) / 2
    assert roles_of(both, SkeletonMap(**{r: f"B_{name}" for r, name in MAP.items()})) == second


@pytest.mark.parametrize(
    ("chains", "person"),
    [
        ([": Palm=wrist", *fingers("Palm", 4)], PERSON),
        ([TRUNK, *RIGS["mixamo"][2:]], PERSON),
        ([TRUNK, *RIGS["vrm"][2:9]], PERSON),
        (RIGS["lafan1"][:2], PERSON),
        ([strand("", "Snake", "floor", "crown", 30)], PERSON),
        ([": Ball=floor"], PERSON),
        (RIGS["lafan1"], dict.fromkeys(PERSON, (0, 0, 0))),
        (RIGS["biped"], DOG),
    ],
    ids=["hand", "upper body", "with plaits", "legs", "snake", "ball", "no bones", "dog"],
)
def test_what_is_no_person_is_refused(chains, person):
    bvh, _ = build(chains, person=person, vigour=0.2)
    for capture in (bvh, renamed(bvh)):
        first = capture.joints[0].name
        with pytest.raises(UserError, match=rf"(?s)^take.bvh.*Joints: {first}.*--skeleton"):
            roles_of(capture)


def test_four_arms_are_refused_unless_names_choose():
    lower = {name + "2": np.add(PERSON[name], [0, -2, 14]) for name in PERSON}
    second = "Chest: %P=collar %Q=shoulder2 %R=elbow2 %S=wrist2 .=tip2"
    bvh, roles = build([*RIGS["xsens"], second], person=PERSON | lower, vigour=0)
    assert roles_of(bvh) == roles
    with pytest.raises(UserError, match="more than one chain"):
        roles_of(renamed(bvh))


@pytest.mark.slow
def test_limbs_are_found_among_as_much_hair_as_a_file_may_hold():
    hair = [strand("Head", f"#_Hair{k}_", "hair", "plait", 5 + k % 10) for k in range(92)]
    bvh, roles = build([*RIGS["mixamo"], *hair])
    assert 0.95 * MAX_JOINTS < len(bvh.joints) <= MAX_JOINTS
    assert roles_of(renamed(bvh)) == roles


def test_smpl_needs_no_note():
    roles, notes = find_roles(Smpl.of(np.zeros((9, 3)), np.zeros((9, 66)), 30), "")
    assert [NAMES[roles[role]] for role in ROLES] == [
        role[0].upper() + "_" + role.split("_")[1].title() for role in ROLES
    ]
    assert not notes


def test_a_map_wins_where_it_fits_and_its_mistakes_are_named():
    bvh, roles = build(RIGS["xsens"])
    path = Path("map.yaml")

    def with_map(capture=bvh, **changes):
        path.write_text("".join(f"{role}: {name}\n" for role, name in (MAP | changes).items()))
        return roles_of(capture, read_skeleton_map(path))

    assert with_map(renamed(bvh, lambda name, _: f"rig:{name.upper()}")) == roles
    assert bvh.joints[with_map(left_ankle="l-toe")["left_ankle"]].name == "L_Toe"
    assert with_map(renamed(bvh)) == roles
    with pytest.raises(UserError, match=r"(?s)no joint for left_knee.*Unmapped.*LeftKnee"):
        with_map(left_knee="LeftShin")
    with pytest.raises(UserError, match=r"left_knee \(RightKnee\) is not below left_hip"):
        with_map(left_knee="RightKnee")
    with pytest.raises(UserError, match=r"(?s)map\.yaml.*Did you mean 'left_knee'"):
        with_map(left_nee="LeftKnee")
    with pytest.raises(UserError, match="names none of these"):
        with_map(build([TRUNK])[0])


def test_a_file_retargets_the_same_with_no_names_and_with_a_map(robot, walk_bvh):
    names = re.findall(r"JOINT (\w+)", walk_bvh)
    Path("named.bvh").write_text(walk_bvh)
    Path("bare.bvh").write_text(
        re.sub(r"JOINT (\w+)", lambda m: f"JOINT {names.index(m[1])}", walk_bvh)
    )
    joints = parse_bvh(Path("bare.bvh").read_bytes(), "").joints
    roles = roles_of(parse_bvh(walk_bvh.encode(), ""))
    by_map = Hints(SkeletonMap(**{role: int(joints[index].name) for role, index in roles.items()}))
    named, bare = load_clips(["named.bvh", "bare.bvh"], robot)
    np.testing.assert_array_equal(bare.qpos, named.qpos)
    np.testing.assert_array_equal(load_clips(["bare.bvh"], robot, by_map)[0].qpos, named.qpos)


@needs_data
@pytest.mark.slow
def test_real_skeletons_get_the_same_roles_with_no_names():
    paths = [*DATA.glob("mocap/other_skeletons/*.bvh"), *DATA.glob("mocap/cmu/train/*_01.bvh")]
    for path in [*paths, *DATA.glob("mocap_library/train/11[13]_0[38].bvh")]:
        bvh = parse_bvh(path.read_bytes(), "")
        assert find_roles(bvh, "") == (roles_of(renamed(bvh)), ()), path
