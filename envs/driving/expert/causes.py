"""Why the expert does what it does, and the names of what it does."""

from ..model.kinds import codes

CLEAR, BEND, GREEN, LIGHT, SIGN, GIVE_WAY, FOLLOW, STOPPED, CROSSING = codes(9)
CUTTING_IN, BLOCKED, PASSING, OVERTAKING, TURN, YELLOW = codes(15)[9:]

LONGITUDINAL = ("keep", "accelerate", "decelerate", "stop")
KEEP, ACCELERATE, DECELERATE, STOP = codes(4)

LATERAL = (
    *("lane_follow", "straight", "left_turn", "right_turn"),
    *("lane_change_left", "lane_change_right", "overtake", "yield"),
)
LANE_FOLLOW, STRAIGHT, LEFT_TURN, RIGHT_TURN, CHANGE_LEFT, CHANGE_RIGHT, OVERTAKE, YIELD = codes(8)
