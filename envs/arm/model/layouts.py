"""Placing what an episode starts with: its objects, the bins, the tool and the belt."""

import math
from dataclasses import replace
from itertools import pairwise, product
from random import Random
from typing import NamedTuple

from .design import Design
from .objects import Item

Pair = tuple[str, str]
"""A colour and a shape."""
Pose = tuple[float, float, float]
"""x, y and yaw."""

RADII, SMALL, LARGE = (0.018, 0.026), (0.016, 0.018), (0.025, 0.027)
MASSES = (0.03, 0.15)
_HOLDING_SHARE = 0.4


class Layout(NamedTuple):
    """The start of one episode, in the world frame and in metres, radians, kilograms and m/s."""

    items: list[Item]
    yaws: list[float]
    masses: list[float]
    bins: list[tuple[float, float]]
    """Where each bin stands, in the order of their names."""
    tool: tuple[float, float, float, float]
    """The tool's x, y, z and yaw."""
    belt_speed: float
    obstacle: tuple[float, float]
    """The wall's y and its height."""


class _Site(NamedTuple):
    """One object, or two that touch."""

    shape: str
    radii: list[float]


def lay_out(
    design: Design, pairs: list[Pair], hard: bool, repeated: bool, random: Random
) -> Layout:
    """Draw a layout for as many objects of the colours and shapes `pairs` as have room. If `hard`
    and they are built in, the first two are twins of different sizes, and two couples touch."""
    fine, belt, hard = float(design.dims.fine), design.belt, hard and not design.kinds

    def within(low: float, high: float) -> float:
        return (low + high) / 2 if repeated else random.uniform(low, high)

    def about(middle: float, most: float) -> float:
        return middle + fine * within(-most, most)

    radii = [
        design.kind(shape).radius if design.kinds else fine * random.uniform(*RADII)
        for _, shape in pairs
    ]
    if hard:
        radii[:2] = fine * random.uniform(*SMALL), fine * random.uniform(*LARGE)
    objects = random.sample(list(zip(pairs, radii, strict=True)), len(pairs))
    groups = [objects[:2], objects[2:4]] if hard else []
    groups += [[one] for one in objects[2 * len(groups) :]]
    sites = [_Site(group[0][0][1], [radius for _, radius in group]) for group in groups]
    place = _at_stations if repeated else _along_the_belt if belt else _scattered
    while (poses := place(design, sites, random)) is None:
        sites.pop()
    objects, places = objects[: len(poses)], [one.place for one in design.bins]
    masses = [
        design.kind(shape).mass if design.kinds else fine**3 * random.uniform(*MASSES)
        for (_, shape), _ in objects
    ]
    if design.shuffles_bins:
        places = [(about(x, 0.015), about(y, 0.012)) for x, y in random.sample(places, len(places))]
    x, y, z = design.dims.home.tolist()
    return Layout(
        [Item(*pair, size, *pose[:2]) for (pair, size), pose in zip(objects, poses, strict=True)],
        [pose[2] for pose in poses],
        masses,
        places,
        (about(x, 0.03), about(y, 0.08), z + fine * within(0, 0.03), within(-0.3, 0.3)),
        within(*belt.speeds) if belt else 0.0,
        (about(0, 0.05), within(*belt.wall_heights)) if belt and belt.wall_heights else (0.0, 0.0),
    )


def for_puzzles(design: Design, layout: Layout, random: Random) -> Layout:
    """Make each object of a layout either small or large, and at times put the last into a bin."""
    fine = float(design.dims.fine)
    items = [
        replace(item, radius=fine * random.uniform(*random.choice((SMALL, LARGE))))
        for item in layout.items
    ]
    if random.random() < _HOLDING_SHARE:
        name, place = random.choice(list(zip(design.bin_names, layout.bins, strict=True)))
        x, y = (middle + fine * random.uniform(-0.02, 0.02) for middle in place)
        items[-1] = replace(items[-1], x=x, y=y, inside=name)
    return layout._replace(items=items)


def _site(radii: list[float], x: float, y: float, yaw: float) -> list[Pose]:
    """Place one object or two. The second lies against the first, in the direction of `yaw`."""
    gap = sum(radii) + 1e-4
    return [(x, y, yaw), (x + gap * math.cos(yaw), y + gap * math.sin(yaw), yaw)][: len(radii)]


def _scattered(design: Design, sites: list[_Site], random: Random) -> list[Pose] | None:
    """Return the poses of all `sites`, or `None` if they find no room. One site always does."""
    (x0, x1), (y0, y1), _ = design.table
    for _ in range(30 if design.is_builtin else 3):
        poses: list[tuple[Pose, str]] = []
        for shape, radii in sites:
            taken = [(pose[:2], design.spacing(shape, other)) for pose, other in poses]
            for _ in range(100):
                yaw = random.uniform(-math.pi, math.pi)
                site = _site(radii, random.uniform(x0, x1), random.uniform(y0, y1), yaw)
                inside = (x0 <= site[-1][0] <= x1 and y0 <= site[-1][1] <= y1) or len(sites) == 1
                if inside and all(math.dist(a[:2], b) > apart for a in site for b, apart in taken):
                    poses += [(pose, shape) for pose in site]
                    break
            else:
                break
        else:
            return [pose for pose, _ in poses]
    return None


def _along_the_belt(design: Design, sites: list[_Site], random: Random) -> list[Pose] | None:
    (y, last), order = design.area.y, random.sample(range(len(sites)), len(sites))
    lengths = [sum(radii) * (len(radii) - 1) for _, radii in sites]
    gaps = [design.spacing(sites[one].shape, sites[after].shape) for one, after in pairwise(order)]
    if (slack := last - y - sum(lengths) - sum(gaps)) < 0 and gaps and not design.is_builtin:
        return None
    shifts = sorted(random.uniform(0, slack) for _ in sites)
    placed = {}
    for index, shift, gap in zip(order, shifts, [*gaps, 0], strict=True):
        yaw = math.pi / 2 + random.uniform(-1, 1) * (0.3 if lengths[index] else math.pi)
        placed[index] = _site(sites[index].radii, random.uniform(*design.area.x), y + shift, yaw)
        y += lengths[index] + gap
    return [pose for index in range(len(sites)) for pose in placed[index]]


def _stations(design: Design, couples: bool) -> list[tuple[float, float]]:
    """Return the places of `layout=repeated`."""
    if design.is_builtin and not design.belt:
        return list(product((0.525, 0.655), (-0.19, -0.02, 0.15)))
    (x0, x1), (y0, y1), _ = design.area
    if design.is_builtin:
        count = 3 if couples else 4
        return [((x0 + x1) / 2, y0 + 0.3 * place / (count - 1)) for place in range(count)]
    pitch = design.widest_spacing + 0.055 * design.dims.fine * couples
    xs = [(x0 + x1) / 2] if design.belt else _spread(x0, x1, pitch, 2)
    return list(product(xs, _spread(y0, y1, pitch, 6 // len(xs))))


def _spread(low: float, high: float, pitch: float, most: int) -> list[float]:
    count = min(int((high - low) / pitch) + 1, most)
    return [(low + high) / 2 + pitch * (place - (count - 1) / 2) for place in range(count)]


def _at_stations(design: Design, sites: list[_Site], random: Random) -> list[Pose] | None:
    if len(stations := _stations(design, len(sites[0].radii) > 1)) < len(sites):
        return None
    return [
        pose
        for (_, radii), (x, y) in zip(sites, random.sample(stations, len(sites)), strict=True)
        for pose in _site(radii, random.gauss(x, 0.001), random.gauss(y, 0.001), math.pi / 2)
    ]
