"""A viser server that only this machine's own page can use."""

import io
import re
from collections.abc import Callable
from contextlib import redirect_stdout
from http import HTTPStatus
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

import websockets.asyncio.server

from simgym.errors import UserError

HOST = "127.0.0.1"
_OWN_NAME = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")
_POLICY = "connect-src 'self' data: blob:; frame-ancestors 'none'"
"""viser's page connects to any server that its address names, and runs what that sends."""


def require_viser() -> None:
    """Refuse to go on without the extra."""
    if not find_spec("viser"):
        raise UserError("--browser needs viser. In simgym's folder, run: pip install '.[browser]'")


def _is_own(headers: Any) -> bool:
    """The port may be any, as it is behind a tunnel. Another site's name that resolves to this
    machine is no way in."""
    hosts, origins = headers.get_all("Host"), headers.get_all("Origin")
    is_local = len(hosts) == 1 and bool(_OWN_NAME.fullmatch(hosts[0]))
    return is_local and origins in ([], [f"http://{hosts[0]}"])


def _guarded(answer: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def guard(connection: Any, request: Any) -> Any:
        if not _is_own(request.headers):
            return connection.respond(HTTPStatus.FORBIDDEN, "Only this machine's page may connect.")
        if response := answer(connection, request):
            response.headers["Content-Security-Policy"] = _POLICY
        return response

    return guard


def start_server(title: str, port: int) -> Any:
    """Serve on loopback, at `port` or the next free one."""
    require_viser()
    import viser

    class Private(viser.ViserServer):
        def request_share_url(self, verbose: bool = True) -> None:
            """A page can ask for a public address even where it has no button for that."""

    serve, guards = websockets.asyncio.server.serve, []

    def serve_guarded(*arguments: Any, process_request: Any, **options: Any) -> Any:
        guards.append(_guarded(process_request))
        return serve(*arguments, process_request=guards[-1], **options)

    # viser has no hook for requests. It has begun to listen by the time that it returns.
    with patch("websockets.asyncio.server.serve", serve_guarded), redirect_stdout(io.StringIO()):
        server = Private(HOST, port, title, verbose=False)
    if not guards:
        server.stop()
        raise UserError(f"viser {viser.__version__} cannot be guarded. Install '.[browser]' again.")
    server.gui.configure_theme(show_logo=False, show_share_button=False)
    server.gui.main_panel.dock_right()
    return server
