"""Uvicorn, configured to log no request and to return normally after a signal."""

import socket
from collections.abc import Callable
from types import FrameType

import uvicorn
from starlette.types import ASGIApp

_SHUTDOWN_TIMEOUT_SECONDS = 30


class HttpServer(uvicorn.Server):
    """Serves `app`, and calls `on_ready` with its URL once it listens."""

    def __init__(self, app: ASGIApp, on_ready: Callable[[str], None] | None = None) -> None:
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="on",
            log_config=None,  # leaves the program's own logging configuration alone
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        super().__init__(config)
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start to listen on `sockets`, which are already bound."""
        await super().startup(sockets)
        if sockets and self._on_ready is not None:
            host, port = sockets[0].getsockname()[:2]
            self._on_ready(f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stop after the open requests, or at once on a second signal."""
        self.force_exit, self.should_exit = self.should_exit, True
