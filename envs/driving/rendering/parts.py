"""The boxes that road users are made of, and the scene's colours."""

import numpy as np

from ..model import kinds as k

ALWAYS, BY_NIGHT, BRAKING, FLASH, OTHER_FLASH, SIGNALLING = k.codes(6)
"""When a part is there. All but the first are lamps."""

_OWN = (-1.0, 0.0, 0.0)
_GLASS, _TYRE, _WHITE = (0.1, 0.14, 0.2), (0.04, 0.04, 0.05), (0.93, 0.93, 0.92)
_ORANGE, _SKIN, _DEER = (1.0, 0.42, 0.04), (0.8, 0.6, 0.45), (0.55, 0.33, 0.14)
_NEAR, _ANY = 40.0, 1e3

Part = tuple[float, ...]
Span = tuple[float, float]


def _box(
    x: Span, y: Span, z: Span, rgb: tuple[float, ...], when: int = ALWAYS, within: float = _ANY
) -> list[Part]:
    """Spans are shares of the half length, the half width and the height."""
    centre, half = np.mean([x, y, z], 1), np.ptp([x, y, z], axis=1) / 2
    return [(*centre, *half, *rgb, when, within)]


def _pair(
    x: Span, y: Span, z: Span, rgb: tuple[float, ...], when: int = ALWAYS, within: float = _ANY
) -> list[Part]:
    return _box(x, y, z, rgb, when, within) + _box(x, (-y[1], -y[0]), z, rgb, when, within)


def _chassis(clearance: float, lamps: float) -> list[Part]:
    """Wheels and lamps, at these shares of the height."""
    z = lamps, lamps + 0.4 * clearance
    return [
        *_box((0.45, 0.75), (-0.98, 0.98), (0, clearance), _TYRE, within=_NEAR),
        *_box((-0.75, -0.45), (-0.98, 0.98), (0, clearance), _TYRE),
        *_pair((0.98, 1.01), (0.55, 0.9), z, (1.0, 0.97, 0.8), BY_NIGHT),
        *_pair((-1.01, -0.98), (0.6, 0.9), z, (0.7, 0.03, 0.03), BY_NIGHT),
        *_pair((-1.02, -0.98), (0.5, 0.95), z, (1.3, 0.16, 0.1), BRAKING),
        *_pair((-1.03, -0.95), (0.8, 1.03), z, (1.0, 0.6, 0.0), SIGNALLING),
    ]


def _rider(z: float) -> list[Part]:
    return [
        *_box((-1, 1), (-0.2, 0.2), (0, z), _TYRE),
        *_box((-0.35, 0.15), (-0.9, 0.9), (z, 0.85), _OWN),
        *_box((-0.1, 0.2), (-0.4, 0.4), (0.85, 1), _WHITE),
    ]


_ALL = (-1.0, 1.0)
_PARTS = {
    k.CAR: [
        *_box(_ALL, _ALL, (0.2, 0.62), _OWN),
        *_box((-0.7, 0.4), (-0.88, 0.88), (0.62, 0.95), _GLASS),
        *_box((-0.68, 0.35), (-0.88, 0.88), (0.95, 1), _OWN, within=_NEAR),
        *_chassis(0.3, 0.44),
    ],
    k.PICKUP: [
        *_box(_ALL, _ALL, (0.22, 0.62), _OWN),
        *_box((-0.15, 0.5), (-0.9, 0.9), (0.62, 0.94), _GLASS),
        *_box((-0.15, 0.48), (-0.9, 0.9), (0.94, 1), _OWN, within=_NEAR),
        *_box((-0.95, -0.2), (-0.85, 0.85), (0.6, 0.63), _TYRE, within=_NEAR),
        *_chassis(0.3, 0.44),
    ],
    k.TRUCK: [
        *_box((-1, 0.5), _ALL, (0.22, 1), (0.82, 0.82, 0.8)),
        *_box((0.53, 1), (-0.95, 0.95), (0.15, 0.75), _OWN),
        *_box((0.75, 1.005), (-0.96, 0.96), (0.48, 0.68), _GLASS),
        *_chassis(0.22, 0.24),
    ],
    k.BUS: [
        *_box(_ALL, _ALL, (0.12, 1), (0.95, 0.72, 0.08)),
        *_box((-1.004, 1.004), (-1.01, 1.01), (0.52, 0.82), _GLASS),
        *_chassis(0.2, 0.28),
    ],
    k.AMBULANCE: [
        *_box(_ALL, _ALL, (0.15, 0.92), _WHITE),
        *_box((-1.005, 1.005), (-1.01, 1.01), (0.38, 0.5), (0.85, 0.08, 0.08)),
        *_box((0.6, 1.005), (-1.01, 1.01), (0.58, 0.8), _GLASS),
        *_box((0.0, 0.6), (-0.8, 0.8), (0.92, 1.08), (0.05, 0.3, 1.0), FLASH),
        *_box((-0.6, 0.0), (-0.8, 0.8), (0.92, 1.08), (0.05, 0.3, 1.0), OTHER_FLASH),
        *_chassis(0.22, 0.26),
    ],
    k.MOTORCYCLE: _rider(0.5),
    k.CYCLIST: _rider(0.42),
    k.PEDESTRIAN: [
        *_box((-0.8, 0.8), (-0.7, 0.7), (0, 0.48), (0.25, 0.36, 0.68)),
        *_box(_ALL, _ALL, (0.48, 0.85), _OWN),
        *_box((-0.5, 0.5), (-0.4, 0.4), (0.85, 1), _SKIN),
    ],
    k.ANIMAL: [
        *_box((-1, 0.6), _ALL, (0.38, 0.76), _DEER),
        *_box((0.5, 1), (-0.6, 0.6), (0.66, 1), _DEER),
        *_box((-0.95, -0.72), (-0.8, 0.8), (0, 0.38), _DEER),
        *_box((0.3, 0.53), (-0.8, 0.8), (0, 0.38), _DEER),
    ],
    k.CONE: [
        *_box(_ALL, _ALL, (0, 0.45), _ORANGE),
        *_box((-0.7, 0.7), (-0.7, 0.7), (0.45, 0.68), _WHITE, within=_NEAR),
        *_box((-0.5, 0.5), (-0.5, 0.5), (0.45, 1), _ORANGE),
    ],
    k.BARRIER: [
        *_box(_ALL, _ALL, (0.3, 1), _ORANGE),
        *_box((-1.1, 1.1), _ALL, (0.55, 0.75), _WHITE),
        *_pair(_ALL, (0.8, 0.95), (0, 0.3), _TYRE, within=_NEAR),
    ],
    k.DEBRIS: _box(_ALL, _ALL, (0, 1), (0.78, 0.62, 0.36)),
    k.DOOR: [*_box(_ALL, _ALL, (0.22, 0.7), _OWN), *_box((-1, 0.7), _ALL, (0.7, 1), _GLASS)],
}
PARTS = np.array([part for kind in sorted(_PARTS) for part in _PARTS[kind]])
"""Rows of a centre, half sizes, a colour, when it is there and from how far it is drawn. A red of
-1 stands for the user's own colour."""
FIRST_PART = np.cumsum([0] + [len(_PARTS[kind]) for kind in sorted(_PARTS)])

LIVERIES = np.array(
    [
        *[(0.85, 0.85, 0.87), (0.6, 0.63, 0.67), (0.62, 0.12, 0.12), (0.13, 0.3, 0.7)],
        *[(0.12, 0.45, 0.42), (0.75, 0.68, 0.5), (0.5, 0.2, 0.55), (0.35, 0.6, 0.8)],
    ]
)
GRASS, POLE = (0.3, 0.42, 0.24), (0.2, 0.2, 0.22)
PAINTS = np.array(
    [
        *[(0.27, 0.27, 0.29), (0.92, 0.92, 0.92), (0.95, 0.78, 0.15), (0.66, 0.65, 0.62)],
        *[(0.68, 0.6, 0.54), (0.3, 0.22, 0.15), (0.16, 0.34, 0.15), POLE],
    ]
)
"""Of the kinds of scenery."""
LAMPS = np.array(
    [(0, 0, 0), (0.05, 1.0, 0.35), (1.0, 0.75, 0.0), (1.0, 0.05, 0.03), (0.85, 0.05, 0.08)]
)
"""Of what a signal shows."""
