"""Who may ask what: tokens, and checks that keep other sites and proxies off a loopback port."""

import ipaddress
import os
import re
from base64 import b64decode
from dataclasses import dataclass, field
from functools import lru_cache
from hmac import compare_digest
from pathlib import Path
from typing import Self

from starlette.types import Scope

TOKEN, CLIENT_TOKEN = "SLATEBANDIT_TOKEN", "SLATEBANDIT_CLIENT_TOKEN"
Headers = dict[bytes, bytes]

_PLAY = re.compile(r"/v1/bandits/[^/]+/(?:choose|rewards)(?:/batch)?")
_FORWARDED = frozenset(
    [
        b"forwarded",
        b"via",
        b"x-forwarded-for",
        b"x-forwarded-host",
        b"x-forwarded-proto",
        b"x-real-ip",
    ]
)


class Refusal(Exception):
    """A request that is answered with an HTTP status, a short code and the cause."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code


def _token(variable: str) -> bytes | None:
    text, path = os.environ.get(variable), os.environ.get(f"{variable}_FILE")
    if path is not None:
        if text is not None:
            raise ValueError(f"both {variable} and {variable}_FILE are set; keep one")
        try:
            text = Path(path).read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:  # the path goes unsaid, as it may be the token itself
            raise ValueError(f"{variable}_FILE names no readable file: {error.strerror}") from None
    if text is None:
        return None
    if not re.fullmatch(r"[!-~]{16,}", text := text.strip()):
        raise ValueError(
            f"{variable} must be at least 16 ASCII characters without spaces; "
            "make one with `openssl rand -hex 32`"
        )
    return text.encode()


@dataclass(frozen=True)
class Tokens:
    """The token that may do everything, and the one that may only choose and reward."""

    full: bytes | None = field(default=None, repr=False)
    client: bytes | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.client and self.full in (None, self.client):
            raise ValueError(f"{CLIENT_TOKEN} needs a different {TOKEN} beside it; set both")

    @classmethod
    def from_environment(cls) -> Self:
        """Read each token from its variable, or from the file that its `_FILE` variable names."""
        return cls(_token(TOKEN), _token(CLIENT_TOKEN))


def is_loopback(host: str) -> bool:
    """Say whether a name or address can only mean this machine. No name is looked up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@lru_cache(maxsize=16)
def _is_loopback_header(host: bytes) -> bool:
    return is_loopback(re.sub(r":\d+$", "", host.decode("latin-1")).strip("[]"))


def is_play(scope: Scope) -> bool:
    """Say whether a request only chooses or rewards."""
    return scope["method"] == "POST" and _PLAY.fullmatch(scope["path"]) is not None


def admit(tokens: Tokens, scope: Scope, headers: Headers) -> None:
    """Raise a `Refusal` unless the request may go on. Its body has not been read yet."""
    if tokens.full is None:
        _require_local(scope, headers)
    elif scope["path"] == "/healthz" or _authorize(tokens.full, tokens.client, scope, headers):
        return
    _require_own_site(scope, headers)


def _require_local(scope: Scope, headers: Headers) -> None:
    # Another site can point its own name at 127.0.0.1, but the browser still sends that name.
    if not _is_loopback_header(host := headers.get(b"host", b"")):
        raise Refusal(
            403,
            "forbidden",
            f"the Host {host.decode('latin-1')!r:.80} is not loopback; use localhost, or start "
            f"the service with {TOKEN} set",
        )
    # A bare proxy_pass in nginx adds no header, and shows only by speaking HTTP/1.0.
    if not _FORWARDED.isdisjoint(headers) or scope["http_version"] == "1.0":
        raise Refusal(
            403,
            "forbidden",
            "a forwarding header or HTTP/1.0 suggests a proxy, which would open the service to "
            f"others; start it with {TOKEN} set",
        )


def _authorize(full: bytes, client: bytes | None, scope: Scope, headers: Headers) -> bool:
    """Check the token, and say whether it came as Bearer, which no browser adds by itself."""
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if not (bearer := scheme.lower() == b"bearer"):
        try:
            given = b64decode(given).partition(b":")[2] if scheme.lower() == b"basic" else b""
        except ValueError:
            given = b""
    if compare_digest(given := given.strip(), full):
        return bearer
    if not (client and compare_digest(given, client)):
        raise Refusal(
            401,
            "unauthorized",
            "the token is missing or wrong; send `Authorization: Bearer TOKEN`, or in a browser "
            "give it as the password",
        )
    if not is_play(scope):
        raise Refusal(403, "forbidden", f"this token can only choose and reward; use {TOKEN}")
    return bearer


def _require_own_site(scope: Scope, headers: Headers) -> None:
    if (site := headers.get(b"sec-fetch-site")) is not None:
        link = scope["method"] == "GET" and headers.get(b"sec-fetch-dest") == b"document"
        own = link or site in (b"same-origin", b"none")
    else:
        origin = headers.get(b"origin")
        own = origin is None or origin.partition(b"://")[2] == headers.get(b"host")
    if not own:
        raise Refusal(
            403,
            "forbidden",
            "a page of another site sent this; call the service from your server, or set "
            f"{TOKEN} and send a token as Bearer",
        )
