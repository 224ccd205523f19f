"""Moving skeletons that are built as their makers' rigs are, all on one person.

A rig is a list of chains, `parent: joint=place joint=place ...`. A chain with `%` or `#` stands on
both sides, where these become Left or Right and L or R. The name `.` is an End Site. A place is a
landmark, or `from/to/share` for a joint that only twists that line.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from simgym.envs.humanoid.motions.bvh import Bvh, Joint
from simgym.envs.humanoid.motions.skeletons.skeleton import ROLES

# In centimetres, in a T-pose. x is left, y up and z forward.
PERSON = {
    "floor": (0, 0, 0), "pelvis": (0, 96, 0), "waist": (0, 108, -1), "chest": (0, 126, -2),
    "neck": (0, 149, -3), "head": (0, 159, -1), "crown": (0, 177, 0), "eye": (3, 165, 8),
    "buttock": (9, 94, -2), "hip": (9, 91, 0), "knee": (9, 49, 0), "ankle": (9, 8, 0),
    "ball": (9, 2, 13), "toe": (9, 2, 20), "heel": (9, 0, -5), "sole": (9, 0, 0),
    "collar": (3, 143, 0), "blade": (11, 146, -2), "shoulder": (18, 143, -3),
    "elbow": (46, 143, -3), "wrist": (71, 143, -3), "palm": (79, 143, -3), "tip": (89, 143, -3),
    "thumb": (80, 141, 8), "index": (88, 143, 2), "ring": (88, 143, -6), "pinky": (85, 143, -9),
    "bust": (7, 128, 6), "nipple": (8, 127, 14), "tail": (0, 94, -10), "tailtip": (0, 60, -70),
    "belt": (13, 98, 7), "hem": (24, 25, 16), "backbelt": (12, 98, -9), "backhem": (22, 25, -20),
    "hair": (9, 170, -6), "plait": (22, 75, -14), "sword": (79, 143, 90),
}  # fmt: skip
DOG = PERSON | {
    "pelvis": (0, 52, 0), "waist": (0, 54, 18), "chest": (0, 54, 38), "neck": (0, 58, 55),
    "head": (0, 70, 66), "crown": (0, 68, 86), "hip": (6, 50, -2), "knee": (7, 32, 6),
    "ankle": (7, 15, -7), "ball": (7, 2, -4), "toe": (7, 0, 2), "collar": (4, 56, 44),
    "shoulder": (8, 43, 52), "elbow": (8, 28, 44), "wrist": (8, 9, 46), "tip": (8, 0, 52),
}  # fmt: skip
SWINGING = ("tailtip", "hem", "backhem", "plait")


def strand(parent, name, start, end, count):
    joints = " ".join(f"{name}{k}={start}/{end}/{k / count}" for k in range(count))
    return f"{parent}: {joints} .={end}"


def fingers(hand, count=3):
    return [
        f"{hand}: "
        + " ".join(f"{hand}{tip}{k}=wrist/{tip}/{1 - 0.17 * (count - k)}" for k in range(count))
        + f" .={tip}"
        for tip in ("thumb", "index", "tip", "ring", "pinky")
    ]


def limbs(names, pelvis="Hips", chest="Chest", hand=".=tip"):
    hip, knee, ankle, collar, shoulder, elbow, wrist = names.split()
    return [
        f"{pelvis}: {hip}=hip {knee}=knee {ankle}=ankle #_Toe=ball .=toe",
        f"{chest}: {collar}=collar {shoulder}=shoulder {elbow}=elbow {wrist}=wrist {hand}",
    ]


TRUNK = ": Hips=pelvis Spine=waist Chest=chest Neck=neck Head=head .=crown"
ROOTED = TRUNK.replace(":", ": Root=floor")
MOTIONBUILDER = "%UpLeg %Leg %Foot %Shoulder %Arm %ForeArm %Hand"
RIGS = {
    "lafan1": [TRUNK, *limbs(MOTIONBUILDER)],
    "mixamo": [TRUNK, *limbs(MOTIONBUILDER, hand=""), *fingers("%Hand")],
    "neuron": [ROOTED, *limbs(MOTIONBUILDER, hand=""), *fingers("%Hand", 5)],
    "zeroeggs": [
        TRUNK,
        "%Arm: %ArmEnd=shoulder/elbow/1 .=elbow/elbow/0",
        "%ForeArm: %ForeArmEnd=elbow/wrist/1 .=wrist/wrist/0",
        "%UpLeg: %UpLegEnd=hip/knee/1 .=knee/knee/0",
        "%Leg: %LegEnd=knee/ankle/1 .=ankle/ankle/0",
        *limbs(MOTIONBUILDER, hand=""),
        *fingers("%Hand", 4),
    ],
    "xsens": [TRUNK, *limbs("%Hip %Knee %Ankle %Collar %Shoulder %Elbow %Wrist")],
    "soma": [ROOTED, *limbs("%Leg %Shin %Foot %Shoulder %Arm %ForeArm %Hand"), "Head: %Eye=eye"],
    "bandai": [
        ROOTED,
        *limbs("UpperLeg_# LowerLeg_# Foot_# Shoulder_# UpperArm_# LowerArm_# Hand_#"),
    ],
    "mocopi": [
        strand("", "torso_", "pelvis", "crown", 11),
        *limbs(
            "#_up_leg #_low_leg #_foot #_shoulder #_up_arm #_low_arm #_hand", "torso_0", "torso_7"
        ),
    ],
    "daz": [
        TRUNK,
        *limbs("#Thigh #Shin #Foot #Collar #Shldr #ForeArm #Hand", "#Buttock"),
        "Hips: #Buttock=buttock",
    ],
    "biped": [
        ": Bip01=pelvis Pelvis=pelvis Spine=waist Chest=chest Neck=neck Head=head .=crown",
        *limbs("#_Thigh #_Calf #_Foot #_Clavicle #_UpperArm #_Forearm #_Hand", "Spine", "Neck"),
        "Bip01: Footsteps=floor",
        "#_Hand: #_Prop=palm .=sword",
    ],
    "acclaim": [
        TRUNK,
        "Hips: #hipjoint=pelvis #femur=hip #tibia=knee #foot=ankle #toes=ball .=toe",
        "Chest: #clavicle=chest #humerus=shoulder #radius=elbow #wrist=wrist #hand=wrist/tip/0",
        "#hand: .=tip",
    ],
    "smpl": [
        TRUNK,
        "Hips: #_Hip=hip #_Knee=knee #_Ankle=ankle #_Foot=ball",
        "Chest: #_Collar=collar #_Shoulder=shoulder #_Elbow=elbow #_Wrist=wrist #_Hand=palm",
    ],
    "kinect": [
        TRUNK,
        "Hips: Hip%=hip Knee%=knee Ankle%=ankle Foot%=ball",
        "Neck: Shoulder%=shoulder Elbow%=elbow Wrist%=wrist Hand%=palm HandTip%=tip",
        "Wrist%: Thumb%=thumb",
    ],
    "vrm": [
        ROOTED,
        *limbs("%UpperLeg %LowerLeg %Foot %Shoulder %UpperArm %LowerArm %Hand", hand=""),
        *fingers("%Hand"),
        strand("Head", "#_Hair", "hair", "plait", 7),
        strand("Hips", "#_SkirtFront", "belt", "hem", 2),
        strand("%UpperLeg", "#_SkirtBack", "backbelt", "backhem", 4),
        strand("Chest", "#_Bust", "bust", "nipple", 2),
        strand("Hips", "Tail", "tail", "tailtip", 6),
    ],
    "unreal": [
        ROOTED,
        *limbs("thigh_# calf_# foot_# clavicle_# upperarm_# lowerarm_# hand_#"),
        "thigh_#: thigh_twist_01_#=hip/knee/.5 .=hip/knee/.8",
        "calf_#: calf_twist_01_#=knee/ankle/.67 .=knee/ankle/.9",
        "upperarm_#: upperarm_twist_01_#=shoulder/elbow/.02 .=shoulder/elbow/.5",
        "lowerarm_#: lowerarm_twist_01_#=elbow/wrist/.67 .=elbow/wrist/.9",
        "Root: ik_foot_root=floor",
        "ik_foot_root: ik_foot_#=ankle/ankle/0 .=ball",
        "Root: ik_hand_root=floor ik_hand_gun=chest",
        "ik_hand_gun: ik_hand_#=wrist/wrist/0 .=tip",
    ],
    "genesis": [
        TRUNK,
        "Hips: pelvis=pelvis",
        "pelvis: #ThighBend=hip #ThighTwist=hip/knee/.45 #Shin=knee #Foot=ankle #Toe=ball .=toe",
        "#Foot: #Metatarsals=sole .=ball",
        "Chest: #Collar=collar #ShldrBend=shoulder #ShldrTwist=shoulder/elbow/.5",
        "#ShldrTwist: #ForearmBend=elbow #ForearmTwist=elbow/wrist/.48 #Hand=wrist .=tip",
    ],
    "character creator": [
        ROOTED,
        *limbs("#_Thigh #_Calf #_Foot #_Clavicle #_Upperarm #_Forearm #_Hand", hand=""),
        *fingers("#_Hand"),
        strand("#_Thigh", "#_ThighTwist", "hip", "buttock", 1),
        "#_Calf: #_CalfTwist01=knee/ankle/0 #_CalfTwist02=knee/ankle/.5 .=knee/ankle/1",
        "#_Forearm: #_ForearmTwist01=elbow/wrist/0 #_ForearmTwist02=elbow/wrist/.5 .=elbow/wrist/1",
        "#_Forearm: #_ElbowShareBone=elbow/wrist/0 .=elbow/wrist/.3",
    ],
    "rigify": [
        ROOTED,
        "Hips: DEF-pelvis.#=pelvis .=belt",
        "Hips: DEF-thigh.#=hip DEF-thigh.#.001=hip/knee/.5 DEF-shin.#=knee",
        "DEF-shin.#: DEF-shin.#.001=knee/ankle/.5 DEF-foot.#=ankle DEF-toe.#=ball .=toe",
        "DEF-foot.#: heel.02.#=heel .=sole",
        "Chest: DEF-shoulder.#=collar DEF-upper_arm.#=shoulder",
        "DEF-upper_arm.#: DEF-upper_arm.#.001=shoulder/elbow/.5 DEF-forearm.#=elbow",
        "DEF-forearm.#: DEF-forearm.#.001=elbow/wrist/.5 DEF-hand.#=wrist",
        *fingers("DEF-hand.#", 4),
    ],
    "makehuman": [
        TRUNK,
        "Hips: pelvis.#=pelvis upperleg01.#=hip upperleg02.#=hip/knee/.2 lowerleg01.#=knee",
        "lowerleg01.#: lowerleg02.#=knee/ankle/.5 foot.#=ankle toe1-1.#=ball .=toe",
        "Chest: clavicle.#=collar shoulder01.#=blade upperarm01.#=shoulder",
        "upperarm01.#: upperarm02.#=shoulder/elbow/.3 lowerarm01.#=elbow",
        "lowerarm01.#: lowerarm02.#=elbow/wrist/.5 wrist.#=wrist",
        *fingers("wrist.#", 4),
    ],
    "mmd": [
        ": 全ての親=floor センター=floor/pelvis/.6 上半身=waist 上半身2=chest 首=neck 頭=head",
        "センター: 下半身=waist",
        "下半身: @足=hip @ひざ=knee @足首=ankle @つま先=ball",
        "下半身: @足D=hip/hip/0 @ひざD=knee/knee/0 @足首D=ankle/ankle/0 @足先EX=ball",
        "全ての親: @足IK親=sole @足IK=ankle/ankle/0 @つま先IK=ball",
        "上半身2: @肩P=collar @肩=collar @肩C=shoulder/shoulder/0 @腕=shoulder",
        "@腕: @腕捩=shoulder/elbow/.65 @ひじ=elbow @手捩=elbow/wrist/.65 @手首=wrist",
        *fingers("@手首"),
        strand("頭", "@髪", "hair", "plait", 6),
    ],
}
BARE = [
    ": Hips=pelvis Chest=chest",
    "Hips: %Hip=hip %Knee=knee .=ankle",
    "Chest: %Shoulder=shoulder %Elbow=elbow .=wrist",
]


def turns(place, line, side, phase):
    """The rotation vectors [frames, 3] of a joint at `place`, in the axes of the T-pose."""
    wave, none = np.sin(phase + side * np.pi / 2)[:, None], np.zeros(3)
    mirror = np.array([1, side, side])
    mean, swing = {
        "hip": ([-0.2, 0, 0], [0.4, 0.1, 0]),
        "knee": ([0.5, 0, 0], [-0.45, 0, 0]),
        "ankle": (none, [0.2, 0, 0]),
        "shoulder": ([0, 0, -1.2], [0.4, 0, 0.1]),
        "elbow": ([0, -0.5, 0], [0, 0.3, 0]),
        "wrist": (none, [0.3, 0.1, 0.1]),
        "collar": (none, [0, 0.05, 0.05]),
        "chest": (none, [0.03, 0.1, 0]),
    }.get(place, (none, 0.3 * line / max(np.linalg.norm(line), 1e-9)))
    if any(f"/{end}/" in place for end in SWINGING):
        swing = [0.15, 0, 0.1]
    return (mean + wave * swing) * mirror


def build(chains, seed=0, person=PERSON, vigour=1.0, sliding=False):
    """Make a capture of a walk on the spot, and return it with the joint that plays each role.

    The unit, the up axis, each joint's own axes and the order of siblings are random. `vigour`
    scales the angles. With `sliding`, position channels hold the bones, and the offsets are wrong.
    """
    rng, below = np.random.default_rng(seed), {}
    for chain in chains:
        for side in (1, -1) if set(chain) & set("%#@") else (1,):
            words = ("Left", "L", "左") if side > 0 else ("Right", "R", "右")
            parent, row = chain.translate(dict(zip(b"%#@", words, strict=True))).split(":")
            for name, place in (token.split("=") for token in row.split()):
                below.setdefault(parent, []).append((name, place, side))
                parent = name
    phase, scale = np.linspace(0, 9, 20), 10 ** rng.uniform(-2, 1)
    joints, columns, roles = [], [], {}

    def add(name, place, side, parent, origin, outer):
        start, end, share = place.split("/") if "/" in place else (place, place, 0)
        line = np.subtract(person[end], person[start])
        point = (person[start] + float(share) * line) * [side, 1, 1]
        offset = scale * outer.apply(point - origin, inverse=True)
        index, own = len(joints), Rotation.random(random_state=rng)
        joints.append(joint := Joint(name.strip("."), parent, offset))
        roles[f"{'left' if side > 0 else 'right'}_{place}"] = index
        if name == ".":
            return
        turn = Rotation.from_rotvec(vigour * turns(place, line, side, phase))
        values = dict(zip("zyx", (outer.inv() * turn * own).as_euler("ZYX", True).T, strict=True))
        channels = {f"{axis}rotation": angles for axis, angles in values.items()}
        if sliding:
            joint.offset = np.roll(offset, 1) / 2
            channels |= {f"{a}position": x + 0 * phase for a, x in zip("xyz", offset, strict=True)}
        joint.channels = {channel: len(columns) + k for k, channel in enumerate(channels)}
        columns.extend(channels.values())
        children = below.get(name, [])
        for k in rng.permutation(len(children)):
            add(*children[k], index, point, own)

    world = Rotation.random(random_state=rng)
    for root in below[""]:
        add(*root, -1, np.zeros(3), world)
    return Bvh(joints, np.transpose(columns), 0.05), {r: roles[r] for r in ROLES if r in roles}


def renamed(bvh, rename=lambda name, index: f"bone{index}"):
    joints = [replace(j, name=j.name and rename(j.name, i)) for i, j in enumerate(bvh.joints)]
    return replace(bvh, joints=joints)
