"""The expert for a batch: its actions, and the labels that a policy learns from."""

from typing import Any

import numpy as np

from simgym.camera.rig import Rig
from simgym.envs.driving.expert import planning, sightings, words
from simgym.envs.driving.model.scene import NONE, Capacity, Scene
from simgym.envs.driving.observations import vectors as observation
from simgym.envs.driving.settings import DriveSettings
from simgym.envs.driving.sim.tracking import WAYPOINT_SCALE, WAYPOINTS
from simgym.utils.arrays import Array
from simgym.utils.threads import share_out

from .causes import LATERAL, LONGITUDINAL
from .flags import FLAGS, TRAITS


class Expert:
    def __init__(self, scenes: Scene, settings: DriveSettings, rig: Rig | None = None) -> None:
        self._scenes, self._settings = scenes, settings
        self._ids, self._style = (
            np.arange(len(scenes.status)),
            planning.STYLES.index(settings.expert),
        )
        self._sightings = sightings.Sightings(scenes, settings, rig)

    def plan(self) -> planning.Plans:
        scenes, plans = self._scenes, planning.Plans.empty(len(self._ids))
        room = Capacity(users=scenes.users.shape[1], gates=scenes.gates.shape[1])

        def work(ids: Array) -> None:
            planning.plan(scenes, self._style, Scene.empty(1, room), plans, ids)

        share_out(work, self._ids, self._settings.num_threads, least=8)
        return plans

    def action(self, plans: planning.Plans | None = None) -> Array:
        count = len(self._ids)
        if self._settings.action == "trajectory":
            actions = ((plans or self.plan()).waypoints / WAYPOINT_SCALE).reshape(count, -1)
        else:
            actions, waypoints = np.empty((count, 2)), np.empty((count, WAYPOINTS, 2))
            planning.control(self._scenes, self._style, waypoints, actions, self._ids)
        return actions.clip(-1, 1).astype(np.float32)

    def labels(self) -> dict[str, Array]:
        scenes, plans = self._scenes, self.plan()
        kinds = scenes.users["kind"][self._ids, plans.subject]
        kinds[plans.subject == NONE] = NONE
        return {
            "action": self.action(plans),
            **self._sightings.labels(plans),
            "explanation": words.explain(plans.cause, kinds, scenes.status["wet"] > 0.3),
            "longitudinal": plans.longitudinal,
            "lateral": plans.lateral,
            "trajectory": plans.waypoints.astype(np.float32),
            "logged": plans.logged,
            "road": observation.sense(scenes, state=True)["road"],
        }


def describe_labels(actions: int, frames: int, control_dt: float) -> dict[str, Any]:
    ego, road = (list(observation.NOISE[part]) for part in ("ego", "road"))
    return {
        "action": {"shape": [actions]},
        "critical_objects": {"shape": [len(FLAGS)], "names": list(FLAGS)},
        "explanation": {"shape": [words.LENGTH], "vocabulary": list(words.VOCABULARY)},
        "longitudinal": {"shape": [], "vocabulary": list(LONGITUDINAL)},
        "lateral": {"shape": [], "vocabulary": list(LATERAL)},
        "trajectory": {
            "shape": [WAYPOINTS, 2],
            "action_scale": WAYPOINT_SCALE.tolist(),
            "velocity": [ego.index("vx_0"), ego.index("vy_0")],
            "control_dt": control_dt,
        },
        "logged": {"shape": []},
        "sightings": {
            "shape": [sightings.MOST, 5],
            "names": list(sightings.VALUES),
            "frames": frames,
        },
        "traits": {"shape": [sightings.MOST, len(TRAITS)], "names": list(TRAITS)},
        "road": {"shape": [len(road)], "names": road},
    }


def as_answer(labels: dict[str, Array]) -> dict[str, Any]:
    """One env's labels as JSON in four sections."""
    answers = np.where(labels["critical_objects"], "yes", "no").tolist()
    return {
        "critical_objects": dict(zip(FLAGS, answers, strict=True)),
        "explanation": words.decode(labels["explanation"]),
        "future_meta_behavior": {
            "longitudinal": LONGITUDINAL[labels["longitudinal"]],
            "lateral": LATERAL[labels["lateral"]],
        },
        "trajectory": labels["trajectory"].astype(float).round(2).tolist(),
    }
