"""Which requests the server accepts: by Host, Origin, token and body size."""

import base64
import ipaddress
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from typing import Self

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tagjax.errors import TagjaxError
from tagjax.server.limits import TOKEN_VARIABLE
from tagjax.server.problems import create_problem

HEALTH_PATH = "/health"

_HOST = r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9._-]+))(?::[0-9]{1,5})?"
_HOST_HEADER = re.compile(_HOST)
_ORIGIN = re.compile(rf"[a-z][a-z0-9+.-]*://{_HOST}")
_DEFAULT_PORT_SUFFIXES = {"http": ":80", "https": ":443"}
_TOKEN = re.compile(r"[!-~]+")
# With the Basic challenge a browser asks for the token once, and then sends it for the whole page.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="tagjax"'}
_RESPONSE_HEADERS = [(b"x-content-type-options", b"nosniff"), (b"x-frame-options", b"DENY")]


@dataclass(frozen=True, repr=False)
class AccessPolicy:
    """The rules of `AccessMiddleware`. Create one with `AccessPolicy.create`.

    Attributes:
        token: the secret that every request must present; None accepts only loopback clients.
        hosts: the accepted Host names, beside loopback and the connection's own address.
        origins: the accepted origins, beside the server's own.
    """

    token: str | None
    hosts: frozenset[str]
    origins: frozenset[str]

    @classmethod
    def create(cls, token: str | None, hosts: Iterable[str], origins: Iterable[str]) -> Self:
        """Validate and normalize the settings.

        Args:
            token: the secret, or None.
            hosts: host names or addresses. A port is ignored.
            origins: origins such as "https://example.org".

        Returns:
            The policy.

        Raises:
            TagjaxError: a value is malformed, or a host is not loopback and there is no token.
        """
        if token is not None and not _TOKEN.fullmatch(token):
            raise TagjaxError("The token must be non-empty printable ASCII without whitespace.")
        host_names = frozenset(map(_normalize_host, hosts))
        for host in sorted(host_names):
            if token is None and not is_loopback(host):
                raise TagjaxError(
                    f"The host {host} is not loopback, so it requires a token. Set the environment "
                    f"variable {TOKEN_VARIABLE} to a long random string, or give --token-file."
                )
        return cls(token, host_names, frozenset(map(_normalize_origin, origins)))

    def check_request(self, scope: Scope, headers: Headers) -> None:
        """Raise an `HTTPException` unless the request with ASGI `scope` and `headers` may pass."""
        host = headers.get("host", "").lower()
        if not self._is_own_host(_parse_host(host), scope):
            detail = f"The Host header {host!r:.80} is not this server's. See --allow-host."
            raise HTTPException(HTTPStatus.FORBIDDEN, detail)
        origin = headers.get("origin")
        if origin not in (None, f"http://{host}", f"https://{host}") and origin not in self.origins:
            detail = f"The origin {origin!r:.80} is not allowed. See --allow-origin."
            raise HTTPException(HTTPStatus.FORBIDDEN, detail)
        if self.token is None:
            # Another ASGI server may have bound the application to a public address.
            if _is_remote_client(scope):
                detail = f"A client on another host requires a token. Set {TOKEN_VARIABLE}."
                raise HTTPException(HTTPStatus.FORBIDDEN, detail)
        elif scope["path"] != HEALTH_PATH:
            presented_token = _parse_token(headers.get("authorization", ""))
            if not secrets.compare_digest(presented_token, self.token.encode()):
                detail = "Send the token as 'Authorization: Bearer TOKEN', or as a Basic password."
                raise HTTPException(HTTPStatus.UNAUTHORIZED, detail, _CHALLENGE)

    def _is_own_host(self, host: str | None, scope: Scope) -> bool:
        if host is None:
            return False
        if host in self.hosts or is_loopback(host):
            return True
        own_address = _parse_address((scope.get("server") or ("",))[0])
        return own_address is not None and own_address == _parse_address(host)


class AccessMiddleware:
    """Refuses a request that violates `policy`, or whose body exceeds `max_body_bytes`."""

    def __init__(self, app: ASGIApp, policy: AccessPolicy, max_body_bytes: int) -> None:
        self._app, self._policy, self._max_body_bytes = app, policy, max_body_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one ASGI connection."""
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received_bytes = 0

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            self._check_body_size(received_bytes)  # a chunked body declares no length
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_RESPONSE_HEADERS]
            await send(message)

        headers = Headers(scope=scope)
        try:
            self._policy.check_request(scope, headers)
            self._check_body_size(int(headers.get("content-length", 0)))
        except HTTPException as error:
            problem = create_problem(error.status_code, error.detail, error.headers)
            return await problem(scope, receive, send_with_headers)
        await self._app(scope, receive_within_limit, send_with_headers)

    def _check_body_size(self, byte_count: int) -> None:
        if byte_count > self._max_body_bytes:
            detail = f"The request body exceeds the limit of {self._max_body_bytes:,} bytes."
            raise HTTPException(413, detail)


def is_loopback(host: str) -> bool:
    """Return whether `host` is "localhost" or a loopback address. It resolves no name."""
    address = _parse_address(host)
    return host == "localhost" if address is None else address.is_loopback


def _is_remote_client(scope: Scope) -> bool:
    address = _parse_address((scope.get("client") or ("",))[0])
    return address is not None and not address.is_loopback


@lru_cache(256)  # each request parses the same few addresses
def _parse_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    if isinstance(address, ipaddress.IPv6Address):
        return address.ipv4_mapped or address
    return address


def _parse_host(header: str) -> str | None:
    match = _HOST_HEADER.fullmatch(header)
    return None if match is None else match["ipv6"] or match["name"]


def _normalize_host(host: str) -> str:
    name = host.lower() if _parse_address(host) else _parse_host(host.lower())
    if name is None:
        raise TagjaxError(f"A host must be a name or an address, as in example.org, not {host!r}.")
    return name


def _normalize_origin(origin: str) -> str:
    normalized = origin.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(normalized):
        raise TagjaxError(
            "An origin must be a scheme and a host with an optional port, as in "
            f"https://example.org, not {origin!r}."
        )
    scheme = normalized.partition(":")[0]
    return normalized.removesuffix(_DEFAULT_PORT_SUFFIXES.get(scheme, ""))


def _parse_token(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode()
    try:
        user_and_password = base64.b64decode(credentials) if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
    return user_and_password.partition(b":")[2]
