"""Takes requests in within fixed bounds of memory, and refuses the rest."""

import asyncio

from starlette.types import Receive

from slatebandit.service.guards import Headers, Refusal

MIB = 2**20
MOST_PLAY_BYTES, MOST_BYTES = 8 * MIB, 32 * MIB  # of one body: to choose or reward, and any other
MOST_HELD_BYTES = 128 * MIB  # of the bodies of all requests under way
MOST_REQUESTS = 4_096  # under way
BODY_SECONDS = 60.0


class Intake:
    """Counts the requests under way, and the bytes of their bodies."""

    def __init__(self) -> None:
        self._requests = self._held = 0

    async def take(self, headers: Headers, receive: Receive, most: int) -> bytes:
        """Return a request's body, which counts as under way until `release`."""
        if int(headers.get(b"content-length", 0)) > most:
            raise _too_large(most)
        # Until its first bytes come, a request holds no more than an idle connection does.
        message = await receive()
        if self._requests >= MOST_REQUESTS:
            raise _overloaded(f"{MOST_REQUESTS:,} requests are under way")
        parts: list[bytes] = []
        size, deadline = 0, None
        self._requests += 1
        try:
            while True:
                if message["type"] != "http.request":
                    raise Refusal(400, "malformed", "the connection closed before the body ended")
                parts.append(part := message.get("body", b""))
                size += len(part)
                self._held += len(part)
                if size > most:
                    raise _too_large(most)
                if self._held > MOST_HELD_BYTES:
                    raise _overloaded(f"{MOST_HELD_BYTES // MIB} MiB of bodies are under way")
                if not message.get("more_body"):
                    _require_json(headers, size)
                    return b"".join(parts)
                deadline = deadline or asyncio.get_running_loop().time() + BODY_SECONDS
                async with asyncio.timeout_at(deadline):
                    message = await receive()
        except BaseException as error:
            self.release(size)
            if isinstance(error, TimeoutError):
                raise Refusal(408, "timeout", f"send the body within {BODY_SECONDS:g} s") from None
            raise

    def release(self, size: int) -> None:
        """Note that a request with a body of this size was answered."""
        self._requests -= 1
        self._held -= size


def _require_json(headers: Headers, size: int) -> None:
    # A page of another site cannot send this type without a consent that is never given.
    kind = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
    if size and kind != b"application/json":
        raise Refusal(
            415,
            "unsupported_media_type",
            f"the body came as {kind.decode('latin-1') or 'no type'!r:.80}; "
            "send `Content-Type: application/json`",
        )


def _too_large(most: int) -> Refusal:
    return Refusal(413, "too_large", f"this body may hold {most // MIB} MiB; send it in parts")


def _overloaded(cause: str) -> Refusal:
    return Refusal(503, "overloaded", f"{cause}; try again shortly")
