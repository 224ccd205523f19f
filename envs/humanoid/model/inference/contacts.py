"""Which of a rebuilt robot's own parts collide: few in `fast` physics, and none by design."""

from itertools import combinations
from xml.etree import ElementTree as ET

import mujoco
import numpy as np

from simgym.utils.arrays import Array

from ..robot_map import SIDES
from .figure import Figure
from .rebuilding import GHOSTLY, HIDDEN, Rebuilt, numbers

Pairs = set[tuple[int, int]]
FAST_PAIRS = [
    (f"simgym_left_{left}", f"simgym_right_{right}")
    for left in ("foot", "shin")
    for right in ("foot", "shin")
]


def neighbours(figure: Figure) -> Pairs:
    """Find the pairs of bodies that their joints' ranges keep apart, and whose convex hulls would
    lock those joints: within a limb or the trunk, and around a hip or a shoulder."""
    limb, inner = np.zeros(figure.model.njnt, int), np.zeros(figure.model.njnt, bool)
    for number, links in enumerate(filter(len, (*figure.legs, *figure.arms)), 1):
        for link in range(links[0], len(limb)):
            if link == links[0] or limb[figure.tree.parent[link]] == number:
                limb[link] = number
    inner[figure.legs[:, : figure.knee]] = inner[figure.arms[:, : figure.elbow - 1]] = True
    inner |= limb == 0
    return {
        (first, second)
        for (first, a), (second, b) in combinations(enumerate(figure.link_of[1:], 1), 2)
        if limb[a] == limb[b] or (inner[a] and inner[b] and not (limb[a] and limb[b]))
    }


def overlapping(figure: Figure, angles: Array) -> Pairs:
    """Find the pairs of bodies whose shapes overlap in the pose `angles` [joints]."""
    data = mujoco.MjData(figure.model)
    data.qpos[7:] = angles
    mujoco.mj_kinematics(figure.model, data)
    mujoco.mj_collision(figure.model, data)
    return {(min(pair), max(pair)) for pair in figure.model.geom_bodyid[data.contact.geom].tolist()}


def exclude(rebuilt: Rebuilt, figure: Figure, pairs: Pairs) -> None:
    """Keep these pairs of bodies from colliding, and those that the maker's file does."""
    names = {tuple(figure.model.body(body).name for body in pair) for pair in pairs}
    for signature in rebuilt.source.model.exclude_signature:
        names.add(tuple(rebuilt.name_of(body) for body in divmod(signature, 2**16)))
    contact = ET.SubElement(rebuilt.xml, "contact")
    for first, second in sorted({tuple(sorted(pair)) for pair in names}):
        if first != second:
            ET.SubElement(contact, "exclude", body1=first, body2=second)


def add_capsules(rebuilt: Rebuilt, figure: Figure) -> None:
    """Add the geoms of `FAST_PAIRS`, since meshes cost several times as much to collide."""
    model, zero = figure.model, figure.zero
    elements = {element.get("name"): element for element in rebuilt.bodies.values()}
    for side, leg in zip(SIDES, figure.legs, strict=True):
        knee, ankle = zero.xanchor[leg[[figure.knee, -1]]]
        points = np.vstack([ankle, figure.points(leg[-1])])
        low, high = points.min(axis=0), points.max(axis=0)
        width, middle = (high[1] - low[1]) / 2, (high[1] + low[1]) / 2
        radius = np.clip(width, 0.03 * figure.leg_length, 0.6 * abs(middle))
        inset = min(radius, (high[0] - low[0]) / 2 - 0.001)
        foot = [[x, middle, low[2] + radius] for x in (low[0] + inset, high[0] - inset)]
        shin = knee + np.outer([0.15, 0.8], ankle - knee) * [1, 0, 1]
        shin[:, 1] = middle
        for part, link, ends, size in (
            ("foot", leg[-1], foot, radius),
            ("shin", leg[figure.knee], shin, min(0.06 * figure.leg_length, 0.6 * abs(middle))),
        ):
            body = zero.body(int(model.jnt_bodyid[link]))
            local = (np.array(ends) - body.xpos) @ body.xmat.reshape(3, 3)
            shape = {"type": "capsule", "size": numbers(size, 4), "fromto": numbers(local, 4)}
            shape |= {"name": f"simgym_{side}_{part}", "group": str(HIDDEN)}
            ET.SubElement(elements[body.name], "geom", shape | GHOSTLY)
