"""The page: it plays a stream of sights in real time, and can pause, step and scrub."""

import html
import io
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from queue import Empty, SimpleQueue
from typing import Any, Self

import numpy as np

from simgym.camera.sight import Sight
from simgym.errors import PolicyLostError, UserError
from simgym.output.browser.scenery import Scenery
from simgym.output.browser.server import HOST, start_server

HISTORY = 3000
"""How many frames one can scrub back."""
_REST_SECONDS, _FRAME_SECONDS, _PANEL_SECONDS = 2.0, 0.03, 0.2


def as_html(notes: Mapping[str, str]) -> str:
    """Set texts under their titles, so that neither is read as markup."""
    rows = (
        f"<b>{html.escape(title)}</b> <span>{html.escape(text)}</span><br>"
        for title, text in notes.items()
        if text
    )
    style = "padding: 4px 12px; font-size: 13px; overflow-wrap: anywhere"
    return f'<div class="simgym-notes" style="{style}">{"".join(rows)}</div>'


class Page:
    """Add controls to `gui`, and then call `run`. They all act on the thread that runs."""

    def __init__(self, server: Any) -> None:
        self._server, self.gui, self._scenery = server, server.gui, Scenery(server.scene)
        self._requests: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._history: deque[Sight] = deque(maxlen=HISTORY)
        self._sights: Iterator[Sight] | None = None
        self._at, self._is_due, self._ended = -1, True, math.inf
        self._shown: dict[Callable[[Sight], None], tuple[Sight, float]] = {}
        self._pictures: dict[str, Any] = {}
        self._paused = self.gui.add_checkbox("Pause", False)
        self._frame = self.gui.add_slider("Frame", 0, 1, 1, 0)
        self.on(self._frame, lambda _: self._scrub())
        self.on(self.gui.add_button("Step"), lambda _: self._step())
        self.restart_on(self.gui.add_button("Restart"))
        self._error = self.gui.add_html("")
        self._notes = self.gui.add_html("", order=1e9)

    @classmethod
    @contextmanager
    def served(cls, title: str, port: int) -> Iterator[Self]:
        """Serve a page until the block ends, which Ctrl-C makes it do."""
        server = start_server(title, port)
        try:
            with suppress(KeyboardInterrupt):
                yield cls(server)
        finally:
            with redirect_stdout(io.StringIO()):
                server.stop()

    def on(self, control: Any, action: Callable[[Any], object]) -> None:
        """Call `action` with viser's event whenever a person uses `control`."""

        async def request(event: Any) -> None:
            if event.client:  # and not when the program has set its value
                self._requests.put(lambda: action(event))

        (control.on_click if hasattr(control, "on_click") else control.on_update)(request)

    def restart_on(self, control: Any, first: Callable[[], object] = lambda: None) -> None:
        """Begin again whenever a person uses `control`, after a call of `first`."""

        def restart(_: Any) -> None:
            first()
            self._is_due, self._error.content = True, ""

        self.on(control, restart)

    def restart_on_line(self, label: str, take: Callable[[str], object]) -> None:
        """Add a box for a line of text. Enter hands that to `take`, and begins again."""
        # A viser form drops the last letters if Enter comes soon after them. Here it is a letter.
        box = self.gui.add_text(label, "", multiline=True, hint="Enter sends it.")

        def read(_: Any) -> None:
            if "\n" in box.value:
                box.value = box.value.replace("\n", "").strip()
                take(box.value)
                self._is_due, self._error.content = True, ""

        self.on(box, read)

    def run(self, begin: Callable[[], Iterator[Sight]], seconds: float) -> None:
        """Play the sights of `begin`, which are `seconds` apart, again and again. It waits while no
        page is open."""
        self._restart(begin)
        camera, eye = self._server.initial_camera, np.asarray(self._history[0].eye)
        camera.position, camera.look_at, camera.fov = eye, (0, 0, 0), math.radians(50)
        camera.near = float(np.linalg.norm(eye)) / 30
        self._show()
        print(f"Open http://{HOST}:{self._server.get_port()} to watch. Ctrl-C ends it.", flush=True)
        due = time.monotonic()
        while True:
            try:
                self._serve_requests(due)
                now = time.monotonic()
                due = max(due + seconds, now - 0.1)
                plays = self._server.get_clients() and not self._paused.value
                if self._is_due or (plays and now > self._ended + _REST_SECONDS):
                    self._restart(begin)
                elif plays:
                    self._advance()
            except PolicyLostError:
                raise
            except UserError as error:
                self._error.content = as_html({"Refused": str(error)})
            self._show()

    def _serve_requests(self, until: float) -> None:
        with suppress(Empty):
            while True:
                self._requests.get(timeout=max(0, until - time.monotonic()))()

    def _restart(self, begin: Callable[[], Iterator[Sight]]) -> None:
        self._is_due, self._sights, self._ended = False, None, time.monotonic()
        first = next(sights := begin())
        self._history.clear()
        self._history.append(first)
        self._sights, self._at, self._ended = sights, 0, math.inf

    def _advance(self) -> None:
        if self._at == len(self._history) - 1:
            if not (sight := next(self._sights or iter(()), None)):
                self._ended = min(self._ended, time.monotonic())
                return
            self._history.append(sight)
        self._at = min(self._at + 1, len(self._history) - 1)

    def _step(self) -> None:
        self._paused.value = True
        self._advance()

    def _scrub(self) -> None:
        self._paused.value, self._ended = True, math.inf
        self._at = min(max(0, int(self._frame.value)), len(self._history) - 1)

    def _show(self) -> None:
        sight, now = self._history[self._at], time.monotonic()
        for send, seconds in (
            (self._scenery.show, _FRAME_SECONDS),
            (self._describe, _PANEL_SECONDS),
        ):
            last, when = self._shown.get(send, (None, -math.inf))
            if sight is not last and now >= when + seconds:
                with self._server.atomic():
                    send(sight)
                self._shown[send] = sight, now

    def _describe(self, sight: Sight) -> None:
        self._frame.max, self._frame.value = max(1, len(self._history) - 1), self._at
        self._notes.content = as_html(sight.notes)
        for name, image in sight.images.items():
            if name not in self._pictures:
                self._pictures[name] = self.gui.add_image(image, label=name, order=2e9)
            self._pictures[name].image = image
