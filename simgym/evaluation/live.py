"""`simgym play --browser`: a policy's episodes, which a person changes as they run."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from simgym.adapters.disturb import world_of
from simgym.adapters.making import make_envs
from simgym.batched import BatchedEnv, Case
from simgym.camera.sight import Sight
from simgym.disturbances.choice import fitting
from simgym.disturbances.mechanics import Push
from simgym.errors import UserError
from simgym.evaluation.cases import Cases
from simgym.evaluation.episodes import PlayedStep, play_episodes
from simgym.evaluation.playback import Drawable, drawable, frames_a_step, with_overlay
from simgym.evaluation.setup import EvaluationSetup
from simgym.latency import Latency
from simgym.lerobot.names import is_image
from simgym.output.browser.page import Page
from simgym.output.captions import status
from simgym.utils.arrays import Array
from simgym.utils.spaces import as_parts

_MOST_MS = 1000


class Session:
    """What the person has chosen, and the env and the policy that follow from it."""

    env: Drawable

    def __init__(self, setup: EvaluationSetup, latency: Latency, seed: int) -> None:
        self._setup, self._seed, self.latency = setup, seed, latency
        self.levels: dict[str, float] = {}
        """They replace the setup's own disturbances of these names."""
        self.is_steered, self.command = False, [0.0]
        self.number, self.text = 0, ""
        """Which episode of the case is played, and what has been typed for it."""
        self._settings: dict[str, Any] | None = None
        self._ending = ""
        self._choices: tuple[Any, ...] = ()
        self._build()
        self.cases = Cases.of(self.env).cases
        self.case = self.cases[0].name

    def _build(self) -> None:
        settings = dict(self._setup.env_settings)
        if self.levels:
            settings["disturbances"] = (settings.get("disturbances") or {}) | self.levels
        if self.is_steered and self.env.steered_by:
            settings |= self.env.steered_by.settings
        if settings == self._settings:
            return
        envs = make_envs(self._setup.env_id, 1, settings)
        if (env := drawable(envs)) is None:
            raise UserError(f"simgym cannot draw {self._setup.env_id}. Use `simgym eval` for it.")
        runner = self._setup.runner(envs)
        if self._settings is not None:
            self.close()
        self.env, self._runner, self._settings = env, runner, settings
        self.world = env.disturbance_suite.world if isinstance(env, BatchedEnv) else world_of(envs)

    def close(self) -> None:
        """Close the env."""
        self.env.close()

    def push(self, velocity: Array) -> None:
        """Add `velocity` [2] along the floor to the robot's base."""
        assert self.world.simulator
        columns = Push.targets(self.world.simulator.model)
        self.world.simulator.add("qvel", np.zeros(1, int), columns, velocity[None, : len(columns)])

    def episode(self) -> Iterator[Sight]:
        """Play the chosen episode. Each call gives the same start, so a change shows."""
        self._build()
        env, text = self.env, self.text
        case = (
            Case("steered")
            if self.is_steered
            else next(c for c in self.cases if c.name == self.case)
        )
        if text:
            case = replace(case, options={**case.options, env.typed_option: text})
        choices = case, self.number, self.latency, self._settings
        if choices != self._choices:
            self._choices, self._ending = choices, ""
        self._runner.set_latency(self.latency, env=env)
        self.text = ""  # so that a text that is refused is not tried again
        spec = Cases([case]).spec(self.number, self._seed)
        for step in play_episodes(env, self._runner, [spec]):
            self.text = self.text if step.number else text
            if self.is_steered:
                env.set_command(self.command)  # type: ignore[union-attr]
            with with_overlay(env, self._runner):
                sights = env.sights(0, frames_a_step(env.control_dt))
            parts = as_parts(step.obs).items()
            images = {k: v[0].copy() for k, v in parts if isinstance(v, np.ndarray) and is_image(v)}
            notes = self._notes(step)
            yield from (replace(s, notes={**notes, **s.notes}, images=images) for s in sights)

    def _notes(self, step: PlayedStep) -> dict[str, str]:
        seconds = step.number * self.env.control_dt
        if step.ended[0]:
            ending = step.info.get("is_success", [False])[0], step.info.get("failure", [""])[0]
            self._ending = status(seconds, bool(ending[0]), str(ending[1]))[0]
        return {"Time": f"{seconds:.2f} s", "Last ending": self._ending}


def play_in_browser(setup: EvaluationSetup, latency: Latency, seed: int, port: int) -> None:
    """Serve the page until Ctrl-C."""
    with closing(Session(setup, latency, seed)) as session, Page.served("simgym", port) as page:
        _add_episodes(page, session)
        if session.env.steered_by:
            _add_steering(page, session)
        if Push.fits(session.world):
            _add_push(page, session)
        _add_world(page, session, setup.env_settings.get("disturbances") or {})
        dt = session.env.control_dt
        page.run(session.episode, dt / frames_a_step(dt))


def _add_episodes(page: Page, session: Session) -> None:
    def move_on() -> None:
        session.number, session.text = session.number + 1, ""

    page.restart_on(page.gui.add_button("Next episode"), move_on)
    if len(session.cases) > 1:
        choice = page.gui.add_dropdown("Case", [case.name for case in session.cases])
        page.restart_on(choice, lambda: setattr(session, "case", choice.value))
    if option := session.env.typed_option:
        page.restart_on_line(option.capitalize(), partial(setattr, session, "text"))


def _add_steering(page: Page, session: Session) -> None:
    assert session.env.steered_by
    with page.gui.add_folder("Steering"):
        switch, ranges = page.gui.add_checkbox("Steer", False), session.env.steered_by.ranges
        sliders = [page.gui.add_slider(name, *ends, 0.05, 0.0) for name, ends in ranges.items()]

    def read(_: Any = None) -> None:
        session.command = [slider.value for slider in sliders]

    read()
    page.restart_on(switch, lambda: setattr(session, "is_steered", switch.value))
    for slider in sliders:
        page.on(slider, read)


def _add_push(page: Page, session: Session) -> None:
    def push(event: Any) -> None:
        ahead = (event.client.camera.look_at - event.client.camera.position)[:2]
        session.push(speed.value * ahead / max(np.linalg.norm(ahead), 1e-9))

    with page.gui.add_folder("Push"):
        speed = page.gui.add_slider("m/s", 0.0, 3.0, 0.1, 0.6)
        page.on(page.gui.add_button("Push away from me"), push)


def _add_world(page: Page, session: Session, given: dict[str, Any]) -> None:
    def set_level(name: str, slider: Any) -> None:
        session.levels[name] = slider.value

    def set_latency() -> None:
        session.latency = Latency.parse(session.latency.model_dump() | {"ms": delay.value})

    with page.gui.add_folder("Latency and disturbances", order=3e9):
        ms = session.latency.ms
        delay = page.gui.add_slider("latency, ms", 0.0, max(_MOST_MS, ms), 5.0, ms)
        page.restart_on(delay, set_latency)
        for name in fitting(session.world):
            level = given[name] if isinstance(given.get(name), int | float) else 0.0
            slider = page.gui.add_slider(name, 0.0, 1.0, 0.05, float(level))
            page.restart_on(slider, partial(set_level, name, slider))
