"""Running the application on a socket."""

import gc
import re
import socket
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from tagjax.errors import TagjaxError
from tagjax.io.files import FilePath
from tagjax.server.limits import DEFAULT_HOST, DEFAULT_PORT

_REQUIRED_PACKAGES = ("fastapi", "fastapi_swagger", "uvicorn")
_HOST_NAME = re.compile(r"[\w.-]+", re.ASCII)
_SWITCH_INTERVAL_SECONDS = 0.001


def serve(
    models: FilePath | Sequence[FilePath],
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    *,
    token: str | None = None,
    allowed_hosts: Sequence[str] = (),
    on_ready: Callable[[str], None] | None = None,
    **options: Any,
) -> None:
    """Compile models and serve them. After SIGINT or SIGTERM, finish open requests and return.

    Args:
        models: one or more model files. A project's id is its file's stem.
        host: the address to listen on. Any but loopback requires `token`.
        port: the TCP port; 0 selects a free one.
        token: the secret that clients must send.
        allowed_hosts: accepted values of the Host header, beside the server's own names.
        on_ready: called with the server's URL once it accepts requests.
        **options: the other arguments of `create_app`, such as `learn` and `allowed_origins`.

    Raises:
        TagjaxError: the extra `serve` is not installed, a model cannot be loaded, the options are
            inconsistent, or the address is unavailable.
    """
    if not all(map(find_spec, _REQUIRED_PACKAGES)):
        raise TagjaxError("serve requires its extra. In a clone, run: pip install '.[serve]'")
    from tagjax.server.access import AccessPolicy, is_loopback
    from tagjax.server.app import create_app
    from tagjax.server.http_server import HttpServer

    hosts = [host, *allowed_hosts]
    AccessPolicy.create(token, hosts, ())  # raises before any socket exists
    if not is_loopback(host.lower()) and _HOST_NAME.fullmatch(socket.gethostname()):
        hosts.append(socket.gethostname())
    # Binding reports an occupied port at once. The socket listens only after compilation.
    with _bind_socket(host, port) as listener:
        app = create_app(models, token=token, allowed_hosts=hosts, **options)
        with _reduce_pauses():
            HttpServer(app, on_ready).run([listener])


@contextmanager
def _bind_socket(host: str, port: int) -> Iterator[socket.socket]:
    try:
        addresses = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise TagjaxError(f"Cannot resolve the host {host}: {error.strerror}.") from None
    family, kind, protocol, _, address = min(addresses, key=lambda entry: entry[0])  # IPv4 first
    with socket.socket(family, kind, protocol) as listener:
        if sys.platform != "win32":  # there it would let two servers share the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind(address)
        except OSError as error:
            raise TagjaxError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. Give another --port or "
                "--host."
            ) from None
        yield listener


@contextmanager
def _reduce_pauses() -> Iterator[None]:
    """Keep garbage collection from scanning JAX's objects, and learning from holding the GIL."""
    switch_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL_SECONDS)
    gc.collect()
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        sys.setswitchinterval(switch_interval)
