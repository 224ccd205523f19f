"""Opening MuJoCo's viewer."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from simgym.errors import UserError


def _display_opens() -> bool:
    """Asked beforehand, since the viewer ends the process if it cannot."""
    with warnings.catch_warnings(action="ignore"):
        try:
            import glfw
        except ImportError:
            return False
        return bool(glfw.init())


@contextmanager
def open_viewer(model: Any, data: Any, otherwise: str) -> Iterator[Any]:
    """Yield a window whose camera follows the first body. `otherwise` is the option to suggest if
    none opens."""
    if sys.platform == "linux" and not _display_opens():
        raise UserError(
            f"--viewer needs a display, and none opens. Set DISPLAY, or use {otherwise}."
        )
    import mujoco
    import mujoco.viewer

    other_threads = set(threading.enumerate())
    try:
        window = mujoco.viewer.launch_passive(model, data, show_left_ui=False, show_right_ui=False)
    except RuntimeError as error:  # on macOS, it asks for `mjpython`
        raise UserError(f"MuJoCo's viewer did not open: {error}. Or use {otherwise}.") from None
    with ExitStack() as stack:
        # The window closes on its own thread, and exiting before it has done so can crash.
        for thread in set(threading.enumerate()) - other_threads:
            stack.callback(thread.join, timeout=5)
        stack.enter_context(window)
        window.cam.type, window.cam.trackbodyid = mujoco.mjtCamera.mjCAMERA_TRACKING, 1
        window.cam.distance, window.cam.azimuth, window.cam.elevation = 3.0, 135, -12
        yield window
