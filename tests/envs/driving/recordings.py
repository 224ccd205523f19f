"""One small recording, written in each of the three formats.

A road of two lanes runs along x, far from the origin, and has a side road to the left at 100 m.
Car 1 speeds up in the right lane, car 2 turns left from the left lane, and car 3 comes late.
"""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

ORIGIN, SECONDS, HALF = np.array([-8300.0, 8100.0]), 9.0, 1.8
_RADIUS = 12.0


def _line(start, end):
    return np.linspace(start, end, 6) + ORIGIN


def _turn(s):
    """Positions and headings on the left lane, through the turn that begins at s = 100."""
    angle = np.clip((s - 100) / _RADIUS, 0, np.pi / 2)
    x = np.minimum(s, 100) + _RADIUS * np.sin(angle)
    y = 3.6 + _RADIUS * (1 - np.cos(angle)) + np.maximum(s - 100 - _RADIUS * np.pi / 2, 0)
    return np.c_[x, y] + ORIGIN, angle


LANES = {
    "10": (_line((0, 0), (100, 0)), ["11"]),
    "11": (_line((100, 0), (220, 0)), []),
    "20": (_line((0, 3.6), (100, 3.6)), ["21"]),
    "21": (_turn(np.linspace(100, 180, 81))[0], []),
}


def bounds(centre):
    along = np.gradient(centre, axis=0)
    left = along[:, ::-1] * (-1, 1) / np.hypot(*along.T)[:, None]
    return centre + HALF * left, centre - HALF * left


def tracks(dt=0.1, noise=0.0):
    """By id: steps, positions and headings."""
    steps = np.arange(round(SECONDS / dt) + 1)
    t, late = steps * dt, steps[steps * dt >= 2]
    found = {
        "1": (steps, np.c_[30 + 8 * t + 0.3 * t * t, 0 * t] + ORIGIN, 0 * t),
        "2": (steps, *_turn(80 + 5.5 * t)),
        "3": (late, np.c_[8 + 7 * (late * dt - 2), 0 * late] + ORIGIN, 0.0 * late),
    }
    random = np.random.default_rng(0)
    return {n: (s, p + random.normal(0, noise, p.shape), h) for n, (s, p, h) in found.items()}


def _points(line):
    return "".join(f"<point><x>{x:.4f}</x><y>{y:.4f}</y></point>" for x, y in line)


def commonroad(path="road.xml", version="2020a", dt=0.1, noise=0.0, on_lane="", extra=""):
    """`on_lane` goes into lanelet 10, and `extra` into the root."""
    parts = []
    for name, (centre, successors) in LANES.items():
        left, right = map(_points, bounds(centre))
        links = "".join(f'<successor ref="{other}"/>' for other in successors)
        links += f'<adjacentLeft ref="20" drivingDir="same"/>{on_lane}' * (name == "10")
        sides = f"<leftBound>{left}<lineMarking>dashed</lineMarking></leftBound>"
        parts.append(
            f'<lanelet id="{name}">{sides}<rightBound>{right}</rightBound>{links}</lanelet>'
        )
    tag, role = (
        ("obstacle", "<role>dynamic</role>") if version == "2018b" else ("dynamicObstacle", "")
    )
    for name, track in tracks(dt, noise).items():
        first, *rest = (
            f"<position>{_points([place])}</position><time><exact>{step}</exact></time>"
            f"<orientation><exact>{heading:.5f}</exact></orientation>"
            for step, place, heading in zip(*track, strict=True)
        )
        states = "".join(f"<state>{state}</state>\n" for state in rest)
        parts.append(
            f'<{tag} id="{name}">{role}<type>car</type><shape><rectangle><length>4.5</length>'
            f"<width>1.85</width></rectangle></shape><initialState>{first}</initialState>"
            f"<trajectory>{states}</trajectory></{tag}>"
        )
    Path(path).write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<commonRoad commonRoadVersion="{version}" timeStepSize="{dt}">\n'
        + "\n".join([*parts, extra])
        + "</commonRoad>\n"
    )
    return Path(path)


def light(colours, offset=0, direction="all"):
    """Arguments for `commonroad`: a light at the end of the right lane."""
    phases = "".join(
        f"<cycleElement><duration>{steps}</duration><color>{colour}</color></cycleElement>"
        for colour, steps in colours
    )
    cycle = f"<cycle>{phases}<timeOffset>{offset}</timeOffset></cycle>"
    return {
        "on_lane": '<stopLine><trafficLightRef ref="7"/></stopLine><trafficLightRef ref="7"/>',
        "extra": f'<trafficLight id="7">{cycle}<direction>{direction}</direction></trafficLight>',
    }


def sign(name, value=""):
    element = f"<trafficSignID>{name}</trafficSignID><additionalValue>{value}</additionalValue>"
    element = f"<trafficSignElement>{element}</trafficSignElement>"
    return {
        "on_lane": '<trafficSignRef ref="8"/>',
        "extra": f'<trafficSign id="8">{element}</trafficSign>',
    }


def _xyz(line):
    return [{"x": x, "y": y, "z": 20.0} for x, y in line.tolist()]


def gpudrive(path="road.json", degrees=False, roads=(), **more):
    objects = []
    for name, (steps, places, headings) in tracks().items():
        missing = steps[0]
        headings = np.degrees(headings) if degrees else headings
        objects.append(
            {
                "position": [dict.fromkeys("xyz", -10000.0)] * missing + _xyz(places),
                "heading": [-10000.0] * missing + headings.tolist(),
                "valid": [False] * missing + [True] * len(steps),
                **{"length": 4.5, "width": 1.85, "height": 1.5, "type": "vehicle", "id": int(name)},
            }
        )
    lines = [("lane", 2, int(name), centre) for name, (centre, _) in LANES.items()]
    lines += [("road_edge", 15, 30, _line((0, -2.2), (220, -2.2)))]
    lines += [("road_line", 6, 31, _line((0, HALF), (100, HALF)))]
    own = [{"type": t, "map_element_id": e, "id": n, "geometry": _xyz(g)} for t, e, n, g in lines]
    content = {"objects": objects, "roads": [*own, *roads], "tl_states": {}}
    Path(path).write_text(json.dumps(content | {"metadata": {"sdc_track_index": 1}} | more))
    return Path(path)


def argoverse(folder="road", mark="DASHED_WHITE"):
    folder = Path(folder)
    folder.mkdir(parents=True)
    rows = [
        {"track_id": "AV" if name == "2" else name, "object_type": "vehicle", "timestep": int(step)}
        | {"position_x": x, "position_y": y, "heading": heading, "observed": bool(step < 50)}
        for name, track in tracks().items()
        for step, (x, y), heading in zip(*track, strict=True)
    ]
    rows += [rows[0] | {"track_id": "9", "object_type": "background"}]
    pq.write_table(pa.Table.from_pylist(rows), folder / "scenario_0a1e.parquet")
    segments, areas = {}, {}
    for name, (centre, successors) in LANES.items():
        left, right = bounds(centre)
        areas[name] = {"area_boundary": _xyz(np.vstack([left, right[::-1]]))}
        segments[name] = {
            **{"id": int(name), "lane_type": "VEHICLE", "successors": [*map(int, successors), 99]},
            **{"left_lane_boundary": _xyz(left), "right_lane_boundary": _xyz(right)},
            **{"left_lane_mark_type": mark, "right_lane_mark_type": "NONE"},
        }
    content = {"drivable_areas": areas, "lane_segments": segments, "pedestrian_crossings": {}}
    (folder / "log_map_archive_0a1e.json").write_text(json.dumps(content))
    return folder
