import gymnasium as gym
import numpy as np
import shapely

from simgym.envs.driving.model import kinds as k
from simgym.envs.driving.model.scene import BLANK_USER, EGO

DRIVE = "simgym/Drive-v0"


def make(scenes="all", count=1, seed=0, mode="Disabled", options=None, **settings):
    """A batch that has been reset. It observes the state, unless told otherwise."""
    settings = {"obs": "state", **settings}
    env = gym.make_vec(DRIVE, count, scenes=scenes, autoreset_mode=mode, **settings)
    env.reset(seed=seed, options=options)
    return env


def finish(env, act=None, watch=None):
    """Play until every env has ended, and return the last info."""
    while True:
        _, _, terminated, truncated, info = env.step(act() if act else env.expert_action())
        if watch:
            watch(~(terminated | truncated))
        if (terminated | truncated).all():
            return info


def every_ego(path, **settings):
    egos = make(path).sources.egos[0]
    return make(path, len(egos), options={"ego": egos}, **settings)


def empty_road(**settings):
    """One env on a wide road with nobody else."""
    return make("multilane", vehicles=0, **settings)


def put(env, kind, ahead, left=0.0, speed=0.0, turn=0.0):
    """Add someone who keeps their velocity, in the frame of env 0's ego. Return the record."""
    status, users = env.scenes.status[0], env.scenes.users[0]
    index, ego = status["users"], users[EGO]
    users[index], env.scenes.order[0, index] = BLANK_USER[0], index
    status["users"] += 1
    user, facing = users[index], complex(ego["cos"], ego["sin"])
    place, heading = facing * complex(ahead, left), facing * np.exp(1j * turn)
    user["x"], user["y"] = ego["x"] + place.real, ego["y"] + place.imag
    user["cos"], user["sin"], user["speed"] = heading.real, heading.imag, speed
    user["vx"], user["vy"] = speed * heading.real, speed * heading.imag
    length, width, user["height"] = k.SIZES[kind]
    user["half_length"], user["half_width"], user["kind"] = length / 2, width / 2, kind
    user["mode"], user["timer"] = k.WALKING if speed else k.STANDING, 1e6
    return user


def polygon(x, y, cos, sin, half_length, half_width):
    corners = np.array([(1, 1), (1, -1), (-1, -1), (-1, 1)]) * (half_length, half_width)
    return shapely.Polygon(corners @ [[cos, sin], [-sin, cos]] + (x, y))


def outlines(users):
    names = ["x", "y", "cos", "sin", "half_length", "half_width"]
    return [polygon(*box) for box in users[users["mode"] != k.ABSENT][names].tolist()]


def assert_valid_start(env):
    """No ego touches anyone, or is more than 0.1 m over an edge."""
    for row, status in enumerate(env.scenes.status):
        ego, *others = outlines(env.scenes.users[row, : status["users"]])
        edges = env.scenes.edges[row, : status["edges"]]
        centres, halves = np.c_[edges["x"], edges["y"]], np.c_[edges["cos"], edges["sin"]]
        halves = halves * edges["half_length"][:, None]
        lines = shapely.linestrings(np.stack([centres - halves, centres + halves], 1))
        assert not shapely.intersects(ego, others).any()
        assert not shapely.intersects(ego.buffer(-0.101), lines).any()
