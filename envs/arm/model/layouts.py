"""Placing what an episode starts with: its objects, the bins, the tool and the belt."""

import math
from itertools import product
from random import Random
from typing import NamedTuple

from . import geometry as g
from .objects import Item

Pair = tuple[str, str]
"""A colour and a shape."""
Pose = tuple[float, float, float]
"""x, y and yaw."""

RADII, SMALL, LARGE = (0.018, 0.026), (0.016, 0.018), (0.025, 0.027)
MASSES, BELT_SPEEDS, OBSTACLE_HEIGHTS = (0.03, 0.15), (0.05, 0.1), (0.09, 0.14)
_STATIONS = tuple(product((0.525, 0.655), (-0.19, -0.02, 0.15)))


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


def lay_out(pairs: list[Pair], hard: bool, repeated: bool, belt: bool, random: Random) -> Layout:
    """Draw a layout for objects of the colours and shapes `pairs`. If `hard`, the first two are
    twins of different sizes, and two couples touch."""

    def within(low: float, high: float) -> float:
        return (low + high) / 2 if repeated else random.uniform(low, high)

    radii = [random.uniform(*RADII) for _ in pairs]
    if hard:
        radii[:2] = random.uniform(*SMALL), random.uniform(*LARGE)
    objects = random.sample(list(zip(pairs, radii, strict=True)), len(pairs))
    sizes = [radius for _, radius in objects]
    # A site is the radii of one object, or of two that touch.
    sites = [sizes[:2], sizes[2:4]] if hard else []
    sites += [[radius] for radius in sizes[2 * len(sites) :]]
    place = _at_stations if repeated else _along_the_belt if belt else _scattered
    poses = place(sites, belt, random)
    x, y, z = g.HOME
    return Layout(
        [Item(*pair, size, *pose[:2]) for (pair, size), pose in zip(objects, poses, strict=True)],
        [pose[2] for pose in poses],
        [random.uniform(*MASSES) for _ in pairs],
        [
            (bin_x + within(-0.015, 0.015), bin_y + within(-0.012, 0.012))
            for bin_x, bin_y in random.sample(g.BIN_PLACES, len(g.BIN_PLACES))
        ],
        (x + within(-0.03, 0.03), y + within(-0.08, 0.08), z + within(0, 0.03), within(-0.3, 0.3)),
        within(*BELT_SPEEDS) if belt else 0.0,
        (within(-0.05, 0.05), within(*OBSTACLE_HEIGHTS)) if belt else (0.0, 0.0),
    )


def _site(radii: list[float], x: float, y: float, yaw: float) -> list[Pose]:
    """Place one object or two. The second lies against the first, in the direction of `yaw`."""
    gap = sum(radii) + 1e-4
    return [(x, y, yaw), (x + gap * math.cos(yaw), y + gap * math.sin(yaw), yaw)][: len(radii)]


def _scattered(sites: list[list[float]], belt: bool, random: Random) -> list[Pose]:
    (x0, x1), (y0, y1), _ = g.TABLE
    poses: list[Pose] = []
    for radii in sites:
        for _ in range(100):
            yaw = random.uniform(-math.pi, math.pi)
            site = _site(radii, random.uniform(x0, x1), random.uniform(y0, y1), yaw)
            inside = x0 <= site[-1][0] <= x1 and y0 <= site[-1][1] <= y1
            if inside and all(math.dist(a[:2], b[:2]) > g.SPACING for a in site for b in poses):
                poses += site
                break
        else:
            return _scattered(sites, belt, random)
    return poses


def _along_the_belt(sites: list[list[float]], belt: bool, random: Random) -> list[Pose]:
    (y, last), order = g.BELT.y, random.sample(range(len(sites)), len(sites))
    lengths = [sum(radii) * (len(radii) - 1) for radii in sites]
    slack = last - y - sum(lengths) - g.SPACING * (len(sites) - 1)
    shifts = sorted(random.uniform(0, slack) for _ in sites)
    placed = {}
    for index, shift in zip(order, shifts, strict=True):
        yaw = math.pi / 2 + random.uniform(-1, 1) * (0.3 if lengths[index] else math.pi)
        placed[index] = _site(sites[index], random.uniform(*g.BELT.x), y + shift, yaw)
        y += lengths[index] + g.SPACING
    return [pose for index in range(len(sites)) for pose in placed[index]]


def _at_stations(sites: list[list[float]], belt: bool, random: Random) -> list[Pose]:
    count = 3 if len(sites[0]) > 1 else 4
    on_belt = [(g.BELT_X, g.BELT.y[0] + 0.3 * place / (count - 1)) for place in range(count)]
    stations = random.sample(on_belt if belt else _STATIONS, len(sites))
    return [
        pose
        for radii, (x, y) in zip(sites, stations, strict=True)
        for pose in _site(radii, random.gauss(x, 0.001), random.gauss(y, 0.001), math.pi / 2)
    ]
