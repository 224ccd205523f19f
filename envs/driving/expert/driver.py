"""The expert for a batch: its actions, and the labels that a policy learns from."""

from functools import partial
from typing import Any

import numpy as np

from simgym.camera.rig import Rig
from simgym.utils.arrays import Array
from simgym.utils.threads import share_out

from ..model.optics import FIELD, YAWS
from ..model.scene import NONE, Scene
from ..observations import route, vectors
from ..observations.logged import is_on_log
from ..settings import DriveSettings
from ..sim.tracking import PLAN, WAYPOINT_SCALE, WAYPOINTS
from . import flags, planning, words
from .causes import LATERAL, LONGITUDINAL


class Expert:
    """The expert of a batch of scenes, which reads their present state alone."""

    def __init__(self, scenes: Scene, settings: DriveSettings, rig: Rig | None = None) -> None:
        self._scenes, self._settings = scenes, settings
        self._ids = np.arange(len(scenes.status))
        self._style = planning.STYLES.index(settings.expert)
        self._sightings = flags.Sightings(scenes, settings, rig)

    def plan(self) -> planning.Plans:
        """Roll the expert out for 5 s in a copy of every scene."""
        plans = planning.Plans.empty(len(self._ids))
        work = partial(planning.plan, self._scenes, self._style, self._scenes.copy(), plans)
        share_out(work, self._ids, self._settings.num_threads, least=8)
        return plans

    def action(self, plans: planning.Plans | None = None) -> Array:
        """Return the actions [envs, actions], from `plans` if those are at hand."""
        if self._settings.action == "trajectory":
            return _as_action((plans or self.plan()).waypoints / WAYPOINT_SCALE)
        return _as_action(self._control(self._ids)[0])

    def compare_with_log(self, actions: Array, live: Array) -> None:
        """Before a step, take off its log each `live` ego whose action is not the log's."""
        ids = np.flatnonzero(live & is_on_log(self._scenes))
        controls, waypoints = self._control(ids)
        logged = _as_action(controls if actions.shape[1] == 2 else waypoints / WAYPOINT_SCALE)
        self._scenes.episode["off_log"][ids] = np.abs(logged - actions)[ids].max(1) > 1e-5

    def _control(self, ids: Array) -> tuple[Array, Array]:
        """Return the controls [envs, 2] and any log's waypoints [envs, 5, 2], in the rows `ids`."""
        count = len(self._ids)
        controls, waypoints = np.zeros((count, 2)), np.zeros((count, WAYPOINTS, 2))
        planning.control(self._scenes, self._style, waypoints, np.empty(count, PLAN), controls, ids)
        return controls, waypoints

    def labels(self) -> dict[str, Array]:
        """Return the labels that `describe_labels` lists, with a row for each env."""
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
            "road": vectors.sense(scenes, state=True)["road"],
        }


def _as_action(values: Array) -> Array:
    return values.reshape(len(values), -1).clip(-1, 1).astype(np.float32)


def describe_labels(actions: int, settings: DriveSettings, control_dt: float) -> dict[str, Any]:
    """Return the env's `label_spec`, for an action of that size."""
    ego, road = (list(vectors.NOISE[part]) for part in ("ego", "road"))
    spec: dict[str, Any] = {
        "action": {"shape": [actions]},
        "critical_objects": {"shape": [len(flags.FLAGS)], "names": list(flags.FLAGS)},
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
            "shape": [flags.MOST, 5],
            "names": list(flags.VALUES),
            "frames": 1 + settings.past_frames,
        },
        "traits": {"shape": [flags.MOST, len(flags.TRAITS)], "names": list(flags.TRAITS)},
        "road": {"shape": [len(road)], "names": road},
    }
    if settings.navigation:
        spec["trajectory"]["route"] = list(route.AHEAD)
        spec["sightings"] |= {"yaws": [YAWS[name] for name in settings.cameras], "field": FIELD}
    return spec


def as_answer(labels: dict[str, Array]) -> dict[str, Any]:
    """Return one env's labels as JSON in four sections."""
    answers = np.where(labels["critical_objects"], "yes", "no").tolist()
    return {
        "critical_objects": dict(zip(flags.FLAGS, answers, strict=True)),
        "explanation": words.decode(labels["explanation"]),
        "future_meta_behavior": {
            "longitudinal": LONGITUDINAL[labels["longitudinal"]],
            "lateral": LATERAL[labels["lateral"]],
        },
        "trajectory": labels["trajectory"].astype(float).round(2).tolist(),
    }
