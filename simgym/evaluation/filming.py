"""Pictures of another library's MuJoCo env."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import VectorWrapper
from PIL import Image

from simgym.adapters.cameras import eyes_of
from simgym.adapters.simulations import Simulation
from simgym.batched import EnvSettings
from simgym.batched.interface import TaskInterface
from simgym.camera.models.view import FreeCamera, ModelView, names_of
from simgym.camera.sight import Sight
from simgym.output import captions
from simgym.utils.arrays import Array, Info
from simgym.utils.envs import AnyVectorEnv, control_dt, innermost


class Filmed(TaskInterface, VectorWrapper):
    """Gives a vector env of one what a simgym task has for videos and for the browser view.

    It is seen through its first added camera, or else through the one that Gymnasium would take.
    """

    def __init__(self, env: AnyVectorEnv, simulation: Simulation) -> None:
        super().__init__(env)
        self.control_dt, self.settings = control_dt(env), EnvSettings()
        if hasattr(inner := innermost(env), "mujoco_renderer"):  # Gymnasium's `MujocoEnv`
            self.settings = EnvSettings(render_size=(inner.width, inner.height))
        self.episode_steps = np.zeros(env.num_envs, int)
        self._simulation = simulation
        self._seen: Any = {}
        self._view: ModelView | None = None
        self._posed_view(self.settings.render_size)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        self.episode_steps[:] = 0
        self._seen, info = self.env.reset(seed=seed, options=options)
        return self._seen, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        self.episode_steps += 1
        self._seen, *_ = result = self.env.step(actions)
        return result

    def _posed_view(self, size: tuple[int, int]) -> ModelView:
        data = self._simulation()
        if not self._view or self._view.model is not data.model or self._view.size != size:
            if eyes := next(eyes_of(self.env), None):
                own = eyes.settings
                first = [*own.cameras.values()][:1]
                self._view = ModelView(data.model, first, size, own.groups, own.sites, False)
            else:
                self._view = ModelView(
                    data.model, [self._usual_camera(data.model)], size, stretch=False
                )
        self._view.pose(data)
        return self._view

    def _usual_camera(self, model: Any) -> str | int | FreeCamera:
        inner = innermost(self.env)
        asked = [getattr(inner, name, None) for name in ("camera_name", "camera_id")]
        tracking = "track" if "track" in names_of(model, "camera") else FreeCamera()
        return next((camera for camera in asked if camera not in (None, -1)), tracking)

    def draw(self, row: int, size: tuple[int, int]) -> Array:
        """Draw the env, with the added cameras' images as the policy gets them."""
        image = Image.fromarray(self._posed_view(size).picture()[0])
        top = margin = captions.text_height(image.height) // 2
        for part in eyes.settings.cameras if (eyes := next(eyes_of(self.env), None)) else ():
            inset, height = Image.fromarray(self._seen[part][row]), image.height * 4 // 15
            inset = inset.resize((max(1, inset.width * height // inset.height), max(1, height)))
            image.paste(inset, (image.width - margin - inset.width, top))
            top += height + margin
        seconds = self.episode_steps[row] * self.control_dt
        return captions.add_caption(np.asarray(image), f"{seconds:.1f} s")

    def viewer_scene(self) -> tuple[Any, Callable[[Any], None]]:
        import mujoco

        model = self._simulation().model
        return model, lambda data: mujoco.mj_copyData(data, model, self._simulation())

    def sights(self, row: int, count: int) -> list[Sight]:
        return [self._posed_view(self.settings.render_size).sight()] * count
