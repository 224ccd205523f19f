"""Lanelet2's regulatory elements: lights, signs, speed limits and the right of way."""

import re

import numpy as np
import shapely

from ...model import kinds as k
from ..recording import Lane, Signal
from . import links, signs
from .osm_file import Relation

BACK = " back"
"""Ends the name of the lane that runs against a two-way lanelet."""
_TOUCHING, _REACH = 0.5, 3
"""A stop line is looked for on the lanes up to `_REACH` before and after its lanelet."""
_ZONE_LIMIT = "30"


def apply_rules(lanes: dict[str, Lane], relations: dict[str, Relation]) -> list[Signal]:
    """Set the lanes' limits and priorities, and return their signals."""
    before, stops = links.predecessors(lanes), []
    governed: dict[str, list[str]] = {}
    for name in lanes.keys() & relations.keys():
        for rule_id in relations[name].members.get("regulatory_element", ()):
            governed.setdefault(rule_id, []).append(name)
    inside: dict[int, set[str]] = {1: set(), -1: set()}
    for rule_id, rule in relations.items():
        if rule.tags.get("type") != "regulatory_element":
            continue
        subtype, own = rule.tags.get("subtype"), sorted(governed.get(rule_id, ()))
        codes = [way.tags.get("subtype", "") for way in rule.ways.get("refers", ())]
        codes.append(rule.tags.get("sign_type", ""))
        shown = [sign for code in codes if (sign := signs.meaning(code))]
        if subtype == "traffic_light":
            stops += [(*_stop(lanes, before, name, rule), k.DARK) for name in own]
        elif subtype in ("right_of_way", "all_way_stop"):
            for role, rank in (("right_of_way", 1), ("yield", -1)):
                for name in filter(lanes.__contains__, rule.members.get(role, ())):
                    # Autoware names the lanelets through a junction, and Lanelet2 those before it.
                    if subtype == "right_of_way" and "turn_direction" in relations[name].tags:
                        inside[rank].add(name)
                        continue
                    lane, at = _stop(lanes, before, name, rule) if rank < 0 else (name, np.inf)
                    _rank(lanes, before, lane, at, rank)
                    if rank < 0 and (subtype == "all_way_stop" or signs.Sign.STOP in shown):
                        stops.append((lane, at, k.STOP_SIGN))
        elif subtype in ("traffic_sign", "speed_limit"):
            limit = next(filter(None, map(_limit, codes)), None)
            for name in own:
                for lane in filter(lanes.__contains__, (name, name + BACK)):
                    lanes[lane].limit = limit or lanes[lane].limit
                for sign in filter(signs.PRIORITIES.__contains__, shown):
                    lane, at = _stop(lanes, before, name, rule)
                    _rank(lanes, before, lane, at, signs.PRIORITIES[sign])
                    stops += [(lane, at, k.STOP_SIGN)] * (sign is signs.Sign.STOP)
    links.give_priorities(lanes, inside[1], inside[-1])
    return links.lay_stop_lines(lanes, stops)


def _limit(code: str) -> float | None:
    """Of a sign such as `de274-60`, or of a speed such as `15mph`."""
    if found := re.fullmatch(r"de274(?:_1)?(?:-(\d+))?", code):
        return signs.speed(found[1] or _ZONE_LIMIT, "km/h")
    return None if code.isdigit() and signs.meaning(code) else signs.speed(code, "km/h")


def _rank(
    lanes: dict[str, Lane], before: dict[str, list[str]], name: str, at: float, rank: int
) -> None:
    """A line at a lane's start ends the lanes before it. To give way outranks a right of way."""
    for lane in (lanes[other] for other in (before[name] if at < _TOUCHING else [name])):
        lane.priority = min(lane.priority or rank, rank)


def _stop(
    lanes: dict[str, Lane], before: dict[str, list[str]], name: str, rule: Relation
) -> tuple[str, float]:
    """The lane on which a lanelet's traffic stops for a rule, and how far along it."""
    drawn = [way.line for way in rule.ways.get("ref_line", ()) if len(way.line) > 1]
    if not drawn:
        return name, np.inf
    line, centre = shapely.MultiLineString(drawn), shapely.LineString(lanes[name].centre)
    nearest = shapely.get_point(shapely.shortest_line(centre, line), 0)
    if name + BACK in lanes and centre.project(nearest) < centre.length / 2:
        name += BACK
    near, earlier, later = [name], [name], [name]
    for _ in range(_REACH):
        earlier = list(dict.fromkeys(other for one in earlier for other in before[one]))
        later = list(dict.fromkeys(other for one in later for other in lanes[one].successors))
        near += earlier + later
    centres = [shapely.LineString(lanes[other].centre) for other in near]
    gaps = shapely.distance(centres, line)
    index = int(gaps.clip(0.01).argmin()) if gaps.min() < _TOUCHING else 0
    nearest = shapely.get_point(shapely.shortest_line(centres[index], line), 0)
    return near[index], float(centres[index].project(nearest))
