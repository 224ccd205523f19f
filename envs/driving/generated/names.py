"""The families of generated scenes, and the showcase scenes."""

from ..model.kinds import codes

FAMILIES = {
    "following": "A lead vehicle that changes its speed, and sometimes stops.",
    "multilane": "Two to four lanes, with a slow vehicle, lane changes and cut-ins.",
    "pedestrian": "People step into the road.",
    "cyclist": "A cyclist rides in the lane, or crosses it.",
    "road_works": "Cones and a barrier close the lane.",
    "debris": "A crate lies in the lane.",
    "animal": "Deer run across the road.",
    "heavy_vehicle": "A bus or a truck stops in the lane.",
    "door": "A parked car's door opens.",
    "lights": "Left, right or straight on at traffic lights.",
    "stop_sign": "Left, right or straight on at a stop sign, across traffic with priority.",
    "oncoming": "A left turn across oncoming traffic.",
    "emergency": "An ambulance crosses against the ego's green light.",
}
SHOWCASES = {
    "follow_pickup": "Following a pickup by day.",
    "night_left_turn": "A left turn at a green light, after the oncoming traffic, at night.",
    "multilane_right_turn": "A right turn between roads of four lanes.",
    "green_light": "Straight on through a green light.",
    "rainy_stop_left": "A left turn at a stop sign, in the rain.",
}
CHOICES = {
    "either_side": "A vehicle stands in the middle lane, and several ways past it are right."
}
TOWNS = {
    "boulevard": "A wide junction with turn pockets, and lights or stop signs.",
    "suburb": "Small junctions, driveways and cars parked at the kerb.",
    "car_park": "Narrow aisles between rows of parked cars.",
    "roundabout": "A roundabout of three to five arms.",
    "motorway": "Up to six lanes, often with a slip road.",
    "queue": "Dense traffic that stops and goes, on a motorway or a boulevard.",
}
"""These draw a whole map, on which traffic is generated as on a file's."""
NAMES = (*FAMILIES, *CHOICES, *SHOWCASES, *TOWNS)
GROUPS = {"all": list(FAMILIES), "showcases": list(SHOWCASES), "towns": list(TOWNS)}

FOLLOWING, MULTILANE, PEDESTRIAN, CYCLIST, ROAD_WORKS, DEBRIS, ANIMAL, HEAVY_VEHICLE = codes(8)
DOOR, LIGHTS, STOP_SIGN, ONCOMING, EMERGENCY, EITHER_SIDE, FOLLOW_PICKUP = codes(15)[8:]
NIGHT_LEFT_TURN, MULTILANE_RIGHT_TURN, GREEN_LIGHT, RAINY_STOP_LEFT = codes(19)[15:]
