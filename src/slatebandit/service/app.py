"""The ASGI application: each request passes the guards, and each error leaves as JSON."""

import re
from http import HTTPStatus

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import Receive, Scope, Send

from slatebandit.service import dashboard, metrics
from slatebandit.service.engine import Engine
from slatebandit.service.errors import (
    Conflict,
    Overloaded,
    ServiceError,
    StoreUnavailable,
    UnknownBandit,
)
from slatebandit.service.guards import Refusal, Tokens, admit, is_play
from slatebandit.service.intake import MOST_BYTES, MOST_PLAY_BYTES, Intake
from slatebandit.service.openapi import document
from slatebandit.service.routes import ONE, Api, Operation
from slatebandit.service.schema import Failure, read

_NAMED = re.compile(ONE.format(name="([^/]+)") + "(.*)")
_FAILURES: dict[type[ServiceError], tuple[int, str]] = {
    UnknownBandit: (404, "not_found"),
    Conflict: (409, "conflict"),
    Overloaded: (503, "overloaded"),
    StoreUnavailable: (503, "unavailable"),
}
_ADVICE = {401: {"www-authenticate": 'Basic realm="slatebandit"'}, 503: {"retry-after": "1"}}
_JSON = (b"content-type", b"application/json")
_encode = msgspec.json.Encoder().encode


class Application:
    """The API, the dashboard and the metrics of one engine."""

    def __init__(self, engine: Engine, tokens: Tokens) -> None:
        self._tokens, self._intake = tokens, Intake()
        operations = Api(engine).operations()
        self._operations: dict[str, dict[str, Operation]] = {}  # by path, then by method
        for operation in operations:
            methods = ("GET", "HEAD") if operation.method == "GET" else (operation.method,)
            self._operations.setdefault(operation.path, {}).update(
                dict.fromkeys(methods, operation)
            )
        routes = [
            Route("/openapi.json", JSONResponse(document(operations)), methods=["GET"]),
            *dashboard.routes(engine),
            *metrics.routes(engine),
        ]
        self._router = Router(routes, redirect_slashes=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self  # so that the router raises its 404 and 405
        headers = dict(scope["headers"])
        try:
            admit(self._tokens, scope, headers)
            most = MOST_PLAY_BYTES if is_play(scope) else MOST_BYTES
            body = await self._intake.take(headers, receive, most)
            try:
                await self._answer(scope, body, receive, send)
            finally:
                self._intake.release(len(body))
        except (Refusal, ServiceError, HTTPException) as error:
            await _failure(error, scope)(scope, receive, send)

    async def _answer(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """Answer the API in plain ASGI, which spares a router, a Request and a Response."""
        named = _NAMED.fullmatch(path := scope["path"])
        arguments: list[object] = [named[1]] if named else []
        if not (methods := self._operations.get(ONE + named[2] if named else path)):
            await self._router.app(scope, receive, send)
            return
        if (operation := methods.get(scope["method"])) is None:
            raise HTTPException(405, headers={"allow": ", ".join(methods)})
        if operation.body:
            arguments.append(read(body, operation.body))
        try:
            answer = await operation.handler(*arguments)
        except (ValueError, TypeError) as error:
            raise Refusal(422, "invalid", str(error)) from None
        if operation.answer is None:
            await answer(scope, receive, send)
            return
        text = _encode(answer)
        headers = [_JSON, (b"content-length", b"%d" % len(text))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": text})


def _failure(error: Refusal | ServiceError | HTTPException, scope: Scope) -> Response:
    message, headers = str(error), None
    if isinstance(error, HTTPException):
        status, headers = error.status_code, error.headers
        code, message = HTTPStatus(status).name.lower(), error.detail
        if message == HTTPStatus(status).phrase:
            message = f"{scope['method']} {scope['path']!r:.200} is no route; see /openapi.json"
    elif isinstance(error, Refusal):
        status, code = error.status, error.code
    else:
        status, code = _FAILURES[type(error)]
    text = _encode(Failure(code, message))
    return Response(text, status, headers or _ADVICE.get(status), "application/json")
