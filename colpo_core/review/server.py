"""Serving the review page on loopback."""

from __future__ import annotations

import errno
import secrets
import socket
import webbrowser
from contextlib import suppress
from threading import Thread

import uvicorn

from colpo_core.errors import UserError
from colpo_core.review.app import create_app
from colpo_core.review.guards import Guards
from colpo_core.review.pages import Services
from colpo_core.store.workspace import WorkspaceLike, open_workspace

LOOPBACK = "127.0.0.1"
USUAL_PORT = 8642  # the same at each start, so that a bookmarked filter keeps working


class ReviewServer:
    """It runs in a thread until `stop`, the end of a `with` block or the end of the program."""

    def __init__(self, services: Services, listener: socket.socket) -> None:
        port, token = listener.getsockname()[1], secrets.token_urlsafe(24)
        self.url = f"http://{LOOPBACK}:{port}/?token={token}"
        app = Guards(create_app(services), token, f"colpo_review_{port}")
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            log_config=None,
            access_log=False,  # it would print the token, and the labels in a filter
            timeout_graceful_shutdown=3,
        )
        self._server, self._services = uvicorn.Server(config), services
        self._thread = Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Serve until Ctrl-C."""
        with self, suppress(KeyboardInterrupt):
            while self._thread.is_alive():
                self._thread.join(0.5)

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join()
        self._services.close()

    def __enter__(self) -> ReviewServer:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def start_review(
    *, port: int | None = None, browser: bool = True, blind: bool = False, workspace: WorkspaceLike = None
) -> ReviewServer:
    """Start the review page and return at once. Only the server's `url` opens it.

    With `blind`, blind mode cannot be switched off. Port 0 is any that is free.
    """
    server = ReviewServer(Services(open_workspace(workspace), blind), _listen(port))
    if browser:  # a browser in the terminal would keep the caller waiting
        Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
    return server


def _listen(port: int | None) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return _listen(0)
        raise UserError(f"Cannot listen on port {port or USUAL_PORT}: {error.strerror}. Name another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms after its headers
    return listener
